"""Carry fewer variables around a loop."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from tftrim.core.tensors import dtypes
from tftrim.ir import Effect, Node, Value, ancestors
from tftrim.ir.node import CONTROL_FLOW_OPS, PARAMETER
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.transforms.control_flow.callers import roots_of
from tftrim.transforms.control_flow.loop_forms import Loop, WhileLoop, find_loops, find_while_loops


@graph_pass(Stage.FACTS)
def merge_equal_loop_variables(scope: Scope) -> None:
    """Loop variables that start equal and change alike, such as two counters -> one variable."""
    for loop in find_loops(scope):
        twins = _twins(loop)
        if any(_is_read(loop, index) for index in twins) and loop.claim():
            for index, first in twins.items():
                _merge(loop, index, first)


def _twins(loop: Loop) -> dict[int, int]:
    """For each variable that need not be read, the one to read instead."""
    classes = list(enumerate(_equal_variables(loop)))
    kept = {first: index for index, first in reversed(classes[loop.reserved :])}
    return {index: kept[first] for index, first in classes if kept.get(first, index) != index}


def _equal_variables(loop: Loop) -> list[int]:
    """For each variable, the first that it equals. Those that start equal count as equal until a turn parts them."""
    classes = _first_positions((_content(each.initial), loop.entry(each)) for each in loop.variables)
    nodes = loop.nodes() if len(set(classes)) < len(classes) else []
    while nodes:
        numbers = _number_values(loop, nodes, classes)
        refined = _first_positions((old, numbers.get(v.update, v.update)) for old, v in zip(classes, loop.variables))
        if refined == classes:
            break
        classes = refined
    return classes


def _first_positions(keys: Iterable[Hashable]) -> list[int]:
    firsts: dict[Hashable, int] = {}
    return [firsts.setdefault(key, index) for index, key in enumerate(keys)]


def _content(value: Value) -> Hashable:
    """Equal for equal small integer constants that wait for the same."""
    tensor = value.node.tensor if value.produced_by("Const") else None
    if tensor is None or not tensor.is_readable or tensor.ints is None:
        return value
    return tensor.dtype, tensor.shape, tensor.ints, frozenset(value.node.controls)


def _number_values(loop: Loop, nodes: list[Node], classes: list[int]) -> dict[Value, Hashable]:
    """The same number for values that are equal, provided that the variables of one class are."""
    numbers: dict[Value, Hashable] = {}
    for variable, first in zip(loop.variables, classes):
        numbers[variable.in_test], numbers[variable.in_body] = ("test", first), ("body", first)
    known: dict[Hashable, int] = {}
    for node in nodes:
        if node.op == "Const":
            numbers[node.output] = _content(node.output)
        elif node.effect is Effect.NONE and node.op not in CONTROL_FLOW_OPS and node.op != PARAMETER:
            operands = tuple(numbers.get(value, value) for value in node.inputs)
            number = known.setdefault((node.operator.meaning, operands, frozenset(node.controls)), len(known))
            numbers.update((value, (number, value.port)) for value in node.outputs)
    return numbers


def _is_read(loop: Loop, index: int) -> bool:
    variable = loop.variables[index]
    is_only_handed_on = variable.update is variable.in_body and variable.in_body.has_one_use
    return bool(variable.in_test.uses or variable.last.uses or (variable.in_body.uses and not is_only_handed_on))


def _merge(loop: Loop, index: int, first: int) -> None:
    old, new = loop.variables[index], loop.variables[first]
    for final, kept in zip(loop.finals(old), loop.finals(new)):
        loop.graph.replace_uses(final, kept)
    for before, after in ((old.in_test, new.in_test), (old.in_body, new.in_body), (old.last, new.last)):
        loop.graph.replace_uses(before, after)
        if before.node is not after.node:
            loop.graph.replace_control_uses(before.node, [after.node])


@graph_pass(Stage.FACTS)
def drop_unread_loop_variables(scope: Scope) -> None:
    """Drop the variables of a While that no output, test or effect depends on."""
    for loop in find_while_loops(scope):
        needed = _needed_variables(loop)
        idle = [index for index in range(loop.reserved) if index not in needed]
        kept = sorted(idle + needed)
        is_wasteful = len(kept) < len(loop.variables) or not all(loop.outside(loop.variables[i].in_body) for i in idle)
        # TensorFlow lowers a loop around its first variable that is no resource.
        can_lower = any(loop.variables[index].initial.dtype is not dtypes.resource for index in kept)
        if is_wasteful and can_lower and loop.claim():
            for index in [index for index in idle if loop.variables[index].update is not loop.variables[index].in_body]:
                scope.graph.give_up_name(loop.caller.node)
                loop.graph.set_input(loop.graph.sink, index, loop.variables[index].in_body)
            loop.caller.narrow(kept, kept)


def _needed_variables(loop: WhileLoop) -> list[int]:
    body, test = loop.caller.bodies
    variables, effectful = loop.variables, loop.caller.effectful_results()
    carried = {
        value.node: [each.in_body.node, each.update.node]
        for each in variables
        for value in (each.in_test, each.in_body)
    }
    wanted = [each.in_body.node for index, each in enumerate(variables) if each.last.uses or index in effectful]
    roots = [*wanted, loop.predicate.node, *roots_of(body), *roots_of(test)]
    live = ancestors(roots, lambda node: carried.get(node) or node.predecessors)
    return [index for index, each in enumerate(variables) if each.in_body.node in live]
