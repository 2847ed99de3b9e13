"""Refuse to run a model that can reach outside its graph."""

from __future__ import annotations

from collections.abc import Collection

from tftrim.core.errors import InputError, listed
from tftrim.formats import Package
from tftrim.formats.saved_model.assets import asset_faults
from tftrim.ir import Module, Node, ancestors
from tftrim.ir.lookup import split_name
from tftrim.validate.outside import READS_ASSET, reaches_outside, reads_own_file
from tftrim.validate.structure import needed_nodes

_ONLY_READS = READS_ASSET | frozenset(
    "ReadFile MatchingFiles ImmutableConst GenerateVocabRemapping ReaderRead ReaderReadUpTo".split()  # noqa: SIM905
)


def refuse_outside_ops(package: Package, module: Module, which: str) -> None:
    """Loading may read the model's own checkpoint, and fill tables from its assets."""
    if package.meta_graph_file and (fault := next(asset_faults(module, package.meta_graph_file), None)):
        raise InputError(fault)
    reasons = {
        "choose --outputs that do not need that, or": _needed_outside_ops,
        "no output needs that, but TensorFlow may run it all the same, so": _evaluated_outside_ops,
    }
    for advice, find in reasons.items():
        if found := find(module):
            named = listed([f"{node.op} {node.name}" for node in found])
            raise InputError(
                f"{which} can touch files, use the network or run code ({named}); "
                f"{advice} pass --trust if you trust the model"
            )


def _needed_outside_ops(module: Module) -> list[Node]:
    nodes = module.graph.by_name()
    restore_op = split_name(module.meta_graph.saver_def.restore_op_name)[0] if module.meta_graph else ""
    restoring = ancestors([nodes[restore_op]] if restore_op in nodes else [])
    # With broken wiring, TensorFlow may not connect the nodes as tftrim does.
    running = _with_bodies(module, module.graph.nodes if module.graph.defects else [*needed_nodes(module), *restoring])
    targets = [nodes[name] for signature in module.served.values() for name in signature.targets]
    serving = _with_bodies(module, ancestors([*targets, *(value.node for value in module.graph.results)]))
    return [node for node in running if reaches_outside(node) and (node in serving or not reads_own_file(node, module))]


def _evaluated_outside_ops(module: Module) -> list[Node]:
    """TensorFlow evaluates any node without state to learn a shape or a constant, even while it imports a graph.

    It also replaces a call by one of another function that implements the same interface.
    """
    library = module.library
    plain = [function for function in library if not function.is_polymorphic]
    gradients = {*library.gradients.values()}
    stand_ins = [node for each in plain if "api_implements" in each.source.attr for node in each.body.nodes]
    optimized = [node for each in plain if each.name in gradients for node in each.body.nodes]
    stateless = [node for node in _with_bodies(module, [*module.graph.nodes, *optimized]) if not _has_state(node)]
    running = _with_bodies(module, [*stateless, *stand_ins])
    return [node for node in running if reaches_outside(node) and node.op not in _ONLY_READS]


def _has_state(node: Node) -> bool:
    return node.operator.definition is not None and node.operator.definition.is_stateful


def _with_bodies(module: Module, nodes: Collection[Node]) -> dict[Node, None]:
    bodies = module.library.reachable(nodes).values()
    return dict.fromkeys([*nodes, *(node for body in bodies for node in body.nodes)])
