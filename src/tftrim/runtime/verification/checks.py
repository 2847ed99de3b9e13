"""What a user asks of a verification, and the limits that follow from it."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from tftrim.core.errors import InputError
from tftrim.core.tensors import Tensor
from tftrim.rewrite import Math
from tftrim.runtime.child import Setup
from tftrim.runtime.inputs.feeds import FeedSource
from tftrim.runtime.inputs.sampling import Probe
from tftrim.runtime.verification.comparison import is_inexact
from tftrim.runtime.verification.metrics import Metric
from tftrim.targets import Runtime, Target

NORM_LIMIT = 0.1
_MIN_SIMILARITY = 0.99
_SIMILARITIES = {"cosine": "a cosine", "top1": "a top-1 agreement"}


@dataclass(frozen=True, kw_only=True)
class Checks:
    """Each field but `is_lossy` is a flag of `tftrim verify`; docs/verify.md says what it does."""

    feeds: FeedSource | Sequence[FeedSource] = ()
    seed: int = 0
    math: str = "safe"
    target: str | None = None
    metric: Metric | None = None
    tolerance: float | None = None
    minimum: float | None = None
    time: bool = False
    max_slowdown: float | None = None
    threads: int | None = None
    python: str | os.PathLike[str] | None = None
    before_python: str | os.PathLike[str] | None = None
    timeout: float = 600
    trust: bool = False
    is_lossy: bool = False
    """The second model is meant to give approximate answers."""

    def __post_init__(self) -> None:
        is_similarity = self.measure in _SIMILARITIES
        faults = {
            f"the metric must be max, norm, cosine or top1, not {self.metric!r}": self.measure not in get_args(Metric),
            "the seed and the tolerance must be at least 0": self.seed < 0 or not (self.tolerance or 0) >= 0,
            "--min needs --metric cosine or top1": self.minimum is not None and not is_similarity,
            "--min must lie between 0 and 1": not 0 <= (self.minimum or 0) <= 1,
            f"--metric {self.metric} takes --min, not --tolerance": self.tolerance is not None and is_similarity,
            "--max-slowdown must be above 0": self.max_slowdown is not None and not self.max_slowdown > 0,
            "--threads must be at least 1": self.threads is not None and self.threads < 1,
        }
        if fault := next((text for text, holds in faults.items() if holds), None):
            raise InputError(fault)

    @property
    def level(self) -> Math:
        return Math.named(self.math)

    @property
    def runtime(self) -> Runtime:
        return Target.parse(self.target, []).runtime

    @property
    def measure(self) -> Metric:
        return self.metric or ("norm" if self.is_lossy else "max")

    @property
    def has_default_limit(self) -> bool:
        """Whether only rounding may differ."""
        return self.measure == "max" and self.tolerance is None

    @property
    def is_exact(self) -> bool:
        return self.level is Math.EXACT and self.has_default_limit

    @property
    def probes(self) -> list[Probe]:
        """A limit for approximate answers is meant for ordinary inputs."""
        if self.measure != "max" or self.tolerance == math.inf:
            return []
        return [probe for probe in Probe if self.has_default_limit or not probe.is_extreme]

    def timing_setup(self, threads: int) -> Setup:
        """With the oneDNN setting that a server on this machine has."""
        return Setup(self.python, self.runtime is Runtime.ONEDNN or None, threads)

    def limit(self, rounding: float, answers: Sequence[Tensor]) -> float:
        """The largest error that passes, for an output of which the original gave these answers."""
        is_float = is_inexact(answers[0].dtype)
        if self.measure in _SIMILARITIES:
            return round(1 - (_MIN_SIMILARITY if self.minimum is None else self.minimum), 12)
        if self.tolerance is not None:
            return self.tolerance if is_float or self.measure == "norm" or self.tolerance == math.inf else 0.0
        if self.measure == "max":
            return rounding
        # Among a few labels, one near tie must not fail the model.
        return NORM_LIMIT if is_float else max(NORM_LIMIT, 1 / max(2, sum(tensor.size for tensor in answers)))

    def describe(self, error: float, limit: float) -> str:
        if self.measure in _SIMILARITIES:
            return f"{_SIMILARITIES[self.measure]} of {1 - error:.6g} is below {1 - limit:.6g}"
        return f"a relative error of {error:.1e} exceeds {limit:.1e}"
