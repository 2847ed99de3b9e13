"""A model's functions. Most are never called by a signature, so a body is built on first use."""

from __future__ import annotations

import copy
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator

from tftrim.core import proto
from tftrim.core.ops import NO_ATTRS, Attrs, FunctionRef, OpTable
from tftrim.ir.graph import Graph
from tftrim.ir.node import CALL_OPS, WHILE_OPS, Node

_SHARING = threading.RLock()
"""Copies of a function share its source, which building a body takes apart."""


class Function:
    """`source` is the FunctionDef as read. The body, once built, overrides its nodes, arguments and results."""

    def __init__(self, name: str, source: proto.FunctionDef, build: Callable[[Attrs], Graph]) -> None:
        self.name = name
        self.source = source
        self.is_polymorphic = len(source.signature.attr) > 0
        """It has attrs of its own, hence a body for each binding of them, and is written back as it came."""
        self.alias = ""
        """The name by which a converter looks for it, or for a copy of it, in a SavedModel."""
        self._build = build
        self._bodies: dict[Attrs, Graph] = {}
        self._original: Function | None = None
        self._copies: list[weakref.ref[Function]] = []

    @property
    def body(self) -> Graph:
        return self.instance(NO_ATTRS)

    def instance(self, bindings: Attrs) -> Graph:
        """The body as a call with these attrs runs it."""
        bindings = bindings if self.is_polymorphic else NO_ATTRS
        with _SHARING:
            if bindings not in self._bodies:
                first = self
                while first._original is not None:
                    first = first._original
                first._adopt(bindings, self._build(bindings))
        return self._bodies[bindings]

    def copy(self) -> Function:
        """Bodies that are not built yet cost nothing, and are copied when they are, before anything changes them."""
        twin = Function(self.name, self.source, self._build)
        twin._original, twin.alias = self, self.alias
        with _SHARING:
            twin._bodies = {bindings: body.copy() for bindings, body in self._bodies.items()}
            self._copies.append(weakref.ref(twin))
        return twin

    def _adopt(self, bindings: Attrs, body: Graph) -> None:
        pending = [(self, body)]
        while pending:
            function, body = pending.pop()
            function._bodies[bindings] = body
            pending += [(twin, body.copy()) for reference in function._copies if (twin := reference())]

    @property
    def interface(self) -> tuple[bytes, bool, bool] | None:
        """What it implements, and whether as one of the two halves of a gradient."""
        attrs = self.source.attr
        if "api_implements" not in attrs:
            return None
        return attrs["api_implements"].s, "forward_function_name" in attrs, "backward_function_name" in attrs

    def has_flag(self, name: str) -> bool:
        return name in self.source.attr and self.source.attr[name].b


class Library:
    def __init__(self, ops: OpTable) -> None:
        self.ops = ops
        self.functions: dict[str, Function] = {}
        self.gradients: dict[str, str] = {}
        self.registered_gradients: dict[str, str] = {}

    def __iter__(self) -> Iterator[Function]:
        return iter(list(self.functions.values()))

    def copy(self) -> Library:
        twin = copy.copy(self)
        twin.functions = {name: function.copy() for name, function in self.functions.items()}
        return twin

    def add(self, function: Function) -> None:
        self.functions[function.name] = function

    def define(self, wanted_name: str, body: Graph, source: proto.FunctionDef) -> Function:
        """A new function, under a name that is free. `source` holds its attrs."""
        name = re.sub(r"[^A-Za-z0-9_]", "_", wanted_name)
        while name in self.functions:
            name += "_"
        function = Function(name, source, lambda _: body)
        function.instance(NO_ATTRS)
        self.add(function)
        return function

    def body(self, reference: FunctionRef) -> Graph | None:
        function = self.functions.get(reference.name)
        return None if function is None else function.instance(reference.attrs)

    def variants(self, function: Function) -> list[Function]:
        """Those that TensorFlow may run in its place on another device, as it does cuDNN's LSTM for Keras 2's."""
        if (interface := function.interface) is None:
            return []
        return [other for other in self.functions.values() if other is not function and other.interface == interface]

    def callee(self, node: Node) -> FunctionRef | None:
        """The function that a plain call runs, whether it is called by name or by a call op."""
        if node.op in CALL_OPS:
            reference = node.attr("f")
            return reference if isinstance(reference, FunctionRef) else None
        definition = node.operator.definition
        if definition is not None and definition.is_function:
            return FunctionRef(node.op, Attrs(node.operator.settings))
        return None

    def references(self, node: Node) -> tuple[FunctionRef, ...]:
        """Every function that the node names: as its op, or in an attr."""
        operator = node.operator
        if operator.definition is None or not operator.definition.is_function:
            return operator.attrs.functions
        return FunctionRef(node.op, Attrs(operator.settings)), *operator.attrs.functions

    def loop_bodies(self, node: Node) -> tuple[Graph, Graph] | None:
        """The body and the test of a While, if both take its variables and the body gives as many."""
        if node.op not in WHILE_OPS:
            return None
        body, test = (self.body(node.attr(name)) for name in ("body", "cond"))
        if body is None or test is None:
            return None
        fits = len(node.inputs) == len(body.parameters) == len(body.results) == len(test.parameters)
        return (body, test) if fits else None

    def reachable(self, nodes: Iterable[Node]) -> dict[FunctionRef, Graph]:
        """The bodies that these nodes can run, directly or not."""
        bodies: dict[FunctionRef, Graph] = {}
        pending = [reference for node in nodes for reference in self.references(node)]
        while pending:
            reference = pending.pop()
            pending += reference.attrs.functions
            function = self.functions.get(reference.name)
            if function is not None and not function.is_polymorphic:
                reference = FunctionRef(reference.name)
            if function is not None and reference not in bodies:
                bodies[reference] = function.instance(reference.attrs)
                pending += [inner for node in bodies[reference].nodes for inner in self.references(node)]
        return bodies

    def writable_graphs(self, root: Graph) -> list[Graph]:
        """The graph, and those bodies that it can run whose changes are written."""
        bodies = self.reachable(root.nodes)
        return [root, *(body for each, body in bodies.items() if not self.functions[each.name].is_polymorphic)]

    def fork(self, reference: FunctionRef) -> Function:
        """A new function with a copy of the body, which its one caller may then change."""
        original = self.functions[reference.name]
        body = original.instance(reference.attrs).copy()
        source = proto.FunctionDef(signature=original.source.signature, attr=original.source.attr)
        source.resource_arg_unique_id.update(original.source.resource_arg_unique_id)
        source.signature.ClearField("attr")
        count = len(self.functions)
        while (name := f"{original.name}_{count}") in self.functions:
            count += 1
        source.signature.name = name
        function = Function(name, source, lambda _: body)
        function.alias = original.alias
        self.add(function)
        self.ops.declare_function(source.signature)
        return function
