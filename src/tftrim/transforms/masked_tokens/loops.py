"""Show one turn of a loop in line with the graph around it, as for a decoder that attends to its encoder's states."""

from __future__ import annotations

from tftrim.analysis.inference import Sweep
from tftrim.ir import Node
from tftrim.rewrite import Scope
from tftrim.rewrite.operands import RESHAPING_OPS
from tftrim.semantics.elementwise import takes_any_values

_REARRANGING_OPS = (*RESHAPING_OPS, "StridedSlice", "Transpose")


def open_turn(scope: Scope, sweep: Sweep, loop: Node) -> list[Node]:
    """A copy of the body, if it attends, with facts that hold in every turn. This rewires the graph of the sweep.

    The copy reads what never changes from outside, in the place of the loop. It stands for any turn, since nothing but
    their facts is known of the other variables, and all of each update is read.
    """
    if (bodies := scope.library.loop_bodies(loop)) is None:
        return []
    (body, test), arguments = bodies, sweep.arguments.get((loop, loop.attr("body")))
    if arguments is None or body.defects or len(loop.outputs) != len(loop.inputs) or scope.job.updates_in_place:
        return []
    if not any(node.op == "Softmax" for node in body.nodes):
        return []
    turn = body.copy()
    scope.effects.mark(turn)
    inner = sweep.inference.run(turn, arguments)
    if inner.conflicts:
        return []
    for port, parameter in enumerate(node.output for node in turn.parameters):
        if turn.results[port] is parameter:
            turn.replace_uses(parameter, loop.inputs[port])
            turn.set_input(turn.sink, port, parameter)
            if not loop.outputs[port].uses and not test.parameters[port].output.uses:
                sweep.graph.set_input(loop, port, parameter)
    for node in inner.order:
        node.origin = None
    return inner.order


def may_run_early(node: Node) -> bool:
    """Whether an op of a turn cannot fail, as is needed since the loop may take no turn."""
    result = node.output.shape
    if node.op in _REARRANGING_OPS:
        return all(each.tensor is not None for each in node.inputs[1:]) and node.inputs[0].shape.size == result.size
    sizes = (pair for value in node.inputs for pair in zip([*value.shape][::-1], [*result][::-1]))
    return takes_any_values(node) and all(own in (1, whole) for own, whole in sizes)
