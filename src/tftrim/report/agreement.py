"""Inputs that broadcast against each other, such as ids and their mask, nearly always have equal sizes."""

from __future__ import annotations

from tftrim.analysis.trace import Trace
from tftrim.core.dims import Dim, Expr
from tftrim.core.dims.expr import Kind, args_of
from tftrim.ir import Fact, Node, Value
from tftrim.report.conditions import describe_broadcast
from tftrim.report.legend import with_parts
from tftrim.report.survey import Survey

_MAX_ROUNDS = 4


def assume_agreement(survey: Survey) -> tuple[Survey, list[str]]:
    """The survey for such inputs, and the condition on each group of sizes. The first input gives the names."""
    groups: dict[Expr, tuple[set[Expr], Node]] = {}
    for _ in range(_MAX_ROUNDS):  # simpler shapes may show more sizes that meet
        if not (meetings := _meetings(survey)):
            break
        for sizes, node in meetings:
            joined = [groups.pop(head) for head in list(groups) if not sizes.isdisjoint(groups[head][0])]
            members = sizes.union(*(each for each, _ in joined))
            groups[min(members, key=_age)] = members, joined[0][1] if joined else node
        survey = survey.assuming({size: head for head, (members, _) in groups.items() for size in members})
    ordered = [groups[head] for head in sorted(groups, key=_age)]
    return survey, [
        f"{describe_broadcast([*map(str, sorted(members, key=_age))])} (at {node.op} node {node.name})"
        for members, node in ordered
    ]


def _meetings(survey: Survey) -> list[tuple[set[Expr], Node]]:
    """The inputs' sizes that broadcast, with the node that does it."""
    first: dict[Dim | None, Node] = {}
    for trace in survey.traces():
        for node in survey.nodes(trace):
            if node.inputs and node not in trace.calls:
                given = {dim for value in node.inputs for dim in _dims(value, trace, survey)}
                first |= {
                    dim: node
                    for value in node.outputs
                    for dim in _dims(value, trace, survey)
                    if dim not in given and dim not in first
                }
    found = (
        ({size for size in args_of(part, Kind.BROADCAST) if isinstance(size, Expr) and size in survey.open_sizes}, node)
        for dim, node in first.items()
        for part in with_parts([dim])
    )
    return [(sizes, node) for sizes, node in found if len(sizes) > 1]


def _dims(value: Value, trace: Trace, survey: Survey) -> tuple[Dim | None, ...]:
    return survey.sizes.resolve(Fact(trace.facts.get(value, value.fact).shape)).shape.dims or ()


def _age(size: Expr) -> int:
    return size.serial
