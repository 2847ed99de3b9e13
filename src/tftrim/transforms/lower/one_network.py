"""What TensorFlow.js and OpenCV both need: one signature, no checks, and few control edges."""

from __future__ import annotations

from tftrim.core.errors import InputError
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE
from tftrim.ir import Effect, ancestors
from tftrim.ir.module import LOADING, Signature
from tftrim.ir.naming import settle_names
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import Target

_CHECK_OPS = ("Assert", "CheckNumerics", "CheckNumericsV2")


def _has_importer(target: Target) -> bool:
    return target.importer is not None


@graph_pass(Stage.LOWER, when=_has_importer, required=True)
def keep_one_signature(scope: Scope) -> None:
    """Keep the only signature or serving_default, and the tensors that --keep names."""
    module, graph, importer = scope.job.module, scope.graph, scope.job.target.importer
    keys, loading = list(module.served), module.signatures.get(LOADING, Signature({}, {}))
    if graph.is_body or (len(keys) == 1 and not loading.inputs):
        return
    if len(keys) != 1 and DEFAULT_SIGNATURE not in keys:
        raise InputError(f"{importer} takes one signature; choose among {', '.join(keys)} with --signature")
    if len(keys) > 1:
        scope.job.journal.say(f"{importer} takes one signature, so only {DEFAULT_SIGNATURE} is written")
    scope.record(graph.sink)
    settle_names(graph)
    named = {name for signature in module.signatures.values() for name in signature.outputs.values()}
    kept = {name: value for name, value in zip(graph.result_names, graph.results) if name not in named}
    signature = module.served[keys[0] if len(keys) == 1 else DEFAULT_SIGNATURE]
    module.bind({DEFAULT_SIGNATURE: signature, LOADING: Signature({}, {}, loading.targets)})
    graph.set_results([*graph.results, *kept.values()], [*graph.result_names, *kept])


@graph_pass(Stage.LOWER, ops=_CHECK_OPS, when=_has_importer, required=True)
def leave_out_checks(scope: Scope) -> None:
    """Assert -> NoOp, and CheckNumerics -> Identity."""
    for node in scope.graph:
        if node.op in _CHECK_OPS and node.operator.is_understood and scope.record(node, node):
            scope.job.journal.say(
                f"{scope.job.target.importer} has no Assert or CheckNumerics, so those checks are left out"
            )
            scope.graph.recast(node, *(("NoOp", []) if node.op == "Assert" else ("Identity", node.inputs)))


@graph_pass(Stage.LOWER, when=_has_importer, required=True)
def drop_idle_controls(scope: Scope) -> None:
    """Keep a control edge only after an effect, or where it places a node in a branch or loop."""
    graph = scope.graph
    origins = [node for node in graph.nodes if node.op in CONTROL_FLOW_OPS or node.effect is not Effect.NONE]
    significant = ancestors(origins, lambda node: node.successors)
    for node in graph.nodes:
        if not significant.keys() >= set(node.controls) and scope.record(node, node):
            graph.set_controls(node, [control for control in node.controls if control in significant])
