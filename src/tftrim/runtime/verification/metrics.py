"""The error of one output over all calls, by each of the measures that a user may choose."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from tftrim.core.tensors import Array, Tensor
from tftrim.runtime.verification.comparison import Difference, difference, is_inexact, widened

Metric: TypeAlias = Literal["max", "norm", "cosine", "top1"]
Both: TypeAlias = tuple[Tensor, Tensor]
"""What the original and the other model answered to one call."""

_Arrays: TypeAlias = Sequence[tuple[Array, Array]]


def measure(metric: Metric, answers: Sequence[Both]) -> Difference:
    """`relative` is the error, which for a similarity is what it lacks of 1."""
    gaps = [difference(*both) for both in answers]
    absolute = max((gap.absolute for gap in gaps if gap.absolute is not None), default=None)
    worst = max(gaps, key=lambda gap: gap.relative)._replace(absolute=absolute)
    if metric == "max" or worst.relative in (0, math.inf):
        return worst
    if not is_inexact(answers[0][0].dtype):
        sizes = [expected.size for expected, _ in answers]
        count = round(sum(gap.relative * size for gap, size in zip(gaps, sizes)))
        return Difference(None, count / sum(sizes), f"{count} of {sum(sizes)} elements differ")
    arrays = [(widened(expected), widened(actual)) for expected, actual in answers if expected.size]
    has_rows = all(expected.ndim > 0 and expected.shape[-1] > 1 for expected, _ in arrays)
    with np.errstate(all="ignore"):
        return Difference(absolute, float(_ERRORS[metric if has_rows else "norm"](arrays)))


def _norm_error(arrays: _Arrays) -> float:
    """Of the worst call. An answer that happens to lie near zero is judged against the size of the usual one."""
    sizes = [_root_mean_square(expected) for expected, _ in arrays]
    usual = float(np.median(sizes))
    return max(_root_mean_square(a - b) / (max(size, usual) or 1.0) for (a, b), size in zip(arrays, sizes))


def _root_mean_square(array: Array) -> float:
    return float(np.linalg.norm(_finite(array).ravel())) / math.sqrt(array.size)


def _cosine_error(arrays: _Arrays) -> float:
    """Of the worst row. Half the squared distance of two unit vectors is 1 less their cosine."""
    return max(float(np.max(np.sum(np.abs(_unit(a) - _unit(b)) ** 2, axis=-1))) / 2 for a, b in arrays)


def _unit(rows: Array) -> Array:
    return _finite(_finite(rows) / np.linalg.norm(_finite(rows), axis=-1, keepdims=True))


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0)


def _top1_error(arrays: _Arrays) -> float:
    return float(np.concatenate([np.ravel(a.argmax(-1) != b.argmax(-1)) for a, b in arrays]).mean())


_ERRORS: dict[str, Callable[[_Arrays], float]] = {"norm": _norm_error, "cosine": _cosine_error, "top1": _top1_error}
