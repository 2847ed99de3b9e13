"""Let images enter and leave branches and loops with their channels last."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tftrim.core.dims import Shape
from tftrim.core.ops import Attrs
from tftrim.edit.channels.sinking import Sinking
from tftrim.edit.channels.wrapping import Transposer, to_first, to_last
from tftrim.edit.opening import Opened, Site
from tftrim.ir import Graph, Node, Value
from tftrim.ir.traversal import ancestors
from tftrim.transforms.simplify.transposes import permutation

_CARRIERS = ("Enter", "Merge", "Switch", "NextIteration", "Exit")


class Passage(NamedTuple):
    """Inputs that reappear as values elsewhere, so that all must have one layout."""

    entries: list[tuple[Graph, Node, int]]
    exits: list[tuple[Graph, Value]]
    carriers: frozenset[Node] = frozenset()


class Crossing:
    def __init__(self, opened: Opened, sinking: Sinking) -> None:
        self._opened, self._sinking = opened, sinking
        self._turned: set[Value] = set()
        self._transposers = {graph: Transposer(graph) for graph in opened.graphs}

    def turn_passages(self) -> bool:
        """Those that a Transpose has reached. Whether there were any."""
        before = len(self._turned)
        for passage in list(self._passages()):
            if (rank := self._rank(passage)) and self._turned.isdisjoint(value for _, value in passage.exits):
                self._turn(passage, rank)
        return len(self._turned) > before

    def _passages(self) -> Iterator[Passage]:
        seen: set[Node] = set()
        for graph, node in self._opened.nodes():
            if node in self._opened.sites:
                yield from _passages_of(graph, self._opened.sites[node])
            elif node.op in _CARRIERS and node not in seen:
                seen.update((passage := _carried(graph, node)).carriers)
                yield passage

    def _rank(self, passage: Passage) -> int | None:
        """That of the images, if some come or go through a Transpose, and all the values are known to have it."""
        given, taken = [node.inputs[port] for _, node, port in passage.entries], [each for _, each in passage.exits]
        ranks = {value.shape.rank for value in (*given, *taken)}
        is_fixed = any(value.is_opaque for value in taken) or any(node.is_pinned for node in passage.carriers)
        if len(ranks) != 1 or (rank := ranks.pop() or 0) < 3 or is_fixed:
            return None
        comes = any(value.node in self._sinking and permutation(value.node) == to_first(rank) for value in given)
        goes = (user for value in taken for user in value.consumers if user.op == "Transpose" and user.is_new)
        return rank if comes or any(permutation(user) == to_last(rank) for user in goes) else None

    def _turn(self, passage: Passage, rank: int) -> None:
        for graph, value in passage.exits:
            self._turned.add(value)
            if uses := [
                (user, port) for user, port in value.uses if user not in passage.carriers or port > _last(user)
            ]:
                self._sinking.add(self._transposers[graph].follow(value, to_first(rank), uses))
            if value.node.op not in _CARRIERS and (shapes := value.node.attrs.get("output_shapes")):
                turned = [_turned(shape) if port == value.port else shape for port, shape in enumerate(shapes)]
                graph.set_attrs(value.node, Attrs({**value.node.attrs, "output_shapes": tuple(turned)}))
            value.node.is_new |= not value.node.is_pinned
        for graph, node, port in passage.entries:
            self._transposers[graph].feed(node, port, to_last(rank))


def _turned(shape: Shape) -> Shape:
    return shape if shape.rank is None else Shape([shape[axis] for axis in to_last(shape.rank)])


def _passages_of(graph: Graph, site: Site) -> Iterator[Passage]:
    node, ports = site.node, range(site.first_argument, len(site.node.inputs))
    arguments = [
        Passage([(graph, node, port)], [(body, body.parameters[index].output) for body in site.bodies])
        for index, port in enumerate(ports)
    ]
    results = [
        Passage([(body, body.sink, value.port) for body in site.producers], [(graph, value)]) for value in node.outputs
    ]
    if site.is_loop:
        yield from (Passage(a.entries + b.entries, a.exits + b.exits) for a, b in zip(arguments, results))
    else:
        yield from (*arguments, *results)


def _last(carrier: Node) -> int:
    """The last input that it carries."""
    return len(carrier.inputs) - 1 if carrier.op == "Merge" else 0


def _carried(graph: Graph, start: Node) -> Passage:
    """Through the ops of a TensorFlow 1 branch or loop."""

    def results(node: Node) -> list[Value]:
        return node.outputs if node.op == "Switch" else node.outputs[:1]

    def is_carried(value: Value) -> bool:
        return value.node.op in _CARRIERS and value in results(value.node)

    def neighbours(node: Node) -> list[Node]:
        after = [
            user for value in results(node) for user, port in value.uses if user.op in _CARRIERS and port <= _last(user)
        ]
        return [*(value.node for value in node.inputs[: _last(node) + 1] if is_carried(value)), *after]

    nodes = ancestors([start], neighbours)
    entries = [
        (graph, node, port) for node in nodes for port in range(_last(node) + 1) if not is_carried(node.inputs[port])
    ]
    return Passage(entries, [(graph, value) for node in nodes for value in results(node)], frozenset(nodes))
