"""Bounds on the numbers in a layer, as far as weights, normalizations and limits on the inputs prove them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tftrim.core.dims import Dim
from tftrim.core.tensors import Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.ir.traversal import ancestors
from tftrim.rewrite.operands import ADD_OPS, is_float
from tftrim.semantics import axes_of, moved_inputs
from tftrim.views.linear import PRODUCTS, peak_of
from tftrim.views.row_norms import along_result, normalized_norm, vector_norms

_GATHERS = ("Gather", "GatherV2", "GatherNd")
_REDUCTIONS = ("Sum", "Mean", "Max", "Min")
_SLACK = 1.01
"""For rounding."""
_ANY_SIZE = 2.0**63
_LARGEST = {dtypes.float16: 65504.0, dtypes.bfloat16: 3.38e38, dtypes.float32: float(np.finfo(np.float32).max)}
_TINY = 1e-37
"""A divisor that is any smaller may be flushed to 0."""


class Span(NamedTuple):
    low: float
    high: float

    @classmethod
    def around_zero(cls, peak: float) -> Span:
        return cls(-peak, peak)

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


_UNKNOWN, _UNIT = Span.around_zero(math.inf), Span(0, 1)


def _sum(*terms: Span) -> Span:
    return Span(sum(each.low for each in terms), sum(each.high for each in terms))


def _union(*parts: Span) -> Span:
    return Span(min(each.low for each in parts), max(each.high for each in parts))


def _product(a: Span, b: Span) -> Span:
    corners = [x * y for x in a for y in b]
    return _UNKNOWN if any(map(math.isnan, corners)) else Span(min(corners), max(corners))


def _inverse(x: Span) -> Span:
    return Span(1 / x.high, 1 / x.low) if x.low > _TINY or x.high < -_TINY else _UNKNOWN


def _root(x: Span) -> Span:
    return Span(math.sqrt(x.low), math.sqrt(x.high)) if x.low >= 0 else _UNKNOWN


def _power(x: Span, exponent: Span) -> Span:
    return Span.around_zero(x.peak**exponent.low) if exponent in ((2, 2), (3, 3)) else _UNKNOWN


_RANGES = {
    **dict.fromkeys(("Softmax", "Sigmoid", "OnesLike", "ZerosLike"), _UNIT),
    **dict.fromkeys(("Tanh", "Erf", "Sin", "Cos", "Sign"), Span(-1, 1)),
    "Erfc": Span(0, 2),
    "Relu6": Span(0, 6),
}
_FORMULAS: dict[str, Callable[..., Span]] = {
    **dict.fromkeys((*ADD_OPS, "AddN", "BiasAdd"), _sum),
    **dict.fromkeys(("Maximum", "Minimum"), _union),
    **dict.fromkeys(("Select", "SelectV2"), lambda condition, a, b: _union(a, b)),
    **dict.fromkeys(("Identity", "StopGradient", "Cast"), lambda x: x),
    **dict.fromkeys(("Elu", "Selu", "Softplus"), lambda x: Span.around_zero(2 * x.peak + 2)),
    **dict.fromkeys(("Relu", "Abs"), lambda x: Span(0, x.peak)),
    **dict.fromkeys(("Div", "RealDiv"), lambda a, b: _product(a, _inverse(b))),
    "Sub": lambda a, b: Span(a.low - b.high, a.high - b.low),
    "Neg": lambda x: Span(-x.high, -x.low),
    "Fill": lambda sizes, x: x,
    "Mul": _product,
    "Pow": _power,
    "Square": lambda x: Span(0, x.peak**2),
    "SquaredDifference": lambda a, b: Span(0, (a.peak + b.peak) ** 2),
    "Sqrt": _root,
    "Rsqrt": lambda x: _inverse(_root(x)) if x.low > _TINY else _UNKNOWN,
    "Reciprocal": _inverse,
}


class Magnitudes:
    """What it says holds for the requests whose inputs stay within their `limits`."""

    def __init__(self, limits: Mapping[Value, Span] | None = None) -> None:
        self._limits = limits or {}
        self._spans: dict[Value, Span] = {}

    @property
    def used_limits(self) -> dict[Value, Span]:
        """Those on which the answers so far rest."""
        return {value: span for value, span in self._limits.items() if value in self._spans}

    def largest(self, value: Value) -> float:
        """No element but a NaN exceeds it. Infinite if nothing is known."""
        return self._span(value).peak * _SLACK

    def are_finite(self, values: Iterable[Value]) -> bool:
        """Whether no infinity or NaN can arise in them, nor on the way to them."""
        floats = dict.fromkeys(values)

        def sources(node: Node) -> list[Node]:
            found = [each for each in node.inputs if is_float(each)]
            floats.update(dict.fromkeys(found))
            return [each.node for each in found if each.tensor is None and each not in self._limits]

        ancestors([value.node for value in floats], sources)
        return all(self._span(value).peak < math.inf for value in floats)

    def _span(self, value: Value) -> Span:
        pending, opened = [value], set[Value]()
        while pending:
            if (last := pending[-1]) in self._spans:
                pending.pop()
            elif last in opened:
                self._spans[last] = _held_by(last, self._derived(last))
            elif (given := self._given(last)) is not None:
                self._spans[last] = given
            else:
                opened.add(last)
                pending += [each for each in _operands(last.node) if each not in opened]
        return self._spans[value]

    def _given(self, value: Value) -> Span | None:
        """What needs no look at the operands."""
        node = value.node
        if value in self._limits:
            return self._limits[value]
        if value.tensor is not None and is_float(value):
            return _held_by(value, _span_of(value.tensor))
        if not is_float(value):
            if value.produced_by(node.op) and len(moved_inputs(node)) == 1 and not _is_small(value):
                return None
            return _UNKNOWN if value.bounds is None else Span(value.bounds.low, value.bounds.high)
        if not value.produced_by(node.op) or not node.operator.is_understood:
            return _UNKNOWN
        norm = normalized_norm(value)
        return _RANGES.get(node.op) if norm is None else Span.around_zero(norm)

    def _derived(self, value: Value) -> Span:
        node, operands = value.node, [self._spans.get(each, _UNKNOWN) for each in _operands(value.node)]
        if moved_inputs(node) or node.op in _GATHERS:
            return _union(*operands, Span(0, 0)) if "Pad" in node.op or node.op in _GATHERS else _union(*operands)
        if node.op in PRODUCTS:
            return Span.around_zero(self._product_peak(node, operands))
        if node.op in _REDUCTIONS:
            count = _count(_summed_sizes(node, 0))
            total = _held_by(value, _product(operands[0], Span(1, count)))
            if node.op == "Sum":
                return _union(total, Span(0, 0))
            return operands[0] if 0 < count < _ANY_SIZE and total.peak < math.inf else _UNKNOWN
        with suppress(ArithmeticError):
            return _FORMULAS[node.op](*operands) if operands else _UNKNOWN
        return _UNKNOWN

    def _product_peak(self, node: Node, operands: list[Span]) -> float:
        axes = axes_of(node)
        if axes is None or len(operands) != 2 or None in axes.inputs:
            return math.inf
        runs = [run or () for run in axes.inputs]
        summed = [[axis for axis, to in enumerate(run) if to is None] for run in runs]
        peaks = operands[0].peak * operands[1].peak
        if node.op == "Einsum" and not (len(summed[0]) == len(summed[1]) == 1 and _sums_one_label(node)):
            return peaks * _count(_summed_sizes(node, 0)) * _count(_summed_sizes(node, 1))
        if any(_is_softmax(x) and axis == [len(run) - 1] for x, axis, run in zip(node.inputs, summed, runs)):
            return peaks  # its weights add up to 1
        plain = peaks * min(_count(_summed_sizes(node, port)) for port in (0, 1))
        has_diagonal = any(len(set(run)) < len(run) for run in runs)
        if has_diagonal or not plain < math.inf or any(each.tensor is not None for each in node.inputs):
            return plain
        a, b = (
            along_result(vector_norms(x, axis, self.largest), run, node.output.shape.rank or 0)
            for x, (axis,), run in zip(node.inputs, summed, runs)
        )
        return min(plain, float(np.max(a * b)))


def _operands(node: Node) -> list[Value]:
    if node.op in (*_GATHERS, *_REDUCTIONS):
        return node.inputs[:1]
    if moved := moved_inputs(node):
        return [*moved, *node.inputs[2:]] if node.op == "PadV2" else moved
    return node.inputs if node.op in _FORMULAS or node.op in PRODUCTS else []


def _is_small(value: Value) -> bool:
    return value.bounds is not None and value.bounds.low >= 0 and value.bounds.high <= 1


def _held_by(value: Value, span: Span) -> Span:
    """Unknown if the value's type may overflow."""
    largest = _LARGEST.get(value.dtype, 1e300) if value.dtype else 0
    return span if -largest <= span.low <= span.high <= largest else _UNKNOWN


def _span_of(tensor: Tensor) -> Span:
    if not tensor.is_readable:
        return _UNKNOWN
    if not tensor.size or tensor.uniform is not None:
        return Span(float(tensor.uniform), float(tensor.uniform)) if tensor.size else Span(0, 0)
    return Span.around_zero(peak_of(tensor))


def _is_softmax(weights: Value) -> bool:
    """Or one times a mask, whose peak is then that of the product."""
    factors = weights.node.inputs if weights.produced_by("Mul") else [weights]
    return any(each.produced_by("Softmax") and each.shape[-1:] == weights.shape[-1:] for each in factors)


def _sums_one_label(einsum: Node) -> bool:
    given, _, kept = str(einsum.attr("equation")).partition("->")
    return len(set(given) - set(kept) - {",", "."}) == 1


def _summed_sizes(node: Node, port: int) -> list[Dim | None]:
    axes, shape = axes_of(node), node.inputs[port].shape
    if axes is None or (run := axes.inputs[port]) is None:
        return [None]
    return [size for size, to in zip(shape, run) if to is None or to in axes.mixed]


def _count(sizes: list[Dim | None]) -> float:
    return math.prod(size if isinstance(size, int) else _ANY_SIZE for size in sizes)
