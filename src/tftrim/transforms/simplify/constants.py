"""Replace what is known before the graph runs by constants."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tftrim.core.tensors import LARGE_BYTES, Array, ArrayTensor, ComputedTensor, Tensor, dtypes, fits_array
from tftrim.ir import Effect, Node, Value
from tftrim.ir.node import CALL_OPS, CONTROL_FLOW_OPS
from tftrim.rewrite import ANY_OP, Math, Patch, rule
from tftrim.semantics import SEMANTICS, OpView, evaluate

MAX_GROWTH_BYTES = 1 << 16
"""How much one fold may add to the file."""
MAX_EXPANSION_BYTES = 1 << 20
"""How much more memory a folded constant may take than its inputs; a repeated value is small only on disk."""
MAX_FOLD_FLOPS = 1 << 31

MIN_COMPRESSED_ELEMENTS = 1024
_STREAMED_BYTES = 1 << 18


@rule(ANY_OP, math=Math.EXACT)
def fold_shapes(node: Node, patch: Patch) -> Patch | None:
    """Shape, Size, Rank and arithmetic on them -> Const, where inference knows the value."""
    for value in node.outputs:
        if value.fact.tensor is not None and node.inputs:
            return None if _has_constant_inputs(node) else _materialize(node, patch)
    return None


@rule(ANY_OP, math=Math.EXACT)
def fold_constants(node: Node, patch: Patch) -> Patch | None:
    """op(constants) -> Const, unless the model would grow."""
    if not (node.inputs or node.op in CALL_OPS) or not _has_constant_inputs(node):
        return None
    if any(value.tensor for value in node.outputs):
        return _materialize(node, patch)
    inputs = [value.tensor for value in node.inputs if value.tensor is not None]
    if not _is_affordable(node, inputs, patch) or (outputs := _evaluate_lazily(node, inputs, patch)) is None:
        return None
    added = sum(_file_bytes(tensor) for tensor, value in zip(outputs, node.outputs) if value.uses)
    if added > _freed_bytes(node) + MAX_GROWTH_BYTES:
        return None
    return patch.replace(node, [patch.const(tensor) for tensor in outputs])


@rule(ANY_OP, math=Math.EXACT)
def fold_empty_results(node: Node, patch: Patch) -> Patch | None:
    """A result of static shape without elements -> Const."""
    value = node.outputs[0]
    dims = value.fact.shape.dims
    if not dims or 0 not in dims or not node.inputs or node.op in CONTROL_FLOW_OPS:
        return None
    shape = value.shape.static
    if shape is None or not fits_array(shape) or value.dtype is None or not value.dtype.has_values:
        return None
    return patch.replace(value, patch.const(np.empty(shape, value.dtype.numpy), value.dtype))


@rule("Const", math=Math.EXACT)
def release_constants(node: Node, patch: Patch) -> Patch | None:
    """Free a Const of control inputs that its consumer waits for anyway."""
    value = node.output
    if not node.controls or node.frame or value.tensor is None:
        return None
    needs = [patch.scope.guards.unmet(user, value.guards, value) for user in value.consumers]
    if all(needs) or (any(needs) and value.tensor.stored_bytes >= LARGE_BYTES):
        return None
    return patch.replace(node, patch.const(value.tensor))


def _has_constant_inputs(node: Node) -> bool:
    for value in node.inputs:  # noqa: SIM110 - this runs for every node
        if value.fact.tensor is None:
            return False
    return True


def _materialize(node: Node, patch: Patch) -> Patch | None:
    # A constant that has to wait for a control-flow node would not free it, nor would one in place of its Identity.
    if node.op in CONTROL_FLOW_OPS and not (node.op in ("Merge", "Exit") and patch.scope.guards.is_plain(node)):
        return None
    if node.op == "Identity" and (end := node.inputs[0].produced_by("Exit")) and not patch.scope.guards.is_plain(end):
        return None
    for value in node.outputs:
        if _is_small_constant(value) and not all(_folds_too(user) for user, _ in value.uses):
            patch.replace(value, patch.const(value.tensor))
    return patch if patch.replacements else None


def _is_small_constant(value: Value) -> bool:
    """A larger one is only being handed on, and bypassing its carrier avoids a copy."""
    return value.fact.tensor is not None and value.fact.tensor.stored_bytes < LARGE_BYTES


def _folds_too(user: Node) -> bool:
    """Then a chain of constant ops needs one Const, at its end."""
    if user.effect is not Effect.NONE or user.is_pinned or user.op in CONTROL_FLOW_OPS or len(user.outputs) != 1:
        return False
    return bool(user.output.uses) and _is_small_constant(user.output) and _has_constant_inputs(user)


def _is_affordable(node: Node, inputs: Sequence[Tensor], patch: Patch) -> bool:
    """Judged from the shapes, before anything is computed."""
    semantics = SEMANTICS.get(node.op)
    if semantics is None or semantics.kernel is None or _expands_stored_weights(node, inputs):
        return False
    size = 0
    for value, fact in zip(node.outputs, patch.scope.sweep.outputs_of(node)):
        count = fact.shape.size
        if value.dtype is None or not value.dtype.has_values or not fits_array(fact.shape.static or ()):
            return False
        if not isinstance(count, int):  # data decides it, as for Where or Unique
            return fact.shape.rank is not None and node.op in _BOUNDED_BY_INPUT and _total_bytes(inputs) < LARGE_BYTES
        size += count * (value.dtype.itemsize or 8)
    # A constant that is small on disk must not be expanded just to be read.
    stored = sum(tensor.stored_bytes for tensor in inputs)
    if max(size, _total_bytes(inputs)) > 2 * stored + MAX_EXPANSION_BYTES:
        return False
    if semantics.flops is None:
        return True
    view = OpView(node, [value.fact for value in node.inputs])
    flops = semantics.flops(view, node.output.shape, *[value.shape for value in node.inputs])
    return not isinstance(flops, int) or flops <= MAX_FOLD_FLOPS


_BOUNDED_BY_INPUT = frozenset({"Where", "Unique", "UniqueV2", "UniqueWithCounts", "ListDiff", "DynamicPartition"})


def _expands_stored_weights(node: Node, inputs: Sequence[Tensor]) -> bool:
    """Weights that are stored in fewer bits, to be widened at load time, stay that way."""
    wide = node.output.dtype
    is_widening = node.op == "Cast" and wide is not None and wide.itemsize > inputs[0].dtype.itemsize
    return (
        is_widening
        and wide is not None
        and wide.is_float
        and inputs[0].stored_bytes >= MIN_COMPRESSED_ELEMENTS * inputs[0].dtype.itemsize
    )


def _evaluate_lazily(node: Node, inputs: Sequence[Tensor], patch: Patch) -> list[Tensor] | None:
    """Large results are computed once to prove that they can be, and again when they are written."""
    shape = node.output.shape.static
    if node.op in ("Reshape", "Squeeze", "ExpandDims") and shape is not None:
        return [inputs[0].reshaped(shape)]
    outputs = evaluate(node, inputs, may_round=patch.may_round)
    if outputs is None:
        return None
    return [_deferred(node, port, tensor, inputs) for port, tensor in enumerate(outputs)]


def _deferred(node: Node, port: int, tensor: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    if tensor.dtype is dtypes.string:
        return tensor
    if tensor.uniform is not None:
        return ArrayTensor(np.broadcast_to(tensor.uniform, tensor.shape), tensor.dtype)
    if tensor.nbytes < _STREAMED_BYTES:
        return ArrayTensor(tensor.array().copy(), tensor.dtype)  # a view would keep its whole base in memory
    types = [each.dtype for each in inputs]

    def compute(*arrays: Array) -> Array:
        outputs = evaluate(node, [ArrayTensor(array, dtype) for array, dtype in zip(arrays, types)], may_round=True)
        assert outputs is not None
        return outputs[port].array()

    return ComputedTensor(tensor.dtype, tensor.shape, compute, tuple(inputs), (node.operator.meaning, port))


def _total_bytes(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _file_bytes(tensor: Tensor) -> int:
    return sum(map(len, tensor.array().flat)) if tensor.dtype is dtypes.string else tensor.stored_bytes


def _freed_bytes(node: Node) -> int:
    """The size of the constants that only this node uses."""
    own = [value for value in dict.fromkeys(node.inputs) if all(user is node for user, _ in value.uses)]
    return sum(value.node.tensor.stored_bytes for value in own if value.node.tensor is not None)
