"""The nodes that one signature runs, as the finders of risks walk them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from tftrim.analysis.certainty import needed_nodes
from tftrim.analysis.trace import Trace
from tftrim.core.dims import Expr
from tftrim.ir import Fact, Node, Value
from tftrim.ir.node import BRANCH_OPS, PARAMETER, SWITCH_OPS, WHILE_OPS
from tftrim.report.survey import Survey
from tftrim.targets import Runtime

_MAX_WALKED_NODES = 64


class Risk(NamedTuple):
    """Those of one `code` and `cause` make one message."""

    code: str
    name: str
    function: str | None
    fault: str
    cure: str
    cause: Hashable = None
    is_error: bool = False


class Place(NamedTuple):
    """A node in one call of its function."""

    node: Node
    trace: Trace

    def fact(self, value: Value) -> Fact:
        return self.trace.facts.get(value, value.fact)

    def risk(self, code: str, fault: str, cure: str, cause: Hashable = None, *, is_error: bool = False) -> Risk:
        return Risk(code, self.node.name, self.trace.function, fault, cure, cause, is_error)


class Run:
    def __init__(self, survey: Survey, signature: str | None, runtime: Runtime) -> None:
        self.survey = survey
        self.signature = signature
        self.runtime = runtime
        self.places = [Place(node, trace) for trace in survey.traces() for node in survey.nodes(trace)]
        """Those that may run, callers first."""
        self.batches: dict[Expr, str] = {size: key for size, (key, axis) in survey.open_sizes.items() if axis == 0}
        """The open first sizes of the inputs, each with its input's key."""
        self._callers: dict[Trace, Place] = {}
        self._sure = {survey.top: _sure_nodes(survey.top)}
        for place in self.places:
            calls = place.trace.calls.get(place.node, {})
            for callee in filter(None, calls.values()):
                self._callers.setdefault(callee, place)
                if len(calls) == 1 and callee not in self._sure and self.is_sure(place):
                    self._sure[callee] = _sure_nodes(callee)

    def of(self, *ops: str) -> Iterator[Place]:
        wanted = frozenset(ops)
        return (place for place in self.places if place.node.op in wanted and place.node.operator.is_understood)

    def is_sure(self, place: Place) -> bool:
        """Whether every request runs it."""
        return place.node in self._sure.get(place.trace, ())

    def origin(self, value: Value, trace: Trace) -> tuple[Value, Trace]:
        """An argument of a function is followed to its caller."""
        while value.node.op == PARAMETER and (caller := self._callers.get(trace)) and caller.node.op not in WHILE_OPS:
            index = trace.graph.parameters.index(value.node) + (caller.node.op in BRANCH_OPS)
            value, trace = caller.node.inputs[index], caller.trace
        return value, trace

    def upstream(self, start: Place, follow: Callable[[Place], list[Value]]) -> Iterator[Place]:
        """The place itself and a few before it, the nearest first. `follow` chooses among a node's inputs."""
        pending, seen = deque([start]), {start}
        while pending and len(seen) < _MAX_WALKED_NODES:
            yield (place := pending.popleft())
            for value, trace in (self.origin(value, place.trace) for value in follow(place) if not value.is_fed):
                if (before := Place(value.node, trace)) not in seen:
                    seen.add(before)
                    pending.append(before)


def _sure_nodes(trace: Trace) -> set[Node]:
    switches = (node for node in trace.order if node.op in SWITCH_OPS and node not in trace.dead)
    if all(any(trace.facts[value].is_dead for value in node.outputs) for node in switches):
        return set(trace.order)
    return needed_nodes(trace.graph, list(trace.order))
