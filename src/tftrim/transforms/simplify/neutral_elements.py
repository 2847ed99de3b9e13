"""Operands that change nothing, such as a factor of 1, and operands that decide everything, such as a factor of 0."""

from __future__ import annotations

import numpy as np

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import (
    ADD_OPS,
    DIV_OPS,
    SIGNED_NUMBERS,
    allows_for,
    filling,
    is_discrete,
    is_float,
    is_real,
    keeps_shape,
)
from tftrim.rewrite.pattern import ANY, either, op, var
from tftrim.rewrite.results import forward, full
from tftrim.semantics.contractions import BATCH_MATMUL_OPS

x = var.x

_ZEROS = var.c.where(lambda c: filling(c) == 0)
_ONES = var.c.where(lambda c: filling(c) == 1)
"""Unlike 0 and 1, these may be of any shape."""


_DIVIDED_BY_ONE = op(*DIV_OPS, "DivNoNan")(x, 1) | op("FloorDiv", "TruncateDiv")(x.where(is_discrete), 1)


@rule(op("Mul", "LogicalAnd", "Pow")(x, 1) | _DIVIDED_BY_ONE, math=Math.EXACT)
def drop_ones(patch: Patch, node: Node, x: Value) -> Patch | None:
    """x * 1, x / 1, Pow(x, 1) and x and true -> x."""
    # An infinite part meets the 0 in 1+0j.
    return forward(node, x, patch) if is_real(x) or patch.allows(Math.FAST) else None


@rule(op(*ADD_OPS, "LogicalOr", "Sub")(x, var.c & 0) | op("BiasAdd", "BiasAddV1")(x, _ZEROS), math=Math.EXACT)
def drop_zeros(patch: Patch, node: Node, x: Value, c: Value) -> Patch | None:
    """x + 0, x - 0, a BiasAdd of zeros and x or false -> x."""
    # Adding -0 and subtracting +0 leave even the sign of a zero alone.
    is_exact = is_float(x) and np.signbit(float(filling(c))) != (node.op == "Sub")
    return forward(node, x, patch) if is_exact or allows_for(x, Math.SAFE, patch) else None


@rule((0 - x).typed(SIGNED_NUMBERS), math=Math.EXACT, floats=Math.SAFE)
def negate_instead_of_subtracting(patch: Patch, x: Value) -> Value:
    """0 - x -> Neg(x)."""
    return patch.op("Neg", x)


@rule(op("Mul", "LogicalAnd", *DIV_OPS)(_ZEROS, x) | op.LogicalOr(_ONES, x), math=Math.EXACT, floats=Math.FAST)
def fold_absorbing_operands(patch: Patch, node: Node, c: Value, x: Value) -> Patch | Value | None:
    """x and false, x or true, x * 0 and 0 / x -> that constant. Floats and division need fast math."""
    if node.op in DIV_OPS and not patch.allows(Math.FAST):
        return None
    if node.output.shape.static is None and keeps_shape(c, x):
        return forward(node, c, patch)
    return _filled_like(node, int(node.op == "LogicalOr"), x, patch)


@rule(
    either(*(op("MatMul", *BATCH_MATMUL_OPS)(*pair) for pair in ((_ZEROS, ANY), (ANY, _ZEROS)))),
    math=Math.EXACT,
    floats=Math.FAST,
)
def fold_products_with_zeros(patch: Patch, node: Node) -> Value | None:
    """A matrix product with zeros -> zeros. Floats need fast math."""
    return full(0, node.output, patch)


@rule(op.Pow(x.where(is_real), _ZEROS), math=Math.EXACT)
def fold_zeroth_powers(patch: Patch, node: Node, x: Value) -> Value | None:
    """Pow(x, 0) -> ones."""
    return _filled_like(node, 1, x, patch)


@rule(x - x | x / x, math=Math.EXACT, floats=Math.FAST)
def cancel_equal_operands(patch: Patch, node: Node, x: Value) -> Value | None:
    """x - x -> zeros, and x / x -> ones. Floats and division need fast math."""
    return _filled_like(node, int(node.op != "Sub"), x, patch) if node.op == "Sub" or patch.allows(Math.FAST) else None


def _filled_like(node: Node, number: int, x: Value, patch: Patch) -> Value | None:
    """Zeros or ones in the shape of the result, which is static or that of the operand `x`."""
    constant = full(number, node.output, patch)
    return constant or (patch.op("OnesLike" if number else "ZerosLike", x) if keeps_shape(x, *node.inputs) else None)
