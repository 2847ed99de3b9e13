"""How often a loop runs, and the removal of a loop that runs once."""

from __future__ import annotations

from typing import NamedTuple

from tftrim.core.dims import Dim
from tftrim.ir import Effect, Node, Value
from tftrim.ir.node import ENTER_OPS, EXIT_OPS, NEXT_ITERATION_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.transforms.control_flow.loop_forms import FrameLoop, Loop, Variable, find_frames, find_while_loops


class Count(NamedTuple):
    """The loop runs for `counter` in range(`limit`)."""

    counter: Variable
    limit: Dim | None


def count_of(loop: Loop) -> Count | None:
    test = loop.predicate.produced_by("Less")
    counter = next((each for each in loop.variables if test and each.in_test is test.inputs[0]), None)
    return Count(counter, integer_in(loop, test.inputs[1])) if test and counter and is_counter(loop, counter) else None


def is_counter(loop: Loop, variable: Variable) -> bool:
    """Whether it is 0, 1, 2 and so on."""
    step = variable.update.produced_by("Add", "AddV2") if variable.initial.ints == (0,) else None
    return step is not None and [integer_in(loop, each) for each in step.inputs if each is not variable.in_body] == [1]


def integer_in(loop: Loop, value: Value) -> Dim | None:
    """The one element of a value inside the loop, if it is the same in every turn."""
    tensor, outer = value.node.tensor, loop.outside(value)
    elements = tensor.ints if tensor is not None and tensor.is_readable else outer and outer.elements
    return elements[0] if elements and len(elements) == 1 else None


@graph_pass(Stage.FACTS)
def unroll_single_turns(scope: Scope) -> None:
    """A loop that runs exactly once, as in a streaming model -> its body."""
    for loop in find_while_loops(scope):
        body, test = loop.caller.references
        if _runs_once(loop) and scope.effects.of_function(test) is Effect.NONE and scope.record(loop.caller.node):
            loop.caller.become_call(body)
    for frame in find_frames(scope):
        is_as_found = all(node in scope.graph for node in frame.nodes())  # not if one inside it was flattened
        if is_as_found and _runs_once(frame) and _is_regular(frame) and frame.claim():
            _flatten(frame)


def _runs_once(loop: Loop) -> bool:
    count = count_of(loop)
    return count is not None and count.limit == 1


def _is_regular(loop: FrameLoop) -> bool:
    """Whether its variables account for all of its plumbing, and its test has no effect."""
    variables, nodes = loop.variables, loop.nodes()
    exits = {user for node in nodes for user in node.successors if user.op in EXIT_OPS}
    return (
        len(variables) == len(loop.condition.output.uses) == sum(node.op in NEXT_ITERATION_OPS for node in nodes)
        and not loop.condition.control_users
        and exits == {final.node for each in variables for final in loop.finals(each)}
        and all(len(each.last.uses) == len(loop.finals(each)) for each in variables)
        and all(node.op != "RefEnter" and (node.effect is Effect.NONE or loop.is_in_body(node)) for node in nodes)
    )


def _flatten(loop: FrameLoop) -> None:
    graph = loop.graph
    back_edges = [each.in_test.node.inputs[1].node for each in loop.variables]
    for variable, back_edge in zip(loop.variables, back_edges):
        for final in loop.finals(variable):
            graph.set_inputs(final.node, back_edge.inputs)
            graph.add_controls(final.node, back_edge.controls)
            _become_identity(loop, final.node, 0)
    for variable in loop.variables:
        _become_identity(loop, variable.in_body.node, 1)
        _become_identity(loop, variable.in_test.node, 0)
    for node in loop.nodes():
        if node.op in ENTER_OPS:
            _become_identity(loop, node, 0)


def _become_identity(loop: FrameLoop, node: Node, port: int) -> None:
    """What used this port gets the node's first input."""
    identity = loop.add(node.name, "Identity", node.inputs[0])
    loop.graph.substitute(node, identity, [identity.output if each.port == port else None for each in node.outputs])
