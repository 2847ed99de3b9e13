"""What Grappler's constant folding and its arithmetic optimizer do to an answer."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.ir.node import CALL_OPS, CONTROL_FLOW_OPS, SWITCH_OPS
from tftrim.targets.grappler import Sight
from tftrim.targets.hazards.hazard import Cover, Finder, Harm, Hazard, is_rounded, with_constant

_ADDS = ("Add", "AddV2")
_SUMS = (*_ADDS, "Sub", "BiasAdd")
_QUOTIENTS = ("RealDiv", "Div")
_PRODUCTS = ("Mul", *_QUOTIENTS)
_CONVOLUTIONS = ("Conv2D", "Conv3D")
_MOVES = ("Reshape", "Transpose", "ExpandDims", "Squeeze", "ReverseV2", "SpaceToDepth", "DepthToSpace")
_MONOTONIC = (
    *("Asinh", "Atan", "Ceil", "Elu", "Erf", "Erfc", "Exp", "Expm1", "Floor", "Neg", "Relu", "Relu6", "Rint", "Selu"),
    *("Sigmoid", "Sign", "Sinh", "Softplus", "Softsign", "Tanh"),
)
_PARTLY_MONOTONIC = ("Acos", "Acosh", "Asin", "Atanh", "Log", "Log1p", "Rsqrt", "Sqrt")
"""These give NaN for the other numbers."""
_SEGMENT_EXTREMA = ("SegmentMax", "SegmentMin", "UnsortedSegmentMax", "UnsortedSegmentMin")
_MAX_SCALES = 16
"""A longer chain is not followed, and may start at a convolution."""

_PAIRS = {
    # !(a < b) -> a >= b
    "LogicalNot": (("Less", "LessEqual", "Greater", "GreaterEqual"), Harm.REGROUPING),
    # One LogSoftmax, which is finite where the Softmax is 0
    "Log": (("Softmax",), Harm.REGROUPING),
    # x / Sqrt(y) -> x * Rsqrt(y)
    **dict.fromkeys(_QUOTIENTS, (("Sqrt",), Harm.ROUNDING)),
}
"""For an op, those that are rewritten with it when they give its last operand."""


def reciprocals(node: Node, sight: Sight) -> Iterator[Hazard]:
    """x / c -> x * (1 / c)."""
    x, y = node.inputs
    if is_rounded(x) and sight.is_constant(y):
        if _is_extreme(y, sight):
            yield Hazard(Harm.REGROUPING, node, y)
        elif node.op == "Xdivy" or not _has_exact_reciprocal(y, sight):
            yield Hazard(Harm.ROUNDING, node, y)


def regrouped_sums(node: Node, sight: Sight) -> Iterator[Hazard]:
    """(x - y) + c -> x - (y - c), for any signs. A small c vanishes in y."""
    if _is_regrouped(node) and (pair := with_constant(node, sight)) and (inner := sight.absorbed(pair[0], *_SUMS)):
        yield Hazard(Harm.ROUNDING if "BiasAdd" in (node.op, inner.op) else Harm.RISK, node, pair[0])


def regrouped_products(node: Node, sight: Sight) -> Iterator[Hazard]:
    """(x * y) * c -> x * (y * c)."""
    if _is_regrouped(node) and (pair := with_constant(node, sight)) and (inner := sight.absorbed(pair[0], *_PRODUCTS)):
        yield Hazard(_harm_of_joining((pair[1], *inner.inputs), sight), node, pair[0])


def scaled_convolutions(node: Node, sight: Sight) -> Iterator[Hazard]:
    """Conv2D(x, w) * c -> Conv2D(x, w * c), one scale after another. A product that goes in takes its mark along."""
    pair = with_constant(node, sight) if is_rounded(node.output) else None
    if not pair or sight.ops.isdisjoint(_CONVOLUTIONS):
        return
    x, find = pair[0], sight.absorbed if sight.is_sure else sight.producer
    for _ in range(_MAX_SCALES):
        if not (scaling := find(x, *_PRODUCTS)) or not (earlier := with_constant(scaling, sight)):
            if (layer := sight.absorbed(x, *_CONVOLUTIONS)) and sight.is_constant(layer.inputs[1]):
                yield Hazard(_harm_of_joining((pair[1], layer.inputs[1]), sight), node, pair[1])
            return
        x = earlier[0]
    if not sight.is_sure:
        yield Hazard(_harm_of_joining([pair[1]], sight), node, pair[1])


def scaled_filters(node: Node, sight: Sight) -> Iterator[Hazard]:
    """Conv2D(x * c, w) -> Conv2D(x, w * c), across any ops that only move x."""
    x = node.inputs[0]
    while move := sight.absorbed(x, *_MOVES):
        x = move.inputs[0]
    scaling = sight.absorbed(x, *_PRODUCTS) if sight.is_constant(node.inputs[1]) else None
    if scaling and is_rounded(x) and (pair := with_constant(scaling, sight)):
        yield Hazard(_harm_of_joining([pair[1]], sight), scaling, pair[1])


def reordered_chains(node: Node, sight: Sight) -> Iterator[Hazard]:
    """The operands of a chain of additions, or of multiplications, are taken in the order of their sizes."""
    for value in node.inputs if is_rounded(node.output) else ():
        if sight.absorbed(value, *(("Mul",) if node.op == "Mul" else (*_ADDS, "AddN"))):
            yield Hazard(Harm.ROUNDING, node, value)


def neutral_elements(node: Node, sight: Sight) -> Iterator[Hazard]:
    """x + 0 -> x, although x may be -0, and TruncateDiv(x, 1) -> x. Grappler must know the shapes, so none is sure."""
    for value in () if sight.is_sure else node.inputs:
        if is_rounded(value) and sight.number(value) == (1 if node.op == "TruncateDiv" else 0):
            yield Hazard(Harm.FAULT if node.op == "TruncateDiv" else Harm.KERNEL, node, value)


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
    if sight.is_sure and _is_negated_again(node):
        return
    if (inner := sight.producer(node.inputs[-1], *ops)) and is_rounded(inner.inputs[0]):
        yield Hazard(harm, node, node.inputs[-1], Cover.IDENTITY)


def extrema_of_functions(node: Node, sight: Sight) -> Iterator[Hazard]:
    """Max(f(x)) -> f(Max(x)) for a monotonic f, with the first output of its node in the place of x.

    Grappler then still believes in the old shape of f, and rewrites some of the consumers by that.
    """
    if function := sight.absorbed(node.inputs[0], *_MONOTONIC, *_PARTLY_MONOTONIC):
        misled = ("Pack", "BroadcastTo", "Reshape") if node.op in ("Max", "Min") else ("Pack", "BroadcastTo")
        if sight.source(function.inputs[0]).port or any(user.op in misled for user in node.output.consumers):
            yield Hazard(Harm.FAULT, node, node.inputs[0])
        elif is_rounded(function.output):
            yield Hazard(Harm.REGROUPING if function.op in _PARTLY_MONOTONIC else Harm.KERNEL, node, node.inputs[0])


def repeated_operands(node: Node, sight: Sight) -> Iterator[Hazard]:
    """x + x -> 2 * x and Pack(x, x) -> Tile(x), which take x for the first output of its node."""
    x = sight.source(node.inputs[0])
    is_misread = x.port and (node.op == "Pack" or x.node.op in SWITCH_OPS)
    if is_misread and len(node.inputs) > 1 and all(sight.source(value) is x for value in node.inputs):
        for value in dict.fromkeys(node.inputs):
            yield Hazard(Harm.FAULT, node, value, Cover.IDENTITY)


def decided_selects(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A Select by a constant -> one operand, which waits for the first output of the other's node, dead or not."""
    for value in dict.fromkeys(node.inputs[1:]) if sight.is_constant(node.inputs[0]) else ():
        if value.port and value.node.op in SWITCH_OPS:
            yield Hazard(Harm.FAULT, node, value, Cover.IDENTITY)


