"""What is known of the entries of a sparse tensor from the ops that made it."""

from __future__ import annotations

import numpy as np

from tftrim.ir import Value
from tftrim.rewrite.operands import RESHAPING_OPS
from tftrim.rewrite.pattern import ANY, array, op, var

_CROSS_OPS = ("SparseCross", "SparseCrossV2", "SparseCrossHashed")
_PARSE_OPS = ("ParseExample", "ParseExampleV2")
_ORDERED_OPS = ("Where", "StringSplit", "StringSplitV2", "RaggedTensorToSparse", *_CROSS_OPS)

_COUNTER = op.Range(0, ANY, 1)
_PLACES = op(*RESHAPING_OPS)(op.Where(var.mask.where(lambda mask: mask.shape.rank == 1)), ...)
KEPT = _PLACES.where(lambda places: places.shape.rank == 1)
"""The places at which the vector `mask` holds."""
RETAINED = op.GatherV2(var.whole, KEPT, 0) | op.Gather(var.whole, KEPT)
"""The entries of `whole` at which `mask` holds, as `tf.sparse.retain` takes them."""

_PAIRS = op.Transpose(op.Pack(var.rows, var.columns, axis=0), array.order)
_REPEATED = op.Reshape(op.Tile(op(*RESHAPING_OPS)(_COUNTER, ...).named("column"), array.times), ANY)
_CYCLE = op.Tile(array.cycle, ANY)


def is_ordered(indices: Value) -> bool:
    """Whether the entries come in row-major order, and no place comes twice."""
    while True:
        if indices.port == 0 and (reshape := indices.produced_by("SparseReshape")):
            indices = reshape.inputs[0]
        elif retained := RETAINED.match(indices):
            indices = retained.whole
        elif parser := indices.produced_by(*_PARSE_OPS):
            return indices.port in parser.operator.output_ranges["sparse_indices"]
        else:
            return (indices.port == 0 and bool(indices.produced_by(*_ORDERED_OPS))) or bool(entries_per_row(indices))


def entries_per_row(indices: Value) -> int | None:
    """For the indices that a bucketized column spells out for a full matrix, its width."""
    cast = indices.produced_by("Cast")
    pairs = _PAIRS.match(cast.inputs[0] if cast else indices)
    if pairs is None or pairs.order.tolist() != [1, 0]:
        return None
    if _COUNTER.match(pairs.rows):
        return 1
    rows, columns = _REPEATED.match(pairs.rows), _CYCLE.match(pairs.columns)
    if rows is None or columns is None or rows.column.output.shape.rank != 2 or rows.column.output.shape[1] != 1:
        return None
    width = columns.cycle.size
    return width if rows.times.tolist() == [1, width] and np.array_equal(columns.cycle, np.arange(width)) else None


def full_cross(dense: Value) -> tuple[Value, int] | None:
    """The values and their number in each row, if this is a cross of dense matrices that was made dense again."""
    scatter = dense.produced_by("SparseToDense")
    cross = scatter and scatter.inputs[0].produced_by(*_CROSS_OPS)
    if scatter is None or cross is None or scatter.inputs[:3] != [cross.outputs[port] for port in (0, 2, 1)]:
        return None
    ports = cross.operator.input_ranges
    shapes = [cross.inputs[port].shape for port in ports["dense_inputs"]]
    widths = [shape[1] for shape in shapes if shape.rank == 2 and isinstance(shape[1], int)]
    if ports["indices"] or len(widths) < len(shapes) or not all(widths):
        return None
    return cross.outputs[1], int(np.prod(widths))
