"""Do not collect the result of every turn of a loop when only the last is read."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.core.dims import equal, less
from tftrim.core.tensors import as_tensor
from tftrim.ir import Node, Value
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.semantics import OpView
from tftrim.semantics.elements import Declared
from tftrim.transforms.control_flow.arrays import counts_up
from tftrim.transforms.control_flow.loop_counts import count_of, integer_in
from tftrim.transforms.control_flow.loop_forms import Loop, Variable, find_loops

_STACKS = {"TensorListSetItem": "TensorListStack", "TensorArrayWriteV3": "TensorArrayGatherV3"}
"""The op that stacks what each kind of write collects."""


@graph_pass(Stage.FACTS)
def keep_last_turn(scope: Scope) -> None:
    """A list or array that a loop fills, of which only the last item is read -> the loop variable that holds it."""
    graph = scope.graph
    for loop in find_loops(scope):
        shortcuts = list(_shortcuts(loop))
        if not shortcuts or not loop.claim():
            continue
        for stack, index in shortcuts:
            final = loop.final(loop.variables[index])
            axis = graph.add(graph.make_const(f"{stack.name}/axis", as_tensor(0), stack.device))
            if stack.frame:
                graph.add_controls(axis, [final.node])
            expanded = graph.add(graph.make(stack.name, "ExpandDims", [final, axis.output], stack.device))
            expanded.output.guards = stack.output.guards
            graph.substitute(stack, expanded)


def _shortcuts(loop: Loop) -> Iterator[tuple[Node, int]]:
    """Each stack that may hold just the last item, with the position of a variable that ends as that item."""
    holders = {each.update: index for index, each in enumerate(loop.variables)}
    for variable in loop.variables:
        write = variable.update.produced_by(*_STACKS)
        if write is None or write.controls or write.inputs[2] not in holders:
            continue
        for stack in (node for final in loop.finals(variable) for node in final.consumers):
            is_free = stack.op == _STACKS[write.op] and stack.operator.is_understood and not stack.is_pinned
            if is_free and _shows_last_item(loop, variable, write, stack):
                yield stack, holders[write.inputs[2]]


def _shows_last_item(loop: Loop, items: Variable, write: Node, stack: Node) -> bool:
    is_list, count = write.op == "TensorListSetItem", count_of(loop)
    maker = items.initial.produced_by("TensorListReserve" if is_list else "TensorArrayV3")
    handle = maker.output.fact.handle if maker else None
    if maker is None or handle is None or write.inputs[0 if is_list else 3] is not items.in_body:
        return False
    if (maker.guards | stack.inputs[1].guards) & ~loop.guards & ~loop.scope.guards.optional:
        return False
    if not is_list and not _is_only_written_and_stacked(loop, maker, write, stack):
        return False
    if is_list and handle.length == 1 and integer_in(loop, write.inputs[1]) == 0:
        # With an open element shape, stacking fails unless the loop ran.
        wanted = Declared.of_input(OpView(stack, [value.fact for value in stack.inputs]), 1)
        return Declared.of_handle(handle).merged(wanted).is_open or bool(count and less(0, count.limit))
    is_filled_in_order = count and write.inputs[1] is count.counter.in_body and equal(count.limit, handle.length)
    return bool(is_filled_in_order) and _only_last_is_read(stack.output, 0)


def _is_only_written_and_stacked(loop: Loop, array: Node, write: Node, gather: Node) -> bool:
    handle, indices, _ = gather.inputs
    entry = write.inputs[0]
    if handle is not array.output or loop.outside(entry) is not handle or not entry.has_one_use:
        return False
    length = handle.fact.handle and handle.fact.handle.length
    return len(handle.uses) == 2 and counts_up(indices) and bool(equal(indices.shape.size, length))


def _only_last_is_read(value: Value, axis: int) -> bool:
    """Taking index -1 fails on an empty axis, so the loop ran."""
    pending = [(value, axis)]
    while pending:
        value, axis = pending.pop()
        for node, port in value.uses:
            if port != 0 or not node.operator.is_understood or node.is_pinned:
                return False
            if node.op == "Transpose" and axis in (order := node.inputs[1].ints or ()):
                pending.append((node.output, order.index(axis)))
            elif node.op != "StridedSlice" or not _takes_last_index(node, axis):
                return False
    return True


def _takes_last_index(node: Node, axis: int) -> bool:
    begin = node.inputs[1].ints or ()
    is_plain = not (node.attr("ellipsis_mask") | node.attr("new_axis_mask")) & (2 << axis) - 1
    return is_plain and begin[axis : axis + 1] == (-1,) and bool(node.attr("shrink_axis_mask") >> axis & 1)
