"""The ops that the importer lists, and the uses of them that it refuses or misreads."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.targets.limits import Limits
from tftrim.targets.opencv.wiring import SKIPPED_OPS, is_constant, source, users

ADD_OPS = ("Add", "AddV2", "BiasAdd")
ARITHMETIC_OPS = (*ADD_OPS, "Sub", "Mul", "RealDiv")
CONVOLUTION_OPS = ("Conv2D", "DepthwiseConv2dNative", "Conv3D")
POOLING_OPS = ("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")
RESIZE_OPS = ("ResizeNearestNeighbor", "ResizeBilinear")
LAYER_OPS = frozenset({*CONVOLUTION_OPS, *POOLING_OPS, *RESIZE_OPS, "Conv2DBackpropInput", "MatMul"})
REDUCTION_OPS = ("Mean", "Sum", "Max")

OPS = frozenset(
    {
        *(*SKIPPED_OPS, *LAYER_OPS, *ARITHMETIC_OPS, *REDUCTION_OPS, "Const", "Dequantize", "Placeholder", "NoOp"),
        *("AddN", "FusedBatchNorm", "FusedBatchNormV3", "LRN", "Softmax", "Pad", "MirrorPad", "ClipByValue"),
        *("Reshape", "Squeeze", "ExpandDims", "Transpose", "Concat", "ConcatV2", "Split", "Slice", "StridedSlice"),
        *("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign", "Sigmoid", "Tanh", "Erf"),
        *("Abs", "Sign", "Square", "Sqrt", "Reciprocal", "Exp", "Log", "Ceil", "Floor", "Round"),
        *("Sin", "Cos", "Tan", "Sinh", "Cosh", "Atan", "Asinh"),
    }
)
DOUBTFUL_OPS = frozenset({"ArgMax", "ArgMin", "BlockLSTM", "CropAndResize", "FusedResizeAndPadConv2D", "MaxPoolGrad"})
"""It lists these too, but reads only some of their uses rightly."""

UNDEFAULTED_ATTRS = frozenset(
    {"data_format", "end_mask", "is_training", "epsilon", "alpha", "beta", "bias", "depth_radius", "squeeze_dims"}
)
"""It does not know TensorFlow's defaults for these."""

_DATA_PORTS = {
    "Split": slice(1, None),
    "Concat": slice(1, None),
    "ConcatV2": slice(-1),
    "Conv2DBackpropInput": slice(2, 3),
}

LONE_SHIFT = "of a vector, for a batch above 1, that does not follow a layer"

LIMITS = Limits()
AVOIDABLE_LIMITS = Limits()
"""Lowering always finds another spelling for these, so a rewrite may bring them in."""


def data_inputs(node: Node) -> list[Value]:
    """The others must be constants."""
    return node.inputs if node.op in (*ARITHMETIC_OPS, "AddN") else node.inputs[_DATA_PORTS.get(node.op, slice(1))]


def constant_operand(node: Node) -> Value | None:
    return next(filter(is_constant, node.inputs), None)


def is_vector(constant: Value | None) -> bool:
    """Whether it varies along the last axis only."""
    return constant is not None and bool(constant.shape.rank) and constant.shape.size == constant.shape[-1] != 1


def absorbed_add(node: Node) -> Node | None:
    """The addition that the importer takes for the node's bias, whether or not it is one."""
    if node.op == "Mul" or node.op == "RealDiv":
        ops = ["Add", "AddV2"] if is_vector(constant_operand(node)) else []
    else:
        ops = (
            [*ADD_OPS] if node.op == "MatMul" else ["BiasAdd"] * (node.op in (*CONVOLUTION_OPS, "Conv2DBackpropInput"))
        )
    return next((user for user in users(node) if user.op in ops), None) if ops else None


@LIMITS.add("of tensors other than float32 of a known rank", *OPS - {*SKIPPED_OPS, "Const", "Dequantize", "NoOp"})
def _has_other_tensors(node: Node, *inputs: Value) -> bool:
    return node.output.dtype is not dtypes.float32 or not node.output.shape.rank


