"""What became of a node."""

from __future__ import annotations

from typing import Literal, NamedTuple

PRUNE = "prune"

Outcome = Literal["kept", "edited", "inlined", "replaced", "folded", "removed"]


class Story(NamedTuple):
    """`heir` is the index of the entry that does the node's work in the optimized graph."""

    outcome: Outcome
    steps: tuple[str, ...]
    heir: int | None

    @property
    def lives(self) -> bool:
        return self.outcome in ("kept", "edited")


class Stories(NamedTuple):
    """By entry: what became of the original nodes, and the steps that made the new ones."""

    before: list[Story]
    after: list[tuple[str, ...]]

    @property
    def steps(self) -> set[str]:
        return {step for steps in (*(story.steps for story in self.before), *self.after) for step in steps}
