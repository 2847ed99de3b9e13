"""What TensorFlow's matrix kernels like on a CPU. docs/cpu.md has the figures."""

from __future__ import annotations

from tftrim.ir import Node
from tftrim.targets.grappler import meets_grappler
from tftrim.targets.target import Runtime, Target

EXTRA_CHANNELS = 16
"""One cache line of float32."""
_ALIASING_WIDTHS = {"MatMul": 256, "Conv2D": 512}
"""A convolution has more rows to carry the extra channels through, and gains less."""
_MIN_WIDTH = 512
"""Padding both sides of narrower weights would add a tenth to their size."""
_MIN_TERMS = 128


def may_run_on_cpu(target: Target) -> bool:
    return meets_grappler(target) and target.runtime not in (Runtime.GPU, Runtime.OPENCV)


def may_lack_onednn(target: Target) -> bool:
    return may_run_on_cpu(target) and target.runtime is not Runtime.ONEDNN


def aliases_in_cache(layer: Node) -> bool:
    """Whether the rows of a layer's constant weights lie a multiple of 1 KiB apart, and so evict each other."""
    weights = layer.inputs[1].tensor
    assert weights is not None
    width = weights.shape[-1]
    return width >= _MIN_WIDTH and width % _ALIASING_WIDTHS[layer.op] == 0 and weights.size >= _MIN_TERMS * width
