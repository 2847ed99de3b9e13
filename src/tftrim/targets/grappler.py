"""How a graph looks to Grappler, the optimizer that TensorFlow runs on every model that it loads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tftrim.core.tensors import LARGE_BYTES, Array, Tensor
from tftrim.ir import Graph, Node, Value
from tftrim.ir.node import CONTROL_FLOW_OPS, SWITCH_OPS
from tftrim.targets.target import Container, Target

KEEP = "_grappler_do_not_remove"
"""Grappler neither folds a node with this attr nor merges it into a consumer. Other runtimes ignore the attr."""

_IDLE_OPS = frozenset({"Identity", "StopGradient", "PreventGradient"})


def meets_grappler(target: Target) -> bool:
    return target.container is not Container.TFJS


class Sight:
    """Grappler first folds constants and drops idle nodes, and only then looks for patterns.

    What it sees also depends on what is fetched, and on the shapes that it can infer. A `sure` sight holds what it
    sees in any case, and needs no facts. The other holds all that it may see. `nodes` come after their inputs.
    """

    def __init__(self, graph: Graph, nodes: Iterable[Node], *, is_sure: bool) -> None:
        self.is_sure = is_sure
        self.ops: set[str] = set()
        self._may_lose_uses = not is_sure and not graph.is_body and len(graph.results) > 1
        self._constants: dict[Value, Tensor | None] = {}
        self._sources: dict[Value, Value] = {}
        for node in nodes:
            self.ops.add(node.op)
            if KEEP not in node.attrs and not any(value.is_fed for value in node.outputs):
                self._look_at(node)

    def is_constant(self, value: Value) -> bool:
        return value in self._constants

    def number(self, value: Value) -> Any:
        """The number that fills a constant, if it is known."""
        tensor = self._constants.get(value)
        return tensor.uniform if tensor is not None and tensor.is_readable else None

    def array(self, value: Value) -> Array | None:
        tensor = self._constants.get(value)
        return tensor.array() if tensor is not None and tensor.is_readable and tensor.nbytes < LARGE_BYTES else None

    def source(self, value: Value) -> Value:
        """The value that stands here once the idle nodes are gone."""
        return self._sources.get(value, value)

    def producer(self, value: Value, *ops: str) -> Node | None:
        return self.source(value).produced_by(*ops) if value not in self._constants else None

    def absorbed(self, value: Value, *ops: str) -> Node | None:
        """The producer, if it is one of `ops` and Grappler may merge it into the consumer."""
        node = self.producer(value, *ops)
        if node is None or KEEP in node.attrs or (self.is_sure and (node.controls or node.control_users)):
            return None
        return node if self._may_lose_uses or (value.has_one_use and node.output.has_one_use) else None

    def _look_at(self, node: Node) -> None:
        constants, inputs = self._constants, node.inputs
        if node.tensor is not None:
            constants[node.output] = node.tensor
        elif node.op in _IDLE_OPS and len(inputs) == 1 and inputs[0].node.op not in SWITCH_OPS:
            self._sources[node.output] = self.source(inputs[0])
            if inputs[0] in constants:
                constants[node.output] = constants[inputs[0]]
        elif inputs and all(value in constants for value in inputs) and _can_fold(node):
            constants.update(dict.fromkeys(node.outputs))
        if not self.is_sure:  # it passes constants into loops and functions, too
            constants.update((value, value.tensor) for value in node.outputs if value.tensor is not None)


def _can_fold(node: Node) -> bool:
    definition = node.operator.definition
    return definition is not None and not definition.is_stateful and node.op not in CONTROL_FLOW_OPS
