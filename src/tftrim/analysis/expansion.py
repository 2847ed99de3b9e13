"""How many nodes a function stands for once every call in it is expanded."""

from __future__ import annotations

import math

from tftrim.analysis.effects import MAX_CALL_DEPTH
from tftrim.core.ops import FunctionRef
from tftrim.ir import Graph, Library


class Expansion:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._sizes: dict[Graph, float] = {}
        self._depth = 0

    def of(self, reference: FunctionRef) -> float:
        """Infinite for a function that is recursive, missing or nested too deeply."""
        body = self._library.body(reference)
        if body is None or (body not in self._sizes and self._depth >= MAX_CALL_DEPTH):
            return math.inf
        if body not in self._sizes:
            self._sizes[body] = math.inf  # what a recursive call finds
            self._depth += 1
            inner = sum(self.of(each) for node in body.nodes for each in self._library.references(node) if each.name)
            self._sizes[body] = len(body.nodes) + inner
            self._depth -= 1
        return self._sizes[body]
