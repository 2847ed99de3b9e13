"""Other spellings for the ops that TensorFlow.js lacks or gets wrong. A rule may leave work for those below it."""

from __future__ import annotations

import string
from collections.abc import Sequence

import numpy as np

from tftrim.core.tensors import ComputedTensor, dtypes
from tftrim.ir import Node, Value
from tftrim.ir.node import WHILE_OPS
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import normal_axis
from tftrim.semantics.contractions import ELLIPSIS, parse_equation
from tftrim.semantics.windows import is_channels_first
from tftrim.targets import tfjs
from tftrim.transforms.lower.respelling import respellings
from tftrim.transforms.lower.tfjs import is_for_tfjs

respelling = respellings(lambda node, scope: tfjs.obstacle(node), is_for_tfjs)

_SYNONYMS = {
    **dict.fromkeys(("EnsureShape", "PreventGradient", "GuaranteeConst", "DeepCopy"), "Identity"),
    "Inv": "Reciprocal",
    "Rint": "Round",
    "BiasAddV1": "BiasAdd",
}


@respelling(*_SYNONYMS)
def use_tfjs_synonyms(patch: Patch, node: Node, *inputs: Value) -> Value:
    """EnsureShape, Inv, Rint and the like -> Identity, Reciprocal, Round."""
    return patch.op(_SYNONYMS[node.op], *inputs)


@respelling("ShapeN")
def take_shapes_singly(patch: Patch, node: Node, *inputs: Value) -> list[Value]:
    """ShapeN, which gives floats there -> a Shape of each input."""
    return [patch.op("Shape", x, out_type=node.attr("out_type")) for x in inputs]


@respelling("Erfc", "Softsign")
def spell_out_functions(patch: Patch, node: Node, x: Value) -> Value:
    """Erfc(x) -> 1 - Erf(x), and Softsign(x) -> x / (|x| + 1)."""
    if node.op == "Erfc":
        return patch.op("Sub", 1, patch.op("Erf", x))
    return patch.op("RealDiv", x, patch.op("AddV2", patch.op("Abs", x), 1))


@respelling("Mean")
def average_integers(patch: Patch, node: Node, x: Value, axes: Value) -> Value | None:
    """Mean of integers -> Div(Sum, count)."""
    if x.dtype not in dtypes.INDEX_TYPES:  # a narrower sum could wrap
        return None
    total = patch.op("Sum", x, axes, keep_dims=node.attr("keep_dims"))
    size, results = (patch.op("Size", each, out_type=x.dtype) for each in (x, total))
    return patch.op("Div", total, patch.op("FloorDiv", size, patch.op("Maximum", results, 1)))


@respelling("Div", "Mod", "TruncateDiv", "TruncateMod")
def divide_toward_zero(patch: Patch, node: Node, x: Value, y: Value) -> Value:
    """Div of integers, and Mod -> FloorDiv and FloorMod of the magnitudes, times the sign."""
    signs = [patch.op("Sign", each) for each in (x, y)]
    magnitudes = [patch.op("Mul", each, sign) for each, sign in zip((x, y), signs)]  # its Abs rounds to float32
    if node.op.endswith("Mod"):
        return patch.op("Mul", patch.op("FloorMod", *magnitudes), signs[0])
    return patch.op("Mul", patch.op("FloorDiv", *magnitudes), patch.op("Mul", *signs))


@respelling("FloorDiv")
def floor_float_quotients(patch: Patch, node: Node, x: Value, y: Value) -> Value:
    """FloorDiv of floats, which gives integers there -> Floor(RealDiv)."""
    return patch.op("Floor", patch.op("RealDiv", x, y))


@respelling("ClipByValue")
def clip_by_extrema(patch: Patch, node: Node, x: Value, low: Value, high: Value) -> Value:
    """ClipByValue by tensors -> Minimum and Maximum."""
    return patch.op("Maximum", patch.op("Minimum", x, high), low)


