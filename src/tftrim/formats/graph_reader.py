"""From GraphDef and FunctionDef messages to the IR. A broken graph is read too, with its defects noted."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from tftrim.core import proto
from tftrim.core.ops import NO_ATTRS, Attrs, Operator, OpTable
from tftrim.core.ops.definition import Definition
from tftrim.core.tensors import Tensor, decode_tensor
from tftrim.formats.wire import Cutouts
from tftrim.ir import Defect, Function, Graph, Library, Module, Node, Value
from tftrim.ir.lookup import output_of, split_name

_MISSING = Operator("<missing>", NO_ATTRS, None)


def read_graph_def(
    graph_def: proto.GraphDef, cutouts: Cutouts | None = None, carried: Iterable[proto.OpDef] = ()
) -> Module:
    """Takes the message apart. `carried` are the op signatures that came with it."""
    ops = OpTable()
    ops.carried = {signature.name: signature for signature in carried}
    reader = _NodeReader(ops, cutouts or Cutouts())
    library = _read_library(graph_def.library, reader)
    graph = Graph(ops)
    _Wiring(graph, reader.read(graph_def.node)).connect()
    graph_def.ClearField("node")
    graph_def.ClearField("library")
    graph_def.ClearField("debug_info")
    return Module(graph, library, graph_def)


def _read_library(message: proto.FunctionDefLibrary, reader: _NodeReader) -> Library:
    library = Library(reader.ops)
    for source in message.function:
        reader.ops.declare_function(source.signature)
        function = Function(source.signature.name, source, partial(_read_body, source, reader))
        if function.is_polymorphic:
            reader.restore_contents(source.node_def)
        library.add(function)
    library.gradients = {each.function_name: each.gradient_func for each in message.gradient}
    library.registered_gradients = {
        each.gradient_func: each.registered_op_type for each in message.registered_gradients
    }
    return library


def _read_body(source: proto.FunctionDef, reader: _NodeReader, bindings: Attrs) -> Graph:
    definition = Definition(source.signature)
    settings = {**definition.defaults, **bindings}
    graph = Graph(reader.ops, is_body=True)
    arguments: dict[str, list[Value]] = {}
    for index, arg in enumerate(definition.inputs):
        attrs = Attrs.decode(source.arg_attr[index].attr) if index in source.arg_attr else NO_ATTRS
        types = arg.expand(settings)
        arguments[arg.name] = [
            graph.add_parameter(f"{arg.name}_{item}" if arg.is_list else arg.name, dtype, attrs)
            for item, dtype in enumerate((None,) if types is None else types)
        ]
    # Reading takes the nodes apart, and a polymorphic function is read once for each binding.
    node_defs = proto.FunctionDef(node_def=source.node_def).node_def if definition.attrs else source.node_def
    wiring = _BodyWiring(graph, reader.read(node_defs, Attrs(settings)), arguments)
    wiring.connect()
    wiring.connect_results(source, definition)
    return graph


class _NodeReader:
    """Makes unconnected nodes. Nodes alike but for name and inputs are decoded once."""

    def __init__(self, ops: OpTable, cutouts: Cutouts) -> None:
        self.ops = ops
        self._regions = cutouts.regions
        self._decoded: dict[bytes, tuple[Operator, str, bytes]] = {}

    def read(self, node_defs: Iterable[proto.NodeDef], bindings: Attrs = NO_ATTRS) -> list[tuple[Node, list[str]]]:
        nodes = []
        for node_def in node_defs:
            name, references = node_def.name, node_def.input[:]
            node_def.ClearField("name")
            node_def.ClearField("input")
            tensor = self._take_value(node_def) if "value" in node_def.attr else None
            key = node_def.SerializeToString(deterministic=True)
            if key not in self._decoded:
                self._decoded[key] = self._decode(node_def)
            operator, device, extra = self._decoded[key]
            if bindings:
                operator = self.ops.operator(operator.op, operator.attrs.bound(bindings))
                if operator.op == "Const" and isinstance(operator.attrs.get("value"), Tensor):
                    tensor = operator.attrs["value"]
                    operator = self.ops.operator("Const", operator.attrs.without("value"))
            node = Node(name, operator, (), device, tensor)
            node.extra = extra
            nodes.append((node, references))
        return nodes

    def restore_contents(self, node_defs: Iterable[proto.NodeDef]) -> None:
        for node_def in node_defs:
            if "value" in node_def.attr:
                tensor = node_def.attr["value"].tensor
                if region := self._regions.get(tensor.tensor_content):
                    tensor.tensor_content = region.read()

    def _take_value(self, node_def: proto.NodeDef) -> Tensor | None:
        value = node_def.attr["value"]
        if node_def.op != "Const" or not value.HasField("tensor"):
            self.restore_contents([node_def])
            return None
        message = value.tensor
        del node_def.attr["value"]
        return decode_tensor(message, self._regions.get(message.tensor_content) if self._regions else None)

    def _decode(self, node_def: proto.NodeDef) -> tuple[Operator, str, bytes]:
        operator, device = self.ops.operator(node_def.op, Attrs.decode(node_def.attr)), node_def.device
        for field in ("op", "device", "attr"):
            node_def.ClearField(field)
        return operator, device, node_def.SerializeToString()


class _Wiring:
    """Resolves the input strings of a top-level graph."""

    def __init__(self, graph: Graph, nodes: list[tuple[Node, list[str]]]) -> None:
        self.graph = graph
        self.nodes = nodes
        self.by_name = {node.name: node for node in graph.parameters}
        for node, _ in nodes:
            if self.by_name.setdefault(node.name, node) is not node:
                graph.defects.append(Defect(node, "duplicate-name", node.name))

    def connect(self) -> None:
        for node, references in self.nodes:
            controls: list[str] = []
            for reference in references:
                if reference.startswith("^"):
                    controls.append(reference)
                    continue
                if controls:
                    self.graph.defects.append(Defect(node, "control-order", controls[-1]))
                node.inputs += self.values(node, reference)
            if controls:
                node.controls = self.control_nodes(node, controls)
            self.graph.add(node)

    def control_nodes(self, user: Node | None, references: Iterable[str]) -> tuple[Node, ...]:
        found: dict[Node, None] = {}
        for reference in references:
            if node := self.by_name.get(reference.removeprefix("^")):
                found[node] = None
            else:
                self.broken(user, "malformed-input" if ":" in reference else "missing-input", reference)
        return tuple(found)

    def values(self, user: Node | None, reference: str) -> list[Value]:
        name, port = split_name(reference) if ":" in reference else (reference, 0)
        node = self.by_name.get(name)
        if node is None:
            return self.broken(user, "malformed-input" if ":" in name or not name else "missing-input", reference)
        if port < len(node.outputs):
            return [node.outputs[port]]
        value = output_of(node, port)
        return [value] if value else self.broken(user, "missing-port", reference)

    def broken(self, user: Node | None, code: str, reference: str) -> list[Value]:
        """Note the defect, and give a stand-in so that the other inputs keep their positions."""
        self.graph.defects.append(Defect(user, code, reference))
        stand_in = Node(reference, _MISSING)
        stand_in.outputs = [Value(stand_in, 0, None)]
        return stand_in.outputs


class _BodyWiring(_Wiring):
    """Resolves `arg`, `arg:index`, `node:output_arg` and `node:output_arg:index`."""

    def __init__(self, graph: Graph, nodes: list[tuple[Node, list[str]]], arguments: dict[str, list[Value]]) -> None:
        super().__init__(graph, nodes)
        self.arguments = arguments

    def connect_results(self, source: proto.FunctionDef, definition: Definition) -> None:
        results: list[Value] = []
        names: list[str] = []
        for arg in definition.outputs:
            is_given = arg.name in source.ret
            values = (
                self.values(None, source.ret[arg.name]) if is_given else self.broken(None, "missing-result", arg.name)
            )
            results += values
            names += [f"{arg.name}_{item}" for item in range(len(values))] if arg.is_list else [arg.name] * len(values)
        self.graph.set_results(results, names)
        self.graph.set_controls(self.graph.sink, self.control_nodes(None, sorted(source.control_ret.values())))

    def values(self, user: Node | None, reference: str) -> list[Value]:
        name, *rest = reference.split(":")
        if name in self.arguments:
            return self._pick(user, reference, self.arguments[name], rest)
        node = self.by_name.get(name)
        if node is None or not rest:
            return self.broken(user, "missing-input" if node is None else "malformed-input", reference)
        if node.operator.output_types is None:
            return [self._named_port(node, ":".join(rest))]
        ports = node.operator.output_ranges.get(rest[0])
        if ports is None:
            return self.broken(user, "missing-port", reference)
        return self._pick(user, reference, node.outputs[ports.start : ports.stop], rest[1:])

    def _pick(self, user: Node | None, reference: str, values: list[Value], index: list[str]) -> list[Value]:
        if not index:
            return values
        if len(index) > 1 or not (index[0].isascii() and index[0].isdigit() and len(index[0]) < 10):
            return self.broken(user, "malformed-input", reference)
        return values[int(index[0]) :][:1] or self.broken(user, "missing-port", reference)

    @staticmethod
    def _named_port(node: Node, port_name: str) -> Value:
        node.port_names = node.port_names or []
        if port_name not in node.port_names:
            node.port_names.append(port_name)
            node.outputs.append(Value(node, len(node.outputs), None))
        return node.outputs[node.port_names.index(port_name)]