def merged_reshapes(node: Node, sight: Sight) -> Iterator[Hazard]:
    """Reshape(f(Reshape(x))) -> Reshape(f(x)). Beside a size of 0, a -1 is then solved from other sizes."""
    value, sizes = node.inputs[0], () if sight.is_sure else node.inputs[1].elements
    if sizes is not None and ({-1, None}.isdisjoint(sizes) or all(isinstance(size, int) and size for size in sizes)):
        return
    while (inner := sight.absorbed(value, sight.source(value).node.op)) and len(inner.inputs) == 1:
        if inner.op in CONTROL_FLOW_OPS:
            return
        value = inner.inputs[0]
    if inner and inner.op == "Reshape":
        yield Hazard(Harm.FAULT, node, inner.output)


def constant_arguments(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A function is copied for its constant arguments, and any of these rewrites may follow inside."""
    for value in node.inputs:
        if is_rounded(value) and sight.array(value) is not None:
            yield Hazard(Harm.RISK, node, value)


def _is_negated_again(node: Node) -> bool:
    """Two negations cancel first, even with moves between them."""
    value = node.output
    while node.op == "LogicalNot" and value.has_one_use and (user := value.consumers[0]).op in (*_MOVES, "Identity"):
        value = user.output
    return node.op == "LogicalNot" and any(user.op == node.op for user in value.consumers)


def _is_regrouped(node: Node) -> bool:
    return is_rounded(node.output) and node.output.dtype not in (dtypes.float16, dtypes.bfloat16)


def _harm_of_joining(factors: Iterable[Value], sight: Sight) -> Harm:
    return Harm.REGROUPING if any(_is_extreme(value, sight) for value in factors) else Harm.ROUNDING


def _is_extreme(value: Value, sight: Sight) -> bool:
    """Whether its reciprocal, or its product with another such constant, may leave the range of its type."""
    array = None if sight.is_sure else sight.array(value)
    if array is None:
        return False
    limit = 2.0**7 if value.dtype is dtypes.float16 else 2.0**63
    sizes = np.abs(array.astype(np.complex128))
    return bool(((sizes > limit) | ((sizes < 1 / limit) & (sizes > 0))).any())


def _has_exact_reciprocal(value: Value, sight: Sight) -> bool:
    """A single power of two. Of several, vector code may only approximate the reciprocals."""
    array = sight.array(value)
    return array is not None and array.size == 1 and np.isrealobj(array) and abs(math.frexp(array.item())[0]) == 0.5


FINDERS: dict[Finder, tuple[str, ...]] = {
    reciprocals: (*_QUOTIENTS, "Xdivy"),
    regrouped_sums: _SUMS,
    regrouped_products: _PRODUCTS,
    scaled_convolutions: _PRODUCTS,
    scaled_filters: _CONVOLUTIONS,
    reordered_chains: (*_ADDS, "AddN", "Mul"),
    neutral_elements: (*_SUMS, "TruncateDiv"),
    special_functions: ("Pow", "Log", "Sub"),
    pairs: tuple(_PAIRS),
    extrema_of_functions: ("Max", "Min", "ArgMax", "ArgMin", "MaxPool", "MaxPoolV2", "MaxPool3D", *_SEGMENT_EXTREMA),
    repeated_operands: (*_ADDS, "AddN", "Pack"),
    decided_selects: ("Select", "SelectV2"),
    merged_reshapes: ("Reshape",),
    constant_arguments: tuple(CALL_OPS),
}
