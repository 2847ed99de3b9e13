"""Which nodes are sure to run. Only what those demand of their inputs may be taken as true everywhere."""

from collections.abc import Callable, Iterable
from functools import cached_property

from tftrim.ir import Graph, Node, ancestors
from tftrim.ir.lookup import split_name
from tftrim.ir.node import ENTER_OPS, EXIT_OPS, MERGE_OPS, PLACEHOLDER_OPS, SWITCH_OPS

_IDLE_OPS = PLACEHOLDER_OPS | {"NoOp", "Const", "Identity", "PlaceholderWithDefault"}


class Fetches:
    """For each node, the things that a caller can ask for and that need it, as one bit each.

    A caller may fetch any subset of the results, so a rewrite can count on a node only for those that need it.
    """

    def __init__(self, graph: Graph, order: list[Node]) -> None:
        self._roots = _fetches(graph)
        self._order = order
        self._everyone = (1 << len(self._roots)) - 1
        self._surely = _surely_needed(graph, order, self._roots)

    def runs_with(self, node: Node, sources: Callable[[], Iterable[Node | None]]) -> bool:
        """Whether the node runs for every fetch that may need one of the sources. None stands for any node."""
        fetches = self._surely.get(node, 0)
        if fetches in (0, self._everyone):
            return bool(fetches)
        return not any(self._maybe.get(source, self._everyone) & ~fetches for source in sources())

    @cached_property
    def _maybe(self) -> dict[Node | None, int]:
        needed_by: dict[Node | None, int] = dict.fromkeys(self._order, 0)
        needed_by.update(_by_root(self._roots).items())
        pending, unvisited = list(self._order), set(self._order)
        while pending:
            unvisited.discard(node := pending.pop())
            for before in node.predecessors:
                if needed_by[node] & ~needed_by.setdefault(before, 0):
                    needed_by[before] |= needed_by[node]
                    if before not in unvisited:  # only by way of a loop's back edge
                        pending.append(before)
        return needed_by


def needed_nodes(graph: Graph, order: list[Node]) -> set[Node]:
    """The nodes outside branches and loops that some result needs."""
    needed_by = _surely_needed(graph, order, [graph.sink.predecessors])
    return {node for node, fetches in needed_by.items() if fetches} | _before_any_branch(graph, order)


def _by_root(fetches: list[list[Node]]) -> dict[Node, int]:
    needed_by: dict[Node, int] = {}
    for index, roots in enumerate(fetches):
        needed_by.update({root: needed_by.get(root, 0) | 1 << index for root in roots})
    return needed_by


def _surely_needed(graph: Graph, order: list[Node], fetches: list[list[Node]]) -> dict[Node, int]:
    needed_by = _by_root(fetches)
    for value in graph.results:
        if value.is_fed:
            needed_by[value.node] = 0
    for node in reversed(order):
        results = needed_by.get(node)
        if not results or node.op in MERGE_OPS or node.op in EXIT_OPS:
            continue
        for value in node.inputs:
            if not value.is_fed:
                needed_by[value.node] = needed_by.get(value.node, 0) | results
    return needed_by


def _fetches(graph: Graph) -> list[list[Node]]:
    """The nodes that run for each thing that a caller can ask for.

    Results that are named as ports of one node, as those of a TensorFlow 2 signature are, get written as one node.
    """
    named: dict[str, list[Node]] = {}
    for name, value in zip(graph.result_names, graph.results):
        named.setdefault(split_name(name)[0], []).append(value.node)
    return [*named.values(), *([target] for target in graph.sink.controls if not _is_idle(target))]


def _is_idle(target: Node) -> bool:
    """Like the init op of a model without tables, it computes nothing that a rewrite could change."""
    return target.op in _IDLE_OPS and all(node.op in _IDLE_OPS for node in ancestors([target]))


def _before_any_branch(graph: Graph, order: list[Node]) -> set[Node]:
    """TensorFlow runs these even if only a branch or a control edge needs them."""

    def sources(node: Node) -> list[Node]:
        return [*(value.node for value in node.inputs if not value.is_fed), *node.controls]

    needed = ancestors(sources(graph.sink), sources)
    unguarded: set[Node] = set()
    for node in order:
        if node in needed and all(
            before in unguarded and before.op not in SWITCH_OPS and before.op not in ENTER_OPS
            for before in sources(node)
        ):
            unguarded.add(node)
    return unguarded
