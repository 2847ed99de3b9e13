"""What a runtime can run, and what it will do to a pattern. Facts only: `transforms.lower` acts on them."""

from tftrim.targets.target import Container, Runtime, Target

__all__ = ["Container", "Runtime", "Target"]
