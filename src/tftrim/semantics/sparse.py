"""Sparse tensors, each passed as indices, values and dense shape; and the set ops, which give them."""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape, add_up, bounds, exact_quotient, minimum, product
from tftrim.core.tensors import Bounds
from tftrim.ir import Fact
from tftrim.semantics.registry import bounds_fn, shape_fn
from tftrim.semantics.tracking import bounds_among
from tftrim.semantics.view import OpView


def sparse_tensor(count: Dim | None, dense: Shape) -> Sequence[Fact]:
    """The three parts of a sparse tensor with `count` entries."""
    sizes = Fact(Shape.of(dense.rank), content=dense.dims)
    return Fact(Shape.of(count, dense.rank)), Fact(Shape.of(count)), sizes


def _dense_shape(op: OpView, index: int) -> Shape:
    """Not every op refuses a negative size, so one that may be negative counts as unknown."""
    sizes = op.elements(index)
    return Shape(sizes and [size if size is not None and bounds(size)[0] >= 0 else None for size in sizes])


@shape_fn("SparseToDense")
def to_dense(op: OpView, indices: Shape, shape: Shape, values: Shape, default: Shape) -> Shape:
    return op.as_shape(1)


@bounds_fn("SparseToDense")
def dense_bounds(op: OpView) -> Bounds | None:
    return bounds_among(op, (2, 3))


@shape_fn("SparseTensorDenseAdd")
def add_dense(op: OpView, indices: Shape, values: Shape, shape: Shape, dense: Shape) -> Shape:
    return op.require_same(dense, _dense_shape(op, 2), "sparse and dense shapes")


@shape_fn("SparseTensorDenseMatMul", ranks=(2, 1, 1, 2))
def matmul_dense(op: OpView, indices: Shape, values: Shape, shape: Shape, dense: Shape) -> Shape:
    rows, inner = _dense_shape(op, 2).with_rank(2)[:: -1 if op.attr("adjoint_a") else 1]
    dense_inner, columns = dense[:: -1 if op.attr("adjoint_b") else 1]
    op.require_equal(inner, dense_inner, "contracted dimensions")
    return Shape.of(rows, columns)


@shape_fn("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseSoftmax", ranks=(2, 1))
def per_entry(op: OpView, indices: Shape, values: Shape, *operands: Shape) -> Shape:
    return values


@shape_fn("SparseReorder", ranks=(2, 1))
def reorder(op: OpView, indices: Shape, values: Shape, shape: Shape) -> Sequence[Shape]:
    return indices, values


@shape_fn("SparseReshape", ranks=(2, 1, 1))
def reshape(op: OpView, indices: Shape, shape: Shape, target: Shape) -> Sequence[Shape | Fact]:
    sizes, total = _dense_shape(op, 2).dims, _dense_shape(op, 1).size
    if sizes is not None and total is not None and sizes.count(None) == 1 and -1 in (op.elements(2) or ()):
        given = product([size for size in sizes if size is not None])
        solved = None if given == 0 else exact_quotient(total, given)
        sizes = tuple(solved if size is None else size for size in sizes)
    return Shape.of(indices[0], target[0]), Fact(target, content=sizes)


@shape_fn("SparseFillEmptyRows", ranks=(2, 1, 1))
def fill_empty_rows(op: OpView, indices: Shape, values: Shape, shape: Shape, default: Shape) -> Sequence[Shape]:
    count, rows = op.new_size(), _dense_shape(op, 2).with_rank_at_least(1)[0]
    return Shape.of(count, shape[0]), Shape.of(count), Shape.of(rows), indices[:1]


@bounds_fn("SparseFillEmptyRows", "SparseReorder", "SparseSlice")
def entry_bounds(op: OpView) -> list[Bounds | None]:
    return [None, bounds_among(op, (1, 3) if op.name == "SparseFillEmptyRows" else (1,))]


@shape_fn("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad", ranks=(1,))
def fill_empty_rows_gradient(op: OpView, positions: Shape, gradient: Shape) -> Sequence[Shape]:
    return positions, Shape.SCALAR


