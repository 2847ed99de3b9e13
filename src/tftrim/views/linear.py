"""Convolutions and matrix products by constant weights, and those weights after scaling."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tftrim.analysis.twin_weights import is_shared_only_by_twins
from tftrim.core.tensors import Array, ComputedTensor, DType, Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.semantics.contractions import ELLIPSIS, parse_equation
from tftrim.views.affine import as_vector, channel_axis_of
from tftrim.views.moves import along, varying_axes

_CONVOLUTION_AXES = {
    "Conv2D": ((-2,), (-1,)),
    "Conv3D": ((-2,), (-1,)),
    "DepthwiseConv2dNative": ((-2,), (-2, -1)),
    "Conv2DBackpropInput": ((-1,), (-2,)),
    "Conv3DBackpropInputV2": ((-1,), (-2,)),
}
"""The axes of the filter that stand for the input channels, and those for the output channels."""

FORWARD_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")
CONVOLUTIONS = tuple(_CONVOLUTION_AXES)
PRODUCTS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum")

_MAGNITUDES = {
    dtypes.float16: (2.0**-10, 2.0**15),
    dtypes.bfloat16: (2.0**-100, 2.0**127),
    dtypes.float32: (2.0**-100, 2.0**127),
    dtypes.float64: (2.0**-900, 2.0**1023),
}
"""Where a tensor's largest weight must lie for none to overflow, and for those that matter to keep all bits."""

_MAX_COPIED_BYTES = 1 << 17
"""Weights that are shared, or stored as one repeated value, are copied to be changed. Larger ones are left alone."""

AxisMap = Mapping[int, tuple[int, ...]]
"""For an axis of a value, the axes of the weights that run along with it. All are counted from the last."""


class Linear(NamedTuple):
    """A node whose result is linear in one value and in constant weights."""

    node: Node
    data_port: int
    weights_port: int
    weights: Tensor
    input_axes: AxisMap
    output_axes: AxisMap

    def spread(self, array: Array, axes: AxisMap) -> Array | None:
        """A scale or shift of the input or the output, laid out to broadcast against the weights."""
        shape, targets = self.weights.shape, list[int]()
        for axis in varying_axes(array):
            if axis not in axes or array.shape[axis] != math.prod(shape[each] for each in axes[axis]):
                return None
            targets += axes[axis]
        in_front = array.reshape([shape[each] for each in targets] + [1] * (len(shape) - len(targets)))
        return np.moveaxis(in_front, range(len(targets)), targets)

    def scaled(self, scale: Array, axes: AxisMap) -> Tensor | None:
        """The weights that take over a scale of the input or the output, if they can hold it."""
        factor = self.spread(scale, axes)
        if factor is None or not is_cheap_to_change(self.node.inputs[self.weights_port]):
            return None
        weights = ScaledTensor(self.weights, factor)
        return weights if holds(weights.dtype, weights.bound) else None

    def response(self, shift: Array) -> Array | None:
        """What a shift of the input adds to the output, if that is the same at every position."""
        factor = self.spread(shift, self.input_axes)
        if factor is None or not self.has_uniform_response:
            return None
        ((axis, kept),), shape = self.output_axes.items(), self.weights.shape
        labels = list(range(len(shape)))
        operands: Any = (self.weights.array(), labels, np.broadcast_to(factor, shape), labels)
        return along(np.einsum(*operands, [labels[each] for each in kept], dtype=np.float64, casting="unsafe"), axis)

    @property
    def has_uniform_response(self) -> bool:
        """Whether each output sums all weights of its channel, each times an element of the input."""
        if self.node.op in FORWARD_CONVOLUTIONS:
            padding = self.node.attr("padding")
            return padding == "VALID" or (padding == "SAME" and math.prod(self.weights.shape[:-2]) == 1)
        return self.node.op in PRODUCTS and self.node.op != "Einsum" and len(self.weights.shape) == 2

    def rebuilt(self, patch: Patch, *, data: Value | None = None, weights: Tensor | None = None) -> Value:
        inputs = list(self.node.inputs)
        if data is not None:
            inputs[self.data_port] = data
        if weights is not None:
            inputs[self.weights_port] = patch.const(weights)
        return patch.like(self.node, *inputs)

    def bias(self, shift: Array) -> Array | None:
        """The vector with which a BiasAdd would shift the output."""
        axis, shape = channel_axis_of(self.node), self.node.output.shape
        count = shape[axis] if axis is not None and (shape.rank or 0) >= 2 else None
        return as_vector(shift, axis, count) if axis is not None and isinstance(count, int) else None

    def shifted(self, patch: Patch, output: Value, shift: Array) -> Value:
        """By BiasAdd where possible, since TensorFlow fuses that with the op before it and the activation after it."""
        bias = self.bias(shift)
        if bias is None:
            return patch.op("AddV2", output, shift)
        layout = {} if channel_axis_of(self.node) == -1 else {"data_format": "NCHW"}
        return patch.op("BiasAdd", output, bias, **layout)


