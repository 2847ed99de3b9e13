"""Quantized arithmetic and simulated quantization. None has a kernel, so that quantized weights stay small."""

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.semantics.axes import elementwise_axes
from tftrim.semantics.contractions import matmul_shape
from tftrim.semantics.convolution import convolution
from tftrim.semantics.image import resize
from tftrim.semantics.joining import legacy_concat_shape
from tftrim.semantics.normalization import bias_add
from tftrim.semantics.pooling import pool
from tftrim.semantics.registry import axes_fn, shape_fn
from tftrim.semantics.reshaping import reshape_shape
from tftrim.semantics.view import OpView


def _with_range(result: Shape) -> Sequence[Shape]:
    """A quantized result comes with the numbers that its lowest and highest values stand for."""
    return [result, Shape.SCALAR, Shape.SCALAR]


@shape_fn("Dequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
@shape_fn("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
@shape_fn("FakeQuantWithMinMaxArgsGradient")
def float_result(op: OpView, value: Shape, *limits: Shape) -> Shape:
    return value


axes_fn("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars")(elementwise_axes)


@shape_fn("FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient", "QuantizeAndDequantizeV4Grad")
def simulated_gradient(op: OpView, gradient: Shape, value: Shape, low: Shape, high: Shape) -> Sequence[Shape]:
    return [value, low, high] if op.name != "QuantizeAndDequantizeV4Grad" else [value, Shape.UNKNOWN, Shape.UNKNOWN]


@shape_fn("QuantizeV2")
def quantize(op: OpView, value: Shape, low: Shape, high: Shape) -> Sequence[Shape]:
    return _with_range(value) if op.attr("axis") == -1 else [value, low, high]


@shape_fn("QuantizeDownAndShrinkRange", "Requantize", "QuantizedRelu", "QuantizedRelu6")
@shape_fn("QuantizedBatchNormWithGlobalNormalization", "QuantizedInstanceNorm", ranks=(4,))
def quantized_elementwise(op: OpView, value: Shape, *others: Shape) -> Sequence[Shape]:
    return _with_range(value)


@shape_fn("RequantizationRange")
def requantization_range(op: OpView, *inputs: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("QuantizedAdd", "QuantizedMul")
def quantized_arithmetic(op: OpView, a: Shape, b: Shape, *limits: Shape) -> Sequence[Shape]:
    return _with_range(a.broadcast(b))


@shape_fn("QuantizedBiasAdd", ranks=(None, 1))
def quantized_bias_add(op: OpView, value: Shape, bias: Shape, *limits: Shape) -> Sequence[Shape]:
    return _with_range(bias_add(op, value, bias))


@shape_fn("QuantizedMatMul", ranks=(2, 2))
def quantized_matmul(op: OpView, a: Shape, b: Shape, *limits: Shape) -> Sequence[Shape]:
    return _with_range(matmul_shape(op, a, b))


@shape_fn("QuantizedConv2D", ranks=(4, 4))
def quantized_convolution(op: OpView, image: Shape, weights: Shape, *limits: Shape) -> Sequence[Shape]:
    return _with_range(convolution(op, image, weights))


@shape_fn("QuantizedAvgPool", "QuantizedMaxPool")
def quantized_pool(op: OpView, image: Shape, *limits: Shape) -> Sequence[Shape]:
    return _with_range(pool(op, image))


@shape_fn("QuantizedResizeBilinear", ranks=(4, 1))
def quantized_resize(op: OpView, images: Shape, *others: Shape) -> Sequence[Shape]:
    return _with_range(resize(op, images))


@shape_fn("QuantizedReshape")
def quantized_reshape(op: OpView, value: Shape, target: Shape, *limits: Shape) -> Sequence[Shape]:
    return _with_range(reshape_shape(op, value, target))


@shape_fn("QuantizedConcat")
def quantized_concat(op: OpView, axis: Shape, *inputs: Shape) -> Sequence[Shape]:
    return _with_range(legacy_concat_shape(op, axis, *inputs[: op.attr("N")]))
