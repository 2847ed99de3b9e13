"""The bounds of elementwise arithmetic, comparisons and logic on integers and booleans."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

from tftrim.core.tensors import Bounds
from tftrim.ir import Value
from tftrim.semantics.registry import bounds_fn
from tftrim.semantics.view import OpView

_ZERO = Bounds(0, 0)
_MAX_CONDITION_DEPTH = 3


def _at_corners(function: Callable[[int, int], int]) -> Callable[[Bounds, Bounds], Bounds]:
    """For a function that is monotonic in each argument while the other is held."""

    def apply(a: Bounds, b: Bounds) -> Bounds:
        corners = [int(function(x, y)) for x in a for y in b]
        return Bounds(min(corners), max(corners))

    return apply


_add, _least, _greatest = _at_corners(operator.add), _at_corners(min), _at_corners(max)


def _absolute(x: Bounds) -> Bounds:
    return Bounds(max(x.low, -x.high, 0), max(x.high, -x.low))


def _negated(truth: Bounds) -> Bounds:
    return Bounds(1 - truth.high, 1 - truth.low)


def _equal(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(int(a == b and a.low == a.high), int(a.low <= b.high and b.low <= a.high))


def _floor_quotient(a: Bounds, b: Bounds) -> Bounds | None:
    return _at_corners(operator.floordiv)(a, b) if b.low > 0 else None


def _floor_remainder(a: Bounds, b: Bounds) -> Bounds | None:
    if b.low <= 0:
        return None
    return a if a.low >= 0 and a.high < b.low else Bounds(0, min(b.high - 1, a.high) if a.low >= 0 else b.high - 1)


def _truncated_remainder(a: Bounds, b: Bounds) -> Bounds | None:
    return _floor_remainder(a, b) if a.low >= 0 or b.low <= 0 else Bounds(1 - b.high, b.high - 1)


def _masked(a: Bounds, b: Bounds) -> Bounds | None:
    highs = [each.high for each in (a, b) if each.low >= 0]
    return Bounds(0, min(highs)) if highs else None


_FORMULAS: dict[str, Callable[..., Bounds | None]] = {
    "Add": _add,
    "AddV2": _add,
    "AddN": lambda *terms: reduce(_add, terms),
    "Sub": _at_corners(operator.sub),
    "Mul": _at_corners(operator.mul),
    "Neg": lambda x: Bounds(-x.high, -x.low),
    "Abs": _absolute,
    "Square": lambda x: Bounds(*[end * end for end in _absolute(x)]),
    "Sign": lambda x: _greatest(_least(x, Bounds(1, 1)), Bounds(-1, -1)),
    "Relu": lambda x: _greatest(x, _ZERO),
    "Relu6": lambda x: _least(_greatest(x, _ZERO), Bounds(6, 6)),
    "Maximum": _greatest,
    "Minimum": _least,
    "ClipByValue": lambda x, low, high: _greatest(_least(x, high), low) if low.high <= high.low else None,
    "FloorDiv": _floor_quotient,
    "Div": lambda a, b: _floor_quotient(a, b) if a.low >= 0 else None,
    "TruncateDiv": lambda a, b: _floor_quotient(a, b) if a.low >= 0 else None,
    "FloorMod": _floor_remainder,
    "Mod": _truncated_remainder,
    "TruncateMod": _truncated_remainder,
    "BitwiseAnd": _masked,
    "RightShift": lambda a, b: a.hull(_ZERO),
    "Less": _at_corners(operator.lt),
    "LessEqual": _at_corners(operator.le),
    "Greater": _at_corners(operator.gt),
    "GreaterEqual": _at_corners(operator.ge),
    "Equal": _equal,
    "NotEqual": lambda a, b: _negated(_equal(a, b)),
    "LogicalNot": _negated,
    "LogicalAnd": _least,
    "LogicalOr": _greatest,
}


@bounds_fn(*_FORMULAS)
def elementwise_bounds(op: OpView) -> Bounds | None:
    """A lenient Equal answers for the shapes, if they do not fit, whatever the elements are."""
    operands = [op.bounds(index) for index in range(len(op.facts))]
    is_lenient = op.attr("incompatible_shape_error") is False and all(fact.shape.rank != 0 for fact in op.facts)
    return None if None in operands or is_lenient else _FORMULAS[op.name](*operands)


@bounds_fn("Select", "SelectV2")
def choice_bounds(op: OpView) -> Bounds | None:
    """`where(x < 0, 0, x)` is never negative: a choice counts only for the elements that the condition lets through."""
    condition, decided = op.node.inputs[0], op.bounds(0)
    choices = []
    for index, truth in ((1, True), (2, False)):
        choice = op.bounds(index)
        if choice is None or decided is None:
            return None
        choice = narrowed(op.node.inputs[index], choice, condition, truth)
        if choice.low <= choice.high and decided.covers(Bounds(truth, truth)):
            choices.append(choice)
    return reduce(Bounds.hull, choices) if choices else None


_MIRRORED = {"Less": "Greater", "Greater": "Less", "LessEqual": "GreaterEqual", "GreaterEqual": "LessEqual"}
_OPPOSITE = {"Less": "GreaterEqual", "Greater": "LessEqual", "Equal": "NotEqual"}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}


def narrowed(x: Value, known: Bounds, condition: Value, truth: bool, depth: int = _MAX_CONDITION_DEPTH) -> Bounds:
    """The bounds of those elements of `x` at which an elementwise condition has this truth."""
    test = condition.produced_by(*_OPPOSITE, "LogicalNot", "LogicalAnd" if truth else "LogicalOr")
    if test is None or not depth:
        return known
    if test.op not in _OPPOSITE:
        for part in test.inputs:
            known = narrowed(x, known, part, truth != (test.op == "LogicalNot"), depth - 1)
        return known
    if len(test.inputs) != 2 or x not in test.inputs:
        return known
    is_first = test.inputs[0] is x
    other, relation = test.inputs[is_first], test.op if truth else _OPPOSITE[test.op]
    if other.bounds is None or (test.attr("incompatible_shape_error") is False and other.shape.rank != 0):
        return known
    return _related(known, relation if is_first else _MIRRORED.get(relation, relation), other.bounds)


def _related(x: Bounds, relation: str, other: Bounds) -> Bounds:
    if relation == "NotEqual":
        is_one = other.low == other.high
        return Bounds(x.low + (is_one and x.low == other.low), x.high - (is_one and x.high == other.low))
    low = {"Greater": other.low + 1, "GreaterEqual": other.low, "Equal": other.low}.get(relation, x.low)
    high = {"Less": other.high - 1, "LessEqual": other.high, "Equal": other.high}.get(relation, x.high)
    return x.within(Bounds(low, high))
