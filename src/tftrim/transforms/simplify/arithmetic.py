"""Shorter ways to write the same arithmetic, with the same roundings."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import (
    ADD_OPS,
    COMMON_FLOATS,
    COMMON_NUMBERS,
    DIV_OPS,
    allows_for,
    either_order,
    is_complex,
    is_discrete,
    is_float,
    small_const,
    sole,
)
from tftrim.rewrite.results import forward

_RECIPROCALS = ("Reciprocal", "Inv")
_ROUNDINGS = ("Floor", "Ceil", "Round", "Rint")
_FIXED_BY = {
    "Relu": ("Relu", "Relu6"),
    "Relu6": ("Relu6",),
    "Abs": ("Abs",),
    "Sign": ("Sign",),
    **dict.fromkeys(_ROUNDINGS, _ROUNDINGS),
}
"""For each op, those whose results it leaves as they are."""


@rule("Neg", "Conj", "Invert", "LogicalNot", *_RECIPROCALS, math=Math.EXACT)
def cancel_inverses(node: Node, patch: Patch) -> Patch | None:
    """Neg, Conj, Invert or LogicalNot twice -> x. Reciprocal needs fast math."""
    inner = node.inputs[0].produced_by(node.op)
    if inner is None or (node.op in _RECIPROCALS and (is_discrete(node.output) or not patch.allows(Math.FAST))):
        return None
    return forward(node, inner.inputs[0], patch)


@rule(*_FIXED_BY, math=Math.EXACT)
def drop_repeated_ops(node: Node, patch: Patch) -> Patch | None:
    """Relu, Relu6, Abs, Sign or a rounding, twice -> once."""
    x = node.inputs[0]
    return forward(node, x, patch) if x.produced_by(*_FIXED_BY[node.op]) and not is_complex(x) else None


@rule("Abs", "Square", math=Math.EXACT)
def drop_unseen_signs(node: Node, patch: Patch) -> Patch | None:
    """Abs or Square of Neg(x) or Abs(x) -> the same of x."""
    inner = node.inputs[0].produced_by("Neg", "Abs")
    if inner is None or is_complex(node.output):
        return None
    return patch.replace(node, patch.like(node, inner.inputs[0]))


@rule(*ADD_OPS, "Sub", math=Math.EXACT)
def absorb_negations(node: Node, patch: Patch) -> Patch | None:
    """a + (-b) -> a - b, and a - (-b) -> a + b."""
    for a, negated in either_order(node)[: 1 if node.op == "Sub" else 2]:
        if (neg := negated.produced_by("Neg")) and (a.dtype in COMMON_NUMBERS or is_complex(a)):
            return patch.replace(node, patch.op("AddV2" if node.op == "Sub" else "Sub", a, neg.inputs[0]))
    return None


@rule("Neg", math=Math.EXACT)
def negate_differences(node: Node, patch: Patch) -> Patch | None:
    """-(a - b) -> b - a. Floats need safe math."""
    difference = sole(node.inputs[0], "Sub")
    if difference is None or not allows_for(node.output, Math.SAFE, patch):
        return None
    return patch.replace(node, patch.like(difference, *reversed(difference.inputs)))


@rule("Mul", *DIV_OPS, "Neg", math=Math.EXACT)
def negate_constants(node: Node, patch: Patch) -> Patch | None:
    """(-x) * c and -(x * c) -> x * (-c), and the same for division."""
    product = sole(node.inputs[0], "Mul", *DIV_OPS) if node.op == "Neg" else node
    if product is None or not is_float(node.output):
        return None
    for index, (other, factor) in enumerate(either_order(product)):
        neg = node if node.op == "Neg" else sole(other, "Neg")
        # TensorFlow's fused GELU looks for Erfc((-x) * c).
        if neg is None or (c := small_const(factor)) is None or any(u.op == "Erfc" for u in node.output.consumers):
            continue
        operands = [other if neg is node else neg.inputs[0], patch.const(-c, factor.dtype)]
        return patch.replace(node, patch.like(product, *(operands[::-1] if index else operands)))
    return None


@rule("Mul", math=Math.EXACT)
def use_square(node: Node, patch: Patch) -> Patch | None:
    """x * x -> Square(x)."""
    x, y = node.inputs
    return patch.replace(node, patch.op("Square", x)) if x is y and x.dtype in COMMON_FLOATS else None


@rule("Square", math=Math.EXACT)
def use_squared_difference(node: Node, patch: Patch) -> Patch | None:
    """Square(a - b) -> SquaredDifference(a, b)."""
    difference = sole(node.inputs[0], "Sub")
    if difference is None or node.output.dtype not in (*COMMON_FLOATS, dtypes.int32):
        return None
    return patch.replace(node, patch.op("SquaredDifference", *difference.inputs))
