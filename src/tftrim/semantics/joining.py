"""The ops that join tensors along an axis, and those that take them apart."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from tftrim.core.dims import Shape, ShapeError, add_up, equal, less
from tftrim.core.tensors import Array
from tftrim.ir import Fact
from tftrim.semantics.axes import Axes, aligned, dropping, only, rank_of, skipping
from tftrim.semantics.registry import axes_fn, shape_fn
from tftrim.semantics.tracking import Element, agreed, common_rank, if_known, inserted, movement, ranked, total
from tftrim.semantics.view import OpView


@shape_fn("Pack")
def pack_shape(op: OpView, *parts: Shape) -> Shape:
    part = reduce(lambda a, b: op.require_same(a, b, "the shapes of the stacked tensors"), parts)
    return inserted(part, op.attr("axis"), len(parts))


@axes_fn("Pack")
def pack_axes(op: OpView, output: Shape, *parts: Shape) -> Axes:
    return Axes((skipping(output, op.attr("axis")),) * len(parts))


@movement("Pack", data=slice(None))
def pack(op: OpView, *parts: Array) -> Array:
    return np.stack(parts, op.attr("axis"))


@shape_fn("Unpack")
def unpack_shape(op: OpView, x: Shape) -> Shape:
    agreed(op, x[op.attr("axis")], op.attr("num"), "the unstacked size and the number of outputs", x)
    return x.without(op.attr("axis"))


@axes_fn("Unpack")
def unpack_axes(op: OpView, output: Shape, x: Shape) -> Axes:
    return Axes((dropping(x, [x.axis(op.attr("axis"))]),))


@movement("Unpack")
def unpack(op: OpView, x: Array) -> list[Array]:
    rows = np.moveaxis(x, op.attr("axis"), 0)
    return [rows[index, ...] for index in range(len(rows))]


@shape_fn("Concat")
def legacy_concat_shape(op: OpView, axis: Shape, *parts: Shape) -> Shape:
    return concatenated(op, parts, op.constant_int(0))


@shape_fn("ConcatV2")
def concat_shape(op: OpView, *inputs: Shape) -> Shape:
    return concatenated(op, inputs[:-1], op.constant_int(len(inputs) - 1))


def concatenated(op: OpView, parts: Sequence[Shape], axis: int | None) -> Shape:
    rank = common_rank(parts)
    if rank is None:
        return Shape.UNKNOWN
    op.require(rank > 0, "cannot concatenate scalars; stack them instead")
    first, *others = parts = [ranked(part, rank) for part in parts]
    for part in others:
        if part.rank != rank:
            raise ShapeError(f"cannot concatenate shapes {first} and {part}, which differ in rank")
    if axis is None and rank > 1:
        return Shape.of_rank(rank)
    axis = first.axis(axis or 0)
    sizes = list(first)
    for part in others:
        for other_axis in range(rank):
            if other_axis != axis:
                what = f"the sizes on axis {other_axis} of the concatenated tensors"
                sizes[other_axis] = agreed(op, sizes[other_axis], part[other_axis], what, first, part)
    sizes[axis] = total(part[axis] for part in parts)
    return Shape(sizes)


@axes_fn("Concat", "ConcatV2")
def concat_axes(op: OpView, output: Shape, *inputs: Shape) -> Axes | None:
    naming = 0 if op.name == "Concat" else len(inputs) - 1
    runs = tuple(None if port == naming else aligned(output, output) for port in range(len(inputs)))
    axis = op.constant_int(naming)
    return None if axis is None else Axes(runs, (output.axis(axis),), rank_of(output), naming)


@movement("Concat", data=slice(1, None))
def legacy_concat(op: OpView, axis: Array, *parts: Array) -> Array:
    return np.concatenate(parts, axis.item())


@movement("ConcatV2", data=slice(-1))
def concat(op: OpView, *inputs: Array) -> Array:
    return legacy_concat(op, inputs[-1], *inputs[:-1])


@shape_fn("ParallelConcat")
def parallel_concat_shape(op: OpView, *parts: Shape) -> Shape:
    shape: Shape = op.attr("shape")
    return shape


@shape_fn("ConcatOffset")
def concat_offsets(op: OpView, axis: Shape, *shapes: Shape) -> Sequence[Shape | Fact]:
    parts = [Shape(op.elements(index + 1)) for index in range(len(shapes))]
    position, rank = op.constant_int(0), common_rank(parts)
    if position is None or rank is None:
        return shapes
    origin = Shape([0] * rank)
    offsets = accumulate([0, *[part[position] for part in parts[:-1]]], lambda a, b: total((a, b)))
    return [Fact(Shape.of(rank), content=origin.with_dim(position, offset).dims) for offset in offsets]


@shape_fn("Split")
def split_shape(op: OpView, axis: Shape, x: Shape) -> Shape:
    count, position = op.output_count, _split_axis(op, 0, x)
    if count == 1:
        return x
    size = None if position is None else x[position]
    if position is None or size is None:
        return Shape.of_rank(x.rank) if position is None else x
    if equal(size % count, 0) is False:
        raise ShapeError(f"cannot split axis {position} of shape {x} into {count} equal parts")
    op.require_equal(size % count, 0, "what the split leaves over and 0")
    return x.with_dim(position, size // count)


@movement("Split", data=slice(1, 2))
def split(op: OpView, axis: Array, x: Array) -> list[Array]:
    return np.split(x, op.output_count, axis.item())


@shape_fn("SplitV")
def uneven_split_shape(op: OpView, x: Shape, sizes: Shape, axis: Shape) -> Shape | list[Shape]:
    position = _split_axis(op, 2, x)
    if position is None:
        return Shape.of_rank(x.rank)
    return [x.with_dim(position, size) for size in _part_sizes(op, x, position)]


@axes_fn("Split", "SplitV")
def split_axes(op: OpView, output: Shape, *inputs: Shape) -> Axes | None:
    port, naming = (1, 0) if op.name == "Split" else (0, 2)
    runs, axis = only(op, aligned(output, output), port), op.constant_int(naming)
    return None if axis is None else Axes(runs, (output.axis(axis),), rank_of(output), naming)


@movement("SplitV")
def uneven_split(op: OpView, x: Array, sizes: Array, axis: Array) -> list[Array]:
    ends = np.cumsum(np.array(_part_sizes(op, Shape(x.shape), axis.item())))
    return np.split(x, ends[:-1], axis.item())


def _split_axis(op: OpView, index: int, x: Shape) -> int | None:
    axis = op.constant_int(index)
    return 0 if axis is None and x.rank == 1 else axis


def _part_sizes(op: OpView, x: Shape, axis: int) -> list[Element]:
    constant = op.const(1)  # There may be more parts than elements are tracked.
    listed = op.elements(1) if constant is None else constant.reshape(-1).tolist()
    if listed is None:
        return [None] * op.output_count
    if len(listed) != op.output_count:
        raise ShapeError(f"{len(listed)} sizes are given for {op.output_count} parts")
    sizes = [size if equal(size, -1) is False else None for size in listed]
    rest = if_known(lambda whole: whole - add_up(size for size in sizes if size is not None), x[axis])
    is_wrong = less(rest, 0) if None in sizes else equal(rest, 0) is False
    if is_wrong or list(listed).count(-1) > 1 or any(less(size, 0) for size in sizes):
        raise ShapeError(f"cannot split axis {axis} of shape {x} into sizes {Shape(listed)}")
    if None not in sizes:
        op.require_equal(x[axis], total(sizes), "the split size and the sum of its parts")
    elif sizes.count(None) == 1:
        sizes[sizes.index(None)] = rest
    return sizes
