"""Attention computes queries, keys and values side by side. Do what they have in common once."""

from __future__ import annotations

import numpy as np

from tftrim.analysis.twin_weights import is_shared_only_by_twins
from tftrim.core.dims import Shape
from tftrim.core.tensors import ComputedTensor, Tensor, as_tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import is_replaceable, sole
from tftrim.rewrite.pattern import ANY, op, scalar, var
from tftrim.rewrite.region import Region
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics.contractions import BATCH_MATMUL_OPS
from tftrim.views.moves import MOVES, traced_back

_MAX_SIBLINGS = 8
_MAX_SCALE = 1 << 16
_WIDE_FLOATS = (dtypes.float32, dtypes.float64)

_PRODUCT = op.MatMul(ANY, ANY.where(lambda weights: weights.tensor and is_shared_only_by_twins(weights))).sole
_LAYER = op.BiasAdd(_PRODUCT, ANY.where(lambda bias: bias.tensor))
_SCALED = op(*BATCH_MATMUL_OPS)(var.x, ANY).sole.named("scores") | var.x.where(lambda x: x.node.op in MOVES)


@rule("MatMul", math=Math.SAFE, stage=Stage.LATE_RULE)
def merge_parallel_layers(node: Node, patch: Patch) -> Patch | None:
    """Dense layers of one size on one input, each then reshaped -> one wider layer and a Split."""
    x = node.inputs[0]
    if len(x.uses) > 4 * _MAX_SIBLINGS or not _layer_end(node):
        return None
    siblings = [each for each in x.consumers if each.op == "MatMul" and each.inputs[0] is x and _is_alike(each, node)]
    ends = {each: end for each in sorted(siblings, key=lambda each: each.order) if (end := _layer_end(each))}
    ends = {each: end for each, end in ends.items() if end.guards == ends[node].guards}
    if not 2 <= len(ends) <= _MAX_SIBLINGS:
        return None
    weights = _joined([each.inputs[1].tensor for each in ends], 0 if node.attr("transpose_b") else 1)
    wide = patch.like(node, x, patch.const(weights))
    if biased := next((end for end in ends.values() if end.op == "BiasAdd"), None):
        zeros = as_tensor(np.zeros(biased.inputs[1].shape.static or ()), x.dtype)
        biases = [end.inputs[1].tensor if end.op == "BiasAdd" else zeros for end in ends.values()]
        wide = patch.like(biased, wide, patch.const(_joined(biases, 0)))
    for end, part in zip(ends.values(), patch.node("Split", 1, wide, num_split=len(ends)).outputs):
        patch.replace(end, part)
    return patch


def _layer_end(matmul: Node) -> Node | None:
    """Only of a layer that is reshaped next: the runtime would fuse an activation, which a Split would prevent."""
    end = _sole_consumer(matmul.output, "BiasAdd") or matmul
    return end if _sole_consumer(end.output, "Reshape") and (_LAYER | _PRODUCT).match(end.output) else None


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
    """Queries, or BatchMatMul(q, k), times a number -> the scale on the layer of q, whose weights absorb it."""
    if x.dtype not in _WIDE_FLOATS or not 1 / _MAX_SCALE <= (divisor if factor is None else factor) <= _MAX_SCALE:
        return None
    *moved, (layer, scale) = traced_back(x, np.array(1 / float(divisor) if factor is None else factor), 1)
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
