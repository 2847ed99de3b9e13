"""OpenCV computes no sizes. Each op that takes some gets constants, or an idiom that the importer knows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from tftrim.core.dims import Dim, equal, exact_quotient
from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.rewrite.operands import RESHAPING_OPS, normal_axis
from tftrim.rewrite.sizes import constant_target
from tftrim.targets.opencv.layers import RESIZE_OPS
from tftrim.transforms.lower.opencv import respelling
from tftrim.transforms.simplify.slices import slicing


@respelling("Reshape")
def resize_instead_of_tiling(patch: Patch, node: Node, x: Value, target: Value) -> Value | None:
    """Rows and columns of an image that Tile repeats, as in Keras 3's UpSampling2D -> ResizeNearestNeighbor."""
    shape, factors = node.output.shape, [1, 1]
    while tile := (x := _before_reshaping(x)).produced_by("Tile"):
        x, counts = tile.inputs[0], tile.inputs[1].ints or ()
        axes = [axis for axis, count in enumerate(counts) if count != 1]
        if len(counts) != 5 or axes not in ([2], [3]) or x.shape[axis := axes[0]] != 1:
            return None
        small, size = x.shape.without(axis), x.shape[axis - 1]
        if size is None or not shape.same_as(small.with_dim(axis - 1, size * counts[axis])):
            return None
        factors[axis - 2] *= counts[axis]
        shape = small
    if factors == [1, 1] or not x.shape.same_as(shape):
        return None
    return patch.op("ResizeNearestNeighbor", x, _scaled_sizes(x, factors, patch), half_pixel_centers=True)


def _before_reshaping(x: Value) -> Value:
    while x.shape.rank != 4 and (node := x.produced_by(*RESHAPING_OPS)):
        x = node.inputs[0]
    return x


@respelling(*RESIZE_OPS)
def resize_by_factors(patch: Patch, node: Node, x: Value, sizes: Value) -> Value | None:
    """A resize to a multiple of the image's own size -> the idiom for that."""
    factors = [_ratio(node.output.shape[axis], x.shape[axis]) for axis in (1, 2)]
    return None if 0 in factors else patch.like(node, x, _scaled_sizes(x, factors, patch))


def _ratio(size: Dim | None, part: Dim | None) -> int:
    """0 unless it is a known whole number."""
    ratio = None if size is None or part is None else exact_quotient(size, part)
    return ratio if isinstance(ratio, int) else 0


def _scaled_sizes(x: Value, factors: Sequence[int], patch: Patch) -> Value:
    if static := x.shape[1:3].static:
        return patch.const([size * factor for size, factor in zip(static, factors)])
    return patch.op("Mul", patch.op("StridedSlice", patch.op("Shape", x), patch.const([1]), [3], [1]), factors)


def _size(sizes: Value, axis: int, patch: Patch) -> Value:
    return patch.op("StridedSlice", sizes, patch.const([axis]), [axis + 1], [1], shrink_axis_mask=1)


@respelling("Conv2DBackpropInput")
def size_transposed_convolutions(patch: Patch, node: Node, sizes: Value, kernel: Value, x: Value) -> Value | None:
    """A transposed convolution to a computed size -> Keras 2's idiom for that."""
    result, window, is_valid = node.output.shape, kernel.shape.static, node.attr("padding") == "VALID"
    if result.static:
        return patch.like(node, patch.const(result.static), kernel, x)
    if window is None or node.attr("padding") == "EXPLICIT":
        return None
    own = patch.op("Shape", x)
    parts = [_size(own, 0, patch)]
    for axis, stride in enumerate(node.attr("strides")[1:3], 1):
        size, extra = x.shape[axis], (window[axis - 1] - stride) * is_valid
        if size is None or not equal(result[axis], size * stride + extra):
            return None
        scaled = patch.op("Mul", _size(own, axis, patch), stride)
        parts.append(patch.op("AddV2", scaled, extra) if is_valid else scaled)
    return patch.like(node, patch.op("Pack", *parts, patch.const(window[2])), kernel, x)


@respelling(*RESHAPING_OPS)
def reshape_by_constants(patch: Patch, node: Node, x: Value, *target: Value) -> Value | None:
    """ExpandDims, Squeeze, or a Reshape to computed sizes -> a Reshape to constants, or the idiom for flattening."""
    return None if node.op == "Reshape" and target[0].node.op == "Const" else _reshaped(x, node.output, patch)


def _reshaped(x: Value, like: Value, patch: Patch) -> Value | None:
    if (sizes := constant_target(like.shape)) is not None:
        return patch.op("Reshape", x, patch.const(sizes))
    if like.shape.rank != 2 or not equal(like.shape[0], x.shape[0]):
        return None
    return patch.op("Reshape", x, patch.op("Pack", _size(patch.op("Shape", x), 0, patch), -1))


@respelling("Slice", "StridedSlice")
def slice_plainly(patch: Patch, node: Node, x: Value, *bounds: Value) -> Value | None:
    """Any slice -> a Slice by constants, then MaxPool for strides within an image, and Reshape for the rank."""
    taken = slicing(node) if node.output.dtype and node.output.dtype.is_float else None
    if taken is None:
        return None
    begins, sizes, strides = [], [], []
    for (begin, size, stride), full in zip(taken.axes, x.shape):
        if not (isinstance(begin, int) and isinstance(stride, int)) or stride < 1 or size is None or full is None:
            return None
        reaches_end = equal(size, (full - begin + stride - 1) // stride)
        if not (reaches_end or isinstance(size, int)):
            return None
        begins.append(begin)
        sizes.append(-1 if reaches_end else (size - 1) * stride + 1)
        strides.append(1 if size == 1 and not reaches_end else stride)
    if set(strides) != {1} and not (len(strides) == 4 and strides[0] == strides[3] == 1):
        return None
    if any(begins) or set(sizes) != {-1}:
        x = patch.op("Slice", x, patch.const(begins), sizes)
    if set(strides) != {1}:
        x = subsampled(x, strides, patch)
    return x if taken.layout == tuple(range(len(begins))) else _reshaped(x, node.output, patch)


def subsampled(image: Value, strides: Sequence[int], patch: Patch) -> Value:
    return patch.op("MaxPool", image, ksize=(1, 1, 1, 1), strides=tuple(strides), padding="VALID")


@respelling("SplitV")
def slice_instead_of_splitting(patch: Patch, node: Node, x: Value, lengths: Value, axis: Value) -> list[Value] | None:
    """SplitV -> a Slice for each part."""
    rank = x.shape.rank
    if rank is None or (cut := normal_axis(axis, rank)) is None:
        return None
    sizes = [size for part in node.outputs if isinstance(size := part.shape[cut], int)]
    if len(sizes) < len(node.outputs):
        return None

    def along(value: int, other: int) -> Value:
        return patch.const([value if each == cut else other for each in range(rank)])

    return [patch.op("Slice", x, along(end - size, 0), along(size, -1)) for size, end in zip(sizes, accumulate(sizes))]
