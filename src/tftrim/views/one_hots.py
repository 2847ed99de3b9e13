"""One-hot and count encodings, as TensorFlow and both versions of Keras spell them."""

from __future__ import annotations

from typing import NamedTuple

from tftrim.core.tensors import Bounds, dtypes
from tftrim.ir import Value
from tftrim.rewrite.operands import normal_axis
from tftrim.rewrite.pattern import ANY, op, var
from tftrim.views.features import unshaped, width_of

_IDS = var.ids.typed(dtypes.INDEX_TYPES).where(width_of)
_BINCOUNT = op.DenseBincount(_IDS, ANY, ANY.where(lambda weights: weights.shape.size == 0))


class Encoding(NamedTuple):
    """For each example, a vector of `depth` for each of its ids, which is 1 at that id and 0 elsewhere."""

    ids: Value
    depth: int
    is_summed: bool
    """The vectors are added up, and not laid side by side."""
    refuses_negatives: bool = False
    """Any other id that is out of range gives only zeros."""

    @property
    def bounds(self) -> Bounds:
        assert self.ids.bounds is not None
        return self.ids.bounds


def encoding_of(value: Value) -> Encoding | None:
    value = unshaped(value)
    node = value.node
    if (cast := value.produced_by("Cast")) and value.dtype and value.dtype.is_float:
        inner = encoding_of(cast.inputs[0])
        return inner if inner and (not inner.is_summed or width_of(inner.ids) == 1) else None
    if found := _BINCOUNT.match(value):
        is_linear = width_of(found.ids) == 1 or not node.attr("binary_output")
        if found.ids.shape.rank != 2 or not is_linear or not width_of(value):
            return None
        return Encoding(found.ids, width_of(value), is_summed=True, refuses_negatives=True)
    if value.produced_by("Sum", "Max") and (hot := _one_hot(node.inputs[0])):
        is_linear = node.op == "Sum" or width_of(hot.ids) == 1
        is_over_ids = hot.ids.shape.rank == 2 and normal_axis(node.inputs[1], 3) == 1
        return hot._replace(is_summed=True) if is_linear and is_over_ids else None
    return _one_hot(value)


def _one_hot(value: Value) -> Encoding | None:
    node = value.produced_by("OneHot")
    if node is None or node.attr("axis") not in (-1, node.inputs[0].shape.rank):
        return None
    ids, depth, on, off = node.inputs
    is_plain = ids.dtype in dtypes.INDEX_TYPES and width_of(ids) and (on.uniform, off.uniform) == (1, 0)
    return Encoding(ids, depth.ints[0], is_summed=False) if is_plain and depth.ints and depth.ints[0] > 0 else None
