"""Remove what the recurrent layers of Keras and TensorFlow 1 leave around their cells."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import LARGE_BYTES, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.pattern import op, scalar, var
from tftrim.rewrite.sizes import SizeBuilder

_SHIFTED = var.x + scalar.shift
_MAX_FORGET_BIAS = 16
"""A far larger shift would round the bias away."""


@rule("ZerosLike", "OnesLike", math=Math.EXACT)
def fill_without_model(node: Node, patch: Patch) -> Patch | None:
    """ZerosLike of a tensor that is computed only for its shape, such as a trial step of a cell -> Fill."""
    value = node.output
    if (
        not value.shape.is_defined
        or value.dtype is None
        or not (value.dtype.is_float or value.dtype in dtypes.INDEX_TYPES)
    ):
        return None
    sizes = SizeBuilder(patch, node).vector(tuple(value.shape)) if node.inputs[0].has_one_use else None
    if sizes is None:
        return None
    filled = patch.op("Fill", sizes, patch.const(int(node.op == "OnesLike"), value.dtype))
    return patch if ops_saved(patch.replace(node, filled)) > 0 else None


@rule(op.Split(var.axis, op.BiasAdd(var.x, var.b, data_format="NHWC").sole.named("biased")), math=Math.SAFE)
def fold_gate_shifts(patch: Patch, node: Node, axis: Value, biased: Node, x: Value, b: Value) -> Patch | None:
    """A constant added to one part of a Split of a BiasAdd, such as an LSTM's forget bias -> part of the bias."""
    rank, bias = biased.output.shape.rank, b.tensor
    if rank is None or axis.ints not in ((-1,), (rank - 1,)) or x.dtype not in (dtypes.float32, dtypes.float64):
        return None
    shifts = {part.port: shift for part in node.outputs if (shift := _shift_of(part)) is not None}
    if not shifts or bias is None or bias.size % len(node.outputs) or bias.nbytes > 4 * LARGE_BYTES:
        return None
    rows = np.array(bias.array()).reshape(len(node.outputs), -1)
    for port, shift in shifts.items():
        rows[port] += shift
    shifted = patch.like(biased, x, patch.const(rows.reshape(-1), bias.dtype))
    for old, new in zip(node.outputs, patch.like(node, axis, shifted).node.outputs):
        patch.replace(old.consumers[0].output if old.port in shifts else old, new)
    return patch


def _shift_of(part: Value) -> float | None:
    """The scalar that the part's only user adds to it."""
    sums = (
        [found for total in part.consumers[0].outputs for found in _SHIFTED.matches(total)] if part.has_one_use else []
    )
    return next((float(each.shift) for each in sums if each.x is part and abs(each.shift) <= _MAX_FORGET_BIAS), None)


@rule("TensorListStack", math=Math.EXACT)
def pack_list_items(node: Node, patch: Patch) -> Patch | None:
    """A stack of a list whose items were all set at constant positions -> Pack of the items."""
    items: dict[int, Value] = {}
    value = node.inputs[0]
    while (write := value.produced_by("TensorListSetItem")) and value.has_one_use and write.inputs[1].ints:
        items.setdefault(write.inputs[1].ints[0], write.inputs[2])
        value = write.inputs[0]
    length = node.output.shape[0] if value.produced_by("TensorListReserve") else None
    if not items or sorted(items) != list(range(len(items))) or length != len(items):
        return None
    if any(item.dtype is not node.output.dtype for item in items.values()):
        return None
    return patch.replace(node, patch.op("Pack", *(items[position] for position in sorted(items))))
