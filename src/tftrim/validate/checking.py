"""Every problem of a module: its structure, its version, its reach, and the shapes that meet at each node."""

from collections.abc import Iterator, Mapping

from tftrim.analysis import Conflict, Inference
from tftrim.core.dims import Shape
from tftrim.core.errors import Problem
from tftrim.ir import Module, Value
from tftrim.targets.releases import CURRENT
from tftrim.validate.conflicts import problems_by_node
from tftrim.validate.findings import Findings
from tftrim.validate.outside import check_outside_ops
from tftrim.validate.structure import Structure, needed_nodes

GRAPH_DEF_VERSION = CURRENT.graph_version


def find_problems(module: Module, declared: Mapping[Value, Shape] | None = None) -> list[Problem]:
    """In graph order, the functions last. `declared` overrides the shapes of fed values."""
    structure = Structure(module, needed_only=False)
    _check_version(module, structure.top)
    check_outside_ops(module, structure.graphs.values())
    owners = {node: found for found in structure.graphs.values() for node in found.nodes}
    for node, problem in problems_by_node(_conflicts(module, declared or {}, structure)).items():
        owners[node].record(node, problem)
    return structure.problems()


def _conflicts(module: Module, declared: Mapping[Value, Shape], structure: Structure) -> Iterator[Conflict]:
    """Outputs can be fetched one by one, so what one of them demands of an input is not held against another."""
    broken = {node for found in structure.graphs.values() for node in found.broken}
    signatures = module.signatures
    try:
        for key, signature in signatures.items() or [("", None)]:
            if signature is not None:
                module.bind({key: signature})
            conflicts = Inference(module, for_rewriting=True, declared=declared, broken=broken).run().conflicts
            # Another signature may feed what this one leaves at its default, so its nodes are judged in its own turn.
            judged = needed_nodes(module) if conflicts and len(signatures) > 1 else module.graph.nodes
            yield from (each for each in conflicts if each.function or each.node in judged)
    finally:
        module.bind(signatures)


def _check_version(module: Module, found: Findings) -> None:
    versions = module.header.versions
    if versions.min_consumer > GRAPH_DEF_VERSION:
        needs = f"it asks for GraphDef version {versions.min_consumer}, and tftrim knows up to {GRAPH_DEF_VERSION}"
        found.error(None, "version", f"the graph needs a newer TensorFlow: {needs}")
    if GRAPH_DEF_VERSION in versions.bad_consumers:
        found.error(None, "version", f"the graph refuses GraphDef version {GRAPH_DEF_VERSION}; use another TensorFlow")
