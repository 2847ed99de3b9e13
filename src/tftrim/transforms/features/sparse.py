"""`safe_embedding_lookup_sparse`, `linear_model` and indicator columns, as one segment op for each column."""

from __future__ import annotations

import numpy as np

from tftrim.core.dims import equal
from tftrim.core.tensors import LARGE_BYTES
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import COMMON_FLOATS, RESHAPING_OPS, filling, normal_axis
from tftrim.rewrite.pattern import ANY, op, var
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.transforms.simplify.joins import gather_axis
from tftrim.views.dense import take_rows
from tftrim.views.sparse import RETAINED, entries_per_row, is_ordered

_ROW_SLICE = {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}
_SEGMENT_OPS = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")


@rule("SparseReshape", math=Math.EXACT)
def drop_idle_sparse_reshapes(node: Node, patch: Patch) -> Patch | None:
    """SparseReshape to the shape that the tensor has -> its indices and shape."""
    indices, shape, target = node.inputs
    sizes = shape.elements
    is_idle = target is shape or (sizes is not None and None not in sizes and sizes == node.outputs[1].elements)
    return patch.replace(node, [indices, shape]) if is_idle else None


def _takes_rows(value: Value) -> bool:
    node = value.node
    begin, _, strides = (each.ints for each in node.inputs[1:])
    masks = _ROW_SLICE | {"ellipsis_mask": 0, "new_axis_mask": 0}
    return (begin, strides) == ((0, 0), (1, 1)) and all(node.attr(name) == mask for name, mask in masks.items())


def _is_column(value: Value) -> bool:
    return value.shape.rank == 2 and value.shape[1] == 1


def _is_tiled_sideways(value: Value) -> bool:
    return (value.node.inputs[1].elements or (None,))[0] == 1


def _is_zero(value: Value) -> bool:
    """A larger constant could broadcast the result."""
    number = filling(value)
    copy = value.produced_by("ZerosLike")
    is_flat = value.shape.rank == 0 or bool(copy and all(user.inputs[-1] is copy.inputs[0] for user in value.consumers))
    return is_flat and number is not None and number == 0 and not np.signbit(number)


_ZERO = ANY.where(_is_zero)
_FILLED = [op.SparseFillEmptyRows(..., port=port).named("fill") for port in range(3)]
_SLICED_ROWS = op.StridedSlice(_FILLED[0], ANY, ANY, ANY).where(_takes_rows)
_ROWS = _SLICED_ROWS | op.Cast(_SLICED_ROWS)
_IS_EMPTY_COLUMN = op(*RESHAPING_OPS)(_FILLED[2], ...).where(_is_column)
_IS_EMPTY = _IS_EMPTY_COLUMN | op.Tile(_IS_EMPTY_COLUMN, ANY).where(_is_tiled_sideways)
_SELECT = op("Select", "SelectV2")
_TABLE = var.table.where(lambda table: table.shape.rank == 2)


@rule(_SELECT(_IS_EMPTY, _ZERO, op(*_SEGMENT_OPS)(_TABLE, _FILLED[1], _ROWS).named("segment")), math=Math.EXACT)
def leave_empty_rows_empty(patch: Patch, fill: Node, segment: Node, table: Value) -> Value | None:
    """A sparse segment op on filled rows, whose results are then zeroed -> one op with the number of segments."""
    indices, ids, shape, _ = fill.inputs
    if indices.shape.rank != 2 or not is_ordered(indices):
        return None
    return patch.op(f"{segment.op}WithNumSegments", table, ids, _rows(patch, indices), _row_count(patch, shape))


def _rows(patch: Patch, indices: Value) -> Value:
    return patch.op("StridedSlice", indices, [0, 0], [0, 1], [1, 1], **_ROW_SLICE)


def _row_count(patch: Patch, shape: Value) -> Value:
    known = shape.elements and SizeBuilder(patch, patch.root).scalar(shape.elements[0])
    return known or patch.op("GatherV2", shape, 0, 0)


_ROWS_OF_INDICES = op.StridedSlice(var.indices, ANY, ANY, ANY).where(_takes_rows)
_COUNTED_OPS = [f"{name}WithNumSegments" for name in _SEGMENT_OPS]


