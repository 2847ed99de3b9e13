"""What TensorFlow.js lacks. Many of the ops that it lists ignore an attr or an input, or mean something else."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

import numpy as np

from tftrim.core.dims import equal
from tftrim.core.tensors import Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.ir.node import CALLER_OPS, CONTROL_FLOW_OPS, PARAMETER
from tftrim.targets.limits import Limits

INT32 = np.iinfo(np.int32)

FUSED_OPS = {"MatMul": "_FusedMatMul", "Conv2D": "_FusedConv2D", "DepthwiseConv2dNative": "FusedDepthwiseConv2dNative"}
FUSED_ACTIVATIONS = ("Relu", "Relu6", "Elu")
"""Those that every backend has for all three ops."""

LIST_READING_OPS = frozenset(
    f"TensorList{name}" for name in ["GetItem", "Gather", "Stack", "Concat", "ConcatV2", "Length", "Resize"]
)
"""The other ops that take a list change it in place."""

_BROKEN_OPS = {
    *("BitwiseAnd", "EnsureShape", "FakeQuantWithMinMaxVars", "RandomUniformInt", "ShapeN", "TensorListPopBack"),
    *("RaggedGather", "RaggedRange", "RaggedTensorToTensor"),
}
_NUMERIC_OPS = (
    *("Add", "AddV2", "BroadcastTo", "Gather", "GatherV2", "OneHot", "Pad", "PadV2", "ReverseV2"),
    *("Select", "SelectV2", "Split", "SplitV", "Transpose", "ZerosLike"),
)
_TYPE_ATTRS = {
    **dict.fromkeys(("Placeholder", "PlaceholderWithDefault", "RandomUniform", "RandomStandardNormal"), "dtype"),
    **dict.fromkeys(("TensorListReserve", "EmptyTensorList", "TensorListFromTensor"), "element_dtype"),
    "Cast": "DstT",
    "Fill": "T",
    "OneHot": "T",
}
_TYPE_NAMES = "float16 float32 float64 int8 uint8 int32 int64 bool string complex64 complex128"
_COMPLEX_OPS = {
    *("Add", "AddV2", "Sub", "Mul", "Cast", "Complex", "ComplexAbs", "Real", "Imag", "FFT", "IFFT", "RFFT", "IRFFT"),
    *("Const", "Placeholder", "PlaceholderWithDefault", "Identity", "IdentityN", "Snapshot", "StopGradient"),
    *("Reshape", "ExpandDims", "Squeeze", "Shape", "Size", "Rank", "ConcatV2", "Transpose", "ZerosLike"),
    *CONTROL_FLOW_OPS | CALLER_OPS | {PARAMETER},
}
_ASSUMED = {
    "data_format": ("NHWC", "NDHWC"),
    "is_training": (False,),
    "bad_indices_policy": ("", "DEFAULT", "ERROR"),
    "incompatible_shape_error": (True,),
    ("OneHot", "axis"): (-1,),
    ("MaxPool", "padding"): ("SAME", "VALID"),
    ("Conv2DBackpropInput", "dilations"): ((1, 1, 1, 1),),
    "pad_to_max_output_size": (False,),
}
_OUTPUT_COUNTS = {
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "Merge"), 1),
    **dict.fromkeys(("TensorArrayConcatV3", "TensorListConcat", "TensorListConcatV2"), 1),
    "NonMaxSuppressionV5": 2,
}
"""It leaves out the later outputs."""

_LIMITS = Limits()


@cache
def _listing() -> tuple[str, frozenset[str]]:
    listing = json.loads(Path(__file__).with_name("tfjs_ops.json").read_bytes())
    return listing["version"], frozenset({*listing["ops"], PARAMETER} - _BROKEN_OPS)


def name() -> str:
    return f"TensorFlow.js {_listing()[0]}"


def obstacle(node: Node) -> str | None:
    """What it lacks to run the node rightly, as far as the facts tell."""
    if node.op not in _listing()[1]:
        return node.op
    if node.tensor is not None:
        return _constant_obstacle(node.tensor)
    if node.op in _TYPE_ATTRS and str(dtype := node.attr(_TYPE_ATTRS[node.op])) not in _TYPE_NAMES.split():
        return f"the type {dtype}"
    if node.op not in _COMPLEX_OPS and any(value.dtype and value.dtype.is_complex for value in node.inputs):
        return f"{node.op} of complex numbers"
    for attr, value in node.operator.settings.items():
        assumed = _ASSUMED.get((node.op, attr)) or _ASSUMED.get(attr)
        if assumed and value not in assumed:
            return f"{node.op} with {attr}={value}"
    if node.op in _OUTPUT_COUNTS and (used := [v for v in node.outputs[_OUTPUT_COUNTS[node.op] :] if v.uses]):
        return f"output {used[0].port} of {node.op}"
    return _LIMITS.first_met(node)


def _constant_obstacle(tensor: Tensor) -> str | None:
    dtype = tensor.dtype
    is_plain = dtype.is_float or dtype.is_integer or dtype.is_complex or dtype in (dtypes.bool_, dtypes.string)
    if not is_plain or not tensor.is_readable:
        return f"constants such as {tensor}"
    return "integers beyond 32 bits" if exceeds_int32(tensor) else None


def exceeds_int32(tensor: Tensor) -> bool:
    if tensor.dtype not in (dtypes.int64, dtypes.uint32, dtypes.uint64) or not tensor.size or not tensor.is_readable:
        return False
    values = tensor.array()
    return int(values.min()) < INT32.min or int(values.max()) > INT32.max


@_LIMITS.add("of signed integers", "Div")
def _rounds_down(node: Node, x: Value, y: Value) -> bool:
    return x.dtype is not None and x.dtype.is_integer and not x.dtype.is_unsigned


@_LIMITS.add("of signed numbers", "Mod")
def _takes_sign_of_divisor(node: Node, x: Value, y: Value) -> bool:
    return x.dtype is not None and not x.dtype.is_unsigned


@_LIMITS.add("of floats", "FloorDiv")
def _gives_integers(node: Node, x: Value, y: Value) -> bool:
    return x.dtype is not None and x.dtype.is_float


@_LIMITS.add("of integers", "Mean", "EuclideanNorm")
def _gives_floats(node: Node, x: Value, axes: Value) -> bool:
    return x.dtype is not None and x.dtype.is_integer


@_LIMITS.add("of strings", *_NUMERIC_OPS)
def _needs_numbers(node: Node, *inputs: Value) -> bool:
    return node.output.dtype is dtypes.string


@_LIMITS.add("of rows", "Select")
def _aligns_last_axes(node: Node, condition: Value, x: Value, y: Value) -> bool:
    return condition.shape.rank in (None, 1) and 1 not in (x.shape.rank, y.shape.rank)


@_LIMITS.add("by tensors", "ClipByValue")
def _reads_one_bound(node: Node, x: Value, low: Value, high: Value) -> bool:
    return not all(bound.shape.size == 1 or bound.uniform is not None for bound in (low, high))


@_LIMITS.add("with two different widths", "MatrixBandPart")
def _reads_one_width(node: Node, x: Value, lower: Value, upper: Value) -> bool:
    return lower.ints is None or lower.ints != upper.ints


@_LIMITS.add("with negative axes", "Transpose")
def _counts_from_front(node: Node, x: Value, order: Value) -> bool:
    return min(order.ints or (0,)) < 0


@_LIMITS.add("with a depth below 2", "OneHot")
def _needs_two_classes(node: Node, indices: Value, depth: Value, *values: Value) -> bool:
    return depth.ints in ((0,), (1,))


@_LIMITS.add("that both strides and adds or drops an axis", "StridedSlice")
def _strides_other_axes(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> bool:
    return bool(node.attr("shrink_axis_mask") or node.attr("new_axis_mask")) and strides.uniform != 1


@_LIMITS.add("with an ellipsis, a repeated label or a sum within one operand", "Einsum")
def _has_unusual_labels(node: Node, *operands: Value) -> bool:
    inputs, _, output = node.attr("equation").partition("->")
    terms = inputs.split(",")
    has_repeats = any(len(set(term)) < len(term) for term in (*terms, output))  # the dots of an ellipsis too
    return has_repeats or (len(terms) == 2 and bool((set(terms[0]) ^ set(terms[1])) - set(output)))


@_LIMITS.add("that broadcasts an inner batch axis", "BatchMatMulV2")
def _repeats_whole_batches(node: Node, a: Value, b: Value) -> bool:
    return is_spread_inside(a, b) or is_spread_inside(b, a)


def is_spread_inside(matrices: Value, others: Value) -> bool:
    """Whether broadcasting repeats a batch axis of size 1 that follows a longer one."""
    mine, theirs = matrices.shape[:-2].dims or (), others.shape[:-2].dims or ()
    inner = range(-1, -min(len(mine), len(theirs)) - 1, -1)
    return any(mine[axis] == 1 and theirs[axis] != 1 and set(mine[:axis]) - {1} for axis in inner)


@_LIMITS.add("in groups", "Conv2D", "Conv3D")
def _has_groups(node: Node, x: Value, kernel: Value) -> bool:
    return equal(x.shape[-1], kernel.shape[-2]) is False


@_LIMITS.add("by height and width alone", "Conv2DBackpropInput")
def _needs_four_sizes(node: Node, sizes: Value, kernel: Value, x: Value) -> bool:
    return sizes.shape.size == 2


@_LIMITS.add("in groups", "Conv2DBackpropInput")
def _has_transposed_groups(node: Node, sizes: Value, kernel: Value, x: Value) -> bool:
    return _has_groups(node, node.output, kernel)


@_LIMITS.add("with both strides and dilations", "Conv2D", "Conv3D", "DepthwiseConv2dNative", "Dilation2D")
def _has_strides_and_dilations(node: Node, *inputs: Value) -> bool:
    return set(node.attr("strides")) != {1} and set(node.attr("dilations") or node.attr("rates")) != {1}


@_LIMITS.add("across channels", "MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")
def _pools_channels(node: Node, x: Value) -> bool:
    return tuple(node.attr("ksize")[-1:]) != (1,)


@_LIMITS.add("of another length than its input has", "RFFT")
def _ignores_length(node: Node, x: Value, length: Value) -> bool:
    return not equal((length.elements or (None,))[0], x.shape[-1])


@_LIMITS.add("of another rank than 2 or 3, or another length than its input implies", "IRFFT")
def _ignores_inverse_length(node: Node, x: Value, length: Value) -> bool:
    bins = x.shape[-1]
    return x.shape.rank not in (2, 3) or bins is None or not equal((length.elements or (None,))[0], 2 * bins - 2)


@_LIMITS.add("beyond 32 bits", "StringToHashBucketFast")
def _has_too_many_buckets(node: Node, x: Value) -> bool:
    return bool(node.attr("num_buckets") > INT32.max)
