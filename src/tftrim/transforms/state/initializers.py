"""Take out of the init op what need not run when the model loads."""

from __future__ import annotations

from tftrim.core.dims import Shape
from tftrim.ir import Effect, Module, Node, ancestors
from tftrim.ir.graph import clone
from tftrim.ir.module import LOADING, needed_resources
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.ir.resources import ASSIGN_OPS, TABLE_FILL_OPS, VARIABLE_OPS, assignment
from tftrim.rewrite import Scope, Stage, graph_pass


@graph_pass(Stage.STRUCTURE)
def drop_unused_initializers(scope: Scope) -> None:
    """Take a table or variable that nothing reads out of the init op."""
    module, graph = scope.job.module, scope.graph
    if graph is not module.graph or LOADING not in module.signatures:
        return
    served = _served_nodes(module)
    for places in needed_resources(module).values():
        uses = [use for _, node in places for value in node.outputs for use in value.uses]
        if all(index == 0 and user in graph and user not in served and _only_fills(user) for user, index in uses):
            for user, _ in uses:
                if scope.record(user):
                    _skip(scope, user)


@graph_pass(Stage.STRUCTURE)
def save_initial_values(scope: Scope) -> None:
    """A constant that the init op assigns to a variable -> the variable's saved value, which may then be frozen."""
    module, graph = scope.job.module, scope.graph
    if graph is not module.graph or LOADING not in module.signatures:
        return
    served = _served_nodes(module)
    steps = ancestors(node for node in graph.sink.controls if node.name in module.signatures[LOADING].targets)
    for resource, places in needed_resources(module).items():
        if resource.op not in VARIABLE_OPS or any(place is not graph for place, _ in places):
            continue
        users = [user for _, node in places for user, _ in node.output.uses if user in steps]
        if len(users) == 1 and (user := users[0]) not in served and _assigns_constant(user) and scope.record(user):
            variable, value = (clone(each.node, user.inputs[0].node.name) for each in user.inputs)
            module.restorers[resource] = assignment(graph, variable, value.output)
            _skip(scope, user)


def _served_nodes(module: Module) -> dict[Node, None]:
    graph = module.graph
    targets = {name for signature in module.served.values() for name in signature.targets}
    return ancestors([*(v.node for v in graph.results), *(n for n in graph.sink.controls if n.name in targets)])


def _only_fills(node: Node) -> bool:
    return (node.op in ASSIGN_OPS or node.op in TABLE_FILL_OPS) and not node.has_data_users


def _assigns_constant(node: Node) -> bool:
    """On every run, and one that fits."""
    if node.op not in ASSIGN_OPS or not node.operator.is_understood or node.has_data_users:
        return False
    variable, const = node.inputs[0].produced_by(*VARIABLE_OPS), node.inputs[1].produced_by("Const")
    if variable is None or const is None or const.tensor is None or not const.tensor.is_readable:
        return False
    fits = variable.attr("dtype") is const.tensor.dtype
    fits = fits and not variable.attr("shape").conflicts_with(Shape(const.tensor.shape))
    return fits and CONTROL_FLOW_OPS.isdisjoint(each.op for each in ancestors([node]))


def _skip(scope: Scope, node: Node) -> None:
    """What computes the node's inputs still runs, since it may have effects of its own."""
    graph = scope.graph
    stand_in = graph.add(graph.make(node.name, "NoOp"))
    stand_in.is_pinned, stand_in.effect = node.is_pinned, Effect.NONE
    graph.add_controls(stand_in, [scope.anchor(value) for value in node.inputs[1:] if value.node.predecessors])
    graph.substitute(node, stand_in, ())
