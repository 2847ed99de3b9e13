"""Concat and Pack, and the ops that take their results apart again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from tftrim.core.dims import Dim, equal
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.operands import POINTWISE_OPS, RESHAPING_OPS, may_move, normal_axis, small_const, sole
from tftrim.rewrite.results import replace_reshaped
from tftrim.targets.fusions import ends_a_layer
from tftrim.transforms.simplify.slices import SLICE_OPS, cut_axes, slicing

_CONCAT_OPS = ("ConcatV2", "Concat")
_JOIN_OPS = (*_CONCAT_OPS, "Pack")
_SPLIT_OPS = ("Split", "SplitV")
_AXIS_PORTS = {"ConcatV2": -1, "Concat": 0, "Split": 0, "SplitV": 2}


def _parts(join: Node) -> list[Value]:
    return join.inputs if join.op == "Pack" else join.inputs[1:] if join.op == "Concat" else join.inputs[:-1]


def _whole(node: Node) -> Value:
    """What a join gives, or what a Split or Unpack takes."""
    return node.output if node.op in _JOIN_OPS else node.inputs[node.op == "Split"]


def _axis(node: Node) -> int | None:
    """Counted from the front where the rank is known, and otherwise as it is written."""
    written = node.inputs[_AXIS_PORTS[node.op]].ints if node.op in _AXIS_PORTS else (node.attr("axis"),)
    if written is None or len(written) != 1:
        return None
    rank = _whole(node).shape.rank
    return written[0] if rank is None else normal_axis(written[0], rank)


def _joined_like(join: Node, parts: Sequence[Value], patch: Patch) -> Value:
    if join.op == "Pack":
        return patch.like(join, *parts)
    if len(parts) == 1:
        return parts[0]
    return patch.like(join, *([join.inputs[0], *parts] if join.op == "Concat" else [*parts, join.inputs[-1]]))


@rule(*_SPLIT_OPS, math=Math.EXACT)
def drop_single_splits(node: Node, patch: Patch) -> Patch | None:
    """A Split into one part -> its input."""
    return patch.replace(node, _whole(node)) if len(node.outputs) == 1 else None


@rule("Pack", "Unpack", math=Math.EXACT)
def reshape_single_packs(node: Node, patch: Patch) -> Patch | None:
    """Pack or Unpack of one part -> ExpandDims or Squeeze, which merge with their neighbours."""
    x = node.inputs[0]
    if len(node.inputs) != 1 or len(node.outputs) != 1 or x.elements is not None:
        return None
    return replace_reshaped(node.output, x, patch)


@rule(*_CONCAT_OPS, math=Math.EXACT)
def flatten_concats(node: Node, patch: Patch) -> Patch | None:
    """Nested Concats on one axis -> one."""
    axis = _axis(node)
    user = node.output.consumers[0]
    if axis is None or (node.output.has_one_use and user.op in _CONCAT_OPS and _axis(user) == axis):
        return None  # the outermost takes them all at once
    parts, pending = [], _parts(node)[::-1]
    while pending:
        part = pending.pop()
        if (inner := sole(part, *_CONCAT_OPS)) and _axis(inner) == axis:
            pending += _parts(inner)[::-1]
        else:
            parts.append(part)
    return patch.replace(node, _joined_like(node, parts, patch)) if len(parts) > len(_parts(node)) else None


@rule(*_CONCAT_OPS, math=Math.EXACT)
def shorten_concats(node: Node, patch: Patch) -> Patch | None:
    """In a Concat, drop empty parts, join neighbouring constants, and undo a Split whose parts are all there."""
    axis, parts = _axis(node), _parts(node)
    if axis is None:
        return None
    if node.output.shape.rank:
        parts = [part for part in parts if part.shape.rank != node.output.shape.rank or part.shape[axis] != 0]
        parts = _with_constants_joined(parts, axis, patch)
    parts = _with_splits_undone(parts, axis)
    return patch.replace(node, _joined_like(node, parts, patch)) if 0 < len(parts) < len(_parts(node)) else None


def _with_constants_joined(parts: list[Value], axis: int, patch: Patch) -> list[Value]:
    """Neighbours are joined if they fit each other. One that has other uses too would be stored twice."""

    def cross_section(part: Value) -> tuple[int, ...] | None:
        is_joinable = small_const(part) is not None and (part.has_one_use or part.ints is not None)
        return part.shape.without(axis).static if is_joinable and axis < (part.shape.rank or 0) else None

    joined = []
    for section, group in groupby(parts, cross_section):
        run = list(group)
        if section is not None and len(run) > 1:
            run = [patch.const(np.concatenate([np.asarray(part.const) for part in run], axis), run[0].dtype)]
        joined += run
    return joined


def _with_splits_undone(parts: list[Value], axis: int) -> list[Value]:
    joined, index = [], 0
    while index < len(parts):
        split = parts[index].produced_by(*_SPLIT_OPS) if parts[index].port == 0 else None
        if split is not None and _takes_all(parts[index : index + len(split.outputs)], split) and _axis(split) == axis:
            joined.append(_whole(split))
            index += len(split.outputs)
        else:
            joined.append(parts[index])
            index += 1
    return joined


def _takes_all(parts: list[Value], producer: Node) -> bool:
    return parts == producer.outputs and not any(part.is_opaque for part in parts)


@rule("Pack", math=Math.EXACT)
def cancel_unpacks(node: Node, patch: Patch) -> Patch | None:
    """Pack of all the parts of an Unpack -> its input, or a Transpose of it if the axes differ."""
    unpack = node.inputs[0].produced_by("Unpack")
    if unpack is None or not _takes_all(node.inputs, unpack):
        return None
    x, source, target = unpack.inputs[0], _axis(unpack), _axis(node)
    if source is None or target is None or (x.shape.rank is None and source != target):
        return None
    if source == target:
        return patch.replace(node, x)
    order = [axis for axis in range(x.shape.rank or 0) if axis != source]
    order.insert(target, source)
    return patch.replace(node, patch.op("Transpose", x, order))


@rule(*_CONCAT_OPS, math=Math.EXACT)
def pack_instead_of_concatenating(node: Node, patch: Patch) -> Patch | None:
    """Concat of ExpandDims or Packs on its own axis -> Pack."""
    axis, rows = _axis(node), []
    if axis is None or not node.output.shape.rank:
        return None
    row_shape = node.output.shape.without(axis)
    for part in _parts(node):
        producer = part.produced_by(*RESHAPING_OPS, "Pack")
        if producer and producer.op == "Pack" and _axis(producer) == axis and part.has_one_use:
            rows += producer.inputs
        elif producer and producer.op != "Pack" and producer.inputs[0].shape.same_as(row_shape):
            if part.shape[axis] != 1:  # an empty row fits any size
                return None
            rows.append(producer.inputs[0])
        else:
            return None
    return patch.replace(node, patch.op("Pack", *rows, axis=axis))


@rule(*_JOIN_OPS, math=Math.EXACT)
def join_before_mapping(node: Node, patch: Patch) -> Patch | None:
    """Concat(f(a), f(b)) -> f(Concat(a, b)) for an elementwise f, and the same for Pack."""
    parts = _parts(node)
    model = sole(parts[0], *POINTWISE_OPS)
    if model is None or len(parts) < 2 or not may_move(model, patch):
        return None
    for part in parts:
        function = sole(part, model.op)
        if function is None or function.operator.meaning != model.operator.meaning or ends_a_layer(function):
            return None
    return patch.replace(node, patch.like(model, _joined_like(node, [part.node.inputs[0] for part in parts], patch)))


class _Offsets(dict[Node, dict[Dim, int]]):
    """For each Concat, the index of the part that begins at each position."""


def _part_at(join: Node, begin: Dim | None, size: Dim | None, patch: Patch) -> Value | None:
    """The part that is exactly this stretch of the join's axis."""
    axis = _axis(join)
    if begin is None or axis is None or not join.output.shape.rank:
        return None
    if join.op == "Pack":
        return join.inputs[begin] if size == 1 and isinstance(begin, int) and 0 <= begin < len(join.inputs) else None
    known = patch.scope.memo(_Offsets)
    if join not in known:
        known[join] = _offsets(_parts(join), axis)
    index = known[join].get(begin)
    part = None if index is None else join.inputs[index + (join.op == "Concat")]
    return part if part is not None and equal(part.shape[axis], size) else None


