"""Gathers and scatters whose indices say nothing, or come the long way round."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import allows_for, small_const
from tftrim.rewrite.results import forward, replace_reshaped
from tftrim.transforms.simplify.joins import gather_axis

_GATHER_OPS = ("Gather", "GatherV2")
_SPARSE_SEGMENT_OPS = tuple(
    f"SparseSegment{kind}{suffix}" for kind in ("Sum", "Mean", "SqrtN") for suffix in ("", "WithNumSegments")
)
_MAX_SLICE_RANK = 7
"""Slice has a kernel for each rank, and not every release has one for more."""


def _counts_up_to(indices: Value, size: object) -> bool:
    """Whether the flattened indices are 0, 1, 2 and so on, `size` of them."""
    if indices.shape.size != size or size is None:
        return False
    if (numbers := small_const(indices)) is not None:
        return np.array_equal(numbers.reshape(-1), np.arange(numbers.size))
    counter = indices.produced_by("Range")
    return counter is not None and counter.inputs[0].ints == (0,) and counter.inputs[2].ints == (1,)


@rule(*_GATHER_OPS, math=Math.EXACT)
def drop_whole_gathers(node: Node, patch: Patch) -> Patch | None:
    """Gather of every index in order -> its input, reshaped if need be."""
    (x, indices, *_), axis = node.inputs, gather_axis(node)
    if axis is None or not x.shape.rank or not _counts_up_to(indices, x.shape[axis]):
        return None
    return replace_reshaped(node.output, x, patch)


@rule("GatherV2", "Gather", math=Math.EXACT)
def slice_instead_of_gathering(node: Node, patch: Patch) -> Patch | None:
    """Gather of a constant run of indices -> Slice."""
    (x, indices, *_), axis = node.inputs, gather_axis(node)
    run = indices.ints
    if axis is None or not run or len(run) < 2 or indices.shape.rank != 1 or not x.shape.rank or x.elements is not None:
        return None
    if run != tuple(range(run[0], run[0] + len(run))) or not 0 <= run[0] < 1 << 30 or x.shape.rank > _MAX_SLICE_RANK:
        return None
    begins, sizes = [0] * x.shape.rank, [-1] * x.shape.rank
    begins[axis], sizes[axis] = run[0], len(run)
    return patch.replace(node, patch.op("Slice", x, patch.const(begins), patch.const(sizes)))


@rule("TensorScatterUpdate", "ScatterNd", math=Math.EXACT)
def drop_whole_scatters(node: Node, patch: Patch) -> Patch | None:
    """A scatter to every row in order -> its updates. ScatterNd adds them to zeros, so its floats need safe math."""
    indices, updates = node.inputs[:2] if node.op == "ScatterNd" else node.inputs[1:]
    if indices.shape.rank != 2 or indices.shape[1] != 1 or not updates.shape.same_as(node.output.shape):
        return None
    if not updates.shape.rank or not _counts_up_to(indices, updates.shape[0]):
        return None
    return forward(node, updates, patch) if node.op != "ScatterNd" or allows_for(updates, Math.SAFE, patch) else None


@rule(*_GATHER_OPS, "GatherNd", *_SPARSE_SEGMENT_OPS, math=Math.EXACT)
def drop_index_casts(node: Node, patch: Patch) -> Patch | None:
    """Indices of a Gather or a sparse segment op that were widened from int32 -> the int32 ones."""
    for port in (1, 2) if node.op in _SPARSE_SEGMENT_OPS else (1,):
        cast = node.inputs[port].produced_by("Cast")
        if cast is not None and cast.inputs[0].dtype is dtypes.int32 and cast.output.dtype is dtypes.int64:
            operands = list(node.inputs)
            operands[port] = cast.inputs[0]
            return patch.replace(node, patch.like(node, *operands))
    return None


@rule(*_SPARSE_SEGMENT_OPS, *_GATHER_OPS, math=Math.EXACT)
def look_up_without_unique(node: Node, patch: Patch) -> Patch | None:
    """A Gather or sparse segment op on the rows that Unique ids select -> the same on the table and the ids."""
    rows, positions, *others = node.inputs
    gather, unique = rows.produced_by(*_GATHER_OPS), positions.produced_by("Unique")
    if gather is None or unique is None or positions.port != 1 or gather.inputs[1] is not unique.outputs[0]:
        return None
    if gather_axis(gather) != 0 or (node.op in _GATHER_OPS and gather_axis(node) != 0) or unique.outputs[0].is_opaque:
        return None
    return patch.replace(node, patch.like(node, gather.inputs[0], unique.inputs[0], *others))
