"""What `--tune` tried, and what it kept."""

from __future__ import annotations

from math import prod
from statistics import geometric_mean
from typing import Any, Literal, NamedTuple

from tftrim.runtime.child import Build
from tftrim.runtime.workload import Sample

Verdict = Literal["kept", "no gain", "slower", "other answers", "fails", "out of time"]


class Choice(NamedTuple):
    """A lowering, which is tried by skipping it if it `is_on`, and else by enabling it."""

    name: str
    is_on: bool
    ops: tuple[str, ...]

    @property
    def flag(self) -> str:
        return f"--{'skip' if self.is_on else 'enable'} {self.name}"


class Outcome(NamedTuple):
    """`ratios` has, for each call that was raced, the time with the choice over that of the best model so far."""

    choice: Choice
    verdict: Verdict
    ratios: tuple[float, ...] = ()
    remark: str = ""

    @property
    def ratio(self) -> float | None:
        return geometric_mean(self.ratios) if self.ratios else None

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"choice": self.choice.name, "flags": self.choice.flag, "ratio": self.ratio}


class Tuning(NamedTuple):
    """Choices that change nothing in the model have no outcome. `samples` and `tensorflow` say how the others ran."""

    outcomes: list[Outcome]
    samples: list[Sample]
    tensorflow: Build | None

    @property
    def kept(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict == "kept"]

    @property
    def flags(self) -> str:
        """Those that give the same model without tuning."""
        return " ".join(outcome.choice.flag for outcome in self.kept)

    @property
    def ratio(self) -> float:
        """Of the time after tuning to that before."""
        return prod(outcome.ratio or 1.0 for outcome in self.kept)

    def as_json(self) -> dict[str, Any]:
        return {
            "flags": self.flags,
            "ratio": self.ratio,
            "choices": [outcome.as_json() for outcome in self.outcomes],
            "calls": [{"signature": s.signature, "label": s.label, "shapes": s.shapes} for s in self.samples],
            "tensorflow": self.tensorflow and self.tensorflow._asdict(),
        }
