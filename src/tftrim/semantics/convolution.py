"""Convolutions, their transposes and gradients, and the other ops that gather a window of an image."""

from tftrim.core.dims import Dim, Shape, ShapeError, equal
from tftrim.semantics.axes import Axes, aligned, rank_of
from tftrim.semantics.registry import axes_fn, flops_fn, shape_fn
from tftrim.semantics.tracking import agreed, total
from tftrim.semantics.view import OpView
from tftrim.semantics.windows import (
    channel_axis,
    dilated,
    slide,
    sliding_axes,
    spatial_axes,
    spelled_sizes,
    window_setting,
)


def _convolved(op: OpView, image: Shape, weights: Shape, rank: int, dilations: str = "dilations") -> Shape:
    """`image` with the spatial sizes of the result."""
    rates = window_setting(op, dilations, rank) if op.attr(dilations) else (1,) * rank
    return slide(op, image, dilated(spatial_axes(op, rank), weights, rates), window_setting(op, "strides", rank))


@shape_fn("Conv2D", ranks=(4, 4))
@shape_fn("Conv3D", ranks=(5, 5))
def convolution(op: OpView, image: Shape, weights: Shape) -> Shape:
    """An input that is several times as deep as the filter is convolved in that many groups."""
    assert image.rank is not None
    depth, group_depth, filters = image[channel_axis(op)], weights[-2], weights[-1]
    if isinstance(depth, int) and isinstance(group_depth, int) and group_depth > 0:
        groups, rest = divmod(depth, group_depth)
        if rest:
            raise ShapeError(f"the input {image} has {depth} channels, but the filter {weights} takes {group_depth}")
        if groups > 1 and isinstance(filters, int):
            message = f"the input {image} makes {groups} groups, which cannot share the outputs of the filter {weights}"
            op.require(filters % groups == 0, message)
    return _convolved(op, image, weights, image.rank).with_dim(channel_axis(op), filters)


@shape_fn("Conv")
def general_convolution(op: OpView, image: Shape, weights: Shape) -> Shape:
    if image.rank is None or weights.rank is None:
        return Shape.UNKNOWN
    batch_axes = op.attr("batch_dims")
    is_valid = weights.rank in (4, 5) and batch_axes >= 0 and image.rank == batch_axes + weights.rank - 1
    op.require(is_valid, f"cannot convolve the input {image}, of {batch_axes} batch axes, with the filter {weights}")
    return image[:batch_axes] + convolution(op, Shape.of(None) + image[batch_axes:], weights)[1:]


@shape_fn("DepthwiseConv2dNative", ranks=(4, 4))
def depthwise_convolution(op: OpView, image: Shape, weights: Shape) -> Shape:
    depth = _shared_depth(op, image, weights)
    return _convolved(op, image, weights, 4).with_dim(channel_axis(op), Shape.of(depth, weights[3]).size)


