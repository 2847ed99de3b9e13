"""Shorter ways to write the same arithmetic, with the same roundings."""

from __future__ import annotations

from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import COMMON_FLOATS, SIGNED_NUMBERS, is_discrete, is_float, is_real
from tftrim.rewrite.pattern import Pattern, array, either, op, var
from tftrim.rewrite.results import forward

a, b, x = var.a, var.b, var.x

_RECIPROCALS = ("Reciprocal", "Inv")
_INVOLUTIONS = ("Neg", "Conj", "Invert", "LogicalNot", *_RECIPROCALS)
_ROUNDINGS = ("Floor", "Ceil", "Round", "Rint")
_FIXED_BY = {
    "Relu": ("Relu", "Relu6"),
    "Relu6": ("Relu6",),
    "Abs": ("Abs",),
    "Sign": ("Sign",),
    **dict.fromkeys(_ROUNDINGS, _ROUNDINGS),
}
"""For each op, those whose results it leaves as they are."""


@rule(either(*(op(name)(op(name)(x)) for name in _INVOLUTIONS)), math=Math.EXACT)
def cancel_inverses(patch: Patch, node: Node, x: Value) -> Patch | None:
    """Neg, Conj, Invert or LogicalNot twice -> x. Reciprocal needs fast math."""
    is_allowed = node.op not in _RECIPROCALS or (patch.allows(Math.FAST) and not is_discrete(x))
    return forward(node, x, patch) if is_allowed else None


@rule(either(*(op(name)(op(*fixed)(...) & x.where(is_real)) for name, fixed in _FIXED_BY.items())), math=Math.EXACT)
def drop_repeated_ops(patch: Patch, node: Node, x: Value) -> Patch:
    """Relu, Relu6, Abs, Sign or a rounding, twice -> once."""
    return forward(node, x, patch)


@rule(op("Abs", "Square")(op("Neg", "Abs")(x)).where(is_real), math=Math.EXACT)
def drop_unseen_signs(patch: Patch, node: Node, x: Value) -> Value:
    """Abs or Square of Neg(x) or Abs(x) -> the same of x."""
    return patch.like(node, x)


@rule((a + -b | a - -b).typed(SIGNED_NUMBERS), math=Math.EXACT)
def absorb_negations(patch: Patch, node: Node, a: Value, b: Value) -> Value:
    """a + (-b) -> a - b, and a - (-b) -> a + b."""
    return patch.op("AddV2" if node.op == "Sub" else "Sub", a, b)


@rule(-(a - b).sole.named("difference"), math=Math.EXACT, floats=Math.SAFE)
def negate_differences(patch: Patch, difference: Node, a: Value, b: Value) -> Value:
    """-(a - b) -> b - a. Floats need safe math."""
    return patch.like(difference, b, a)


def _scaled(operand: Pattern) -> Pattern:
    constant = b & array.c
    return (operand * constant | operand / constant | constant / operand).named("product")


@rule((_scaled(a & (-x).sole) | -_scaled(a & x).sole).where(is_float), math=Math.EXACT)
def negate_constants(patch: Patch, node: Node, product: Node, a: Value, x: Value, b: Value, c: Array) -> Value | None:
    """(-x) * c and -(x * c) -> x * (-c), and the same for division."""
    if any(user.op == "Erfc" for user in node.output.consumers):  # TensorFlow's fused GELU looks for Erfc((-x) * c)
        return None
    return patch.like(product, *(x, patch.const(-c, b.dtype))[:: 1 if product.inputs[0] is a else -1])


@rule((x * x).typed(COMMON_FLOATS), math=Math.EXACT)
def use_square(patch: Patch, x: Value) -> Value:
    """x * x -> Square(x)."""
    return patch.op("Square", x)


@rule(op.Square((a - b).sole).typed((*COMMON_FLOATS, dtypes.int32)), math=Math.EXACT)
def use_squared_difference(patch: Patch, a: Value, b: Value) -> Value:
    """Square(a - b) -> SquaredDifference(a, b)."""
    return patch.op("SquaredDifference", a, b)
