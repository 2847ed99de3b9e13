"""Dropout in each of its spellings. It needs no facts, so the graph may be as it was read."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tftrim.ir import Node, Value
from tftrim.ir.node import ENTER_OPS, SWITCH_OPS
from tftrim.rewrite.operands import ADD_OPS, DIV_OPS

UNIFORM_OPS = ("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2", "StatefulUniform")
"""They draw from 0 up to, but without, 1."""
NORMAL_OPS = ("RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2", "StatefulStandardNormalV2")
_NOISE_LAYER = re.compile(r"gaussian_(noise|dropout)")
_COPYING_OPS = (*SWITCH_OPS, *ENTER_OPS, "Identity", "Cast", "StopGradient")
_MAX_DEPTH = 8


class Dropout(NamedTuple):
    """`result` is `x` with noise from `draw` that leaves its mean alone."""

    result: Value
    x: Value
    draw: Node


class _Mask(NamedTuple):
    draw: Node
    keep: float
    """The chance that an element stays."""


def dropout_of(node: Node) -> Dropout | None:
    if node.op not in ("Mul", "Select", "SelectV2", *DIV_OPS, *ADD_OPS) or not node.operator.is_understood:
        return None
    found = None if node.output.is_fed else next(_Reader().spellings(node), None)
    return found and Dropout(node.output, *found)


def _copied(value: Value) -> Value:
    for _ in range(_MAX_DEPTH):
        if (node := value.produced_by(*_COPYING_OPS)) and node.inputs:
            value = node.inputs[0]
    return value


def _operands(value: Value, *ops: str) -> list[tuple[Value, Value]]:
    """In each order that means the same."""
    node = value.produced_by(*ops)
    if node is None or len(node.inputs) != 2:
        return []
    a, b = node.inputs
    return [(a, b), (b, a)] if node.op in ("Mul", *ADD_OPS) else [(a, b)]


class _Reader:
    def __init__(self) -> None:
        self._stand_ins: dict[Value, float] = {}

    def spellings(self, node: Node) -> Iterator[tuple[Value, Node]]:
        result = node.output
        if node.op.startswith("Select") and len(node.inputs) == 3:
            chosen, scaled, other = node.inputs
            is_zero = self._number(other) == 0 or other.node.op == "ZerosLike"
            if is_zero and (mask := self._mask(chosen)):
                yield from ((x, mask.draw) for x in self._unscaled(scaled, mask))
        for a, b in _operands(result, "Mul"):
            if mask := self._mask(b):  # (x / keep) * mask
                yield from ((x, mask.draw) for x in self._unscaled(a, mask))
            for flags, _ in _operands(b, "Mul", *DIV_OPS):  # x * (mask / keep)
                if (mask := self._mask(flags)) and flags in self._unscaled(b, mask):
                    yield a, mask.draw
        for masked, _ in _operands(result, "Mul", *DIV_OPS):  # (x * mask) / keep
            for x, flags in _operands(masked, "Mul"):
                if (mask := self._mask(flags)) and masked in self._unscaled(result, mask):
                    yield x, mask.draw
        for x, noise in _operands(result, "Mul", *ADD_OPS) if _NOISE_LAYER.search(node.name) else ():
            draw, _, mean = self._draw(noise, NORMAL_OPS) or (None, 0, 0)
            if draw and x.node.op != "Const" and mean == (node.op == "Mul") and noise.node.op in ADD_OPS:
                yield x, draw

    def _unscaled(self, value: Value, mask: _Mask) -> list[Value]:
        """The x of x / keep."""
        divided = [x for x, by in _operands(value, *DIV_OPS) if _is_near(self._number(by), mask.keep)]
        return divided + [x for x, by in _operands(value, "Mul") if _is_near(self._number(by) * mask.keep, 1)]

    def _mask(self, value: Value) -> _Mask | None:
        value = _copied(value)
        if (floor := value.produced_by("Floor")) and floor.inputs:
            tests = [(*pair, True) for pair in _operands(floor.inputs[0], *ADD_OPS)]
        else:
            tests = [(*pair, True) for pair in _operands(value, "Less", "LessEqual")]
            tests += [(*pair, False) for pair in _operands(value, "Greater", "GreaterEqual")]
        for drawn, limit, is_keep in tests:
            if (found := self._draw(drawn, UNIFORM_OPS)) and found[1:] == (1, 0):
                return _Mask(found[0], self._number(limit) if is_keep else 1 - self._number(limit))
        return None

    def _draw(self, value: Value, ops: tuple[str, ...]) -> tuple[Node, float, float] | None:
        """The node, scale and offset of draw * scale + offset."""
        for scaled, offset in [(value, None), *_operands(value, *ADD_OPS)]:
            for drawn, scale in [(scaled, None), *_operands(scaled, "Mul")]:
                if node := drawn.produced_by(*ops):
                    return node, self._number(scale) if scale else 1, self._number(offset) if offset else 0
        return None

    def _number(self, value: Value, depth: int = 0) -> float:
        """A rate that is fed or computed gets an arbitrary value of its own, by which two formulas can be compared."""
        value = _copied(value)
        tensor = None if value.is_fed else value.node.tensor
        if tensor is not None and tensor.is_readable and tensor.dtype.is_float and tensor.uniform is not None:
            return float(tensor.uniform)
        for pair in _operands(value, "Sub", *DIV_OPS) if depth < 3 else ():
            a, b = (self._number(each, depth + 1) for each in pair)
            return a - b if value.node.op == "Sub" else a / b if b else math.nan
        return self._stand_ins.setdefault(value, 1 / (math.pi + len(self._stand_ins)))


def _is_near(a: float, b: float) -> bool:
    """As far as bfloat16 can tell."""
    return math.isclose(a, b, rel_tol=2**-6)
