"""Expand TensorFlow.js's fused ops into portable ones."""

from __future__ import annotations

from typing import Any

from tftrim.ir import Graph, Node, Value, topological_order
from tftrim.targets.tfjs import FUSED_OPS

_PLAIN_OPS = {fused: plain for plain, fused in FUSED_OPS.items()}
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "Sigmoid", "Tanh", "LeakyRelu")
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
        fused = tuple(step for step in fused if step != "NoOp")  # it stands where there is no bias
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
