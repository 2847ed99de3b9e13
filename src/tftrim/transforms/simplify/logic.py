"""Comparisons, negations and selections."""

from __future__ import annotations

import operator

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import COMMON_NUMBERS, allows_for, filling, keeps_shape
from tftrim.rewrite.pattern import op, scalar, var
from tftrim.rewrite.results import forward, with_input
from tftrim.views.dropout import UNIFORM_OPS

a, b, p = var.a, var.b, var.p

_SELECT_OPS = ("Select", "SelectV2")
_FLAG = op.Cast(p.typed([dtypes.bool_])).typed(COMMON_NUMBERS) | p.typed([dtypes.bool_])
_DRAW = op(*(each for each in UNIFORM_OPS if not each.startswith("Stateful")))(...).named("draw")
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


@rule(op.LogicalNot(op(*_OPPOSITES)(...).sole.named("test")), math=Math.EXACT)
def negate_comparisons(patch: Patch, test: Node) -> Value | None:
    """not (a == b) -> a != b, and not (a < b) -> a >= b. Ordering floats needs fast math, since NaN fails both."""
    is_allowed = test.op in ("Equal", "NotEqual") or allows_for(test.inputs[0], Math.FAST, patch)
    is_strict = test.attr("incompatible_shape_error") is not False
    return patch.op(_OPPOSITES[test.op], *test.inputs) if is_allowed and is_strict else None


@rule(op("LogicalAnd", "LogicalOr")(op.LogicalNot(a).sole, op.LogicalNot(b).sole), math=Math.EXACT)
def merge_negations(patch: Patch, node: Node, a: Value, b: Value) -> Value:
    """(not a) and (not b) -> not (a or b), and the other way round."""
    return patch.op("LogicalNot", patch.op("LogicalOr" if node.op == "LogicalAnd" else "LogicalAnd", a, b))


@rule(op(*_COMPARISONS)(_FLAG, scalar.right) | op(*_COMPARISONS)(scalar.left, _FLAG), math=Math.EXACT)
def drop_tests_of_flags(patch: Patch, node: Node, p: Value, left: float | None, right: float) -> Patch | Value | None:
    """A comparison of a boolean, or of its Cast, with a constant -> the boolean or its negation."""
    compare = _COMPARISONS[node.op]
    if_false, if_true = (compare(bit, right) if left is None else compare(left, bit) for bit in (0, 1))
    if if_false == if_true:
        return None
    return forward(node, p, patch) if if_true else patch.op("LogicalNot", p)


@rule(op(*_SELECT_OPS)(p, a, b), math=Math.EXACT)
def drop_decided_selects(patch: Patch, node: Node, p: Value, a: Value, b: Value) -> Patch | None:
    """Select with a constant condition, or between equal choices -> the choice."""
    decision = True if a is b else filling(p)
    choice = a if decision else b
    is_decided = decision is not None and (node.op == "Select" or keeps_shape(choice, p, a, b))
    return forward(node, choice, patch) if is_decided else None


@rule(op(*_SELECT_OPS)(op.LogicalNot(p), a, b), math=Math.EXACT)
def swap_negated_selects(patch: Patch, node: Node, p: Value, a: Value, b: Value) -> Value:
    """Select(not p, a, b) -> Select(p, b, a)."""
    return patch.like(node, p, b, a)


@rule(*_SELECT_OPS, math=Math.EXACT)
def drop_nested_selects(node: Node, patch: Patch) -> Patch | None:
    """Select(p, Select(p, a, b), c) -> Select(p, a, c), and the same in the other choice."""
    for index in (1, 2):
        inner = node.inputs[index].produced_by(node.op)
        if inner is None or inner.inputs[0] is not node.inputs[0]:
            continue
        if node.op == "Select" or keeps_shape(inner.inputs[index], inner.inputs[3 - index]):
            return patch.replace(node, with_input(node, index, inner.inputs[index], patch))
    return None


@rule(op(*_SELECT_OPS)(p, 1, 0).typed((*COMMON_NUMBERS, dtypes.bool_)), math=Math.EXACT, floats=Math.SAFE)
def cast_instead_of_selecting(patch: Patch, node: Node, p: Value) -> Value:
    """Select(p, 1, 0) -> Cast(p). Floats need safe math."""
    return patch.op("Cast", p, DstT=node.output.dtype)


@rule(op("GreaterEqual", "Less", "LessEqual")(_DRAW, scalar.limit), math=Math.EXACT)
def decide_certain_masks(patch: Patch, node: Node, draw: Node, limit: float) -> Value | None:
    """uniform >= 0 and uniform < 1 -> true, so that dropout of rate 0 goes with its random op."""
    is_certain = limit <= 0 if node.op == "GreaterEqual" else limit >= 1
    return patch.op("Fill", draw.inputs[0], patch.const(True)) if is_certain else None


@rule(op.Floor(_DRAW + 1), math=Math.EXACT)
def decide_floored_masks(patch: Patch, node: Node, draw: Node) -> Value | None:
    """Floor(1 + uniform) -> 1, for the older spelling of dropout. The draw has too few bits to round up to 2."""
    return patch.op("Fill", draw.inputs[0], patch.const(1, node.output.dtype))
