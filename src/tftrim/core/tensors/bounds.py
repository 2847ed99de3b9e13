"""A range of whole numbers."""

from __future__ import annotations

from typing import NamedTuple


class Bounds(NamedTuple):
    """Both ends are included. False is 0 and True is 1."""

    low: int
    high: int

    def hull(self, other: Bounds) -> Bounds:
        return Bounds(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: Bounds | None) -> Bounds:
        """The numbers in both. If there are none, `low` is above `high`."""
        return self if other is None else Bounds(max(self.low, other.low), min(self.high, other.high))

    def covers(self, other: Bounds) -> bool:
        return self.low <= other.low and other.high <= self.high
