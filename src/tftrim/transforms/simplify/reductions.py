"""Reductions that reduce nothing, and those that can do the work of their neighbours."""

from __future__ import annotations

import math

from tftrim.core.dims import Shape, less
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import (
    COMMON_FLOATS,
    DIV_OPS,
    RESHAPING_OPS,
    allows_for,
    either_order,
    is_float,
    is_large,
    keeps_shape,
    normal_axes,
    scalar_beside,
    sole,
)
from tftrim.rewrite.results import replace_reshaped
from tftrim.semantics.reductions import REDUCTION_OPS
from tftrim.targets.fusions import ends_a_layer

_SELECTING_OPS = ("Max", "Min", "All", "Any")
"""These give one of their elements, in whatever order they visit them."""
_PLAIN_OPS = (*_SELECTING_OPS, "Sum", "Prod", "Mean")
"""These leave a single element as it is."""
_INCREASING_OPS = ("Relu", "Relu6", "Elu", "Selu", "Sigmoid", "Tanh", "Exp", "Expm1", "Softplus", "Floor", "Ceil")
"""Defined for every number."""


def reduced_axes(reduction: Node) -> list[int] | None:
    x, axes = reduction.inputs
    return normal_axes(axes.ints, x.shape.rank)


def _reduced_shape(reduction: Node) -> Shape:
    axes = reduced_axes(reduction)
    return Shape.UNKNOWN if axes is None else Shape([reduction.inputs[0].shape[axis] for axis in axes])


@rule(*_PLAIN_OPS, math=Math.EXACT)
def drop_idle_reductions(node: Node, patch: Patch) -> Patch | None:
    """A reduction over no axes, or over axes of size 1 -> its input, reshaped if need be."""
    x, axes = node.inputs
    if axes.shape.size == 0:
        return patch.replace(node, x)
    return replace_reshaped(node.output, x, patch) if _reduced_shape(node).size == 1 else None


@rule(*REDUCTION_OPS, math=Math.EXACT)
def fix_reduced_axes(node: Node, patch: Patch) -> Patch | None:
    """Computed axes of a reduction, as many as its input has -> a constant."""
    x, axes = node.inputs
    if axes.tensor is not None or x.shape.rank is None or axes.shape.size != x.shape.rank:
        return None
    return patch.replace(node, patch.like(node, x, patch.const(list(range(x.shape.rank)), axes.dtype)))


@rule(*REDUCTION_OPS, math=Math.EXACT)
def reduce_without_flattening(node: Node, patch: Patch) -> Patch | None:
    """A reduction of a Reshape to one scalar -> the reduction of its input."""
    reshape = node.inputs[0].produced_by(*RESHAPING_OPS)
    if reshape is None or node.output.shape.rank != 0 or (rank := reshape.inputs[0].shape.rank) is None:
        return None
    return patch.replace(node, patch.like(node, reshape.inputs[0], patch.const(list(range(rank))), keep_dims=False))


@rule(*RESHAPING_OPS, math=Math.EXACT)
def use_keep_dims(node: Node, patch: Patch) -> Patch | None:
    """A reduction whose axes are then put back, or squeezed out -> the reduction with `keep_dims` set to suit."""
    reduction = sole(node.inputs[0], *REDUCTION_OPS)
    if reduction is None:
        return None
    toggled = patch.like(reduction, *reduction.inputs, keep_dims=not reduction.attr("keep_dims"))
    return patch.replace(node, toggled) if toggled.shape.same_as(node.output.shape) else None


@rule(*_PLAIN_OPS, math=Math.EXACT)
def merge_reductions(node: Node, patch: Patch) -> Patch | None:
    """The same reduction of a small tensor twice -> once, over the axes of both. Floats need fast math."""
    inner = sole(node.inputs[0], node.op)
    if (
        inner is None
        or inner.attr("keep_dims") != node.attr("keep_dims")
        or not allows_for(node.output, Math.FAST, patch)
    ):
        return None
    x, first, second = inner.inputs[0], reduced_axes(inner), reduced_axes(node)
    if first is None or second is None or (node.op == "Mean" and not is_float(x)):  # an integer mean is truncated
        return None
    if is_large(x):  # TensorFlow's kernels are slower on several axes, unless they are the last ones
        return None
    left = [axis for axis in range(x.shape.rank or 0) if node.attr("keep_dims") or axis not in first]
    return patch.replace(node, patch.like(node, x, patch.const(sorted({*first, *(left[axis] for axis in second)}))))


@rule("Max", "Min", math=Math.FAST)
def reduce_before_mapping(node: Node, patch: Patch) -> Patch | None:
    """Max(f(x)) -> f(Max(x)) for an increasing f, which then sees fewer elements; and the same for Min."""
    function = sole(node.inputs[0], *_INCREASING_OPS)
    if function is None or ends_a_layer(function) or not less(0, _reduced_shape(node).size):
        return None
    return patch.replace(node, patch.like(function, patch.like(node, function.inputs[0], node.inputs[1])))


@rule(*DIV_OPS, "Mul", math=Math.FAST)
def use_mean(node: Node, patch: Patch) -> Patch | None:
    """A Sum divided by the number of its terms -> Mean."""
    for total, constant in either_order(node)[: 2 if node.op == "Mul" else 1]:
        reduction = sole(total, "Sum")
        if reduction is None or total.dtype not in COMMON_FLOATS or (c := scalar_beside(constant, total)) is None:
            continue
        count = _reduced_shape(reduction).size
        if isinstance(count, int) and count and math.isclose(c, 1 / count if node.op == "Mul" else count, rel_tol=1e-7):
            return patch.replace(node, patch.op("Mean", *reduction.inputs, keep_dims=reduction.attr("keep_dims")))
    return None


@rule(*DIV_OPS, math=Math.FAST)
def use_softmax(node: Node, patch: Patch) -> Patch | None:
    """Exp(x) / Sum(Exp(x)) on the last axis, with or without subtracting the Max first -> Softmax(x)."""
    powers, total = node.inputs
    exp = powers.produced_by("Exp")
    if exp is None or powers.dtype not in COMMON_FLOATS or not _reduces_rows(total, "Sum", powers):
        return None
    x = exp.inputs[0]
    if (shifted := x.produced_by("Sub")) and _reduces_rows(shifted.inputs[1], "Max", shifted.inputs[0]):
        x = shifted.inputs[0]
    return patch.replace(node, patch.op("Softmax", x))


@rule("Sub", math=Math.FAST)
def drop_variance_corrections(node: Node, patch: Patch) -> Patch | None:
    """variance - Square(Mean(x - Mean(x))), as in Keras' layer norm -> variance. That mean is only rounding error."""
    variance, correction = node.inputs
    square = correction.produced_by("Square")
    error = square and square.inputs[0].produced_by("Mean")
    centering = error and error.inputs[0].produced_by("Sub")
    mean = centering and centering.inputs[1].produced_by("Mean")
    if not (error and centering and mean) or mean.inputs[0] is not centering.inputs[0] or not mean.attr("keep_dims"):
        return None
    axes = reduced_axes(mean)
    if axes is None or axes != reduced_axes(error) or not is_float(variance) or not keeps_shape(variance, correction):
        return None
    return patch.replace(node, variance)


def _reduces_rows(value: Value, op: str, x: Value) -> bool:
    """Whether `value` is this reduction of `x` over its last axis, which it keeps."""
    reduction = value.produced_by(op)
    if reduction is None or reduction.inputs[0] is not x or not reduction.attr("keep_dims") or not x.shape.rank:
        return False
    return reduced_axes(reduction) == [x.shape.rank - 1]
