"""Warn of the nodes that touch files, use the network or run code that is not in the graph."""

from collections.abc import Iterable

from tftrim.core.tensors import dtypes
from tftrim.ir import Module, Node, ancestors
from tftrim.ir.lookup import split_name
from tftrim.ir.module import LOADING
from tftrim.semantics.outside import OUTSIDE_OPS
from tftrim.validate.findings import Findings

_WRITES_CHECKPOINT = frozenset({"Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints"})
_READS_CHECKPOINT = frozenset({"Restore", "RestoreSlice", "RestoreV2"})
READS_ASSET = frozenset({"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"})


def check_outside_ops(module: Module, graphs: Iterable[Findings]) -> None:
    """A model's own saver is spared, since it writes only when asked to, and so is reading its files as it loads."""
    suspects = [(found, node) for found in graphs for node in found.nodes if reaches_outside(node)]
    if not suspects:
        return
    served, ever_run = _run_by(module, module.served), _run_by(module, module.signatures)
    for found, node in suspects:
        writes_when_asked = node.op in _WRITES_CHECKPOINT and node not in ever_run
        if not writes_when_asked and not (reads_own_file(node, module) and node not in served):
            message = f"{node.op} can touch files, use the network or run code; run this model only if you trust it"
            found.warning(node, "outside-op", message)


def reaches_outside(node: Node) -> bool:
    if node.op == "PrintV2":
        return str(node.attr("output_stream")).startswith("file://")
    return node.op in OUTSIDE_OPS


def reads_own_file(node: Node, module: Module) -> bool:
    """The checkpoint, or an asset. A loader feeds the paths of assets, so a constant path is not one."""
    if node.op not in READS_ASSET or len(node.inputs) != 2:
        return node.op in _READS_CHECKPOINT
    has_assets = LOADING in module.signatures and bool(module.signatures[LOADING].inputs)
    return has_assets and (node.inputs[1].is_fed or node.inputs[1].node.op != "Const")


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
