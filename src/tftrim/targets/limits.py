"""The uses of an op that an importer gets wrong or refuses, although it lists the op."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tftrim.ir import Node

Obstacle = Callable[[Node], str | None]
"""Names what an importer lacks to run the node rightly, such as `Conv2D in groups`."""

Test = TypeVar("Test", bound=Callable[..., bool])


class Limits:
    def __init__(self) -> None:
        self._by_op: dict[str, list[tuple[str, Callable[..., bool]]]] = {}

    def add(self, use: str, *ops: str) -> Callable[[Test], Test]:
        """Mark `test(node, *inputs)`, which tells whether a node is such a use. The words follow the op's name."""

        def register(test: Test) -> Test:
            for op in ops:
                self._by_op.setdefault(op, []).append((use, test))
            return test

        return register

    def first_met(self, node: Node) -> str | None:
        is_whole = node.operator.is_understood and len(node.inputs) == len(node.operator.input_types or ())
        limits = self._by_op.get(node.op, ()) if is_whole else ()
        return next((f"{node.op} {use}" for use, test in limits if test(node, *node.inputs)), None)
