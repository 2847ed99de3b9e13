"""The ops that move blocks of an image into its batch or its channels and back, or that translate its layout."""

from collections.abc import Sequence

import numpy as np

from tftrim.core.dims import Dim, Shape, equal, less, less_equal
from tftrim.core.tensors import Array
from tftrim.ir import Content
from tftrim.semantics.axes import Axes, aligned, only
from tftrim.semantics.registry import axes_fn, kernel, shape_fn
from tftrim.semantics.tracking import total
from tftrim.semantics.view import OpView
from tftrim.semantics.windows import VECTORIZED_LAYOUT, channel_axis, spatial_axes


def _block(op: OpView) -> Content | None:
    size = op.attr("block_size")
    block = op.elements(1) if size is None else (size, size)
    for each in block or ():
        op.require(less(0, each), f"block sizes must be positive: {Shape(block)}")
    return block


def _margins(op: OpView, block: Content) -> list[Dim | None]:
    """The total padding or cropping of each axis of the block."""
    index = len(op.facts) - 1
    given, expected = op.facts[index].shape, Shape.of(len(block), 2)
    op.require(not given.conflicts_with(expected), f"the paddings or crops must have shape {expected}, not {given}")
    ends = op.elements(index) or (None,) * (2 * len(block))
    for end in ends:
        op.require(less_equal(0, end), f"paddings and crops cannot be negative: {Shape(ends)}")
    return list(map(total, zip(ends[::2], ends[1::2])))


def _divided(op: OpView, size: Dim | None, parts: Dim | None, what: str) -> Dim | None:
    if size is None or parts is None:
        return None
    op.require(equal(size % parts, 0), f"{what} of the input {op.facts[0].shape} is {size}, not a multiple of {parts}")
    return size // parts


@shape_fn("SpaceToBatchND", ranks=(None, 1, 2))
@shape_fn("SpaceToBatch", ranks=(4, 2))
def space_to_batch(op: OpView, image: Shape, *arguments: Shape) -> Shape:
    block = _block(op)
    if block is None or image.with_rank_at_least(len(block) + 1).rank is None:
        return Shape.of_rank(image.rank)
    padded = map(total, zip(image[1:], _margins(op, block)))
    spatial = [_divided(op, size, step, "a padded size") for size, step in zip(padded, block)]
    return Shape.of(Shape.of(image[0], *block).size, *spatial) + image[len(block) + 1 :]


@shape_fn("BatchToSpaceND", ranks=(None, 1, 2))
@shape_fn("BatchToSpace", ranks=(4, 2))
def batch_to_space(op: OpView, image: Shape, *arguments: Shape) -> Shape:
    block = _block(op)
    if block is None or image.with_rank_at_least(len(block) + 1).rank is None:
        return Shape.of_rank(image.rank)
    whole = [Shape.of(size, step).size for size, step in zip(image[1:], block)]
    spatial = [None if size is None or crop is None else size - crop for size, crop in zip(whole, _margins(op, block))]
    for size in spatial:
        op.require(less_equal(0, size), f"the crops are larger than the sizes {Shape(whole)} made of the input {image}")
    return Shape.of(_divided(op, image[0], Shape(block).size, "the batch size"), *spatial) + image[len(block) + 1 :]


@axes_fn("SpaceToBatchND", "SpaceToBatch", "BatchToSpaceND", "BatchToSpace")
def block_axes(op: OpView, output: Shape, image: Shape, *arguments: Shape) -> Axes | None:
    block = _block(op)
    return None if block is None else Axes(only(op, aligned(image, output)), mixed=range(len(block) + 1))


@shape_fn("SpaceToDepth", "DepthToSpace")
def space_and_depth(op: OpView, image: Shape) -> Shape:
    if op.attr("data_format") == VECTORIZED_LAYOUT:
        return Shape.UNKNOWN
    sizes, block = list(image.with_rank(4)), op.attr("block_size")
    factors = dict.fromkeys(spatial_axes(op, 4), block) | {channel_axis(op): block * block}
    for axis, factor in factors.items():
        grows = (axis == channel_axis(op)) == (op.name == "SpaceToDepth")
        sizes[axis] = (
            Shape.of(sizes[axis], factor).size if grows else _divided(op, sizes[axis], factor, f"axis {axis % 4}")
        )
    return Shape(sizes)


@axes_fn("SpaceToDepth", "DepthToSpace")
def depth_axes(op: OpView, output: Shape, image: Shape) -> Axes:
    return Axes(only(op, range(4)), mixed=(1, 2, 3))


def _constant_block(op: OpView, arguments: Sequence[Array]) -> list[int]:
    size = op.attr("block_size")
    return list(map(int, arguments[0])) if size is None else [size, size]


@kernel("SpaceToBatchND", "SpaceToBatch", is_arithmetic=False)
def space_to_batch_kernel(op: OpView, image: Array, *arguments: Array) -> Array | None:
    if image.dtype == object:
        return None
    block = _constant_block(op, arguments)
    count, rest = len(block), image.shape[len(block) + 1 :]
    padded = np.pad(image, [(0, 0), *arguments[-1].tolist(), *[(0, 0)] * len(rest)])
    spatial = [size // step for size, step in zip(padded.shape[1:], block)]
    split = padded.reshape(len(image), *[size for pair in zip(spatial, block) for size in pair], *rest)
    moved = np.moveaxis(split, range(2, 2 * count + 1, 2), range(count))
    return moved.reshape(len(image) * int(np.prod(block)), *spatial, *rest)


@kernel("BatchToSpaceND", "BatchToSpace", is_arithmetic=False)
def batch_to_space_kernel(op: OpView, image: Array, *arguments: Array) -> Array:
    block = _constant_block(op, arguments)
    count, batch = len(block), len(image) // int(np.prod(block))
    moved = np.moveaxis(image.reshape(*block, batch, *image.shape[1:]), range(count), range(2, 2 * count + 1, 2))
    spatial = [size * step for size, step in zip(image.shape[1:], block)]
    kept = [slice(low, size - high) for size, (low, high) in zip(spatial, arguments[-1].tolist())]
    return moved.reshape(batch, *spatial, *image.shape[count + 1 :])[(slice(None), *kept)]


@kernel("SpaceToDepth", "DepthToSpace", is_arithmetic=False)
def space_and_depth_kernel(op: OpView, image: Array) -> Array | None:
    if op.attr("data_format") != "NHWC":
        return None
    (batch, height, width, depth), block = image.shape, op.attr("block_size")
    if op.name == "SpaceToDepth":
        split = image.reshape(batch, height // block, block, width // block, block, depth)
        return split.swapaxes(2, 3).reshape(batch, height // block, width // block, depth * block**2)
    split = image.reshape(batch, height, width, block, block, depth // block**2)
    return split.swapaxes(2, 3).reshape(batch, height * block, width * block, depth // block**2)


@shape_fn("DataFormatDimMap", "DataFormatVecPermute")
def translate_layout(op: OpView, value: Shape) -> Shape:
    return value


@kernel("DataFormatDimMap", "DataFormatVecPermute")
def translate_layout_kernel(op: OpView, value: Array) -> Array | None:
    source, target = op.attr("src_format"), op.attr("dst_format")
    if sorted(source) != sorted(target) or len(set(source)) != len(source):
        return None
    if op.name == "DataFormatDimMap":
        return np.take([target.index(letter) for letter in source], value)
    return value[[source.index(letter) for letter in target]] if value.shape[:1] == (len(source),) else None
