"""One view of both kinds of loop: a While node with two functions, and a frame of Enter, Merge and Switch nodes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tftrim.analysis import Guards
from tftrim.core.tensors import Tensor, as_tensor, dtypes
from tftrim.ir import Effect, Graph, Node, Value, ancestors, topological_order
from tftrim.ir.node import WHILE_OPS
from tftrim.rewrite import Scope
from tftrim.transforms.control_flow.callers import Caller, find_callers


class Variable(NamedTuple):
    """A loop variable, as each part of the loop sees it."""

    initial: Value
    in_test: Value
    in_body: Value
    update: Value
    """Its value in the next turn."""
    last: Value
    """Its value once the test fails. In a frame, that still has to pass an Exit."""


class Loop(ABC):
    """`graph` holds the body, `predicate` is the result of the test, and every output waits for `guards`."""

    scope: Scope
    graph: Graph
    predicate: Value
    guards: int
    variables: list[Variable]
    reserved = 0
    """How many of the first variables must keep their places, and must not stand in for others."""

    @property
    @abstractmethod
    def head(self) -> Node:
        """The node that stands for the loop."""

    @abstractmethod
    def nodes(self) -> list[Node]:
        """Those of the body, each after its inputs."""

    @abstractmethod
    def claim(self) -> bool:
        """Ask before a change. On True, nodes and values found earlier may be out of date, but positions are not."""

    @abstractmethod
    def final(self, variable: Variable) -> Value:
        """The variable's value after the loop."""

    @abstractmethod
    def finals(self, variable: Variable) -> list[Value]:
        """The same, but only as far as it is in the graph already."""

    @abstractmethod
    def outside(self, value: Value) -> Value | None:
        """What a value that is the same in every turn is outside the loop."""

    @abstractmethod
    def bring_in(self, value: Value) -> Value:
        """A value from outside, as the body sees it."""

    @abstractmethod
    def is_unconditional(self, node: Node) -> bool:
        """Whether the node's control inputs do no more than place it in the loop."""

    def emit(self, op: str, *inputs: Value | Tensor | int, like: Node) -> Value:
        """Add a node to the body, beside another. It has no facts until the next round."""

        def constant(given: Tensor | int) -> Value:
            node = self.graph.add(self.graph.make_const(f"{like.name}/const", as_tensor(given), like.device))
            self.graph.add_controls(node, self.pivots())
            node.is_new = True
            return node.output

        values = [each if isinstance(each, Value) else constant(each) for each in inputs]
        node = self.graph.add(self.graph.make(f"{like.name}/{op}", op, values, like.device))
        node.effect, node.is_new = Effect.NONE, True
        return node.output

    def pivots(self) -> list[Node]:
        """What a constant waits for to be in the body."""
        return []

    def entry(self, variable: Variable) -> frozenset[Node]:
        """The nodes that the variable waits for besides its values."""
        return frozenset()


class WhileLoop(Loop):
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.scope = caller.scope
        self.guards = caller.node.guards
        self._read()

    def _read(self) -> None:
        self.graph, test = self.caller.bodies
        self.predicate = test.results[0]
        seen = ([node.output for node in graph.parameters] for graph in (test, self.graph))
        node = self.caller.node
        self.variables = [Variable(*parts) for parts in zip(node.inputs, *seen, self.graph.results, node.outputs)]
        # TensorFlow starts a While with a counter and a limit, and converters such as tf2onnx count on finding them.
        self.reserved = 2 * ([value.dtype for value in node.inputs[:2]] == [dtypes.int32] * 2)
        invariants = [each for each in self.variables if each.update is each.in_body]
        self._outside = {value: each.initial for each in invariants for value in (each.in_test, each.in_body)}

    @property
    def head(self) -> Node:
        return self.caller.node

    def nodes(self) -> list[Node]:
        return topological_order(self.graph)

    def claim(self) -> bool:
        is_granted = self.caller.claim()
        self._read()
        return is_granted

    def final(self, variable: Variable) -> Value:
        return variable.last

    def finals(self, variable: Variable) -> list[Value]:
        return [variable.last]

    def outside(self, value: Value) -> Value | None:
        return self._outside.get(value)

    def bring_in(self, value: Value) -> Value:
        inner = self.caller.add_argument(value)[0]
        self._read()
        return inner

    def is_unconditional(self, node: Node) -> bool:
        return not node.controls


