"""TensorFlow.js has no segment op that takes the number of segments."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.transforms.lower.tfjs.ops import respelling


@respelling("SparseSegmentSumWithNumSegments", "SparseSegmentMeanWithNumSegments")
def pad_segments(patch: Patch, node: Node, table: Value, ids: Value, segments: Value, count: Value) -> Value | None:
    """A sparse segment op with the number of segments -> one without, and zeros for the last empty ones."""
    tail = table.shape[1:].static if table.shape.rank else None
    if tail is None:
        return None
    found = patch.op(node.op.removesuffix("WithNumSegments"), table, ids, segments)
    missing = patch.op("Sub", _int32(patch, count), patch.op("GatherV2", patch.op("Shape", found), 0, 0))
    zeros = patch.op("Fill", patch.op("Pack", missing, *tail), patch.const(0, table.dtype))
    return patch.op("ConcatV2", found, zeros, 0)


@respelling("UnsortedSegmentSum")
def scatter_segments(patch: Patch, node: Node, data: Value, segments: Value, count: Value) -> Value | None:
    """UnsortedSegmentSum -> ScatterNd, with a spare row for the negative segments."""
    tail = data.shape[1:].static if data.shape.rank else None
    if tail is None or segments.shape.rank != 1:
        return None
    rows = patch.op("Maximum", patch.op("AddV2", _int32(patch, segments), 1), 0)
    shape = patch.op("Pack", patch.op("AddV2", _int32(patch, count), 1), *tail)
    sums = patch.op("ScatterNd", patch.op("ExpandDims", rows, 1), data, shape)
    return patch.op("Slice", sums, patch.const([1, *[0] * len(tail)]), patch.const([-1, *tail]))


def _int32(patch: Patch, value: Value) -> Value:
    return value if value.dtype is dtypes.int32 else patch.op("Cast", value, DstT=dtypes.int32)
