"""How far two tensors differ, and whether agreeing with one shows anything."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from tftrim.core.tensors import Array, DType, Tensor, dtypes
from tftrim.ir import Module

Status = Literal["same", "approximate", "different", "unproven"]

_TOLERANCES = {
    dtypes.float64: 1e-9,
    dtypes.complex128: 1e-9,
    dtypes.float32: 1e-4,
    dtypes.complex64: 1e-4,
    dtypes.float16: 4e-3,
    dtypes.bfloat16: 3e-2,
}
_STORING_OPS = frozenset({"Const", "Identity", "ReadVariableOp"})


class Output(NamedTuple):
    """The verdict on one output. For integers, booleans and strings, `relative_error` is the share that differs."""

    signature: str
    name: str
    status: Status
    calls: int = 0
    absolute_error: float | None = None
    relative_error: float | None = None
    tolerance: float | None = None
    remark: str = ""
    worst_call: int | None = None


class Difference(NamedTuple):
    absolute: float | None
    relative: float
    remark: str = ""


def default_tolerance(module: Module) -> float:
    """Rounding is that of the coarsest type in which the model computes, whatever the type of its outputs."""
    graphs = (module.graph, *module.library.reachable(module.graph.nodes).values())
    used = {v.dtype for graph in graphs for n in graph.nodes if n.op not in _STORING_OPS for v in n.outputs}
    return max((tolerance for dtype, tolerance in _TOLERANCES.items() if dtype in used), default=0.0)


def is_inexact(dtype: DType) -> bool:
    return dtype.is_float or dtype.is_complex


def describe_mismatch(expected: Tensor, actual: Tensor) -> str | None:
    """Why the two cannot be compared element by element."""
    is_widened = expected.dtype in (dtypes.float16, dtypes.bfloat16) and actual.dtype is dtypes.float32
    is_alike = (expected.dtype is actual.dtype or is_widened) and expected.shape == actual.shape
    return None if is_alike else f"is {actual!r} instead of {expected!r}"


def has_same_bits(expected: Tensor, actual: Tensor) -> bool:
    """All NaNs are alike."""
    if difference(expected, actual).relative > 0:
        return False
    wanted, got = (widened(tensor) for tensor in (expected, actual)) if expected.dtype.is_float else (0.0, 0.0)
    return bool(np.all((np.signbit(wanted) == np.signbit(got)) | np.isnan(wanted)))


def widened(tensor: Tensor) -> Array:
    return tensor.array().astype(np.complex128 if tensor.dtype.is_complex else np.float64)


def difference(expected: Tensor, actual: Tensor) -> Difference:
    """The largest error."""
    if mismatch := describe_mismatch(expected, actual):
        return Difference(None, math.inf, mismatch)
    if not is_inexact(expected.dtype):
        count = int(np.count_nonzero(expected.array() != actual.array()))
        return Difference(
            None, count / max(expected.size, 1), f"{count} of {expected.size} elements differ" * (count > 0)
        )
    wanted, got = widened(expected), widened(actual)
    finite = np.isfinite(wanted) & np.isfinite(got)
    if not np.array_equal(wanted[~finite], got[~finite], equal_nan=True):
        return Difference(math.inf, math.inf, "NaN or infinity lie elsewhere")
    if not finite.any():
        return Difference(0.0, 0.0)
    with np.errstate(over="ignore", invalid="ignore"):
        errors, magnitudes = np.abs(wanted[finite] - got[finite]), np.abs(wanted[finite])
        relative = np.nan_to_num(errors / (magnitudes + _typical(magnitudes)), nan=math.inf)
    return Difference(float(errors.max()), float(relative.max()))


def _typical(magnitudes: Array) -> float:
    """The size against which an element near zero is judged. Huge values, as of masks, must not hide the rest."""
    nonzero = magnitudes[magnitudes > 0]
    if not nonzero.size:
        return 1.0
    return float(min(np.hypot.reduce(nonzero) / math.sqrt(nonzero.size), max(1.0, 4 * np.quantile(nonzero, 0.25))))


def is_all_nan(tensor: Tensor) -> bool:
    return is_inexact(tensor.dtype) and tensor.size > 0 and not np.isfinite(tensor.array()).any()


def why_uninformative(answers: Sequence[Tensor], *, should_vary: bool) -> str | None:
    """Why agreeing with these answers of the original would prove nothing."""
    filled = [tensor for tensor in answers if tensor.size]
    finite = [tensor.array() for tensor in filled if not is_all_nan(tensor)]
    if should_vary and not finite:
        return "the original gives only NaN or infinity" if filled else "the original gives only empty tensors"
    if should_vary and _is_constant(finite):
        return "the original gives a constant on these inputs"
    return None


def _is_constant(arrays: Sequence[Array]) -> bool:
    """All elements are equal, or all examples of all batches."""
    elements = np.concatenate([array.reshape(-1) for array in arrays])
    if elements.size > 1 and (elements == elements[0]).all():
        return True
    examples = [example for array in arrays for example in (array if array.ndim > 1 else [array])]
    return len(examples) > 1 and (_all_equal(examples) or (len(arrays) > 1 and _all_equal(arrays)))


def _all_equal(arrays: Iterable[Array]) -> bool:
    first, *rest = arrays
    return all(np.array_equal(first, other) for other in rest)
