"""The transforms that edit names, attrs and devices as the user says, and the one that adds logging."""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterator

from tftrim.core.errors import InputError, ModelError
from tftrim.core.ops import Attrs
from tftrim.core.ops.names import NAME_RULE, is_legal_name
from tftrim.core.tensors import Tensor
from tftrim.edit.renaming import rename_nodes
from tftrim.ir import Graph, Node, Value
from tftrim.ir.lookup import find_node
from tftrim.ir.node import CONTROL_FLOW_OPS, PLACEHOLDER_OPS
from tftrim.old_tools.draft import Draft
from tftrim.old_tools.grammar import Call

_PRINT_SUFFIX = "__print__"


def add_default_attributes(draft: Draft, call: Call) -> None:
    for node in draft.graph.nodes:
        draft.graph.set_attrs(node, Attrs(node.operator.settings))


def remove_attribute(draft: Draft, call: Call) -> None:
    name = call.text("attribute_name")
    for node in _having(name, draft, call):
        _respell(draft.graph, node, node.op, _attrs(node).without(name))


def rename_attribute(draft: Draft, call: Call) -> None:
    old, new = call.text("old_attribute_name"), call.text("new_attribute_name")
    for node in _having(old, draft, call):
        attrs = _attrs(node)
        _respell(draft.graph, node, node.op, Attrs({**attrs.without(old), new: attrs[old]}))


def _having(attr: str, draft: Draft, call: Call) -> list[Node]:
    op = call.text("op_name", "*")
    return [node for node in draft.graph.nodes if op in ("*", node.op) and attr in _attrs(node)]


def rename_op(draft: Draft, call: Call) -> None:
    old, new = call.text("old_op_name"), call.text("new_op_name")
    for node in [node for node in draft.graph.nodes if node.op == old]:
        _respell(draft.graph, node, new, _attrs(node))


def _attrs(node: Node) -> Attrs:
    """As a file has them."""
    return node.attrs if node.tensor is None else node.attrs.updated(value=node.tensor)


def _respell(graph: Graph, node: Node, op: str, attrs: Attrs) -> None:
    """Whatever the user says, as long as the ports that are in use remain."""
    value = attrs.get("value")
    node.op, node.tensor = op, value if op == "Const" and isinstance(value, Tensor) else None
    graph.set_attrs(node, attrs if node.tensor is None else attrs.without("value"))
    types = node.operator.output_types
    if types is None:
        return
    if lost := next((each for each in node.outputs[len(types) :] if each.uses or each.is_fed), None):
        raise ModelError(f"{lost.name} is in use, but as {op} the node would have {len(types)} output(s)")
    node.outputs = node.outputs[: len(types)] + [Value(node, *port) for port in enumerate(types)][len(node.outputs) :]


def rename_node(draft: Draft, call: Call) -> None:
    old, new = call.text("old_node_name"), call.text("new_node_name")
    nodes = draft.graph.by_name()
    if nodes.get(new) not in (None, find_node(nodes, old)):
        raise InputError(f"the graph already has a node named {new}; choose another new_node_name")
    if not is_legal_name(new):
        raise InputError(f"{new!r} is not a valid node name; {NAME_RULE}")
    rename_nodes(draft.module, {old: new})


def obfuscate_names(draft: Draft, call: Call) -> None:
    """Placeholders keep their names even if they are not listed as inputs, since callers must still feed them."""
    kept = draft.end_names | {node.name for node in draft.graph.nodes if node.op in PLACEHOLDER_OPS}
    inner = [node.name for node in draft.graph.nodes if node.name not in kept]
    rename_nodes(draft.module, dict(zip(inner, (name for name in _short_names() if name not in kept))))


def _short_names() -> Iterator[str]:
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.digits + string.ascii_letters, repeat=length))


def remove_device(draft: Draft, call: Call) -> None:
    for node in draft.graph.nodes:
        node.device = ""


def set_device(draft: Draft, call: Call) -> None:
    device, keeps_placed = call.text("device"), call.flag("if_default")
    for node in draft.graph.nodes:
        if not (keeps_placed and node.device):
            node.device = device


def insert_logging(draft: Draft, call: Call) -> None:
    graph, ops, prefixes = draft.graph, call.all("op"), tuple(call.all("prefix")) or ("",)
    limits = {"first_n": call.integer("first_n", -1, minimum=-1), "summarize": call.integer("summarize", 1024)}
    for node in graph:
        values = _printable_outputs(node) if node.name.startswith(prefixes) and (not ops or node.op in ops) else []
        uses = [(user, index) for user, index in values[0].uses if user is not graph.sink] if values else []
        if uses:
            printer = graph.make(node.name + _PRINT_SUFFIX, "Print", [values[0], *values], message=_label(node, call))
            graph.set_attrs(graph.add(printer), printer.attrs.updated(**limits))
            for user, index in uses:
                graph.set_input(user, index, printer.output)


def _printable_outputs(node: Node) -> list[Value]:
    """A Print would break the wiring of a loop, and turn a reference into a value."""
    values = [] if node.op in CONTROL_FLOW_OPS else node.outputs
    return [value for value in values if value.uses and value.dtype and value.dtype.has_values]


def _label(node: Node, call: Call) -> str:
    op = f";{node.op};" if call.flag("show_op") else ""
    name = f";{node.name}{_PRINT_SUFFIX};" if call.flag("show_name") else ""
    return op + name + call.text("message", "")
