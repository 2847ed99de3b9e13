"""The ops that find, count or sort out elements, whose results often have a size that depends on the data."""

from typing import Any

import numpy as np

from tftrim.core.dims import Shape, equal, maximum
from tftrim.core.tensors import MAX_TRACKED_ELEMENTS, Array, Bounds, dtypes
from tftrim.ir import Fact
from tftrim.semantics.filling import count_at
from tftrim.semantics.registry import bounds_fn, kernel, shape_fn
from tftrim.semantics.symbolic_arithmetic import either
from tftrim.semantics.tracking import agreed, if_known, total
from tftrim.semantics.view import OpView

_MAX_SEARCHED_ELEMENTS = 4 * MAX_TRACKED_ELEMENTS
"""Inference searches constants up to this size, to learn the size of the result."""


def _small_constant(op: OpView) -> Array | None:
    """The first input, unless it is large or holds floats, whose comparison has corners."""
    tensor = op.facts[0].tensor
    if tensor is None or tensor.size > _MAX_SEARCHED_ELEMENTS:
        return None
    return tensor.array() if tensor.dtype.is_integer or tensor.dtype in (dtypes.bool_, dtypes.string) else None


@shape_fn("Where")
def where_shape(op: OpView, condition: Shape) -> Shape:
    if condition.rank == 1 and op.bounds(0) == (1, 1):
        return Shape.of(condition[0], 1)
    constant = _small_constant(op)
    count = op.new_size(at_most=condition.size) if constant is None else int(np.count_nonzero(constant))
    return Shape.of(count, condition.rank)


@bounds_fn("Where")
def where_bounds(op: OpView) -> Bounds | None:
    return op.positions(if_known(maximum, 0, *(op.facts[0].shape.dims or (None,))))


@kernel("Where")
def where(op: OpView, condition: Array) -> Array | None:
    return np.argwhere(condition != 0) if condition.ndim else None


@shape_fn("Unique", "UniqueWithCounts", ranks=(1,))
def unique_shape(op: OpView, x: Shape) -> list[Shape]:
    constant = _small_constant(op)
    distinct = Shape.of(op.new_size(at_most=x[0]) if constant is None else len(set(constant.tolist())))
    return [distinct, x, distinct][: op.output_count]


@shape_fn("UniqueV2", "UniqueWithCountsV2", ranks=(None, 1))
def unique_on_axis_shape(op: OpView, x: Shape, axes: Shape) -> list[Shape]:
    axis = 0 if axes[0] == 0 else op.constant_int(1)
    size = None if axis is None else x[axis]
    distinct = op.new_size(at_most=size)
    result = Shape.of_rank(x.rank) if axis is None else x.with_dim(axis, distinct)
    return [result, Shape.of(size), Shape.of(distinct)][: op.output_count]


@bounds_fn("Unique", "UniqueWithCounts", "UniqueV2", "UniqueWithCountsV2", "ListDiff")
def selection_bounds(op: OpView) -> list[Bounds | None]:
    return [op.bounds(0), op.positions(op.facts[0].shape.size if op.facts[0].shape.rank == 1 else None, 1)]


@kernel("Unique", "UniqueWithCounts")
def unique(op: OpView, x: Array) -> list[Any] | None:
    """In order of first appearance."""
    if op.dtype().is_float or op.dtype().is_complex:
        return None
    numbers: dict[Any, int] = {}
    indices = np.array([numbers.setdefault(item, len(numbers)) for item in x.tolist()], np.int64)
    return [np.array(list(numbers), x.dtype), indices, np.bincount(indices)][: op.output_count]


@shape_fn("ListDiff", ranks=(1, 1))
def list_diff(op: OpView, x: Shape, y: Shape) -> Shape | list[Fact]:
    items, unwanted = op.facts[0].elements, op.facts[1].elements
    if items is not None and unwanted is not None:
        is_dropped = [either(*[equal(item, other) for other in unwanted]) for item in items]
        if None not in is_dropped:
            kept = tuple(index for index, dropped in enumerate(is_dropped) if not dropped)
            shape = Shape.of(len(kept))
            return [Fact(shape, content=tuple(items[index] for index in kept)), Fact(shape, content=kept)]
    return Shape.of(op.new_size(at_most=x[0]))


@shape_fn("LowerBound", "UpperBound", ranks=(2, 2))
def search_sorted_shape(op: OpView, rows: Shape, values: Shape) -> Shape:
    return values.with_dim(0, agreed(op, rows[0], values[0], "the numbers of rows", rows, values))


@bounds_fn("LowerBound", "UpperBound")
def search_sorted_bounds(op: OpView) -> Bounds | None:
    return op.positions(total((op.facts[0].shape[-1], 1)))


@shape_fn("UnravelIndex", ranks=(None, 1))
def unravel_index_shape(op: OpView, indices: Shape, dims: Shape) -> Shape:
    return dims + indices.with_rank_at_most(1)


@shape_fn("Bincount")
def bincount_shape(op: OpView, values: Shape, size: Shape, weights: Shape) -> Shape:
    return Shape.of(count_at(op, 1, "the number of bins"))


@shape_fn("DenseBincount")
def dense_bincount_shape(op: OpView, values: Shape, size: Shape, weights: Shape) -> Shape:
    return values.with_rank_at_most(2)[:-1] + bincount_shape(op, values, size, weights)


@shape_fn("RaggedBincount", ranks=(1,))
def ragged_bincount_shape(op: OpView, splits: Shape, *others: Shape) -> Shape:
    return Shape.of(total((splits[0], -1)), count_at(op, 2, "the number of bins"))


@shape_fn("SparseBincount", ranks=(2, 1, 1))
def sparse_bincount_shape(op: OpView, *inputs: Shape) -> Shape:
    dense, bins = Shape(op.elements(2)), Shape.of(count_at(op, 3, "the number of bins"))
    return bins if dense.rank == 1 else dense[:1] + bins


@shape_fn("HistogramFixedWidth")
def histogram_shape(op: OpView, values: Shape, limits: Shape, bins: Shape) -> Shape:
    return Shape.of(count_at(op, 2, "the number of bins"))


@shape_fn("Fingerprint")
def fingerprint_shape(op: OpView, data: Shape, method: Shape) -> Shape:
    """The only method gives 8 bytes for each row."""
    return Shape.of(data.with_rank_at_least(1)[0], 8)
