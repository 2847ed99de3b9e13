"""What inference found in one run of a graph, kept apart from other calls of the same function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set

from tftrim.core.ops import FunctionRef
from tftrim.ir import Fact, Graph, Node, Value


class Trace:
    """Calls with equal arguments share one trace. A function that could not be followed has None."""

    def __init__(
        self,
        function: str | None,
        graph: Graph,
        order: Sequence[Node],
        facts: Mapping[Value, Fact],
        dead: Set[Node],
        calls: Mapping[Node, Mapping[FunctionRef, Trace | None]],
    ) -> None:
        self.function = function
        self.graph = graph
        self.order = order
        self.facts = facts
        self.dead = dead
        self.calls = calls
