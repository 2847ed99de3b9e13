"""Put a model into the form that TensorFlow.js's executor expects, or name what it lacks."""

from __future__ import annotations

from tftrim.core.ops import Attrs
from tftrim.core.tensors import ArrayTensor, dtypes
from tftrim.ir import Graph, Node, Value
from tftrim.ir.node import MERGE_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import tfjs
from tftrim.transforms.lower.tfjs import is_for_tfjs
from tftrim.validate.importers import refuse_obstacles

_LOOKUP_OPS = ("LookupTableFind", "LookupTableFindV2")


@graph_pass(Stage.LOWER, ops=("StridedSlice",), when=is_for_tfjs, required=True)
def clip_slice_bounds(scope: Scope) -> None:
    """A slice bound beyond 32 bits, as exporters spell "to the end" -> the nearest int32."""
    for node in scope.graph.nodes:
        if node.tensor is None or not all(user.op == "StridedSlice" and index for user, index in node.output.uses):
            continue
        if tfjs.exceeds_int32(node.tensor) and scope.record(node, node):
            node.tensor = ArrayTensor(node.tensor.array().clip(tfjs.INT32.min, tfjs.INT32.max), node.tensor.dtype)


@graph_pass(Stage.LOWER, ops=_LOOKUP_OPS, when=is_for_tfjs, required=True)
def reshape_lookups(scope: Scope) -> None:
    """LookupTableFind, which gives a vector there -> the same, reshaped like its keys."""
    graph = scope.graph
    for node in graph:
        if node.op in _LOOKUP_OPS and node.inputs[1].shape.rank != 1 and scope.record(node, node):
            uses = list(node.output.uses)
            sizes = graph.add(graph.make(f"{node.name}/Shape", "Shape", [node.inputs[1]])).output
            found = graph.add(graph.make(f"{node.name}/Reshape", "Reshape", [node.output, sizes])).output
            found.fact = node.output.fact
            for user, index in uses:
                graph.set_input(user, index, found)


@graph_pass(Stage.FIT, when=is_for_tfjs, required=True)
def refuse_what_tfjs_lacks(scope: Scope) -> None:
    """Write nothing if TensorFlow.js would fail or give other answers. Skip it for ops that you register there."""
    refuse_obstacles(scope.job.module, tfjs.name(), tfjs.obstacle)


@graph_pass(Stage.FIT, when=is_for_tfjs, required=True)
def wait_through_identities(scope: Scope) -> None:
    """Move to an Identity the control inputs of a Const, which it ignores, and those that it takes for list items."""
    for graph in all_graphs(scope):
        for node in [node for node in graph.nodes if node.controls]:
            definition = node.operator.definition
            if node.tensor is not None and scope.record(node):
                constant = graph.add(graph.make_const(f"{node.name}/value", node.tensor))
                graph.substitute(node, graph.add(graph.make(node.name, "Identity", [constant.output])))
            elif (
                node.inputs
                and definition
                and any(arg.is_list for arg in definition.inputs)
                and scope.record(node, node)
            ):
                _move_controls_to_inputs(graph, node)


def _move_controls_to_inputs(graph: Graph, node: Node) -> None:
    # A Merge runs once any input is there, so each of its inputs must wait.
    for index in range(len(node.inputs) if node.op in MERGE_OPS else 1):
        gated = graph.add(graph.make(f"{node.name}/after", "Identity", [node.inputs[index]])).output
        graph.add_controls(gated.node, node.controls)
        graph.set_input(node, index, gated)
    graph.set_controls(node, ())


@graph_pass(Stage.FIT, when=lambda target: is_for_tfjs(target) and target.release is None)
def fuse_layers_for_tfjs(scope: Scope) -> None:
    """MatMul, Conv2D or DepthwiseConv2dNative, BiasAdd, and Relu, Relu6 or Elu -> one op."""
    for graph in all_graphs(scope):
        for bias_add in [node for node in graph.nodes if node.op == "BiasAdd" and node.output.dtype is dtypes.float32]:
            product = bias_add.inputs[0].produced_by(*tfjs.FUSED_OPS)
            if product is None or not _is_inner(product) or tfjs.obstacle(product):
                continue
            chain = [product, bias_add]
            if _is_inner(bias_add) and bias_add.output.consumers[0].op in tfjs.FUSED_ACTIVATIONS:
                chain += bias_add.output.consumers
            if not any(node.controls or node.output.is_opaque for node in chain):
                _fuse(scope, graph, chain)


def _is_inner(node: Node) -> bool:
    return node.output.has_one_use and not node.control_users


def _fuse(scope: Scope, graph: Graph, chain: list[Node]) -> None:
    product, bias_add, last = chain[0], chain[1], chain[-1]
    attrs = product.operator.settings | {"fused_ops": tuple(node.op for node in chain[1:]), "num_args": 1}
    operator = graph.ops.operator(tfjs.FUSED_OPS[product.op], Attrs(attrs))
    fused = Node(last.name, operator, [*product.inputs, bias_add.inputs[1]])
    if not scope.record(last, fused):
        return
    fused.outputs = [Value(fused, 0, last.output.dtype)]
    fused.output.fact = last.output.fact
    graph.substitute(last, graph.add(fused))
    for node in reversed(chain[:-1]):
        scope.job.journal.note_fate(scope.step, node, fused)
        graph.remove(node)


def all_graphs(scope: Scope) -> list[Graph]:
    return [scope.graph, *scope.library.reachable(scope.graph.nodes).values()]
