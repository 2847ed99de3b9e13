"""Remove the arms of Switch and Merge that a constant predicate never takes."""

from collections.abc import Set

from tftrim.core.tensors import as_tensor, dtypes
from tftrim.ir import Effect, Graph, Node, Value, ancestors
from tftrim.ir.node import MERGE_OPS
from tftrim.rewrite import Scope, Stage, graph_pass


@graph_pass(Stage.FACTS)
def remove_dead_branches(scope: Scope) -> None:
    """Switch on a constant -> its live port; the dead arm goes, and a Merge of one input becomes that input."""
    graph, dead = scope.graph, scope.sweep.dead
    live = [node for node in scope.sweep.order if node not in dead and node.operator.is_understood]
    switches = [node for node in live if node.op in ("Switch", "RefSwitch") and _has_dead(node.outputs)]
    merges = [node for node in live if node.op in MERGE_OPS and (_has_dead(node.inputs) or _is_lone_merge(node))]
    if not switches and not merges:
        return
    # Asking for a dead tensor is an error at run time, which is not for an optimizer to hide.
    if _has_dead(graph.results) or any(node.is_pinned for node in (*dead, *switches, *merges)):
        return
    if not graph.is_body and (not dead.isdisjoint(graph.sink.controls) or _strands_an_effect(graph, dead)):
        return
    if not scope.record((switches or merges)[0]):
        return
    for node in (*live, graph.sink):
        if not dead.isdisjoint(node.controls):
            graph.set_controls(node, [control for control in node.controls if control not in dead])
    for merge in merges:
        _narrow_merge(scope, merge)
    for node in (node for node in scope.sweep.order if node in dead):
        scope.job.journal.note_fate(scope.step, node)
        graph.remove(node)
    for switch in switches:
        _resolve_switch(scope, switch)


def _has_dead(values: list[Value]) -> bool:
    return any(value.fact.is_dead for value in values)


def _strands_an_effect(graph: Graph, dead: Set[Node]) -> bool:
    """A write ahead of a dead arm still runs, even if only that arm links it to the output."""
    writers = {node for node in ancestors(dead) if node.effect is Effect.WRITE and node not in dead}
    for output in dict.fromkeys(graph.sink.predecessors) if writers else ():
        kept = ancestors([output], lambda node: [each for each in node.predecessors if each not in dead])
        if writers.intersection(ancestors([output])).difference(kept):
            return True
    return False


def _is_lone_merge(merge: Node) -> bool:
    return len(merge.inputs) == 1 and not merge.controls


def _resolve_switch(scope: Scope, switch: Node) -> None:
    graph, (data, predicate) = scope.graph, switch.inputs
    taken = next(value for value in switch.outputs if not value.fact.is_dead)
    scope.job.journal.note_fate(scope.step, switch)
    # The predicate may itself lie in a branch, or come after an effect.
    waits = [
        *switch.controls,
        *([scope.anchor(predicate)] if predicate.guards & ~data.guards & ~scope.guards.optional else []),
    ]
    if switch.op == "RefSwitch" and not waits and not switch.control_users:
        graph.replace_uses(taken, data)
        graph.remove(switch)
        return
    identity = graph.add(graph.make(switch.name, _identity_op(switch), [data], switch.device))
    identity.output.guards = taken.guards
    graph.add_controls(identity, waits)
    graph.substitute(switch, identity, [identity.output if value is taken else None for value in switch.outputs])


def _narrow_merge(scope: Scope, merge: Node) -> None:
    graph = scope.graph
    positions = [index for index, value in enumerate(merge.inputs) if not value.fact.is_dead]
    inputs = [merge.inputs[index] for index in positions]
    # A dead control input does not kill a Merge, as it would an Identity.
    op = _identity_op(merge) if len(inputs) == 1 and not merge.controls else merge.op
    narrowed = graph.add(graph.make(merge.name, op, inputs, merge.device))
    narrowed.output.guards = merge.output.guards
    index = _original_index(scope, narrowed, positions) if merge.outputs[1].uses else None
    scope.job.journal.note_fate(scope.step, merge, narrowed)
    graph.substitute(merge, narrowed, [narrowed.output, index])


def _original_index(scope: Scope, narrowed: Node, positions: list[int]) -> Value:
    """`value_index` keeps the numbering that it had with the dead inputs."""
    graph, name = scope.graph, f"{narrowed.name}/value_index"
    table = graph.add(
        graph.make_const(name, as_tensor(positions if len(positions) > 1 else positions[0], dtypes.int32))
    )
    graph.add_controls(table, [narrowed])
    index = table if len(positions) == 1 else graph.add(graph.make(name, "Gather", [table.output, narrowed.outputs[1]]))
    index.output.guards = narrowed.output.guards
    return index.output


def _identity_op(node: Node) -> str:
    return "RefIdentity" if node.op.startswith("Ref") else "Identity"
