"""Ops that parse bytes: tf.Example records, CSV lines, raw numbers and protocol messages."""

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.ir import Effect, Fact
from tftrim.semantics.elements import as_length
from tftrim.semantics.ragged import row_splits
from tftrim.semantics.registry import shape_fn
from tftrim.semantics.sparse import by_part, sparse_tensor
from tftrim.semantics.view import OpView


def _outputs(op: OpView, arg: str) -> range:
    return op.node.operator.output_ranges.get(arg, range(0))


def _features(op: OpView, prefix: str, leading: Shape) -> list[Shape | Fact]:
    """The sparse and then the dense features of the args and attrs that start with `prefix`."""
    sparse = [
        sparse_tensor(op.new_size(port), leading + Shape.of(op.new_size(-port - 1)))
        for port in _outputs(op, f"{prefix}sparse_indices")
    ]
    dense, count = op.attr(f"{prefix}dense_shapes"), len(_outputs(op, f"{prefix}dense_values"))
    op.require(len(dense) == count, f"there are {len(dense)} shapes for {count} dense features")
    return [*by_part(sparse), *(leading + shape for shape in dense)]


def _with_ragged_parts(known: Sequence[Shape | Fact], end: int, records: Shape) -> list[Shape | Fact]:
    """They are vectors, except for a lone record, whose outer splits are left empty."""
    return [*known, *[Shape.of(None) if records.rank == 1 else Shape.UNKNOWN] * (end - len(known))]


@shape_fn("ParseExample", ranks=(1,))
@shape_fn("ParseSingleExample", ranks=(0,))
@shape_fn("ParseExampleV2")
def parse_example(op: OpView, records: Shape, *keys: Shape) -> Sequence[Shape | Fact]:
    ragged = len(_outputs(op, "ragged_values"))
    splits = row_splits(records[0] if records.rank == 1 else None)
    return [*_features(op, "", records.with_rank_at_most(1)), *[Shape.of(None)] * ragged, *[splits] * ragged]


@shape_fn("ParseSequenceExample", ranks=(1,))
@shape_fn("ParseSingleSequenceExample", ranks=(0,))
@shape_fn("ParseSequenceExampleV2")
def parse_sequence_example(op: OpView, records: Shape, *keys: Shape) -> Sequence[Shape | Fact]:
    context = _features(op, "context_", records.with_rank_at_most(1))
    context = _with_ragged_parts(context, _outputs(op, "feature_list_sparse_indices").start, records)
    lists = _features(op, "feature_list_", records + Shape.of(None))
    lengths = [records] * len(_outputs(op, "feature_list_dense_lengths"))
    return _with_ragged_parts([*context, *lists, *lengths], op.output_count, records)


@shape_fn("DecodeCSV")
def decode_csv(op: OpView, lines: Shape, *defaults: Shape) -> Shape:
    return lines


@shape_fn("DecodeRaw")
def decode_raw(op: OpView, data: Shape) -> Shape:
    return data + Shape.of(None)


@shape_fn("DecodePaddedRaw")
def decode_padded_raw(op: OpView, data: Shape, length: Shape) -> Shape:
    size = as_length(op.scalar(1))
    return data + Shape.of(None if size is None else size // op.output_dtype().itemsize)


@shape_fn("ParseTensor")
def parse_tensor(op: OpView, data: Shape) -> Shape:
    return Shape.UNKNOWN


@shape_fn("DecodeProtoV2", effect=Effect.READ)  # its descriptors may lie in a file
def decode_proto(op: OpView, messages: Shape) -> Sequence[Shape]:
    fields = op.output_count - 1
    return messages + Shape.of(fields), *[messages + Shape.of(None)] * fields


@shape_fn("EncodeProto", effect=Effect.READ)
def encode_proto(op: OpView, sizes: Shape, *values: Shape) -> Shape:
    return sizes.with_rank_at_least(1)[:-1]


@shape_fn("BoostedTreesBucketize")
def bucketize_features(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    return [Shape.of(feature.size) for feature in inputs[: op.output_count]]
