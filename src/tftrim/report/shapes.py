"""Every tensor's dtype and symbolic shape, what the model demands of its inputs, and where knowledge ends."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tftrim.analysis.size_names import symbols_of
from tftrim.analysis.trace import Trace
from tftrim.core.dims import Expr
from tftrim.core.errors import Problem
from tftrim.ir import Node, topological_order
from tftrim.ir.node import MERGE_OPS, PARAMETER, WHILE_OPS
from tftrim.report.agreement import assume_agreement
from tftrim.report.conditions import describe_conditions
from tftrim.report.legend import Legend
from tftrim.report.survey import Survey, TensorType
from tftrim.semantics import SEMANTICS
from tftrim.validate import TOLERATED_CODES, conflict_problems, structural_problems


class Body(NamedTuple):
    """A function as `caller` runs it. A function that is called with other shapes too is listed once more."""

    function: str
    caller: str
    tensors: dict[str, TensorType]


class Unknown(NamedTuple):
    """A node at which knowledge was lost: it gives these new sizes, or without any a tensor of unknown rank."""

    node: str
    op: str
    function: str | None
    sizes: list[str]
    reason: str


class ShapeReport(NamedTuple):
    """The shapes of one signature. `inputs` and `outputs` map its keys to the names in `tensors`."""

    signature: str | None
    inputs: dict[str, str]
    outputs: dict[str, str]
    tensors: dict[str, TensorType]
    calls_functions: bool
    functions: list[Body]
    conditions: list[str]
    unknowns: list[Unknown]
    problems: list[Problem]
    legend: Legend | None = None
    """How to write the shapes for people, if that was asked for. The conditions then use its names."""

    def as_json(self) -> dict[str, Any]:
        return {name: field for name, field in self._asdict().items() if name != "legend"} | {
            "tensors": _tensors_json(self.tensors),
            "functions": [body._asdict() | {"tensors": _tensors_json(body.tensors)} for body in self.functions],
            "unknowns": [unknown._asdict() for unknown in self.unknowns],
            "problems": [problem._asdict() for problem in self.problems],
        }


def _tensors_json(tensors: dict[str, TensorType]) -> dict[str, Any]:
    encoded = {kind: kind.as_json() for kind in dict.fromkeys(tensors.values())}
    return {name: encoded[kind] for name, kind in tensors.items()}


def shape_report(
    survey: Survey, signature: str | None, *, every_node: bool, functions: bool, readable: bool = False
) -> ShapeReport:
    """Lists the inputs and what the outputs need, or with `every_node` the whole graph.

    A `readable` report holds where sizes that broadcast are equal. Only the inputs keep their own sizes there.
    """
    inputs, problems = {value.name: survey.type_of(value) for value in survey.inputs.values()}, _problems(survey)
    survey, agreements = assume_agreement(survey) if readable else (survey, [])
    traces = survey.traces()
    listed = [node for node in _reading_order(survey.top) if every_node or node in survey.needed]
    values = [*survey.inputs.values(), *(value for node in listed for value in node.outputs)]
    tensors = {value.name: survey.type_of(value) for value in values} | inputs
    bodies = [_body(survey, trace, caller) for trace, caller in traces.items() if functions and caller]
    shapes = [(n, survey.shape_of(v, trace)) for trace in traces for n in survey.nodes(trace) for v in n.outputs]
    distinct = {shape for _, shape in shapes}
    legend = Legend((dim for shape in distinct for dim in shape.dims or ()), survey.open_sizes) if readable else None
    return ShapeReport(
        signature,
        {key: value.name for key, value in survey.inputs.items()},
        {key: value.name for key, value in survey.outputs.items()},
        tensors,
        len(traces) > 1,
        bodies,
        agreements + describe_conditions(survey, shapes, legend.size if legend else str),
        list(_unknowns(survey, traces, _new_sizes(survey, (shape.dims or () for _, shape in shapes)))),
        problems,
        legend,
    )


def _reading_order(trace: Trace) -> list[Node]:
    """An execution order in which a weight comes just before its first use."""
    variable: dict[Node, None] = {}
    for node in trace.order:
        is_input = node.op == PARAMETER or any(value.is_fed for value in node.outputs)
        if is_input or any(value.node in variable for value in node.inputs):
            variable[node] = None
    return topological_order(trace.graph, variable)


def _problems(survey: Survey) -> list[Problem]:
    found = structural_problems(survey.module, needed_only=True) + conflict_problems(survey.conflicts)
    return [each._replace(severity="warning") if each.code in TOLERATED_CODES else each for each in found]


def _body(survey: Survey, trace: Trace, caller: Node) -> Body:
    tensors = {value.name: survey.type_of(value, trace) for node in _reading_order(trace) for value in node.outputs}
    return Body(trace.function or "", caller.name, tensors)


def _new_sizes(survey: Survey, shapes: Iterable[tuple[Any, ...]]) -> dict[Node, list[str]]:
    """The names of the sizes that the inputs do not tell, by the node at which they arose."""
    sizes = dict.fromkeys(size for dims in dict.fromkeys(shapes) for dim in dims for size in symbols_of(dim))
    by_node: dict[Node, list[str]] = {}
    for size in sizes:
        if size not in survey.open_sizes and (origin := _origin(survey, size)):
            by_node.setdefault(origin, []).append(size.name)
    return by_node


def _origin(survey: Survey, size: Expr) -> Node | None:
    while size in survey.sizes.copies:
        size = survey.sizes.copies[size]
    return survey.sizes.origins.get(size)


def _unknowns(survey: Survey, traces: Iterable[Trace], new_sizes: dict[Node, list[str]]) -> Iterator[Unknown]:
    seen: set[Node] = set()
    for trace in traces:
        for node in survey.nodes(trace):
            if node not in seen and (node in new_sizes or _loses_rank(node, trace)):
                seen.add(node)
                yield Unknown(node.name, node.op, trace.function, new_sizes.get(node, []), _reason(node, trace))


def _loses_rank(node: Node, trace: Trace) -> bool:
    """Only where the loss begins, and only for a tensor that something uses."""
    is_plain_call = len(calls := trace.calls.get(node, {})) == 1 and all(calls.values())
    if node.op == PARAMETER or is_plain_call or _has_input_of_unknown_rank(node, trace):
        return False
    facts = [trace.facts[value] for value in node.outputs if value.uses]
    return any(fact.shape.rank is None and not fact.is_dead for fact in facts)


def _has_input_of_unknown_rank(node: Node, trace: Trace) -> bool:
    facts = [trace.facts.get(value, value.fact) for value in node.inputs]
    return any(fact.shape.rank is None and not fact.is_dead for fact in facts)


def _reason(node: Node, trace: Trace) -> str:
    calls = trace.calls.get(node, {})
    if any(value.is_fed for value in node.outputs):
        return "the input declares no shape; give it one with --shape"
    if None in calls.values():
        return "its function could not be followed"
    if node.op in WHILE_OPS or node.op == PARAMETER:
        return "it may differ from turn to turn of a loop"
    if calls or node.op in MERGE_OPS:
        return "it may differ between branches, or between turns of a loop"
    if node.op not in SEMANTICS or SEMANTICS[node.op].shapes is None:
        return "tftrim has no shape function for this op"
    if _has_input_of_unknown_rank(node, trace):
        return "an input has an unknown rank"
    return "it depends on values that are known only at run time"
