"""The ops that build, read or mask the diagonals of matrices."""

from typing import Any

import numpy as np

from tftrim.core.dims import Dim, Shape, maximum, minimum
from tftrim.core.tensors import Array, dtypes
from tftrim.semantics.registry import kernel, shape_fn
from tftrim.semantics.tracking import Element, if_known
from tftrim.semantics.view import OpView


@shape_fn("Diag")
def diag_shape(op: OpView, diagonal: Shape) -> Shape:
    return diagonal.with_rank_at_least(1) + diagonal


@shape_fn("DiagPart")
def diag_part_shape(op: OpView, x: Shape) -> Shape:
    if x.rank is None:
        return x
    return op.require_same(x[: x.rank // 2], x[x.rank // 2 :], "the two halves of the shape")


@shape_fn("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", "MatrixBandPart")
@shape_fn("BatchMatrixSetDiag", "BatchMatrixBandPart")
def same_matrices_shape(op: OpView, matrices: Shape, *others: Shape) -> Shape:
    return matrices.with_rank_at_least(2)


@kernel("MatrixBandPart", is_arithmetic=False)
def band_part(op: OpView, x: Array, lower: Array, upper: Array) -> Any:
    (rows, columns), below, above = x.shape[-2:], lower.item(), upper.item()
    if below > rows or above > columns or op.dtype() is dtypes.string:
        return None
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    is_kept = ((below < 0) | (offsets >= -below)) & ((above < 0) | (offsets <= above))
    return np.where(is_kept, x, np.zeros((), x.dtype))


def _band(op: OpView) -> tuple[int, int] | None:
    """The lowest and the highest diagonal; those above the main one are positive."""
    offsets = op.ints(1) if len(op.facts) > 1 else (0,)
    return (offsets[0], offsets[-1]) if offsets else None


@shape_fn("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", "BatchMatrixDiagPart")
def matrix_diag_part_shape(op: OpView, x: Shape, *options: Shape) -> Shape:
    x, band = x.with_rank_at_least(2), _band(op)
    if band is None:
        return Shape.UNKNOWN
    low, high = band
    longest = if_known(lambda rows, columns: minimum(rows + min(high, 0), columns - max(low, 0)), x[-2], x[-1])
    return x[:-2] + (Shape.of(longest) if low == high else Shape.of(high - low + 1, longest))


@shape_fn("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "BatchMatrixDiag")
def matrix_diag_shape(op: OpView, diagonals: Shape, *options: Shape) -> Shape:
    diagonals, band = diagonals.with_rank_at_least(1), _band(op)
    if band is None:
        return Shape.UNKNOWN
    low, high = band
    batch, longest = diagonals[: -1 if low == high else -2], diagonals[-1]
    rows, columns = (op.constant_int(2), op.constant_int(3)) if options else (-1, -1)
    if longest is None or rows is None or columns is None:
        return batch + Shape.of_rank(2)
    return batch + Shape(_matrix_sizes(rows, columns, longest - min(high, 0), longest + max(low, 0)))


def _matrix_sizes(rows: int, columns: int, fewest_rows: Dim, fewest_columns: Dim) -> list[Element]:
    """A size of -1 is the least that holds the diagonals; two of them make a square."""
    if rows == columns == -1:
        return [maximum(fewest_rows, fewest_columns)] * 2
    return [fewest_rows if rows == -1 else rows, fewest_columns if columns == -1 else columns]
