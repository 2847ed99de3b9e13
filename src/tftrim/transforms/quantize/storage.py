"""Store large weights in fewer bits, with ops that widen them again. This changes the answers."""

from __future__ import annotations

import numpy as np

from tftrim.core.errors import InputError
from tftrim.core.tensors import Array, ComputedTensor, DType, Tensor, as_tensor, dtypes
from tftrim.ir import Graph, Node, Value
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import Target
from tftrim.transforms.simplify.constants import MIN_COMPRESSED_ELEMENTS
from tftrim.views.linear import holds, peak_of
from tftrim.views.stored_weights import weight_of

_INT8_PEAK = 127
_MIN_WEIGHTS_PER_SCALE = 8
"""With fewer, the scales would take up much of what the weights save."""
_MAX_INPUT_SPREAD = 4
"""Input channels whose weights differ in size by more than this factor get scales of their own."""
_BALANCING_ROUNDS = 3


def narrow_type(name: str | None) -> DType | None:
    types = {"float16": dtypes.float16, "int8": dtypes.int8}
    if name is not None and name not in types:
        raise InputError(f"weights must be {' or '.join(types)}, not {name!r}")
    return None if name is None else types[name]


def asks_for_fewer_bits(target: Target) -> bool:
    return target.weights is not None


@graph_pass(Stage.FIT, when=asks_for_fewer_bits, required=True)
def compress_weights(scope: Scope) -> None:
    """With --weights, store large weights as float16 or int8."""
    narrow, count = scope.job.target.weights, 0
    for graph in scope.library.writable_graphs(scope.graph):
        for node in graph:
            tensor = _weights_of(node)
            if tensor is None:
                continue
            parts = _as_int8(node, tensor) if narrow is dtypes.int8 else _as_float16(tensor)
            if parts and scope.record(node, node):
                _widen(graph, node, *parts)
                count += 1
    effect = "the answers will change; --verify shows by how much" if count else "none was large and in range"
    scope.job.journal.say(f"stored {count} weight tensor(s) as {narrow}: {effect}")


def add_part(graph: Graph, const: Node, name: str, tensor: Tensor) -> Value:
    """A new constant from which `const` is to be computed. Its control edges put it in the same loop or branch."""
    part = graph.add(graph.make_const(f"{const.name}{name}", tensor, const.device))
    graph.add_controls(part, const.controls)
    return part.output


def _weights_of(node: Node) -> Tensor | None:
    """Vectors, such as biases, variances and scales, are a small share of a file and suffer most from rounding."""
    tensor = node.tensor
    if tensor is None or node.is_pinned or not node.operator.is_understood or not tensor.is_readable:
        return None
    if tensor.dtype not in (dtypes.float32, dtypes.float64) or tensor.size in (1, *tensor.shape):
        return None
    is_large = tensor.stored_bytes >= MIN_COMPRESSED_ELEMENTS * tensor.dtype.itemsize
    return tensor if is_large and tensor.uniform is None and not any(map(weight_of, node.output.consumers)) else None


def _widen(graph: Graph, node: Node, stored: Tensor, *scales: Tensor) -> None:
    """Let the Const become the last of a Cast and a Mul for each of the scales."""
    op, attrs = "Cast", {"DstT": node.output.dtype}
    inputs = [add_part(graph, node, f"/{stored.dtype}", stored)]
    for factor in scales:
        before = graph.add(graph.make(f"{node.name}/{op}", op, inputs, node.device, **attrs))
        op, attrs, inputs = "Mul", {}, [before.output, add_part(graph, node, "/scales", factor)]
    graph.recast(node, op, inputs, **attrs)
    graph.set_controls(node, ())


def _as_float16(tensor: Tensor) -> list[Tensor] | None:
    if not holds(dtypes.float16, peak_of(tensor)):
        return None
    return [ComputedTensor(dtypes.float16, tensor.shape, np.asarray, (tensor,), "narrow")]


def _as_int8(node: Node, tensor: Tensor) -> list[Tensor] | None:
    """The steps, then their scales."""
    sizes, axes = np.abs(tensor.array()), _channel_axes(node, len(tensor.shape))
    with np.errstate(all="ignore"):
        arrays = input_scales(sizes, axes)
        for array in arrays:
            sizes /= array
        arrays.insert(0, _output_scales(sizes, axes))
    if not np.isfinite(arrays[0]).all():
        return None
    scales = [as_tensor(array, tensor.dtype) for array in arrays]
    return [ComputedTensor(dtypes.int8, tensor.shape, rounded_steps, (tensor, *scales), "quantize"), *scales]


def _channel_axes(const: Node, rank: int) -> tuple[int, ...]:
    """The axes of the weights that stand for the output channels of their layer, or for the rows of an embedding."""
    for user, index in const.output.uses:
        if user.op in ("Gather", "GatherV2") or user.op.startswith("SparseSegment"):
            return (0,)
        if user.op == "DepthwiseConv2dNative":
            return (rank - 2, rank - 1)
        if user.op.startswith(("MatMul", "BatchMatMul")):
            is_transposed = any(map(user.attr, ("transpose_b", "adj_y") if index else ("transpose_a", "adj_x")))
            return (rank - 1 if is_transposed != bool(index) else rank - 2,)
        if "BackpropInput" in user.op:
            return (rank - 2,)
    return (rank - 1,)


def _output_scales(sizes: Array, channel_axes: tuple[int, ...]) -> Array:
    """The value of one int8 step in each channel. It is never so small that a processor would flush it to zero."""
    peaks = sizes.max(tuple(axis for axis in range(sizes.ndim) if axis not in channel_axes), keepdims=True)
    if sizes.size < _MIN_WEIGHTS_PER_SCALE * peaks.size:
        peaks = peaks.max()
    return np.asarray(np.maximum(peaks / _INT8_PEAK, np.finfo(sizes.dtype).tiny), sizes.dtype)


def input_scales(sizes: Array, channel_axes: tuple[int, ...]) -> list[Array]:
    """A normalization that was folded into the weights gives each input channel a size of its own, and the small
    ones would round to zero. Balancing rows and columns in turn tells those sizes from the output channels'.
    """
    others = [axis for axis in range(sizes.ndim) if axis not in channel_axes]
    if len(channel_axes) > 1 or sizes.size < _MIN_WEIGHTS_PER_SCALE * sizes.shape[others[-1]]:
        return []
    matrix = np.moveaxis(sizes, (others[-1], *channel_axes), (0, 1))
    matrix = matrix.max(tuple(range(2, sizes.ndim))) if sizes.ndim > 2 else matrix
    columns = np.ones(matrix.shape[1], sizes.dtype)
    for _ in range(_BALANCING_ROUNDS):
        columns = _reciprocal(_reciprocal(matrix @ columns) @ matrix)
    peaks = (matrix * columns).max(1)
    peaks = np.where(peaks > 0, peaks / peaks.max(), 1)
    if not np.finfo(sizes.dtype).tiny < peaks.min() < 1 / _MAX_INPUT_SPREAD:
        return []
    return [peaks.reshape([-1 if axis == others[-1] else 1 for axis in range(sizes.ndim)])]


def _reciprocal(sums: Array) -> Array:
    return np.where(sums > 0, 1 / sums, 0)


def rounded_steps(weights: Array, first: Array, *others: Array) -> Array:
    steps: Array = weights / first
    for scales in others:
        steps /= scales
    np.rint(steps, out=steps)
    return steps
