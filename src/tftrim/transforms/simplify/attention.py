"""Attention computes queries, keys and values side by side. Do what they have in common once."""

from __future__ import annotations

import math

import numpy as np

from tftrim.analysis.twin_weights import is_shared_only_by_twins
from tftrim.core.dims import Shape
from tftrim.core.tensors import Array, ComputedTensor, Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import is_replaceable
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics.contractions import BATCH_MATMUL_OPS

_MAX_SIBLINGS = 8
_MAX_MOVES = 6


@rule("BiasAdd", math=Math.SAFE, stage=Stage.LATE_RULE)
def merge_parallel_layers(node: Node, patch: Patch) -> Patch | None:
    """Dense layers of one size on one input, each then reshaped -> one wider layer and a Split."""
    matmul = _dense_matmul(node)
    if matmul is None or len(matmul.inputs[0].uses) > 4 * _MAX_SIBLINGS:
        return None
    x = matmul.inputs[0]
    others = [user for each in x.consumers if each.op == "MatMul" for user in each.output.consumers]
    layers = [
        (layer, m) for layer in others if (m := _dense_matmul(layer)) and m.inputs[0] is x and _is_alike(m, matmul)
    ]
    layers = [pair for pair in sorted(layers, key=lambda pair: pair[0].order) if pair[0].guards == node.guards]
    if not 2 <= len(layers) <= _MAX_SIBLINGS:
        return None
    weights = _joined([m.inputs[1].tensor for _, m in layers], 0 if matmul.attr("transpose_b") else 1)
    wide = patch.like(matmul, x, patch.const(weights))
    biased = patch.like(node, wide, patch.const(_joined([layer.inputs[1].tensor for layer, _ in layers], 0)))
    for (layer, _), part in zip(layers, patch.node("Split", 1, biased, num_split=len(layers)).outputs):
        patch.replace(layer, part)
    return patch


def _dense_matmul(bias_add: Node) -> Node | None:
    """Only a layer that is reshaped next: the runtime would fuse an activation, which a Split would prevent."""
    if bias_add.op != "BiasAdd" or not is_replaceable(bias_add) or _sole_consumer(bias_add.output, "Reshape") is None:
        return None
    matmul = bias_add.inputs[0].produced_by("MatMul")
    if (
        matmul is None
        or not is_replaceable(matmul)
        or not matmul.output.has_one_use
        or bias_add.inputs[1].tensor is None
    ):
        return None
    weights = matmul.inputs[1]
    return matmul if weights.tensor and is_shared_only_by_twins(weights) else None


def _is_alike(a: Node, b: Node) -> bool:
    first, second = ((each.operator.meaning, each.device, each.inputs[1].shape) for each in (a, b))
    return first == second


def _joined(parts: list[Tensor | None], axis: int) -> Tensor:
    tensors = tuple(part for part in parts if part is not None)
    first = tensors[0]
    shape = tuple(size * len(tensors) if index == axis else size for index, size in enumerate(first.shape))
    return ComputedTensor(first.dtype, shape, lambda *arrays: np.concatenate(arrays, axis), tensors, ("join", axis))


@rule("Split", math=Math.EXACT, stage=Stage.LATE_RULE)
def split_last(node: Node, patch: Patch) -> Patch | None:
    """The same Reshape or Transpose on every part of a Split -> one, before the Split."""
    users = [user for value in node.outputs if (user := _sole_consumer(value, "Reshape", "Transpose"))]
    x, axes = node.inputs[1], node.inputs[0].ints
    if len(users) != len(node.outputs) or len(users) < 2 or axes is None or x.shape.rank is None:
        return None
    if any(user.op != users[0].op or user.device != node.device for user in users):
        return None
    axis = x.shape.axis(axes[0])
    moved = (
        _reshaped_whole(node, users, axis, patch)
        if users[0].op == "Reshape"
        else _transposed_whole(x, users, axis, patch)
    )
    if moved is None:
        return None
    for user, part in zip(users, patch.node("Split", moved[1], moved[0], num_split=len(users)).outputs):
        patch.replace(user, part)
    return patch


def _transposed_whole(x: Value, users: list[Node], axis: int, patch: Patch) -> tuple[Value, int] | None:
    order = users[0].inputs[1].ints
    if order is None or axis not in order or any(user.inputs[1].ints != order for user in users):
        return None
    return patch.op("Transpose", x, list(order)), order.index(axis)


def _reshaped_whole(split: Node, users: list[Node], axis: int, patch: Patch) -> tuple[Value, int] | None:
    """Each part must keep its block of elements: the sizes from the split axis on are only regrouped."""
    shape, block = users[0].output.shape, split.output.shape[axis:].size
    if (
        not shape.is_defined
        or not isinstance(block, int)
        or not block
        or any(user.output.shape != shape for user in users)
    ):
        return None
    start = _block_start(shape, block)
    first = start is not None and shape[start]
    if start is None or not isinstance(first, int):
        return None
    whole = shape.with_dim(start, first * len(users))
    target = SizeBuilder(patch, min(users, key=lambda user: user.order)).reshape_target(whole)
    return None if target is None else (patch.op("Reshape", split.inputs[1], target), start)


