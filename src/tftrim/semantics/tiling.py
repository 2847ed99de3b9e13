"""The ops that repeat, pad or reorder the elements along each axis, and those that reason about broadcasting."""

import operator
from typing import Any

import numpy as np

from tftrim.core.dims import Shape, ShapeError, equal, less
from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Fact
from tftrim.semantics.axes import Axes, aligned, only, rank_of
from tftrim.semantics.registry import axes_fn, shape_fn
from tftrim.semantics.tracking import Element, agreed, if_known, length, movement, per_axis, ranked, total
from tftrim.semantics.view import OpView

_PAD_OPS = ("Pad", "PadV2", "MirrorPad")


@shape_fn("Tile", "TileGrad", ranks=(None, 1))
def tile_shape(op: OpView, x: Shape, multiples: Shape) -> Shape:
    x = ranked(x, length(op, 1))
    if x.rank is None:
        return x
    counts = per_axis(op, 1, x, "the multiples")
    if any(less(count, 0) for count in counts):
        raise ShapeError(f"cannot tile shape {x} by the negative multiples {Shape(counts)}")
    if op.name == "TileGrad":
        return Shape([if_known(operator.floordiv, dim, count) for dim, count in zip(x, counts)])
    return Shape([Shape.of(dim, count).size for dim, count in zip(x, counts)])


@movement("Tile")
def tile(op: OpView, x: Array, multiples: Array) -> Array:
    if x.size == 1:
        return np.broadcast_to(x, multiples.tolist())
    return np.tile(x, multiples.tolist())


@shape_fn(*_PAD_OPS, "MirrorPadGrad", ranks=(None, 2))
def pad_shape(op: OpView, x: Shape, paddings: Shape, *fill: Shape) -> Shape:
    rows = paddings[0]
    x = ranked(x, rows if isinstance(rows, int) else None)
    if x.rank is None:
        return x
    amounts = per_axis(op, 1, x, "the paddings", 2)
    if any(less(amount, 0) for amount in amounts):
        raise ShapeError(f"cannot pad shape {x} by the negative amounts {Shape(amounts)}")
    extras = [total(pair) for pair in zip(amounts[::2], amounts[1::2])]
    combine = operator.sub if op.name == "MirrorPadGrad" else operator.add
    return Shape([if_known(combine, dim, extra) for dim, extra in zip(x, extras)])


@axes_fn("Tile", *_PAD_OPS)
def growing_axes(op: OpView, output: Shape, x: Shape, *arguments: Shape) -> Axes | None:
    amounts, idle = op.const(1), int(op.name == "Tile")
    if amounts is None or amounts.shape[:1] != (x.rank,):
        return None
    grown = [axis for axis, row in enumerate(amounts) if np.any(row != idle)]
    return Axes(only(op, aligned(x, output)), grown, rank_of(output), listing=1)


@movement("Pad", "PadV2", data=slice(0, None, 2), gaps=(0,))
def pad(op: OpView, x: Array, paddings: Array, *fill: Array) -> Array:
    blank = fill[0] if fill else np.array(b"" if op.dtype() is dtypes.string else 0, x.dtype)
    result = np.empty([size + sum(pair) for size, pair in zip(x.shape, paddings.tolist())], x.dtype)
    result[...] = blank
    inside: list[Any] = [slice(before, before + size) for size, (before, _) in zip(x.shape, paddings.tolist())]
    result[(*inside, ...)] = x
    return result


@movement("MirrorPad")
def mirror_pad(op: OpView, x: Array, paddings: Array) -> Array | None:
    reflects = op.attr("mode") == "REFLECT"
    if x.size == 0 or x.ndim == 0 or (paddings.max(axis=1) > np.array(x.shape) - reflects).any():
        return None
    return np.pad(x, paddings, "reflect" if reflects else "symmetric")


@shape_fn("Reverse", "ReverseV2", "Roll")
def reordered_shape(op: OpView, x: Shape, *how: Shape) -> Shape:
    return x


@axes_fn("ReverseV2", "Roll")
def reordered_axes(op: OpView, output: Shape, x: Shape, *how: Shape) -> Axes | None:
    if (listed := op.ints(len(how))) is None:
        return None
    return Axes(only(op, aligned(x, output)), {x.axis(axis) for axis in listed}, rank_of(output), naming=len(how))


@movement("Reverse", "ReverseV2")
def reverse(op: OpView, x: Array, axes: Array) -> Array | None:
    if axes.ndim != 1 or x.ndim == 0 or (op.name == "Reverse" and axes.size != x.ndim):
        return None
    return np.flip(x, tuple(np.flatnonzero(axes) if op.name == "Reverse" else axes))


@movement("Roll")
def roll(op: OpView, x: Array, shifts: Array, axes: Array) -> Array | None:
    if shifts.shape != axes.shape or x.size == 0 or x.ndim == 0:
        return None
    return np.roll(x, shifts.reshape(-1).tolist(), axes.reshape(-1).tolist())


@shape_fn("ReverseSequence", ranks=(None, 1))
def reverse_sequence_shape(op: OpView, x: Shape, lengths: Shape) -> Shape:
    axis = op.attr("batch_dim")
    return x.with_dim(axis, agreed(op, x[axis], lengths[0], "the numbers of sequences and lengths", x, lengths))


@shape_fn("BroadcastTo")
def broadcast_to_shape(op: OpView, x: Shape, dims: Shape) -> Shape:
    target = op.as_shape(1)
    if x.rank is None or target.rank is None:
        return target
    aligned = [1] * (target.rank - x.rank) + list(x)
    fixed = [dim if equal(dim, 1) is False else None for dim in aligned]
    if x.rank > target.rank or any(equal(dim, size) is False for dim, size in zip(fixed, target)):
        raise ShapeError(f"cannot broadcast shape {x} to {target}")
    return Shape([dim if size is None else size for dim, size in zip(fixed, target)])


@axes_fn("BroadcastTo")
def broadcast_to_axes(op: OpView, output: Shape, x: Shape, dims: Shape) -> Axes:
    return Axes(only(op, aligned(x, output)), spells_sizes=True)


@movement("BroadcastTo")
def broadcast_to(op: OpView, x: Array, dims: Array) -> Array:
    return np.broadcast_to(x, dims.tolist())


@shape_fn("BroadcastArgs", ranks=(1, 1))
def broadcast_args(op: OpView, a: Shape, b: Shape) -> Fact:
    shape = Shape(op.elements(0)).broadcast(Shape(op.elements(1)))
    return Fact(Shape.of(shape.rank), content=shape.dims)


@shape_fn("BroadcastGradientArgs", ranks=(1, 1))
def broadcast_gradient_args(op: OpView, a: Shape, b: Shape) -> Shape | list[Fact]:
    """The axes to sum over for each operand: those where it has size 1, unless the two shapes are the same."""
    first, second = Shape(op.elements(0)), Shape(op.elements(1))
    rank = first.broadcast(second).rank
    if rank is None:
        return Shape.of(None)
    if first.same_as(second):
        return [Fact(Shape.of(0), content=())] * 2
    may_be_same = not first.conflicts_with(second)
    return [_axes_of_size_one([1] * (rank - len([*shape])) + [*shape], may_be_same) for shape in (first, second)]


def _axes_of_size_one(dims: list[Element], may_be_same: bool) -> Fact:
    is_one = [equal(dim, 1) for dim in dims]
    if None in is_one or (may_be_same and any(is_one)):
        return Fact(Shape.of(None))
    axes = tuple(axis for axis, summed in enumerate(is_one) if summed)
    return Fact(Shape.of(len(axes)), content=axes)
