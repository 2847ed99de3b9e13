"""Bounds on a value: merge them, and write activations as the ops that TensorFlow fuses into a layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import COMMON_FLOATS, allows_for, either_order, scalar_beside, sole
from tftrim.rewrite.results import forward


def _with_scalar(node: Node | None) -> tuple[Value | None, Any]:
    """The operands of a commutative op, if one is in effect a scalar constant."""
    for x, other in either_order(node) if node else ():
        if (number := scalar_beside(other, x)) is not None:
            return x, number
    return None, None


@rule("Maximum", "Minimum", "LogicalAnd", "LogicalOr", math=Math.EXACT)
def drop_repeated_operands(node: Node, patch: Patch) -> Patch | None:
    """Maximum(x, x), Minimum(x, x), x and x, x or x -> x."""
    x, y = node.inputs
    return forward(node, x, patch) if x is y else None


@rule("Maximum", "Minimum", math=Math.EXACT)
def merge_bounds(node: Node, patch: Patch) -> Patch | None:
    """Maximum(Maximum(x, a), b) -> one Maximum for constants a and b, and so for Minimum. Floats need safe math."""
    bounded, outer = _with_scalar(node)
    x, inner = _with_scalar(bounded.produced_by(node.op) if bounded else None)
    if x is None or np.isnan(outer) or np.isnan(inner) or not allows_for(x, Math.SAFE, patch):
        return None
    return patch.replace(node, patch.like(node, x, (max if node.op == "Maximum" else min)(outer, inner)))


@rule("Relu", "Abs", math=Math.SAFE)
def drop_clamps_of_squares(node: Node, patch: Patch) -> Patch | None:
    """Relu or Abs of a square, or of a Sum or Mean of squares -> its input, which is never negative."""
    x = node.inputs[0]
    total = x.produced_by("Sum", "Mean")
    is_square = (total.inputs[0] if total else x).produced_by("Square", "SquaredDifference")
    return forward(node, x, patch) if is_square and x.dtype in COMMON_FLOATS else None


@rule("Maximum", math=Math.SAFE)
def use_relu(node: Node, patch: Patch) -> Patch | None:
    """Maximum(x, 0) -> Relu(x)."""
    x, bound = _with_scalar(node)
    if x is None or bound != 0 or x.dtype not in COMMON_FLOATS:
        return None
    return patch.replace(node, patch.op("Relu", x))


@rule("Minimum", "Relu", "Relu6", math=Math.SAFE)
def use_relu6(node: Node, patch: Patch) -> Patch | None:
    """Minimum(Relu(x), 6), Relu(Minimum(x, 6)) and Relu6(Relu(x)) -> Relu6(x)."""
    if node.op == "Relu":
        x, bound = _with_scalar(node.inputs[0].produced_by("Minimum"))
    else:
        rectified, bound = _with_scalar(node) if node.op == "Minimum" else (node.inputs[0], 6)
        relu = rectified.produced_by("Relu") if rectified else None
        x = relu.inputs[0] if relu else None
    if x is None or bound != 6 or x.dtype not in COMMON_FLOATS:
        return None
    return patch.replace(node, patch.op("Relu6", x))


@rule("Maximum", "Sub", math=Math.SAFE)
def use_leaky_relu(node: Node, patch: Patch) -> Patch | None:
    """Maximum(x, a * x) and Relu(x) - a * Relu(-x) -> LeakyRelu(x), for a constant between 0 and 1."""
    for first, second in either_order(node)[: 1 if node.op == "Sub" else 2]:
        scaled, slope = _with_scalar(second.produced_by("Mul"))
        if scaled is None or scaled.dtype not in COMMON_FLOATS or not 0 < slope < 1:
            continue
        x = _split_by_sign(first, scaled) if node.op == "Sub" else first if first is scaled else None
        if x is not None and np.float32(slope) == slope:  # the attr has 32 bits
            return patch.replace(node, patch.op("LeakyRelu", x, alpha=slope))
    return None


def _split_by_sign(positive: Value, negative: Value) -> Value | None:
    """The x of Relu(x) and Relu(-x)."""
    upper, lower = positive.produced_by("Relu"), sole(negative, "Relu")
    neg = lower and lower.inputs[0].produced_by("Neg")
    return neg.inputs[0] if upper and neg and neg.inputs[0] is upper.inputs[0] else None
