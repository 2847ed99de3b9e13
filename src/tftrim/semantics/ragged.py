"""Ragged tensors, each passed as flat values and one vector of row splits per ragged axis."""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape, bounds
from tftrim.core.tensors import Bounds
from tftrim.ir import Fact
from tftrim.semantics.elements import as_length
from tftrim.semantics.registry import bounds_fn, shape_fn
from tftrim.semantics.sparse import sparse_tensor
from tftrim.semantics.tracking import bounds_among
from tftrim.semantics.view import OpView


def row_count(splits: Shape) -> Dim | None:
    size = splits.size
    return None if size is None else as_length(size - 1)


def row_splits(rows: Dim | None) -> Shape:
    return Shape.of(None if rows is None else rows + 1)


@shape_fn("RaggedRange")
def ragged_range(op: OpView, *limits: Shape) -> Sequence[Shape]:
    """Scalars go with vectors, and alone make one row."""
    rows = next((each[0] for each in limits if each.rank), 1 if all(each.rank == 0 for each in limits) else None)
    return row_splits(rows), Shape.of(None)


@shape_fn("RaggedGather")
def gather(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    values = inputs[-2].with_rank_at_least(1)
    return *[Shape.of(None)] * (op.output_count - 1), values.with_dim(0, None)


@shape_fn("RaggedTensorToSparse")
def to_sparse(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    *splits, values = inputs
    dense = Shape.of(row_count(splits[0])) + Shape.of_rank(len(splits)) + values.with_rank_at_least(1)[1:]
    return sparse_tensor(values.size, dense)


@shape_fn("RaggedTensorToTensor")
def to_tensor(op: OpView, shape: Shape, values: Shape, default: Shape, *partitions: Shape) -> Shape:
    """The first input overrides the size that the rows need, except where it says -1."""
    kinds = op.attr("row_partition_types")
    first = kinds[0] if kinds else ""
    rows = row_count(partitions[0]) if first == "ROW_SPLITS" else None
    if first == "FIRST_DIM_SIZE":
        rows = as_length(op.scalar(3))
    needed = Shape.of(rows) + Shape.of_rank(len(kinds) - (first == "FIRST_DIM_SIZE")) + values[1:]
    if shape.rank == 0:
        return needed
    wanted = op.elements(0)
    if wanted is None or shape.rank is None or needed.rank not in (None, len(wanted)):
        return Shape.of_rank(needed.rank)
    given = [size if size is not None and bounds(size)[0] >= 0 else None for size in wanted]
    return Shape(needed[axis] if size == -1 else given[axis] for axis, size in enumerate(wanted))


@shape_fn("RaggedTensorToVariant")
def to_variant(op: OpView, first: Shape, *rest: Shape) -> Shape:
    if not op.attr("batched_input"):
        return Shape.SCALAR
    return Shape.of(row_count(first) if rest else first.with_rank_at_least(1)[0])


@shape_fn("RaggedTensorFromVariant")
def from_variant(op: OpView, encoded: Shape) -> Sequence[Shape]:
    return *[Shape.of(None)] * (op.output_count - 1), Shape.UNKNOWN


@shape_fn("RaggedFillEmptyRows", ranks=(1, 1))
def fill_empty_rows(op: OpView, row_ids: Shape, values: Shape, rows: Shape, default: Shape) -> Sequence[Shape]:
    filled = Shape.of(op.new_size())
    return filled, filled, Shape.of(as_length(op.scalar(2))), row_ids


@shape_fn("RaggedCross")
def cross(op: OpView, *inputs: Shape) -> Shape:
    return Shape.of(None)


@bounds_fn("RaggedTensorToTensor")
def padded_bounds(op: OpView) -> Bounds | None:
    return bounds_among(op, (1, 2))


@bounds_fn("RaggedTensorToSparse")
def sparse_form_bounds(op: OpView) -> list[Bounds | None]:
    return [None, op.bounds(len(op.facts) - 1)]
