"""The problems of one graph, kept by node so that a fault is not blamed again on what follows it."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import Literal

from tftrim.core.errors import Problem
from tftrim.ir import Graph, Node, topological_order

Severity = Literal["error", "warning"]


class Findings:
    """`nodes` are those to check, and `needed` those that the model's outputs depend on."""

    def __init__(self, graph: Graph, function: str | None, nodes: Collection[Node], needed: Collection[Node]) -> None:
        self.graph = graph
        self.function = function
        self.nodes = nodes
        self.needed = needed
        self.broken: set[Node] = set()
        """Nothing may be concluded from what these nodes say of their outputs."""
        self._problems: dict[Node | None, list[Problem]] = {}

    @cached_property
    def order(self) -> list[Node]:
        """The nodes to check, each after its inputs."""
        return [node for node in topological_order(self.graph) if node in self.nodes]

    def error(self, node: Node | None, code: str, message: str) -> None:
        if node is not None:
            self.broken.add(node)
        self._add("error", node, code, message)

    def warning(self, node: Node | None, code: str, message: str) -> None:
        self._add("warning", node, code, message)

    def error_if_run(self, node: Node, code: str, message: str) -> None:
        """For a fault that TensorFlow overlooks until it is asked to run the node."""
        if node in self.needed:
            self.error(node, code, message)
        else:
            self.broken.add(node)
            self.warning(node, code, f"{message} (no output needs this node)")

    def record(self, node: Node | None, problem: Problem) -> None:
        self._problems.setdefault(node, []).append(problem)

    def problems(self) -> list[Problem]:
        """In the order of the graph's nodes."""
        if not self._problems:
            return []
        return [
            problem for node in (None, *self.graph.nodes) for problem in dict.fromkeys(self._problems.get(node, ()))
        ]

    def _add(self, severity: Severity, node: Node | None, code: str, message: str) -> None:
        self.record(node, Problem(severity, node.name if node else None, message, code, self.function))
