"""Concat and Pack, and the ops that take their results apart again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from tftrim.core.dims import Dim, equal
from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.operands import RESHAPING_OPS, leaves, may_move, normal_axis, small_const, sole
from tftrim.rewrite.pattern import ANY, array, op, var
from tftrim.rewrite.results import reshaped
from tftrim.semantics import is_elementwise
from tftrim.targets.fusions import ends_a_layer
from tftrim.transforms.simplify.slices import SLICE_OPS, cut_axes, slicing

x = var.x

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


@rule(op.Split(ANY, x, num_split=1) | op.SplitV(x, ..., num_split=1), math=Math.EXACT)
def drop_single_splits(patch: Patch, x: Value) -> Value:
    """A Split into one part -> its input."""
    return x


@rule(op.Pack(x) | op.Unpack(x, num=1), math=Math.EXACT)
def reshape_single_packs(patch: Patch, node: Node, x: Value) -> Value | None:
    """Pack or Unpack of one part -> ExpandDims or Squeeze, which merge with their neighbours."""
    return reshaped(x, node.output.shape, patch) if x.elements is None else None


@rule(*_CONCAT_OPS, math=Math.EXACT)
def flatten_concats(node: Node, patch: Patch) -> Patch | None:
    """Nested Concats on one axis -> one."""
    axis = _axis(node)
    parts = leaves(node, lambda each: each.op in _CONCAT_OPS and axis is not None and _axis(each) == axis, _parts)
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


@rule(op.Pack(op.Unpack(x).named("unpack"), ...), math=Math.EXACT)
def cancel_unpacks(patch: Patch, node: Node, unpack: Node, x: Value) -> Value | None:
    """Pack of all the parts of an Unpack -> its input, or a Transpose of it if the axes differ."""
    source, target = _axis(unpack), _axis(node)
    if source is None or target is None or not _takes_all(node.inputs, unpack):
        return None
    if source == target or x.shape.rank is None:
        return x if source == target else None
    order = [axis for axis in range(x.shape.rank) if axis != source]
    return patch.op("Transpose", x, [*order[:target], source, *order[target:]])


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
    model = sole(parts[0])
    if model is None or len(parts) < 2 or len(model.inputs) != 1 or not is_elementwise(model):
        return None
    if model.inputs[0].dtype is dtypes.string or not may_move(model, patch):  # joining strings copies each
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


def _part_as(result: Value, join: Node, begin: Dim | None, size: Dim | None, patch: Patch) -> Value | None:
    part = _part_at(join, begin, size, patch)
    return part and reshaped(part, result.shape, patch)


def _offsets(parts: list[Value], axis: int) -> dict[Dim, int]:
    offsets: dict[Dim, int] = {}
    position: Dim = 0
    for index, part in enumerate(parts):
        if (size := part.shape[axis] if axis < (part.shape.rank or 0) else None) is None:
            break
        offsets[position] = index
        position += size
    return offsets


@rule(op(*SLICE_OPS)(op(*_JOIN_OPS)(...).named("join"), ...), math=Math.EXACT)
def take_joined_parts(patch: Patch, node: Node, join: Node) -> Value | None:
    """A slice of a Concat or Pack that is one of its parts -> that part."""
    taken, axis = slicing(node), _axis(join)
    if taken is None or axis is None or cut_axes(taken, join.output.shape) != [axis]:
        return None
    begin, size, stride = taken.axes[axis]
    return _part_as(node.output, join, begin, size, patch) if stride == 1 else None


@rule(op("Gather", "GatherV2")(op(*_JOIN_OPS)(...).named("join"), array.index, ...), math=Math.EXACT)
def gather_joined_parts(patch: Patch, node: Node, join: Node, index: Array) -> Value | None:
    """Gather of one index from a Concat or Pack, where that is one of its parts -> that part."""
    is_one_part = index.size == 1 and gather_axis(node) == _axis(join)
    return _part_as(node.output, join, index.item(), 1, patch) if is_one_part else None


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
        if value.uses and (part := _part_as(value, join, position, size, patch)):
            patch.replace(value, part)
        position += size
    return patch if patch.replacements and ops_saved(patch) >= 0 else None
