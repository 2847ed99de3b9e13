"""Count the floating-point operations of one run, as an expression of the inputs' sizes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tftrim.analysis.flops import flops_of
from tftrim.analysis.trace import Trace
from tftrim.core.dims import Dim, add_up, maximum
from tftrim.ir import Node
from tftrim.ir.node import ENTER_OPS, PARAMETER, SWITCH_OPS, WHILE_OPS
from tftrim.report.survey import Survey
from tftrim.semantics import SEMANTICS

_LOOPS = "each loop counts for one turn"
_LARGEST_BRANCH = "each choice counts its most costly branch"
_BOTH_BRANCHES = "both sides of each Switch count"
_UNKNOWN_SIZES = "nodes whose sizes the inputs do not tell are left out"
_UNKNOWN_OPS = "unknown ops and functions are left out"


class Flops(NamedTuple):
    """A multiply and add count as two. `caveats` say in what ways the count is partial."""

    total: Dim
    caveats: list[str]


def count_flops(survey: Survey) -> Flops:
    counter = _FlopCounter(survey)
    return Flops(counter.of_trace(survey.top), list(counter.caveats))


class _FlopCounter:
    """Recurses over calls only, whose depth inference has limited."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._totals: dict[Trace, Dim] = {}
        self.caveats: dict[str, None] = {}

    def of_trace(self, trace: Trace) -> Dim:
        if trace not in self._totals:
            nodes = self._survey.nodes(trace)
            self._note_control_flow(nodes, trace)
            self._totals[trace] = _total(self._of_node(node, trace) for node in nodes)
        return self._totals[trace]

    def _of_node(self, node: Node, trace: Trace) -> Dim:
        if node in trace.calls:
            return self._of_calls(node, list(trace.calls[node].values()))
        if node.operator.faults and node.op != PARAMETER:
            return self._left_out(_UNKNOWN_OPS)
        semantics = SEMANTICS.get(node.op)
        if semantics is None or semantics.flops is None or not node.outputs:
            return 0
        facts = [trace.facts.get(value, value.fact) for value in node.inputs]
        shapes = [self._survey.shape_of(value, trace) for value in (node.output, *node.inputs)]
        count = flops_of(node, facts, shapes)
        return count if count is not None and self._survey.is_given(count) else self._left_out(_UNKNOWN_SIZES)

    def _of_calls(self, node: Node, callees: list[Trace | None]) -> Dim:
        counts = [self.of_trace(callee) if callee else self._left_out(_UNKNOWN_OPS) for callee in callees]
        if node.op in WHILE_OPS:
            self.caveats[_LOOPS] = None
            return _total(counts)
        if len(set(counts)) > 1:
            self.caveats[_LARGEST_BRANCH] = None
        return maximum(*counts)

    def _note_control_flow(self, nodes: list[Node], trace: Trace) -> None:
        for node in nodes:
            if node.op in ENTER_OPS:
                self.caveats[_LOOPS] = None
            elif node.op in SWITCH_OPS and _may_go_either_way(node, trace):
                self.caveats[_BOTH_BRANCHES] = None

    def _left_out(self, why: str) -> int:
        self.caveats[why] = None
        return 0


def _may_go_either_way(switch: Node, trace: Trace) -> bool:
    ends_loop = any(value.node.op == "LoopCond" for value in switch.inputs)
    return not ends_loop and not any(trace.facts[value].is_dead for value in switch.outputs)


def _total(counts: Iterable[Dim]) -> Dim:
    """Equal counts are added at once, since adding to a long expression is slow."""
    return add_up(count * times for count, times in Counter(counts).items())
