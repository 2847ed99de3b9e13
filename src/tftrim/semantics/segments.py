"""Reductions over segments of rows."""

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.tensors import Array
from tftrim.semantics.filling import count_at
from tftrim.semantics.indexing import in_range
from tftrim.semantics.reductions import depends_on_order
from tftrim.semantics.registry import kernel, shape_fn
from tftrim.semantics.tracking import agreed
from tftrim.semantics.view import OpView

_KINDS = ("Sum", "Prod", "Max", "Min")
_SPARSE_OPS = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
_COUNT = "the number of segments"


@shape_fn(*[f"Segment{kind}{version}" for kind in _KINDS for version in ("", "V2")], "SegmentMean", ranks=(None, 1))
def sorted_segments_shape(op: OpView, data: Shape, ids: Shape, *count: Shape) -> Shape:
    agreed(op, data.with_rank_at_least(1)[0], ids[0], "the numbers of rows and segment ids", data, ids)
    if count:
        return data.with_dim(0, count_at(op, 2, _COUNT))
    listed = op.ints(1)
    return data.with_dim(0, None if listed is None else max((-1, *listed[-1:])) + 1)


@shape_fn(*[f"UnsortedSegment{kind}" for kind in _KINDS])
def unsorted_segments_shape(op: OpView, data: Shape, ids: Shape, count: Shape) -> Shape:
    if ids.rank is None:
        return Shape.UNKNOWN
    op.require_same(data[: ids.rank], ids, "the leading sizes of the data and the segment ids")
    return Shape.of(count_at(op, 2, _COUNT)) + data[ids.rank :]


@kernel("UnsortedSegmentSum")
def unsorted_segment_sum(op: OpView, data: Array, ids: Array, count: Array) -> Array | None:
    """Rows with a negative id are dropped."""
    kept = ids >= 0
    if depends_on_order(data, op.dtype()) or not in_range(ids[kept], count.item()):
        return None
    sums = np.zeros((count.item(), *data.shape[ids.ndim :]), data.dtype)
    np.add.at(sums, ids[kept], data[kept])
    return sums


@shape_fn(*_SPARSE_OPS, *[f"{name}WithNumSegments" for name in _SPARSE_OPS], ranks=(None, 1, 1))
def sparse_segments_shape(op: OpView, data: Shape, indices: Shape, ids: Shape, *count: Shape) -> Shape:
    agreed(op, indices[0], ids[0], "the numbers of indices and segment ids", indices, ids)
    return data.with_rank_at_least(1).with_dim(0, count_at(op, 3, _COUNT) if count else None)


@shape_fn(*[f"{name}Grad" for name in _SPARSE_OPS])
def sparse_segments_gradient_shape(op: OpView, gradient: Shape, *others: Shape) -> Shape:
    return gradient.with_rank_at_least(1).with_dim(0, count_at(op, 3, "the number of rows"))


@shape_fn(*[f"{name}GradV2" for name in _SPARSE_OPS], ranks=(None, 1, 1))
def sparse_segments_rows_gradient_shape(op: OpView, gradient: Shape, indices: Shape, *others: Shape) -> list[Shape]:
    rows = op.new_size(at_most=indices[0])
    return [gradient.with_rank_at_least(1).with_dim(0, rows), Shape.of(rows)]
