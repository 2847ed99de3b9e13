"""Put a graph into the form that TensorFlow.js's executor expects."""

from __future__ import annotations

from tftrim.core.ops import Attrs
from tftrim.core.tensors import ArrayTensor
from tftrim.formats.tfjs.support import INT32, exceeds_int32
from tftrim.ir import Graph, Node, Value
from tftrim.ir.node import CONTROL_FLOW_OPS, MERGE_OPS, PARAMETER
from tftrim.ir.traversal import ancestors

_PASS_THROUGH_OPS = ("CheckNumerics", "CheckNumericsV2", "PreventGradient", "GuaranteeConst", "DeepCopy")
CHECK_OPS = ("Assert", "CheckNumerics", "CheckNumericsV2")


def lower(graph: Graph) -> None:
    for node in graph:
        _replace_lacking(graph, node)
    _drop_idle_controls(graph)
    needed = ancestors([graph.sink, *graph.parameters, *(node for node in graph.nodes if node.is_pinned)])
    for node in graph:
        if node not in needed:
            graph.remove(node)
    for node in graph:
        _clip_slice_bounds(node)
        _gate_constant(graph, node)
        _move_controls_off_lists(graph, node)


def add_identity(graph: Graph, value: Value, name: str) -> Value:
    return graph.add(graph.make(name, "Identity", [value])).output


def spell_out_attrs(graph: Graph) -> None:
    """TensorFlow.js has other defaults than TensorFlow, and no use for hints, devices or debug info."""
    for node in graph.nodes:
        if node.op != PARAMETER:
            settings = node.operator.settings
            graph.set_attrs(node, Attrs({name: settings[name] for name in settings if not name.startswith("_")}))
            node.device, node.extra = "", b""


def _replace_lacking(graph: Graph, node: Node) -> None:
    if not node.operator.is_understood or (node.is_pinned and node.outputs):
        return
    if node.op == "Assert":
        replacement = graph.make(node.name, "NoOp")
    elif node.op in _PASS_THROUGH_OPS:
        replacement = graph.make(node.name, "Identity", node.inputs)
    elif node.op == "Erfc":
        terms = [graph.add(graph.make(f"{node.name}/{op}", op, node.inputs)).output for op in ("OnesLike", "Erf")]
        replacement = graph.make(node.name, "Sub", terms)
    else:
        return
    graph.substitute(node, graph.add(replacement))


def _drop_idle_controls(graph: Graph) -> None:
    """A control edge matters only after an effect, or where it places a node in a branch or loop."""
    origins = [node for node in graph.nodes if node.op in CONTROL_FLOW_OPS or _may_have_effect(node)]
    significant = ancestors(origins, lambda node: node.successors)
    for node in graph.nodes:
        graph.set_controls(node, [control for control in node.controls if control in significant])


def _may_have_effect(node: Node) -> bool:
    definition = node.operator.definition
    if definition is None:
        return node.op != PARAMETER
    return definition.is_stateful or any(value.dtype and value.dtype.is_ref for value in node.inputs)


def _clip_slice_bounds(node: Node) -> None:
    """Exporters spell "to the end" as the largest int64, which means the same as the largest int32."""
    if node.tensor is None or not exceeds_int32(node.tensor):
        return
    if all(user.op == "StridedSlice" and index > 0 for user, index in node.output.uses):
        node.tensor = ArrayTensor(node.tensor.array().clip(INT32.min, INT32.max), node.tensor.dtype)


def _gate_constant(graph: Graph, node: Node) -> None:
    """To TensorFlow.js a Const is always there, even in a branch that is not taken. An Identity of it does wait."""
    if node.op == "Const" and node.tensor is not None and node.controls:
        constant = graph.add(graph.make_const(f"{node.name}/value", node.tensor))
        graph.substitute(node, add_identity(graph, constant.output, node.name).node)


def _move_controls_off_lists(graph: Graph, node: Node) -> None:
    """TensorFlow.js takes a control input for one more item of a list."""
    definition = node.operator.definition
    if not (node.controls and node.inputs and definition and any(arg.is_list for arg in definition.inputs)):
        return
    # A Merge runs once any input is there, so each of its inputs must wait.
    for index in range(len(node.inputs) if node.op in MERGE_OPS else 1):
        gated = add_identity(graph, node.inputs[index], f"{node.name}/after")
        graph.add_controls(gated.node, node.controls)
        graph.set_input(node, index, gated)
    graph.set_controls(node, ())