@LIMITS.add("with computed or 64-bit parameters", *OPS - {*SKIPPED_OPS, "Dequantize"})
def _has_computed_parameters(node: Node, *inputs: Value) -> bool:
    data = data_inputs(node)
    parameters = [value for value in inputs if value not in data] + [*inputs[1:]] * (node.op == "MatMul")
    return any(not is_constant(value) or value.dtype is dtypes.int64 for value in parameters)


@LIMITS.add("of constants", *OPS - {*SKIPPED_OPS, "Const", "Dequantize", "Placeholder", "NoOp"})
def _has_constant_data(node: Node, *inputs: Value) -> bool:
    test = all if node.op in (*ARITHMETIC_OPS, "Concat", "ConcatV2") else any
    return test(map(is_constant, data_inputs(node)))


@LIMITS.add("other than MIN_FIRST of constants", "Dequantize")
def _is_unusual_quantization(node: Node, *inputs: Value) -> bool:
    return node.attr("mode") != "MIN_FIRST" or node.attr("T") is not dtypes.quint8 or not all(map(is_constant, inputs))


@LIMITS.add("with channels first", *LAYER_OPS, "BiasAdd", "FusedBatchNorm", "FusedBatchNormV3")
def _has_channels_first(node: Node, *inputs: Value) -> bool:
    return node.attr("data_format") in ("NCHW", "NCDHW")


@AVOIDABLE_LIMITS.add("with dilations", *CONVOLUTION_OPS, "Conv2DBackpropInput")
def _has_dilations(node: Node, *inputs: Value) -> bool:
    return set(node.attr("dilations")) != {1}


@LIMITS.add("with a transposed operand", "MatMul")
def _is_transposed(node: Node, a: Value, b: Value) -> bool:
    return bool(node.attr("transpose_a") or node.attr("transpose_b"))


@AVOIDABLE_LIMITS.add("before an addition that is not its own bias", *LAYER_OPS, "Mul", "RealDiv")
def _absorbs_wrongly(node: Node, *inputs: Value) -> bool:
    add = absorbed_add(node)
    if add is None:
        return False
    bias = constant_operand(add)
    is_scaling = node.op in ("Mul", "RealDiv")
    fits = bias is not None and (bias.shape.size == node.output.shape[-1] or (is_scaling and bias.shape.size == 1))
    return not fits or len(users(node)) > 1


@AVOIDABLE_LIMITS.add("that is not only a convolution's own padding", "Pad")
def _merges_wrongly(node: Node, x: Value, margins: Value) -> bool:
    pads, readers = margins.ints or (), users(node)
    if len(pads) != 8 or pads[2:6:2] != pads[3:6:2] or not any(each.op in CONVOLUTION_OPS for each in readers):
        return False
    return len(readers) > 1 or readers[0].attr("padding") != "VALID" or any(pads[:2] + pads[6:])


@LIMITS.add("with a constant on the left", "Sub", "RealDiv")
def _has_constant_first(node: Node, x: Value, y: Value) -> bool:
    return is_constant(x)


@LIMITS.add("that broadcasts other than over an image's height and width", *ARITHMETIC_OPS, "AddN")
def _broadcasts_otherwise(node: Node, *inputs: Value) -> bool:
    result = node.output.shape

    def fits(value: Value) -> bool:
        shape = value.shape
        if is_constant(value):
            return shape.size == 1 or (is_vector(value) and result.rank in (2, 4, 5))
        if shape.rank != result.rank:
            return False
        spread = [axis for axis, (size, full) in enumerate(zip(shape, result)) if size == 1 != full]
        return not spread or (result.rank == 4 and shape[1] == shape[2] == 1 and {*spread} <= {1, 2} and not constant)

    constant = constant_operand(node)
    return not all(map(fits, inputs))


