"""Pooling and its gradients."""

from collections.abc import Sequence

import numpy as np

from tftrim.core.dims import Dim, Shape
from tftrim.ir import Effect
from tftrim.semantics.axes import Axes, aligned
from tftrim.semantics.registry import axes_fn, flops_fn, shape_fn
from tftrim.semantics.view import OpView
from tftrim.semantics.windows import VECTORIZED_LAYOUT, slide, sliding_axes, spelled_sizes, window_setting


def _pooled(
    op: OpView, image: Shape, window: Sequence[int] | None = None, strides: Sequence[int] | None = None
) -> Shape:
    """The window and the strides are attrs unless they are given. MaxPool may also pool over the channels."""
    if op.attr("data_format") == VECTORIZED_LAYOUT:
        return Shape.UNKNOWN
    rank = 5 if "3D" in op.name else 4
    op.require(image.rank in (None, rank), f"the input must have rank {rank}, but has shape {image}")
    extents = dict(enumerate(window_setting(op, "ksize", rank, window)))
    return slide(op, image.with_rank(rank), extents, window_setting(op, "strides", rank, strides))


@shape_fn("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D", "MaxPoolWithArgmax")
@shape_fn("MaxPoolGradGrad", "MaxPool3DGradGrad", "MaxPoolGradGradWithArgmax")
def pool(op: OpView, image: Shape, *gradient_inputs: Shape) -> Shape:
    return _pooled(op, image)


@axes_fn("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D")
def pool_axes(op: OpView, output: Shape, image: Shape) -> Axes:
    return Axes((aligned(image, output),), sliding_axes(op, output, dict(enumerate(op.attr("ksize")))))


@shape_fn("MaxPoolV2", "MaxPoolGradGradV2")
def pool_by_inputs(op: OpView, image: Shape, *others: Shape) -> Shape:
    window, strides = op.ints(op.ports("ksize")[0]), op.ints(op.ports("strides")[0])
    if window is None or strides is None:
        return (
            Shape.UNKNOWN if op.attr("data_format") == VECTORIZED_LAYOUT else image.with_rank(4)[:1] + Shape.of_rank(3)
        )
    return _pooled(op, image, window, strides)


@shape_fn("MaxPoolGrad", "MaxPoolGradV2", "MaxPoolGradWithArgmax", "FractionalMaxPoolGrad", ranks=(4,))
@shape_fn("MaxPool3DGrad", ranks=(5,))
def max_pool_gradient(op: OpView, image: Shape, *others: Shape) -> Shape:
    return image


@shape_fn("AvgPoolGrad", "FractionalAvgPoolGrad", ranks=(1, 4))
@shape_fn("AvgPool3DGrad", ranks=(1, 5))
def average_pool_gradient(op: OpView, sizes: Shape, gradient: Shape, *boundaries: Shape) -> Shape:
    assert gradient.rank is not None
    return spelled_sizes(op, 0, gradient.rank)


@shape_fn("FractionalAvgPool", "FractionalMaxPool", ranks=(4,), effect=Effect.FRESH)
def fractional_pool(op: OpView, image: Shape) -> Sequence[Shape]:
    """It draws the boundaries of its windows at random, though it is not marked as stateful."""
    ratios = op.attr("pooling_ratio")
    is_valid = len(ratios) == 4 and all(ratio >= 1 for ratio in ratios)
    op.require(is_valid, f"pooling_ratio must be 4 numbers of at least 1: {list(ratios)}")
    pooled = Shape(map(_shrunk, image, ratios))
    return [pooled, *(Shape.of(None if size is None else size + 1) for size in pooled[1:3])]


def _shrunk(size: Dim | None, ratio: float) -> Dim | None:
    if ratio == 1:
        return size
    return int(np.float32(size) / np.float32(ratio)) if isinstance(size, int) else None


@flops_fn("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D", "MaxPoolV2", "MaxPoolWithArgmax")
def pool_flops(op: OpView, output: Shape, *inputs: Shape) -> Dim | None:
    return (output + Shape(op.ints(1) if op.name == "MaxPoolV2" else op.attr("ksize"))).size
