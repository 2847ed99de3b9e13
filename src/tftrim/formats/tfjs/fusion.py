"""TensorFlow.js's fused ops: expanded into portable ones on reading, and formed again on writing."""

from __future__ import annotations

from typing import Any

from tftrim.core.ops import Attrs
from tftrim.core.tensors import dtypes
from tftrim.ir import Graph, Node, Value, topological_order

_PLAIN_OPS = {
    "_FusedMatMul": "MatMul",
    "_FusedConv2D": "Conv2D",
    "FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
}
_FUSED_OPS = {plain: fused for fused, plain in _PLAIN_OPS.items()}
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Sigmoid", "Tanh", "LeakyRelu")
_FUSIBLE_ACTIVATIONS = ("Relu", "Relu6", "Elu")  # those that every backend has for all three ops
_STEPS_WITH_ARGUMENT = ("BiasAdd", "Prelu")
_DEFAULT_LEAK = 0.2


def expand_fused_ops(graph: Graph) -> None:
    """A node of a form that is not known here stays, for validation to report."""
    for node in topological_order(graph):
        steps = _steps(node)
        if steps is None or not all(value.dtype and value.dtype.is_float for value in node.inputs):
            continue
        result = _Expansion(graph, node).build(steps)
        result.node.name = node.name
        graph.substitute(node, result.node)


def _steps(node: Node) -> tuple[str, ...] | None:
    """The ops that the node applies in turn to its first input."""
    fused = node.attrs.get("fused_ops")
    if node.op in _PLAIN_OPS and isinstance(fused, tuple):
        steps, known = (_PLAIN_OPS[node.op], *fused), (*_ACTIVATIONS, *_STEPS_WITH_ARGUMENT)
        is_known = all(step in known for step in fused)
        arguments = 1 + sum(step in _STEPS_WITH_ARGUMENT for step in fused)
    else:
        steps, is_known, arguments = (node.op,), node.op == "Prelu", 1
    return steps if is_known and len(node.inputs) == 1 + arguments and len(node.outputs) <= 1 else None


class _Expansion:
    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph = graph
        self.node = node

    def build(self, steps: tuple[str, ...]) -> Value:
        value, *arguments = self.node.inputs
        for step in steps:
            if step == "Prelu":
                value = self._prelu(value, arguments.pop(0))
            elif step == "LeakyRelu":
                value = self._add(step, value, alpha=self.node.attrs.get("leakyrelu_alpha", _DEFAULT_LEAK))
            elif step in _ACTIVATIONS:
                value = self._add(step, value)
            else:
                value = self._add(step, value, arguments.pop(0), **self._attrs_for(step))
        return value

    def _prelu(self, x: Value, slope: Value) -> Value:
        negative_part = self._add("Relu", self._add("Neg", x))
        return self._add("Sub", self._add("Relu", x), self._add("Mul", slope, negative_part))

    def _attrs_for(self, op: str) -> dict[str, Any]:
        definition = self.graph.ops.definition(op)
        assert definition is not None
        return {name: value for name, value in self.node.attrs.items() if name in definition.attrs and name != "T"}

    def _add(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        return self.graph.add(self.graph.make(f"{self.node.name}/{op}", op, inputs, self.node.device, **attrs)).output


def fuse_ops(graph: Graph) -> None:
    """A matrix product or convolution, its bias and its activation become one kernel."""
    for bias_add in graph:
        if bias_add.op != "BiasAdd" or bias_add.output.dtype is not dtypes.float32:
            continue
        product = bias_add.inputs[0].produced_by(*_FUSED_OPS)
        if product is None or not _is_inner(product) or product.attr("data_format") not in (None, "NHWC"):
            continue
        chain = [product, bias_add]
        if _is_inner(bias_add) and bias_add.output.consumers[0].op in _FUSIBLE_ACTIVATIONS:
            chain += bias_add.output.consumers
        if not any(node.controls or node.output.is_fed for node in chain):
            _fuse(graph, chain)


def _is_inner(node: Node) -> bool:
    return node.output.has_one_use and not node.control_users


def _fuse(graph: Graph, chain: list[Node]) -> None:
    product, bias_add, last = chain[0], chain[1], chain[-1]
    attrs = product.operator.settings | {"fused_ops": tuple(node.op for node in chain[1:]), "num_args": 1}
    operator = graph.ops.operator(_FUSED_OPS[product.op], Attrs(attrs))
    fused = Node(last.name, operator, [*product.inputs, bias_add.inputs[1]])
    fused.outputs = [Value(fused, 0, last.output.dtype)]
    graph.substitute(last, graph.add(fused))
    for node in reversed(chain[:-1]):
        graph.remove(node)
