"""TensorFlow.js graph models."""

from tftrim.formats.tfjs.reader import read_tfjs
from tftrim.formats.tfjs.writer import write_tfjs

__all__ = ["read_tfjs", "write_tfjs"]
