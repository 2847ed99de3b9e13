"""Guess the outputs of a graph that names none."""

from __future__ import annotations

import re
from collections.abc import Collection

from tftrim.ir.graph import Graph
from tftrim.ir.node import INPUT_OPS, Node, Value
from tftrim.ir.resources import VARIABLE_OPS, upkeep_nodes
from tftrim.ir.traversal import ancestors

_GRADIENT = re.compile(r"(?:^|/)(?:gradients(?:_\d+)?|gradient_tape)/(?:(.+?)_grad(?:_\d+)?/)?")
PIPELINE_OPS = frozenset(
    {"IteratorGetNext", *(f"QueueDequeue{n}{v}" for n in ("", "Many", "UpTo") for v in ("", "V2"))}
)
_SOURCE_OPS = INPUT_OPS | PIPELINE_OPS
_LAYER_OPS = ("MatMul", "BatchMatMul", "Conv", "DepthwiseConv", "FusedBatchNorm", "BiasAdd", "Add", "Einsum")
_ENDING_OPS = frozenset({"Identity", "Reshape", "Squeeze", "Softmax", "Sigmoid", "Tanh", "Relu", "Softplus"})


def likely_outputs(graph: Graph, *, has_weights: bool) -> list[str]:
    """The nodes that nothing consumes. With its weights, a graph is meant for inference."""
    ends = [node for node in graph.nodes if all(after is graph.sink for after in node.successors)]
    computed = [node for node in ends if node.inputs or node.controls or node.operator.definition is None]
    computed = [node for node in computed if not _marks_branch(node)]
    if has_weights:
        computed = _predictions(graph, computed) or computed
    return [name for node in computed or ends for name in [value.name for value in node.outputs] or [node.name]]


def _marks_branch(node: Node) -> bool:
    """`tf.cond` makes one for each branch, needed or not. Fetching it fails whenever the other branch runs."""
    switch = node.op == "Identity" and len(node.inputs) == 1 and node.inputs[0].produced_by("Switch")
    return bool(switch) and node.name.rpartition("/")[2] in ("switch_t", "switch_f")


def _predictions(graph: Graph, ends: list[Node]) -> list[Node]:
    """What follows from the inputs, but not from labels, gradients or updates. Failing that, the last layers."""
    sources = [value for node in graph.nodes if node.op in _SOURCE_OPS for value in node.outputs]
    gradients = {node: match[1] for node in graph.nodes if (match := _GRADIENT.search(node.name))}
    summaries = [node for node in graph.nodes if node.op.endswith("Summary")]
    forward = _after(sources).keys() - upkeep_nodes(graph) - ancestors([*gradients, *summaries], _successors).keys()
    if not gradients:
        return [node for node in ends if node in forward]
    variables = [node.output for node in graph.nodes if node.op in VARIABLE_OPS]
    weights = _after(variables).keys() - _after(sources).keys() | {value.node for value in variables}
    layers = [
        node
        for node in graph.nodes
        if node in forward and node.op.startswith((*_LAYER_OPS, "Gather", "ResourceGather"))
        if any(value.node in weights and not _is_scalar_term(value.node) for value in node.inputs)
    ]
    features = {value for node in ancestors(layers) for value in node.inputs}
    forward -= _after([value for value in sources if value not in features]).keys()
    losses = set(gradients.values())
    later = ancestors(layers, _successors)
    predictions = [node for node in ends if node in forward and node in later and node.name not in losses]
    earlier = ancestors(before for layer in layers for before in layer.predecessors)
    return predictions or [_activated(layer, forward) for layer in layers if layer not in earlier]


def _is_scalar_term(node: Node) -> bool:
    """Such as a penalty on the weights, which is added to a loss."""
    return any(each.op in ("L2Loss", "Sum", "Mean") for each in ancestors([node]))


def _successors(node: Node) -> list[Node]:
    return node.successors


def _after(values: Collection[Value]) -> dict[Node, None]:
    return ancestors((user for value in values for user in value.consumers), _successors)


def _activated(node: Node, forward: Collection[Node]) -> Node:
    while len(users := [user for user in node.output.consumers if user in forward]) == 1 and users[0].op in _ENDING_OPS:
        node = users[0]
    return node