@respelling("Select")
def select_rows(patch: Patch, node: Node, condition: Value, x: Value, y: Value) -> Value:
    """Select by a vector -> SelectV2 by a column."""
    return patch.op("SelectV2", _with_rank_of(condition, x, patch), x, y)


def _with_rank_of(x: Value, other: Value, patch: Patch) -> Value:
    """With axes of size 1 added at the end."""
    if x.shape.rank == 1 and other.shape.rank:
        return patch.op("Reshape", x, patch.const([-1] + [1] * (other.shape.rank - 1)))
    lacking = patch.op("Sub", patch.op("Rank", other), patch.op("Rank", x))
    ones = patch.op("Fill", patch.op("Pack", lacking), patch.const(1))
    return patch.op("Reshape", x, patch.op("ConcatV2", patch.op("Shape", x), ones, patch.const(0)))


@respelling("GatherNd")
def gather_valid_indices(patch: Patch, node: Node, x: Value, indices: Value) -> Value | None:
    """A GatherNd that ignores bad indices -> one of valid indices, with zeros selected for the others."""
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        return None
    sizes = patch.op("Slice", patch.op("Shape", x, out_type=indices.dtype), patch.const([0]), [depth])
    is_inside = patch.op("LogicalAnd", patch.op("GreaterEqual", indices, 0), patch.op("Less", indices, sizes))
    found = patch.op("GatherNd", x, patch.op("SelectV2", is_inside, indices, 0))
    is_valid = _with_rank_of(patch.op("All", is_inside, patch.const(-1)), found, patch)
    return patch.op("SelectV2", is_valid, found, patch.op("ZerosLike", found))


@respelling("Gather", "GatherV2")
def gather_strings(patch: Patch, node: Node, x: Value, indices: Value, *axis: Value) -> Value | None:
    """A Gather of strings along the first axis -> GatherNd."""
    if node.attr("batch_dims") or (axis and normal_axis(axis[0], x.shape.rank) != 0):
        return None
    return patch.op("GatherNd", x, patch.op("ExpandDims", indices, patch.const(-1)))


@respelling("MatrixBandPart")
def mask_bands(patch: Patch, node: Node, x: Value, lower: Value, upper: Value) -> Value:
    """MatrixBandPart, which takes the lower width for both there -> SelectV2 by a mask of the band."""
    sizes = patch.op("Shape", x, out_type=lower.dtype)
    rows, columns = (
        patch.op("StridedSlice", sizes, patch.const([axis]), [0], [1], shrink_axis_mask=1) for axis in (-2, -1)
    )
    column = patch.op("ExpandDims", patch.op("Range", 0, rows, 1), patch.const(1))
    offsets = patch.op("Sub", patch.op("Range", 0, columns, 1), column)
    sides = [
        patch.op("LogicalOr", patch.op("Less", width, 0), patch.op("LessEqual", distance, width))
        for width, distance in ((lower, patch.op("Neg", offsets)), (upper, offsets))
    ]
    return patch.op("SelectV2", patch.op("LogicalAnd", *sides), x, patch.op("ZerosLike", x))


@respelling("OneHot")
def put_classes_last(patch: Patch, node: Node, indices: Value, *settings: Value) -> Value | None:
    """OneHot along another axis -> one along the last, transposed."""
    rank, axis = indices.shape.rank, node.attr("axis")
    if rank is None or axis == -1:
        return None
    last = patch.op("OneHot", indices, *settings)
    return last if axis == rank else patch.op("Transpose", last, patch.const([*range(axis), rank, *range(axis, rank)]))


