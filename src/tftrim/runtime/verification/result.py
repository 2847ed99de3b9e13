"""What a verification found."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from tftrim.core.errors import listed
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.comparison import Output
from tftrim.runtime.verification.locating import Divergence


class Timing(NamedTuple):
    """Seconds before and after, and the largest ratio of the two that passes."""

    what: str
    before: float
    after: float
    limit: float | None = None

    @property
    def is_too_slow(self) -> bool:
        return self.limit is not None and self.after > self.limit * self.before


class Verification(NamedTuple):
    """True only if it passed. `versions` are those of the TensorFlow that ran the first and the second model."""

    outputs: list[Output]
    versions: tuple[str, str]
    timings: list[Timing]
    notes: list[str]
    settings: list[str]
    checks: Checks
    signature_changes: list[str]
    first_difference: Divergence | None = None

    @property
    def verdict(self) -> Literal["same", "approximate", "different", "unproven"]:
        """A pass needs, of every signature, at least one output that showed something."""
        statuses = {output.status for output in self.outputs}
        if "different" in statuses:
            return "different"
        shown = {output.signature for output in self.outputs if output.status != "unproven"}
        if not shown or any(output.signature not in shown for output in self.outputs):
            return "unproven"
        return "approximate" if "approximate" in statuses else "same"

    def remarks(self, status: str | None = None) -> list[str]:
        """One line for all the outputs of a signature that share a remark, as they do when a call fails."""
        names: dict[tuple[str, str], list[str]] = {}
        for output in self.outputs:
            if output.remark and status in (None, output.status):
                names.setdefault((output.signature, output.remark), []).append(output.name)
        return [f"{listed(group)} of {signature}: {remark}" for (signature, remark), group in names.items()]

    def slowdowns(self) -> list[str]:
        return [
            f"{each.what} take {each.after / each.before:.2f} times as long, and the limit is {each.limit:g}"
            for each in self.timings
            if each.is_too_slow
        ]

    def __bool__(self) -> bool:
        return self.verdict in ("same", "approximate") and not self.slowdowns()

    def as_json(self) -> dict[str, Any]:
        return {
            "passed": bool(self),
            "verdict": self.verdict,
            "metric": self.checks.measure,
            "settings": self.settings,
            "tensorflow": dict(zip(("before", "after"), self.versions)),
            "outputs": [_without_infinity(output._asdict()) for output in self.outputs],
            "timings": [_without_infinity(timing._asdict()) for timing in self.timings],
            "signature_changes": self.signature_changes,
            "first_difference": self.first_difference and self.first_difference._asdict(),
            "notes": self.notes,
        }


def _without_infinity(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON has none."""
    return {name: None if value == math.inf else value for name, value in fields.items()}
