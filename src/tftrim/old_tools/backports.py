"""The transforms that respell ops for runtimes from before TensorFlow 1.0."""

from __future__ import annotations

from tftrim.core import proto
from tftrim.core.errors import ModelError
from tftrim.core.tensors import as_tensor, dtypes
from tftrim.ir import Graph, Node, Value
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.old_tools.draft import Draft
from tftrim.old_tools.grammar import Call

_ARRAY_SOURCES = ("TensorArrayV3", "TensorArrayGradV3")
_LAST_PRODUCER_WITH_V2_ARRAYS = 25


def backport_concatv2(draft: Draft, call: Call) -> None:
    graph = draft.graph
    for node in graph:
        if node.op == "ConcatV2" and node.operator.is_understood and node.inputs:
            *parts, axis = node.inputs
            if axis.dtype is dtypes.int64:
                axis = graph.add(graph.make(f"{node.name}/axis", "Cast", [axis], DstT=dtypes.int32)).output
            graph.recast(node, "Concat", [axis, *parts])


def backport_tensor_array_v3(draft: Draft, call: Call) -> None:
    graph = draft.graph
    nodes = [node for node in graph.nodes if _is_array_op(node)]
    if not nodes:
        return
    draft.validate()
    for node in nodes:
        if node.op in _ARRAY_SOURCES:
            _retype_handle(graph, node.output)
            _replace_flow(graph, node)
    for node in nodes:
        node.op = node.op.removesuffix("V3") + "V2"
        graph.set_attrs(node, node.attrs.without("identical_element_shapes", "_output_shapes"))
    if draft.module.producer > _LAST_PRODUCER_WITH_V2_ARRAYS:
        draft.module.header = proto.GraphDef.FromString(draft.module.header.SerializeToString())
        draft.module.header.versions.producer = _LAST_PRODUCER_WITH_V2_ARRAYS
        draft.notes.append(f"the GraphDef version is now {draft.module.producer}, the last with TensorArrayV2")


def _is_array_op(node: Node) -> bool:
    return node.op.startswith("TensorArray") and node.op.endswith("V3") and node.operator.is_understood


def _retype_handle(graph: Graph, handle: Value) -> None:
    """The older handle is a string, also where it passes into a loop or a branch."""
    pending = [handle]
    while pending:
        for user in pending.pop().consumers:
            if user.op not in CONTROL_FLOW_OPS and user.op != "Identity":
                if not _is_array_op(user):
                    raise ModelError(f"a TensorArray goes to {user.op} node {user.name}, which has no older form")
            elif user.attr("T") is dtypes.resource:
                pending += [value for value in user.outputs if value.dtype is dtypes.resource]
                graph.set_attrs(user, user.attrs.without("_output_shapes").updated(T=dtypes.string))


def _replace_flow(graph: Graph, node: Node) -> None:
    """The older ops give no flow, whose only use is to make its consumers wait."""
    flow = node.outputs.pop()
    if flow.uses:
        stand_in = graph.add(graph.make_const(f"{node.name}/flow", as_tensor(0.0), node.device))
        graph.add_controls(stand_in, [node])
        graph.replace_uses(flow, stand_in.output)
