"""Algebra that holds for real numbers and wrapping integers, and so needs fast math on floats."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import ADD_OPS, COMMON_FLOATS, COMMON_NUMBERS, allows_for, is_float, keeps_shape, leaves
from tftrim.rewrite.pattern import Pattern, array, either, op, scalar, var
from tftrim.rewrite.results import forward

a, x, y = var.a, var.x, var.y

_POWERS = {2: "Square", -1: "Reciprocal", 0.5: "Sqrt", -0.5: "Rsqrt"}


@rule((1 / x).typed((*COMMON_FLOATS, dtypes.complex64, dtypes.complex128)), math=Math.FAST)
def use_reciprocal(patch: Patch, x: Value) -> Value:
    """1 / x -> Reciprocal(x)."""
    return patch.op("Reciprocal", x)


@rule((x / (op.Sqrt(y).sole | array.c)).typed(COMMON_FLOATS), math=Math.FAST)
def multiply_by_reciprocals(patch: Patch, x: Value, y: Value | None, c: Array) -> Value | None:
    """x / c -> x * (1 / c), and x / Sqrt(y) -> x * Rsqrt(y)."""
    if y is not None:
        return patch.op("Mul", x, patch.op("Rsqrt", y))
    with np.errstate(all="ignore"):
        factor = np.reciprocal(c)
    return patch.op("Mul", x, factor) if _is_normal(factor) else None


def _is_normal(numbers: Array) -> bool:
    """Whether none has overflowed, or is so small that the kernels take it for 0."""
    return bool(np.all(np.isfinite(numbers) & (np.abs(numbers) >= np.finfo(numbers.dtype).tiny)))


def _can_combine(a: Array, b: Array) -> bool:
    """Whether one has the shape of both, so that the combined constant is no larger."""
    small, large = sorted((a, b), key=lambda array: (array.size, array.ndim))
    return all(size in (1, other) for size, other in zip(small.shape[::-1], (*large.shape[::-1], *[1] * small.ndim)))


def _shifted(operand: Pattern, constant: Pattern) -> Pattern:
    return operand + constant | operand - constant | constant - operand


def _signs(node: Node, operand: Value) -> tuple[int, int]:
    """Those with which a sum or difference takes this operand, and its other one."""
    return (1, 1) if node.op != "Sub" else (1, -1) if node.inputs[0] is operand else (-1, 1)


@rule(_shifted(_shifted(x, array.c).sole & y, array.d), math=Math.EXACT, floats=Math.FAST)
def merge_constant_terms(patch: Patch, node: Node, y: Value, x: Value, c: Array, d: Array) -> Value | None:
    """(x + a) + b -> x + (a + b) for constants a and b, also with subtraction. Floats need fast math."""
    if x.dtype not in COMMON_NUMBERS or not _can_combine(c, d):
        return None
    (of_x, of_c), (of_y, of_d) = _signs(y.node, x), _signs(node, y)
    with np.errstate(all="ignore"):
        shift = of_y * of_c * c + of_d * d
    if not np.isfinite(shift).all() or ((shift == of_y * of_c * c) & (d != 0)).any():  # as 1 - p + epsilon would
        return None
    return patch.op("AddV2", x, shift) if of_x == of_y else patch.op("Sub", shift, x)


@rule((x - y) + y | (x + y) - y, math=Math.EXACT, floats=Math.FAST)
def cancel_terms(patch: Patch, node: Node, x: Value, y: Value) -> Patch | None:
    """(x - y) + y and (x + y) - y -> x. Floats need fast math."""
    return forward(node, x, patch) if x.dtype in COMMON_NUMBERS and keeps_shape(x, y) else None


def _round_once(a: Array, b: Array) -> bool:
    """Whether multiplying by both cannot overflow, and one is a power of two, so that only the other rounds."""
    is_shrinking = a.itemsize >= 4 and bool(np.all(np.abs(a) <= 1) and np.all(np.abs(b) <= 1))
    return is_shrinking and any(np.all(np.abs(np.frexp(each)[0]) == 0.5) for each in (a, b))


@rule(((x * array.c).sole * array.d).typed(COMMON_NUMBERS), math=Math.EXACT, floats=Math.SAFE)
def merge_constant_factors(patch: Patch, node: Node, x: Value, c: Array, d: Array) -> Value | None:
    """(x * a) * b -> x * (a * b) for constants a and b. Floats need fast math, unless one only halves."""
    if not _can_combine(c, d) or not (allows_for(x, Math.FAST, patch) or (patch.may_round and _round_once(c, d))):
        return None
    with np.errstate(all="ignore"):
        factor = np.multiply(c, d)
    return patch.op("Mul", x, factor) if not is_float(x) or _is_normal(factor) else None


def _is_plain_sum(node: Node) -> bool:
    """A sum of like tensors. Constants are left to merge, sizes to be tracked, and a layer to fuse with its Add."""
    return node.op in (*ADD_OPS, "AddN") and all(
        term.shape.same_as(node.output.shape)
        and term.tensor is None
        and term.elements is None
        and term.node.op != "BiasAdd"
        for term in node.inputs
    )


@rule(op(*ADD_OPS, "AddN")(...).typed((*COMMON_FLOATS, dtypes.int32)), math=Math.EXACT, floats=Math.FAST)
def use_add_n(patch: Patch, node: Node) -> Value | None:
    """A tree of additions of one shape -> AddN, and AddN(x, x, x) -> x * 3. Floats need fast math."""
    terms = leaves(node, _is_plain_sum, lambda each: each.inputs)
    if len(terms) > 2 and len(set(terms)) == 1:
        return patch.op("Mul", terms[0], len(terms))
    return patch.op("AddN", *terms) if len(terms) > len(node.inputs) else None


_LIKE_TERMS = [
    (term(x, a.typed(types)).sole.named("left"), term(y, a).sole)
    for term, types in ((op.Mul, COMMON_NUMBERS), (op.RealDiv, COMMON_FLOATS))
]


@rule(either(*(op(*ADD_OPS, "Sub")(*terms) for terms in _LIKE_TERMS)), math=Math.EXACT, floats=Math.FAST)
def factor_out(patch: Patch, node: Node, left: Node, a: Value, x: Value, y: Value) -> Value:
    """a * x + a * y -> a * (x + y), and x / a + y / a -> (x + y) / a. Floats need fast math."""
    return patch.like(left, patch.op(node.op, x, y), a)


@rule(op.Pow(x.typed(COMMON_FLOATS), scalar.c), math=Math.FAST)
def replace_powers(patch: Patch, x: Value, c: float) -> Value | None:
    """Pow(x, c) for c of 2, -1, 0.5 or -0.5 -> Square, Reciprocal, Sqrt or Rsqrt."""
    return patch.op(_POWERS[c], x) if c in _POWERS else None


@rule(op.Log((1 + x | op.Softmax(x)).sole.named("inner")).typed(COMMON_FLOATS), math=Math.FAST)
def fuse_logarithms(patch: Patch, inner: Node, x: Value) -> Value:
    """Log(1 + x) -> Log1p(x), and Log(Softmax(x)) -> LogSoftmax(x)."""
    return patch.op("LogSoftmax" if inner.op == "Softmax" else "Log1p", x)


@rule((op.Exp(x).sole - 1).typed(COMMON_FLOATS), math=Math.FAST)
def use_expm1(patch: Patch, x: Value) -> Value:
    """Exp(x) - 1 -> Expm1(x)."""
    return patch.op("Expm1", x)
