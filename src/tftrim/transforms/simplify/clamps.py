"""Bounds on a value: merge them, and write activations as the ops that TensorFlow fuses into a layer."""

from __future__ import annotations

import numpy as np

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import COMMON_FLOATS
from tftrim.rewrite.pattern import ANY, either, op, scalar, var
from tftrim.rewrite.results import forward

x = var.x
_FLOAT = x.typed(COMMON_FLOATS)
_SQUARE = op("Square", "SquaredDifference")(...)


@rule(op("Maximum", "Minimum", "LogicalAnd", "LogicalOr")(x, x), math=Math.EXACT)
def drop_repeated_operands(patch: Patch, node: Node, x: Value) -> Patch:
    """Maximum(x, x), Minimum(x, x), x and x, x or x -> x."""
    return forward(node, x, patch)


@rule(
    either(*(bound(bound(x, scalar.a), scalar.b) for bound in (op.Maximum, op.Minimum))),
    math=Math.EXACT,
    floats=Math.SAFE,
)
def merge_bounds(patch: Patch, node: Node, x: Value, a: float, b: float) -> Value | None:
    """Maximum(Maximum(x, a), b) -> one Maximum for constants a and b, and so for Minimum. Floats need safe math."""
    if np.isnan(a) or np.isnan(b):
        return None
    return patch.like(node, x, (max if node.op == "Maximum" else min)(b, a))


@rule(op("Relu", "Abs")((_SQUARE | op("Sum", "Mean")(_SQUARE, ANY)) & _FLOAT), math=Math.SAFE, rounds=False)
def drop_clamps_of_squares(patch: Patch, node: Node, x: Value) -> Patch:
    """Relu or Abs of a square, or of a Sum or Mean of squares -> its input, which is never negative."""
    return forward(node, x, patch)


@rule(op.Maximum(_FLOAT, 0), math=Math.SAFE, rounds=False)
def use_relu(patch: Patch, x: Value) -> Value:
    """Maximum(x, 0) -> Relu(x)."""
    return patch.op("Relu", x)


@rule(
    op.Minimum(op.Relu(_FLOAT), 6) | op.Relu(op.Minimum(_FLOAT, 6)) | op.Relu6(op.Relu(_FLOAT)),
    math=Math.SAFE,
    rounds=False,
)
def use_relu6(patch: Patch, x: Value) -> Value:
    """Minimum(Relu(x), 6), Relu(Minimum(x, 6)) and Relu6(Relu(x)) -> Relu6(x)."""
    return patch.op("Relu6", x)


@rule(
    op.Maximum(_FLOAT, x * scalar.slope) | op.Relu(_FLOAT) - op.Relu(-x).sole * scalar.slope,
    math=Math.SAFE,
    rounds=False,
)
def use_leaky_relu(patch: Patch, x: Value, slope: float) -> Value | None:
    """Maximum(x, a * x) and Relu(x) - a * Relu(-x) -> LeakyRelu(x), for a constant between 0 and 1."""
    fits = 0 < slope < 1 and np.float32(slope) == slope  # the attr has 32 bits
    return patch.op("LeakyRelu", x, alpha=slope) if fits else None
