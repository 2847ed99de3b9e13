"""Follow each original node through its copies and successors to the optimized graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tftrim.ir import Node
from tftrim.report.html.outline import Entry, Outline
from tftrim.report.html.story import PRUNE, Stories, Story
from tftrim.report.html.wiring import complete_stories
from tftrim.rewrite import Journal
from tftrim.rewrite.journal import Fate


def tell_stories(before: Outline, after: Outline, journal: Journal) -> Stories:
    lineage = _Lineage(before, after, journal)
    calls: dict[int | None, _Call] = {None: _Call(lineage, [None])}
    stories = []
    for entry in before.entries:
        if entry.caller not in calls:
            assert entry.caller is not None
            caller = before.entries[entry.caller]
            calls[entry.caller] = calls[caller.caller].enter(caller.node)
        story = calls[entry.caller].story(entry.node)
        if story.outcome == "kept" and story.heir is not None and _differs(entry, after.entries[story.heir]):
            story = story._replace(outcome="edited")
        stories.append(story)
    complete_stories(stories, before.entries, after.entries)
    old = {story.heir for story in stories if story.lives}
    steps = [
        () if index in old or entry.role == "unneeded" else _steps(lineage.fates_so_far(entry.node))
        for index, entry in enumerate(after.entries)
    ]
    return Stories(stories, steps)


def borrow_stories(
    before: Outline, stories: Stories, after: Outline, twin: tuple[Outline, Stories, Outline]
) -> Stories:
    """For a signature that now runs the network of an equal one, of which the same three are given."""
    twin_before, told, twin_after = twin
    places = {entry.node: index for index, entry in enumerate(after.entries)}
    lent = {entry.node: story for entry, story in zip(twin_before.entries, told.before) if entry.role != "unneeded"}
    mine = list(stories.before)
    for index, entry in enumerate(before.entries):
        if entry.role != "unneeded" and mine[index].outcome == "removed" and (story := lent.get(entry.node)):
            heir = None if story.heir is None else places.get(twin_after.entries[story.heir].node)
            mine[index] = story._replace(heir=heir) if (heir is None) == (story.heir is None) else mine[index]
    old = {story.heir for story in mine if story.lives}
    return Stories(mine, [() if index in old else steps for index, steps in enumerate(stories.after)])


def _steps(fates: Iterable[Fate]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(fate.step for fate in fates if fate.step != PRUNE))


def _differs(old: Entry, new: Entry) -> bool:
    attrs = [entry.operator.attrs.without("_output_shapes", "_class") for entry in (old, new)]
    return old.operator.op != new.operator.op or attrs[0] != attrs[1]


class _Lineage:
    """Both tables are keyed by a node and a call, since a function's node fares differently at each call."""

    def __init__(self, before: Outline, outline: Outline, journal: Journal) -> None:
        after = outline.entries
        self.fates = journal.fates or {}
        self.inlined_calls = set(journal.inlined.values())
        self.arguments = outline.arguments
        forwarded = (value for node in self.fates for value in node.outputs)
        self._forerunners = {value.replacement.node: value.node for value in forwarded if value.replacement}
        originals = {entry.node for entry in before.entries}
        calls: dict[int | None, Node | None] = {None: None}
        for index in sorted({entry.caller for entry in after if entry.caller is not None}):
            is_new = originals.isdisjoint(_with_origins(after[index].node))  # then it holds nodes from around it
            calls[index] = calls[after[index].caller] if is_new else after[index].node
        self.survivors = {(entry.node, calls[entry.caller]): index for index, entry in reversed(list(enumerate(after)))}
        self.copies: defaultdict[tuple[Node, Node | None], list[Node]] = defaultdict(list)
        linked = set()
        for node in (*journal.inlined, *self.fates, *(entry.node for entry in after)):
            while node.origin is not None and node not in linked:
                linked.add(node)
                self.copies[node.origin, journal.inlined.get(node)].append(node)
                node = node.origin

    def fates_so_far(self, node: Node) -> list[Fate]:
        """With those of a node whose place it took."""
        forms = _with_origins(node)
        forms += [self._forerunners[form] for form in forms if form in self._forerunners]
        return [fate for form in reversed(forms) for fate in self.fates.get(form, ())]


def _with_origins(node: Node) -> list[Node]:
    """The node and what it is a copy of, newest first."""
    forms = [node]
    while forms[-1].origin is not None:
        forms.append(forms[-1].origin)
    return forms


class _Call:
    """The stories of the nodes at one call. `callers` are all the forms that it and the calls around it took."""

    def __init__(self, lineage: _Lineage, callers: list[Node | None]) -> None:
        self._lineage = lineage
        self._callers = callers
        self._stories: dict[Node, Story] = {}

    def enter(self, caller: Node) -> _Call:
        forms = self._forms(caller)
        successors = [fate.successor for form in forms for fate in self._lineage.fates.get(form, ())]
        return _Call(self._lineage, list(dict.fromkeys([*self._callers, *forms, *successors])))

    def story(self, node: Node) -> Story:
        """Each node on a chain of successors is told once, so that long chains stay cheap."""
        chain: list[Node] = []
        link: Node | None = node
        while link is not None and link not in self._stories:
            chain.append(link)
            self._stories[chain[-1]], link = self._first_part(link)
        for earlier in reversed(chain):
            if link is not None:
                self._stories[earlier] = _continued(self._stories[earlier], self._stories[link])
            link = earlier
        return self._stories[node]

    def _first_part(self, node: Node) -> tuple[Story, Node | None]:
        """What happened to the node itself, and the successor with which the story goes on."""
        lineage, forms = self._lineage, self._forms(node)
        fates = [fate for form in forms for fate in lineage.fates.get(form, ())]
        steps = _steps(fates)
        places = [(form, caller) for form in forms for caller in self._callers]
        if survivor := next((place for place in places if place in lineage.survivors), None):
            return Story("edited" if steps else "kept", steps, lineage.survivors[survivor]), None
        if parameter := next((place for place in places if place in lineage.arguments), None):
            return Story("kept", (), lineage.arguments[parameter]), None
        if not lineage.inlined_calls.isdisjoint(forms):
            return Story("inlined", steps, None), None
        forwards = [Fate("", value.replacement.node) for form in forms for value in form.outputs if value.replacement]
        last = next((fate for fate in (*fates, *forwards) if fate.successor and fate.successor not in forms), None)
        if last is None:
            return Story("removed", steps or (PRUNE,), None), None
        return Story("folded" if last.is_part else "replaced", steps, None), last.successor

    def _forms(self, node: Node) -> dict[Node, None]:
        """The node and its copies, oldest first."""
        forms: dict[Node, None] = {}
        pending = [node]
        for form in pending:
            if form not in forms:
                forms[form] = None
                pending += [copy for caller in self._callers for copy in self._lineage.copies.get((form, caller), ())]
        return forms


def _continued(story: Story, sequel: Story) -> Story:
    later = () if sequel.lives else sequel.steps
    steps = tuple(dict.fromkeys([*story.steps, *later]))
    if sequel.heir is None:
        return Story("removed", steps, None)
    return Story("folded" if sequel.outcome == "folded" else story.outcome, steps, sequel.heir)
