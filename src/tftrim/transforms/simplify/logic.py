"""Comparisons, negations and selections."""

from __future__ import annotations

import operator

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import COMMON_NUMBERS, allows_for, either_order, filling, keeps_shape, scalar_beside, sole
from tftrim.rewrite.results import forward

_SELECT_OPS = ("Select", "SelectV2")
_OPPOSITES = {
    "Equal": "NotEqual",
    "NotEqual": "Equal",
    "Less": "GreaterEqual",
    "GreaterEqual": "Less",
    "Greater": "LessEqual",
    "LessEqual": "Greater",
}
_COMPARISONS = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
}


@rule("LogicalNot", math=Math.EXACT)
def negate_comparisons(node: Node, patch: Patch) -> Patch | None:
    """not (a == b) -> a != b, and not (a < b) -> a >= b. Ordering floats needs fast math, since NaN fails both."""
    test = sole(node.inputs[0], *_OPPOSITES)
    if test is None or test.attr("incompatible_shape_error") is False:
        return None
    if test.op not in ("Equal", "NotEqual") and not allows_for(test.inputs[0], Math.FAST, patch):
        return None
    return patch.replace(node, patch.op(_OPPOSITES[test.op], *test.inputs))


@rule("LogicalAnd", "LogicalOr", math=Math.EXACT)
def merge_negations(node: Node, patch: Patch) -> Patch | None:
    """(not a) and (not b) -> not (a or b), and the other way round."""
    a, b = (sole(value, "LogicalNot") for value in node.inputs)
    if a is None or b is None:
        return None
    dual = patch.op("LogicalOr" if node.op == "LogicalAnd" else "LogicalAnd", a.inputs[0], b.inputs[0])
    return patch.replace(node, patch.op("LogicalNot", dual))


@rule(*_COMPARISONS, math=Math.EXACT)
def drop_tests_of_flags(node: Node, patch: Patch) -> Patch | None:
    """A comparison of a boolean, or of its Cast, with a constant -> the boolean or its negation."""
    for index, (x, constant) in enumerate(either_order(node)):
        flag = _flag_behind(x)
        if flag is None or (number := scalar_beside(constant, x)) is None:
            continue
        compare = _COMPARISONS[node.op]
        if_false, if_true = (compare(number, bit) if index else compare(bit, number) for bit in (0, 1))
        if if_false != if_true:
            return forward(node, flag, patch) if if_true else patch.replace(node, patch.op("LogicalNot", flag))
    return None


def _flag_behind(value: Value) -> Value | None:
    cast = value.produced_by("Cast") if value.dtype in COMMON_NUMBERS else None
    source = cast.inputs[0] if cast else value
    return source if source.dtype is dtypes.bool_ else None


@rule(*_SELECT_OPS, math=Math.EXACT)
def drop_decided_selects(node: Node, patch: Patch) -> Patch | None:
    """Select with a constant condition, or between equal choices -> the choice."""
    condition, then, otherwise = node.inputs
    decision = True if then is otherwise else filling(condition)
    if decision is None:
        return None
    choice = then if decision else otherwise
    return forward(node, choice, patch) if node.op == "Select" or keeps_shape(choice, *node.inputs) else None


@rule(*_SELECT_OPS, math=Math.EXACT)
def swap_negated_selects(node: Node, patch: Patch) -> Patch | None:
    """Select(not p, a, b) -> Select(p, b, a)."""
    condition, then, otherwise = node.inputs
    negation = condition.produced_by("LogicalNot")
    return patch.replace(node, patch.like(node, negation.inputs[0], otherwise, then)) if negation else None


@rule(*_SELECT_OPS, math=Math.EXACT)
def drop_nested_selects(node: Node, patch: Patch) -> Patch | None:
    """Select(p, Select(p, a, b), c) -> Select(p, a, c), and the same in the other choice."""
    for index in (1, 2):
        inner = node.inputs[index].produced_by(node.op)
        if inner is None or inner.inputs[0] is not node.inputs[0]:
            continue
        if node.op == "Select" or keeps_shape(inner.inputs[index], inner.inputs[3 - index]):
            operands = list(node.inputs)
            operands[index] = inner.inputs[index]
            return patch.replace(node, patch.like(node, *operands))
    return None


@rule(*_SELECT_OPS, math=Math.EXACT)
def cast_instead_of_selecting(node: Node, patch: Patch) -> Patch | None:
    """Select(p, 1, 0) -> Cast(p). Floats need safe math."""
    condition, then, otherwise = node.inputs
    if node.output.dtype not in (*COMMON_NUMBERS, dtypes.bool_) or not allows_for(then, Math.SAFE, patch):
        return None
    if scalar_beside(then, condition) != 1 or scalar_beside(otherwise, condition) != 0:
        return None
    return patch.replace(node, patch.op("Cast", condition, DstT=node.output.dtype))
