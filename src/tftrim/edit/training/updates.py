"""The ops by which training changes variables, and the moving averages among them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tftrim.core.tensors import dtypes
from tftrim.ir import Graph, Library, Node, Value
from tftrim.ir.node import ENTER_OPS, IF_OPS, SWITCH_OPS
from tftrim.ir.resources import ASSIGN_OPS
from tftrim.rewrite.operands import ADD_OPS

BATCH_NORM_OPS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
SUBTRACTING_OPS = ("AssignSub", "AssignSubVariableOp")
_RELAY_OPS = SWITCH_OPS | ENTER_OPS | {"Identity", "RefIdentity", "ReadVariableOp", "StopGradient", "Cast"}


class Average(NamedTuple):
    """`update` moves a variable towards `statistic`."""

    update: Node
    statistic: Value

    @property
    def handle(self) -> Value:
        return self.update.inputs[0]


def source_of(value: Value) -> Value:
    """The variable, parameter or computed value of which this is a copy."""
    seen = set()
    while (node := value.produced_by(*_RELAY_OPS)) and node.inputs and node not in seen:
        seen.add(node)
        value = node.inputs[0]
    return value


def moving_averages(graph: Graph, library: Library) -> list[Average]:
    updates = [node for node in graph.nodes if node.op in (*SUBTRACTING_OPS, *ASSIGN_OPS) and len(node.inputs) == 2]
    return [
        Average(node, found) for node in updates if node.operator.is_understood and (found := _statistic(node, library))
    ]


def _statistic(update: Node, library: Library) -> Value | None:
    variable, amount = source_of(update.inputs[0]), update.inputs[1]
    if update.op in SUBTRACTING_OPS:  # v -= (v - statistic) * decay, perhaps only for a batch that has rows
        amount = choice.inputs[1] if (choice := amount.produced_by("Select", "SelectV2")) else amount
        differences = [each.inputs for factor in _factors(amount) if (each := factor.produced_by("Sub"))]
        return next((new for old, new in differences if source_of(old) is variable), None)
    if _is_from_batch_norm(source_of(amount), library):  # that op averages by itself
        return amount
    total = source_of(amount).produced_by(*ADD_OPS)  # v = v * momentum + statistic * (1 - momentum)
    for old, new in (total.inputs, total.inputs[::-1]) if total and len(total.inputs) == 2 else ():
        if variable in map(source_of, _factors(old)):
            return next((factor for factor in _factors(new) if not _is_constant(factor)), None)
    return None


def _is_from_batch_norm(value: Value, library: Library) -> bool:
    """Directly, or in one arm of a branch."""
    bodies = [library.body(each) for each in value.node.attrs.functions] if value.node.op in IF_OPS else []
    inner = [source_of(result) for body in bodies if body for result in body.results[value.port : value.port + 1]]
    return any(each.produced_by(*BATCH_NORM_OPS) and each.port in (1, 2) for each in (value, *inner))


def _factors(value: Value) -> Iterator[Value]:
    if (product := value.produced_by("Mul")) and len(product.inputs) == 2:
        yield from product.inputs


def _is_constant(value: Value) -> bool:
    difference = source_of(value).produced_by("Sub")
    return all(source_of(each).node.op == "Const" for each in (difference.inputs if difference else [value]))


def read_variable(graph: Graph, update: Node) -> Value:
    """A new read of the variable that the node changes, in the same branch and loop."""
    handle, name = update.inputs[0], f"{update.name}/read"
    if handle.dtype is not dtypes.resource:
        return graph.add(graph.make(name, "Identity", [handle], T=handle.dtype and handle.dtype.base)).output
    dtype = update.attr("dtype") or update.attr("T") or dtypes.int64
    return graph.add(graph.make(name, "ReadVariableOp", [handle], dtype=dtype)).output


def drop_update(graph: Graph, update: Node) -> None:
    """What used or awaited it gets the variable as it is."""
    read = read_variable(graph, update)
    if update.is_pinned:
        read.node.name, read.node.is_pinned = update.name, True
    graph.substitute(update, read.node, [read] * len(update.outputs))
