"""Complete the stories from the edges of both graphs, since a pass may rewire nodes without telling the journal."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from tftrim.ir.node import CONTROL_FLOW_OPS, WHILE_OPS
from tftrim.report.html.outline import Entry
from tftrim.report.html.story import PRUNE, Story
from tftrim.rewrite.heirs import BLIND_OPS, CELLS, family_of

_SIGHT = 32
"""How many new nodes may lie between an op and the one that gives its value."""


def complete_stories(stories: list[Story], before: Sequence[Entry], after: Sequence[Entry]) -> None:
    wiring = _Wiring(stories, before, after)
    wiring.follow_inputs()
    wiring.find_workers()


class _Wiring:
    def __init__(self, stories: list[Story], before: Sequence[Entry], after: Sequence[Entry]) -> None:
        self._stories, self._before, self._after = stories, before, after
        self._old = {story.heir for story in stories if story.lives}
        self._constants: set[int] = set()
        for index, entry in enumerate(before):
            if entry.role == "weight" or (entry.inputs and all(each in self._constants for each, _ in entry.inputs)):
                self._constants.add(index)

    def follow_inputs(self) -> None:
        """A node that seems to be removed may have gone the way of its consumer."""
        stories = self._stories
        pending = [index for index, story in enumerate(stories) if story.heir is not None]
        for index in pending:
            for port, (source, _) in enumerate(self._before[index].inputs):
                is_lost = stories[source].outcome == "removed" and self._before[source].role != "unneeded"
                if is_lost and (story := self._through(index, port, source)):
                    stories[source] = story
                    pending.append(source)

    def _through(self, index: int, port: int, source: int) -> Story | None:
        user, story, lost, own = self._before[index], self._stories[index], self._before[source], self._stories[source]
        assert story.heir is not None
        now, op = self._after[story.heir], user.operator.op
        steps = tuple(step for step in dict.fromkeys((*own.steps, *story.steps)) if step != PRUNE)
        is_weight = source in self._constants and _holds_data(lost)
        if (story.lives or is_weight) and now.operator.op == op and len(now.inputs) == len(user.inputs):
            heir = now.inputs[port][0]
            is_folded = is_weight and story.outcome != "kept"
            return (
                Story("folded" if is_folded else "replaced", steps, heir) if is_weight or PRUNE in own.steps else None
            )
        if op in BLIND_OPS or op in CONTROL_FLOW_OPS or not _holds_data(lost):
            return None
        is_unexplained = PRUNE in own.steps or (is_weight and any(each.shape.rank for each in lost.types))
        is_absorbed = story.heir not in self._old or now.role == "weight"
        return (
            Story("folded", steps, story.heir)
            if story.outcome == "folded" or (is_unexplained and is_absorbed)
            else None
        )

    def find_workers(self) -> None:
        """A product, or a loop that became one op, leads to the op that computes rather than to one after it."""
        stories, users = self._stories, defaultdict[int, list[int | None]](list)
        for story, entry in zip(stories, self._before):
            for source, _ in entry.inputs:
                users[source].append(story.heir)
        loops: dict[int | None, Story] = {}
        for index, (story, entry) in enumerate(zip(stories, self._before)):
            op, is_gone = entry.operator.op, story.outcome in ("replaced", "folded", "removed")
            if entry.caller in loops and story.outcome in ("folded", "removed"):
                stories[index] = loops[index] = loops[entry.caller]
            elif (
                is_gone and op in WHILE_OPS and (worker := self._worker(CELLS, [story.heir, *users[index]])) is not None
            ):
                stories[index], loops[index] = (
                    Story("replaced", story.steps, worker),
                    Story("folded", story.steps, worker),
                )
            elif is_gone and (family := family_of(op)) and (worker := self._worker(family, [story.heir])) is not None:
                stories[index] = story._replace(heir=worker)

    def _worker(self, words: Sequence[str], givers: Sequence[int | None]) -> int | None:
        """The nearest new op upstream whose name has one of these words."""
        pending = [each for each in givers if each is not None]
        for index in itertools.islice(pending, _SIGHT):
            if index not in self._old:
                if any(word in self._after[index].operator.op for word in words):
                    return index
                pending += [source for source, _ in self._after[index].inputs if self._after[source].role != "weight"]
        return None


def _holds_data(entry: Entry) -> bool:
    """Sizes and flags that are no longer needed are part of nothing."""
    return not any(
        value.dtype and (value.dtype.is_integer or value.dtype.name == "bool") for value in entry.node.outputs
    )
