"""Slice and StridedSlice, both reduced to a begin, a size and a stride on each axis."""

from collections.abc import Sequence
from typing import NamedTuple

from tftrim.core.dims import Dim, Shape, ShapeError, ceil_div, equal, less, less_equal, maximum, minimum
from tftrim.core.tensors import Array
from tftrim.semantics.axes import Axes, only
from tftrim.semantics.registry import axes_fn, shape_fn
from tftrim.semantics.tracking import Element, if_known, length, movement, per_axis, ranked, total
from tftrim.semantics.view import OpView

_OPEN_BOUND = (1 << 31) - 1
"""Converters write the largest integer for "to the end"."""

Index = Sequence[int | slice | None]
"""As NumPy takes it, with an entry for each axis of the input, and None for each new one."""


class AxisSlice(NamedTuple):
    """`size` elements, from `begin` in steps of `stride`. `begin` counts from the front; it means nothing at size 0."""

    begin: Element
    size: Element
    stride: Element

    def is_whole(self, dim: Element) -> bool:
        return bool(equal(self.size, dim)) and (self.stride == 1 or dim == 1)


class Slicing(NamedTuple):
    """A slice without masks, an ellipsis or negative bounds."""

    axes: tuple[AxisSlice, ...]
    """One for each axis of the input."""
    layout: tuple[int | None, ...]
    """For each axis of the output its axis of the input, or None for a new one. Shrunk axes are left out."""

    @property
    def shape(self) -> Shape:
        return Shape([1 if axis is None else self.axes[axis].size for axis in self.layout])

    def apply(self, x: Array) -> Array | None:
        """A view of the result, if all bounds are constant."""
        index, shape = [], self.shape.static
        for begin, size, stride in self.axes:
            if not (isinstance(begin, int) and isinstance(size, int) and isinstance(stride, int)):
                return None
            end = begin + size * stride
            index.append(slice(begin, end if end >= 0 else None, stride) if size else slice(0))
        return None if shape is None else x[(*index, ...)].reshape(shape)


def slicing_of(op: OpView) -> Slicing | None:
    """What a Slice or a StridedSlice takes; None if a rank is unknown. Raises ShapeError if the op cannot run."""
    return _plain_slicing(op) if op.name == "Slice" else _strided_slicing(op)


def constant_index(op: OpView) -> Index | None:
    """What a Slice or a StridedSlice takes, if that can be said without the sizes of its input."""
    x, slicing = op.facts[0].shape, slicing_of(op)
    if slicing is None or x.rank is None:
        return None
    count = len(op.elements(1) or ())
    pairs = entries_and_axes(op, x, count) if op.name == "StridedSlice" else [(axis, axis) for axis in range(count)]
    index: list[int | slice | None] = []
    for entry, axis in pairs:
        if axis is None:
            index.append(None)
        elif entry is None or (axis in slicing.layout and slicing.axes[axis].is_whole(x[axis])):
            index.append(slice(None))
        elif (position := _position(slicing.axes[axis], x[axis])) is not None:
            index += [position, *[None] * (axis in slicing.layout)]
        elif span := _constant_span(op, entry, slicing.axes[axis], x[axis]):
            index.append(span)
        else:
            return None
    return index


def _position(part: AxisSlice, dim: Element) -> int | None:
    """The one element that is taken, counted from the front or from the end."""
    if part.size != 1 or part.begin is None or dim is None:
        return None
    return next((each for each in (part.begin, part.begin - dim) if isinstance(each, int)), None)


def _constant_span(op: OpView, entry: int, part: AxisSlice, dim: Element) -> slice | None:
    begin, size, stride = part
    if op.name == "Slice":  # it fails where a span would be cut short
        is_inside = isinstance(begin, int) and isinstance(size, int) and less_equal(begin + size, dim)
        return slice(begin, total((begin, size)), 1) if is_inside else None
    begins, ends = op.ints(1), op.ints(2)
    if begins is None or ends is None or not isinstance(stride, int) or _is_set(op, "shrink_axis_mask", entry):
        return None
    is_open = _is_set(op, "begin_mask", entry) or (begins[entry] == 0 and stride > 0), _is_set(op, "end_mask", entry)
    bounds = [max(-_OPEN_BOUND, min(each[entry], _OPEN_BOUND)) for each in (begins, ends)]
    return slice(None if is_open[0] else bounds[0], None if is_open[1] else bounds[1], stride)


def span_size(dim: Element, span: slice) -> Element:
    return _stretch(dim, span.start, span.stop, span.step, (span.start is None, span.stop is None)).size


def _plain_slicing(op: OpView) -> Slicing | None:
    x = ranked(ranked(op.facts[0].shape, length(op, 1)), length(op, 2))
    if x.rank is None:
        return None
    begins, sizes = per_axis(op, 1, x, "the begins"), per_axis(op, 2, x, "the sizes")
    axes = []
    for dim, begin, size in zip(x, begins, sizes):
        rest = None if dim is None or begin is None else dim - begin
        if size == -1:
            size = rest
        elif size != rest and size not in x and equal(size, -1) is not False:
            size = None
        if less(begin, 0) or less(size, 0) or less(dim if rest is None else rest, size):
            raise ShapeError(f"a slice of size {Shape(sizes)} at {Shape(begins)} does not fit in shape {x}")
        axes.append(AxisSlice(begin, size, 1))
    return Slicing(tuple(axes), tuple(range(x.rank)))


