"""Attention computes queries, keys and values side by side. Do what they have in common once."""

from __future__ import annotations

import math

import numpy as np

from tftrim.analysis.twin_weights import is_shared_only_by_twins
from tftrim.core.dims import Shape
from tftrim.core.tensors import ComputedTensor, Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import is_replaceable, sole
from tftrim.rewrite.pattern import ANY, op, scalar, var
from tftrim.rewrite.region import Region
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics.contractions import BATCH_MATMUL_OPS
from tftrim.views.moves import MOVES, traced_back

_MAX_SIBLINGS = 8
_WIDE_FLOATS = (dtypes.float32, dtypes.float64)

_PRODUCT = op.MatMul(ANY, ANY.where(lambda weights: weights.tensor and is_shared_only_by_twins(weights))).sole
_LAYER = op.BiasAdd(_PRODUCT.named("matmul"), ANY.where(lambda bias: bias.tensor))
_SCALED = op(*BATCH_MATMUL_OPS)(var.x, ANY).sole.named("scores") | var.x.where(lambda x: x.node.op in MOVES)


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
    is_reshaped = bias_add.op == "BiasAdd" and is_replaceable(bias_add) and _sole_consumer(bias_add.output, "Reshape")
    layer = is_reshaped and _LAYER.match(bias_add.output)
    return layer.matmul if layer else None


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


@rule(_SCALED * scalar.factor | _SCALED / scalar.divisor, math=Math.SAFE, stage=Stage.LATE_RULE)
def scale_queries_early(
    patch: Patch, x: Value, scores: Node | None, factor: float | None, divisor: float
) -> Value | None:
    """Queries, or BatchMatMul(q, k), times a power of two -> the scale on the layer of q, whose weights absorb it."""
    fraction, exponent = math.frexp(divisor if factor is None else factor) if x.dtype in _WIDE_FLOATS else (0, 0)
    if fraction != 0.5 or abs(exponent) > 16:  # no other scale gives the same wherever it is applied
        return None
    *moved, (layer, scale) = traced_back(x, np.array(1 / divisor if factor is None else factor), 1)
    if scale.ndim > 1 or not sole(layer) or not (_LAYER | _PRODUCT).match(layer):
        return None
    if not all(value.has_one_use and is_replaceable(value.node) for value, _ in moved):
        return None
    moves = Region({value.node: [int(value.node.op == "Split")] for value, _ in moved})
    scaled = {layer: patch.op("Mul", layer, scale)}
    scaled |= moves.copy(scaled.__getitem__, lambda move, inputs: patch.like(move, *inputs).node)
    # The other parts of a Split were scaled by 1.
    for part in moves.values:
        if part not in dict(moved):
            patch.replace(part, scaled[part])
    return patch.like(scores, scaled[x], scaled.get(scores.inputs[1], scores.inputs[1])) if scores else scaled[x]


def _sole_consumer(value: Value, *ops: str) -> Node | None:
    if not value.has_one_use:
        return None
    user, index = next(iter(value.uses))
    return user if index == 0 and user.op in ops and is_replaceable(user) and user.has_data_users else None
