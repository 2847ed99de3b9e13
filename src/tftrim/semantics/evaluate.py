"""Run an op's NumPy kernel on constants."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tftrim.core.dims import ShapeError
from tftrim.core.tensors import Array, ArrayTensor, DType, Tensor, dtypes
from tftrim.ir import Fact, Node
from tftrim.semantics.elementwise import EXACT_UNARY_OPS
from tftrim.semantics.registry import SEMANTICS
from tftrim.semantics.view import OpView

MAX_STRING_BYTES = 1 << 16
"""A shape does not bound the length of strings, which each StringJoin of a chain can double."""

_EXTREMA = frozenset({"Maximum", "Minimum", "Max", "Min", "ClipByValue", "Relu", "Relu6"})
"""Which of 0 and -0 they take differs between TensorFlow's vector code and its scalar code."""
_EXACT_OPS = frozenset(
    {*EXACT_UNARY_OPS, "Add", "AddV2", "Sub", "BiasAdd", "BiasAddV1", "Cast", "Complex", "Range", "Unique"}
    | {"Mod", "FloorMod", "TruncateMod"}
) - {"Square"}
_ROUNDED_ONCE_OPS = frozenset({"Mul", "MulNoNan", "Square", "Div", "RealDiv", "DivNoNan", "FloorDiv", "TruncateDiv"})
"""On real numbers, IEEE 754 fixes their results."""
_SUMMING_OPS = frozenset({"Sum", "Prod", "Cumsum", "AddN", "MatMul", "ScatterNd", "UnsortedSegmentSum"})


def evaluate(node: Node, inputs: Sequence[Tensor], *, may_round: bool = False) -> list[Tensor] | None:
    """The node's outputs, or None if there is no kernel or the result might not be TensorFlow's.

    With `may_round`, floats may differ from TensorFlow's in their last bits, as a Log or a long sum does.
    The caller has checked, by the shape function, that the inputs suit the op and that the outputs are not huge.
    """
    semantics = SEMANTICS.get(node.op)
    if semantics is None or semantics.kernel is None:
        return None
    if _string_bytes(inputs) > MAX_STRING_BYTES:
        return None
    operands = [tensor.array() for tensor in inputs]
    if semantics.is_arithmetic and not all(map(_is_plain, operands, [tensor.dtype for tensor in inputs])):
        return None
    op = OpView(node, [Fact.of(tensor) for tensor in inputs])
    types = [op.output_dtype(port) for port in range(op.output_count)]
    if not all(dtype.has_values for dtype in types):
        return None
    try:
        with np.errstate(all="ignore"):
            results = semantics.kernel(op, *operands)
            if results is None:
                return None
            results = results if isinstance(results, list) else [results]
            arrays = [np.asarray(result, dtype.numpy) for result, dtype in zip(results, types, strict=True)]
    except (ArithmeticError, IndexError, ValueError, ShapeError):  # TensorFlow would fail too, if the node ever ran
        return None
    if semantics.is_arithmetic and not all(map(_is_plain, arrays, types)):
        return None
    has_floats = any(dtype.is_float or dtype.is_complex for dtype in types)
    if semantics.is_arithmetic and has_floats and not may_round and not _has_one_answer(node.op, operands, arrays):
        return None
    return [ArrayTensor(array, dtype) for array, dtype in zip(arrays, types)]


def _has_one_answer(op: str, operands: Sequence[Array], results: Sequence[Array]) -> bool:
    """Whether every sound implementation gives these very floats."""
    is_complex = any(array.dtype.kind == "c" for array in operands)
    if op in _EXTREMA:
        return not any((np.signbit(array) & (array == 0)).any() for array in operands)
    if op in _EXACT_OPS or (op in _ROUNDED_ONCE_OPS and not is_complex):
        return True
    is_scalar = results[0].size == 1  # vector code only approximates roots and powers
    if is_complex or (op == "Sqrt" and is_scalar):
        return not is_complex
    return (op in _SUMMING_OPS or (op == "Pow" and is_scalar)) and all(map(_is_small_and_whole, (*operands, *results)))


def _is_small_and_whole(array: Array) -> bool:
    """Sums and products of such numbers are exact, in any order."""
    wide = np.abs(array.astype(np.float64))
    return array.itemsize >= 4 and bool((wide == np.floor(wide)).all() and wide.sum() <= 1 << 12)


def _string_bytes(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors if tensor.dtype is dtypes.string)


def _is_plain(array: Array, dtype: DType) -> bool:
    """Whether NumPy computes with these values as TensorFlow does, which flushes denormals to zero."""
    if dtype.is_complex:
        return not _has_denormal(array.real) and not _has_denormal(array.imag)
    if dtype.is_float:
        return dtype is dtypes.float16 or not _has_denormal(array)  # A half is computed as a normal float32.
    return dtype.is_integer or dtype in (dtypes.bool_, dtypes.string)


def _has_denormal(array: Array) -> bool:
    smallest_normal = 2.0**-1022 if array.itemsize == 8 else 2.0**-126
    if array.size == 1:
        return 0 < abs(float(array.item())) < smallest_normal
    with np.errstate(invalid="ignore"):
        return bool(((np.abs(array) < smallest_normal) & (array != 0)).any())
