"""What a verification found."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from tftrim.core.errors import listed
from tftrim.runtime.verification.comparison import Output


class Timing(NamedTuple):
    """Seconds before and after, with TensorFlow's own optimizers on."""

    what: str
    before: float
    after: float


class Verification(NamedTuple):
    """True only if it passed. `versions` are those of the TensorFlow that ran the first and the second model."""

    outputs: list[Output]
    versions: tuple[str, str]
    timings: list[Timing]
    notes: list[str]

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

    def __bool__(self) -> bool:
        return self.verdict in ("same", "approximate")

    def as_json(self) -> dict[str, Any]:
        """JSON has no infinity, so such an error is null."""
        return {
            "verdict": self.verdict,
            "tensorflow": dict(zip(("before", "after"), self.versions)),
            "outputs": [{k: None if v == math.inf else v for k, v in each._asdict().items()} for each in self.outputs],
            "timings": [timing._asdict() for timing in self.timings],
            "notes": self.notes,
        }
