"""Find the first inner tensor that two models compute differently under one name."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tftrim.ir import Module, Node, Value, ancestors, topological_order
from tftrim.ir.lookup import find_value
from tftrim.ir.node import ENTER_OPS, EXIT_OPS, MERGE_OPS, SWITCH_OPS
from tftrim.runtime.child import CrashError, RunError
from tftrim.runtime.session import Query, Session
from tftrim.runtime.verification.comparison import difference

_TENSORS_PER_RUN = 32


class Divergence(NamedTuple):
    tensor: str
    op: str
    description: str


class Side(NamedTuple):
    """A model whose calls are inlined, with the query that it answered differently."""

    module: Module
    session: Session
    query: Query


def first_divergence(before: Side, after: Side, tolerance: float) -> Divergence | None:
    others = {value.name: value.dtype for value in _fetchable(after)}
    shared = [value for value in _fetchable(before) if others.get(value.name) is value.dtype]
    pending = [shared[start : start + _TENSORS_PER_RUN] for start in range(0, len(shared), _TENSORS_PER_RUN)][::-1]
    while pending:
        values = pending.pop()
        names = [value.name for value in values]
        try:
            answers = [side.session.run(Query(side.query.feed, names)) for side in (before, after)]
        except CrashError:
            raise
        except RunError:  # one of them fails, or lies in a nested branch
            pending += [values[len(values) // 2 :], values[: len(values) // 2]] if len(values) > 1 else []
            continue
        for value, expected, actual in zip(values, *answers):
            if (gap := difference(expected, actual)).relative > (tolerance if gap.absolute is not None else 0):
                return Divergence(value.name, value.node.op, gap.remark or f"a relative error of {gap.relative:.1e}")
    return None


def _fetchable(side: Side) -> list[Value]:
    """What lies between the inputs and the outputs, outside branches and loops, in order."""
    graph, nodes = side.module.graph, side.module.graph.by_name()
    needed = ancestors([graph.sink])
    computed = _reached([user for name in side.query.feed for user in find_value(nodes, name).consumers], ())
    enclosed = _reached([node for node in graph.nodes if node.op in ENTER_OPS], EXIT_OPS)
    enclosed |= _reached([node for node in graph.nodes if node.op in SWITCH_OPS and node not in enclosed], MERGE_OPS)
    chosen = [node for node in topological_order(graph) if node in needed and node in computed and node not in enclosed]
    return [
        v for node in chosen for v in node.outputs if v.uses and v.dtype and v.dtype.has_values and not v.dtype.is_ref
    ]


def _reached(starts: Sequence[Node], ends: Collection[str]) -> dict[Node, None]:
    return ancestors(starts, lambda node: [user for v in node.outputs for user in v.consumers if user.op not in ends])
