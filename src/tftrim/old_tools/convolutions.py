"""Rules that merge resizing, padding or dilation into a convolution, as the runtimes of the time preferred."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import Array, ComputedTensor, Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.old_tools.draft import private_rule
from tftrim.rewrite import Patch

_NO_PADDING = np.zeros((4, 2), np.int32)
_MAX_SPREAD_BYTES = 1 << 28


def _fuse_pad(node: Node, patch: Patch) -> Patch | None:
    pad = _mirror_pad(node.inputs[0])
    if pad is None or not _is_fusible(node):
        return None
    window = {"strides": node.attr("strides"), "padding": node.attr("padding")}
    return patch.replace(node, patch.op("FusedPadConv2D", *pad.inputs, node.inputs[1], mode=pad.attr("mode"), **window))


def _fuse_resize(node: Node, patch: Patch) -> Patch | None:
    return _fused_resize(node, patch, node.inputs[0], _NO_PADDING, "REFLECT")


def _fuse_resize_and_pad(node: Node, patch: Patch) -> Patch | None:
    pad = _mirror_pad(node.inputs[0])
    return None if pad is None else _fused_resize(node, patch, pad.inputs[0], pad.inputs[1], pad.attr("mode"))


def _fused_resize(node: Node, patch: Patch, resized: Value, paddings: Value | Array, mode: str) -> Patch | None:
    resize = resized.produced_by("ResizeBilinear")
    if resize is None or resize.attr("half_pixel_centers") or resize.attr("T") is not dtypes.float32:
        return None
    if not _is_fusible(node):
        return None
    attrs = {name: node.attr(name) for name in ("strides", "padding")}
    attrs |= {"mode": mode, "resize_align_corners": resize.attr("align_corners")}
    return patch.replace(node, patch.op("FusedResizeAndPadConv2D", *resize.inputs, paddings, node.inputs[1], **attrs))


def _mirror_pad(value: Value) -> Node | None:
    """The producer, if it is a MirrorPad of the height and width alone."""
    pad = value.produced_by("MirrorPad")
    sizes = pad.inputs[1].ints if pad and pad.inputs[1].dtype is dtypes.int32 else None
    return pad if sizes and len(sizes) == _NO_PADDING.size and not any(sizes[:2] + sizes[-2:]) else None


def _is_plain(convolution: Node) -> bool:
    return convolution.attr("data_format") == "NHWC" and set(convolution.attr("dilations")) == {1}


def _is_fusible(convolution: Node) -> bool:
    """The fused kernels know no groups, dilations or explicit padding, and get each image after the first wrong."""
    data, weights = (value.shape for value in convolution.inputs)
    if not (data.rank == weights.rank == 4 and data[0] == 1):
        return False
    has_one_group = isinstance(data[3], int) and data[3] == weights[2]
    return has_one_group and _is_plain(convolution) and convolution.attr("padding") != "EXPLICIT"


def _flatten_atrous(node: Node, patch: Patch) -> Patch | None:
    """SpaceToBatchND, a convolution, BatchToSpaceND -> the convolution, with zeros between its weights."""
    convolution = node.inputs[0].produced_by("Conv2D", "DepthwiseConv2dNative")
    split = convolution and convolution.inputs[0].produced_by("SpaceToBatchND")
    if convolution is None or split is None or not _is_plain(convolution):
        return None
    if convolution.attr("padding") != "VALID" or set(convolution.attr("strides")) != {1}:
        return None
    block, margins = node.inputs[1].ints, _margins(split, node)
    if block is None or len(block) != 2 or block != split.inputs[1].ints or margins is None:
        return None
    weights = _spread(convolution.inputs[1].tensor, block)
    if weights is None:
        return None
    data = split.inputs[0]
    is_same = margins == [half for size in weights.shape[:2] for half in ((size - 1) // 2, size // 2)]
    if any(margins) and not is_same:
        data = patch.op("Pad", data, np.array([0, 0, *margins, 0, 0], np.int32).reshape(4, 2))
    return patch.replace(node, patch.like(convolution, data, weights, padding="SAME" if is_same else "VALID"))


def _margins(split: Node, join: Node) -> list[int] | None:
    """The zeros around the image that count: the paddings less the crops."""
    pairs = zip(split.inputs[2].elements or (), join.inputs[2].elements or ())
    differences = [pad - crop for pad, crop in pairs if pad is not None and crop is not None]
    margins = [each for each in differences if isinstance(each, int) and each >= 0]
    return margins if len(margins) == 4 else None


def _spread(weights: Tensor | None, block: tuple[int, ...]) -> Tensor | None:
    if weights is None or len(weights.shape) != 4 or not 0 < weights.nbytes * block[0] * block[1] <= _MAX_SPREAD_BYTES:
        return None
    shape = (*((size - 1) * step + 1 for size, step in zip(weights.shape, block)), *weights.shape[2:])

    def spread(array: Array) -> Array:
        wide = np.zeros(shape, array.dtype)
        wide[:: block[0], :: block[1]] = array
        return wide

    return ComputedTensor(weights.dtype, shape, spread, (weights,), ("spread", block))


FUSE_PAD = private_rule(_fuse_pad, "Conv2D")
FUSE_RESIZE = private_rule(_fuse_resize, "Conv2D")
FUSE_RESIZE_AND_PAD = private_rule(_fuse_resize_and_pad, "Conv2D")
FLATTEN_ATROUS = private_rule(_flatten_atrous, "BatchToSpaceND")
