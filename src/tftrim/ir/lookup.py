"""From the names that people and signatures use to nodes and values."""

from collections.abc import Mapping

from tftrim.core.errors import InputError, nearest
from tftrim.core.ops.definition import MAX_ARG_LENGTH
from tftrim.ir.node import Node, Value


def split_name(name: str) -> tuple[str, int]:
    """`node:port` or `node`, as (node, port)."""
    node, colon, port = name.rpartition(":")
    return (node, int(port)) if colon and port.isascii() and port.isdigit() and len(port) < 10 else (name, 0)


def canonical_name(name: str) -> str:
    return "{}:{}".format(*split_name(name))


def default_key(value: Value) -> str:
    return value.name if value.port else value.node.name


def find_node(nodes: Mapping[str, Node], name: str) -> Node:
    if name not in nodes:
        raise InputError(f"the graph has no node named {name}{nearest(name, nodes)}")
    return nodes[name]


def find_value(nodes: Mapping[str, Node], name: str) -> Value:
    node_name, port = split_name(name)
    node = find_node(nodes, node_name)
    value = output_of(node, port)
    if value is None:
        raise InputError(f"there is no tensor {name}: {node.op} node {node_name} has {len(node.outputs)} output(s)")
    return value


def output_of(node: Node, port: int) -> Value | None:
    """A node whose signature is unknown is taken to have every port that is asked of it."""
    if node.operator.output_types is None and port < MAX_ARG_LENGTH:
        node.outputs += [Value(node, extra, None) for extra in range(len(node.outputs), port + 1)]
    return node.outputs[port] if port < len(node.outputs) else None
