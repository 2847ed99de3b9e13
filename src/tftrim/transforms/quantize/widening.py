"""Keep weights of fewer bits from being widened on every request. In a SavedModel, loading widens the rest."""

from __future__ import annotations

from tftrim.core.tensors import as_tensor
from tftrim.ir import Graph, Node, Value
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.rewrite.prune import tidy
from tftrim.targets import Container, Target
from tftrim.transforms.lower.variables import MIN_VARIABLE_BYTES
from tftrim.views.stored_weights import Weight, final_weights

_MAX_FOLDED_BYTES = 10 << 20
"""TensorFlow computes a constant up to this size once, before the first request."""


def is_run_by_tensorflow(target: Target) -> bool:
    return target.container is not Container.TFJS


@graph_pass(Stage.FIT, when=is_run_by_tensorflow)
def widen_after_gather(scope: Scope) -> None:
    """Gather(Cast(table), ids) -> Cast(Gather(table, ids)), for a large embedding that is stored in fewer bits."""
    slow = 0
    for graph in scope.library.writable_graphs(scope.graph):
        weights = [each for each in final_weights(graph) if each.is_narrow and each.nbytes >= MIN_VARIABLE_BYTES]
        for weight in weights:
            uses = list(weight.node.output.uses)
            if not all(index == 0 and _takes_rows(scope, user, weight) for user, index in uses):
                slow += weight.nbytes * (weight.nbytes > _MAX_FOLDED_BYTES)
                continue
            for gather, _ in uses:
                if scope.record(gather, gather):
                    _gather_first(graph, gather, weight)
        if weights:
            tidy(Scope(scope.job, graph))
    if slow and scope.job.target.container is Container.GRAPH_DEF:
        scope.job.journal.say(
            f"in a GraphDef every request widens {slow >> 20} MiB of weights again, which takes about "
            f"{slow >> 20} ms; a SavedModel (-o FOLDER/) widens them once, as it loads"
        )


def _takes_rows(scope: Scope, node: Node, weight: Weight) -> bool:
    if node.op != "GatherV2" or not node.operator.is_understood or node.attr("batch_dims") or node.output.is_opaque:
        return False
    narrow = scope.graph.ops.operator(node.op, node.attrs.updated(Tparams=weight.stored.dtype))
    if node.operator.is_clustered or not scope.job.can_run(narrow, node.device):
        return False
    axis = node.inputs[2].produced_by("Const")
    is_elementwise = all(step.op != "Dequantize" for step in weight.steps)
    return is_elementwise and axis is not None and axis.tensor is not None and axis.tensor.ints == (0,)


def _gather_first(graph: Graph, gather: Node, weight: Weight) -> None:
    def add(op: str, inputs: list[Value], **attrs: object) -> Value:
        return graph.add(graph.make(f"{gather.name}/{op}", op, inputs, gather.device, **attrs)).output

    def rows_of(value: Value) -> Value:
        node, tensor = value.node, value.node.tensor
        if node.op == "Cast":
            return add("Cast", [rows_of(node.inputs[0])], DstT=value.dtype)
        if tensor is None:
            return add(node.op, [rows_of(each) for each in node.inputs])
        if len(tensor.shape) < len(weight.stored.shape):
            return value
        if tensor.shape[0] == weight.stored.shape[0]:
            return add("GatherV2", [value, *gather.inputs[1:]])
        row = graph.add(graph.make_const(node.name, as_tensor(tensor.array()[0], tensor.dtype), node.device))
        graph.add_controls(row, node.controls)
        return row.output

    last = rows_of(weight.node.output).node
    graph.add_controls(last, [control for step in weight.steps if step.inputs for control in step.controls])
    last.name, last.is_pinned, last.output.fact = gather.name, gather.is_pinned, gather.output.fact
    graph.substitute(gather, last)