def _offsets(parts: list[Value], axis: int) -> dict[Dim, int]:
    offsets: dict[Dim, int] = {}
    position: Dim = 0
    for index, part in enumerate(parts):
        if (size := part.shape[axis] if axis < (part.shape.rank or 0) else None) is None:
            break
        offsets[position] = index
        position += size
    return offsets


@rule(*SLICE_OPS, math=Math.EXACT)
def take_joined_parts(node: Node, patch: Patch) -> Patch | None:
    """A slice of a Concat or Pack that is one of its parts -> that part."""
    join = node.inputs[0].produced_by(*_JOIN_OPS)
    taken = join and slicing(node)
    if not join or not taken or (axis := _axis(join)) is None or cut_axes(taken, join.output.shape) != [axis]:
        return None
    begin, size, stride = taken.axes[axis]
    part = _part_at(join, begin, size, patch) if stride == 1 else None
    return replace_reshaped(node.output, part, patch) if part else None


@rule("Gather", "GatherV2", math=Math.EXACT)
def gather_joined_parts(node: Node, patch: Patch) -> Patch | None:
    """Gather of one index from a Concat or Pack, where that is one of its parts -> that part."""
    join, indices = node.inputs[0].produced_by(*_JOIN_OPS), node.inputs[1].ints
    if join is None or indices is None or len(indices) != 1 or gather_axis(node) != _axis(join):
        return None
    part = _part_at(join, indices[0], 1, patch)
    return replace_reshaped(node.output, part, patch) if part else None


def gather_axis(gather: Node) -> int | None:
    """None also for a Gather with batch axes."""
    if gather.op == "Gather" or (gather.inputs[2].ints == (0,) and not gather.attr("batch_dims")):
        return 0
    return None if gather.attr("batch_dims") else normal_axis(gather.inputs[2], gather.inputs[0].shape.rank)


@rule("Unpack", *_SPLIT_OPS, math=Math.EXACT)
def cancel_joins(node: Node, patch: Patch) -> Patch | None:
    """Unpack or Split of a Pack or Concat, at the borders of its parts -> those parts."""
    join, axis = _whole(node).produced_by(*_JOIN_OPS), _axis(node)
    if join is None or axis is None or axis != _axis(join):
        return None
    if (node.op, join.op) == ("Unpack", "Pack"):
        return patch.replace(node, join.inputs) if len(node.outputs) == len(join.inputs) else None
    position: Dim = 0
    for value in node.outputs:
        size = 1 if node.op == "Unpack" else value.shape[axis]
        if size is None:
            break
        if value.uses and (part := _part_at(join, position, size, patch)):
            replace_reshaped(value, part, patch)
        position += size
    return patch if patch.replacements and ops_saved(patch) >= 0 else None
