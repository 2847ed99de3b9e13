"""The record of one optimization: what each step did, and where the time went."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tftrim.ir import Node


class Fate(NamedTuple):
    """A step that edited, replaced or removed a node, and the node that stands for it since, if any does."""

    step: str
    successor: Node | None
    is_part: bool = False
    """The node went into its successor, which does more."""


class Journal:
    """`limit` stops all rewriting after that many changes, which lets a bisection find a wrong one."""

    def __init__(
        self,
        *,
        limit: int | None = None,
        keeps_fates: bool = False,
        on_phase: Callable[[str], None] | None = None,
    ) -> None:
        self.limit = limit
        self.total = 0
        self.counts: Counter[str] = Counter()
        self.latest: tuple[str, str] | None = None
        """The step and node name of the latest change."""
        self.fates: dict[Node, list[Fate]] | None = {} if keeps_fates else None
        self.inlined: dict[Node, Node] = {}
        """If fates are kept, the call for which each node was copied out of a function."""
        self._roots: dict[Node, Node] = {}
        """If fates are kept, the original node on whose behalf each new one was made."""
        self.timings: dict[str, float] = {}
        self.refusals: Counter[tuple[str, str]] = Counter()
        """By rule and reason."""
        self.dense_layers: dict[str, str | None] = {}
        """With --quantize, each dense layer's name, and why it stays in float if it does."""
        self.rule_seconds: defaultdict[str, float] | None = None
        self._notes: dict[str, None] = {}
        self._on_phase = on_phase
        self._nested_seconds = 0.0

    @property
    def is_full(self) -> bool:
        return self.limit is not None and self.total >= self.limit

    def time_rules(self) -> None:
        """Fill `rule_seconds` from now on. Reading the clock costs as much as a rule that does not apply."""
        self.rule_seconds = defaultdict(float)

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        limit, self.limit = self.limit, None
        try:
            yield
        finally:
            self.limit = limit

    def record(self, step: str, node: Node) -> None:
        self.total += 1
        self.counts[step] += 1
        self.latest = step, node.name
        if self.fates is not None:
            self.note_fate(step, node)
            self.note_fate(step, self._roots.get(node, node))

    def say(self, note: str) -> None:
        """Tell the user, once, of a choice or a limit that they should know."""
        self._notes[note] = None

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, {}
        return list(notes)

    def note_fate(self, step: str, node: Node, successor: Node | None = None, *, is_part: bool = False) -> None:
        if self.fates is not None:
            self.fates.setdefault(node, []).append(Fate(step, successor, is_part))

    def note_made(self, step: str, root: Node, nodes: Iterable[Node]) -> None:
        """A later change to one of these nodes counts as a change to `root` too."""
        for node in nodes if self.fates is not None else ():
            if node.origin is None:
                self.note_fate(step, node)
                self._roots[node] = self._roots.get(root, root)

    def note_inlined(self, call: Node, copies: Iterable[Node]) -> None:
        if self.fates is not None:
            self.inlined.update(dict.fromkeys(copies, call))

    def announce(self, work: str) -> None:
        """For a display of progress."""
        if self._on_phase:
            self._on_phase(work)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Add the block's CPU time, less that of the phases inside it, to `timings`."""
        self.announce(name)
        start, outer = time.process_time(), self._nested_seconds
        self._nested_seconds = 0.0
        try:
            yield
        finally:
            elapsed = time.process_time() - start
            self.timings[name] = self.timings.get(name, 0.0) + elapsed - self._nested_seconds
            self._nested_seconds = outer + elapsed
