"""A layer norm, as Keras 2, Keras 3, Hugging Face, `tf.nn` and hand-written models spell it."""

from __future__ import annotations

from typing import NamedTuple

from tftrim.core.dims import equal
from tftrim.ir import Node, Value
from tftrim.rewrite.operands import filling, reduced_axes
from tftrim.rewrite.pattern import ANY, Pattern, capture, either, op, plus, scalar, var
from tftrim.semantics.normalization import FUSED_BATCH_NORMS

x, gamma, beta = var.x, var.gamma, var.beta


class LayerNorm(NamedTuple):
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, with the moments taken over `axes`."""

    x: Value
    axes: list[int]
    epsilon: float
    gamma: Value | None
    beta: Value | None
    is_lean: bool
    """It centres once, averages the squares, and scales by gamma last."""
    is_fused: bool
    """It is a batch norm between two Reshapes. The leading axes of `x` may then differ from those of the result."""


def _mean(operand: Pattern) -> Pattern:
    return op.Mean(operand, ANY, keep_dims=True) & capture("axes", lambda mean: reduced_axes(mean.node))


_MEAN = _mean(x)
_CENTERED = x - _MEAN
_SPREAD = _mean(op.Square(_CENTERED) | op.SquaredDifference(x, _MEAN))
_VARIANCE = _SPREAD | _SPREAD - op.Square(_mean(_CENTERED)) | _mean(op.Square(x)) - op.Square(_MEAN)
_PADDED = (_VARIANCE | op.Relu(_VARIANCE)) + scalar.epsilon
_DEVIATION = op.Sqrt(_PADDED)
_INVERSE = op.Rsqrt(_PADDED) | op.Reciprocal(_DEVIATION) | 1 / _DEVIATION

_LEAN = (var.centered & _CENTERED) * op.Rsqrt(_mean(op.Square(var.centered)) + scalar.epsilon)
_ONES, _ZEROS = ANY.where(lambda scale: filling(scale) == 1), ANY.where(lambda offset: filling(offset) == 0)
_BATCH_NORM = op(*FUSED_BATCH_NORMS)(op.Reshape(x, ANY), _ONES, _ZEROS, ..., is_training=True, data_format="NCHW")
_NORMAL = (
    _LEAN.named("lean") | _CENTERED * _INVERSE | _CENTERED / _DEVIATION | op.Reshape(_BATCH_NORM.named("fused"), ANY)
)

_FACTOR = var.factor & (_INVERSE * gamma | _INVERSE)
_OFFSET = _MEAN * var.factor
_NEGATED_OFFSET = -_MEAN * var.factor | -_OFFSET
_SCALED = either(
    _NORMAL * gamma,
    _NORMAL,
    _CENTERED * (_INVERSE * gamma),
    _CENTERED * gamma * _INVERSE,
    _CENTERED * gamma / _DEVIATION,
    x * _FACTOR - _OFFSET,
    x * _FACTOR + _NEGATED_OFFSET,
)
LAYER_NORM = x * _FACTOR + (beta - _OFFSET | beta + _NEGATED_OFFSET) | _SCALED | plus(_SCALED, beta)
_ROOT_OPS = {"Rsqrt", "Sqrt", *FUSED_BATCH_NORMS}
_OPS_AFTER_ROOT = {*(LAYER_NORM.ops or ()), "Neg", "Reciprocal"}
_MAX_HOPS_TO_ROOT = 6


def layer_norm_of(value: Value, *, unless_lean: bool = False) -> LayerNorm | None:
    if not _is_near_a_root(value, unless_lean) or (found := LAYER_NORM.match(value)) is None:
        return None
    axes = found.axes if found.fused is None else _fused_axes(found.fused, found.x)
    epsilon = float(found.epsilon if found.fused is None else found.fused.attr("epsilon"))
    if not axes or not epsilon > 0 or (unless_lean and found.lean is not None):
        return None
    return LayerNorm(found.x, axes, epsilon, found.gamma, found.beta, found.lean is not None, found.fused is not None)


def _is_near_a_root(value: Value, unless_lean: bool) -> bool:
    """Far quicker than the pattern, which most sums and products would be offered in vain."""
    level = [value.node]
    for _ in range(_MAX_HOPS_TO_ROOT):
        level = [each.node for node in level if node.op in _OPS_AFTER_ROOT for each in node.inputs]
        if not level:
            break
        for node in level:
            if node.op in _ROOT_OPS and not (unless_lean and _is_lean_root(node)):
                return True
    return False


def _is_lean_root(root: Node) -> bool:
    """It scales nothing but the value from whose squares it comes."""
    if root.op != "Rsqrt" or not root.output.has_one_use or (product := root.output.consumers[0]).op != "Mul":
        return False
    node = root
    for name in ("AddV2", "Mean", "Square"):
        if (node := node.inputs[0].node).op != name:
            return False
    return node.inputs[0] in product.inputs


def _fused_axes(batch_norm: Node, x: Value) -> list[int] | None:
    """Keras 2 makes each row a channel of one image."""
    image, rank = batch_norm.inputs[0].shape, x.shape.rank or 0
    if image.rank != 4 or image[0] != 1:
        return None
    first = next((axis for axis in reversed(range(rank)) if equal(x.shape[axis:].size, image[2:].size)), None)
    return None if first is None else list(range(first, rank))
