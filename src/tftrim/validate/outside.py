"""Warn of the nodes that touch files, use the network or run code that is not in the graph."""

from collections.abc import Iterable

from tftrim.core.tensors import dtypes
from tftrim.ir import Module, Node, ancestors
from tftrim.ir.lookup import split_name
from tftrim.semantics.outside import OUTSIDE_OPS
from tftrim.validate.findings import Findings

_WRITES_CHECKPOINT = frozenset({"Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints"})
READS_CHECKPOINT = frozenset({"Restore", "RestoreSlice", "RestoreV2"})


def check_outside_ops(module: Module, graphs: Iterable[Findings]) -> None:
    """A model's own saver is spared: it writes only when asked to, and reads only while the model is loaded."""
    suspects = [(found, node) for found in graphs for node in found.nodes if reaches_outside(node)]
    if not suspects:
        return
    served, ever_run = _run_by(module, module.served), _run_by(module, module.signatures)
    for found, node in suspects:
        writes_when_asked = node.op in _WRITES_CHECKPOINT and node not in ever_run
        if not writes_when_asked and not (node.op in READS_CHECKPOINT and node not in served):
            message = f"{node.op} can touch files, use the network or run code; run this model only if you trust it"
            found.warning(node, "outside-op", message)


def reaches_outside(node: Node) -> bool:
    if node.op == "PrintV2":
        return str(node.attr("output_stream")).startswith("file://")
    return node.op in OUTSIDE_OPS


def _run_by(module: Module, keys: Iterable[str]) -> set[Node]:
    """The nodes that these signatures run, those in functions included."""
    nodes = module.graph.by_name()
    signatures = [module.signatures[key] for key in keys]
    names = [name for each in signatures for name in (*each.outputs.values(), *each.targets)]
    savers = tuple(name.removesuffix("restore_all") for name in nodes if name.endswith("/restore_all"))
    roots = [nodes[split_name(name)[0]] for name in names]
    top = ancestors(node for node in roots if not _ends_saver(node, savers))
    return {*top, *(node for body in module.library.reachable(top).values() for node in body.nodes)}


def _ends_saver(node: Node, saver_scopes: tuple[str, ...]) -> bool:
    """Nothing consumes the last nodes of a saver, so they pass for outputs where a GraphDef names none."""
    return node.name.startswith(saver_scopes) and all(value.dtype is dtypes.string for value in node.outputs)
