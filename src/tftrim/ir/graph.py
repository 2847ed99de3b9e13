"""A set of connected nodes: the top level of a model, or the body of a function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tftrim.core.ops import NO_ATTRS, Attrs, Operator, OpTable
from tftrim.core.ops.binding import bind_attrs
from tftrim.core.ops.operator import CLUSTER_ATTRS
from tftrim.core.tensors import DType, Tensor
from tftrim.ir.node import PARAMETER, SINK, Node, Value


class Defect(NamedTuple):
    """A fault in the wiring, met while reading. `node` is None when a function's result is at fault.

    `code` is one of duplicate-name, malformed-input, control-order, missing-input, missing-port and missing-result;
    `reference` is the name or input concerned, as written.
    """

    node: Node | None
    code: str
    reference: str


class Graph:
    def __init__(self, ops: OpTable, *, is_body: bool = False) -> None:
        self.ops = ops
        self.is_body = is_body
        self.nodes: dict[Node, None] = {}
        """An ordered set, which includes the parameters but not the sink."""
        self.parameters: list[Node] = []
        self.sink = Node(SINK, Operator(SINK, NO_ATTRS, None))
        """Its inputs are the results, and its controls the nodes that must run."""
        self.sink.is_pinned = True
        self.result_names: list[str] = []
        """For each result, the tensor name by which it is fetched, or in a body the name of the output arg."""
        self.defects: list[Defect] = []
        self.retired_names: set[str] = set()
        """Those of the removed nodes. People know what they stood for, so no new node may take one."""

    def __iter__(self) -> Iterator[Node]:
        """Over a snapshot, so that the graph may change meanwhile."""
        return iter(list(self.nodes))

    def __contains__(self, node: Node) -> bool:
        return node in self.nodes

    @property
    def results(self) -> list[Value]:
        return self.sink.inputs

    def by_name(self) -> dict[str, Node]:
        """The first node of each name."""
        return {node.name: node for node in reversed(self.nodes)}

    def add(self, node: Node) -> Node:
        self.nodes[node] = None
        self._link(node)
        return node

    def make(self, name: str, op: str, inputs: Sequence[Value] = (), device: str = "", /, **attrs: Any) -> Node:
        """A node that is not yet in the graph. Type and length attrs follow from the inputs."""
        definition = self.ops.definition(op)
        assert definition is not None, op
        bound = bind_attrs(definition, [value.dtype for value in inputs], attrs)
        return Node(name, self.ops.operator(op, bound), inputs, device)

    def make_const(self, name: str, tensor: Tensor, device: str = "") -> Node:
        return Node(name, self.ops.operator("Const", Attrs({"dtype": tensor.dtype})), (), device, tensor)

    def add_parameter(self, name: str, dtype: DType | None, attrs: Attrs = NO_ATTRS) -> Value:
        node = self.add(Node(name, Operator(PARAMETER, attrs, None)))
        node.outputs = [Value(node, 0, dtype)]
        node.is_pinned = True
        self.parameters.append(node)
        return node.output

    def remove(self, node: Node) -> None:
        """Its consumers must be gone already, or go too."""
        self._unlink(node)
        del self.nodes[node]
        if not node.is_new:
            self.retired_names.add(node.name)

    def give_up_name(self, node: Node) -> None:
        """For a node that is changed in place to give other values."""
        if not node.is_new:
            self.retired_names.add(node.name)
        node.is_new = True

    def set_results(self, results: Sequence[Value], names: Sequence[str]) -> None:
        self.set_inputs(self.sink, results)
        self.result_names = list(names)

    def set_input(self, node: Node, index: int, value: Value) -> None:
        del node.inputs[index].uses[node, index]
        node.inputs[index] = value
        value.uses[node, index] = None

    def set_inputs(self, node: Node, inputs: Sequence[Value]) -> None:
        for index, value in enumerate(node.inputs):
            del value.uses[node, index]
        node.inputs = list(inputs)
        for index, value in enumerate(node.inputs):
            value.uses[node, index] = None

    def set_controls(self, node: Node, controls: Iterable[Node]) -> None:
        kept = tuple(dict.fromkeys(controls))
        for control in node.controls:
            del control.control_users[node]
        node.controls = kept
        for control in kept:
            control.control_users[node] = None

    def add_controls(self, node: Node, controls: Iterable[Node]) -> None:
        if added := [control for control in dict.fromkeys(controls) if node not in control.control_users]:
            node.controls += tuple(added)
            for control in added:
                control.control_users[node] = None

    def set_attrs(self, node: Node, attrs: Attrs) -> None:
        """For changes that leave the number of outputs alone."""
        node.operator = self.ops.operator(node.op, attrs)
        for value, dtype in zip(node.outputs, node.operator.output_types or ()):
            value.dtype = dtype

    def recast(self, node: Node, op: str, inputs: Sequence[Value] = (), /, **attrs: Any) -> None:
        """Let the node run another op with as many outputs. It keeps its name, its uses and its control edges."""
        node.op, node.tensor, node.extra = op, None, b""
        self.set_inputs(node, inputs)
        cluster = {name: node.attrs[name] for name in CLUSTER_ATTRS if name in node.attrs}
        self.set_attrs(node, self.make(node.name, op, inputs, **attrs | cluster).attrs)

    def replace_uses(self, old: Value, new: Value) -> None:
        for node, index in old.uses:
            node.inputs[index] = new
        new.uses.update(old.uses)
        old.uses, old.replacement = {}, new

    def replace_control_uses(self, old: Node, new: Sequence[Node]) -> None:
        for user in list(old.control_users):
            self.set_controls(user, [*(control for control in user.controls if control is not old), *new])

    def substitute(self, old: Node, new: Node, outputs: Sequence[Value | None] | None = None) -> None:
        """Put `new`, which is in the graph, in the place of `old`: it takes over the control edges and the uses."""
        for value, replacement in zip(old.outputs, new.outputs if outputs is None else outputs):
            if replacement is not None:
                self.replace_uses(value, replacement)
        new.origin = new.origin or old
        self.add_controls(new, old.controls)
        self.replace_control_uses(old, [new])
        self.remove(old)

    def copy(self) -> Graph:
        twin = Graph(self.ops, is_body=self.is_body)
        clones = {node: clone(node, node.name) for node in self.nodes} | {self.sink: twin.sink}
        for node, copied in clones.items():
            copied.is_pinned = node.is_pinned
            copied.inputs = [clones[v.node].outputs[v.port] if v.node in clones else v for v in node.inputs]
            copied.controls = tuple(clones[control] for control in node.controls)
            twin._link(copied)
        twin.nodes = {clones[node]: None for node in self.nodes}
        twin.parameters = [clones[node] for node in self.parameters]
        twin.retired_names = set(self.retired_names)
        twin.result_names = list(self.result_names)
        twin.defects = [defect._replace(node=defect.node and clones.get(defect.node)) for defect in self.defects]
        return twin

    def _link(self, node: Node) -> None:
        for index, value in enumerate(node.inputs):
            value.uses[node, index] = None
        for control in node.controls:
            control.control_users[node] = None

    def _unlink(self, node: Node) -> None:
        for index, value in enumerate(node.inputs):
            value.uses.pop((node, index), None)
        for control in node.controls:
            del control.control_users[node]


def clone(node: Node, name: str) -> Node:
    """A copy without edges."""
    copied = Node(name, node.operator, (), node.device, node.tensor)
    copied.extra, copied.origin, copied.is_new = node.extra, node, node.is_new
    copied.port_names = node.port_names
    if len(copied.outputs) != len(node.outputs):
        copied.outputs = [Value(copied, value.port, value.dtype) for value in node.outputs]
    for value, original in zip(copied.outputs, node.outputs):
        value.is_fed, value.is_sealed = original.is_fed, original.is_sealed
    return copied
