"""Lowerings for TensorFlow.js. Its facts are in `targets.tfjs`."""

from tftrim.targets import Container, Target


def is_for_tfjs(target: Target) -> bool:
    return target.container is Container.TFJS
