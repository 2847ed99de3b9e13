"""The rewrites by which TensorFlow, as it loads a model, changes an answer or fails."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tftrim.ir import Module, Node, ancestors
from tftrim.ir.node import ENTER_OPS, WHILE_OPS
from tftrim.targets.grappler import Sight
from tftrim.targets.hazards import arithmetic, fused_kernels
from tftrim.targets.hazards.hazard import Cover, Finder, Harm, Hazard

__all__ = ["HAZARDOUS_OPS", "Cover", "Harm", "Hazard", "find_hazards", "survey", "was_given"]

_FINDERS: dict[str, list[Finder]] = {}
for _finder, _ops in (arithmetic.FINDERS | fused_kernels.FINDERS).items():
    for _op in _ops:
        _FINDERS.setdefault(_op, []).append(_finder)
HAZARDOUS_OPS = tuple(_FINDERS)


def find_hazards(nodes: Iterable[Node], sight: Sight) -> Iterator[tuple[Finder, Node, Hazard]]:
    """Each with its kind and its subject."""
    for node in nodes:
        if node.op in _FINDERS and _is_seen(node) and not (node.outputs and sight.is_constant(node.output)):
            for finder in _FINDERS[node.op]:
                for hazard in finder(node, sight):
                    yield finder, hazard.subject or node, hazard


def survey(module: Module) -> None:
    """Note the rewrites that the model meets as it is given. Its users have those answers, and that speed, already."""
    needed = ancestors([module.graph.sink])
    graphs = {module.graph: [node for node in module.graph.nodes if node in needed]}
    graphs |= {body: list(body.nodes) for body in module.library.reachable(needed).values() if not body.defects}
    ops = {node.op for nodes in graphs.values() for node in nodes}
    if not ops.isdisjoint(ENTER_OPS) and not ops.isdisjoint(WHILE_OPS):
        graphs = {}  # Grappler can give up on a While inside a frame, and then rewrites little
    module.given_rewrites = frozenset(
        (finder, node)
        for graph, nodes in graphs.items()
        for finder, node, _ in find_hazards(nodes, Sight(graph, nodes, is_sure=True))
    )


def was_given(module: Module, finder: Finder, node: Node | None) -> bool:
    while node is not None and (finder, node) not in module.given_rewrites:
        node = node.origin
    return node is not None


def _is_seen(node: Node) -> bool:
    """The nodes of a cluster are compiled instead."""
    operator = node.operator
    return operator.is_understood and not operator.is_clustered and len(node.inputs) == len(operator.input_types or ())
