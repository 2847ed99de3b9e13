"""Which nodes do more than compute their outputs. `is_stateful` alone does not tell."""

from __future__ import annotations

from tftrim.core.ops import FunctionRef, Operator
from tftrim.core.tensors import dtypes
from tftrim.ir import Effect, Graph, Library, Node, Value, ancestors
from tftrim.ir.node import BRANCH_OPS, CALLER_OPS, CONTROL_FLOW_OPS, PARAMETER
from tftrim.semantics import SEMANTICS

MAX_CALL_DEPTH = 64
"""Analysis follows calls this deep and assumes the worst of what lies deeper."""


class Effects:
    """Remembers the effect of each function, so use a new one after changing a body."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._of_operator: dict[Operator, Effect] = {}
        self._of_body: dict[Graph, Effect] = {}
        self._early_ports: dict[Graph, set[int]] = {}
        self._depth = 0

    def mark(self, graph: Graph) -> Effect:
        """Set `effect` on every node, and give the strongest."""
        strongest = Effect.NONE
        for node in graph.nodes:
            node.effect = self.of(node)
            strongest = max(strongest, node.effect)
        return strongest

    def of(self, node: Node) -> Effect:
        effect = self._of_operator.get(node.operator)
        if effect is None:
            effect = self._of_operator[node.operator] = self._declared(node)
        if effect < Effect.READ and reads_reference(node):
            return Effect.READ
        return Effect.NONE if effect is Effect.READ and _reads_frozen_table(node) else effect

    def of_function(self, reference: FunctionRef) -> Effect:
        body = self._library.body(reference)
        if body is None or self._depth >= MAX_CALL_DEPTH:
            return Effect.WRITE
        if body not in self._of_body:
            self._of_body[body] = Effect.WRITE  # what a recursive call finds
            self._depth += 1
            self._of_body[body] = self.mark(body)
            self._depth -= 1
        return self._of_body[body]

    def is_early(self, value: Value) -> bool:
        """Whether this result of an If or Case can be had without one of its writes.

        Once TensorFlow has lowered the node, such a write runs only for those who wait for the node or fetch from it.
        """
        node = value.node
        if node.op not in BRANCH_OPS or self.of(node) is not Effect.WRITE:
            return False
        bodies = map(self._library.body, self._library.references(node))
        return any(body is not None and value.port in self._early_ports_of(body) for body in bodies)

    def may_skip(self, body: Graph, writers: list[Node]) -> bool:
        """Whether the body can end without one of these writes, or without a write of a branch that nothing awaits."""
        if not writers:
            return False
        if any(self.is_early(value) for node in body.nodes if not node.control_users for value in node.outputs):
            return True
        return not ancestors([body.sink]).keys() >= set(writers)

    def _early_ports_of(self, body: Graph) -> set[int]:
        if body not in self._early_ports:
            writers = {node for node in body.nodes if self.of(node) is Effect.WRITE}
            results = enumerate(body.results) if writers else ()
            self._early_ports[body] = {port for port, value in results if writers.difference(ancestors([value.node]))}
        return self._early_ports[body]

    def _declared(self, node: Node) -> Effect:
        operator = node.operator
        if node.op == PARAMETER:
            return Effect.NONE
        if not operator.is_understood or operator.definition is None:
            return Effect.WRITE
        if node.op in CALLER_OPS or operator.definition.is_function:
            return max(map(self.of_function, self._library.references(node)), default=Effect.WRITE)
        semantics = SEMANTICS.get(node.op)
        if semantics is None or operator.attrs.functions:
            return Effect.WRITE
        if semantics.effect is not None:
            return semantics.effect
        types = (*(operator.input_types or ()), *(operator.output_types or ()))
        touches_state = any(dtype is None or dtype.is_ref or dtype is dtypes.resource for dtype in types)
        return Effect.WRITE if touches_state or operator.definition.is_stateful else Effect.NONE


def _reads_frozen_table(node: Node) -> bool:
    """A HashTable is filled once and for all, so a lookup need only come after whatever it came after."""
    return (
        node.op in ("LookupTableFindV2", "LookupTableSizeV2")
        and bool(node.inputs)
        and node.inputs[0].produced_by("HashTableV2") is not None
    )


def reads_reference(node: Node) -> bool:
    """A reference-typed input is read when its consumer runs, so the consumer keeps its place among the writes."""
    for value in node.inputs:
        if value.dtype is not None and value.dtype.is_ref:
            return not (node.op in CONTROL_FLOW_OPS and node.op.startswith("Ref"))
    return False
