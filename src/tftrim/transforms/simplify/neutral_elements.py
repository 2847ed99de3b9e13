"""Operands that change nothing, such as a factor of 1, and operands that decide everything, such as a factor of 0."""

from __future__ import annotations

import numpy as np

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import (
    ADD_OPS,
    COMMON_NUMBERS,
    DIV_OPS,
    allows_for,
    either_order,
    filling,
    is_complex,
    is_discrete,
    keeps_shape,
    scalar_beside,
)
from tftrim.rewrite.results import forward, full
from tftrim.semantics.contractions import BATCH_MATMUL_OPS

_ROUNDING_DIVISIONS = ("FloorDiv", "TruncateDiv")
_BIAS_OPS = ("BiasAdd", "BiasAddV1")


@rule("Mul", "LogicalAnd", *DIV_OPS, "DivNoNan", *_ROUNDING_DIVISIONS, "Pow", math=Math.EXACT)
def drop_ones(node: Node, patch: Patch) -> Patch | None:
    """x * 1, x / 1, Pow(x, 1) and x and true -> x."""
    if node.op in _ROUNDING_DIVISIONS and not is_discrete(node.output):
        return None
    if is_complex(node.output) and not patch.allows(Math.FAST):  # an infinite part meets the 0 in 1+0j
        return None
    for x, other in either_order(node)[: 2 if node.op in ("Mul", "LogicalAnd") else 1]:
        if scalar_beside(other, x) == 1:
            return forward(node, x, patch)
    return None


@rule(*ADD_OPS, "LogicalOr", "Sub", *_BIAS_OPS, math=Math.EXACT)
def drop_zeros(node: Node, patch: Patch) -> Patch | None:
    """x + 0, x - 0, a BiasAdd of zeros and x or false -> x."""
    for x, other in either_order(node)[: 1 if node.op in ("Sub", *_BIAS_OPS) else 2]:
        zero = filling(other) if node.op in _BIAS_OPS else scalar_beside(other, x)
        if zero != 0:
            continue
        # Adding -0 and subtracting +0 leave even the sign of a zero alone.
        if allows_for(x, Math.SAFE, patch) or (not is_complex(x) and np.signbit(float(zero)) != (node.op == "Sub")):
            return forward(node, x, patch)
    return None


@rule("Sub", math=Math.EXACT)
def negate_instead_of_subtracting(node: Node, patch: Patch) -> Patch | None:
    """0 - x -> Neg(x)."""
    zero, x = node.inputs
    has_kernel = x.dtype in COMMON_NUMBERS or is_complex(x)
    if scalar_beside(zero, x) != 0 or not has_kernel or not allows_for(x, Math.SAFE, patch):
        return None
    return patch.replace(node, patch.op("Neg", x))


@rule("Mul", "LogicalAnd", "LogicalOr", *DIV_OPS, math=Math.EXACT)
def fold_absorbing_operands(node: Node, patch: Patch) -> Patch | None:
    """x and false, x or true, x * 0 and 0 / x -> that constant. Floats and division need fast math."""
    is_division = node.op in DIV_OPS
    if not (patch.allows(Math.FAST) or (is_discrete(node.output) and not is_division)):
        return None
    absorbing = int(node.op == "LogicalOr")
    for constant, x in either_order(node)[: 1 if is_division else 2]:
        if filling(constant) != absorbing:
            continue
        if node.output.shape.static is None and keeps_shape(constant, x):
            return forward(node, constant, patch)
        return _replace_by_number(node, absorbing, x, patch)
    return None


@rule("MatMul", *BATCH_MATMUL_OPS, math=Math.EXACT)
def fold_products_with_zeros(node: Node, patch: Patch) -> Patch | None:
    """A matrix product with zeros -> zeros. Floats need fast math."""
    if node.output.shape.static is None or not allows_for(node.output, Math.FAST, patch):
        return None
    zeros = full(0, node.output, patch) if any(filling(value) == 0 for value in node.inputs) else None
    return patch.replace(node, zeros) if zeros else None


@rule("Pow", math=Math.EXACT)
def fold_zeroth_powers(node: Node, patch: Patch) -> Patch | None:
    """Pow(x, 0) -> ones."""
    x, exponent = node.inputs
    return _replace_by_number(node, 1, x, patch) if filling(exponent) == 0 and not is_complex(x) else None


@rule("Sub", *DIV_OPS, math=Math.EXACT)
def cancel_equal_operands(node: Node, patch: Patch) -> Patch | None:
    """x - x -> zeros, and x / x -> ones. Floats and division need fast math."""
    x, y = node.inputs
    if x is not y or not (patch.allows(Math.FAST) or (is_discrete(x) and node.op == "Sub")):
        return None
    return _replace_by_number(node, int(node.op != "Sub"), x, patch)


def _replace_by_number(node: Node, number: int, x: Value, patch: Patch) -> Patch | None:
    """Replace the result by zeros or ones, whose shape is static or that of the operand `x`."""
    if constant := full(number, node.output, patch):
        return patch.replace(node, constant)
    if not keeps_shape(x, *node.inputs):
        return None
    return patch.replace(node, patch.op("OnesLike" if number else "ZerosLike", x))
