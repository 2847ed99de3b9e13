"""Decompositions and solvers, which work on the last two axes of a batch of matrices."""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape, minimum
from tftrim.semantics.registry import shape_fn
from tftrim.semantics.tracking import agreed, if_known
from tftrim.semantics.view import OpView


@shape_fn("Cholesky", "CholeskyGrad", "MatrixInverse", "MatrixLogarithm", "MatrixSquareRoot")
def square(op: OpView, matrices: Shape, *gradient: Shape) -> Shape:
    rows, columns = matrices.with_rank_at_least(2)[-2], matrices[-1]
    size = agreed(op, rows, columns, "the sides of a square matrix", matrices)
    return matrices[:-2] + Shape.of(size, size)


@shape_fn("MatrixDeterminant", "LogMatrixDeterminant")
def determinant(op: OpView, matrices: Shape) -> Shape:
    return square(op, matrices)[:-2]


@shape_fn("Lu")
def lu(op: OpView, matrices: Shape) -> Sequence[Shape]:
    factors = square(op, matrices)
    return [factors, factors[:-1]]


@shape_fn("Eig", "SelfAdjointEigV2")
def eigen(op: OpView, matrices: Shape) -> Sequence[Shape]:
    """An output that was not asked for has a shape that depends on the device."""
    vectors = square(op, matrices)
    return [vectors[:-1], vectors if op.attr("compute_v") else Shape.UNKNOWN]


def _sides(matrices: Shape) -> tuple[Dim | None, Dim | None, Dim | None]:
    """The rows, the columns, and the lesser of the two."""
    rows, columns = matrices.with_rank_at_least(2)[-2], matrices[-1]
    return rows, columns, if_known(minimum, rows, columns)


@shape_fn("Qr")
def qr(op: OpView, matrices: Shape) -> Sequence[Shape]:
    rows, _, least = _sides(matrices)
    inner = rows if op.attr("full_matrices") else least
    return [matrices.with_dim(-1, inner), matrices.with_dim(-2, inner)]


@shape_fn("Svd")
def svd(op: OpView, matrices: Shape) -> Sequence[Shape]:
    *sides, least = _sides(matrices)
    bases = [matrices[:-2] + Shape.of(side, side if op.attr("full_matrices") else least) for side in sides]
    return [matrices[:-2] + Shape.of(least), *(bases if op.attr("compute_uv") else [Shape.UNKNOWN] * 2)]


def _equations(op: OpView, matrices: Shape, axis: int, right: Shape) -> Dim | None:
    """How many there are: the size of an axis of the matrices, and the rows of the right-hand sides."""
    count, rows = matrices.with_rank_at_least(2)[axis], right.with_rank_at_least(2)[-2]
    return agreed(op, count, rows, "the rows of the matrices and the right-hand sides", matrices, right)


def _same_batch(op: OpView, matrices: Shape, right: Shape) -> Shape:
    return op.require_same(matrices[:-2], right[:-2], "the batch shapes of the matrices and the right-hand sides")


@shape_fn("MatrixSolve")
def solve(op: OpView, matrices: Shape, right: Shape) -> Shape:
    unknowns = _equations(op, square(op, matrices), -2, right)
    return _same_batch(op, matrices, right) + Shape.of(unknowns, right[-1])


@shape_fn("MatrixSolveLs")
def solve_least_squares(op: OpView, matrices: Shape, right: Shape, regularizer: Shape) -> Shape:
    _equations(op, matrices, -2, right)
    return _same_batch(op, matrices, right) + Shape.of(matrices[-1], right[-1])


@shape_fn("MatrixTriangularSolve", "BandedTriangularSolve")
def solve_triangular(op: OpView, matrices: Shape, right: Shape) -> Shape:
    unknowns = _equations(op, square(op, matrices) if op.name == "MatrixTriangularSolve" else matrices, -1, right)
    return matrices[:-2].broadcast(right[:-2]) + Shape.of(unknowns, right[-1])


@shape_fn("TridiagonalSolve", "TridiagonalMatMul")
def tridiagonal(op: OpView, *operands: Shape) -> Shape:
    return operands[-1].with_rank_at_least(2)
