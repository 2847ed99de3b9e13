"""Attention for one query, as in the last layer of a classifier, needs neither keys nor values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tftrim.core.dims import Shape, less, less_equal
from tftrim.core.tensors import Array, ComputedTensor, Tensor, as_tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import readers
from tftrim.rewrite.pattern import ANY, op, plus, var
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.views.attention import attention_of
from tftrim.views.linear import is_cheap_to_change

_MANY_WEIGHTS = 1 << 16
"""With fewer, the ops that this adds cost a short request more than it gains."""
_MIN_TOKENS = 4
_SWAPPED = [0, 2, 1, 3]
_HEADS_FIRST = [2, 1, 0, 3]
"""Swaps the batch with the one query, so that each head has one product for the whole batch."""

_WEIGHTS = var.weights.where(lambda weights: weights.tensor and is_cheap_to_change(weights))
_PRODUCT = op.MatMul(var.x, _WEIGHTS, transpose_a=False, transpose_b=False).sole
_LAYER = _PRODUCT | plus(_PRODUCT, var.bias.where(lambda bias: bias.tensor and bias.shape.rank == 1)).sole
_SWAP = ANY.where(lambda order: order.ints == tuple(_SWAPPED))
_WHOLE = op.Reshape(_LAYER, ANY).where(lambda heads: len(readers(heads)) == 1)
_SWAPPED_WHOLE = op.Transpose(_WHOLE, _SWAP).where(lambda heads: len(readers(heads)) == 1)
_SWAPPED_PART = op.Transpose(var.part.where(lambda part: part.node.op == "Split" and len(readers(part)) == 1), _SWAP)


class _Projection(NamedTuple):
    """Some columns of a dense layer on the rows of `x`, as [batch, heads, tokens, depth]."""

    part: Value
    """They, as the layer or its Split gives them."""
    is_swapped: bool
    """Whether the heads of `part` come before its tokens already."""
    x: Value
    weights: Tensor
    bias: Tensor
    first: int
    shape: Shape

    @property
    def columns(self) -> slice:
        size = self.shape[1::2].size
        assert isinstance(size, int)
        return slice(self.first, self.first + size)


@rule("Softmax", math=Math.SAFE, stage=Stage.LATE_RULE)
def attend_without_keys(node: Node, patch: Patch) -> Patch | None:
    """For one query, Softmax(q (X Wk)') (X Wv) -> (Softmax((q Wk') X') X) Wv, which multiplies no token by weights."""
    attention = attention_of(node) if node.output.shape.rank == 4 and less_equal(node.output.shape[2], 1) else None
    if attention is None or node.output.dtype is not dtypes.float32:
        return None
    queries, keys, values = attention.queries.value, attention.keys.value, attention.values.value
    product, weighting = attention.product, attention.weighting
    if product.op != "BatchMatMulV2" or product.inputs != [queries, keys] or weighting.op != "BatchMatMulV2":
        return None
    if weighting.inputs != [node.output, values] or {
        attention.queries.axis,
        attention.keys.axis,
        attention.values.axis,
    } != {2}:
        return None
    key, value = _projection(keys), _projection(values)
    if key is None or value is None or key.x is not value.x or not key.shape[:3].same_as(value.shape[:3]):
        return None
    if readers(keys) != [product] or readers(values) != [weighting] or not _pays(key, node, queries):
        return None
    # A column of ones brings in the biases. Those of the values need the weights to sum to 1, which they do.
    padded = patch.op("PadV2", key.x, [[0, 0], [0, 1]], 1)
    sizes = SizeBuilder(patch, product)
    target = sizes.reshape_target(Shape.of(key.shape[0], 1, key.shape[2], padded.shape[1]))
    if target is None or not _narrow_others(key.part, value.part, patch):
        return None
    tokens = patch.op("Reshape", padded, target)
    queries = dict(patch.replacements).get(queries, queries)
    patch.replace(product, patch.like(product, _by_heads(queries, key, (1, 2, 0), patch), tokens))
    patch.replace(weighting, _by_heads(patch.like(weighting, node.output, tokens), value, (1, 0, 2), patch))
    return patch