@AVOIDABLE_LIMITS.add(LONE_SHIFT, *ADD_OPS, "Sub")
def _shifts_along_batch(node: Node, x: Value, y: Value) -> bool:
    if not is_vector(constant_operand(node)) or not node.output.shape.rank or node.output.shape[0] == 1:
        return False
    before = source(y if is_constant(x) else x).node
    return absorbed_add(before) is not node and not _takes_in_shifts(before)


def _takes_in_shifts(node: Node) -> bool:
    """A convolution absorbs the scales and shifts that follow it alone."""
    while node.op in ARITHMETIC_OPS and len(users(node)) == 1 and constant_operand(node) is not None:
        node = source(min(node.inputs, key=is_constant)).node
    return node.op in ("Conv2D", "DepthwiseConv2dNative", "BatchToSpaceND") and len(users(node)) == 1


@LIMITS.add("over axes other than one of an image's, or its height and width", *REDUCTION_OPS)
def _reduces_other_axes(node: Node, x: Value, axes: Value) -> bool:
    return x.shape.rank != 4 or axes.ints not in ((1, 2), (1,), (2,), (3,), (-3,), (-2,), (-1,))


@LIMITS.add("over an image's channels", "Softmax")
def _normalizes_images(node: Node, x: Value) -> bool:
    return (x.shape.rank or 0) > 3


@LIMITS.add("across channels", *POOLING_OPS)
def _pools_channels(node: Node, x: Value) -> bool:
    return any(node.attr(name)[-1:] != (1,) for name in ("ksize", "strides"))


@LIMITS.add("in training", "FusedBatchNorm", "FusedBatchNormV3")
def _is_training(node: Node, *inputs: Value) -> bool:
    return bool(node.attr("is_training")) or any(value.uses for value in node.outputs[1:])


@LIMITS.add("that repeats the edge", "MirrorPad")
def _is_symmetric(node: Node, x: Value, margins: Value) -> bool:
    return bool(node.attr("mode") != "REFLECT")


@LIMITS.add("by tensors", "ClipByValue")
def _has_tensor_bounds(node: Node, x: Value, low: Value, high: Value) -> bool:
    return not low.shape.size == high.shape.size == 1


@LIMITS.add("by height and width alone", "Conv2DBackpropInput")
def _needs_four_sizes(node: Node, sizes: Value, kernel: Value, x: Value) -> bool:
    return sizes.shape.size != 4


@LIMITS.add("of an image", "Transpose")
def _moves_image_axes(node: Node, x: Value, order: Value) -> bool:
    return x.shape.rank not in (2, 3)


@LIMITS.add("to or from a rank of 1 or above 4, or to an image of one row", "Reshape")
def _reshapes_wrongly(node: Node, x: Value, target: Value) -> bool:
    sizes = target.ints or ()
    return len(sizes) not in (2, 3, 4) or (x.shape.rank or 0) > 4 or (skips_permuting(node) and 1 not in sizes[2:])


def skips_permuting(reshape: Node) -> bool:
    """It takes an image whose first two sizes are spelt 1 or -1 for one whose channels may come first or last."""
    sizes = reshape.inputs[1].ints or ()
    return len(sizes) == 4 and {*sizes[:2]} <= {1, -1}


@LIMITS.add("of axes other than neighbours after the first", "Squeeze")
def _squeezes_other_axes(node: Node, x: Value) -> bool:
    axes = sorted(axis % (x.shape.rank or 1) for axis in node.attr("squeeze_dims"))
    return not axes or not axes[0] or axes[-1] - axes[0] >= len(axes)


@LIMITS.add("of any kind, which it reads rightly only for some shapes", "ExpandDims")
def _expands(node: Node, x: Value, axis: Value) -> bool:
    return True


@LIMITS.add("that strides, changes the rank or leaves out axes", "StridedSlice")
def _is_fancy(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> bool:
    if strides.ints != (1,) * (x.shape.rank or 0):
        return True
    is_open = [node.attr("begin_mask") >> axis & 1 for axis in range(len(strides.ints))]
    masks = ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
    return any(map(node.attr, masks)) or any(start and masked for start, masked in zip(begin.ints or (), is_open))
