"""Nodes that run functions on their inputs (If, Case, While and calls), and changes to what they take and give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops import Attrs, FunctionRef
from tftrim.ir import Effect, Graph, Node, Value, ancestors
from tftrim.ir.node import BRANCH_OPS, CALLER_OPS, WHILE_OPS
from tftrim.rewrite import Scope
from tftrim.rewrite.prune import prune_nodes
from tftrim.transforms.control_flow.bodies import Ownership, wait_for


def find_callers(scope: Scope, ops: frozenset[str] = CALLER_OPS) -> Iterator[Caller]:
    """The well-formed nodes of these ops that a pass may change."""
    if not scope.library.functions:
        return
    ownership = Ownership(scope)
    for node in scope.sweep.order:
        is_free = node.op in ops and node.operator.is_understood and not node.is_pinned
        if is_free and node not in scope.sweep.dead and (caller := Caller(scope, node, ownership)).is_well_formed:
            yield caller


class Caller:
    def __init__(self, scope: Scope, node: Node, ownership: Ownership) -> None:
        self.scope = scope
        self.node = node
        self.is_loop = node.op in WHILE_OPS
        self._ownership = ownership
        self._selectors = int(node.op in BRANCH_OPS)

    @property
    def arguments(self) -> list[Value]:
        return self.node.inputs[self._selectors :]

    @property
    def references(self) -> list[FunctionRef]:
        """Each function once. A loop's are its body and then its condition."""
        if self.is_loop:
            return [self.node.attr("body"), self.node.attr("cond")]
        return list(dict.fromkeys(self.node.attrs.functions))

    @property
    def bodies(self) -> list[Graph]:
        return [body for reference in self.references if (body := self.scope.library.body(reference))]

    @property
    def producers(self) -> list[Graph]:
        """The bodies whose results are the node's outputs."""
        return self.bodies[:1] if self.is_loop else self.bodies

    @cached_property
    def is_well_formed(self) -> bool:
        bodies, taken, given = self.bodies, len(self.arguments), len(self.node.outputs)
        if not bodies or len(set(bodies)) < len(self.references) or self.scope.graph in bodies:
            return False
        if self.is_loop and (len(bodies[1].results) != 1 or taken != given):
            return False
        fits = all(len(body.parameters) == taken and not body.defects for body in bodies)
        return fits and all(len(body.results) == given for body in self.producers)

    def claim(self) -> bool:
        """Ask before a change. On True the bodies are this node's alone, and may be copies of what they were."""
        ownership, references = self._ownership, self.references
        if not all(ownership.may_own(self.node, each) for each in references):
            return False
        if not self.scope.record(self.node):
            return False
        for reference in references:
            owned = ownership.draft(self.node, reference)
            ownership.adopt(self.node, reference, owned)
            self.scope.effects.mark(owned.body)
        return True

    def effectful_results(self) -> set[int]:
        """The results that come after an effect. Once TensorFlow has inlined a body, they are what makes it happen."""
        if self.node.effect is not Effect.WRITE:
            return set()
        found = set()
        for body in self.producers:
            after = ancestors([node for node in body.nodes if node.effect >= Effect.READ], lambda node: node.successors)
            found |= {index for index, value in enumerate(body.results) if value.node in after}
        return found

    def narrow(self, arguments: Sequence[int], results: Sequence[int]) -> None:
        """Keep only these arguments and results. Nothing that stays may use the others."""
        old = self.node
        for body in self.producers:
            body.set_results([body.results[i] for i in results], [body.result_names[i] for i in results])
        for body in self.bodies:
            body.parameters = [body.parameters[index] for index in arguments]
            kept = set(body.parameters)
            for node in body.nodes:
                node.is_pinned = node in kept
            prune_nodes(Scope(self.scope.job, body))
        ports = [*range(self._selectors), *(index + self._selectors for index in arguments)]
        self._rebuild(ports, results)
        wait_for(self.scope, self.node, [value for value in old.inputs if value not in self.node.inputs])

    def become_call(self, function: FunctionRef) -> None:
        """Replace the node by a call of this function on its arguments."""
        node, graph = self.node, self.scope.graph
        op = "PartitionedCall" if node.effect is Effect.NONE else "StatefulPartitionedCall"
        types = [value.dtype for value in node.outputs]
        call = graph.add(graph.make(node.name, op, self.arguments, node.device, f=function, Tout=types))
        wait_for(self.scope, call, node.inputs[: self._selectors])
        for new, old in zip(call.outputs, node.outputs):
            new.fact, new.guards = old.fact, old.guards
        call.frame, call.guards, call.order = node.frame, node.guards, node.order
        graph.substitute(node, call)

    def add_argument(self, value: Value) -> list[Value]:
        """Hand one more value to the functions, in a loop to every turn. Gives it as each of `bodies` sees it."""
        bodies, node = self.bodies, self.node
        taken = {name for body in bodies for name in (*body.result_names, *(each.name for each in body.nodes))}
        name = next(name for i in range(len(taken) + 1) if {name := f"argument_{i}", f"{name}_out"}.isdisjoint(taken))
        inner = [body.add_parameter(name, value.dtype) for body in bodies]
        if self.is_loop:
            bodies[0].set_results([*bodies[0].results, inner[0]], [*bodies[0].result_names, f"{name}_out"])
        self._rebuild(range(len(node.inputs)), range(len(node.outputs)), [value])
        return inner

    def _rebuild(self, ports: Sequence[int], results: Sequence[int], added: Sequence[Value] = ()) -> None:
        old, graph = self.node, self.scope.graph
        operator = graph.ops.operator(old.op, self._attrs(ports, results, added))
        new = self.node = graph.add(Node(old.name, operator, [*(old.inputs[i] for i in ports), *added], old.device))
        new.extra = _without_full_type(old.extra)
        new.effect, new.frame, new.guards, new.order = old.effect, old.frame, old.guards, old.order
        new.is_new = old.is_new or list(results) != list(range(len(results)))
        outputs = dict(zip(results, new.outputs))
        for port, value in outputs.items():
            value.fact, value.guards = old.outputs[port].fact, old.outputs[port].guards
        graph.substitute(old, new, [outputs.get(value.port) for value in old.outputs])

    def _attrs(self, ports: Sequence[int], results: Sequence[int], added: Sequence[Value]) -> Attrs:
        node = self.node
        attrs = dict(node.attrs.without("_num_original_outputs"))
        taken = "T" if self.is_loop else "Tin"
        attrs[taken] = (
            *(node.attr(taken)[port - self._selectors] for port in ports[self._selectors :]),
            *(value.dtype for value in added),
        )
        if not self.is_loop:
            attrs["Tout"] = tuple(node.attr("Tout")[port] for port in results)
        if (shapes := attrs.pop("output_shapes", None)) and len(shapes) == len(node.outputs):
            passed = [_static_part(value.shape) for value in added if self.is_loop]
            attrs["output_shapes"] = (*(shapes[port] for port in results), *passed)
        if isinstance(read_only := attrs.get("_read_only_resource_inputs"), tuple):
            attrs["_read_only_resource_inputs"] = tuple(new for new, port in enumerate(ports) if port in read_only)
        return Attrs(attrs)


def _static_part(shape: Shape) -> Shape:
    return Shape(shape.dims and [size if isinstance(size, int) else None for size in shape.dims])


def _without_full_type(extra: bytes) -> bytes:
    """A node's full type lists its outputs one by one."""
    rest = proto.NodeDef.FromString(extra)
    rest.ClearField("experimental_type")
    return rest.SerializeToString()


def roots_of(body: Graph) -> list[Node]:
    """The nodes that run even if no result is wanted."""
    return [*body.sink.controls, *(node for node in body.nodes if node.effect is Effect.WRITE)]
