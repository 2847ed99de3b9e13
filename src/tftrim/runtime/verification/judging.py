"""From the answers of both models to a verdict on each output."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tftrim.core.tensors import Tensor
from tftrim.runtime.verification.comparison import (
    Difference,
    Output,
    Status,
    describe_mismatch,
    difference,
    is_inexact,
    why_uninformative,
)
from tftrim.runtime.verification.reference import Answer, Call

_MAX_WIDENING = 10
_NOISE_MARGIN = 8


class Judge(NamedTuple):
    """`reruns` gives the original's own answers to the calls from further sessions, which tell what is random.

    `nudged` gives its answers to inputs that are off by one rounding error, or is None if the tolerance is fixed.
    Both are slow, so they are asked only about a difference. With `is_lossy`, values may differ by any amount.
    """

    calls: Sequence[Call]
    answers: Sequence[Answer]
    reruns: Callable[[], Sequence[Sequence[Answer]]]
    nudged: Callable[[], Sequence[Answer]] | None
    tolerance: float
    is_lossy: bool

    def signature(self, key: str, label: str, should_vary: dict[str, bool]) -> Iterator[Output]:
        """`should_vary` says of each output whether it depends on an input."""
        made = [index for index, call in enumerate(self.calls) if call.signature == key]
        served = [index for index in made if not isinstance(self.calls[index].answer, str)]
        refusals = [answer for index in served if isinstance(answer := self.answers[index], str)]
        for name in should_vary or ["(effects)"] * (not served or bool(refusals)):
            if not served:
                yield Output(label, name, "unproven", remark=f"the original fails: {self.calls[made[0]].answer}")
            elif refusals:
                yield Output(label, name, "different", len(served), remark=f"the second model fails: {refusals[0]}")
            else:
                yield self._output(Output(label, name, "same"), served, should_vary[name])

    def _output(self, blank: Output, indices: list[int], should_vary: bool) -> Output:
        name = blank.name
        pairs = {i: (_tensor(self.calls[i].answer, name), _tensor(self.answers[i], name)) for i in indices}
        gaps = {index: _gap(*pair) for index, pair in pairs.items()}
        tolerance = self.tolerance if is_inexact(pairs[indices[0]][0].dtype) else 0.0
        if tolerance < max(gap.relative for gap in gaps.values()) <= _MAX_WIDENING * tolerance:
            noise = max(self._noise(index, name, expected) for index, (expected, _) in pairs.items())
            tolerance = min(max(tolerance, _NOISE_MARGIN * noise), _MAX_WIDENING * tolerance)
        if any(gap.relative > tolerance for gap in gaps.values()):
            gaps = {i: gap for i, gap in gaps.items() if not self._is_random(i, name, *pairs[i], tolerance)}
        if not gaps:
            return blank._replace(status="unproven", remark="the original is random; the dtype and shape agree")
        worst = max(gaps.values(), key=lambda gap: gap.relative)
        status: Status = "approximate" if self.is_lossy and math.isfinite(worst.relative) else "different"
        remark = worst.remark or f"a relative error of {worst.relative:.1e} exceeds {tolerance:.1e}"
        if worst.relative <= tolerance:
            doubt = why_uninformative([pairs[index][0] for index in gaps], should_vary=should_vary)
            status = "unproven" if doubt else "same"
            remark = doubt or f"{len(pairs) - len(gaps)} more call(s) were random" * (len(gaps) < len(pairs))
        absolute = max((gap.absolute for gap in gaps.values() if gap.absolute is not None), default=None)
        return Output(blank.signature, name, status, len(gaps), absolute, worst.relative, tolerance, remark)

    def _noise(self, index: int, name: str, expected: Tensor) -> float:
        """How far rounding alone moves the original, which a softmax of large logits magnifies, for one."""
        if self.nudged is None or isinstance(answer := self.nudged()[index], str):
            return 0.0
        return _gap(expected, answer[name]).relative

    def _is_random(self, index: int, name: str, expected: Tensor, actual: Tensor, tolerance: float) -> bool:
        """Randomness excuses another shape only if the original's own shape varies."""
        again = [answer[name] for answers in self.reruns() if not isinstance(answer := answers[index], str)]
        if describe_mismatch(expected, actual):
            return any(describe_mismatch(expected, other) for other in again)
        return any(_gap(expected, other).relative > tolerance for other in again)


def _tensor(answer: Answer, name: str) -> Tensor:
    assert not isinstance(answer, str)
    return answer[name]


def _gap(expected: Tensor, actual: Tensor) -> Difference:
    mismatch = describe_mismatch(expected, actual)
    return Difference(None, math.inf, mismatch) if mismatch else difference(expected, actual)
