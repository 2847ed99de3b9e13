"""Algebra that holds for real numbers and wrapping integers, and so needs fast math on floats."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import (
    ADD_OPS,
    COMMON_FLOATS,
    COMMON_NUMBERS,
    DIV_OPS,
    allows_for,
    either_order,
    is_complex,
    is_float,
    keeps_shape,
    scalar_beside,
    small_const,
    sole,
)
from tftrim.rewrite.results import forward

_POWERS = {2: "Square", -1: "Reciprocal", 0.5: "Sqrt", -0.5: "Rsqrt"}


@rule(*DIV_OPS, math=Math.FAST)
def use_reciprocal(node: Node, patch: Patch) -> Patch | None:
    """1 / x -> Reciprocal(x)."""
    one, x = node.inputs
    if scalar_beside(one, x) != 1 or not (x.dtype in COMMON_FLOATS or is_complex(x)):
        return None
    return patch.replace(node, patch.op("Reciprocal", x))


@rule(*DIV_OPS, math=Math.FAST)
def multiply_by_reciprocals(node: Node, patch: Patch) -> Patch | None:
    """x / c -> x * (1 / c), and x / Sqrt(y) -> x * Rsqrt(y)."""
    x, divisor = node.inputs
    if x.dtype not in COMMON_FLOATS:
        return None
    if root := sole(divisor, "Sqrt"):
        return patch.replace(node, patch.op("Mul", x, patch.op("Rsqrt", root.inputs[0])))
    if (c := small_const(divisor)) is None:
        return None
    with np.errstate(all="ignore"):
        factor = np.reciprocal(c)
    return patch.replace(node, patch.op("Mul", x, factor)) if _is_normal(factor) else None


def _is_normal(numbers: Array) -> bool:
    """Whether none has overflowed, or is so small that the kernels take it for 0."""
    return bool(np.all(np.isfinite(numbers) & (np.abs(numbers) >= np.finfo(numbers.dtype).tiny)))


class _Shifted(NamedTuple):
    """`shift + x`, or `shift - x`."""

    x: Value
    shift: Array
    is_negated: bool


def _as_shifted(node: Node) -> _Shifted | None:
    for index, (x, other) in enumerate(either_order(node)):
        if (c := small_const(other)) is not None:
            is_sub = node.op == "Sub"
            return _Shifted(x, np.negative(c) if is_sub and index == 0 else c, is_sub and index == 1)
    return None


def _can_combine(a: Array, b: Array) -> bool:
    """Whether one has the shape of both, so that the combined constant is no larger."""
    small, large = sorted((a, b), key=lambda array: (array.size, array.ndim))
    return all(size in (1, other) for size, other in zip(small.shape[::-1], (*large.shape[::-1], *[1] * small.ndim)))


def _may_regroup(node: Node, patch: Patch) -> bool:
    return node.output.dtype in COMMON_NUMBERS and allows_for(node.output, Math.FAST, patch)


@rule(*ADD_OPS, "Sub", math=Math.EXACT)
def merge_constant_terms(node: Node, patch: Patch) -> Patch | None:
    """(x + a) + b -> x + (a + b) for constants a and b, also with subtraction. Floats need fast math."""
    outer = _as_shifted(node) if _may_regroup(node, patch) else None
    producer = sole(outer.x, *ADD_OPS, "Sub") if outer else None
    inner = _as_shifted(producer) if producer else None
    if outer is None or inner is None or not _can_combine(outer.shift, inner.shift):
        return None
    with np.errstate(all="ignore"):
        shift = (np.subtract if outer.is_negated else np.add)(outer.shift, inner.shift)
    if not np.isfinite(shift).all():
        return None
    is_negated = outer.is_negated != inner.is_negated
    return patch.replace(node, patch.op("Sub", shift, inner.x) if is_negated else patch.op("AddV2", inner.x, shift))


@rule(*ADD_OPS, "Sub", math=Math.EXACT)
def cancel_terms(node: Node, patch: Patch) -> Patch | None:
    """(x - y) + y and (x + y) - y -> x. Floats need fast math."""
    if not _may_regroup(node, patch):
        return None
    is_sub = node.op == "Sub"
    for partial, term in either_order(node)[: 1 if is_sub else 2]:
        inner = partial.produced_by(*(ADD_OPS if is_sub else ("Sub",)))
        for x, other in either_order(inner)[: 2 if is_sub else 1] if inner else ():
            if other is term and keeps_shape(x, term):
                return forward(node, x, patch)
    return None


def _as_scaled(node: Node) -> tuple[Value, Array] | None:
    return next(((x, c) for x, other in either_order(node) if (c := small_const(other)) is not None), None)


def _round_once(a: Array, b: Array) -> bool:
    """Whether multiplying by both cannot overflow, and one is a power of two, so that only the other rounds."""
    is_shrinking = a.itemsize >= 4 and bool(np.all(np.abs(a) <= 1) and np.all(np.abs(b) <= 1))
    return is_shrinking and any(np.all(np.abs(np.frexp(each)[0]) == 0.5) for each in (a, b))


@rule("Mul", math=Math.EXACT)
def merge_constant_factors(node: Node, patch: Patch) -> Patch | None:
    """(x * a) * b -> x * (a * b) for constants a and b. Floats need fast math, unless one only halves."""
    outer = _as_scaled(node) if node.output.dtype in COMMON_NUMBERS else None
    producer = outer and sole(outer[0], "Mul")
    inner = producer and _as_scaled(producer)
    if not outer or not inner or not _can_combine(outer[1], inner[1]):
        return None
    if not (_may_regroup(node, patch) or (patch.allows(Math.SAFE) and _round_once(outer[1], inner[1]))):
        return None
    with np.errstate(all="ignore"):
        factor = np.multiply(outer[1], inner[1])
    if is_float(node.output) and not _is_normal(factor):
        return None
    return patch.replace(node, patch.op("Mul", inner[0], factor))


def _is_plain_sum(node: Node) -> bool:
    """A sum of like tensors. Constants are left to merge, sizes to be tracked, and a layer to fuse with its Add."""
    return node.op in (*ADD_OPS, "AddN") and all(
        term.shape.same_as(node.output.shape)
        and term.tensor is None
        and term.elements is None
        and term.node.op != "BiasAdd"
        for term in node.inputs
    )


@rule(*ADD_OPS, "AddN", math=Math.EXACT)
def use_add_n(node: Node, patch: Patch) -> Patch | None:
    """A tree of additions of one shape -> AddN, and AddN(x, x, x) -> x * 3. Floats need fast math."""
    if node.output.dtype is dtypes.int64 or not _may_regroup(node, patch) or not _is_plain_sum(node):
        return None
    if node.output.has_one_use and _is_plain_sum(node.output.consumers[0]):
        return None  # the root takes the whole tree at once
    terms, pending = [], node.inputs[::-1]
    while pending:
        term = pending.pop()
        if (inner := sole(term, *ADD_OPS, "AddN")) and _is_plain_sum(inner):
            pending += inner.inputs[::-1]
        else:
            terms.append(term)
    if len(terms) > 2 and len(set(terms)) == 1:
        return patch.replace(node, patch.op("Mul", terms[0], len(terms)))
    return patch.replace(node, patch.op("AddN", *terms)) if len(terms) > len(node.inputs) else None


@rule(*ADD_OPS, "Sub", math=Math.EXACT)
def factor_out(node: Node, patch: Patch) -> Patch | None:
    """a * x + a * y -> a * (x + y), and x / a + y / a -> (x + y) / a. Floats need fast math."""
    left = sole(node.inputs[0], "Mul", "RealDiv")
    right = left and sole(node.inputs[1], left.op)
    if (
        left is None
        or right is None
        or not _may_regroup(node, patch)
        or (left.op != "Mul" and not is_float(left.output))
    ):
        return None
    orders = 2 if left.op == "Mul" else 1
    for x, a in either_order(left)[:orders]:
        for y, b in either_order(right)[:orders]:
            if a is b:
                return patch.replace(node, patch.like(left, patch.op(node.op, x, y), a))
    return None


@rule("Pow", math=Math.FAST)
def replace_powers(node: Node, patch: Patch) -> Patch | None:
    """Pow(x, c) for c of 2, -1, 0.5 or -0.5 -> Square, Reciprocal, Sqrt or Rsqrt."""
    x, exponent = node.inputs
    op = _POWERS.get(scalar_beside(exponent, x)) if x.dtype in COMMON_FLOATS else None
    return None if op is None else patch.replace(node, patch.op(op, x))


@rule("Log", math=Math.FAST)
def fuse_logarithms(node: Node, patch: Patch) -> Patch | None:
    """Log(1 + x) -> Log1p(x), and Log(Softmax(x)) -> LogSoftmax(x)."""
    inner = sole(node.inputs[0], *ADD_OPS, "Softmax")
    if inner is None or node.output.dtype not in COMMON_FLOATS:
        return None
    if inner.op == "Softmax":
        return patch.replace(node, patch.op("LogSoftmax", inner.inputs[0]))
    for x, one in either_order(inner):
        if scalar_beside(one, x) == 1:
            return patch.replace(node, patch.op("Log1p", x))
    return None


@rule("Sub", math=Math.FAST)
def use_expm1(node: Node, patch: Patch) -> Patch | None:
    """Exp(x) - 1 -> Expm1(x)."""
    power, one = node.inputs
    exp = sole(power, "Exp")
    if exp is None or power.dtype not in COMMON_FLOATS or scalar_beside(one, power) != 1:
        return None
    return patch.replace(node, patch.op("Expm1", exp.inputs[0]))
