"""From the answers of both models to a verdict on each output."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Tensor, as_tensor
from tftrim.rewrite import Math
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.comparison import (
    Output,
    Status,
    describe_mismatch,
    difference,
    has_same_bits,
    is_inexact,
    why_uninformative,
    widened,
)
from tftrim.runtime.verification.metrics import Both, measure
from tftrim.runtime.verification.reference import Answer, Answers, Call

_MAX_WIDENING = 10
_NOISE_MARGIN = 8
_AT_LOAD = "; the graphs agree as written, and TensorFlow's optimizers bring the difference in at load"
_RANDOM = "some more calls were random"
_MISSERVED = "TensorFlow's optimizers change the original's answers; the second model gives those of its graph"


class Judge(NamedTuple):
    """`rounding` is the relative error of a float that still counts as the same."""

    calls: Sequence[Call]
    original: Answers
    other: Answers
    checks: Checks
    rounding: float

    def signature(self, key: str, label: str, should_vary: dict[str, bool]) -> Iterator[Output]:
        """`should_vary` says of each output whether it depends on an input."""
        made = [index for index, call in enumerate(self.calls) if call.signature == key]
        served = [index for index in made if not isinstance(self.original.served[index], str)]
        refused = [index for index in served if isinstance(self.other.served[index], str)]
        for name in should_vary or ["(effects)"] * (not served or bool(refused)):
            if not served:
                yield Output(label, name, "unproven", remark=f"the original fails: {self.original.served[made[0]]}")
            elif refused:
                remark = f"the second model fails: {self.other.served[refused[0]]}"
                remark += "" if isinstance(self.other.written[refused[0]], str) else _AT_LOAD
                yield Output(label, name, "different", len(served), remark=remark)
            else:
                yield _Case(self, name, served).output(label, should_vary[name])


class _Case:
    """One output. Further runs of the original are slow, so only a difference asks for them."""

    def __init__(self, judge: Judge, name: str, indices: Sequence[int]) -> None:
        self._calls, self._original, self._other, self._checks, rounding = judge
        self._name = name
        self._pairs = {i: both for i in indices if (both := self._both(i, self._original.served, self._other.served))}
        self._is_float = is_inexact(self._pairs[indices[0]][0].dtype)
        self._rounding = rounding if self._is_float else 0.0
        self._limit = self._checks.limit(self._rounding, [expected for expected, _ in self._pairs.values()])
        self._remarks: dict[str, None] = {}

    def output(self, label: str, should_vary: bool) -> Output:
        self._allow_for_the_original()
        if not self._pairs or (_RANDOM in self._remarks and all(self._calls[index].probe for index in self._pairs)):
            return Output(label, self._name, "unproven", remark="the original is random; the dtype and shape agree")
        pairs = list(self._pairs.values())
        gap, call = measure(self._checks.measure, pairs), max(self._pairs, key=lambda i: self._error(self._pairs[i]))
        status: Status = "same" if measure("max", pairs).relative <= self._rounding else "approximate"
        remark, tolerance = "; ".join(self._remarks), self._limit
        if gap.relative > tolerance or gap.relative == math.inf:
            status, remark = (
                "different",
                (gap.remark or self._checks.describe(gap.relative, tolerance)) + self._cause(call),
            )
        elif self._checks.is_exact and (moved := self._why_not_exact()):
            status, remark, tolerance = "different", moved, 0.0
        elif doubt := why_uninformative([expected for expected, _ in pairs], should_vary=should_vary):
            status, remark = "unproven" if status == "same" else status, doubt
        return Output(label, self._name, status, len(pairs), gap.absolute, gap.relative, tolerance, remark, call)

    def _allow_for_the_original(self) -> None:
        """A call shows nothing where the original itself does not stick to one answer."""
        if self._checks.has_default_limit and self._limit < self._error(*self._pairs.values()):
            self._widen()
        bar = self._limit if self._limit < math.inf else self._rounding
        if self._error(*self._pairs.values()) <= bar:
            return
        for index in [index for index, both in self._pairs.items() if self._error(both) > bar]:
            if self._is_random(index, bar):
                del self._pairs[index]
                self._remarks[_RANDOM] = None
            elif (written := self._both(index, self._original.written, self._other.served)) and self._error(
                written
            ) <= bar:
                self._pairs[index], self._remarks[_MISSERVED] = written, None
            elif self._calls[index].probe and self._error(self._pairs[index]) <= _NOISE_MARGIN * self._noise(index):
                del self._pairs[index]

    def _widen(self) -> None:
        """A near miss may come of rounding that the model magnifies, as a softmax of large logits does."""
        most = _MAX_WIDENING * self._limit
        misses = [index for index, both in self._pairs.items() if self._limit < self._error(both) <= most]
        if any(not self._calls[index].probe for index in misses):
            noise = max(self._noise(index) for index in self._pairs if not self._calls[index].probe)
            self._limit = self._rounding = min(max(self._limit, _NOISE_MARGIN * noise), most)

    def _noise(self, index: int) -> float:
        """How far rounding alone moves the original. A tie, which gives way to one side only, is no noise."""
        expected, probe = self._pairs[index][0], self._calls[index].probe
        moved = [self._tensor(answers[index]) for answers in self._original.nudged]
        up, down = (expected if tensor is None else tensor for tensor in moved)
        if probe is None or probe.is_extreme:
            return max(self._error((expected, up)), self._error((expected, down)))
        if not self._is_float or describe_mismatch(expected, up) or describe_mismatch(expected, down):
            return 0.0
        with np.errstate(invalid="ignore"):
            above, below = (np.nan_to_num(np.abs(widened(t) - widened(expected)), nan=math.inf) for t in (up, down))
        return self._error((expected, as_tensor(np.where(above < below, up.array(), down.array()), expected.dtype)))

    def _is_random(self, index: int, bar: float) -> bool:
        """Randomness excuses another shape only if the original's own shape varies."""
        expected, actual = self._pairs[index]
        again = [t for answers in self._original.reruns if (t := self._tensor(answers[index])) is not None]
        if describe_mismatch(expected, actual):
            return any(describe_mismatch(expected, other) for other in again)
        return any(difference(expected, other).relative > min(bar, self._rounding) for other in again)

    def _why_not_exact(self) -> str | None:
        """Where TensorFlow's optimizers change the original's own bits, only the graphs as written can agree."""
        differing = [index for index, both in self._pairs.items() if not has_same_bits(*both)]
        written = self._original.written if differing else []
        keeps_bits = all(self._are_exact(index, written, self._original.served) for index in self._pairs if differing)
        for index in (index for index in differing if not self._is_random(index, 0.0)):
            if not self._are_exact(index, written, self._other.written):
                return "the bits differ, which --math exact rules out"
            if keeps_bits:
                return f"the bits differ, which --math exact rules out{_AT_LOAD}"
        return None

    def _are_exact(self, index: int, first: Sequence[Answer], second: Sequence[Answer]) -> bool:
        both = self._both(index, first, second)
        return both is None or has_same_bits(*both)

    def _cause(self, index: int) -> str:
        probe = self._calls[index].probe
        only_probes = all(self._calls[i].probe for i, both in self._pairs.items() if self._error(both) > self._limit)
        written = self._both(index, self._original.written, self._other.written)
        where = f", on {probe.value}" if probe and only_probes else ""
        return where + (
            _AT_LOAD if written and self._error(written) <= self._rounding < self._error(self._pairs[index]) else ""
        )

    def _both(self, index: int, first: Sequence[Answer], second: Sequence[Answer]) -> Both | None:
        """Nothing is promised of an overflow at an extreme scale, nor of any NaN under fast math."""
        expected, actual, probe = self._tensor(first[index]), self._tensor(second[index]), self._calls[index].probe
        if expected is None or actual is None:
            return None
        is_lenient = self._checks.level is Math.FAST or (probe is not None and probe.is_extreme)
        if is_lenient and is_inexact(expected.dtype) and not describe_mismatch(expected, actual):
            actual = as_tensor(np.where(np.isfinite(expected.array()), actual.array(), expected.array()), actual.dtype)
        return expected, actual

    def _tensor(self, answer: Answer) -> Tensor | None:
        return None if isinstance(answer, str) else answer[self._name]

    def _error(self, *pairs: Both) -> float:
        return measure(self._checks.measure, pairs).relative
