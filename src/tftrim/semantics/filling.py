"""The ops that make a tensor from a shape or a few numbers."""

from typing import Any

import numpy as np

from tftrim.core.dims import Shape, ShapeError, ceil_div, less
from tftrim.core.tensors import Array, Bounds, dtypes
from tftrim.ir import Content, Effect
from tftrim.semantics.axes import Axes, elementwise_axes, only, skipping
from tftrim.semantics.registry import axes_fn, bounds_fn, kernel, shape_fn, values_fn
from tftrim.semantics.tracking import Element, inserted, movement
from tftrim.semantics.view import OpView


def count_at(op: OpView, index: int, what: str) -> Element:
    """A scalar input that becomes a size."""
    count = op.scalar(index)
    if less(count, 0):
        raise ShapeError(f"{what} is negative: {count}")
    return count


@shape_fn("Fill")
@shape_fn("Empty", effect=Effect.FRESH)
def fill_shape(op: OpView, dims: Shape, *value: Shape) -> Shape:
    dims.with_rank_at_most(1)
    return op.as_shape(0)


@movement("Fill", data=slice(1, 2))
def fill(op: OpView, dims: Array, value: Array) -> Array:
    return np.broadcast_to(value.reshape(()), dims.reshape(-1).tolist())


@shape_fn("ZerosLike", "OnesLike")
def constant_like_shape(op: OpView, x: Shape) -> Shape:
    return x


axes_fn("ZerosLike", "OnesLike")(elementwise_axes)


@kernel("ZerosLike", "OnesLike", is_arithmetic=False)
def constant_like(op: OpView, x: Array) -> Array | None:
    if op.dtype() is dtypes.string:
        return None
    return np.broadcast_to(np.array(op.name == "OnesLike").astype(x.dtype), x.shape)


@values_fn("ZerosLike", "OnesLike")
def constant_like_values(op: OpView) -> list[Content]:
    return [(int(op.name == "OnesLike"),) * len(op.elements(0) or ())]


@bounds_fn("ZerosLike", "OnesLike")
def constant_like_bounds(op: OpView) -> Bounds:
    return Bounds(*[int(op.name == "OnesLike")] * 2)


@shape_fn("ImmutableConst", effect=Effect.READ)
def immutable_const_shape(op: OpView) -> Shape:
    shape: Shape = op.attr("shape")
    return shape


@shape_fn("Range")
def range_shape(op: OpView, *bounds: Shape) -> Shape:
    start, limit, delta = (_whole_number(op, index) for index in range(3))
    op.require(delta != 0, "the step of the range is 0")
    if start is None or limit is None or delta is None:
        return Shape.of(_float_range_size(op))
    if less((limit - start) * delta, 0):
        raise ShapeError(f"a range cannot go from {start} to {limit} in steps of {delta}")
    return Shape.of(ceil_div(limit - start, delta))


def _whole_number(op: OpView, index: int) -> Element:
    """A bound of a Range, which for floats may be a whole constant or a size that was cast."""
    if op.dtype(index).is_integer:
        return op.scalar(index)
    if op.dtype(index).itemsize < 4:
        return None
    constant = op.const(index)
    if constant is not None:
        is_exact = constant.size == 1 and float(constant.item()).is_integer() and abs(constant.item()) < 1 << 23
        return int(constant.item()) if is_exact else None
    cast = op.node.inputs[index].produced_by("Cast")
    elements = cast.inputs[0].elements if cast and len(cast.inputs) == 1 else None
    return elements[0] if elements and len(elements) == 1 and not isinstance(elements[0], int) else None


def _float_range_size(op: OpView) -> int | None:
    """Releases have computed it in the op's own type and in float64, so it is known where the two agree."""
    bounds = [array.reshape(()) for index in range(3) if (array := op.const(index)) is not None and array.size == 1]
    if len(bounds) < 3 or op.dtype().itemsize < 4:
        return None
    with np.errstate(all="ignore"):
        variants = [bounds, [bound.astype(np.float64) for bound in bounds]]
        narrow, wide = (np.ceil((limit - start) / delta) for start, limit, delta in variants)
    return int(narrow) if narrow == wide and 0 <= narrow < 1 << 31 else None


@kernel("Range")
def arange(op: OpView, start: Array, limit: Array, delta: Array) -> Array | None:
    (size,) = range_shape(op)
    if not isinstance(size, int) or op.dtype().itemsize < 4:
        return None
    start, delta = start.reshape(()), delta.reshape(())
    steps: Array = start + np.arange(size).astype(start.dtype) * delta
    if op.dtype().is_integer or size == 0:
        return steps
    # Releases differ in whether they multiply the step or keep adding it.
    added = np.cumsum(np.concatenate([[start], np.full(size - 1, delta)]))
    return steps if steps.tobytes() == added.tobytes() else None


@values_fn("Range")
def range_values(op: OpView) -> list[Content] | None:
    (size,), start, delta = range_shape(op), op.scalar(0), op.scalar(2)
    if not isinstance(size, int) or start is None or delta is None:
        return None
    return [tuple(start + step * delta for step in range(size))]


@bounds_fn("Range")
def range_bounds(op: OpView) -> Bounds | None:
    start, limit, delta = map(op.bounds, range(3))
    if start is None or limit is None or delta is None:
        return None
    return Bounds(start.low, max(limit.high - 1, start.low)) if delta.low > 0 else start.hull(limit)


@shape_fn("LinSpace")
def linspace_shape(op: OpView, start: Shape, stop: Shape, count: Shape) -> Shape:
    return Shape.of(count_at(op, 2, "the number of points"))


@shape_fn("SobolSample")
def sobol_shape(op: OpView, dimension: Shape, count: Shape, skip: Shape) -> Shape:
    return Shape.of(count_at(op, 1, "the number of points"), count_at(op, 0, "the dimension"))


@shape_fn("OneHot", ranks=(None, 0, 0, 0))
def one_hot_shape(op: OpView, indices: Shape, depth: Shape, on: Shape, off: Shape) -> Shape:
    return inserted(indices, op.attr("axis"), count_at(op, 1, "the depth"))


@axes_fn("OneHot")
def one_hot_axes(op: OpView, output: Shape, *inputs: Shape) -> Axes:
    return Axes(only(op, skipping(output, op.attr("axis"))))


@movement("OneHot", data=slice(2, 4))
def one_hot(op: OpView, indices: Array, depth: Array, on: Array, off: Array) -> Any:
    is_hot = indices[..., None].astype(np.int64) == np.arange(depth.item())
    return np.moveaxis(np.where(is_hot, on, off), -1, op.attr("axis"))
