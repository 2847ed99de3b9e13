"""Nodes that scale and shift a value by constants.

A scale or shift is a float64 array that broadcasts against the value, counting axes from the last.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.tensors import Array
from tftrim.ir import Node, Value
from tftrim.semantics.normalization import FUSED_BATCH_NORMS
from tftrim.semantics.windows import is_channels_first
from tftrim.views.moves import along, varying_axes

SHIFT_OPS = ("Add", "AddV2", "Sub", "BiasAdd", "BiasAddV1")
_BATCH_NORMS = (*FUSED_BATCH_NORMS, "BatchNormWithGlobalNormalization")
AFFINE_OPS = (*SHIFT_OPS, *_BATCH_NORMS, "Mul", "RealDiv", "Div", "Neg")
REARRANGING_OPS = ("Reshape", "Squeeze", "ExpandDims", "Transpose", "BatchToSpaceND", "SpaceToBatchND")

_MAX_ELEMENTS = 1 << 20


class Affine(NamedTuple):
    """`source * scale + shift`, which has the shape of `source`. A part that is absent is None."""

    source: Value
    scale: Array | None
    shift: Array | None


def affine_of(node: Node) -> Affine | None:
    """What the node computes, if it only scales and shifts a float by finite constants."""
    if node.op not in AFFINE_OPS or node.output.dtype is None or not node.output.dtype.is_float:
        return None
    if len(node.inputs) == 2 and (node.inputs[0].tensor is None) == (node.inputs[1].tensor is None):
        return None
    with np.errstate(all="ignore"):
        affine = _batch_norm(node) if node.op in _BATCH_NORMS else _arithmetic(node)
    if affine is None or affine.source.tensor is not None:
        return None
    return affine if all(part is None or np.isfinite(part).all() for part in affine[1:]) else None


def _arithmetic(node: Node) -> Affine | None:
    if node.op == "Neg":
        return Affine(node.inputs[0], np.array(-1.0), None)
    source, operand = node.inputs
    if node.op.startswith("BiasAdd"):
        bias = channel_vector(node, operand)
        return None if bias is None else Affine(source, None, bias)
    is_swapped = source.tensor is not None
    source, operand = (operand, source) if is_swapped else (source, operand)
    constant = _broadcast_operand(operand, source.shape)
    if constant is None:
        return None
    if node.op == "Mul":
        return Affine(source, constant, None)
    if node.op == "Sub":
        return Affine(source, np.array(-1.0), constant) if is_swapped else Affine(source, None, -constant)
    if node.op in SHIFT_OPS:
        return Affine(source, None, constant)
    return None if is_swapped else Affine(source, 1 / constant, None)


def _batch_norm(node: Node) -> Affine | None:
    if node.attr("is_training") or any(value.uses for value in node.outputs[1:]):
        return None
    vectors = [vector for value in node.inputs[1:] if (vector := channel_vector(node, value)) is not None]
    if len(vectors) < 4 or len({vector.shape for vector in vectors}) > 1:
        return None
    if node.op in FUSED_BATCH_NORMS:
        gamma, beta, mean, variance = vectors
        scale = gamma / np.sqrt(variance + node.attr("epsilon"))
    else:
        mean, variance, beta, gamma = vectors
        scale = (gamma if node.attr("scale_after_normalization") else 1) / np.sqrt(
            variance + node.attr("variance_epsilon")
        )
    return Affine(node.inputs[0], scale, beta - mean * scale)


def channel_axis_of(node: Node) -> int | None:
    """The axis, counted from the last, that the node's `data_format` gives the channels."""
    if not is_channels_first(node.attr("data_format")):
        return -1
    rank = node.output.shape.rank
    return None if rank is None else 1 - rank


def channel_vector(node: Node, value: Value) -> Array | None:
    """A constant input that holds one number for each of the node's channels."""
    axis, tensor = channel_axis_of(node), value.tensor
    if axis is None or tensor is None or len(tensor.shape) != 1 or not 0 < tensor.size <= _MAX_ELEMENTS:
        return None
    return along(tensor.array().astype(np.float64), axis)


def _broadcast_operand(operand: Value, shape: Shape) -> Array | None:
    """The constant, unless broadcasting against it might change the shape."""
    tensor = operand.tensor
    if tensor is None or not 0 < tensor.size <= _MAX_ELEMENTS or len(tensor.shape) > (shape.rank or 0):
        return None
    if any(size not in (1, shape[axis]) for axis, size in enumerate(tensor.shape, -len(tensor.shape))):
        return None
    return tensor.array().astype(np.float64)


def as_vector(array: Array, axis: int, count: int) -> Array | None:
    """One number for each of `count` channels, if the array varies along no other axis."""
    is_vector = set(varying_axes(array)) <= {axis} and array.size in (1, count)
    return np.broadcast_to(array.reshape(-1), count) if is_vector else None


def zero_padding(node: Node) -> tuple[int, ...] | None:
    """The zeros that the node puts before and after each axis, if that is what it does."""
    if node.op == "Pad" or (node.op == "PadV2" and node.inputs[2].uniform == 0):
        return node.inputs[1].ints
    return None
