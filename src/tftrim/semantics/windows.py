"""Image layouts and sliding windows, which convolutions, pooling and patch extraction share."""

from collections.abc import Mapping, Sequence

from tftrim.core.dims import Dim, Shape, ShapeError, ceil_div, maximum
from tftrim.semantics.view import OpView

VECTORIZED_LAYOUT = "NCHW_VECT_C"
"""Splits the channels over two axes. Only GPUs run it, and its shapes are not followed."""


def is_channels_first(data_format: str | None) -> bool:
    return data_format in ("NCHW", "NCDHW", "CHANNELS_FIRST")


def channel_axis(op: OpView) -> int:
    return 1 if is_channels_first(op.attr("data_format")) else -1


def spatial_axes(op: OpView, rank: int) -> range:
    return range(2, rank) if is_channels_first(op.attr("data_format")) else range(1, rank - 1)


def window_setting(op: OpView, name: str, rank: int, given: Sequence[int] | None = None) -> Sequence[int]:
    """The positive numbers, one for each axis, of the attr with this name or of the input that stands for it."""
    numbers = op.attr(name) if given is None else given
    op.require(len(numbers) == rank and min(numbers) > 0, f"{name} must be {rank} positive numbers: {list(numbers)}")
    return numbers


def spelled_sizes(op: OpView, index: int, count: int) -> Shape:
    """The sizes that an input lists, of which there must be `count`."""
    sizes = op.as_shape(index)
    op.require(sizes.rank in (None, count), f"input {index} must list {count} sizes, but lists {sizes}")
    return sizes.with_rank(count)


def dilated(axes: Sequence[int], window: Shape, rates: Sequence[int]) -> dict[int, Dim | None]:
    """How far a window reaches along each axis, counting its holes."""
    return {axis: None if size is None else (size - 1) * rates[axis] + 1 for axis, size in zip(axes, window)}


def slide(op: OpView, image: Shape, extents: Mapping[int, Dim | None], strides: Sequence[int]) -> Shape:
    """`image`, with each axis of `extents` replaced by the number of places that the window takes along it."""
    sizes = list(image)
    padding = _explicit_padding(op, len(sizes))
    for axis, extent in extents.items():
        size, stride = sizes[axis], strides[axis]
        if size is None:
            continue
        if op.attr("padding") == "SAME":
            sizes[axis] = ceil_div(size, stride)
        elif extent is None:
            sizes[axis] = None
        else:
            slack = size + padding[axis] - extent
            if isinstance(slack, int) and slack <= -2 * stride:
                raise ShapeError(f"a window of {extent} does not fit axis {axis} of the input {image}")
            sizes[axis] = _unpadded_places(op, slack, stride)
    return Shape(sizes)


def sliding_axes(op: OpView, output: Shape, window: Mapping[int, Dim | None]) -> list[int]:
    """The axes along which a window of these sizes reads other positions than its own."""
    rank = len(output.dims or ())
    strides, padding = window_setting(op, "strides", rank), _explicit_padding(op, rank)
    return [axis for axis in range(rank) if (window.get(axis, 1), strides[axis], padding[axis]) != (1, 1, 0)]


def _unpadded_places(op: OpView, slack: Dim, stride: int) -> Dim:
    """The kernel divides toward zero, so a window that overhangs by less than two strides gives an empty result."""
    places = slack // stride + 1
    is_clamped = stride > 1 and (op.context.exact_when_empty or isinstance(places, int))
    return maximum(places, 0) if is_clamped else places


def _explicit_padding(op: OpView, rank: int) -> list[int]:
    """The total for each axis."""
    if op.attr("padding") != "EXPLICIT":
        return [0] * rank
    pads = op.attr("explicit_paddings") or ()
    is_valid = len(pads) == 2 * rank and min(pads) >= 0
    op.require(is_valid, f"explicit_paddings must be {2 * rank} numbers of at least 0: {list(pads)}")
    return [before + after for before, after in zip(pads[::2], pads[1::2])]
