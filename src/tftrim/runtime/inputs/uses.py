"""Follow an input into the graph, to learn what its values must be like."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from tftrim.core.tensors import dtypes
from tftrim.ir import Graph, Module, Node, Value
from tftrim.semantics import moved_inputs

Use: TypeAlias = tuple[Node, int]

_MEASURING_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "Where"})
_GATHER_OPS = frozenset({"Gather", "GatherV2", "ResourceGather", "GatherNd", "ResourceGatherNd"})


class Flow:
    """The module must have been inferred, so that values have their facts."""

    def __init__(self, module: Module) -> None:
        self._library = module.library
        self._callers: dict[Node, dict[Node, None]] = {}
        """By the sink of a body."""

    def uses(self, source: Value) -> list[Use]:
        """Every use of the value, or of what is made of its elements, also inside functions."""
        found: list[Use] = []
        seen, pending = {source}, [source]
        while pending:
            for node, index in pending.pop().uses:
                found.append((node, index))
                fresh = [value for value in self._carriers(node, index) if value not in seen]
                seen.update(fresh)
                pending += fresh
        return found

    def _carriers(self, node: Node, index: int) -> Iterator[Value]:
        if node in self._callers:
            yield from (caller.outputs[index] for caller in self._callers[node] if index < len(caller.outputs))
        elif bodies := list(filter(None, map(self._library.body, self._library.references(node)))):
            yield from (value for body in bodies for value in self._enter(node, index, body))
        elif node.op == "IdentityN":
            yield node.outputs[index]
        elif not (node.op in _GATHER_OPS and index > 0):
            yield from (value for value in node.outputs if _carries(node, node.inputs[index], value))

    def _enter(self, caller: Node, index: int, body: Graph) -> list[Value]:
        """A branch takes the last inputs of its node."""
        self._callers.setdefault(body.sink, {})[caller] = None
        position = index - len(caller.inputs) + len(body.parameters)
        return [body.parameters[position].output] if position >= 0 else []


def _carries(node: Node, operand: Value, result: Value) -> bool:
    if operand.dtype is None or result.dtype is None or node.op in _MEASURING_OPS:
        return False
    if node.op.startswith(("TensorArray", "TensorList")):  # how a loop over a batch gets its elements
        return "Size" not in node.op and "Length" not in node.op
    if result.dtype.is_integer:
        return operand.dtype.is_integer or (node.op == "Cast" and operand.dtype.is_float)
    is_text = operand.dtype is result.dtype is dtypes.string and not node.op.startswith(("Parse", "Decode"))
    return is_text or operand in (node.inputs[:1] if node.op in ("Enter", "Switch") else moved_inputs(node))


def index_limit(uses: list[Use]) -> int | None:
    """The size of the smallest table that the values select from."""
    sizes = [_table_size(node, index) for node, index in uses]
    return min((size for size in sizes if isinstance(size, int) and size > 0), default=None)


def _table_size(node: Node, index: int) -> object:
    if node.op == "OneHot" and index == 0:
        return (node.inputs[1].ints or [None])[0]
    if node.op.startswith("UnsortedSegment") and index == 1:
        return (node.inputs[2].ints or [None])[0]
    if index != 1:
        return None
    table = node.inputs[0].fact
    dims = (table.handle.shapes[0] if table.handle and table.handle.shapes else table.shape).dims
    if not dims:
        return None
    if node.op.endswith("GatherNd"):
        return min((size for size in dims if isinstance(size, int)), default=None)
    if node.op in _GATHER_OPS or node.op.startswith("SparseSegment"):
        axis = (node.inputs[2].ints or [0])[0] if node.op == "GatherV2" else node.attr("batch_dims") or 0
        return dims[axis] if -len(dims) <= axis < len(dims) else None
    return dims[-1] if node.op in ("SparseSoftmaxCrossEntropyWithLogits", "InTopK", "InTopKV2") else None