@respelling("StridedSlice")
def stride_apart(patch: Patch, node: Node, x: Value, begin: Value, end: Value, strides: Value) -> Value | None:
    """A StridedSlice that strides and changes the rank -> one that adds axes, one that strides, one that drops."""
    if (steps := strides.ints) is None:
        return None
    ellipsis, every = node.attr("ellipsis_mask"), (1 << len(steps)) - 1
    added = node.attr("new_axis_mask") & ~ellipsis
    dropped = node.attr("shrink_axis_mask") & ~ellipsis & ~added

    def sliced(x: Value, whole: int, **masks: int) -> Value:
        """The entries in `whole` take all of their axis."""
        open_ends = {name: node.attr(name) | whole for name in ("begin_mask", "end_mask")}
        own_steps = [1 if whole >> entry & 1 else step for entry, step in enumerate(steps)]
        return patch.op("StridedSlice", x, begin, end, own_steps, ellipsis_mask=ellipsis, **open_ends, **masks)

    x = sliced(sliced(x, every, new_axis_mask=added) if added else x, added | dropped)
    return sliced(x, every, shrink_axis_mask=dropped) if dropped else x


@respelling("Einsum")
def simplify_einsum_labels(patch: Patch, node: Node, *operands: Value) -> Value | None:
    """An Einsum with an ellipsis, or a sum within one operand -> Sum, and an Einsum with a letter for each axis."""
    equation = parse_equation(node.attr("equation"))
    if equation is None or any(value.shape.rank is None for value in (*operands, node.output)):
        return None
    spare = "".join(letter for letter in string.ascii_letters if letter not in node.attr("equation"))

    def spelt(labels: str, value: Value) -> str:
        return labels.replace(ELLIPSIS, spare[: (value.shape.rank or 0) - len(labels) + 1][::-1])

    output, terms = spelt(equation.output, node.output), list(map(spelt, equation.inputs, operands))
    longer = {label for term, x in zip(terms, operands) for label, size in zip(term, x.shape) if size != 1}
    shared = {*output, *(set(terms[0]) & set(terms[1]) if terms[1:] else ())}
    kept_terms, values = [], []
    for term, x in zip(terms, operands):
        # A sum also removes an axis of size 1, which it would not broadcast.
        axes = [i for i, label in enumerate(term) if label not in shared or (x.shape[i] == 1 and label in longer)]
        if len(set(term)) < len(term) or any(term[axis] in shared - set(output) for axis in axes):
            return None
        kept_terms.append("".join(label for axis, label in enumerate(term) if axis not in axes))
        values.append(patch.op("Sum", x, patch.const(axes)) if axes else x)
    return patch.op("Einsum", *values, equation=f"{','.join(kept_terms)}->{output}")


@respelling("BatchMatMulV2", "BatchMatMulV3")
def spread_matrix_batches(patch: Patch, node: Node, a: Value, b: Value) -> Value | None:
    """A batched product that broadcasts an inner batch axis -> BatchMatMulV2 of operands that are broadcast."""

    def spread(x: Value, other: Value) -> Value:
        if not tfjs.is_spread_inside(x, other):
            return x
        rank = len(other.shape.dims or ())
        corners = patch.op("Slice", other, patch.const([0] * rank), [-1] * (rank - 2) + [1, 1])
        return patch.op("Mul", x, patch.op("OnesLike", corners))

    if not a.dtype is b.dtype is node.output.dtype:
        return None
    return patch.op("BatchMatMulV2", spread(a, b), spread(b, a), adj_x=node.attr("adj_x"), adj_y=node.attr("adj_y"))


@respelling("Conv2D")
def convolve_groups_apart(patch: Patch, node: Node, x: Value, kernel: Value) -> Value | None:
    """A Conv2D in groups -> Split, a Conv2D for each group, and ConcatV2."""
    channels, width = x.shape[-1], kernel.shape[-2]
    if node.attr("data_format") != "NHWC" or not (isinstance(channels, int) and isinstance(width, int)):
        return None
    if not 0 < width < channels:
        return None
    count = channels // width
    parts = zip(patch.node("Split", 3, x, num_split=count).outputs, _filter_groups(kernel, count, patch))
    return patch.op("ConcatV2", *(patch.like(node, *part) for part in parts), patch.const(3))