@shape_fn("SparseAdd", "SparseSparseMaximum", "SparseSparseMinimum")
def combine(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    return sparse_tensor(op.new_size(), _dense_shape(op, 2))[: op.output_count]


@shape_fn("SparseConcat")
def concat(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    counts = [inputs[index].with_rank(1)[0] for index in op.ports("values")]
    shapes, axis = [_dense_shape(op, index) for index in op.ports("shapes")], op.attr("concat_dim")
    return sparse_tensor(_total(counts), shapes[0].with_dim(axis, _total([shape[axis] for shape in shapes])))


def _total(sizes: Sequence[Dim | None]) -> Dim | None:
    known = [size for size in sizes if size is not None]
    return add_up(known) if len(known) == len(sizes) else None


@shape_fn("SparseSlice")
def sparse_slice(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    return sparse_tensor(op.new_size(), Shape.of_rank(_dense_shape(op, 2).rank))


@shape_fn("SparseSplit")
def split(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    dense = Shape.of_rank(_dense_shape(op, 3).rank)
    return by_part([sparse_tensor(op.new_size(piece), dense) for piece in range(op.attr("num_split"))])


def by_part(tensors: Sequence[Sequence[Fact]]) -> list[Fact]:
    """An op that gives several sparse tensors lists all indices first, then all values, then all shapes."""
    return [fact for part in zip(*tensors) for fact in part]


@shape_fn("SparseReduceSum", "SparseReduceMax")
def reduce_to_dense(op: OpView, *inputs: Shape) -> Shape:
    dense, axes = _dense_shape(op, 2), op.ints(3)
    if dense.rank is None or axes is None:
        return Shape.UNKNOWN
    reduced = {dense.axis(axis) for axis in axes}
    kept = [1 if axis in reduced else size for axis, size in enumerate(dense)]
    return Shape(size for axis, size in enumerate(kept) if op.attr("keep_dims") or axis not in reduced)


@shape_fn("SparseCross", "SparseCrossV2", "SparseCrossHashed")
def cross(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    """The first input, sparse if there is one, sets the batch size."""
    shapes, dense = op.ports("shapes"), op.ports("dense_inputs")
    first = _dense_shape(op, shapes[0]) if shapes else inputs[dense[0]] if dense else Shape.UNKNOWN
    rows, width = first.with_rank(2)[0], None if shapes else Shape([inputs[i].with_rank(2)[1] for i in dense]).size
    if rows is None or width is None:
        return sparse_tensor(op.new_size(), Shape.of(rows, op.new_size(1)))
    return sparse_tensor(rows * width, Shape.of(rows, width * minimum(rows, 1)))  # the longest of no rows is empty


@bounds_fn("SparseCross", "SparseCrossHashed")
def cross_bounds(op: OpView) -> list[Bounds | None]:
    buckets = op.attr("num_buckets") if op.name == "SparseCross" else op.constant_int(op.ports("num_buckets")[0])
    is_hashed = op.attr("hashed_output") is not False and buckets is not None and buckets >= 0
    return [None, op.positions(buckets or None, 1) if is_hashed else None]


@shape_fn("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def set_operation(op: OpView, first: Shape, *rest: Shape) -> Sequence[Fact]:
    groups = (_dense_shape(op, 2) if op.name.startswith("Sparse") else first).with_rank_at_least(2)[:-1]
    return sparse_tensor(op.new_size(), groups + Shape.of(op.new_size(1)))


@shape_fn("SetSize")
def set_size(op: OpView, *inputs: Shape) -> Shape:
    return _dense_shape(op, 2)[:-1]


@shape_fn("EditDistance")
def edit_distance(op: OpView, *inputs: Shape) -> Shape:
    return _dense_shape(op, 2)[:-1].relax(_dense_shape(op, 5)[:-1])


@shape_fn("SerializeSparse")
def serialize(op: OpView, *inputs: Shape) -> Shape:
    return Shape.of(3)


@shape_fn("SerializeManySparse")
def serialize_rows(op: OpView, *inputs: Shape) -> Shape:
    return Shape.of(_dense_shape(op, 2).with_rank_at_least(1)[0], 3)


@shape_fn("DeserializeSparse", "DeserializeManySparse", "SparseReduceSumSparse", "SparseReduceMaxSparse")
def any_sparse_tensor(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    count, rank = op.new_size(), op.new_size(1)
    return Shape.of(count, rank), Shape.of(count), Shape.of(rank)
