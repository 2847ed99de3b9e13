"""Compute each thing once."""

from collections.abc import Hashable

from tftrim.ir import Node
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.rewrite import ANY_OP, Math, Patch, rule
from tftrim.rewrite.operands import COMMUTATIVE_OPS

_MAX_LOOKALIKES = 8


class _Seen(dict[Hashable, list[Node]]):
    """The nodes met so far in a round, by key. An entry may be out of date."""


@rule(ANY_OP, math=Math.EXACT)
def merge_duplicates(node: Node, patch: Patch) -> Patch | None:
    """Equal constants, and pure nodes with equal op, attrs and inputs -> one node."""
    if node.op in CONTROL_FLOW_OPS and not (node.op == "Switch" or node.attr("is_constant")):
        return None
    if node.op == "TensorListReserve":  # a loop fills its own list in place, and converters expect it to have one
        return None
    key = _key(node)
    if key is None:
        return None
    lookalikes = patch.scope.memo(_Seen).setdefault(key, [])
    lookalikes[:] = [other for other in lookalikes if other in patch.scope.graph and _key(other) == key]
    if node in lookalikes:
        return None
    for twin in lookalikes[:_MAX_LOOKALIKES]:
        if node.tensor is None or (twin.tensor is not None and node.tensor.same_as(twin.tensor)):
            _align(twin, node)
            return patch.replace(node, twin.outputs)
    lookalikes.append(node)
    return None


def _key(node: Node) -> Hashable:
    operands: Hashable = tuple(node.inputs)
    if node.op == "Const":
        if node.outputs[0].fact.tensor is None or node.tensor is None:
            return None
        operands = node.tensor.fingerprint
    elif node.op in COMMUTATIVE_OPS and (dtype := node.inputs[0].dtype) and dtype.itemsize and not dtype.is_complex:
        operands = frozenset(node.inputs)
    return node.operator.meaning, node.device, operands, frozenset(node.controls) if node.controls else None


def _align(twin: Node, node: Node) -> None:
    """With the same edges, the twin can stand wherever the node does, whatever earlier rewrites left on record."""
    twin.order = min(twin.order, node.order)
    for value, other in zip(twin.outputs, node.outputs):
        other.guards |= value.guards
