"""The positions of a value that are read: how an op asks for them, how they cross an op, and how to take them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, cast

from tftrim.core.dims import Dim, Expr, Shape, equal, exact_quotient, less_equal, product, substitute
from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics import Axes
from tftrim.semantics.slicing import Index, span_size

WHOLE = slice(None)
_EDGES = (0, -1, slice(None, 1, 1), slice(-1, None, 1))
"""These take the one element of an axis that is broadcast, so they need no proof that it is not."""


class NotAtHandError(Exception):
    """A size cannot be computed from the values before the rewrite."""


class Indices(NamedTuple):
    """What a Gather takes. With `by_row`, each row of the batch has its own."""

    value: Value
    by_row: bool


class Pick(NamedTuple):
    """Some positions along an axis, which stays even if only one is taken."""

    taken: int | slice | Indices
    within: tuple[Dim, Dim, Dim] | None = None
    """Where a Reshape merged the axis with others: the elements before it, its own size, and those after it."""

    @property
    def is_by_row(self) -> bool:
        """Such a pick crosses only ops that keep the rows of the batch apart too."""
        return isinstance(self.taken, Indices) and self.taken.by_row

    @property
    def stride(self) -> int | None:
        """The step, if it takes every so many from the first to the end."""
        taken = self.taken
        is_stride = self.within is None and isinstance(taken, slice) and not taken.start and taken.stop is None
        return cast("slice", taken).step if is_stride and cast("slice", taken).step > 1 else None


Picks = Mapping[int, Pick]
"""By axis."""


def picks_upstream(node: Node, axes: Axes, picks: Picks) -> dict[int, Picks] | None:
    """What the node needs of each input, by port, to give only these picks. None if it does not keep them apart."""
    needs: dict[int, dict[int, Pick]] = {}
    for axis, pick in picks.items():
        sources = _sources(node, axes, axis, pick)
        if not sources:
            return None
        for port, source, moved in sources:
            if source in needs.setdefault(port, {}) or not _keeps_batch(node.inputs[port], source, moved):
                return None
            needs[port][source] = moved
    return dict(needs)


def _sources(node: Node, axes: Axes, axis: int, pick: Pick) -> list[tuple[int, int, Pick]] | None:
    if not axes.keeps_apart(axis):
        return _before_reshape(node, axis, pick) if node.op == "Reshape" else None
    sources, size = [], node.output.shape[axis]
    for port, source in axes.sources(axis):
        own = node.inputs[port].shape[source]
        if own == 1 and size != 1:
            continue
        if not equal(own, size) and not (pick.within is None and pick.taken in _EDGES):
            return None
        if pick.is_by_row and axis and not (axes.keeps_apart(0) and (port, 0) in axes.sources(0)):
            return None
        sources.append((port, source, pick))
    return sources


def _keeps_batch(value: Value, axis: int, pick: Pick) -> bool:
    """Indices by row need the rows of the batch right before their axis."""
    if not (isinstance(pick.taken, Indices) and pick.taken.by_row):
        return True
    batch = value.shape[0] if pick.within is None else pick.within[0]
    return axis == (pick.within is None) and bool(equal(batch, pick.taken.value.shape[0]))


def _before_reshape(node: Node, axis: int, pick: Pick) -> list[tuple[int, int, Pick]] | None:
    """The axis of the input that holds the picked one, alone or merged with its neighbours."""
    source, result = (cast("tuple[Dim, ...]", value.shape.dims) for value in (node.inputs[0], node.output))
    if None in (*source, *result) or 0 in (*source, *result):
        return None
    before, size, after = pick.within or (1, result[axis], 1)
    before, after = product([*result[:axis], before]), product([after, *result[axis + 1 :]])
    for place in reversed(range(len(source))):
        inner = exact_quotient(after, product(source[place + 1 :]))
        if inner == 1 and _is_same_axis(size, source[place], pick, before):
            return [(0, place, Pick(pick.taken))]
        outer = exact_quotient(source[place], size * inner) if place and inner is not None else before
        if inner is not None and outer is not None:
            return [(0, place, Pick(pick.taken, (outer, size, inner)))]
    return None


def _is_same_axis(size: Dim, other: Dim, pick: Pick, before: Dim) -> bool:
    """A -1 that is solved beside an empty batch may give a larger size. One position is there all the same."""
    if equal(size, other):
        return True
    if not (isinstance(pick.taken, int) and isinstance(before, Expr) and before.is_symbol):
        return False
    return bool(less_equal(size, other) and equal(*(substitute(dim, {before: before + 1}) for dim in (size, other))))


def picked_shape(shape: Shape, picks: Picks) -> Shape:
    for axis, (taken, within) in picks.items():
        before, size, after = within or (1, shape[axis], 1)
        if isinstance(taken, Indices):
            count = taken.value.shape[taken.by_row :].size
        else:
            count = 1 if isinstance(taken, int) else span_size(size, taken)
        shape = shape.with_dim(axis, Shape.of(before, count, after).size)
    return shape


def take(patch: Patch, value: Value, picks: Picks) -> Value:
    strides = [picks[axis].stride if axis in picks else 1 for axis in range(len([*value.shape]))]
    if None not in strides and len(strides) == 4 and strides[::3] == [1, 1] and value.dtype is dtypes.float32:
        # Every runtime has this, and it copies whole pixels. MaxPool would lose a NaN.
        return patch.op("AvgPool", value, ksize=(1,) * 4, strides=tuple(strides), padding="VALID")
    for axis, pick in picks.items():
        value = _take_along(patch, value, axis, pick)
    return value


def _take_along(patch: Patch, value: Value, axis: int, pick: Pick) -> Value:
    taken, shape = pick.taken, value.shape
    if pick.within is not None:
        factors = Shape(pick.within[: 2 if pick.within[2] == 1 else 3])
        parted = reshaped_to(patch, value, shape[:axis] + factors + shape[axis + 1 :])
        return reshaped_to(patch, _take_along(patch, parted, axis + 1, Pick(taken)), picked_shape(shape, {axis: pick}))
    if not isinstance(taken, Indices):
        return sliced(patch, value, [*[WHOLE] * axis, taken, *[None] * isinstance(taken, int)])
    gathered = patch.op("GatherV2", value, taken.value, axis, **{"batch_dims": 1} if taken.by_row else {})
    return gathered if gathered.shape.rank == shape.rank else patch.op("ExpandDims", gathered, axis)


def reshaped_to(patch: Patch, value: Value, shape: Shape) -> Value:
    """Raises NotAtHandError if the graph offers no way to compute the sizes."""
    target = SizeBuilder(patch, patch.root).reshape_target(shape)
    if target is None:
        raise NotAtHandError
    return patch.op("Reshape", value, target)


def sliced(patch: Patch, value: Value, index: Index) -> Value:
    """`value[index]`."""
    spans = [slice(each, each + 1, 1) if isinstance(each, int) else each or slice(0, 0, 1) for each in index]
    flags = {
        "begin_mask": [span.start is None for span in spans],
        "end_mask": [span.stop is None for span in spans],
        "new_axis_mask": [each is None for each in index],
        "shrink_axis_mask": [isinstance(each, int) for each in index],
    }
    masks = {name: sum(flag << bit for bit, flag in enumerate(bits)) for name, bits in flags.items() if any(bits)}
    bounds = zip(*[(span.start or 0, span.stop or 0, span.step or 1) for span in spans])
    return patch.op("StridedSlice", value, *[patch.const(list(column)) for column in bounds], **masks)
