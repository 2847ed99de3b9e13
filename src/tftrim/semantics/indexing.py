"""The ops that read or write at computed indices."""

from typing import Any

import numpy as np

from tftrim.core.dims import Shape, ShapeError
from tftrim.core.tensors import Array
from tftrim.ir import Effect
from tftrim.semantics.axes import Axes, rank_of
from tftrim.semantics.reductions import depends_on_order
from tftrim.semantics.registry import axes_fn, kernel, shape_fn
from tftrim.semantics.tracking import movement
from tftrim.semantics.view import OpView

_SCATTER_UFUNCS: dict[str, np.ufunc] = {
    "TensorScatterAdd": np.add,
    "TensorScatterSub": np.subtract,
    "TensorScatterMax": np.maximum,
    "TensorScatterMin": np.minimum,
}


def in_range(indices: Array, sizes: Any) -> bool:
    """NumPy would count a negative index from the end, where TensorFlow fails."""
    return bool(((indices >= 0) & (indices < np.asarray(sizes, np.int64))).all())


def gathered(op: OpView, params: Shape, indices: Shape, axis: int | None, batch_dims: int) -> Shape:
    params = params.with_rank_at_least(1)
    if params.rank is None or indices.rank is None:
        return Shape.UNKNOWN
    batch_dims += indices.rank if batch_dims < 0 else 0
    if axis is None and params.rank > batch_dims + 1:
        return Shape.of_rank(params.rank - 1 + indices.rank - batch_dims)
    axis = params.axis(-1 if axis is None else axis)
    if not 0 <= batch_dims <= min(axis, indices.rank):
        raise ShapeError(f"cannot gather on axis {axis} of {params} at indices {indices} with {batch_dims} batch axes")
    batch = op.require_same(params[:batch_dims], indices[:batch_dims], "the batch shapes of params and indices")
    return batch + params[batch_dims:axis] + indices[batch_dims:] + params[axis + 1 :]


@shape_fn("Gather", "GatherV2")
def gather_shape(op: OpView, params: Shape, indices: Shape, *axis: Shape) -> Shape:
    return gathered(op, params, indices, op.constant_int(2) if axis else 0, op.attr("batch_dims") or 0)


@axes_fn("Gather", "GatherV2")
def gather_axes(op: OpView, output: Shape, params: Shape, indices: Shape, *arguments: Shape) -> Axes | None:
    given, batch = op.constant_int(2) if arguments else 0, op.attr("batch_dims") or 0
    if given is None or batch < 0:
        return None
    axis = params.axis(given)
    end = axis + rank_of(indices) - batch
    runs = (*range(axis), None, *range(end, rank_of(output))), (*range(batch), *range(axis, end))
    return Axes((*runs, *[None] * len(arguments)))


@movement("Gather", "GatherV2", gaps=(0,))  # what a GPU gives for an index out of range
def gather(op: OpView, params: Array, indices: Array, *given_axis: Array) -> Any:
    axis = given_axis[0].item() % params.ndim if given_axis else 0
    if op.attr("batch_dims") or not in_range(indices, params.shape[axis]):
        return None
    return params.take(indices, axis)


@shape_fn("GatherNd")
def gather_nd_shape(op: OpView, params: Shape, indices: Shape) -> Shape:
    depth = indices.with_rank_at_least(1)[-1]
    if not isinstance(depth, int):
        return Shape.UNKNOWN
    if params.rank is not None and depth > params.rank:
        raise ShapeError(f"indices of shape {indices} address more axes than shape {params} has")
    return indices[:-1] + params[depth:]


def _coordinates(indices: Array, shape: tuple[int, ...]) -> tuple[Array, ...] | None:
    """The index that NumPy needs for `indices`, whose last axis lists the coordinates of one slice."""
    if indices.size == 0 or indices.ndim == 0 or not in_range(indices, shape[: indices.shape[-1]]):
        return None
    return tuple(np.moveaxis(indices, -1, 0))


@movement("GatherNd", gaps=(0,))
def gather_nd(op: OpView, params: Array, indices: Array) -> Any:
    coordinates = _coordinates(indices, params.shape)
    return None if coordinates is None else params[coordinates]


