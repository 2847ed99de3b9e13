"""Kernels of the elementwise ops, by the rules of TensorFlow's CPU kernels."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tftrim.core.tensors import Array
from tftrim.semantics.registry import kernel
from tftrim.semantics.view import OpView

Formula = Callable[..., Any]


def is_integral(array: Array) -> bool:
    return array.dtype.kind in "iu"


def widened(array: Array) -> Array:
    """TensorFlow computes a 16-bit float as a float32, and rounds the result."""
    return array.astype(np.float32) if array.itemsize == 2 and not is_integral(array) else array


def _unless_integer_division_fails(formula: Formula) -> Formula:
    def divide(a: Array, b: Array) -> Any:
        if is_integral(a) and not b.all():
            return None
        overflows = a.dtype.kind == "i" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any()
        return None if overflows else formula(a, b)

    return divide


def _divide(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if is_integral(a) else a / b


def _floor_modulo(a: Array, b: Array) -> Any:
    """Unlike NumPy's, a zero keeps the sign of the dividend."""
    remainder = np.fmod(a, b)
    return np.where((remainder != 0) & ((remainder < 0) != (b < 0)), remainder + b, remainder)


def _extremum(choose: Formula) -> Formula:
    """Which of 0.0 and -0.0 wins depends on the code path."""

    def extremum(a: Array, b: Array) -> Any:
        is_tied = not is_integral(a) and ((a == b) & (np.signbit(a) != np.signbit(b))).any()
        return None if is_tied else choose(a, b)

    return extremum


def _clip(x: Array, low: Array, high: Array) -> Any:
    """The kernel's variants disagree on NaN, on crossed limits and on the sign of zero."""
    if any(limit.shape not in ((), x.shape) for limit in (low, high)) or not ((low <= high) & (x == x)).all():
        return None
    capped = _extremum(np.minimum)(x, high)
    return None if capped is None else _extremum(np.maximum)(capped, low)


def _shift(move: Formula) -> Formula:
    return lambda a, b: move(a, np.clip(b, 0, 8 * a.itemsize - 1).astype(a.dtype))


def _complex(real: Array, imaginary: Array) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imaginary
    return result


def _on_floats(formula: Formula) -> Formula:
    return lambda *arrays: None if is_integral(arrays[0]) else formula(*map(widened, arrays))


def _rounding(formula: Formula) -> Formula:
    return lambda x: x if is_integral(x) else formula(x)


def _each(function: Callable[[float], float]) -> Formula:
    return lambda x: np.array([function(item) for item in x.ravel().tolist()]).reshape(x.shape)


_FOR_ALL_TYPES: dict[str, Formula] = {
    "Add": np.add,
    "AddV2": np.add,
    "AddN": lambda *terms: reduce(np.add, terms),
    "Sub": np.subtract,
    "Neg": np.negative,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Conj": np.conj,
    "Real": np.real,
    "Imag": np.imag,
}

_FOR_FINITE_COMPLEX: dict[str, Formula] = {"Mul": np.multiply, "Square": lambda x: x * x, "ComplexAbs": np.abs}

_DIVISIONS: dict[str, Formula] = {
    "Div": _divide,
    "RealDiv": _on_floats(np.divide),
    "TruncateDiv": lambda a, b: _rounding(np.trunc)(_divide(a, b)),
    "FloorDiv": lambda a, b: a // b if is_integral(a) else np.floor(a / b),
    "Mod": np.fmod,
    "TruncateMod": np.fmod,
    "FloorMod": _floor_modulo,
}

_TRANSCENDENTAL: dict[str, Formula] = {
    "Reciprocal": np.reciprocal,
    "Inv": np.reciprocal,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x.astype(np.float64))),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Atan2": np.arctan2,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Erf": _each(math.erf),
    "Erfc": _each(math.erfc),
}

_FOR_REAL_TYPES: dict[str, Formula] = {
    **{name: _unless_integer_division_fails(formula) for name, formula in _DIVISIONS.items()},
    **{name: _on_floats(formula) for name, formula in _TRANSCENDENTAL.items()},
    "Abs": np.abs,
    "Sign": np.sign,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": _rounding(np.rint),
    "Rint": np.rint,
    "IsNan": np.isnan,
    "IsInf": np.isinf,
    "IsFinite": np.isfinite,
    "Pow": lambda a, b: np.power(widened(a), widened(b)),
    "SquaredDifference": lambda a, b: np.square(a - b),
    "DivNoNan": lambda a, b: np.where(b == 0, np.zeros_like(a), a / b),
    "MulNoNan": lambda a, b: np.where(b == 0, np.zeros_like(a), a * b),
    "Maximum": _extremum(np.maximum),
    "Minimum": _extremum(np.minimum),
    "ClipByValue": _clip,
    "Complex": _complex,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "LogicalNot": np.logical_not,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "Invert": np.invert,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "LeftShift": _shift(np.left_shift),
    "RightShift": _shift(np.right_shift),
}


@kernel(*_FOR_ALL_TYPES)
def on_all_types(op: OpView, *operands: Array) -> Any:
    return _FOR_ALL_TYPES[op.name](*operands)


@kernel(*_FOR_FINITE_COMPLEX)
def on_finite_complex(op: OpView, *operands: Array) -> Any:
    """Libraries differ in what a product with a complex infinity is."""
    result = _FOR_FINITE_COMPLEX[op.name](*operands)
    return None if op.dtype().is_complex and not np.isfinite(result).all() else result


@kernel(*_FOR_REAL_TYPES)
def on_real_types(op: OpView, *operands: Array) -> Any:
    return None if op.dtype().is_complex else _FOR_REAL_TYPES[op.name](*operands)


@kernel("Select", "SelectV2", is_arithmetic=False)
def select(op: OpView, condition: Array, then: Array, otherwise: Array) -> Array:
    return np.where(aligned_condition(op, condition, then), then, otherwise)


def aligned_condition(op: OpView, condition: Array, choice: Array) -> Array:
    """The condition in a shape that broadcasts: that of Select lines up with the leading axis."""
    return (
        condition.reshape(condition.shape + (1,) * (choice.ndim - condition.ndim)) if op.name == "Select" else condition
    )
