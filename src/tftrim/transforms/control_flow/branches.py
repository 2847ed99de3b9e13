"""Simplify If and Case, and the arguments and results of every node that runs functions."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import MAX_TRACKED_ELEMENTS, Tensor
from tftrim.ir import Effect, Graph, Node, Value, ancestors
from tftrim.ir.node import BRANCH_OPS, CALL_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.semantics import OpView
from tftrim.semantics.control_flow import taken_branch
from tftrim.transforms.control_flow.callers import Caller, find_callers, roots_of
from tftrim.transforms.control_flow.functions import structure_of


@graph_pass(Stage.FACTS)
def take_known_branches(scope: Scope) -> None:
    """If or Case on a constant, or with equal branches -> a call of the one branch."""
    for caller in find_callers(scope, BRANCH_OPS):
        branch = _only_branch(caller)
        if branch is None or _has_early_use(scope, caller.node):
            continue
        if not any(_has_stray_effect(scope, body) for body in caller.bodies) and scope.record(caller.node):
            caller.become_call(branch)


def _has_early_use(scope: Scope, branching: Node) -> bool:
    """A call would run effects for this consumer that the branch does not."""
    users = {user for value in branching.outputs if scope.is_early(value) for user in value.consumers}
    return not users.issubset(branching.control_users)


def _has_stray_effect(scope: Scope, body: Graph) -> bool:
    """An effect that nothing waits for runs in a call, but not in a branch that TensorFlow lowers."""
    return scope.effects.may_skip(body, [node for node in body.nodes if node.effect is Effect.WRITE])


def _only_branch(caller: Caller) -> FunctionRef | None:
    node, references = caller.node, caller.references
    taken = taken_branch(OpView(node, [value.fact for value in node.inputs]))
    if taken is not None or len(references) == 1:
        return taken or references[0]
    if len({len(body.nodes) for body in caller.bodies}) > 1:
        return None
    first, *others = [structure_of(body) for body in caller.bodies]
    return references[0] if first is not None and all(other == first for other in others) else None


@graph_pass(Stage.FACTS)
def inline_constant_arguments(scope: Scope) -> None:
    """Move small constant arguments into the branches, loop bodies and functions that use them."""
    for caller in find_callers(scope):
        constants = [_constant_arguments(caller, reference) for reference in caller.references]
        is_used = any(_readers(caller, body, index) for body, each in zip(caller.bodies, constants) for index in each)
        if not is_used or not caller.claim():
            continue
        for body, tensors in zip(caller.bodies, constants):
            for index, tensor in tensors.items():
                if readers := _readers(caller, body, index):
                    constant = body.add(body.make_const(f"{body.parameters[index].name}/value", tensor))
                    constant.effect = Effect.NONE
                    for node, port in readers:
                        body.set_input(node, port, constant.output)


def _readers(caller: Caller, body: Graph, index: int) -> list[tuple[Node, int]]:
    """The uses of a parameter, other than a loop's handing it on to the next turn."""
    return [use for use in body.parameters[index].output.uses if not (caller.is_loop and use == (body.sink, index))]


def _constant_arguments(caller: Caller, reference: FunctionRef) -> dict[int, Tensor]:
    """Weights stay arguments: they are then stored once, and converters look for a recurrent layer's there."""
    facts = caller.scope.sweep.arguments.get((caller.node, reference), ())
    tensors = {index: fact.tensor for index, fact in enumerate(facts) if fact.tensor is not None}
    return {index: tensor for index, tensor in tensors.items() if tensor.size <= MAX_TRACKED_ELEMENTS}


@graph_pass(Stage.FACTS)
def trim_signatures(scope: Scope) -> None:
    """Drop the unused and the repeated arguments and results of If, Case and calls that stay."""
    for caller in find_callers(scope, BRANCH_OPS | CALL_OPS):
        has_repeats = _repeats(caller.arguments) or _repeated_results(caller)
        is_tight = _needed(caller) == ([*range(len(caller.arguments))], [*range(len(caller.node.outputs))])
        if (has_repeats or not is_tight) and caller.claim():
            _share_repeats(caller)
            caller.narrow(*_needed(caller))


def _repeats(items: Iterable[Hashable]) -> dict[int, int]:
    """For each item that occurred before, its position and that of the first."""
    firsts: dict[Hashable, int] = {}
    return {index: first for index, item in enumerate(items) if (first := firsts.setdefault(item, index)) != index}


def _repeated_results(caller: Caller) -> dict[int, int]:
    repeats = _repeats(zip(*(body.results for body in caller.bodies)))
    return {index: first for index, first in repeats.items() if caller.node.outputs[index].uses}


def _share_repeats(caller: Caller) -> None:
    for index, first in _repeats(caller.arguments).items():
        for body in caller.bodies:
            body.replace_uses(body.parameters[index].output, body.parameters[first].output)
            body.replace_control_uses(body.parameters[index], [body.parameters[first]])
    outputs: Sequence[Value] = caller.node.outputs
    for index, first in _repeated_results(caller).items():
        caller.scope.graph.replace_uses(outputs[index], outputs[first])


def _needed(caller: Caller) -> tuple[list[int], list[int]]:
    """The positions of the arguments and of the results that must stay."""
    results = sorted({value.port for value in caller.node.outputs if value.uses} | caller.effectful_results())
    arguments: set[int] = set()
    for body in caller.bodies:
        live = ancestors([*roots_of(body), *(body.results[index].node for index in results)])
        arguments.update(index for index, parameter in enumerate(body.parameters) if parameter in live)
    return sorted(arguments), results
