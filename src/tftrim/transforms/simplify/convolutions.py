"""Let a convolution do its own padding and dilation."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.core.dims import Dim
from tftrim.ir import Node
from tftrim.rewrite import Math, Patch, rule
from tftrim.semantics.windows import is_channels_first
from tftrim.views.affine import sole_producer, zero_padding
from tftrim.views.linear import FORWARD_CONVOLUTIONS


@rule(*FORWARD_CONVOLUTIONS, math=Math.SAFE)
def fold_padding(node: Node, patch: Patch) -> Patch | None:
    """Pad with zeros, then a VALID convolution -> a SAME convolution, where that pads alike."""
    pad = node.inputs[0].produced_by("Pad", "PadV2")
    if pad is None or node.attr("padding") != "VALID":
        return None
    pads = zero_padding(pad)
    if pads is None or list(pads) != _same_padding(node, pad.inputs[0].shape.dims, node.attr("dilations")):
        return None
    return patch.replace(node, patch.like(node, pad.inputs[0], node.inputs[1], padding="SAME"))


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


@rule("BatchToSpaceND", math=Math.SAFE)
def fold_dilations(node: Node, patch: Patch) -> Patch | None:
    """SpaceToBatchND, Conv2D, BatchToSpaceND -> a dilated Conv2D."""
    # A depthwise or 3-D convolution is left alone, since its CPU kernel refuses dilations.
    chain = _producers(node, "SpaceToBatchND", "Conv2D") or _one_dimensional_chain(node)
    if chain is None or 0 in (node.output.shape.dims or ()):  # TensorFlow does not import a window that overhangs
        return None
    split, *layer = chain
    convolution = layer[len(layer) // 2]
    block, margins = node.inputs[1].ints, _net_padding(split, node)
    if block is None or margins is None or block != split.inputs[1].ints or len(block) != (2 if len(layer) == 1 else 1):
        return None
    is_plain = convolution.attr("padding") == "VALID" and convolution.attr("data_format") == "NHWC"
    if not is_plain or {*convolution.attr("dilations"), *convolution.attr("strides")} != {1}:
        return None
    dilations = (1, *[1] * (2 - len(block)), *block, 1)
    pads = [0] * (6 - len(margins)) + margins + [0, 0]
    if any(pads) and pads != _same_padding(convolution, None, dilations):
        return None
    value = split.inputs[0]
    for step in layer:
        changes = {"dilations": dilations, "padding": "SAME" if any(pads) else "VALID"} if step is convolution else {}
        value = patch.like(step, value, *step.inputs[1:], **changes)
    return patch.replace(node, value)


def _producers(node: Node, *ops: str) -> list[Node] | None:
    """The nodes that lead to this one's first input, if they have these ops. Only the first may have other uses."""
    chain = [node]
    for op in reversed(ops):
        value = chain[0].inputs[0]
        producer = value.produced_by(op) if len(chain) == len(ops) else sole_producer(value)
        if producer is None or producer.op != op:
            return None
        chain.insert(0, producer)
    return chain[:-1]


def _one_dimensional_chain(node: Node) -> list[Node] | None:
    """A Conv1D is written as a Conv2D of height 1."""
    chain = _producers(node, "SpaceToBatchND", "ExpandDims", "Conv2D", "Squeeze")
    if chain is None:
        return None
    _, expand, _, squeeze = chain
    height = ((1,), (-3,))
    return chain if expand.inputs[1].ints in height and squeeze.attr("squeeze_dims") in height else None


def _net_padding(split: Node, join: Node) -> list[int] | None:
    """The paddings less the crops. For an input of any size both vary, but their difference does not."""
    pads, crops = split.inputs[2].elements, join.inputs[2].elements
    if pads is None or crops is None or len(pads) != len(crops):
        return None
    differences = [None if pad is None or crop is None else pad - crop for pad, crop in zip(pads, crops)]
    constant = [each for each in differences if isinstance(each, int)]
    return constant if len(constant) == len(pads) else None
