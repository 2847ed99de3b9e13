"""Optimize the functions that branches, loops and remaining calls run, with what each caller knows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

from tftrim.analysis.expansion import Expansion
from tftrim.core.dims import Expr, symbol
from tftrim.core.ops import Attrs, FunctionRef
from tftrim.ir import Effect, Fact, Function, Graph, Node, Value
from tftrim.ir.node import CALL_OPS
from tftrim.rewrite import Job, Scope
from tftrim.transforms.control_flow.inline import MAX_INLINED_NODES

Optimizer = Callable[[Job, Graph, Sequence[Fact]], object]

_MAX_COPIED_BYTES = 1 << 16
"""A shared function that holds more constants than this is not copied for one of its callers."""


class _Settled:
    """The bodies in which there is nothing left to do, and for which arguments."""

    def __init__(self) -> None:
        self.states: defaultdict[Graph, set[Hashable]] = defaultdict(set)
        self._symbols: list[Expr] = []

    def generalize(self, arguments: Sequence[Fact]) -> list[Fact]:
        """Each inference makes new symbols. Renaming them in order of age makes equal knowledge look equal."""
        used = sorted({each for fact in arguments for each in fact.symbols}, key=lambda each: each.serial)
        self._symbols += [symbol(f"a{index}") for index in range(len(self._symbols), len(used))]
        return [fact.substitute(dict(zip(used, self._symbols))) for fact in arguments]


class Ownership:
    """Gives a node a function that it may change: the one it names if nothing else does, or else a copy."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._library = scope.library
        self._expansion = Expansion(scope.library)

    @cached_property
    def _callers(self) -> Counter[str]:
        return count_callers(self._scope)

    def may_own(self, node: Node, reference: FunctionRef) -> bool:
        function = self._library.functions.get(reference.name)
        if node.is_pinned and node.effect is Effect.WRITE:
            return False
        if function is None or reference not in node.attrs.functions or function.instance(reference.attrs).defects:
            return False
        # A converter may replace a function that is marked as implementing something, and counts on its signature.
        if node.op in CALL_OPS and any(mark in function.source.attr for mark in ("_implements", "api_implements")):
            return False
        if self._expansion.of(reference) * self._callers[reference.name] > MAX_INLINED_NODES:
            return False
        constants = (each.tensor.stored_bytes for each in function.instance(reference.attrs).nodes if each.tensor)
        return self._is_private(node, function) or sum(constants) <= _MAX_COPIED_BYTES

    def draft(self, node: Node, reference: FunctionRef) -> Function:
        """The function to change. A copy has no caller until `adopt`."""
        function = self._library.functions[reference.name]
        return function if self._is_private(node, function) else self._library.fork(reference)

    def adopt(self, node: Node, reference: FunctionRef, function: Function) -> None:
        self._scope.job.memo(_Settled).states.pop(function.body, None)
        if node.effect >= Effect.READ:  # in a body, nothing records what an argument waits for
            wait_for(self._scope, node, node.inputs)
        if function.name != reference.name:
            mentions = node.attrs.functions.count(reference)
            redirect(self._scope.graph, node, reference, FunctionRef(function.name))
            self._callers.update({reference.name: -mentions, function.name: mentions})
            self._callers.update(each.name for inner in function.body.nodes for each in self._library.references(inner))

    def _is_private(self, node: Node, function: Function) -> bool:
        mentions = sum(each.name == function.name for each in node.attrs.functions)
        is_special = function.is_polymorphic or function.name in self._library.gradients
        return self._callers[function.name] == mentions and not is_special


def optimize_bodies(scope: Scope, optimize: Optimizer) -> None:
    job, settled, ownership = scope.job, scope.job.memo(_Settled), Ownership(scope)
    for (node, reference), known in list(scope.sweep.arguments.items()):
        body, arguments = scope.library.body(reference), settled.generalize(known)
        if body is None or node not in scope.graph or len(arguments) != len(body.parameters):
            continue
        state = _state(arguments)
        if state in settled.states[body] or _has_two_roles(node) or not ownership.may_own(node, reference):
            continue
        draft, before = ownership.draft(node, reference), job.journal.total
        scope.note_call(node, draft.body)
        optimize(job, draft.body, arguments)
        if job.journal.total > before:
            ownership.adopt(node, reference, draft)
            body = draft.body
        settled.states[body].add(state)


def unsettle_bodies(job: Job) -> None:
    """After a change to bodies from outside, let `optimize_bodies` look at them again."""
    job.memo(_Settled).states.clear()


def wait_for(scope: Scope, node: Node, values: Sequence[Value]) -> None:
    """Let the whole of a node that runs functions wait for what these values wait for."""
    guards = scope.guards
    for value in values:
        missing = value.guards & ~guards.optional & ~guards.of_edges((), node.controls)
        scope.graph.add_controls(node, [scope.anchor(each) for each in guards.anchors(value, missing)])


def count_callers(scope: Scope) -> Counter[str]:
    """How often each function is named by the top-level graph, by this one, or by a function that they reach."""
    roots = dict.fromkeys([scope.job.module.graph, scope.graph])
    bodies = scope.library.reachable(node for graph in roots for node in graph.nodes).values()
    nodes = (node for graph in {**roots, **dict.fromkeys(bodies)} for node in graph.nodes)
    callers = Counter(reference.name for node in nodes for reference in scope.library.references(node))
    callers.update(scope.job.module.exported_functions)
    return callers


def redirect(graph: Graph, node: Node, old: FunctionRef, new: FunctionRef) -> None:
    """Let the node run `new` wherever an attr of its names `old`."""

    def swap(value: object) -> object:
        return tuple(map(swap, value)) if isinstance(value, tuple) else new if value == old else value

    graph.set_attrs(node, Attrs({name: swap(value) for name, value in node.attrs.items()}))


def _has_two_roles(node: Node) -> bool:
    """A function that is both the test and the body of a loop gets different arguments in each role."""
    return node.attr("cond") is not None and node.attr("cond") == node.attr("body")


def _state(arguments: Sequence[Fact]) -> Hashable:
    return tuple((fact._replace(tensor=None), fact.tensor and fact.tensor.fingerprint) for fact in arguments)
