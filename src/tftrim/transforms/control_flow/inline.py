"""Replace function calls by the functions' bodies."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tftrim.analysis.expansion import Expansion
from tftrim.ir import Effect, Function, Graph, Node, Value, topological_order
from tftrim.ir.graph import clone
from tftrim.ir.node import CALL_OPS, CONTROL_FLOW_OPS, ENTER_OPS, PARAMETER
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import Runtime

MAX_INLINED_NODES = 500_000
"""Calls that would take the graph past this size stay calls."""

_MAX_NAMED_DEPTH = 3
_GENERIC_CALL_NAME = re.compile(r"(^|(?<=/))(Stateful)?PartitionedCall(_\d+)?$")
_BARRIERS = ("_noinline", "_XlaMustCompile", "_XlaCompile")


@graph_pass(Stage.STRUCTURE)
def inline_calls(scope: Scope) -> None:
    """Replace a call by the function's body, keeping its effects in order."""
    if scope.library.functions and any(map(scope.library.callee, scope.graph.nodes)):
        _Inliner(scope).run()


def inline_call(scope: Scope, call: Node) -> dict[Node, Node] | None:
    """Inline one call, even one that is marked to stay. Gives the copies of its body's nodes; None if it cannot be."""
    scope.effects.mark(scope.graph)
    before = set(scope.graph.nodes)
    _Inliner(scope, call).run()
    return None if call in scope.graph else {n.origin: n for n in scope.graph.nodes if n.origin and n not in before}


