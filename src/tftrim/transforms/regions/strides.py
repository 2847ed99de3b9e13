"""A convolution can give up its stride to the ops before it, and take on that of the ops after it."""

from __future__ import annotations

from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.semantics.windows import is_channels_first
from tftrim.transforms.regions.picks import Pick, Picks
from tftrim.views.linear import FORWARD_CONVOLUTIONS


def _window(node: Node) -> dict[int, int] | None:
    """The size of the filter along each spatial axis, for a convolution without holes or explicit padding."""
    sizes = node.inputs[1].shape[:-2].static if node.op in FORWARD_CONVOLUTIONS else None
    if not sizes or node.attr("padding") == "EXPLICIT" or set(node.attr("dilations")) != {1}:
        return None
    is_valid = len(node.attr("strides")) == len(sizes) + 2 == node.inputs[0].shape.rank
    return dict(enumerate(sizes, 2 if is_channels_first(node.attr("data_format")) else 1)) if is_valid else None


def subsampling(node: Node) -> Picks:
    """What a 1x1 convolution reads of its image, if not all."""
    strides = node.attr("strides")
    if max(strides, default=1) == 1 or not (window := _window(node)) or set(window.values()) != {1}:
        return {}
    return {axis: Pick(slice(None, None, strides[axis])) for axis in window if strides[axis] > 1}


def unstrided(patch: Patch, node: Node, image: Value) -> Value:
    return patch.like(node, image, node.inputs[1], strides=(1,) * len(node.attr("strides")))


def can_stride(node: Node, picks: Picks) -> bool:
    """Whether the node is a convolution that gives just these picks with larger strides."""
    window = _window(node)
    if window is None or not all(axis in window and pick.stride for axis, pick in picks.items()):
        return False
    if node.op == "DepthwiseConv2dNative" and len({_strides(node, picks)[axis] for axis in window}) > 1:
        return False  # its kernel refuses them
    # What SAME adds beside a stride depends on the size of the image.
    return node.attr("padding") == "VALID" or all(1 in (size, node.attr("strides")[a]) for a, size in window.items())


def strided(patch: Patch, node: Node, picks: Picks) -> Value:
    """With the new strides SAME would pad otherwise, so the padding is spelled out."""
    (image, weights), window, strides = node.inputs, _window(node) or {}, _strides(node, picks)
    if node.attr("padding") == "SAME" and set(window.values()) != {1}:
        totals = [window.get(axis, 1) - 1 for axis in range(len(strides))]
        image = patch.op("Pad", image, [[total // 2, total - total // 2] for total in totals])
    return patch.like(node, image, weights, strides=strides, padding="VALID")


def _strides(node: Node, picks: Picks) -> tuple[int, ...]:
    steps = {axis: pick.stride for axis, pick in picks.items()}
    return tuple(stride * (steps.get(axis) or 1) for axis, stride in enumerate(node.attr("strides")))
