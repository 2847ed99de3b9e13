"""GELU, by Erf, Erfc or Tanh, with its factors in any order."""

from __future__ import annotations

import math
from typing import NamedTuple

from tftrim.ir import Value
from tftrim.rewrite.pattern import Pattern, near, op, var

x = var.x

ERF_SCALE = math.sqrt(0.5)
TANH_SCALE = math.sqrt(2 / math.pi)
CUBE_SCALE = 0.044715


class Gelu(NamedTuple):
    x: Value
    curve: str
    """Erf or Erfc for the function itself, and Tanh for its usual approximation."""


def _times(operand: Pattern, number: float) -> Pattern:
    return operand * near(number) | operand / near(1 / number)


_SQUARE = op.Square(x) | x * x | op.Pow(x, 2)
_CUBIC = x + (_times(op.Pow(x, 3) | _SQUARE * x, CUBE_SCALE) | _times(x, CUBE_SCALE) * _SQUARE)
_FACTORED_CUBIC = _times(x, TANH_SCALE) * (1 + (_times(_SQUARE, CUBE_SCALE) | _times(x, CUBE_SCALE) * x))
_ERF = op.Erf(_times(x, ERF_SCALE))
_ERFC = op.Erfc(_times(-x, ERF_SCALE) | _times(x, -ERF_SCALE) | -_times(x, ERF_SCALE))
_TANH = op.Tanh(_times(_CUBIC, TANH_SCALE) | _FACTORED_CUBIC)
_GATE = 1 + (_ERF | _TANH).named("curve") | _ERFC.named("curve")
GELU = _times(x, 0.5) * _GATE | _times(_GATE, 0.5) * x | _times(x * _GATE, 0.5)


def gelu_of(value: Value) -> Gelu | None:
    found = GELU.match(value)
    return None if found is None else Gelu(found.x, found.curve.op)