@rule(
    op(*_COUNTED_OPS)(_TABLE, var.ids, _ROWS_OF_INDICES, var.count)
    | op.UnsortedSegmentSum(var.table & op.OneHot(...), _ROWS_OF_INDICES, var.count),
    math=Math.EXACT,
)
def gather_single_entries(patch: Patch, table: Value, ids: Value | None, indices: Value, count: Value) -> Value | None:
    """A segment op with one entry in each row, as for a bucketized column -> Gather."""
    if entries_per_row(indices) != 1 or not count.elements or not equal(count.elements[0], indices.shape[0]):
        return None
    return patch.op("GatherV2", table, ids, 0) if ids else table


_KNOWN = op.GreaterEqual(var.ids, 0)


@rule(op.SparseSegmentSumWithNumSegments(_TABLE, var.kept.sole, _ROWS_OF_INDICES.sole, ANY), math=Math.SAFE)
def sum_without_pruning(patch: Patch, node: Node, table: Value, kept: Value, indices: Value) -> Value | None:
    """A sparse sum of the words that are known -> one of all words, in which the others read a row of zeros."""
    places, words, rows = RETAINED.match(indices), RETAINED.match(kept), table.tensor
    test = words and _KNOWN.match(words.mask)
    if not (places and words and test and rows) or places.mask is not words.mask or test.ids is not words.whole:
        return None
    is_copied = not table.has_one_use and rows.nbytes >= LARGE_BYTES
    if test.ids.bounds.low != -1 or is_copied or not is_ordered(places.whole):
        return None
    padded, ids = take_rows(patch, rows, range(-1, rows.shape[0])), patch.op("AddV2", test.ids, 1)
    return patch.op(node.op, padded, ids, _rows(patch, places.whole), node.inputs[3])


_WEIGHTS = op(*RESHAPING_OPS)(op.SparseFillEmptyRows(..., port=1).named("weighing"), ...).where(_is_column)
_VECTORS = op("Gather", "GatherV2")(_TABLE, _FILLED[1], ...).where(lambda rows: gather_axis(rows.node) == 0)
_WEIGHTED = op.SegmentSum(_VECTORS * _WEIGHTS, _ROWS).typed(COMMON_FLOATS)
_NORMS = op.SegmentSum(_WEIGHTS, _ROWS) | op.Sqrt(op.SegmentSum(op.Pow(_WEIGHTS, 2) | op.Square(_WEIGHTS), _ROWS))


@rule(
    _SELECT(_IS_EMPTY, _ZERO, _WEIGHTED | op.DivNoNan(_WEIGHTED, var.norms & _NORMS)),
    math=Math.SAFE,
)
def weigh_without_filling(patch: Patch, fill: Node, weighing: Node, table: Value, norms: Value | None) -> Value | None:
    """A weighted sum or mean of embeddings on filled rows, which are then zeroed -> the same on the entries alone."""
    indices, ids, shape, _ = fill.inputs
    if weighing.inputs[0] is not indices or weighing.inputs[2] is not shape:
        return None
    segments, weights = (_rows(patch, indices), _row_count(patch, shape)), patch.op("ExpandDims", weighing.inputs[1], 1)
    total = patch.op("UnsortedSegmentSum", patch.op("Mul", patch.op("GatherV2", table, ids, 0), weights), *segments)
    if norms is None:
        return total
    if norms.node.op == "SegmentSum":
        return patch.op("DivNoNan", total, patch.op("UnsortedSegmentSum", weights, *segments))
    squares = patch.op("UnsortedSegmentSum", patch.op("Square", weights), *segments)
    return patch.op("DivNoNan", total, patch.op("Sqrt", squares))


_PADDED = op.SparseToDense(var.indices, var.shape, var.ids.where(lambda ids: ids.shape.rank == 1), -1)


@rule(op.Sum(op.OneHot(_PADDED.sole, ANY, 1, 0, axis=-1).sole.named("hot"), var.axis, keep_dims=False), math=Math.EXACT)
def count_without_padding(
    patch: Patch, hot: Node, indices: Value, shape: Value, ids: Value, axis: Value
) -> Value | None:
    """An indicator column, which pads its rows to one length -> a segment sum of its entries' one-hots."""
    if hot.output.shape.rank != 3 or normal_axis(axis, 3) != 1 or not is_ordered(indices):
        return None
    if hot.output.dtype is None or hot.output.dtype.itemsize < 4:  # narrower floats soon round a count
        return None
    hots = patch.like(hot, ids, *hot.inputs[1:])
    return patch.op("UnsortedSegmentSum", hots, _rows(patch, indices), _row_count(patch, shape))
