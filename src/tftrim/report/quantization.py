"""What `--quantize` did to each dense layer."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

from tftrim.core.errors import listed
from tftrim.rewrite import Journal


class Quantization(NamedTuple):
    integer_layers: list[str]
    float_layers: dict[str, str]
    """Why each stays in float."""
    errors: dict[str, float]
    """For those that stay in float to keep the tolerance: the error that each would give alone."""

    @classmethod
    def of(cls, journal: Journal, errors: Mapping[str, float]) -> Self:
        layers = journal.dense_layers | dict.fromkeys(errors, "to keep the tolerance")
        floats = {name: reason for name, reason in layers.items() if reason}
        return cls([name for name in layers if name not in floats], floats, dict(errors))

    def lines(self, *, is_measured: bool) -> Iterator[str]:
        count = len(self.integer_layers)
        yield f"Dense layers in int8: {count} of {count + len(self.float_layers)}."
        by_reason = defaultdict(list)
        for name, reason in self.float_layers.items():
            if name not in self.errors:
                by_reason[reason].append(name)
        for reason, names in by_reason.items():
            yield f"  in float, {reason}: {listed(names)}"
        for name, error in self.errors.items():
            yield f"  in float, {self.float_layers[name]}: {name}, which alone gives an error of {error:.1e}"
        if self.errors:
            yield f"To choose the same without TensorFlow, add --keep-float {shlex.quote(','.join(self.errors))}"
        if count and not is_measured:
            yield "The answers change. --feed measures the error and bounds it, and times the first answer."
