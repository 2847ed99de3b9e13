"""One signature as a flat list of nodes, in which a function's nodes appear once for each call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from tftrim.analysis.effects import MAX_CALL_DEPTH
from tftrim.analysis.trace import Trace
from tftrim.core.dims import Shape
from tftrim.core.ops import Operator
from tftrim.ir import Graph, Module, Node, Value, topological_order
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.ir.node import PARAMETER
from tftrim.report.agreement import assume_agreement
from tftrim.report.conditions import describe_conditions
from tftrim.report.legend import Legend
from tftrim.report.summary import FREE_OPS
from tftrim.report.survey import Survey, TensorType

MAX_ENTRIES = 200_000
"""Calls can double at every level. Past this many nodes, further calls stay closed."""

Role = Literal["input", "output", "op", "weight", "call", "unneeded"]
Port = tuple[int, int]
"""The index of an entry, and one of its outputs."""


class Entry(NamedTuple):
    """One node as it was when the outline was made. `node` is the model's own, which rewrites go on to change."""

    node: Node
    operator: Operator
    name: str
    """With the names of the calls around it as scopes."""
    role: Role
    function: str | None
    caller: int | None
    types: list[TensorType]
    inputs: list[Port]
    controls: list[int]

    def as_json(self, spellings: Mapping[Shape, str]) -> dict[str, Any]:
        return {
            "name": self.name,
            "op": self.operator.op,
            "role": self.role,
            "function": self.function,
            "tensors": [(each.dtype or "unknown", spellings[each.shape]) for each in self.types],
            "inputs": self.inputs,
            "controls": self.controls,
        }


class End(NamedTuple):
    side: Literal["input", "output"]
    key: str
    tensor: str
    dtype: str | None
    shape: str


class Outline(NamedTuple):
    """Each entry comes after its caller."""

    entries: list[Entry]
    ends: list[End]
    arguments: dict[tuple[Node, Node | None], int]
    """For a parameter and a call, the entry that gives its value."""
    spellings: dict[Shape, str]
    legend: list[str]
    """What the spellings take for granted, and the sizes for which they have names."""

    @property
    def ops(self) -> int:
        """As the summary counts them."""
        return sum(each.role != "unneeded" and each.operator.op not in FREE_OPS for each in self.entries)


def outline(twin: Module, signature: str, shapes: Mapping[str, Shape]) -> Outline:
    """`twin` is a copy of the module, and is used up. `shapes` narrow inputs, by tensor name."""
    served, nodes = twin.served[signature], twin.graph.by_name()
    fed = [name for name in map(canonical_name, served.inputs.values()) if name in shapes]
    survey = Survey(twin, served, {find_value(nodes, name): shapes[name] for name in fed})
    inputs = {key: (value.name, survey.type_of(value)) for key, value in survey.inputs.items()}
    survey, agreements = assume_agreement(survey)
    flattener = _Flattener(survey)
    entries = flattener.flatten()
    given = [(entry.node, each.shape) for entry in entries if entry.role != "unneeded" for each in entry.types]
    distinct = dict.fromkeys(each.shape for entry in entries for each in entry.types)
    legend = Legend((dim for shape in distinct for dim in shape.dims or ()), survey.open_sizes)
    spellings = {shape: legend.shape(shape) for shape in distinct}

    outputs = {key: (value.name, survey.type_of(value)) for key, value in survey.outputs.items()}
    ends = [End("input", key, name, kind.dtype, kind.shape_text) for key, (name, kind) in inputs.items()]
    ends += [End("output", key, name, kind.dtype, legend.shape(kind.shape)) for key, (name, kind) in outputs.items()]
    lines = [*agreements, *describe_conditions(survey, given, legend.size)]
    lines += [f"{name} = {text}" for name, text in legend.definitions.items()]
    return Outline(entries, ends, flattener.arguments, spellings, lines)


class _Frame:
    """The top level, or one call of a body."""

    def __init__(self, graph: Graph, trace: Trace | None, prefix: str = "", function: str | None = None) -> None:
        self.graph = graph
        self.trace = trace
        self.prefix = prefix
        self.function = function
        self.caller: int | None = None
        self.outer: _Frame | None = None
        self.callers: tuple[Graph, ...] = ()
        self.arguments: dict[Node, Value] = {}
        """For each parameter, its value in the outer frame."""
        self.indices: dict[Node, int] = {}
        self.callees: dict[Node, list[_Frame]] = {}