def _block_start(shape: Shape, block: int) -> int | None:
    """The last axis from which the remaining sizes hold `block` elements."""
    return next((axis for axis in reversed(range(shape.rank or 0)) if shape[axis:].size == block), None)


@rule("Mul", "RealDiv", math=Math.SAFE, stage=Stage.LATE_RULE)
def scale_queries_early(node: Node, patch: Patch) -> Patch | None:
    """BatchMatMul(q, k) times a power of two -> the scale on the layer that computes q, whose weights absorb it."""
    scores = node.inputs[0].produced_by(*BATCH_MATMUL_OPS)
    factor = _exact_factor(node)
    if scores is None or factor is None or not scores.output.has_one_use or not scores.inputs[0].shape.rank:
        return None
    queries = scores.inputs[0]
    moves: list[Node] = []
    value, scale = queries, np.full((1,) * (queries.shape.rank or 0), factor)
    while (move := value.produced_by("Transpose", "Reshape", "Split")) and len(moves) < _MAX_MOVES:
        earlier = _scale_before(move, value, scale) if value.has_one_use and is_replaceable(move) else None
        if earlier is None:
            return None
        moves.append(move)
        value, scale = move.inputs[move.op == "Split"], earlier
    if not value.has_one_use or scale.size != scale.shape[-1] or not _absorbs_scale(value):
        return None
    scaled = _replay(moves, patch.op("Mul", value, scale.reshape(-1)), queries, patch)
    keys = dict(patch.replacements).get(scores.inputs[1], scores.inputs[1])
    return patch.replace(node, patch.like(scores, scaled, keys))


def _exact_factor(node: Node) -> float | None:
    """Multiplying by a power of two does not round, so it gives the same wherever it is done."""
    constant = node.inputs[1]
    if constant.shape.rank != 0 or constant.uniform is None or constant.dtype not in (dtypes.float32, dtypes.float64):
        return None
    fraction, exponent = math.frexp(constant.uniform)
    if fraction != 0.5 or abs(exponent) > 16:
        return None
    return float(constant.uniform) if node.op == "Mul" else 1 / float(constant.uniform)


def _scale_before(move: Node, output: Value, scale: Array) -> Array | None:
    """The scale on the move's input that equals `scale` on one of its outputs. Both have their tensor's rank."""
    source = move.inputs[move.op == "Split"]
    if not source.shape.rank or output.shape.rank != scale.ndim:
        return None
    if move.op == "Transpose":
        order = move.inputs[1].ints
        return None if order is None or min(order) < 0 else scale.transpose(np.argsort(order))
    if move.op == "Split":
        axis = None if move.inputs[0].ints is None else source.shape.axis(move.inputs[0].ints[0])
        length = None if axis is None else output.shape[axis]
        if axis is None or not isinstance(length, int):
            return None
        part = np.broadcast_to(scale, (*scale.shape[:axis], length, *scale.shape[axis + 1 :]))
        return np.concatenate([part if value is output else np.ones_like(part) for value in move.outputs], axis)
    if scale.size == 1:
        return scale.reshape((1,) * source.shape.rank)
    row = source.shape[-1]
    start = _block_start(output.shape, row) if isinstance(row, int) and row else None
    block = None if start is None else output.shape[start:].static
    if start is None or block is None or math.prod(scale.shape[:start]) != 1:
        return None
    return np.broadcast_to(scale.reshape(scale.shape[start:]), block).reshape((1,) * (source.shape.rank - 1) + (-1,))


def _absorbs_scale(value: Value) -> bool:
    bias_add = value.produced_by("BiasAdd")
    if bias_add and bias_add.inputs[1].tensor and bias_add.inputs[0].has_one_use:
        value = bias_add.inputs[0]
    matmul = value.produced_by("MatMul")
    return matmul is not None and matmul.inputs[1].tensor is not None and is_shared_only_by_twins(matmul.inputs[1])


def _replay(moves: list[Node], value: Value, last: Value, patch: Patch) -> Value:
    """Repeat the moves on the scaled value. The other parts of a Split were scaled by 1, and come from the new one."""
    taken = [*(move.inputs[move.op == "Split"] for move in moves[:-1][::-1]), last]
    for move, old in zip(reversed(moves), taken):
        inputs = [value if index == (move.op == "Split") else each for index, each in enumerate(move.inputs)]
        outputs = patch.like(move, *inputs).node.outputs
        patch.replace(move, [None if each is old else new for each, new in zip(move.outputs, outputs)])
        value = outputs[old.port]
    return value


def _sole_consumer(value: Value, *ops: str) -> Node | None:
    if not value.has_one_use:
        return None
    user, index = next(iter(value.uses))
    return user if index == 0 and user.op in ops and is_replaceable(user) and user.has_data_users else None
