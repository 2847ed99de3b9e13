"""The transforms that edit names, attrs and devices as the user says, and the one that adds logging."""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterable, Iterator

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.ops import Attrs
from tftrim.core.ops.names import NAME_RULE, is_legal_name
from tftrim.ir import Node, Value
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
    with draft.node_defs() as node_defs:
        for node_def in _having(name, node_defs, call):
            del node_def.attr[name]


def rename_attribute(draft: Draft, call: Call) -> None:
    old, new = call.text("old_attribute_name"), call.text("new_attribute_name")
    with draft.node_defs() as node_defs:
        for node_def in _having(old, node_defs, call):
            value = node_def.attr[old].SerializeToString()
            del node_def.attr[old]
            node_def.attr[new].ParseFromString(value)


def _having(attr: str, node_defs: Iterable[proto.NodeDef], call: Call) -> list[proto.NodeDef]:
    op = call.text("op_name", "*")
    return [node_def for node_def in node_defs if op in ("*", node_def.op) and attr in node_def.attr]


def rename_op(draft: Draft, call: Call) -> None:
    old, new = call.text("old_op_name"), call.text("new_op_name")
    with draft.node_defs() as node_defs:
        for node_def in node_defs:
            if node_def.op == old:
                node_def.op = new


def rename_node(draft: Draft, call: Call) -> None:
    old, new = call.text("old_node_name"), call.text("new_node_name")
    nodes = draft.graph.by_name()
    if nodes.get(new) not in (None, find_node(nodes, old)):
        raise InputError(f"the graph already has a node named {new}; choose another new_node_name")
    if not is_legal_name(new):
        raise InputError(f"{new!r} is not a valid node name; {NAME_RULE}")
    draft.rename({old: new})


def obfuscate_names(draft: Draft, call: Call) -> None:
    """Placeholders keep their names even if they are not listed as inputs, since callers must still feed them."""
    kept = draft.end_names | {node.name for node in draft.graph.nodes if node.op in PLACEHOLDER_OPS}
    inner = [node.name for node in draft.graph.nodes if node.name not in kept]
    draft.rename(dict(zip(inner, (name for name in _short_names() if name not in kept))))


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
