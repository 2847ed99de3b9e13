"""Mend a graph whose freezer made constants of variables, but left ops that need a variable."""

from __future__ import annotations

from tftrim.core.dims import Shape
from tftrim.core.errors import listed
from tftrim.core.tensors import DType, dtypes
from tftrim.edit.training.updates import SUBTRACTING_OPS, drop_update, moving_averages, source_of
from tftrim.ir import Graph, Module, Node, Value, ancestors
from tftrim.ir.graph import clone
from tftrim.ir.node import ENTER_OPS
from tftrim.ir.resources import READ_OPS, assignment, is_handle, resource_of
from tftrim.transforms.state.freeze import read_value

_SUSPECT_PREFIXES = ("Ref", "Assign", "Scatter", "Resource", "Read", "Var", "IsVariable", "DisableCopy")


def repair_frozen_variables(module: Module, *, keeps_updates: bool) -> list[str]:
    """Each such constant is a variable again, to be frozen properly if nothing writes it. Gives a note."""
    graph = module.graph
    uses = [
        (user, index)
        for user in graph.nodes
        if user.op.startswith(_SUSPECT_PREFIXES) or dtypes.resource in (user.operator.input_types or ())
        for index in range(len(user.inputs))
        if _lacks_variable(user, index)
    ]
    needed = ancestors([graph.sink]) if uses else {}
    variables: dict[Node, Value] = {}
    names, has_frames = dict[str, None](), bool(uses) and any(node.op in ENTER_OPS for node in graph.nodes)
    uses.sort(key=lambda use: use[0].op in READ_OPS)  # a read must know whether anything writes
    for user, index, const in [(u, i, source_of(u.inputs[i]).node) for u, i in uses if u in needed]:
        wanted = _wanted_type(user, index)
        if const not in variables and (const.tensor is None or const.output.is_fed):
            continue
        is_direct = _is_direct(user.inputs[index], const)
        is_read = user.op in READ_OPS and user.attr("dtype") in (None, user.inputs[0].dtype)
        if is_read and not (is_direct and const in variables):
            read_value(graph, user, has_frames)
        elif wanted and is_direct:
            if const not in variables:
                variables[const] = _thaw(module, const, wanted)
            if variables[const].dtype is wanted:
                graph.set_input(user, index, variables[const])
        names[const.name] = None
    for const, variable in variables.items():
        _read_in_place(graph, const, variable)
    if not keeps_updates:
        _stop_averaging(module, set(variables.values()))
    module.is_opened |= bool(names)
    return [f"repaired the ops that took constants for variables: {listed(list(names))}"] * bool(names)


def _wanted_type(user: Node, index: int) -> DType | None:
    types = user.operator.input_types if user.operator.is_understood else None
    wanted = types[index] if types and index < len(types) else None
    return wanted if wanted is not None and (wanted.is_ref or wanted is dtypes.resource) else None


def _lacks_variable(user: Node, index: int) -> bool:
    value = user.inputs[index]
    return value.dtype is not None and not is_handle(value) and _wanted_type(user, index) is not None


def _is_direct(value: Value, const: Node) -> bool:
    while value.node is not const and value.produced_by("Identity") and not value.node.controls:
        value = value.node.inputs[0]
    return value.node is const and not const.controls


def _thaw(module: Module, const: Node, wanted: DType) -> Value:
    """The constant becomes a read of the new variable."""
    graph, saved, name = module.graph, clone(const, const.name), f"{const.name}/variable"
    assert const.tensor is not None
    dtype, is_resource = const.tensor.dtype, wanted is dtypes.resource
    attrs = {"shared_name": name, "dtype": dtype, "shape": Shape(const.tensor.shape)}
    variable = graph.add(graph.make(name, "VarHandleOp" if is_resource else "VariableV2", (), const.device, **attrs))
    resource = resource_of(variable)
    assert resource is not None
    module.restorers[resource] = assignment(graph, clone(variable, name), saved.output)
    if is_resource:
        graph.recast(const, "ReadVariableOp", variable.outputs, dtype=dtype)
    else:
        graph.recast(const, "Identity", variable.outputs, T=dtype)
    return variable.output


def _read_in_place(graph: Graph, const: Node, variable: Value) -> None:
    """A read that waits for an update must see it; one read for all would race with the update."""
    for user, index in list(const.output.uses):
        if variable.dtype is not dtypes.resource and user is not graph.sink:
            graph.set_input(user, index, variable)
        elif user.op == "Identity" and user.attr("T") is const.attr("dtype"):
            graph.recast(user, "ReadVariableOp", [variable], dtype=user.attr("T"))


def _stop_averaging(module: Module, variables: set[Value]) -> None:
    """A frozen graph is not meant to go on learning. Only a read that waits for an update could tell."""
    graph = module.graph
    for update, _ in moving_averages(graph, module.library) if variables else ():
        if (variable := source_of(update.inputs[0])) not in variables:
            continue
        later = ancestors(update.successors, lambda node: node.successors)
        if any(source_of(value) is variable for node in later if node.controls for value in node.inputs):
            continue
        if not update.has_data_users:
            drop_update(graph, update)
        elif not any(_wanted_type(*use) for use in update.output.uses):
            old, amount = update.inputs
            op, inputs = ("Sub", [old, amount]) if update.op in SUBTRACTING_OPS else ("Identity", [amount])
            graph.recast(update, op, inputs, T=update.attr("T"))
