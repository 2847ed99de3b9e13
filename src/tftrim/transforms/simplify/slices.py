"""Slices that take everything, that follow one another, or that together are a Split."""

from __future__ import annotations

from tftrim.core.dims import Dim, Shape, ShapeError, equal, maximum
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import (
    is_replaceable,
)
from tftrim.rewrite.pattern import op, var
from tftrim.rewrite.results import reshaped
from tftrim.semantics import OpView
from tftrim.semantics.slicing import AxisSlice, Slicing, slicing_of

x = var.x

SLICE_OPS = ("Slice", "StridedSlice")


def slicing(node: Node) -> Slicing | None:
    try:
        return slicing_of(OpView(node, [value.fact for value in node.inputs]))
    except ShapeError:
        return None


def cut_axes(taken: Slicing, shape: Shape) -> list[int]:
    """The axes of which the slice may leave something out, or change the order."""
    return [axis for axis, (part, dim) in enumerate(zip(taken.axes, shape.dims or ())) if not _is_whole(part, dim)]


def _is_whole(part: AxisSlice, dim: Dim | None) -> bool:
    return bool(equal(part.size, dim)) and (part.stride == 1 or dim == 1)


@rule(op(*SLICE_OPS)(x, ...), math=Math.EXACT)
def drop_whole_slices(patch: Patch, node: Node, x: Value) -> Value | None:
    """A slice that takes every element -> its input, reshaped if axes of size 1 come or go."""
    taken = slicing(node) if x.shape.dims is not None and equal(x.shape.size, node.output.shape.size) else None
    return None if taken is None or cut_axes(taken, x.shape) else reshaped(x, node.output.shape, patch)


@rule(op(*SLICE_OPS)(op(*SLICE_OPS)(x, ...).sole.named("inner"), ...), math=Math.EXACT)
def merge_slices(patch: Patch, node: Node, inner: Node, x: Value) -> Value | None:
    """A slice of a slice -> one StridedSlice."""
    first, second = slicing(inner), slicing(node)
    both = _composed(first, second) if first and second and len(first.layout) == len(second.axes) else None
    return _strided_slice(x, both, patch) if both else None


def _composed(first: Slicing, second: Slicing) -> Slicing | None:
    axes = list(first.axes)
    for axis, (begin, size, stride) in zip(first.layout, second.axes):
        if axis is None:
            if size != 1:
                return None
            continue
        start, _, step = axes[axis]
        if start is None or step is None or begin is None or stride is None:
            return None
        axes[axis] = AxisSlice(start + begin * step, size, step * stride)
    return Slicing(tuple(axes), tuple(None if axis is None else first.layout[axis] for axis in second.layout))


def _strided_slice(x: Value, taken: Slicing, patch: Patch) -> Value | None:
    """The slice as one op with constant bounds, if it has any."""
    entries: list[tuple[int, int | None, int]] = []
    masks = {"new_axis_mask": 0, "shrink_axis_mask": 0, "end_mask": 0}
    for axis in _entry_axes(taken):
        bounds = (0, 0, 1) if axis is None else _constant_bounds(taken.axes[axis], x.shape[axis])
        if bounds is None:
            return None
        if axis is None or axis not in taken.layout:
            masks["new_axis_mask" if axis is None else "shrink_axis_mask"] |= 1 << len(entries)
            bounds = bounds[0], bounds[0] + 1, 1
        elif bounds[1] is None:
            masks["end_mask"] |= 1 << len(entries)
        entries.append(bounds)
    if not entries:
        return None
    begins, ends, strides = (patch.const([number or 0 for number in column]) for column in zip(*entries))
    return patch.op("StridedSlice", x, begins, ends, strides, **{name: mask for name, mask in masks.items() if mask})


def _entry_axes(taken: Slicing) -> list[int | None]:
    """The layout, with the shrunk axes back in their places."""
    entries: list[int | None] = []
    following = 0
    for axis in taken.layout:
        entries += [None] if axis is None else range(following, axis + 1)
        following = following if axis is None else axis + 1
    return [*entries, *range(following, len(taken.axes))]


def _constant_bounds(part: AxisSlice, dim: Dim | None) -> tuple[int, int | None, int] | None:
    """Begin, end and stride as Python writes them, where an end of None is open."""
    begin, size, stride = part
    if begin is None or dim is None or not isinstance(stride, int) or size == 0:
        return None
    if isinstance(begin, int) and isinstance(size, int):
        end = begin + (size - 1) * stride + (1 if stride > 0 else -1)
        return (begin, end if end >= 0 else None, stride) if size > 1 else (begin, begin + 1, 1)
    if isinstance(begin, int) and stride == 1 and equal(size, maximum(dim - begin, 0)):
        return begin, None, 1
    from_end = begin - dim
    if isinstance(from_end, int) and size == 1:
        return from_end, from_end + 1 or None, 1
    return None


@rule(*SLICE_OPS, math=Math.EXACT)
def split_instead_of_slicing(node: Node, patch: Patch) -> Patch | None:
    """Slices that share out one axis between them -> Split, SplitV or Unpack."""
    x = node.inputs[0]
    if len(x.uses) < 2 or x.elements is not None:
        return None
    if x.dtype is None or x.dtype.is_quantized:  # only slices have kernels for these
        return None
    first = _stretch(node, patch)
    if first is None or first[1] != 0:  # only the first part looks at its siblings
        return None
    axis, _, _, is_shrunk = first
    stretches = [(_stretch(user, patch), user) for user in x.consumers if user.op in SLICE_OPS and user.inputs[0] is x]
    by_begin = {
        each[1]: (each[2], user) for each, user in stretches if each and (each[0], each[3]) == (axis, is_shrunk)
    }
    sizes, parts, end = [], [], 0
    while end in by_begin:
        size, part = by_begin[end]
        sizes.append(size)
        parts.append(part)
        end += size
    if end != x.shape[axis]:
        return None
    for part, value in zip(parts, _split(x, axis, sizes, patch, is_shrunk=is_shrunk).outputs):
        patch.replace(part, value)
    return patch


def _stretch(node: Node, patch: Patch) -> tuple[int, int, int, bool] | None:
    """Axis, begin, size and whether the axis goes, for a slice that cuts one axis. A result would need an Identity."""
    shape = node.inputs[0].shape
    taken = slicing(node) if is_replaceable(node) and patch.scope.graph.sink not in node.output.consumers else None
    if taken is None or len(axes := cut_axes(taken, shape)) != 1:
        return None
    begin, size, stride = taken.axes[axes[0]]
    is_shrunk = axes[0] not in taken.layout
    if taken.layout != tuple(axis for axis in range(len(taken.axes)) if not is_shrunk or axis != axes[0]):
        return None
    if not (isinstance(begin, int) and isinstance(size, int) and size > 0 and stride == 1):
        return None
    return axes[0], begin, size, is_shrunk


def _split(x: Value, axis: int, sizes: list[int], patch: Patch, *, is_shrunk: bool) -> Node:
    if is_shrunk:
        return patch.node("Unpack", x, num=len(sizes), axis=axis)
    if len(set(sizes)) == 1:
        return patch.node("Split", axis, x, num_split=len(sizes))
    return patch.node("SplitV", x, patch.const(sizes), axis, num_split=len(sizes))
