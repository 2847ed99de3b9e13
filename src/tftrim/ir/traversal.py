"""Walks over a graph. None of them recurses, since graphs can be 100,000 nodes deep."""

from collections.abc import Callable, Collection, Container, Iterable
from typing import TypeVar

from tftrim.ir.graph import Graph
from tftrim.ir.node import MERGE_OPS, NEXT_ITERATION_OPS, Node, Value

Item = TypeVar("Item")


def forward_predecessors(node: Node) -> list[Node]:
    """The predecessors, less the back edge of a loop."""
    if node.op in MERGE_OPS:
        return [before for before in node.predecessors if before.op not in NEXT_ITERATION_OPS]
    return node.predecessors


def forward_successors(node: Node, without: Container[Value] = ()) -> list[Node]:
    """The successors, less the back edge of a loop and the uses of some values."""
    if node.op in NEXT_ITERATION_OPS:
        return []
    return [*[user for value in node.outputs if value not in without for user, _ in value.uses], *node.control_users]


def topological_order(graph: Graph, first: Iterable[Node] = ()) -> list[Node]:
    """Each node after its predecessors, keeping close to `first`, then to graph order. A cycle is cut anywhere."""
    return in_order(graph.nodes, forward_predecessors, first)


def in_order(
    items: Collection[Item], predecessors: Callable[[Item], Iterable[Item]], first: Iterable[Item] = ()
) -> list[Item]:
    """Each item after those of its predecessors that are among the items."""
    order: list[Item] = []
    unseen = set(items)
    for root in (*first, *items):
        if root not in unseen:
            continue
        unseen.remove(root)
        stack = [(root, iter(predecessors(root)))]
        while stack:
            for before in stack[-1][1]:
                if before in unseen:
                    unseen.remove(before)
                    stack.append((before, iter(predecessors(before))))
                    break
            else:
                order.append(stack.pop()[0])
    return order


def ancestors(roots: Iterable[Node], predecessors: Callable[[Node], Iterable[Node]] | None = None) -> dict[Node, None]:
    """The roots and all that they depend on, as an ordered set."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        node = pending.pop()
        for before in node.predecessors if predecessors is None else predecessors(node):
            if before not in found:
                found[before] = None
                pending.append(before)
    return found
