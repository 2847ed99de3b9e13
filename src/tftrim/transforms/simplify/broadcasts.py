"""Padding, tiling and filling that add nothing, or that the next op's broadcasting does anyway."""

from __future__ import annotations

from typing import cast

from tftrim.core.tensors import Array
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import broadcast_shape, filling, is_large, normal_axes
from tftrim.rewrite.pattern import ANY, array, op, var
from tftrim.semantics.elementwise import BROADCASTING_OPS

x = var.x

_CONSTANT_PADS = ("Pad", "PadV2")
_SHAPED_LIKE_X = op.Fill(op.Shape(x), ANY) | op("ZerosLike", "OnesLike")(x)
_ALL_TRUE_AND_X = op.LogicalAnd(ANY.where(lambda others: filling(others) == 1), x)
_MAX_BROADCAST_RANK = 5
"""The kernels broadcast only scalars to higher ranks."""


@rule(*_CONSTANT_PADS, "MirrorPad", "Tile", "BroadcastTo", math=Math.EXACT)
def drop_idle_expansions(node: Node, patch: Patch) -> Patch | None:
    """Pad by 0, Tile by 1, and BroadcastTo the shape that its input has -> that input."""
    x, argument = node.inputs[:2]
    is_neutral = node.op != "BroadcastTo" and argument.uniform == int(node.op == "Tile")
    return patch.replace(node, x) if is_neutral or x.shape.same_as(node.output.shape) else None


@rule("ReverseV2", "Reverse", math=Math.EXACT)
def drop_idle_reversals(node: Node, patch: Patch) -> Patch | None:
    """Reverse of no axes, or of axes of size 1 -> its input."""
    x, listed = node.inputs[0], node.inputs[1].ints
    if listed is not None and node.op == "Reverse":
        listed = tuple(axis for axis, flag in enumerate(listed) if flag)
    axes = [] if listed == () else normal_axes(listed, x.shape.rank)
    return patch.replace(node, x) if axes is not None and all(x.shape[axis] == 1 for axis in axes) else None


@rule(op(*_CONSTANT_PADS)(op(*_CONSTANT_PADS)(x, array.a, ...).sole.named("inner"), array.b, ...), math=Math.EXACT)
def merge_pads(patch: Patch, node: Node, inner: Node, x: Value, a: Array, b: Array) -> Value | None:
    """Pad(Pad(x)) with the same filling -> one Pad."""
    if inner.inputs[2:] != node.inputs[2:] or a.shape != b.shape or (a < 0).any() or (b < 0).any():
        return None
    return patch.like(node, x, patch.const(a + b), *node.inputs[2:])


def _unexpanded(value: Value, patch: Patch) -> Value | None:
    """The smaller tensor that broadcasts to `value`."""
    if found := _ALL_TRUE_AND_X.match(value):  # as Keras spreads a mask
        return cast(Value, found.x)
    node = value.produced_by("Fill", "BroadcastTo", "Tile", "ZerosLike", "OnesLike")
    if node is None:
        return None
    if node.op in ("ZerosLike", "OnesLike"):
        number = filling(value)
        return None if number is None else patch.const(number, value.dtype)
    source = node.inputs[node.op == "Fill"]
    if node.op == "Fill":
        return source if source.shape.rank == 0 else None
    if node.op == "Tile":
        repeats = node.inputs[1].elements or (None,) * (source.shape.rank or 0)
        if len(repeats) != source.shape.rank or not all(1 in pair for pair in zip(source.shape, repeats)):
            return None
    return source


@rule(*BROADCASTING_OPS, "SelectV2", "Select", math=Math.EXACT)
def broadcast_implicitly(node: Node, patch: Patch) -> Patch | None:
    """Drop a Fill, BroadcastTo or Tile before an op that broadcasts to the same shape by itself."""
    shape = node.output.shape
    for index, value in enumerate(node.inputs):
        source = _unexpanded(value, patch)
        if source is None or not _can_broadcast(node, source):
            continue
        operands = [*node.inputs[:index], source, *node.inputs[index + 1 :]]
        is_like_operand = source.shape.rank == 0 and _is_shaped_after(value, operands)
        if is_like_operand or broadcast_shape(operands).same_as(shape):
            is_v1 = node.op == "Select"
            return patch.replace(node, patch.op("SelectV2", *operands) if is_v1 else patch.like(node, *operands))
    return None


def _can_broadcast(node: Node, source: Value) -> bool:
    rank = node.output.shape.rank
    if node.attr("incompatible_shape_error") is False:
        return False
    if len(node.inputs) == 2 and source.shape.rank == 0:
        return True
    if node.op == "Select" and is_large(node.output):  # it is faster than a SelectV2 that broadcasts
        return False
    picks_rows = node.op == "Select" and node.inputs[0].shape.rank not in (0, rank)
    return rank is not None and rank <= _MAX_BROADCAST_RANK and not picks_rows


def _is_shaped_after(value: Value, operands: list[Value]) -> bool:
    """Whether it takes its shape from one of the operands, which holds even if the rank is unknown."""
    found = _SHAPED_LIKE_X.match(value)
    return found is not None and found.x in operands
