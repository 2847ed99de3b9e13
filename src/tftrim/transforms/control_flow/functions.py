"""Keep one of several functions that differ only in names."""

from __future__ import annotations

from collections.abc import Hashable

from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import Tensor
from tftrim.ir import Effect, Function, Graph, Node, ancestors
from tftrim.ir.node import BRANCH_OPS, WHILE_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.transforms.control_flow.bodies import redirect


class _Bits:
    """A tensor that compares by value."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __hash__(self) -> int:
        return hash(self.tensor.shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Bits) or not (self.tensor.is_readable and other.tensor.is_readable):
            return False
        return self.tensor.same_as(other.tensor)


def structure_of(body: Graph) -> Hashable | None:
    """Equal for bodies that do the same. None for one whose nodes have state of their own, as random ops do."""
    if body.defects or any(node.effect is Effect.FRESH or _is_opaque(node) for node in body.nodes):
        return None
    reached = ancestors([*body.parameters, body.sink])
    numbers = {node: number for number, node in enumerate({**reached, **body.nodes})}
    return tuple(
        (
            node.operator.meaning,
            node.device,
            node.tensor and _Bits(node.tensor),
            tuple(value.dtype for value in node.outputs),
            tuple((numbers[value.node], value.port) for value in node.inputs),
            frozenset(numbers[control] for control in node.controls),
        )
        for node in numbers
    )


def _is_opaque(node: Node) -> bool:
    return node.port_names is not None or "seed" in node.operator.settings or node.attr("shared_name") == ""


@graph_pass(Stage.FINISH)
def merge_equal_functions(scope: Scope) -> None:
    """Called functions that are equal apart from names -> one function."""
    while len(scope.library.functions) > 1 and _merge_once(scope):
        pass


def _merge_once(scope: Scope) -> bool:
    """Whether it merged any, which may have made their callers equal."""
    bodies = scope.library.reachable(scope.graph.nodes)
    firsts: dict[Hashable, FunctionRef] = {}
    twins: dict[FunctionRef, FunctionRef] = {}
    for reference in sorted(bodies, key=lambda each: each.name):
        function = scope.library.functions[reference.name]
        if (key := _key(scope, function)) is not None and firsts.setdefault(key, reference) != reference:
            twins[reference] = firsts[key]
    graphs = [body for each, body in bodies.items() if not scope.library.functions[each.name].is_polymorphic]
    has_merged = False
    for graph in (scope.graph, *graphs):
        # Converters rewrite a branch or a loop body in place, so each node keeps its own.
        for node in (node for node in graph.nodes if node.op not in (*BRANCH_OPS, *WHILE_OPS)):
            for reference in node.attrs.functions:
                if reference in twins and scope.record(node):
                    redirect(graph, node, reference, twins[reference])
                    has_merged = True
    return has_merged


def _key(scope: Scope, function: Function) -> Hashable | None:
    if function.is_polymorphic or function.name in scope.library.gradients:
        return None
    scope.effects.mark(function.body)
    attrs = sorted((name, value.SerializeToString(deterministic=True)) for name, value in function.source.attr.items())
    hints = tuple(parameter.attrs.without("_user_specified_name") for parameter in function.body.parameters)
    structure = structure_of(function.body)
    return structure and (structure, tuple(attrs), hints, function.alias)