def _strided_slicing(op: OpView) -> Slicing | None:
    x, listed = op.facts[0].shape, [op.elements(index) for index in (1, 2, 3)]
    counts = {len(elements) for elements in listed if elements is not None}
    op.require(len(counts) <= 1, "begin, end and strides differ in length")
    if x.dims is None or not counts:
        return None
    count = counts.pop()
    begins, ends, strides = (elements or (None,) * count for elements in listed)
    axes = [AxisSlice(0, dim, 1) for dim in x]
    layout: list[int | None] = []
    for entry, axis in entries_and_axes(op, x, count):
        if entry is not None and axis is not None:
            if _is_set(op, "shrink_axis_mask", entry):
                axes[axis] = _single(x, axis, begins[entry])
                continue
            op.require(strides[entry] != 0, "a stride is 0")
            is_open = _is_set(op, "begin_mask", entry), _is_set(op, "end_mask", entry)
            axes[axis] = _stretch(x[axis], begins[entry], ends[entry], strides[entry], is_open)
        layout.append(axis)
    return Slicing(tuple(axes), tuple(layout))


def _is_set(op: OpView, mask: str, entry: int) -> bool:
    return bool(op.attr(mask) >> entry & 1)


def entries_and_axes(op: OpView, x: Shape, count: int) -> list[tuple[int | None, int | None]]:
    """Pairs each entry of the bounds with its input axis. A new axis has no input axis; a skipped one has no entry."""
    assert x.rank is not None
    ellipses = [entry for entry in range(count) if _is_set(op, "ellipsis_mask", entry)]
    op.require(len(ellipses) <= 1, "a slice may have only one ellipsis")
    indexing = [e for e in range(count) if e not in ellipses and not _is_set(op, "new_axis_mask", e)]
    if len(indexing) > x.rank:
        raise ShapeError(f"the slice indexes {len(indexing)} axes, but the input has shape {x}")
    axes = iter(range(x.rank))
    pairs: list[tuple[int | None, int | None]] = []
    for entry in range(count):
        if entry in ellipses:
            pairs += [(None, next(axes)) for _ in range(x.rank - len(indexing))]
        else:
            pairs.append((entry, next(axes) if entry in indexing else None))
    return pairs + [(None, axis) for axis in axes]


def _single(x: Shape, axis: int, index: Element) -> AxisSlice:
    position = if_known(_from_front, index, x[axis])
    if less(position, 0) or less_equal(x[axis], position):
        raise ShapeError(f"index {index} is out of range for axis {axis} of shape {x}")
    return AxisSlice(position, 1, 1)


def _stretch(dim: Element, begin: Element, end: Element, stride: Element, is_open: tuple[bool, bool]) -> AxisSlice:
    is_forward = less(0, stride)
    if dim is None or stride is None or is_forward is None:
        return AxisSlice(None, None, stride)
    first, last = (0, dim) if is_forward else (dim - 1, -1)
    start = first if is_open[0] else if_known(_from_front, begin, dim)
    stop = last if is_open[1] else if_known(_from_front, end, dim)
    if start is None or stop is None:
        return AxisSlice(None, None, stride)
    # Clamping both bounds leaves the least of four distances, a form in which most of them cancel.
    sign = 1 if is_forward else -1
    span = minimum(*[sign * (b - a) for a in (first, start) for b in (last, stop)])
    size = ceil_div(span if span == dim else maximum(span, 0), sign * stride)
    return AxisSlice(maximum(start, first) if is_forward else minimum(start, first), size, stride)


def _from_front(index: Dim, dim: Dim) -> Dim:
    if isinstance(index, int) and abs(index) >= _OPEN_BOUND and not isinstance(dim, int):
        return dim if index > 0 else -1
    if less(index, 0):
        return index + dim
    if less_equal(0, index) or less_equal(dim - 1, index):  # then it is negative only on an empty axis
        return index
    return index + dim * minimum(maximum(-index, 0), 1)


@shape_fn("Slice", ranks=(None, 1, 1))
@shape_fn("StridedSlice", ranks=(None, 1, 1, 1))
def slice_shape(op: OpView, x: Shape, *bounds: Shape) -> Shape:
    slicing = slicing_of(op)
    return Shape.UNKNOWN if slicing is None else slicing.shape


@axes_fn("Slice", "StridedSlice")
def slice_axes(op: OpView, output: Shape, x: Shape, *bounds: Shape) -> Axes | None:
    if (slicing := slicing_of(op)) is None:
        return None
    run = [slicing.layout.index(axis) if axis in slicing.layout else None for axis in range(len(slicing.axes))]
    cut = [place for place, part, size in zip(run, slicing.axes, x) if place is not None and not part.is_whole(size)]
    return Axes(only(op, run), cut, spells_sizes=True)


@movement("Slice", "StridedSlice")
def take_slice(op: OpView, x: Array, *bounds: Array) -> Array | None:
    slicing = slicing_of(op)
    return None if slicing is None else slicing.apply(x)


@shape_fn("XlaDynamicSlice", ranks=(None, 1, 1))
def dynamic_slice_shape(op: OpView, x: Shape, *bounds: Shape) -> Shape:
    return op.as_shape(2)


@shape_fn("StridedSliceGrad")
def strided_slice_gradient_shape(op: OpView, *inputs: Shape) -> Shape:
    return op.as_shape(0)
