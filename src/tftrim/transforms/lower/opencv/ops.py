"""Other spellings for the ops that OpenCV lacks or misreads. A rule may leave work for those below it."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import Array, ComputedTensor
from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.rewrite.operands import normal_axes, normal_axis
from tftrim.targets.opencv import layers
from tftrim.targets.opencv.wiring import is_constant, source, users
from tftrim.transforms.lower.opencv import new_obstacle, respelling
from tftrim.transforms.lower.opencv.shapes import subsampled


def _meets(node: Node, words: str, patch: Patch) -> bool:
    return words in (new_obstacle(node, patch.scope) or "")


@respelling("Conv2D", "DepthwiseConv2dNative")
def dilate_through_batches(patch: Patch, node: Node, x: Value, kernel: Value) -> Value | None:
    """A dilated convolution -> SpaceToBatchND and BatchToSpaceND around a plain one, or a filter with gaps."""
    rates, weights, sizes = node.attr("dilations")[1:3], kernel.tensor, x.shape[1:3].static
    if weights is None or rates == (1, 1) or node.attr("data_format") != "NHWC":
        return None
    spans = [(size - 1) * rate for size, rate in zip(weights.shape, rates)]
    margins = [span / 2 * (node.attr("padding") == "SAME") for span in spans]
    is_plain = node.attr("padding") != "EXPLICIT" and set(node.attr("strides")) == {1}
    if sizes and is_plain and all(margin.is_integer() for margin in margins):
        crops = [[0, -(size + int(2 * margin)) % rate] for size, margin, rate in zip(sizes, margins, rates)]
        pads = [[int(margin), int(margin) + crop] for margin, (_, crop) in zip(margins, crops)]
        split = patch.op("SpaceToBatchND", x, patch.const(rates), patch.const(pads))
        parts = patch.like(node, split, kernel, dilations=(1, 1, 1, 1), padding="VALID")
        return patch.op("BatchToSpaceND", parts, patch.const(rates), patch.const(crops))
    shape = (spans[0] + 1, spans[1] + 1, *weights.shape[2:])

    def with_gaps(dense: Array) -> Array:
        wide = np.zeros(shape, dense.dtype)
        wide[:: rates[0], :: rates[1]] = dense
        return wide

    wide = ComputedTensor(weights.dtype, shape, with_gaps, (weights,), ("gaps", rates))
    return patch.like(node, x, patch.const(wide), dilations=(1, 1, 1, 1))


@respelling("MatMul")
def untranspose_weights(patch: Patch, node: Node, x: Value, weights: Value) -> Value | None:
    """MatMul with a transposed constant -> MatMul with its transpose."""
    if not node.attr("transpose_b") or (tensor := weights.tensor) is None:
        return None
    flipped = ComputedTensor(tensor.dtype, tensor.shape[::-1], np.transpose, (tensor,), "transpose")
    return patch.like(node, x, patch.const(flipped), transpose_b=False)


@respelling("Snapshot", "StopGradient", "Neg", "Rsqrt", "Erfc", "Log1p", "Expm1", "LogSoftmax")
def compose_functions(patch: Patch, node: Node, x: Value) -> Value | None:
    """Neg, Rsqrt, Erfc, Log1p, Expm1 and LogSoftmax -> the functions that OpenCV has."""
    spellings = {
        "Neg": lambda: patch.op("Mul", x, -1),
        "Rsqrt": lambda: patch.op("Reciprocal", patch.op("Sqrt", x)),
        "Erfc": lambda: patch.op("Sub", 1, patch.op("Erf", x)),
        "Log1p": lambda: patch.op("Log", patch.op("AddV2", x, 1)),
        "Expm1": lambda: patch.op("Sub", patch.op("Exp", x), 1),
        "LogSoftmax": lambda: patch.op("Log", patch.op("Softmax", x)),
    }
    return spellings[node.op]() if node.op in spellings else x


@respelling("Maximum", "Minimum", "SquaredDifference")
def compose_comparisons(patch: Patch, node: Node, x: Value, y: Value) -> Value | None:
    """Maximum and Minimum -> ClipByValue or Relu, and SquaredDifference -> Square(Sub)."""
    if is_constant(x):
        x, y = y, x
    if node.op == "SquaredDifference":
        return patch.op("Square", patch.op("Sub", x, y))
    if y.uniform is not None and x.shape.same_as(node.output.shape):
        return patch.op("ClipByValue", x, *((y.uniform, np.inf) if node.op == "Maximum" else (-np.inf, y.uniform)))
    excess = patch.op("Relu", patch.op("Sub", x, y))
    return patch.op("AddV2", excess, y) if node.op == "Maximum" else patch.op("Sub", x, excess)


@respelling("Softmax")
def spell_out_image_softmax(patch: Patch, node: Node, x: Value) -> Value | None:
    """Softmax over an image's channels -> Max, Exp and a sum by a convolution."""
    channels = x.shape[-1]
    if x.shape.rank != 4 or not isinstance(channels, int):
        return None
    largest = _summed_into(patch.op("Max", x, patch.const([3]), keep_dims=True), channels, patch)
    powers = patch.op("Exp", patch.op("Sub", x, largest))
    return patch.op("RealDiv", powers, _summed_into(powers, channels, patch))


