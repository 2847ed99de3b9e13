"""What Grappler's constant folding and its arithmetic optimizer do to floating-point numbers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.ir.node import CALL_OPS
from tftrim.targets.grappler import Sight
from tftrim.targets.hazards.hazard import Finder, Harm, Hazard, is_rounded, with_constant

_ADDS = ("Add", "AddV2")
_SUMS = (*_ADDS, "Sub", "BiasAdd")
_QUOTIENTS = ("RealDiv", "Div")
_PRODUCTS = ("Mul", *_QUOTIENTS)
_CONVOLUTIONS = ("Conv2D", "Conv3D")
_MOVES = ("Reshape", "Transpose", "ExpandDims", "Squeeze", "ReverseV2", "SpaceToDepth", "DepthToSpace")
_ANNULLED = ("Mul", "MatMul", "BatchMatMul", "BatchMatMulV2")

_PAIRS = {
    # !(a < b) -> a >= b
    "LogicalNot": (("Less", "LessEqual", "Greater", "GreaterEqual"), Harm.REGROUPING),
    # One LogSoftmax, which is finite where the Softmax is 0
    "Log": (("Softmax",), Harm.REGROUPING),
    # Both go
    "Reciprocal": (("Reciprocal",), Harm.REGROUPING),
    # x / Sqrt(y) -> x * Rsqrt(y)
    **dict.fromkeys(_QUOTIENTS, (("Sqrt",), Harm.ROUNDING)),
}
"""For an op, those that are rewritten with it when they give its last operand."""


def reciprocals(node: Node, sight: Sight) -> Iterator[Hazard]:
    """x / c -> x * (1 / c), and 1 / x -> Reciprocal(x)."""
    x, y = node.inputs
    if is_rounded(x) and sight.is_constant(y):
        if _is_extreme(y, sight):
            yield Hazard(Harm.REGROUPING, node, y)
        elif not _is_power_of_two(y, sight):
            yield Hazard(Harm.ROUNDING, node, y)
    elif is_rounded(x) and sight.number(x) == 1:
        yield Hazard(Harm.REGROUPING if sight.producer(y, "Reciprocal", *_QUOTIENTS) else Harm.ROUNDING, node, x)


def regrouped_sums(node: Node, sight: Sight) -> Iterator[Hazard]:
    """(x - y) + c -> x - (y - c), for any signs. A small c vanishes in y."""
    if _is_regrouped(node) and (pair := with_constant(node, sight)) and (inner := sight.absorbed(pair[0], *_SUMS)):
        yield Hazard(Harm.ROUNDING if "BiasAdd" in (node.op, inner.op) else Harm.REGROUPING, node, pair[0])


def regrouped_products(node: Node, sight: Sight) -> Iterator[Hazard]:
    """(x * y) * c -> x * (y * c), and Conv2D(x, w) * c -> Conv2D(x, w * c)."""
    pair = with_constant(node, sight) if is_rounded(node.output) else None
    inner = pair and sight.absorbed(pair[0], *_CONVOLUTIONS, *(_PRODUCTS if _is_regrouped(node) else ()))
    if pair and inner and (inner.op in _PRODUCTS or sight.is_constant(inner.inputs[1])):
        may_overflow = any(_is_extreme(value, sight) for value in (pair[1], *inner.inputs))
        yield Hazard(Harm.REGROUPING if may_overflow else Harm.ROUNDING, node, pair[0])


def scaled_filters(node: Node, sight: Sight) -> Iterator[Hazard]:
    """Conv2D(x * c, w) -> Conv2D(x, w * c), across any ops that only move x."""
    x = node.inputs[0]
    while move := sight.absorbed(x, *_MOVES):
        x = move.inputs[0]
    scaling = sight.absorbed(x, *_PRODUCTS) if sight.is_constant(node.inputs[1]) else None
    if scaling and is_rounded(x) and (pair := with_constant(scaling, sight)):
        yield Hazard(Harm.REGROUPING if _is_extreme(pair[1], sight) else Harm.ROUNDING, scaling, pair[1])


def reordered_chains(node: Node, sight: Sight) -> Iterator[Hazard]:
    """The operands of a chain of additions, or of multiplications, are taken in the order of their sizes."""
    for value in node.inputs if is_rounded(node.output) else ():
        if sight.absorbed(value, *(("Mul",) if node.op == "Mul" else (*_ADDS, "AddN"))):
            yield Hazard(Harm.ROUNDING, node, value)


def gathered_terms(node: Node, sight: Sight) -> Iterator[Hazard]:
    """The constants of an AddN are added first."""
    constants = [value for value in node.inputs if sight.is_constant(value) and is_rounded(value)]
    for value in constants if len(constants) > 1 else ():
        yield Hazard(Harm.REGROUPING, node, value)


def common_factors(node: Node, sight: Sight) -> Iterator[Hazard]:
    """x * c + y * c -> (x + y) * c, and the same for quotients."""
    first = sight.producer(node.inputs[0], *_PRODUCTS) if is_rounded(node.output) else None
    if first is None or len(node.inputs) < 2:
        return
    shared = set(map(sight.source, first.inputs))
    for value in node.inputs[1:]:
        term = sight.producer(value, *_PRODUCTS)
        shared &= set(map(sight.source, term.inputs if term else ()))
    if shared:
        yield Hazard(Harm.REGROUPING, node, node.inputs[0], heeds_keep=False)


def zeros(node: Node, sight: Sight) -> Iterator[Hazard]:
    """x * 0 -> 0 whatever x is, and x + 0 -> x although x may be -0."""
    for value in node.inputs:
        if sight.is_constant(value) and is_rounded(value) and sight.number(value) == 0:
            yield Hazard(Harm.REGROUPING if node.op in _ANNULLED else Harm.KERNEL, node, value)


def special_functions(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A Pow by a simple exponent -> products or a root, Log(x + 1) -> Log1p(x), and Exp(x) - 1 -> Expm1(x)."""
    user = sight.producer(node.inputs[0], *_ADDS) if node.op == "Log" else node
    if user is None or not is_rounded(node.output) or (node.op == "Sub" and not sight.producer(node.inputs[0], "Exp")):
        return
    for value in user.inputs if node.op == "Log" else user.inputs[1:]:
        if sight.number(value) in ((-1, -0.5, 0.5, 2, 3) if node.op == "Pow" else (1,)):
            yield Hazard(Harm.ROUNDING, user, value)