class FrameLoop(Loop):
    """Only the variables in the form that TensorFlow builds are listed."""

    def __init__(self, scope: Scope, condition: Node, nodes: list[Node]) -> None:
        self.scope = scope
        self.graph = scope.graph
        self.condition = condition
        self.predicate = condition.inputs[0]
        self.guards = condition.guards
        self.variables = [each for switch in condition.output.consumers if (each := _variable(switch, condition))]
        self._nodes = nodes

    @cached_property
    def driver(self) -> Variable | None:
        """A changing variable that the test reads, so that it is needed whenever the loop is."""
        frame = self.condition.frame
        heads = {each.in_test.node for each in self.variables}
        tested = ancestors([self.condition], lambda n: () if n in heads or n.frame != frame else _data_sources(n))
        return next((v for v in self.variables if v.in_test.node in tested and v.update is not v.in_body), None)

    def pivot(self) -> Node:
        """The node that a control edge names to run in every turn of the body. The loop must have a driver."""
        assert self.driver is not None
        return self.scope.anchor(self.driver.in_body)

    def pivots(self) -> list[Node]:
        return [self.pivot()]

    @property
    def head(self) -> Node:
        return self.condition

    def is_in_body(self, node: Node) -> bool:
        """Whether it is dead once the test fails."""
        first = self.variables[0].in_body
        return bool(node.guards & first.guards & ~first.node.guards)

    def nodes(self) -> list[Node]:
        return self._nodes

    def claim(self) -> bool:
        return self.scope.record(self.condition)

    def final(self, variable: Variable) -> Value:
        exits = self.finals(variable)
        return exits[0] if exits else self.add(f"{variable.last.node.name}/exit", "Exit", variable.last).output

    def finals(self, variable: Variable) -> list[Value]:
        return [node.output for node in variable.last.consumers if node.op == "Exit" and _is_plain(node)]

    def outside(self, value: Value) -> Value | None:
        enter = value.produced_by("Enter")
        return enter.inputs[0] if enter and enter.attr("is_constant") and not enter.controls else None

    def bring_in(self, value: Value) -> Value:
        return self.enter(value, self.variables[0].in_test.node.inputs[0].node).output

    def enter(self, value: Value, model: Node) -> Node:
        """A constant Enter into the frame of the Enter `model`."""
        frame = {name: model.attr(name) for name in ("frame_name", "parallel_iterations")}
        return self.add(f"{value.node.name}/enter", "Enter", value, is_constant=True, **frame)

    def is_unconditional(self, node: Node) -> bool:
        if self.driver is None:
            return False
        allowed = self.driver.in_body.guards | self.scope.guards.optional
        return not Guards.of_edges((), node.controls) & ~allowed

    def entry(self, variable: Variable) -> frozenset[Node]:
        return frozenset(control for value in variable.in_test.node.inputs for control in value.node.controls)

    def add(self, name: str, op: str, value: Value, /, **attrs: object) -> Node:
        node = self.graph.add(self.graph.make(name, op, [value], value.node.device, **attrs))
        node.effect, node.output.fact = Effect.NONE, value.fact
        Guards.inherit(node)
        return node


def _data_sources(node: Node) -> list[Node]:
    return [value.node for value in node.inputs]


def _is_plain(node: Node) -> bool:
    return node.operator.is_understood and not node.is_pinned and not node.controls


def _variable(switch: Node, condition: Node) -> Variable | None:
    if switch.op != "Switch" or not _is_plain(switch) or switch.inputs[1] is not condition.output:
        return None
    merge = switch.inputs[0].node
    if merge.op != "Merge" or not _is_plain(merge) or len(merge.inputs) != 2 or merge.outputs[1].uses:
        return None
    enter, back = merge.inputs[0].produced_by("Enter"), merge.inputs[1].produced_by("NextIteration")
    if enter is None or back is None or enter.attr("is_constant") or enter.effect is not Effect.NONE:
        return None
    return Variable(enter.inputs[0], merge.output, switch.outputs[1], back.inputs[0], switch.outputs[0])


def find_frames(scope: Scope) -> Iterator[FrameLoop]:
    members: dict[str, list[Node]] = {}
    for node in scope.sweep.order:
        if node.frame:
            members.setdefault(node.frame, []).append(node)
    for nodes in members.values():
        conditions = [node for node in nodes if node.op == "LoopCond"]
        if len(conditions) == 1 and _is_plain(conditions[0]) and not any(node.is_pinned for node in nodes):
            loop = FrameLoop(scope, conditions[0], nodes)
            if loop.variables:
                yield loop


def find_while_loops(scope: Scope) -> Iterator[WhileLoop]:
    return map(WhileLoop, find_callers(scope, frozenset(WHILE_OPS)))


def find_loops(scope: Scope) -> Iterator[Loop]:
    yield from find_while_loops(scope)
    yield from find_frames(scope)
