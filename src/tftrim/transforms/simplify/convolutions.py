"""Let a convolution do its own padding and dilation."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.core.dims import Dim
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.pattern import ANY, Pattern, op, var
from tftrim.semantics.windows import is_channels_first
from tftrim.views.affine import zero_padding
from tftrim.views.linear import FORWARD_CONVOLUTIONS


@rule(op(*FORWARD_CONVOLUTIONS)(op("Pad", "PadV2")(var.x, ...).named("pad"), var.w, padding="VALID"), math=Math.SAFE)
def fold_padding(patch: Patch, node: Node, pad: Node, x: Value, w: Value) -> Value | None:
    """Pad with zeros, then a VALID convolution -> a SAME convolution, where that pads alike."""
    pads = zero_padding(pad)
    is_same = pads is not None and list(pads) == _same_padding(node, x.shape.dims, node.attr("dilations"))
    return patch.like(node, x, w, padding="SAME") if is_same else None


def _same_padding(convolution: Node, sizes: Sequence[Dim | None] | None, dilations: Sequence[int]) -> list[int] | None:
    """What SAME puts before and after each axis of an input of these sizes, if that is certain."""
    strides, weights = convolution.attr("strides"), convolution.inputs[1].shape
    rank = len(strides)
    if weights.rank != rank or len(dilations) != rank or min(strides) < 1 or (sizes and len(sizes) != rank):
        return None
    pads = [0] * (2 * rank)
    for axis, window in enumerate(weights[:-2], 2 if is_channels_first(convolution.attr("data_format")) else 1):
        size, stride = sizes[axis] if sizes else None, strides[axis]
        rest = 0 if stride == 1 else None if size is None else size % stride
        if not isinstance(window, int) or not isinstance(rest, int):
            return None
        total = max((window - 1) * dilations[axis] + 1 - (rest or stride), 0)
        pads[2 * axis : 2 * axis + 2] = total // 2, total - total // 2
    return pads


def _plain_convolution(image: Pattern) -> Pattern:
    ones = (1, 1, 1, 1)
    return op.Conv2D(image, ANY, padding="VALID", data_format="NHWC", strides=ones, dilations=ones).sole.named("conv")


_HEIGHT = ((1,), (-3,))
_SPLIT = op.SpaceToBatchND(...).named("split")
_OF_HEIGHT_ONE = op.ExpandDims(_SPLIT, ANY.where(lambda axis: axis.ints in _HEIGHT)).sole.named("expand")
_CONV_1D = op.Squeeze(_plain_convolution(_OF_HEIGHT_ONE)).where(lambda y: y.node.attr("squeeze_dims") in _HEIGHT).sole


# A depthwise or 3-D convolution is left alone, since its CPU kernel refuses dilations.
@rule(op.BatchToSpaceND(_plain_convolution(_SPLIT) | _CONV_1D, ...), math=Math.SAFE)
def fold_dilations(patch: Patch, node: Node, split: Node, expand: Node | None, conv: Node) -> Value | None:
    """SpaceToBatchND, Conv2D, BatchToSpaceND -> a dilated Conv2D."""
    if 0 in (node.output.shape.dims or ()):  # TensorFlow does not import a window that overhangs
        return None
    block, margins = node.inputs[1].ints, _net_padding(split, node)
    if block is None or margins is None or block != split.inputs[1].ints or len(block) != (1 if expand else 2):
        return None
    dilations = (1, *[1] * (2 - len(block)), *block, 1)
    pads = [0] * (6 - len(margins)) + margins + [0, 0]
    if any(pads) and pads != _same_padding(conv, None, dilations):
        return None
    image = patch.like(expand, split.inputs[0], expand.inputs[1]) if expand else split.inputs[0]
    dilated = patch.like(conv, image, conv.inputs[1], dilations=dilations, padding="SAME" if any(pads) else "VALID")
    return patch.like(node.inputs[0].node, dilated) if expand else dilated


def _net_padding(split: Node, join: Node) -> list[int] | None:
    """The paddings less the crops. For an input of any size both vary, but their difference does not."""
    pads, crops = split.inputs[2].elements, join.inputs[2].elements
    if pads is None or crops is None or len(pads) != len(crops):
        return None
    differences = [None if pad is None or crop is None else pad - crop for pad, crop in zip(pads, crops)]
    constant = [each for each in differences if isinstance(each, int)]
    return constant if len(constant) == len(pads) else None
