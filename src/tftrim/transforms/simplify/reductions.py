"""Reductions that reduce nothing, and those that can do the work of their neighbours."""

from __future__ import annotations

import math

from tftrim.core.dims import Shape, less
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import COMMON_FLOATS, DIV_OPS, RESHAPING_OPS, is_float, is_large, keeps_shape, reduced_axes
from tftrim.rewrite.pattern import ANY, Pattern, either, op, scalar, var
from tftrim.rewrite.results import reshaped
from tftrim.semantics.reductions import REDUCTION_OPS
from tftrim.targets.fusions import ends_a_layer

x = var.x

_SELECTING_OPS = ("Max", "Min", "All", "Any")
"""These give one of their elements, in whatever order they visit them."""
_PLAIN_OPS = (*_SELECTING_OPS, "Sum", "Prod", "Mean")
"""These leave a single element as it is."""
_INCREASING_OPS = ("Relu", "Relu6", "Elu", "Selu", "Sigmoid", "Tanh", "Exp", "Expm1", "Softplus", "Floor", "Ceil")
"""Defined for every number."""


def _reduced_shape(reduction: Node) -> Shape:
    axes = reduced_axes(reduction)
    return Shape.UNKNOWN if axes is None else Shape([reduction.inputs[0].shape[axis] for axis in axes])


@rule(op(*_PLAIN_OPS)(x, var.axes), math=Math.EXACT)
def drop_idle_reductions(patch: Patch, node: Node, x: Value, axes: Value) -> Value | None:
    """A reduction over no axes, or over axes of size 1 -> its input, reshaped if need be."""
    if axes.shape.size == 0:
        return x
    return reshaped(x, node.output.shape, patch) if _reduced_shape(node).size == 1 else None


@rule(*REDUCTION_OPS, math=Math.EXACT)
def fix_reduced_axes(node: Node, patch: Patch) -> Patch | None:
    """Computed axes of a reduction, as many as its input has -> a constant."""
    x, axes = node.inputs
    if axes.tensor is not None or x.shape.rank is None or axes.shape.size != x.shape.rank:
        return None
    return patch.replace(node, patch.like(node, x, patch.const(list(range(x.shape.rank)), axes.dtype)))


@rule(op(*REDUCTION_OPS)(op(*RESHAPING_OPS)(x, ...), ANY), math=Math.EXACT)
def reduce_without_flattening(patch: Patch, node: Node, x: Value) -> Value | None:
    """A reduction of a Reshape to one scalar -> the reduction of its input."""
    if node.output.shape.rank != 0 or x.shape.rank is None:
        return None
    return patch.like(node, x, patch.const(list(range(x.shape.rank))), keep_dims=False)


@rule(op(*RESHAPING_OPS)(op(*REDUCTION_OPS)(...).sole.named("reduction"), ...), math=Math.EXACT)
def use_keep_dims(patch: Patch, node: Node, reduction: Node) -> Value | None:
    """A reduction whose axes are then put back, or squeezed out -> the reduction with `keep_dims` set to suit."""
    toggled = patch.like(reduction, *reduction.inputs, keep_dims=not reduction.attr("keep_dims"))
    return toggled if toggled.shape.same_as(node.output.shape) else None


_TWICE = either(*(op(name)(op(name)(x, ANY).sole.named("inner"), ANY) for name in _PLAIN_OPS))


@rule(_TWICE, math=Math.EXACT, floats=Math.FAST)
def merge_reductions(patch: Patch, node: Node, inner: Node, x: Value) -> Value | None:
    """The same reduction of a small tensor twice -> once, over the axes of both. Floats need fast math."""
    first, second = reduced_axes(inner), reduced_axes(node)
    if first is None or second is None or (node.op == "Mean" and not is_float(x)):  # an integer mean is truncated
        return None
    # TensorFlow's kernels are slower on several axes, unless they are the last ones.
    if is_large(x) or inner.attr("keep_dims") != node.attr("keep_dims"):
        return None
    left = [axis for axis in range(x.shape.rank or 0) if node.attr("keep_dims") or axis not in first]
    return patch.like(node, x, patch.const(sorted({*first, *(left[axis] for axis in second)})))


@rule(op("Max", "Min")(op(*_INCREASING_OPS)(x).sole.named("function"), var.axes), math=Math.FAST)
def reduce_before_mapping(patch: Patch, node: Node, function: Node, x: Value, axes: Value) -> Value | None:
    """Max(f(x)) -> f(Max(x)) for an increasing f, which then sees fewer elements; and the same for Min."""
    pays = not ends_a_layer(function) and less(0, _reduced_shape(node).size)
    return patch.like(function, patch.like(node, x, axes)) if pays else None


@rule(op(*DIV_OPS, "Mul")(op.Sum(...).sole.typed(COMMON_FLOATS).named("total"), scalar.c), math=Math.FAST)
def use_mean(patch: Patch, node: Node, total: Node, c: float) -> Value | None:
    """A Sum divided by the number of its terms -> Mean."""
    count = _reduced_shape(total).size
    if isinstance(count, int) and count and math.isclose(c, 1 / count if node.op == "Mul" else count, rel_tol=1e-7):
        return patch.op("Mean", *total.inputs, keep_dims=total.attr("keep_dims"))
    return None


def _over_rows(name: str, operand: Pattern) -> Pattern:
    """This reduction of the last axis, which it keeps."""
    return op(name)(operand, ANY, keep_dims=True).where(lambda y: reduced_axes(y.node) == [(y.shape.rank or 0) - 1])


@rule((var.powers & op.Exp(x - _over_rows("Max", x) | x)) / _over_rows("Sum", var.powers), math=Math.FAST)
def use_softmax(patch: Patch, x: Value) -> Value | None:
    """Exp(x) / Sum(Exp(x)) on the last axis, with or without subtracting the Max first -> Softmax(x)."""
    return patch.op("Softmax", x) if x.dtype in COMMON_FLOATS else None


_ERROR = op.Mean(x - op.Mean(x, ANY, keep_dims=True).named("mean"), ANY).named("error")


@rule(var.variance.where(is_float) - op.Square(_ERROR), math=Math.FAST)
def drop_variance_corrections(patch: Patch, variance: Value, error: Node, mean: Node) -> Value | None:
    """variance - Square(Mean(x - Mean(x))), as in Keras' layer norm -> variance. That mean is only rounding error."""
    axes = reduced_axes(mean)
    return (
        variance if axes is not None and axes == reduced_axes(error) and keeps_shape(variance, error.output) else None
    )
