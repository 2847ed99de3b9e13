"""Store large weights in fewer bits, with ops that widen them again. This changes the answers, so it is no rule."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tftrim.core.errors import InputError
from tftrim.core.tensors import Array, ComputedTensor, Tensor, as_tensor, dtypes
from tftrim.ir import Graph, Module, Node, Value
from tftrim.rewrite import Journal
from tftrim.transforms.simplify.constants import MIN_COMPRESSED_ELEMENTS
from tftrim.views.linear import holds, peak_of

Storage = Callable[[Graph, Node, Tensor], bool]
"""Rewrites a Const and gives True, unless the narrow type cannot hold its tensor."""

_INT8_PEAK = 127
_MIN_WEIGHTS_PER_SCALE = 8
"""With fewer, the scales would take up much of what the weights save."""


def find_storage(name: str) -> Storage:
    storages = {"float16": _store_as_float16, "int8": _store_as_int8}
    if name not in storages:
        raise InputError(f"weights must be {' or '.join(storages)}, not {name!r}")
    return storages[name]


def compress_weights(module: Module, store: Storage, journal: Journal) -> int:
    """Gives the number of tensors changed. Run it after the rules, which fold only into constant weights."""
    library, before = module.library, journal.total
    bodies = library.reachable(module.graph.nodes)
    writable = [body for reference, body in bodies.items() if not library.functions[reference.name].is_polymorphic]
    for graph in (module.graph, *writable):
        for node in graph:
            if (tensor := _weights_of(node)) is not None and not journal.is_full and store(graph, node, tensor):
                journal.record("compress-weights", node)
    return journal.total - before


def add_part(graph: Graph, const: Node, name: str, tensor: Tensor) -> Value:
    """A new constant from which `const` is to be computed. Its control edges put it in the same loop or branch."""
    part = graph.add(graph.make_const(f"{const.name}{name}", tensor, const.device))
    graph.add_controls(part, const.controls)
    return part.output


def _weights_of(node: Node) -> Tensor | None:
    """Vectors, such as biases and variances, are a small share of a file and suffer most from rounding."""
    tensor = node.tensor
    if tensor is None or node.is_pinned or not node.operator.is_understood or not tensor.is_readable:
        return None
    if tensor.dtype not in (dtypes.float32, dtypes.float64) or len(tensor.shape) < 2:
        return None
    is_large = tensor.stored_bytes >= MIN_COMPRESSED_ELEMENTS * tensor.dtype.itemsize
    return tensor if is_large and tensor.uniform is None and not _holds_scales(node) else None


def _holds_scales(const: Node) -> bool:
    """Whether it multiplies weights that an earlier run stored as int8."""
    factors = [value.node for user in const.output.consumers if user.op == "Mul" for value in user.inputs]
    return any(factor.op == "Cast" and factor.attr("SrcT") is dtypes.int8 for factor in factors)


def _store_as_float16(graph: Graph, node: Node, tensor: Tensor) -> bool:
    if not holds(dtypes.float16, peak_of(tensor)):
        return False
    narrow = ComputedTensor(dtypes.float16, tensor.shape, np.asarray, (tensor,), "narrow")
    graph.recast(node, "Cast", [add_part(graph, node, "/float16", narrow)], DstT=tensor.dtype)
    graph.set_controls(node, ())
    return True


def _store_as_int8(graph: Graph, node: Node, tensor: Tensor) -> bool:
    scales = _scales(tensor.array(), _channel_axes(node, len(tensor.shape)))
    if not np.isfinite(scales).all():
        return False
    factor = as_tensor(scales, tensor.dtype)
    narrow = ComputedTensor(dtypes.int8, tensor.shape, _quantize, (tensor, factor), "quantize")
    stored = add_part(graph, node, "/int8", narrow)
    wide = graph.add(graph.make(f"{node.name}/Cast", "Cast", [stored], node.device, DstT=tensor.dtype))
    graph.recast(node, "Mul", [wide.output, add_part(graph, node, "/scales", factor)])
    graph.set_controls(node, ())
    return True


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


def _scales(weights: Array, channel_axes: tuple[int, ...]) -> Array:
    """The value of one int8 step in each channel. It is never so small that a processor would flush it to zero."""
    others = tuple(axis for axis in range(weights.ndim) if axis not in channel_axes)
    peaks = np.maximum(weights.max(others, keepdims=True), -weights.min(others, keepdims=True))
    if weights.size < _MIN_WEIGHTS_PER_SCALE * peaks.size:
        peaks = peaks.max()
    return np.asarray(np.maximum(peaks / _INT8_PEAK, np.finfo(weights.dtype).tiny), weights.dtype)


def _quantize(weights: Array, scales: Array) -> Array:
    steps: Array = weights / scales
    np.rint(steps, out=steps)
    return steps
