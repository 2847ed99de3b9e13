"""Index a tensor directly, where a graph first spreads it over a TensorArray or TensorList."""

from __future__ import annotations

from tftrim.core.dims import equal
from tftrim.core.tensors import as_tensor
from tftrim.ir import Node, Value
from tftrim.ir.graph import clone
from tftrim.rewrite import Scope, Stage, graph_pass

_FILLERS = ("TensorArrayScatterV3", "TensorListFromTensor")
_CONTENT_PORTS = {"TensorArrayReadV3": 2, "TensorListGetItem": 0}
"""The input through which each kind of read comes after the filling: the flow, or the list itself."""


@graph_pass(Stage.FACTS)
def gather_unstacked_rows(scope: Scope) -> None:
    """A read of a TensorArray or TensorList that holds just the rows of one tensor -> GatherV2 of that tensor."""
    for node in scope.sweep.order:
        if node.op not in _FILLERS or not node.operator.is_understood:
            continue
        is_list = node.op == "TensorListFromTensor"
        tensor, holder = (node.inputs[0], node.output) if is_list else (node.inputs[2], node.inputs[0])
        is_plain = _may_go(scope, node, tensor) and (is_list or _unstacks_whole_tensor(node))
        reads = _reads(node, holder, tensor) if is_plain else None
        if reads and scope.record(node):
            rows = {node.output: tensor}
            for read in reads:
                _replace_read(scope, read, rows)


def _may_go(scope: Scope, filler: Node, tensor: Value) -> bool:
    if filler.control_users or not scope.is_removable(filler):
        return False
    waits_for = scope.guards.of_edges(filler.inputs, filler.controls)
    return tensor.shape.rank != 0 and not waits_for & ~tensor.guards & ~scope.guards.optional


def _unstacks_whole_tensor(scatter: Node) -> bool:
    handle, indices, _, flow = scatter.inputs
    array = handle.produced_by("TensorArrayV3")
    if array is None or array.is_pinned or flow is not array.outputs[1] or handle.fact.handle is None:
        return False
    return counts_up(indices) and bool(equal(handle.fact.handle.length, indices.shape.size))


def counts_up(indices: Value) -> bool:
    """Whether these are 0, 1, 2 and so on."""
    if span := indices.produced_by("Range"):
        return span.inputs[0].ints == (0,) and span.inputs[2].ints == (1,)
    values = indices.const
    return values is not None and values.tolist() == list(range(values.size))


def _reads(filler: Node, holder: Value, tensor: Value) -> list[Node] | None:
    """The reads of the array or list, if it has no other users and each of them follows the filling."""
    reads: list[Node] = []
    pending = [holder]
    while pending:
        for user in pending.pop().consumers:
            if _is_constant_enter(user):
                pending.append(user.output)
            elif _reads_row(user, tensor) and _entries(user.inputs[_CONTENT_PORTS[user.op]])[0] is filler.output:
                reads.append(user)
            elif user is not filler:
                return None
    return reads


def _reads_row(node: Node, tensor: Value) -> bool:
    is_free = node.op in _CONTENT_PORTS and node.operator.is_understood and not node.is_pinned
    return is_free and node.inputs[1].shape.rank == 0 and node.output.dtype is tensor.dtype


def _is_constant_enter(node: Node) -> bool:
    return node.op == "Enter" and node.attr("is_constant") is True and not node.is_pinned and not node.controls


def _entries(value: Value) -> list[Value]:
    """The value as it is outside all frames that it entered, then in each of them."""
    path = [value]
    while _is_constant_enter(path[-1].node):
        path.append(path[-1].node.inputs[0])
    return path[::-1]


def _replace_read(scope: Scope, read: Node, rows: dict[Value, Value]) -> None:
    """`rows` gives the tensor in each frame that the flow or the list is in."""
    graph, index, flow = scope.graph, read.inputs[1], read.inputs[_CONTENT_PORTS[read.op]]
    for entered in _entries(flow):
        if entered not in rows:
            enter = clone(entered.node, entered.node.name)
            enter.inputs, enter.extra = [rows[entered.node.inputs[0]]], b""
            graph.set_attrs(graph.add(enter), enter.attrs.updated(T=read.output.dtype))
            rows[entered] = enter.output
    axis = graph.add(graph.make_const(f"{read.name}/axis", as_tensor(0), read.device))
    if read.frame:
        graph.add_controls(axis, [rows[flow].node if rows[flow].node.op == "Enter" else scope.anchor(index)])
    gather = graph.add(graph.make(read.name, "GatherV2", [rows[flow], index, axis.output], read.device))
    gather.output.fact, gather.output.guards = read.output.fact, read.output.guards
    if read.op == "TensorListGetItem" and read.inputs[2].guards & ~scope.guards.optional:
        graph.add_controls(gather, [scope.anchor(read.inputs[2])])
    graph.substitute(read, gather)