@axes_fn("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def convolution_axes(op: OpView, output: Shape, image: Shape, weights: Shape) -> Axes:
    channels, spatial = output.axis(channel_axis(op)), spatial_axes(op, rank_of(output))
    mixed = sliding_axes(op, output, dict(zip(spatial, weights)))
    run, window = aligned(image, output), [None] * len(spatial)
    if op.name == "DepthwiseConv2dNative" and weights[-1] == 1:
        return Axes((run, (*window, channels, None)), mixed)
    if op.name == "DepthwiseConv2dNative" or not equal(image[channels], weights[-2]):  # it may work in groups
        return Axes((run, (*window, None, None)), [*mixed, channels])
    return Axes((tuple(None if axis == channels else axis for axis in run), (*window, None, channels)), mixed)


@shape_fn("Dilation2D", ranks=(4, 3))
def morphological_dilation(op: OpView, image: Shape, weights: Shape) -> Shape:
    return _convolved(op, image, weights, 4, "rates").with_dim(-1, _shared_depth(op, image, weights))


def _shared_depth(op: OpView, image: Shape, weights: Shape) -> Dim | None:
    return agreed(op, image[channel_axis(op)], weights[2], "the channels of the input and the filter", image, weights)


@shape_fn("FusedPadConv2D", ranks=(4, 2, 4))
def padded_convolution(op: OpView, image: Shape, paddings: Shape, weights: Shape) -> Shape:
    pads = op.elements(op.ports("paddings")[0]) or (None,) * 8
    op.require(len(pads) == 8, f"the paddings of the input {image} must have shape [4, 2], not {paddings}")
    return convolution(op, Shape(map(total, zip(image, pads[::2], pads[1::2]))), weights)


@shape_fn("FusedResizeAndPadConv2D", ranks=(4, 1, 2, 4))
def resized_convolution(op: OpView, image: Shape, size: Shape, paddings: Shape, weights: Shape) -> Shape:
    return padded_convolution(op, image[:1] + spelled_sizes(op, 1, 2) + image[3:], paddings, weights)


@shape_fn("Conv2DBackpropInput", ranks=(1, 4, 4))
@shape_fn("Conv3DBackpropInputV2", ranks=(1, 5, 5))
def transposed_convolution(op: OpView, sizes: Shape, weights: Shape, image: Shape) -> Shape:
    assert image.rank is not None
    if sizes[0] == 2 and image.rank == 4:  # only the height and the width are given
        batch, depth, spatial = image[:1], weights[2:3], op.as_shape(0)
        result = batch + depth + spatial if channel_axis(op) == 1 else batch + spatial + depth
    else:
        result = spelled_sizes(op, 0, image.rank)
    # An empty result is made without any check, so nothing here makes two sizes equal.
    expected = convolution(op, result, weights)
    op.require(
        not image.conflicts_with(expected),
        f"an output of {result} with the filter {weights} needs an input of {expected}, but the input is {image}",
    )
    return result


@shape_fn("DepthwiseConv2dNativeBackpropInput", ranks=(1, 4, 4))
def depthwise_input_gradient(op: OpView, sizes: Shape, weights: Shape, gradient: Shape) -> Shape:
    return spelled_sizes(op, 0, 4)


@shape_fn("Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter", ranks=(4, 1, 4))
@shape_fn("Conv3DBackpropFilterV2", ranks=(5, 1, 5))
def filter_gradient(op: OpView, image: Shape, sizes: Shape, gradient: Shape) -> Shape:
    assert image.rank is not None
    return spelled_sizes(op, 1, image.rank)


@shape_fn("Dilation2DBackpropInput", ranks=(4, 3, 4))
def dilation_input_gradient(op: OpView, image: Shape, weights: Shape, gradient: Shape) -> Shape:
    return image


@shape_fn("Dilation2DBackpropFilter", ranks=(4, 3, 4))
def dilation_filter_gradient(op: OpView, image: Shape, weights: Shape, gradient: Shape) -> Shape:
    return weights


@shape_fn("ExtractImagePatches", ranks=(4,))
@shape_fn("ExtractVolumePatches", ranks=(5,))
def patches(op: OpView, image: Shape) -> Shape:
    assert image.rank is not None
    window = Shape(window_setting(op, "ksizes", image.rank)[1:-1])
    return _convolved(op, image, window, image.rank, "rates").with_dim(-1, (window + image[-1:]).size)


@flops_fn("Conv", "Conv2D", "Conv3D", "FusedPadConv2D", "FusedResizeAndPadConv2D")
def convolution_flops(op: OpView, output: Shape, *inputs: Shape) -> Dim | None:
    return _multiply_adds(output + inputs[-1][:-1])


@flops_fn("DepthwiseConv2dNative", "Dilation2D")
def depthwise_flops(op: OpView, output: Shape, image: Shape, weights: Shape) -> Dim | None:
    return _multiply_adds(output + weights[:2])


@flops_fn("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_flops(op: OpView, output: Shape, sizes: Shape, weights: Shape, image: Shape) -> Dim | None:
    return _multiply_adds(image + weights[:-1])


def _multiply_adds(loops: Shape) -> Dim | None:
    return (Shape.of(2) + loops).size
