"""Patterns say what a piece of a graph looks like, in all of its spellings.

    x, y = var.x, var.y                  # captures a value; the same name must be the same value
    op.Mean(x, ANY, keep_dims=True)      # an op, all of its operands (`...` for the rest), and some attrs
    op("Abs", "Square")(x)               # any of these ops
    x + y, x - y, x * y, x / y, -x       # Add or AddV2, and so on; operands that commute match in either order
    x * 2, x * near(0.044715)            # a tensor filled with that number, which leaves the shape of x as it is
    x * scalar.c, x * array.c            # the same, captured as a number; and any small constant, as an array
    p | q, p & q                         # either, and both: `y & op.Exp(x)` captures the result too
    p.sole, p.named("mean")              # nothing else uses it; and its node is captured
    p.typed(COMMON_FLOATS), p.where(is_large)

`pattern.match(value)` gives the captures as attributes, and `@rule(pattern, ...)` passes them as arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from types import EllipsisType, SimpleNamespace
from typing import Any

import numpy as np

from tftrim.core.tensors import DType, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite.operands import ADD_OPS, COMMUTATIVE_OPS, DIV_OPS, filling, keeps_shape, small_const, sole
from tftrim.rewrite.patch import Patch

Names = frozenset[str]
Captures = dict[str, Any]
Bind = Callable[[Value, Captures], Sequence[Captures]]
"""Each way in which the captures so far can be extended so that the value matches."""

_COMMUTATIVE_OPS = COMMUTATIVE_OPS | {"Maximum", "Minimum"}
_TOLERANCES = {dtypes.float16: 2.0**-10, dtypes.bfloat16: 2.0**-7}
_FLOAT32_TOLERANCE = 2.0**-22


class Pattern:
    """The fields beside `bind` let most values be turned down without it."""

    __slots__ = ("bind", "is_scalar", "names", "operand_ops", "ops")

    def __init__(
        self,
        bind: Bind,
        names: Names = frozenset(),
        ops: Names | None = None,
        operand_ops: Names | None = None,
        *,
        is_scalar: bool = False,
    ) -> None:
        self.bind, self.names, self.is_scalar = bind, names, is_scalar
        self.ops = ops
        """One of these produces each matching value. None stands for any op."""
        self.operand_ops = operand_ops
        """One of these produces an operand of it."""

    def matches(self, value: Value) -> list[SimpleNamespace]:
        """Each way to match. What only another alternative captures is None."""
        return [SimpleNamespace(**dict.fromkeys(self.names) | found) for found in self.bind(value, {})]

    def match(self, value: Value) -> SimpleNamespace | None:
        return next(iter(self.matches(value)), None)

    def as_rule(self, function: Callable[..., Value | Patch | None]) -> Callable[[Node, Patch], Patch | None]:
        """`function(patch, ...)` takes `node` and any captures by name, and is tried on each match in turn.

        It gives the value that replaces the node, or the patch, or None.
        """
        wanted = function.__code__.co_varnames[1 : function.__code__.co_argcount]
        assert self.ops and set(wanted) <= {"node", *self.names}, f"{function.__name__} does not fit its pattern"
        bind, operand_ops = self.bind, self.operand_ops

        def rewrite(node: Node, patch: Patch) -> Patch | None:
            for value in node.inputs:
                if operand_ops is None or value.node.op in operand_ops:
                    break
            else:
                return None
            for found in bind(node.outputs[0], {"node": node}):
                if (new := function(patch, *[found.get(name) for name in wanted])) is not None:
                    return patch.replace(node, new) if isinstance(new, Value) else new
            return None

        return rewrite

    def where(self, test: Callable[[Value], object]) -> Pattern:
        return self & _passing(test)

    def typed(self, types: Container[DType]) -> Pattern:
        return self.where(lambda value: value.dtype in types)

    @property
    def sole(self) -> Pattern:
        return self.where(sole)

    def named(self, name: str) -> Pattern:
        return self & capture(name, lambda value: value.node)

    def __and__(self, other: Operand) -> Pattern:
        first, second = self, _as_pattern(other)
        if first.ops is None and second.ops is not None:  # it fails sooner
            first, second = second, first

        def bind(value: Value, found: Captures) -> Sequence[Captures]:
            partial = first.bind(value, found)
            return partial and _extended(partial, second, value)

        is_scalar = first.is_scalar or second.is_scalar
        return Pattern(bind, first.names | second.names, first.ops, first.operand_ops, is_scalar=is_scalar)

    def __or__(self, other: Operand) -> Pattern:
        return either(self, other)

    def __neg__(self) -> Pattern:
        return op.Neg(self)

    def __add__(self, other: Operand) -> Pattern:
        return op(*ADD_OPS)(self, other)

    def __sub__(self, other: Operand) -> Pattern:
        return op.Sub(self, other)

    def __rsub__(self, other: float) -> Pattern:
        return op.Sub(other, self)

    def __mul__(self, other: Operand) -> Pattern:
        return op.Mul(self, other)

    def __truediv__(self, other: Operand) -> Pattern:
        return op(*DIV_OPS)(self, other)

    def __rtruediv__(self, other: float) -> Pattern:
        return op(*DIV_OPS)(other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Pattern | float

ANY = Pattern(lambda value, found: (found,))


def either(*alternatives: Operand) -> Pattern:
    """The matches of each, in this order."""
    patterns = [_as_pattern(each) for each in alternatives]

    def bind(value: Value, found: Captures) -> Sequence[Captures]:
        matches: list[Captures] = []
        for each in patterns:
            if each.ops is None or value.node.op in each.ops:
                matches += each.bind(value, found)
        return matches

    ops, operand_ops = _union([each.ops for each in patterns]), _union([each.operand_ops for each in patterns])
    return Pattern(bind, _names(patterns), ops, operand_ops, is_scalar=any(each.is_scalar for each in patterns))


def plus(a: Operand, b: Operand) -> Pattern:
    """Like `a + b`, but a BiasAdd along the last axis counts too."""
    bias_add = op.BiasAdd
    return either(op(*ADD_OPS)(a, b), bias_add(a, b, data_format="NHWC"), bias_add(b, a, data_format="NHWC"))


def near(number: float) -> Pattern:
    """A scalar that is `number` but for rounding to its own type, or to 32 bits."""

    def is_near(value: Value) -> bool:
        given = filling(value) if value.dtype is not None and value.dtype.is_float else None
        tolerance = _TOLERANCES.get(value.dtype or dtypes.float32, _FLOAT32_TOLERANCE)
        return given is not None and math.isclose(given, number, rel_tol=tolerance)

    return _passing(is_near, is_scalar=True)


def _union(sets: Sequence[Names | None]) -> Names | None:
    return None if None in sets else frozenset(name for each in sets for name in each or ())


def _names(patterns: Sequence[Pattern]) -> Names:
    return frozenset(name for each in patterns for name in each.names)


def _extended(partial: Sequence[Captures], pattern: Pattern, value: Value) -> Sequence[Captures]:
    if len(partial) == 1:
        return pattern.bind(value, partial[0])
    return [more for each in partial for more in pattern.bind(value, each)]


def _as_pattern(operand: Operand) -> Pattern:
    if isinstance(operand, Pattern):
        return operand
    return _passing(lambda value: filling(value) == operand, is_scalar=True)


def _passing(test: Callable[[Value], object], *, is_scalar: bool = False) -> Pattern:
    return Pattern(lambda value, found: (found,) if test(value) else (), is_scalar=is_scalar)


def capture(name: str, read: Callable[[Value], Any], *, is_scalar: bool = False) -> Pattern:
    """Matches a value for which `read` gives anything but None, and the same wherever the name recurs."""

    def bind(value: Value, found: Captures) -> Sequence[Captures]:
        if (new := read(value)) is None:
            return ()
        if (old := found.get(name)) is None:
            return ({**found, name: new},)
        return (found,) if old is new or (not isinstance(new, Value | Node) and np.array_equal(old, new)) else ()

    return Pattern(bind, frozenset({name}), is_scalar=is_scalar)


def _operation(ops: Names, given: Sequence[Operand | EllipsisType], port: int, attrs: Captures) -> Pattern:
    operands = [_as_pattern(each) for each in given if each is not ...]
    count, is_open = len(operands), ... in given
    strictest_first = sorted(enumerate(operands), key=lambda step: (step[1].ops is None, not step[1].is_scalar))
    scalars = [index for index, each in enumerate(operands) if each.is_scalar]
    main = next((index for index, each in enumerate(operands) if not each.is_scalar), 0)

    def bind_operands(inputs: Sequence[Value], found: Captures) -> Sequence[Captures]:
        partial: Sequence[Captures] = (found,)
        for index, operand in strictest_first:
            value = inputs[index]
            if operand.ops is not None and value.node.op not in operand.ops:
                return ()
            if not (partial := _extended(partial, operand, value)):
                return ()
        return partial if not scalars or keeps_shape(inputs[main], *[inputs[index] for index in scalars]) else ()

    def bind(value: Value, found: Captures) -> Sequence[Captures]:
        node, inputs = value.node, value.node.inputs
        if node.op not in ops or value.port != port or not value.produced_by(node.op):
            return ()
        if len(inputs) != count and not (is_open and len(inputs) > count):
            return ()
        if attrs and any(node.attr(name) != wanted for name, wanted in attrs.items()):
            return ()
        if not operands:
            return (found,)
        if node.op in _COMMUTATIVE_OPS and inputs[0] is not inputs[1] and value.dtype is not dtypes.string:
            return [*bind_operands(inputs, found), *bind_operands(inputs[::-1], found)]
        return bind_operands(inputs, found)

    return Pattern(bind, _names(operands), ops, strictest_first[0][1].ops if operands else None)


class _Ops:
    def __call__(self, *ops: str) -> Callable[..., Pattern]:
        return lambda *operands, port=0, **attrs: _operation(frozenset(ops), operands, port, attrs)

    def __getattr__(self, name: str) -> Callable[..., Pattern]:
        return self(name)


class _Captures:
    def __init__(self, read: Callable[[Value], Any], *, is_scalar: bool = False) -> None:
        self._read, self._is_scalar = read, is_scalar

    def __getattr__(self, name: str) -> Pattern:
        return capture(name, self._read, is_scalar=self._is_scalar)


op = _Ops()
var = _Captures(lambda value: value)
scalar = _Captures(filling, is_scalar=True)
array = _Captures(small_const)
