"""Group the drawn nodes by name scope, so that closing a scope never draws a cycle that the model lacks."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from tftrim.report.html.outline import Entry
from tftrim.validate.cycles import cycles

MAX_DEPTH = 24
MAX_CHILDREN = 250
"""More boxes in one scope are slow to lay out and hard to read, so they are split in execution order."""
_PART_SIZE = 50
_DRAWN_ROLES = ("input", "output", "op")

Box = tuple[str, "int | list[Box]"]
"""A label, with the index of an entry or the boxes of a scope."""
Sources = Mapping[int, Sequence[int]]


def scope_tree(entries: Sequence[Entry]) -> list[Box]:
    """In each scope, a box comes after those that it reads."""
    paths = {i: each.name.split("/", MAX_DEPTH) for i, each in enumerate(entries) if each.role in _DRAWN_ROLES}
    forward = {index for index in paths if not entries[index].operator.op.endswith("NextIteration")}
    sources = {
        index: [
            each for each in (*(port[0] for port in entries[index].inputs), *entries[index].controls) if each in forward
        ]
        for index in paths
    }
    return _boxes(list(paths), 0, paths, sources)


def _boxes(members: list[int], depth: int, paths: Mapping[int, list[str]], sources: Sources) -> list[Box]:
    """A node such as `cond` lies in the scope `cond/`, if there is one."""
    scopes = {index: paths[index][depth] if depth < len(paths[index]) else index for index in members}
    boxes: list[Box] = []
    seen: Counter[Hashable] = Counter()
    for piece in _pieces(scopes, sources):
        path, scope = paths[piece[0]], scopes[piece[0]]
        if len(piece) == 1:
            boxes.append(("/".join(path[depth:] or path[-1:]), piece[0]))
            continue
        inner, label = _boxes(piece, depth + 1, paths, sources), str(scope)
        seen[scope] += 1
        if len(inner) == 1 and isinstance(inner[0][1], list):
            label, inner = f"{label}/{inner[0][0]}", inner[0][1]
        boxes.append((label if seen[scope] == 1 else f"{label} ({seen[scope]})", inner))
    while len(boxes) > MAX_CHILDREN:
        starts = range(0, len(boxes), _PART_SIZE)
        boxes = [(f"(part {count})", boxes[start : start + _PART_SIZE]) for count, start in enumerate(starts, 1)]
    return boxes


def _pieces(scopes: Mapping[int, Hashable], sources: Sources) -> Iterator[list[int]]:
    """Each scope whole, unless it lies on a cycle of scopes."""
    earlier: defaultdict[Hashable, dict[Hashable, None]] = defaultdict(dict)
    for index, scope in scopes.items():
        earlier[scope].update((scopes[each], None) for each in sources[index] if scopes.get(each, scope) != scope)
    knots = {scope: group[0] for group in cycles(list(earlier), earlier.__getitem__) for scope in group}
    for knot in _Schedule({index: knots.get(scope, scope) for index, scope in scopes.items()}, sources):
        yield from _Schedule({i: scopes[i] for i in knot}, sources) if scopes[knot[0]] in knots else [knot]


class _Schedule:
    """Gives the groups in execution order. Where none can go whole, the earliest goes as far as it can."""

    def __init__(self, groups: Mapping[int, Hashable], sources: Sources) -> None:
        self._groups = groups
        self._left: dict[Hashable, dict[int, None]] = defaultdict(dict)
        self._users: defaultdict[int, list[int]] = defaultdict(list)
        self._waits: Counter[int] = Counter()
        self._blockers: Counter[Hashable] = Counter()
        """The edges from other groups for which each group still waits."""
        for index, group in groups.items():
            self._left[group][index] = None
            for source in (each for each in sources[index] if each in groups):
                self._users[source].append(index)
                self._waits[index] += 1
                self._blockers[group] += groups[source] != group
        self._whole = sorted(next(iter(left)) for group, left in self._left.items() if not self._blockers[group])
        self._earliest: list[int] = []
        self._ready: defaultdict[Hashable, list[int]] = defaultdict(list)
        for index in (index for index in groups if not self._waits[index]):
            self._make_ready(index)

    def __iter__(self) -> Iterator[list[int]]:
        stuck = iter(self._groups)  # only a broken model has a cycle of nodes
        while self._left:
            is_whole = bool(self._whole or not self._earliest)
            index = heapq.heappop(heap) if (heap := self._whole or self._earliest) else next(stuck)
            group = self._groups[index]
            if index not in (left := self._left.get(group, {})):
                continue
            piece = list(left) if is_whole else self._ready[group]
            if is_whole:
                self._ready[group] = []
            for each in piece:  # the ready ones grow meanwhile
                del left[each]
                self._release(each)
            self._ready[group] = []
            if not left:
                del self._left[group]
            yield sorted(piece)

    def _release(self, source: int) -> None:
        for user in self._users[source]:
            group = self._groups[user]
            self._waits[user] -= 1
            if user in (left := self._left.get(group, {})):
                if not self._waits[user]:
                    self._make_ready(user)
                if group != self._groups[source]:
                    self._blockers[group] -= 1
                    if not self._blockers[group]:
                        heapq.heappush(self._whole, next(iter(left)))

    def _make_ready(self, index: int) -> None:
        self._ready[self._groups[index]].append(index)
        heapq.heappush(self._earliest, index)