class _Flattener:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._library = survey.module.library
        self._outputs = {value.node for value in survey.outputs.values()}
        self._budget = MAX_ENTRIES
        self.arguments: dict[tuple[Node, Node | None], int] = {}

    def flatten(self) -> list[Entry]:
        places: list[tuple[Node, _Frame]] = []
        top = _Frame(self._survey.module.graph, self._survey.top)
        pending = _places_in(top)
        while pending:
            node, frame = pending.pop()
            frame.indices[node] = len(places)
            places.append((node, frame))
            if frame is not top or node in self._survey.needed:
                frame.callees[node] = self._open(node, frame)
                pending += [place for inner in reversed(frame.callees[node]) for place in _places_in(inner)]
        return [self._entry(node, frame) for node, frame in places]

    def _open(self, node: Node, frame: _Frame) -> list[_Frame]:
        frames = []
        for reference in dict.fromkeys(self._library.references(node)):
            body, callers = self._library.body(reference), (*frame.callers, frame.graph)
            if body is None or body in callers or len(callers) > MAX_CALL_DEPTH or len(body.nodes) > self._budget:
                continue
            self._budget -= len(body.nodes)
            trace = frame.trace and frame.trace.calls.get(node, {}).get(reference)
            scope = "" if reference == self._library.callee(node) else f"{reference.name}/"
            inner = _Frame(body, trace, f"{frame.prefix}{node.name}/{scope}", reference.name)
            inner.caller, inner.outer, inner.callers = frame.indices[node], frame, callers
            inner.arguments = dict(zip(reversed(body.parameters), reversed(node.inputs)))  # a selector comes first
            frames.append(inner)
        return frames

    def _entry(self, node: Node, frame: _Frame) -> Entry:
        assert node.origin is not None
        inputs = [port for value in node.inputs if (port := self._source(value, frame))]
        results = [self._source(value, inner) for inner in frame.callees.get(node, ()) for value in inner.graph.results]
        controls = [frame.indices[each] for each in node.controls if each in frame.indices]
        controls += [port[0] for port in results if port]
        for inner in frame.callees.get(node, ()):
            for parameter in inner.arguments:
                if parameter.origin and (port := self._source(parameter.output, inner)):
                    self.arguments[parameter.origin, node.origin] = port[0]
        types = [self._type(value, frame) for value in node.outputs]
        name, role = frame.prefix + node.name, self._role(node, frame)
        return Entry(node.origin, node.operator, name, role, frame.function, frame.caller, types, inputs, controls)

    def _source(self, value: Value, frame: _Frame) -> Port | None:
        """The real producer of a value, seen through parameters and through the results of plain calls."""
        seen = set()  # a broken model may wire a call to itself
        while (value, frame) not in seen:
            seen.add((value, frame))
            if frame.outer is not None and value.node in frame.arguments:
                value, frame = frame.arguments[value.node], frame.outer
            elif (inner := self._plain_callee(value.node, frame)) and value.port < len(inner.graph.results):
                value, frame = inner.graph.results[value.port], inner
        return (frame.indices[value.node], value.port) if value.node in frame.indices else None

    def _plain_callee(self, node: Node, frame: _Frame) -> _Frame | None:
        callees = frame.callees.get(node)
        return callees[0] if callees and self._library.callee(node) and node not in self._outputs else None

    def _role(self, node: Node, frame: _Frame) -> Role:
        if any(value.is_fed for value in node.outputs):
            return "input"
        if node not in frame.callees:
            return "unneeded"
        if node in self._outputs:
            return "output"
        if self._plain_callee(node, frame):
            return "call"
        return "weight" if node.op in FREE_OPS else "op"

    def _type(self, value: Value, frame: _Frame) -> TensorType:
        if frame.trace is None:
            return TensorType(value.dtype.name if value.dtype else None, Shape.UNKNOWN, value.node.op)
        return self._survey.type_of(value, frame.trace)


def _places_in(frame: _Frame) -> list[tuple[Node, _Frame]]:
    """Last first, for a stack."""
    return [(node, frame) for node in reversed(topological_order(frame.graph)) if node.op != PARAMETER]
