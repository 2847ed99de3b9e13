"""A weight as a model stores it: a constant, or one of fewer bits with the ops that widen it."""

from __future__ import annotations

from typing import NamedTuple

from tftrim.core.tensors import DType, Tensor
from tftrim.ir import Graph, Node, Value, ancestors
from tftrim.ir.graph import clone

_MAX_SCALES = 2
_LAST_OPS = frozenset({"Const", "Cast", "Dequantize", "Mul"})


class Weight(NamedTuple):
    node: Node
    """Its output is the weight as it is used."""
    dtype: DType
    stored: Tensor
    """It has the weight's shape."""

    @property
    def nbytes(self) -> int:
        return self.stored.size * self.dtype.itemsize

    @property
    def is_narrow(self) -> bool:
        return self.node.tensor is None

    @property
    def steps(self) -> list[Node]:
        """The constants and ops that make the weight."""
        return list(ancestors([self.node], lambda node: [value.node for value in node.inputs]))

    def same_as(self, other: Weight) -> bool:
        return len(self.steps) == len(other.steps) and all(
            (mine.operator.meaning, mine.device) == (theirs.operator.meaning, theirs.device)
            and (mine.tensor is None or (theirs.tensor is not None and mine.tensor.same_as(theirs.tensor)))
            for mine, theirs in zip(self.steps, other.steps)
        )

    def detached(self) -> Value:
        """The weight from copies of its steps, which are in no graph."""
        copies = {node: clone(node, node.name) for node in self.steps}
        for node, copy in copies.items():
            copy.inputs = [copies[value.node].output for value in node.inputs]
        return copies[self.node].output


def final_weights(graph: Graph) -> list[Weight]:
    """The graph's weights, without those that are only a step on the way to another."""
    found = {node: weight for node in graph.nodes if node.op in _LAST_OPS and (weight := weight_of(node))}
    return [weight for node, weight in found.items() if not all(user in found for user, _ in node.output.uses)]


def weight_of(node: Node) -> Weight | None:
    if node.op == "Const":
        tensor = _tensor(node.output)
        return None if tensor is None else Weight(node, tensor.dtype, tensor)
    source = node
    scales: list[Tensor | None] = []
    while source.op == "Mul" and _is_plain(source) and len(scales) < _MAX_SCALES:
        scales.append(_tensor(source.inputs[1]))
        source = source.inputs[0].node
    if source.op not in ("Cast", "Dequantize") or not _is_plain(source):
        return None
    (stored, *ranges), dtype = map(_tensor, source.inputs), node.output.dtype
    if stored is None or None in ranges or dtype is None or dtype.itemsize <= stored.dtype.itemsize:
        return None
    return Weight(node, dtype, stored) if all(each and _fits(each, stored) for each in scales) else None


def _is_plain(node: Node) -> bool:
    return (
        node.operator.is_understood
        and len(node.inputs) == len(node.operator.input_types or ())
        and not node.output.is_opaque
    )


def _tensor(value: Value) -> Tensor | None:
    tensor = value.node.tensor
    return tensor if tensor is not None and tensor.is_readable and not value.is_opaque else None


def _fits(scales: Tensor, stored: Tensor) -> bool:
    pairs = zip(reversed(scales.shape), reversed(stored.shape))
    return len(scales.shape) <= len(stored.shape) and all(size in (1, full) for size, full in pairs)
