"""Variables, tables and other state, which TensorFlow finds by name: several nodes may stand for the same one."""

from __future__ import annotations

from typing import NamedTuple

from tftrim.core.tensors import Tensor, dtypes
from tftrim.ir.graph import Graph
from tftrim.ir.node import Node, Value
from tftrim.ir.traversal import ancestors

VARIABLE_OPS = frozenset({"VarHandleOp", "VariableV2", "Variable"})
READ_OPS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"})
ASSIGN_OPS = frozenset({"AssignVariableOp", "Assign"})
TABLE_FILL_OPS = frozenset(
    op + version
    for op in ("InitializeTable", "InitializeTableFromTextFile", "LookupTableImport")
    for version in ("", "V2")
)

_UPKEEP_PREFIXES = ("Assign", "Apply", "SparseApply", "Save", "Restore", "Sharded", "VarIsInit", "IsVariableInit")
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared name by which a node asks for a new resource on each run."""


class Resource(NamedTuple):
    op: str
    container: str
    name: str


def is_handle(value: Value) -> bool:
    return value.dtype is dtypes.resource or (value.dtype is not None and value.dtype.is_ref)


def takes_handle(user: Node, index: int) -> bool:
    """Most consumers of a reference get only the value behind it."""
    types = user.operator.input_types
    dtype = types[index] if types is not None and index < len(types) else None
    return dtype is None or dtype.is_ref or dtype is dtypes.resource


def resource_of(node: Node) -> Resource | None:
    """The state to which the node gives a handle or a reference."""
    shared_name = node.operator.settings.get("shared_name")
    if not isinstance(shared_name, str) or shared_name == _ANONYMOUS or not any(map(is_handle, node.outputs)):
        return None
    # VarHandleOp alone takes an empty name literally.
    name = shared_name if shared_name or node.op == "VarHandleOp" else node.name
    return Resource("VariableV2" if node.op == "Variable" else node.op, str(node.attr("container") or ""), name)


def describe_resource(node: Node) -> str:
    kind = "variable" if node.op in VARIABLE_OPS else "lookup table" if "Table" in node.op else "resource"
    return f"{kind} {node.name}"


def upkeep_nodes(graph: Graph) -> set[Node]:
    """The nodes that initialize, train, save or restore variables, and all that come after them.

    A computation that merely waits for an assignment, as a batch norm does for its updates, is not among them.
    """

    def followers(node: Node) -> list[Node]:
        return [user for user in node.successors if not user.inputs or any(v.node is node for v in user.inputs)]

    found = {node for node in graph.nodes if node.op.removeprefix("Resource").startswith(_UPKEEP_PREFIXES)}
    steps = [node for node in found if not node.op.startswith("Assign")]
    return {*ancestors(found, followers), *ancestors(steps, lambda node: node.successors)}


def assignment(graph: Graph, variable: Node, value: Value) -> Node:
    """A node, in no graph, that sets a variable of either kind."""
    op = "AssignVariableOp" if variable.op == "VarHandleOp" else "Assign"
    return graph.make(f"{variable.name}/Assign", op, [variable.output, value])


def is_plain_assignment(restorer: Node) -> bool:
    return restorer.op in ASSIGN_OPS and not restorer.controls


def restored_value(restorer: Node) -> Tensor | None:
    """The tensor that a variable holds after loading, if one plain assignment puts it there."""
    return restorer.inputs[1].node.tensor if is_plain_assignment(restorer) else None