@shape_fn(*_SCATTER_UFUNCS, "TensorScatterUpdate", "ScatterNdNonAliasingAdd", "TensorStridedSliceUpdate")
@shape_fn("XlaDynamicUpdateSlice")
@shape_fn("InplaceUpdate", "InplaceAdd", "InplaceSub", effect=Effect.WRITE)
def updated_shape(op: OpView, tensor: Shape, *update: Shape) -> Shape:
    return tensor


@shape_fn("ScatterNd", ranks=(None, None, 1))
def scatter_nd_shape(op: OpView, indices: Shape, updates: Shape, shape: Shape) -> Shape:
    return op.as_shape(2)


def _scatter_index(tensor: Array, indices: Array, updates: Array) -> tuple[Array, ...] | None:
    fits = indices.ndim >= 2 and updates.shape == indices.shape[:-1] + tensor.shape[indices.shape[-1] :]
    return _coordinates(indices, tensor.shape) if fits else None


@movement("TensorScatterUpdate", data=slice(0, None, 2))
def scatter_update(op: OpView, tensor: Array, indices: Array, updates: Array) -> Array | None:
    """Which of two updates of one place wins is not defined."""
    index = _scatter_index(tensor, indices, updates)
    if index is None or len(np.unique(indices.reshape(-1, indices.shape[-1]), axis=0)) < index[0].size:
        return None
    result = tensor.copy()
    result[index] = updates
    return result


@kernel(*_SCATTER_UFUNCS)
def scatter_combine(op: OpView, tensor: Array, indices: Array, updates: Array) -> Array | None:
    index, dtype = _scatter_index(tensor, indices, updates), op.output_dtype()
    if (
        index is None
        or tensor.dtype.kind in "bO"
        or depends_on_order(updates, dtype)
        or depends_on_order(tensor, dtype)
    ):
        return None
    result = tensor.copy()
    _SCATTER_UFUNCS.get(op.name, np.add).at(result, index, updates)
    return result


@kernel("ScatterNd")
def scatter_nd(op: OpView, indices: Array, updates: Array, shape: Array) -> Array | None:
    return scatter_combine(op, np.zeros(shape.tolist(), updates.dtype), indices, updates)


@shape_fn("DynamicPartition")
def partition_shape(op: OpView, data: Shape, partitions: Shape) -> Shape | list[Shape]:
    if partitions.rank is None:
        return Shape.UNKNOWN
    op.require_same(data[: partitions.rank], partitions, "the leading sizes of the data and the partitions")
    row, chosen = data[partitions.rank :], op.ints(1)
    if chosen is not None:
        return [Shape.of(chosen.count(port)) + row for port in range(op.output_count)]
    return [Shape.of(op.new_size(port, partitions.size)) + row for port in range(op.output_count)]


@movement("DynamicPartition")
def partition(op: OpView, data: Array, partitions: Array) -> list[Array] | None:
    if not in_range(partitions, op.output_count):
        return None
    return [data[partitions == port] for port in range(op.output_count)]


@shape_fn("DynamicStitch", "ParallelDynamicStitch")
def stitch_shape(op: OpView, *inputs: Shape) -> Shape:
    count = len(inputs) // 2
    row = Shape.UNKNOWN
    for indices, data in zip(inputs[:count], inputs[count:]):
        if indices.rank is not None:
            op.require_same(data[: indices.rank], indices, "the leading sizes of the data and the indices")
            row = op.require_same(row, data[indices.rank :], "the shapes of the stitched rows")
    constants = [array for index in range(count) if (array := op.const(index)) is not None]
    if len(constants) < count:
        return Shape.of(None) + row
    return Shape.of(max(int(array.max(initial=-1)) for array in constants) + 1) + row


@movement("DynamicStitch", data="data", gaps=None)
def stitch(op: OpView, *inputs: Array) -> Array | None:
    """Later rows win. A row that no index names is undefined."""
    count = len(inputs) // 2
    places = np.concatenate([indices.reshape(-1) for indices in inputs[:count]]).tolist()
    row = inputs[count].shape[inputs[0].ndim :]
    rows = np.concatenate([data.reshape(indices.size, *row) for indices, data in zip(inputs, inputs[count:])])
    last = {place: position for position, place in enumerate(places)}
    return rows[[last[place] for place in range(len(last))]] if last.keys() == set(range(len(last))) else None
