"""Spell an optimized module the way an older TensorFlow release reads it."""

from __future__ import annotations

from functools import cache

from tftrim.core import proto
from tftrim.core.ops import NO_ATTRS
from tftrim.ir import Function, Graph
from tftrim.ir.node import PARAMETER
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import Target
from tftrim.targets.releases import CURRENT, Release

_OLDER_NAMES = {
    "CheckNumericsV2": "CheckNumerics",
    "QuantizeAndDequantizeV4": "QuantizeAndDequantizeV2",
    "StatelessCase": "Case",
}
"""Pairs with the same inputs, outputs and attrs. They differ in an error's wording, a gradient, and a hint."""

_ANNOTATED_ARGS_VERSION = 987
"""That of the oldest listed release whose function signatures describe handles."""


def names_a_release(target: Target) -> bool:
    return target.release is not None


@graph_pass(Stage.FIT, when=names_a_release, required=True)
def fit_release(scope: Scope) -> None:
    """Rename the ops, and strip the attrs and annotations, that the target release does not know."""
    module, release = scope.job.module, scope.job.target.release
    assert release is not None
    functions = [function for function in module.library if not function.is_polymorphic]
    for graph in (module.graph, *(function.body for function in functions)):
        _rename_ops(graph, release)
        _fit_attrs(graph, release)
        if release is not CURRENT:
            _drop_full_types(graph)
    if release is not CURRENT:
        module.header = _without_debug_info(module.header)
    if release.graph_version < _ANNOTATED_ARGS_VERSION:
        for function in functions:
            _drop_arg_annotations(function)


def _rename_ops(graph: Graph, release: Release) -> None:
    for node in graph:
        if not node.operator.is_understood or release.definition(node.op) is not None:
            continue
        if node.op in _OLDER_NAMES:
            node.op = _OLDER_NAMES[node.op]
            graph.set_attrs(node, node.attrs)
        elif node.op == "DisableCopyOnRead":  # it only spares later reads a copy
            # A control edge names no port, so an Identity keeps the node as dead as its input.
            handle = graph.add(graph.make(f"{node.name}/handle", "Identity", node.inputs, node.device))
            graph.add_controls(node, [handle])
            graph.set_inputs(node, [])
            node.op = "NoOp"
            graph.set_attrs(node, NO_ATTRS)


def _fit_attrs(graph: Graph, release: Release) -> None:
    fitted = cache(release.fitted)
    for node in graph.nodes:
        if node.op != PARAMETER and fitted(node.operator) is not node.operator:
            graph.set_attrs(node, fitted(node.operator).attrs)


def _drop_full_types(graph: Graph) -> None:
    """These, like the fields below, are hints that an older text parser refuses and that releases read differently."""
    for node in graph.nodes:
        if node.extra:
            rest = proto.NodeDef.FromString(node.extra)
            rest.ClearField("experimental_type")
            node.extra = rest.SerializeToString()


def _without_debug_info(header: proto.GraphDef) -> proto.GraphDef:
    plain = proto.GraphDef.FromString(header.SerializeToString())
    plain.ClearField("debug_info")
    return plain


def _drop_arg_annotations(function: Function) -> None:
    """The source is shared with copies of the module, so it is replaced rather than changed."""
    source = function.source
    function.source = proto.FunctionDef(
        signature=source.signature, attr=source.attr, resource_arg_unique_id=source.resource_arg_unique_id
    )
    signature = function.source.signature
    signature.ClearField("is_distributed_communication")
    for arg in (*signature.input_arg, *signature.output_arg):
        arg.ClearField("handle_data")
        arg.ClearField("experimental_full_type")
