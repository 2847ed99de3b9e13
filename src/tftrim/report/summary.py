"""What an optimization changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from tftrim.analysis.effects import MAX_CALL_DEPTH
from tftrim.core.errors import Problem
from tftrim.ir import Graph, Library, Module, Node, ancestors
from tftrim.ir.module import LOADING
from tftrim.ir.node import PARAMETER, SINK
from tftrim.report.quantization import Quantization

if TYPE_CHECKING:
    from tftrim.rewrite import Journal
    from tftrim.runtime.tuning.result import Tuning
    from tftrim.runtime.verification.result import Verification

FREE_OPS = frozenset(
    {"Const", "Placeholder", "Variable", "VariableV2", "VarHandleOp", "ReadVariableOp", PARAMETER, SINK}
)


class Summary(NamedTuple):
    ops_before: Counter[str]
    ops_after: Counter[str]
    bytes_before: int
    bytes_after: int | None
    """None unless the model was written."""
    journal: Journal
    warnings: list[Problem]
    verification: Verification | None = None
    tuning: Tuning | None = None
    quantization: Quantization | None = None

    @property
    def rules(self) -> Counter[str]:
        return self.journal.counts

    def op_rows(self) -> list[tuple[str, int, int]]:
        """Each op type with its count before and after, the commonest first."""
        before, after = self.ops_before, self.ops_after
        return sorted([(op, before[op], after[op]) for op in before | after], key=lambda row: (-max(row[1:]), row[0]))

    def as_json(self) -> dict[str, Any]:
        return {
            "before": {"ops": self.ops_before.total(), "by_type": dict(sorted(self.ops_before.items()))},
            "after": {"ops": self.ops_after.total(), "by_type": dict(sorted(self.ops_after.items()))},
            "rules": dict(self.rules.most_common()),
            "warnings": [problem._asdict() for problem in self.warnings],
            **({"verification": self.verification.as_json()} if self.verification else {}),
            **({"tuning": self.tuning.as_json()} if self.tuning else {}),
            **({"quantization": self.quantization._asdict()} if self.quantization else {}),
        }


def count_needed_ops(modules: Iterable[Module]) -> Counter[str]:
    """The ops that the results need, less weights and placeholders. A function counts at each call."""
    counts: Counter[str] = Counter()
    for module in modules:
        sink, loading = module.graph.sink, module.signatures.get(LOADING)
        # An init op with nothing to do is not written.
        idle = [n for n in sink.controls if loading and n.name in loading.targets and n.op == "NoOp" and not n.controls]
        counts += _count((node for node in ancestors([sink]) if node not in idle), module.library, {}, 0)
    return counts


def _count(nodes: Iterable[Node], library: Library, of_body: dict[Graph, Counter[str]], depth: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    examples = {}
    occurrences: Counter[Any] = Counter()
    for node in nodes:
        examples[node.operator] = node
        occurrences[node.operator] += 1
    for operator, times in occurrences.items():
        node = examples[operator]
        if node.op not in FREE_OPS:
            counts["(function call)" if node.op in library.functions else node.op] += times
        for body in filter(None, map(library.body, library.references(node))):
            if body not in of_body:
                of_body[body] = Counter()  # what a recursive call finds
                if depth < MAX_CALL_DEPTH:
                    of_body[body] = _count(body.nodes, library, of_body, depth + 1)
            counts.update({op: count * times for op, count in of_body[body].items()})
    return counts