def _projection(value: Value) -> _Projection | None:
    """The heads may be moved ahead of the tokens before a Split or after it."""
    late = _SWAPPED_PART.match(value)
    projection = _columns_in(late.part if late else value)
    return projection if projection and projection.is_swapped == (late is None) else None


def _columns_in(part: Value) -> _Projection | None:
    split = part.produced_by("Split")
    whole = split.inputs[1] if split else part
    is_swapped = whole.node.op == "Transpose"
    found, order = (_SWAPPED_WHOLE.match(whole), range(4)) if is_swapped else (_WHOLE.match(whole), _SWAPPED)
    if found is None or part.shape.rank != 4 or (split and split.inputs[0].ints != (order[1],)):
        return None
    shape = Shape([part.shape[axis] for axis in order])
    heads = shape[1::2].static
    if not heads or len(part.node.outputs) * heads[0] * heads[1] != found.weights.shape[1]:
        return None
    weights = found.weights.tensor
    bias = found.bias.tensor if found.bias else as_tensor(np.zeros(weights.shape[1], np.float32))
    first = part.port * heads[0] * heads[1]
    is_plain = bias.shape == weights.shape[1:] and found.x.shape[1] == weights.shape[0]
    return _Projection(part, is_swapped, found.x, weights, bias, first, shape) if is_plain else None


def _pays(key: _Projection, softmax: Node, queries: Value) -> bool:
    is_short = less(key.shape[2], _MIN_TOKENS) or less(key.shape[3], _MIN_TOKENS)
    is_large = key.weights.shape[0] * (key.columns.stop - key.first) >= _MANY_WEIGHTS
    has_own_heads = queries.shape.rank == 4 and queries.shape[1] == key.shape[1] == softmax.output.shape[1]
    return is_large and not is_short and has_own_heads


def _by_heads(operand: Value, projection: _Projection, order: tuple[int, int, int], patch: Patch) -> Value:
    """The product with each head's weights and bias, whose axes [input, head, depth] are put in this order."""
    heads, depth = projection.shape[1::2].static or ()
    sizes, columns = (projection.weights.shape[0] + 1, heads, depth), projection.columns

    def arranged(weights: Array, bias: Array) -> Array:
        return np.vstack([weights[:, columns], bias[columns]]).reshape(sizes).transpose(order).copy()

    shape, recipe = tuple(sizes[axis] for axis in order), ("heads", projection.first, order)
    weights = ComputedTensor(dtypes.float32, shape, arranged, (projection.weights, projection.bias), recipe)
    product = patch.op("BatchMatMulV2", patch.op("Transpose", operand, _HEADS_FIRST), patch.const(weights))
    return patch.op("Transpose", product, _HEADS_FIRST)


def _narrow_others(keys: Value, values: Value, patch: Patch) -> bool:
    """Give what else a joint layer makes, such as the queries, a layer of its own."""
    for part in dict.fromkeys([*keys.node.outputs, *values.node.outputs]):
        if part.uses and part not in (keys, values):
            if (projection := _columns_in(part)) is None or (own := _own_layer(projection, part.node, patch)) is None:
                return False
            patch.replace(part, own)
    return True


def _own_layer(projection: _Projection, user: Node, patch: Patch) -> Value | None:
    columns, (batch, heads, tokens, depth) = projection.columns, projection.shape

    def cut(tensor: Tensor) -> Value:
        shape, recipe = (*tensor.shape[:-1], columns.stop - columns.start), ("columns", columns.start)
        return patch.const(ComputedTensor(tensor.dtype, shape, lambda a: a[..., columns].copy(), (tensor,), recipe))

    if (target := SizeBuilder(patch, user).reshape_target(Shape.of(batch, tokens, heads, depth))) is None:
        return None
    layer = patch.op("BiasAdd", patch.op("MatMul", projection.x, cut(projection.weights)), cut(projection.bias))
    own = patch.op("Reshape", layer, target)
    return patch.op("Transpose", own, _SWAPPED) if projection.is_swapped else own
