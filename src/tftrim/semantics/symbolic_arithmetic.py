"""Elementwise arithmetic, comparisons and logic on the symbolic elements of small integer tensors."""

import operator
from collections.abc import Callable

import numpy as np

from tftrim.core.dims import Dim, add_up, equal, less, less_equal, maximum, minimum, product
from tftrim.core.tensors import Array
from tftrim.ir import Content
from tftrim.semantics.arithmetic import aligned_condition
from tftrim.semantics.registry import values_fn
from tftrim.semantics.tracking import Element, element_array, if_known
from tftrim.semantics.view import OpView

_MAX_EXPONENT = 4


def negated(truth: Element) -> bool | None:
    return None if truth is None else truth == 0


def both(*truths: Element) -> bool | None:
    return False if 0 in truths else None if None in truths else True


def either(*truths: Element) -> bool | None:
    return True if 1 in truths else None if None in truths else False


def _truncated_quotient(a: Dim, b: Dim) -> Element:
    """Rounds toward zero, where `//` rounds down."""
    if b == 0:
        return None
    if less_equal(0, b):
        return a // b if less_equal(0, a) else maximum(a, 0) // b - maximum(-a, 0) // b
    return _truncated_quotient(-a, -b) if less_equal(0, -b) else None


def _truncated_remainder(a: Dim, b: Dim) -> Element:
    quotient = _truncated_quotient(a, b)
    if quotient is None:
        return None
    return a % b if quotient == a // b else a - b * quotient


def _power(base: Dim, exponent: Dim) -> Element:
    return product([base] * exponent) if isinstance(exponent, int) and 0 <= exponent <= _MAX_EXPONENT else None


def _choice(condition: Element, then: Element, otherwise: Element) -> Element:
    if condition in (0, 1):
        return then if condition == 1 else otherwise
    return then if equal(then, otherwise) else None


_ON_KNOWN: dict[str, Callable[..., Element]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "AddN": lambda *terms: add_up(terms),
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Abs": lambda x: maximum(x, -x),
    "Sign": lambda x: maximum(minimum(x, 1), -1),
    "Square": lambda x: x * x,
    "Pow": _power,
    "FloorDiv": lambda a, b: None if b == 0 else a // b,
    "FloorMod": lambda a, b: None if b == 0 else a % b,
    "Div": _truncated_quotient,
    "TruncateDiv": _truncated_quotient,
    "Mod": _truncated_remainder,
    "TruncateMod": _truncated_remainder,
    "Maximum": maximum,
    "Minimum": minimum,
}

_ON_ANY: dict[str, Callable[..., Element]] = {
    "Equal": equal,
    "NotEqual": lambda a, b: negated(equal(a, b)),
    "Less": less,
    "LessEqual": less_equal,
    "Greater": lambda a, b: less(b, a),
    "GreaterEqual": lambda a, b: less_equal(b, a),
    "LogicalNot": negated,
    "LogicalAnd": both,
    "LogicalOr": either,
    "Select": _choice,
    "SelectV2": _choice,
}


@values_fn(*_ON_KNOWN, *_ON_ANY)
def elementwise_values(op: OpView) -> list[Content] | None:
    operands = _aligned_operands(op)
    if operands is None:
        return None
    rows = zip(*[operand.flat for operand in operands])
    if op.name in _ON_ANY:
        return [tuple(_ON_ANY[op.name](*row) for row in rows)]
    return [tuple(op.unless_it_wraps(if_known(_ON_KNOWN[op.name], *row)) for row in rows)]


def _aligned_operands(op: OpView) -> list[Array] | None:
    if all(fact.elements is None for fact in op.facts):
        return None
    arrays = [array for index in range(len(op.facts)) if (array := element_array(op, index)) is not None]
    if len(arrays) < len(op.facts):
        return None
    arrays[0] = aligned_condition(op, arrays[0], arrays[-1])
    try:
        return list(np.broadcast_arrays(*arrays))
    except ValueError:  # a lenient Equal, whose answer is then a scalar
        return None
