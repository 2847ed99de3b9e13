"""Move a slice, a gather or a stride upstream, so that what it would drop is never computed."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from tftrim.core.dims import less, less_equal
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.cost import pays, removed_nodes
from tftrim.rewrite.operands import is_replaceable, may_move, normal_axis
from tftrim.rewrite.region import Region
from tftrim.semantics import OpView, axes_of, is_elementwise
from tftrim.semantics.slicing import Index, constant_index
from tftrim.transforms.regions.layouts import MAX_BROADCAST_RANK
from tftrim.transforms.regions.picks import (
    WHOLE,
    Indices,
    NotAtHandError,
    Pick,
    Picks,
    picked_shape,
    picks_upstream,
    reshaped_to,
    sliced,
    take,
)
from tftrim.transforms.regions.strides import can_stride, strided, subsampling, unstrided
from tftrim.views.linear import FORWARD_CONVOLUTIONS, is_cheap_to_change

SLICE_OPS = ("Slice", "StridedSlice")
READING_OPS = (*SLICE_OPS, "Gather", "GatherV2", *FORWARD_CONVOLUTIONS)
MEASURING_OPS = ("Shape", "Size")
_MAX_ATTEMPTS = 3
_MAX_PORTS = 64
"""A parser has thousands, and the reader of each would count the uses of all."""


class Reading(NamedTuple):
    """A node as the picks of its first input, and then the rest of its work."""

    picks: Picks
    rest: Callable[[Patch, Value], Value]


@rule(*READING_OPS, math=Math.SAFE, stage=Stage.LATE_RULE)
def compute_only_what_is_read(node: Node, patch: Patch) -> Patch | None:
    """A slice, a Gather or the stride of a 1x1 convolution -> the same, ahead of the ops that keep its axis apart."""
    value = node.inputs[0]
    if value.elements is not None or value.tensor is not None or not (reading := reading_of(node)):
        return None
    single_axes = [(axis,) for axis in reading.picks] if len(reading.picks) > 1 and node.op in SLICE_OPS else []
    return next(filter(None, (_moved_upstream(node, patch, axes) for axes in (None, *single_axes))), None)


def reading_of(node: Node, axes: Collection[int] | None = None) -> Reading | None:
    """Of a slice, `axes` may choose some; the others are then left to the rest."""
    if node.op not in READING_OPS or not is_replaceable(node) or not node.inputs[0].shape.is_defined:
        return None
    if node.op in FORWARD_CONVOLUTIONS:
        picks = subsampling(node)
        return Reading(picks, lambda patch, x: unstrided(patch, node, x)) if picks else None
    return _slice_reading(node, axes) if node.op in SLICE_OPS else _gather_reading(node)


def _index_of(node: Node) -> Index | None:
    return constant_index(OpView(node, [value.fact for value in node.inputs]))


def _slice_reading(node: Node, axes: Collection[int] | None) -> Reading | None:
    index, picks = list(_index_of(node) or ()), dict[int, Pick]()
    for axis, (entry, taken) in enumerate([pair for pair in enumerate(index) if pair[1] is not None]):
        if taken is not None and taken != WHOLE and (axes is None or axis in axes):
            picks[axis], index[entry] = Pick(taken), 0 if isinstance(taken, int) else WHOLE
    return Reading(picks, lambda patch, x: sliced(patch, x, index)) if picks else None


def _gather_reading(node: Node) -> Reading | None:
    """Only one that takes no more than there is."""
    (x, indices, *given), batch = node.inputs, node.attr("batch_dims") or 0
    axis = normal_axis(given[0] if given else 0, x.shape.rank)
    if axis is None or indices.shape.rank not in (batch, batch + 1) or batch not in (0, 1) or (batch and axis != 1):
        return None
    is_single = indices.shape.rank == batch
    if not is_single and not less_equal(indices.shape[-1], x.shape[axis]) and indices.shape[-1] != 1:
        return None
    position = indices.ints[0] if indices.ints and indices.shape.size == 1 and not batch else -1
    pick = Pick(position if position >= 0 and less(position, x.shape[axis]) else Indices(indices, bool(batch)))
    return Reading({axis: pick}, lambda patch, x: patch.op("Squeeze", x, squeeze_dims=[axis]) if is_single else x)


def _moved_upstream(root: Node, patch: Patch, axes: Collection[int] | None) -> Patch | None:
    """An op whose sizes are asked for joins on trial, since those who ask often go with it."""
    value, measured = root.inputs[0], set[Node]()
    readings: dict[Node, Reading] = {}
    for user, port in value.uses:
        if user.op not in MEASURING_OPS:
            if port or not (reading := reading_of(user, axes)):
                return None
            readings[user] = reading
    picks = readings[root].picks
    if any(reading.picks != picks for reading in readings.values()):
        return None
    for _ in range(_MAX_ATTEMPTS):
        demand, patch = _Demand(patch, value, picks, measured), Patch(patch.scope, root)
        if not demand.needs:
            return None
        try:
            new = demand.stage(patch)
        except NotAtHandError:
            return None
        for user, reading in readings.items():
            patch.replace(user, reading.rest(patch, new))
        survivors = demand.needs.keys() - removed_nodes(patch)
        if not survivors:
            return patch if patch.is_sound and pays(patch) else None
        measured |= {node for node in survivors if any(user.op in MEASURING_OPS for user in node.successors)}
    return None


class _Demand:
    """The ops before a value of whose results all users read the same picks."""

    def __init__(self, patch: Patch, value: Value, picks: Picks, excluded: Collection[Node]) -> None:
        self._value = value
        self._picks: dict[Node, Picks] = {}
        self.needs: dict[Node, dict[int, Picks]] = {}
        """For each op, what it then reads of its inputs, by port."""
        unheard: dict[Node, int] = {}
        pending = [(value, picks) for user, _ in value.uses if user.op not in MEASURING_OPS]
        while pending:
            value, picks = pending.pop()
            node = value.node
            if len(node.outputs) > _MAX_PORTS:
                continue
            if node not in unheard:
                self._picks[node] = picks
                unheard[node] = sum(user.op not in MEASURING_OPS for each in node.outputs for user, _ in each.uses)
            unheard[node] -= picks == self._picks[node]
            if unheard[node] or node in excluded:
                continue
            if (needs := _needs(node, picks)) is not None and may_move(node, patch):
                self.needs[node] = needs
                pending += [(node.inputs[port], each) for port, each in needs.items()]

    def stage(self, patch: Patch) -> Value:
        """The picks of the value."""
        region = Region({node: list(needs) for node, needs in self.needs.items()})

        def restate(node: Node, inputs: list[Value]) -> Node:
            for port, picks in self.needs[node].items():
                if node.inputs[port].node not in region:
                    inputs[port] = take(patch, inputs[port], picks)
            return _restated(patch, node, inputs, self._picks[node]).node

        return region.copy(lambda value: value, restate)[self._value]


def _needs(node: Node, picks: Picks) -> dict[int, Picks] | None:
    """None if the op has to compute everything."""
    axes = axes_of(node) if is_replaceable(node) else None
    if axes is None or (is_elementwise(node) and len([*node.output.shape]) > MAX_BROADCAST_RANK):
        return None
    if can_stride(node, picks):
        return {}
    if axes.spells_sizes and node.op != "Reshape" and not (node.op in SLICE_OPS and _index_of(node)):
        return None
    needs = picks_upstream(node, axes, picks)
    is_copy_needed = any(node.inputs[p].tensor and not is_cheap_to_change(node.inputs[p]) for p in needs or ())
    return None if is_copy_needed else needs


def _restated(patch: Patch, node: Node, inputs: list[Value], picks: Picks) -> Value:
    if can_stride(node, picks):
        return strided(patch, node, picks)
    if node.op == "Reshape":
        return reshaped_to(patch, inputs[0], picked_shape(node.output.shape, picks))
    if node.op in SLICE_OPS:
        return sliced(patch, inputs[0], _index_of(node) or ())
    return patch.like(node, *inputs)