def pairs(node: Node, sight: Sight) -> Iterator[Hazard]:
    ops, harm = _PAIRS[node.op]
    if (inner := sight.producer(node.inputs[-1], *ops)) and is_rounded(inner.inputs[0]):
        yield Hazard(harm, node, node.inputs[-1], heeds_keep=False)


def constant_arguments(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A function is copied for its constant arguments, and any of these rewrites may follow inside."""
    for value in node.inputs:
        if is_rounded(value) and sight.array(value) is not None:
            yield Hazard(Harm.RISK, node, value)


def _is_regrouped(node: Node) -> bool:
    return is_rounded(node.output) and node.output.dtype not in (dtypes.float16, dtypes.bfloat16)


def _is_extreme(value: Value, sight: Sight) -> bool:
    """Whether its reciprocal, or its product with another such constant, may leave the range of its type."""
    array = None if sight.is_sure else sight.array(value)
    if array is None:
        return False
    limit = 2.0**7 if value.dtype is dtypes.float16 else 2.0**63
    sizes = np.abs(array.astype(np.complex128))
    return bool(((sizes > limit) | ((sizes < 1 / limit) & (sizes > 0))).any())


def _is_power_of_two(value: Value, sight: Sight) -> bool:
    number = sight.number(value)
    return number is not None and not np.iscomplexobj(number) and abs(np.frexp(float(number))[0]) == 0.5


FINDERS: dict[Finder, tuple[str, ...]] = {
    reciprocals: (*_QUOTIENTS, "Xdivy"),
    regrouped_sums: _SUMS,
    regrouped_products: _PRODUCTS,
    scaled_filters: _CONVOLUTIONS,
    reordered_chains: (*_ADDS, "AddN", "Mul"),
    gathered_terms: ("AddN",),
    common_factors: ("AddV2", "AddN"),
    zeros: (*_ANNULLED, *_SUMS),
    special_functions: ("Pow", "Log", "Sub"),
    pairs: tuple(_PAIRS),
    constant_arguments: tuple(CALL_OPS),
}
