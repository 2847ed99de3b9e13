"""Gathers and scatters whose indices say nothing, or come the long way round."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import allows_for, small_const
from tftrim.rewrite.pattern import ANY, op, var
from tftrim.rewrite.results import forward, reshaped, with_input
from tftrim.transforms.simplify.joins import gather_axis
from tftrim.views.sparse import KEPT

indices, x = var.indices, var.x

_GATHER_OPS = ("Gather", "GatherV2")
_SPARSE_SEGMENT_OPS = tuple(
    f"SparseSegment{kind}{suffix}" for kind in ("Sum", "Mean", "SqrtN") for suffix in ("", "WithNumSegments")
)
_COUNTER = op.Range(0, ANY, 1)
_MAX_SLICE_RANK = 7
"""Slice has a kernel for each rank, and not every release has one for more."""


def _counts_up_to(indices: Value, size: object) -> bool:
    """Whether the flattened indices are 0, 1, 2 and so on, `size` of them."""
    if indices.shape.size != size or size is None:
        return False
    if (numbers := small_const(indices)) is not None:
        return np.array_equal(numbers.reshape(-1), np.arange(numbers.size))
    kept = KEPT.match(indices)
    return _COUNTER.match(indices) is not None or (kept is not None and kept.mask.bounds == (1, 1))


@rule(op(*_GATHER_OPS)(x, indices, ...), math=Math.EXACT)
def drop_whole_gathers(patch: Patch, node: Node, x: Value, indices: Value) -> Value | None:
    """Gather of every index in order -> its input, reshaped if need be."""
    axis = gather_axis(node)
    is_whole = axis is not None and x.shape.rank and _counts_up_to(indices, x.shape[axis])
    return reshaped(x, node.output.shape, patch) if is_whole else None


@rule("GatherV2", "Gather", math=Math.EXACT)
def slice_instead_of_gathering(node: Node, patch: Patch) -> Patch | None:
    """Gather of a constant run of indices -> Slice."""
    (x, indices, *_), axis = node.inputs, gather_axis(node)
    run = indices.ints
    if axis is None or not run or len(run) < 2 or indices.shape.rank != 1 or not x.shape.rank or x.elements is not None:
        return None
    if run != tuple(range(run[0], run[0] + len(run))) or not 0 <= run[0] < 1 << 30 or x.shape.rank > _MAX_SLICE_RANK:
        return None
    may_be_empty = not all(isinstance(size, int) and size for index, size in enumerate(x.shape) if index != axis)
    if may_be_empty and not (isinstance(length := x.shape[axis], int) and run[-1] < length):
        return None  # with nothing to fetch, a Gather does not look at its indices, but a Slice does
    begins, sizes = [0] * x.shape.rank, [-1] * x.shape.rank
    begins[axis], sizes[axis] = run[0], len(run)
    return patch.replace(node, patch.op("Slice", x, patch.const(begins), patch.const(sizes)))


@rule(op.TensorScatterUpdate(ANY, indices, x) | op.ScatterNd(indices, x, ANY), math=Math.EXACT)
def drop_whole_scatters(patch: Patch, node: Node, indices: Value, x: Value) -> Patch | None:
    """A scatter to every row in order -> its updates. ScatterNd adds them to zeros, so its floats need safe math."""
    if indices.shape.rank != 2 or indices.shape[1] != 1 or not x.shape.rank or not x.shape.same_as(node.output.shape):
        return None
    is_allowed = node.op != "ScatterNd" or allows_for(x, Math.SAFE, patch)
    return forward(node, x, patch) if is_allowed and _counts_up_to(indices, x.shape[0]) else None


_WIDENED = op.Cast(indices.typed([dtypes.int32]), DstT=dtypes.int64)


@rule(*_GATHER_OPS, "GatherNd", *_SPARSE_SEGMENT_OPS, math=Math.EXACT)
def drop_index_casts(node: Node, patch: Patch) -> Patch | None:
    """Indices of a Gather or a sparse segment op that were widened from int32 -> the int32 ones."""
    for port in (1, 2) if node.op in _SPARSE_SEGMENT_OPS else (1,):
        if narrow := _WIDENED.match(node.inputs[port]):
            return patch.replace(node, with_input(node, port, narrow.indices, patch))
    return None


_ROWS = op(*_GATHER_OPS)(var.table, op.Unique(ANY).named("unique"), ...).named("gather")


@rule(op(*_SPARSE_SEGMENT_OPS, *_GATHER_OPS)(_ROWS, op.Unique(var.ids, port=1).named("unique"), ...), math=Math.EXACT)
def look_up_without_unique(patch: Patch, node: Node, gather: Node, table: Value, ids: Value) -> Value | None:
    """A Gather or sparse segment op on the rows that Unique ids select -> the same on the table and the ids."""
    takes_rows = all(gather_axis(each) == 0 for each in (gather, node) if each.op in _GATHER_OPS)
    return patch.like(node, table, ids, *node.inputs[2:]) if takes_rows else None
