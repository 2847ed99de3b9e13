"""The graph as the importer sees it, once it has skipped the nodes that pass a value on."""

from __future__ import annotations

from tftrim.ir import Node, Value, ancestors

BRANCHING_OPS = ("Switch", "Merge")
"""It takes the first arm, whatever the predicate says."""
SKIPPED_OPS = frozenset({"Identity", "PlaceholderWithDefault", *BRANCHING_OPS})


def source(value: Value) -> Value:
    while value.node.op in SKIPPED_OPS and value.node.inputs:
        value = value.node.inputs[0]
    return value


def users(node: Node) -> list[Node]:
    """Being fetched counts as a use."""

    def after(each: Node) -> list[Node]:
        return [user for value in each.outputs for user in value.consumers]

    reached = ancestors(after(node), lambda each: after(each) if each.op in SKIPPED_OPS else ())
    return [each for each in reached if each.op not in SKIPPED_OPS]


def is_constant(value: Value) -> bool:
    return source(value).node.op in ("Const", "Dequantize")


def read_inputs(node: Node) -> list[Node]:
    return [node.inputs[0].node] if node.op in SKIPPED_OPS and node.inputs else node.predecessors