def linear_of(node: Node) -> Linear | None:
    if node.op in CONVOLUTIONS:
        weights, axis = node.inputs[1].tensor, channel_axis_of(node)
        if weights is None or axis is None or len(weights.shape) != node.output.shape.rank:
            return None
        inputs, outputs = _CONVOLUTION_AXES[node.op]
        linear = Linear(node, 0 if node.op in FORWARD_CONVOLUTIONS else 2, 1, weights, {axis: inputs}, {axis: outputs})
    elif node.op in PRODUCTS and len(node.inputs) == 2:
        port = 1 if node.inputs[1].tensor is not None else 0
        weights = node.inputs[port].tensor
        axes = None if weights is None else _product_axes(node, port, len(weights.shape))
        if weights is None or axes is None:
            return None
        linear = Linear(node, 1 - port, port, weights, *axes)
    else:
        return None
    is_usable = weights.dtype in _MAGNITUDES and weights.dtype is node.output.dtype and weights.size > 0
    return linear if is_usable and node.inputs[linear.data_port].dtype is weights.dtype else None


def _product_axes(node: Node, weights_port: int, weights_rank: int) -> tuple[AxisMap, AxisMap] | None:
    equation = parse_equation(node.attr("equation") or _matmul_equation(node))
    if equation is None or len(equation.inputs) != 2 or any(len(set(term)) < len(term) for term in equation.inputs):
        return None
    weights = _trailing_axes(equation.inputs[weights_port])
    if len(weights) > weights_rank:
        return None
    inputs, outputs = (
        {axis: (weights[label],) for label, axis in _trailing_axes(term).items() if label in weights}
        for term in (equation.inputs[1 - weights_port], equation.output)
    )
    return inputs, outputs


def _matmul_equation(node: Node) -> str:
    left = "ki" if node.attr("transpose_a") or node.attr("adj_x") else "ik"
    right = "jk" if node.attr("transpose_b") or node.attr("adj_y") else "kj"
    return f"...{left},...{right}->...ij"


def _trailing_axes(term: str) -> dict[str, int]:
    labels = term.rpartition(ELLIPSIS)[2]
    return {label: axis for axis, label in enumerate(labels, -len(labels))}


def holds(dtype: DType, peak: float) -> bool:
    """Whether weights whose largest magnitude is `peak` suit the type. NaN does not."""
    low, high = _MAGNITUDES[dtype]
    return peak == 0 or low <= peak <= high


def is_finite_as(dtype: DType, array: Array) -> bool:
    return magnitude(array) <= _MAGNITUDES[dtype][1]


def is_cheap_to_change(weights: Value) -> bool:
    assert weights.tensor is not None
    size, stored = weights.tensor.nbytes, weights.tensor.stored_bytes
    return size <= _MAX_COPIED_BYTES or (size - stored <= _MAX_COPIED_BYTES and is_shared_only_by_twins(weights))


def magnitude(array: Array) -> float:
    return float(np.abs(array).max())


def peak_of(weights: Tensor) -> float:
    """At least the largest magnitude among the weights, or NaN. Scaled weights are not read again."""
    if isinstance(weights, TransposedTensor):
        return peak_of(weights.original)
    return weights.bound if isinstance(weights, ScaledTensor) else measured_peak(weights)


def measured_peak(weights: Tensor) -> float:
    """The largest magnitude among the weights, or NaN."""
    with np.errstate(invalid="ignore"):
        return float(np.max([magnitude(np.frombuffer(chunk, weights.dtype.numpy)) for chunk in weights.chunks()]))


class TransposedTensor(ComputedTensor):
    def __init__(self, matrix: Tensor) -> None:
        self.original: Tensor = matrix
        super().__init__(matrix.dtype, matrix.shape[::-1], lambda array: array.T.copy(), (matrix,), "turn")


class ScaledTensor(ComputedTensor):
    """Weights times a factor. Scaling them again changes the factor, so they are read and rounded no more often."""

    def __init__(self, weights: Tensor, factor: Array) -> None:
        self.bound: float = peak_of(weights) * magnitude(factor)
        if isinstance(weights, ScaledTensor) and _is_within(weights.factor, factor):
            factor, weights = weights.factor * factor, weights.original
        self.original: Tensor = weights
        self.factor: Array = factor
        super().__init__(weights.dtype, weights.shape, self._multiply, (weights,), (factor.shape, factor.tobytes()))

    def _multiply(self, weights: Array) -> Array:
        """NumPy widens and narrows in small buffers, so the product is rounded once and no wide copy is made."""
        product: Array = np.multiply(weights, self.factor, out=np.empty(self.shape, weights.dtype), casting="unsafe")
        return product


def _is_within(a: Array, b: Array) -> bool:
    """Whether one broadcasts to the other, so that their product is no larger than they are."""
    return np.broadcast_shapes(a.shape, b.shape) in (a.shape, b.shape)