def _filter_groups(kernel: Value, count: int, patch: Patch) -> Sequence[Value]:
    if (tensor := kernel.tensor) is None:
        return patch.node("Split", 3, kernel, num_split=count).outputs
    shape = (*tensor.shape[:3], tensor.shape[3] // count)

    def group(index: int) -> ComputedTensor:
        return ComputedTensor(tensor.dtype, shape, lambda w: np.split(w, count, 3)[index], (tensor,), ("group", index))

    return [patch.const(group(index)) for index in range(count)]


@respelling("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def spell_out_batch_norms(patch: Patch, node: Node, x: Value, *parameters: Value) -> Value | None:
    """A batch norm in training or with channels first, such as Keras 2's layer norm -> its arithmetic."""
    rank = len(node.attr("data_format"))
    if any(value.uses for value in node.outputs[1:]) or x.dtype is not parameters[0].dtype:
        return None
    channels = 1 if is_channels_first(node.attr("data_format")) else rank - 1
    column = patch.const([-1] + [1] * (rank - 1 - channels))
    scale, offset, mean, variance = (patch.op("Reshape", each, column) for each in parameters)
    if node.attr("is_training"):
        axes = patch.const([axis for axis in range(rank) if axis != channels])
        mean = patch.op("Mean", x, axes, keep_dims=True)
        variance = patch.op("Mean", patch.op("SquaredDifference", x, mean), axes, keep_dims=True)
    factor = patch.op("Mul", scale, patch.op("Rsqrt", patch.op("AddV2", variance, node.attr("epsilon"))))
    return patch.op("AddV2", patch.op("Mul", patch.op("Sub", x, mean), factor), offset)


@respelling("RFFT")
def fit_signal_lengths(patch: Patch, node: Node, x: Value, length: Value) -> Value | None:
    """RFFT of another length -> RFFT of the signal, cut to that length."""
    if x.shape.rank is None or length.ints is None:
        return None
    rest = x.shape.rank - 1
    return patch.like(node, patch.op("Slice", x, patch.const([0] * (rest + 1)), [-1] * rest + [*length.ints]), length)


@respelling("NonMaxSuppressionV4", "NonMaxSuppressionV5")
def pad_selected_boxes(patch: Patch, node: Node, *inputs: Value) -> list[Value]:
    """A NonMaxSuppression that pads or counts -> a plain one, Size and Pad."""
    selected = patch.node(node.op, *inputs).outputs[:-1]
    count = patch.op("Size", selected[0])
    if node.attr("pad_to_max_output_size"):
        selected = [_extended(each, patch.op("Sub", inputs[2], count), patch) for each in selected]
    return [*selected, count]


def _extended(x: Value, rows: Value, patch: Patch) -> Value:
    """With that many rows of zeros at its end."""
    return patch.op("Pad", x, patch.op("Mul", rows, [[0, 1]] + [[0, 0]] * ((x.shape.rank or 1) - 1)))


@rule("TensorListStack", math=Math.EXACT, stage=Stage.LOWER, when=is_for_tfjs, required=True)
def stack_reserved_items(node: Node, patch: Patch) -> Patch | None:
    """TensorListStack of a reserved list, which ends there at the last item set -> the same, padded with zeros."""
    source = node.inputs[0]
    while (step := source.produced_by("Identity", "TensorListSetItem", *WHILE_OPS)) is not None:
        source = step.inputs[source.port]
    reserve = source.produced_by("TensorListReserve")
    if reserve is None or not node.output.shape.rank or node.output.dtype is dtypes.string:
        return None
    stack = patch.like(node, *node.inputs, num_elements=-1)
    unset = patch.op("Sub", reserve.inputs[1], patch.op("Slice", patch.op("Shape", stack), patch.const([0]), [1]))
    return patch.replace(node, _extended(stack, patch.op("Maximum", unset, 0), patch))
