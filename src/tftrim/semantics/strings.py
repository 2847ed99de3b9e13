"""Ops on strings."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.tensors import Array, Bounds
from tftrim.ir import Fact
from tftrim.semantics.axes import elementwise_axes
from tftrim.semantics.ragged import row_count, row_splits
from tftrim.semantics.registry import axes_fn, bounds_fn, kernel, shape_fn
from tftrim.semantics.sparse import sparse_tensor
from tftrim.semantics.view import OpView

_PER_STRING_OPS = (
    *("AsString", "StringToNumber", "StringLength", "StringLower", "StringUpper", "StringStrip"),
    *("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"),
    *("StaticRegexFullMatch", "StaticRegexReplace", "EncodeBase64", "DecodeBase64", "UnicodeScript"),
)


@shape_fn(*_PER_STRING_OPS, "RegexFullMatch", "RegexReplace")
@shape_fn("DecodeCompressed", "DecodeJSONExample", "UnicodeTranscode")
def per_string(op: OpView, strings: Shape, *patterns: Shape) -> Shape:
    return strings


axes_fn(*_PER_STRING_OPS)(elementwise_axes)


@bounds_fn("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong", "StringLength")
def hash_bounds(op: OpView) -> Bounds | None:
    return op.positions(op.attr("num_buckets"))


@kernel("StringLength")
def string_length(op: OpView, strings: Array) -> Array | None:
    return np.reshape([len(each) for each in strings.flat], strings.shape) if op.attr("unit") == "BYTE" else None


@shape_fn("StringFormat", "ShardedFilename", "ShardedFilespec", "SerializeTensor")
def one_string(op: OpView, *inputs: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("StringJoin")
def string_join(op: OpView, *parts: Shape) -> Shape:
    """A scalar goes with any shape; the rest must agree."""
    shaped = [part for part in parts if part.rank]
    if not shaped:
        return Shape.SCALAR if all(part.rank == 0 for part in parts) else Shape.UNKNOWN
    return reduce(lambda a, b: op.require_same(a, b, "joined shapes"), shaped)


@kernel("StringJoin")
def join_strings(op: OpView, *parts: Array) -> Array:
    separator = op.attr("separator").encode(errors="surrogateescape")
    columns = np.broadcast_arrays(*parts)
    joined = [separator.join(row) for row in zip(*(column.flat for column in columns))]
    return np.array(joined, object).reshape(columns[0].shape)


@shape_fn("Substr")
def substring(op: OpView, strings: Shape, position: Shape, length: Shape) -> Shape:
    return strings.broadcast(position)


@shape_fn("ReduceJoin")
def reduce_join(op: OpView, strings: Shape, axes: Shape) -> Shape:
    listed = op.ints(1)
    if strings.rank is None or listed is None:
        return Shape.of_rank(strings.rank) if op.attr("keep_dims") else Shape.UNKNOWN
    joined = {strings.axis(axis) for axis in listed}
    kept = [1 if axis in joined else size for axis, size in enumerate(strings)]
    return Shape(size for axis, size in enumerate(kept) if op.attr("keep_dims") or axis not in joined)


@shape_fn("UnsortedSegmentJoin")
def segment_join(op: OpView, strings: Shape, segments: Shape, count: Shape) -> Shape:
    return Shape.UNKNOWN if segments.rank is None else op.as_shape(2) + strings[segments.rank :]


@shape_fn("StringSplit", "StringSplitV2", ranks=(1,))
def string_split(op: OpView, strings: Shape, separator: Shape) -> Sequence[Fact]:
    return sparse_tensor(op.new_size(), Shape.of(strings[0], op.new_size(1)))


@shape_fn("StringNGrams")
def ngrams(op: OpView, tokens: Shape, splits: Shape) -> Sequence[Shape]:
    return Shape.of(None), splits


@shape_fn("UnicodeDecode", "UnicodeDecodeWithOffsets")
def unicode_decode(op: OpView, strings: Shape) -> Sequence[Shape]:
    return row_splits(strings.size), *[Shape.of(op.new_size())] * (op.output_count - 1)


@shape_fn("UnicodeEncode", ranks=(1, 1))
def unicode_encode(op: OpView, characters: Shape, splits: Shape) -> Shape:
    return Shape.of(row_count(splits))


@shape_fn("Fingerprint")
def fingerprint(op: OpView, data: Shape, method: Shape) -> Shape:
    """The one method that TensorFlow has gives 64 bits."""
    return Shape.of(data.with_rank_at_least(1)[0], 8)