class _Inliner:
    def __init__(self, scope: Scope, chosen: Node | None = None) -> None:
        self.scope = scope
        self.chosen = chosen
        self.graph = scope.graph
        self.expansion = Expansion(scope.library)
        self.guarded: set[Node] = set()
        """The nodes that come after an effect, or may lie in a branch or loop."""
        self._own_names = {node.name for node in self.graph.nodes} | self.graph.retired_names
        self._orders: dict[Graph, list[Node] | None] = {}

    def run(self) -> None:
        pending = [(node, 0) for node in reversed(topological_order(self.graph))]
        while pending:
            node, depth = pending.pop()
            body = self._inlinable_body(node)
            if body is not None and self.scope.record(node):
                pending += [(added, depth + 1) for added in reversed(self._inline(node, body, depth))]
            elif (
                node.effect >= Effect.READ
                or node.op in CONTROL_FLOW_OPS
                or not self.guarded.isdisjoint(node.predecessors)
            ):
                self.guarded.add(node)

    def _inlinable_body(self, call: Node) -> Graph | None:
        reference = self.scope.library.callee(call)
        function = None if reference is None else self.scope.library.functions.get(reference.name)
        if reference is None or function is None or call.is_pinned or not call.operator.is_understood:
            return None
        if call is not self.chosen and (self.chosen is not None or self._must_stay(call, function)):
            return None
        if len(self.graph.nodes) + self.expansion.of(reference) > MAX_INLINED_NODES:
            return None
        body = function.instance(reference.attrs)
        fits = len(body.parameters) == len(call.inputs) and len(body.results) == len(call.outputs)
        return body if fits and self._order_of(body) is not None else None

    def _must_stay(self, call: Node, function: Function) -> bool:
        job = self.scope.job
        if _is_marked_to_stay(call, function):
            return True
        if not job.library.variants(function):
            return False
        if job.target.runtime is not Runtime.GPU:
            job.journal.say("LSTM and GRU layers lose their cuDNN form, which a GPU runs faster; --target gpu keeps it")
        return job.target.runtime is Runtime.GPU

    def _order_of(self, body: Graph) -> list[Node] | None:
        """The body's nodes in order, or None if they only work inside a function."""
        if body not in self._orders:
            effect = self.scope.effects.mark(body)
            has_branches = any(node.op in CONTROL_FLOW_OPS for node in body.nodes)
            # Waiting for an effect in an untaken branch would kill the results.
            is_stuck = has_branches and (effect >= Effect.READ or bool(body.sink.controls))
            is_stuck = is_stuck or bool(body.defects) or any(map(_depends_on_its_place, body.nodes))
            self._orders[body] = (
                None if is_stuck else [node for node in topological_order(body) if node.op != PARAMETER]
            )
        return self._orders[body]

    def _inline(self, call: Node, body: Graph, depth: int) -> list[Node]:
        """Gives the new nodes, each after its inputs."""
        added: list[Node] = []
        prefix = _prefix(call, depth)

        def add(name: str, op: str, inputs: Sequence[Value], controls: Sequence[Node]) -> Node:
            node = self.graph.make(f"{call.name}/{name}", op, inputs, call.device)
            node.controls = tuple(dict.fromkeys(controls))
            node.effect = self.scope.effects.of(node)
            added.append(self.graph.add(node))
            return node

        # A call starts only when all its inputs are there, and is dead if one of them is.
        gates = [
            *call.controls,
            *(self.scope.anchor(v) for v in call.inputs if v.node in self.guarded or _is_reference(v)),
        ]
        self.guarded.update(gates[len(call.controls) :])
        start = [add("start", "NoOp", (), gates)] if gates else []
        values = {
            parameter.output: add(parameter.name, "Identity", [argument], start).output if start else argument
            for parameter, argument in zip(body.parameters, call.inputs)
            if parameter.output.uses
        }
        copies = self._copy_body(body, call, prefix, values, start)
        added += copies.values()
        self.scope.job.journal.note_inlined(call, copies.values())
        awaited = [
            copy for node, copy in copies.items() if node.effect >= Effect.READ or body.sink in node.control_users
        ]
        end = [add("end", "NoOp", (), [*start, *awaited])] if awaited else []
        for old, result in zip(call.outputs, body.results):
            if old.uses:
                self.graph.replace_uses(
                    old, add("result", "Identity", [values[result]], end).output if end else values[result]
                )
        self.scope.job.journal.note_made(self.scope.step, call, added)
        self.graph.replace_control_uses(call, end or start)
        self.graph.remove(call)
        return added

    def _copy_body(
        self, body: Graph, call: Node, prefix: str, values: dict[Value, Value], start: list[Node]
    ) -> dict[Node, Node]:
        copies = {node: clone(node, prefix + node.name) for node in self._order_of(body) or ()}
        for node, copy in copies.items():
            values.update(zip(node.outputs, copy.outputs))
        for node, copy in copies.items():
            copy.inputs = [values[value] for value in node.inputs]
            copy.controls = tuple([copies[control] for control in node.controls if control in copies])
            copy.controls = copy.controls if copy.inputs or copy.controls else tuple(start)
            copy.device, copy.effect = node.device or call.device, node.effect
            copy.is_new |= copy.name in self._own_names
            self.graph.add(copy)
            if "_class" in node.attrs:
                groups = tuple(group.replace("loc:@", f"loc:@{prefix}") for group in node.attrs["_class"])
                self.graph.set_attrs(copy, copy.attrs.updated(_class=groups))
            if node.op in ENTER_OPS:
                frame = f"{prefix}{node.attr('frame_name')}_{self.scope.job.journal.total}"
                self.graph.set_attrs(copy, copy.attrs.updated(frame_name=frame))
        return copies


def _is_marked_to_stay(call: Node, function: Function) -> bool:
    if function.alias or any(function.has_flag(flag) or call.attrs.get(flag) is True for flag in _BARRIERS):
        return True
    # A converter may replace a function that is marked as implementing something by a fused op.
    return "_implements" in function.source.attr or (call.op in CALL_OPS and bool(call.attr("executor_type")))


def _prefix(call: Node, depth: int) -> str:
    """Names stay short: a call with no name of its own, or deep in other calls, adds no scope."""
    scope = call.name.rpartition("/")[0] if depth >= _MAX_NAMED_DEPTH else _GENERIC_CALL_NAME.sub("", call.name)
    return f"{scope.rstrip('/')}/" if scope else ""


def _is_reference(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_ref


def _depends_on_its_place(node: Node) -> bool:
    """The ports of an unknown op have no numbers, and a resource without a shared name belongs to its node."""
    return node.port_names is not None or node.attr("shared_name") == "" or node.name.startswith("_")