def _summed_into(x: Value, count: int, patch: Patch, factor: float = 1) -> Value:
    """`count` copies of the sum over the last axis, whose size is known, of a matrix or an image."""
    weights = np.full((x.shape[-1], count), factor)  # type: ignore[type-var]
    if x.shape.rank == 2:
        return patch.op("MatMul", x, weights)
    return patch.op("Conv2D", x, weights[None, None], strides=(1, 1, 1, 1), padding="VALID")


@respelling(*layers.REDUCTION_OPS)
def reduce_plainly(patch: Patch, node: Node, x: Value, axes: Value) -> Value | None:
    """A reduction of an image -> one over its height and width, or one axis; of a matrix's rows -> MatMul."""
    reduced, width = sorted(normal_axes(axes.ints, x.shape.rank) or [0]), x.shape[-1:].size
    if x.shape.rank == 4 and reduced[0]:
        for group in [reduced] if reduced == [1, 2] else [[axis] for axis in reduced]:
            keeps = node.attr("keep_dims") or group != reduced
            x = patch.op(node.op, x, patch.const(group), keep_dims=keeps)
        is_done = x.shape.rank == node.output.shape.rank
        return x if is_done else patch.op("Squeeze", x, squeeze_dims=reduced)
    if (x.shape.rank, reduced) != (2, [1]) or not node.attr("keep_dims") or not isinstance(width, int) or not width:
        return None
    return None if node.op == "Max" else _summed_into(x, 1, patch, 1 / width if node.op == "Mean" else 1)


@respelling("Sub", "RealDiv")
def put_constants_last(patch: Patch, node: Node, x: Value, y: Value) -> Value | None:
    """c - x -> x * -1 + c, and c / x -> Reciprocal(x) * c."""
    if not is_constant(x):
        return None
    if node.op == "Sub":
        return patch.op("AddV2", patch.op("Mul", y, -1), x)
    return patch.op("Mul", patch.op("Reciprocal", y), x)


@respelling(*layers.ARITHMETIC_OPS)
def copy_single_channels(patch: Patch, node: Node, *inputs: Value) -> Value | None:
    """An operand that broadcasts along the channels -> a product of it that has as many."""
    rank, channels = node.output.shape.rank, node.output.shape[-1] if node.output.shape.rank else None
    narrow = [value for value in inputs if value.shape.rank == rank and value.shape[-1] == 1 and not is_constant(value)]
    if not narrow or rank not in (2, 4) or not isinstance(channels, int) or channels == 1:
        return None
    return patch.like(node, *(_summed_into(x, channels, patch) if x in narrow else x for x in inputs))


@respelling(*layers.LAYER_OPS, "Mul", "RealDiv", "Pad")
def keep_layers_apart(patch: Patch, node: Node, *inputs: Value) -> Value | None:
    """A layer that the importer would merge wrongly with the next -> the same, times 1."""
    is_merged = _meets(node, "own bias", patch) or _meets(node, "own padding", patch)
    return patch.op("Mul", patch.like(node, *inputs), 1) if is_merged else None


@respelling(*layers.ADD_OPS, "Sub")
def shift_after_scaling(patch: Patch, node: Node, x: Value, shift: Value) -> Value | None:
    """Adding a vector outside a layer -> adding it to a product with a vector, which the importer merges."""
    if is_constant(x):
        x, shift = shift, x
    if not _meets(node, "batch above 1", patch) or (values := shift.const) is None:
        return None
    before = source(x).node
    if before.op != "Mul" or not layers.is_vector(layers.constant_operand(before)) or len(users(before)) > 1:
        x = patch.op("Mul", x, np.ones(values.size))
    return patch.op("AddV2", x, -values if node.op == "Sub" else values)


@respelling("Concat", "ConcatV2", "Split", "Slice", "StridedSlice", "Reshape", "Squeeze")
def mark_images(patch: Patch, node: Node, *inputs: Value) -> list[Value] | None:
    """An image that the importer would not know for one -> an idle MaxPool of it, whose `data_format` says so."""
    if not _meets(node, "lost track", patch):
        return None
    data = layers.data_inputs(node)
    if data[0].shape.rank == 4:
        inputs = tuple(subsampled(x, (1, 1, 1, 1), patch) if x in data and not is_constant(x) else x for x in inputs)
    elif node.op in ("ConcatV2", "Split") and data[0].shape.rank == 2:  # an axis of -1 is read rightly either way
        inputs = tuple(patch.const(-1) if x not in data and normal_axis(x, 2) == 1 else x for x in inputs)
    return patch.like(node, *inputs).node.outputs
