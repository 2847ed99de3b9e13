"""Fold constant scales and shifts, such as batch norms, into the weights and the bias of a neighbouring layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array, ComputedTensor, DType, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import sole
from tftrim.rewrite.pattern import ANY, op, var
from tftrim.semantics.normalization import FUSED_BATCH_NORMS
from tftrim.targets.fusions import ACTIVATIONS
from tftrim.views.affine import (
    AFFINE_OPS,
    REARRANGING_OPS,
    SHIFT_OPS,
    Affine,
    affine_of,
    as_vector,
    channel_axis_of,
    channel_vector,
    zero_padding,
)
from tftrim.views.linear import (
    CONVOLUTIONS,
    PRODUCTS,
    Linear,
    holds,
    is_cheap_to_change,
    is_finite_as,
    linear_of,
    magnitude,
    measured_peak,
    peak_of,
)
from tftrim.views.moves import moved_across

_SUMS = frozenset(SHIFT_OPS) - {"Sub"}
_LAYER_OPS = frozenset({*CONVOLUTIONS, *PRODUCTS})
_TAIL_OPS = _LAYER_OPS | {*SHIFT_OPS, *REARRANGING_OPS, "Relu", "LeakyRelu"}
_HEAD_OPS = frozenset({*AFFINE_OPS, *REARRANGING_OPS, "Pad", "PadV2"})
_MAX_DISTANCE = 8
"""How many nodes may lie between a layer and what is folded into it."""
_MAX_CANCELLATION = 1 << 12
"""Shifts that cancel by more than this factor are there for the rounding that they cause."""
_MAX_SHIFTED_TERM = 32
"""A shift that moves behind a layer is subtracted from sums that contain it. Larger terms would drown the signal."""
_MAX_MOVED_SHIFT = 512
"""The same for the shift itself, since small weights shrink the signal as much as the terms."""
_MIN_DIVISOR = 2.0**-20


class Tail(NamedTuple):
    """A layer and the nodes after it, restated as: the layer, `scale`, `shift`, then the `carriers` in order."""

    layer: Linear
    scale: Array | None
    shift: Array | None
    carriers: list[Node]
    shift_count: int
    """How many nodes make up the shift."""

    def folded(self, patch: Patch) -> Value | None:
        layer = self.layer
        if self.shift is not None and not is_finite_as(layer.weights.dtype, self.shift):
            return None
        value = layer.node.output
        if self.scale is not None:
            if (weights := layer.scaled(self.scale, layer.output_axes)) is None:
                return None
            value = layer.rebuilt(patch, weights=weights)
        if self.shift is not None:
            value = layer.shifted(patch, value, self.shift)
        return _carried(patch, value, self.carriers)


def _may_round(patch: Patch) -> bool:
    """Rounding weights of 16 bits anew visibly changes a result."""
    return patch.allows(Math.FAST) or patch.root.output.dtype in (dtypes.float32, dtypes.float64)


def _carried(patch: Patch, value: Value, carriers: Sequence[Node]) -> Value:
    for carrier in carriers:
        value = patch.like(carrier, value, *carrier.inputs[1:])
    return value


def _follows_a_layer(node: Node) -> bool:
    """Far quicker than `_tail`, which reads each constant on its way."""
    for _ in range(_MAX_DISTANCE):
        is_swapped = len(node.inputs) == 2 and node.op in AFFINE_OPS and node.inputs[0].tensor is not None
        node = (value := node.inputs[is_swapped]).node
        if not value.has_one_use or node.op not in _TAIL_OPS:
            return False
        if node.op in _LAYER_OPS:
            return True
    return False


def _tail(last: Affine) -> Tail | None:
    """Walk up to a layer, through other shifts and through nodes that the scale and the shift can cross."""
    value, scale, shift = last
    carriers: list[Node] = []
    shift_count = int(shift is not None)
    for _ in range(_MAX_DISTANCE):
        if (node := sole(value)) is None:
            return None
        if (layer := linear_of(node)) is not None:
            return Tail(layer, scale, shift, carriers[::-1], shift_count)
        if (inner := affine_of(node)) is not None and inner.scale is None and inner.shift is not None:
            if (shift := _summed(inner.shift if scale is None else inner.shift * scale, shift)) is None:
                return None
            value, shift_count = inner.source, shift_count + 1
        elif (crossed := _before(node, scale, shift)) is not None:
            value, (scale, shift) = node.inputs[0], crossed
            carriers.append(node)
        else:
            return None
    return None


def _summed(first: Array, second: Array | None) -> Array | None:
    if second is None:
        return first
    total: Array = first + second
    is_compact = total.size == max(first.size, second.size)
    return total if is_compact and (np.abs(first) <= _MAX_CANCELLATION * np.maximum(np.abs(total), 1)).all() else None


def _both_across(
    node: Node, scale: Array | None, shift: Array | None, *, downstream: bool
) -> list[Array | None] | None:
    if node.op not in REARRANGING_OPS or node.op == "SpaceToBatchND":  # a shift would miss the zeros that are added
        return None
    moved = [None if part is None else moved_across(part, node, downstream=downstream) for part in (scale, shift)]
    return moved if (moved[0] is None, moved[1] is None) == (scale is None, shift is None) else None


def _before(node: Node, scale: Array | None, shift: Array | None) -> list[Array | None] | None:
    """The scale and the shift that do to the node's first input what these do to its output."""
    if node.op in REARRANGING_OPS or scale is None or shift is not None:
        return _both_across(node, scale, shift, downstream=False)
    if node.op in ("Relu", "LeakyRelu") and (scale > 0).all():
        return [scale, None]
    is_product = node.op in PRODUCTS and node.inputs[0].dtype is node.output.dtype
    return [scale.reshape(()), None] if is_product and scale.size == 1 else None


@rule(*AFFINE_OPS, math=Math.SAFE)
def fold_scales(node: Node, patch: Patch) -> Patch | None:
    """A batch norm or constant scale after a convolution or matrix product -> its weights and one BiasAdd."""
    affine = None if node.op in _SUMS or not _follows_a_layer(node) else affine_of(node)
    if affine is None or affine.scale is None or not _may_round(patch):
        return None
    tail = _tail(affine)
    folded = tail and tail.folded(patch)
    return None if folded is None else patch.replace(node.output, folded)


@rule(*SHIFT_OPS, math=Math.SAFE)
def fold_shifts(node: Node, patch: Patch) -> Patch | None:
    """Constant shifts after a convolution or matrix product -> one BiasAdd, which TensorFlow fuses with it."""
    affine = affine_of(node) if _follows_a_layer(node) else None
    tail = None if affine is None or affine.scale is not None else _tail(affine)
    if tail is None or not (_may_round(patch) if tail.shift_count > 1 else _becomes_fusible(node, tail)):
        return None
    folded = tail.folded(patch)
    return None if folded is None else patch.replace(node.output, folded)


def _becomes_fusible(node: Node, tail: Tail) -> bool:
    """The Reshapes around a MatMul are left next to it, where another rule can remove them."""
    fusible = CONVOLUTIONS if tail.carriers else () if node.op == "BiasAdd" else ("MatMul", *CONVOLUTIONS)
    return tail.layer.node.op in fusible and tail.shift is not None and tail.layer.bias(tail.shift) is not None


_REARRANGED_LAYER = op("Squeeze", "Reshape", "BatchToSpaceND")(op.BiasAdd(op(*CONVOLUTIONS)(...).sole, ANY).sole, ...)


@rule(op(*ACTIVATIONS)(_REARRANGED_LAYER.sole.named("carrier")), math=Math.SAFE, rounds=False)
def hoist_activations(patch: Patch, node: Node, carrier: Node) -> Value:
    """Move an activation ahead of a Squeeze or Reshape, next to the convolution and BiasAdd that it fuses with."""
    return _carried(patch, patch.like(node, carrier.inputs[0]), [carrier])


@rule(*CONVOLUTIONS, *PRODUCTS, math=Math.SAFE)
def fold_input_scales(node: Node, patch: Patch) -> Patch | None:
    """A constant scale before a convolution or matrix product -> its weights."""
    layer = linear_of(node) if any(value.node.op in _HEAD_OPS for value in node.inputs) else None
    if layer is None or not _may_round(patch) or (head := _head(layer, through_shifts=True)) is None:
        return None
    (value, scale, shift), between = head
    if scale is None or shift is not None:
        return None
    for step in between:
        if (affine := affine_of(step)) is not None:
            # x * scale + shift is (x + shift / scale) * scale.
            if (shift := _unscaled(affine.shift, scale, layer.weights.dtype)) is None:
                return None
            value = patch.op("AddV2", value, shift)
        elif (scale := moved_across(scale, step, downstream=True)) is not None:
            value = _carried(patch, value, [step])
        else:
            return None
    weights = layer.scaled(scale, layer.input_axes)
    return None if weights is None else patch.replace(node, layer.rebuilt(patch, data=value, weights=weights))


def _unscaled(shift: Array | None, scale: Array, dtype: DType) -> Array | None:
    if shift is None or (np.abs(scale) < _MIN_DIVISOR).any():
        return None
    quotient: Array = shift / scale
    return quotient if quotient.size == max(shift.size, scale.size) and is_finite_as(dtype, quotient) else None


@rule(*CONVOLUTIONS, *PRODUCTS, math=Math.SAFE)
def fold_input_shifts(node: Node, patch: Patch) -> Patch | None:
    """A batch norm or constant shift before a matrix product or an unpadded convolution -> its weights and bias."""
    layer = linear_of(node) if any(value.node.op in _HEAD_OPS for value in node.inputs) else None
    if layer is None or not _may_round(patch) or (head := _head(layer, through_shifts=False)) is None:
        return None
    (source, scale, shift), carriers = head
    if shift is None or (scale is None and not _is_shifted(node.output)):
        return None
    for carrier in carriers:
        if (crossed := _both_across(carrier, scale, shift, downstream=True)) is None:
            return None
        scale, shift = crossed
    assert shift is not None
    if not layer.has_uniform_response or magnitude(shift) > _MAX_MOVED_SHIFT:
        return None
    if not magnitude(shift) * measured_peak(layer.weights) <= _MAX_SHIFTED_TERM:
        return None
    weights = None if scale is None else layer.scaled(scale, layer.input_axes)
    if (weights is None and scale is not None) or (bias := layer.response(shift)) is None:
        return None
    output = layer.rebuilt(patch, data=_carried(patch, source, carriers), weights=weights)
    return patch.replace(node, layer.shifted(patch, output, bias)) if is_finite_as(layer.weights.dtype, bias) else None


def _head(layer: Linear, *, through_shifts: bool) -> tuple[Affine, list[Node]] | None:
    """The nearest scale or shift before the layer, and the nodes from there to the layer."""
    value, between = layer.node.inputs[layer.data_port], list[Node]()
    while len(between) < _MAX_DISTANCE and (node := sole(value)) is not None:
        affine = affine_of(node)
        if affine is not None and not (through_shifts and affine.scale is None):
            return affine, between[::-1]
        if affine is None and node.op not in REARRANGING_OPS and zero_padding(node) is None:
            break
        value = node.inputs[0] if affine is None else affine.source
        between.append(node)
    return None


def _is_shifted(output: Value) -> bool:
    """Whether a shift follows, which a new one would merge with."""
    affine = affine_of(output.consumers[0]) if output.has_one_use else None
    return affine is not None and affine.shift is not None


@rule(*AFFINE_OPS, math=Math.SAFE)
def fold_into_batch_norms(node: Node, patch: Patch) -> Patch | None:
    """A constant scale or shift beside a FusedBatchNorm that stays -> its scale, offset and mean."""
    if node.op not in FUSED_BATCH_NORMS and not any(value.node.op in FUSED_BATCH_NORMS for value in node.inputs):
        return None
    outer = affine_of(node)
    before = outer and sole(outer.source)
    if outer is None or before is None or (node.op not in FUSED_BATCH_NORMS and before.op not in FUSED_BATCH_NORMS):
        return None
    if not _may_round(patch) or (inner := affine_of(before)) is None:
        return None
    norm, other = (before, outer) if before.op in FUSED_BATCH_NORMS else (node, inner)
    vectors = _absorbed(norm, other, is_after=norm is before)
    if vectors is None or not all(is_finite_as(dtypes.float32, vector) for vector in vectors):
        return None
    return patch.replace(node.output, patch.like(norm, inner.source, *vectors, norm.inputs[4]))


def _absorbed(norm: Node, other: Affine, *, is_after: bool) -> list[Array] | None:
    """The scale, offset and mean with which the batch norm does the work of its neighbour too."""
    axis, (gamma, beta, mean) = channel_axis_of(norm), (channel_vector(norm, value) for value in norm.inputs[1:4])
    if axis is None or gamma is None or beta is None or mean is None:
        return None
    gamma, beta, mean = gamma.ravel(), beta.ravel(), mean.ravel()
    scale = as_vector(np.ones(()) if other.scale is None else other.scale, axis, gamma.size)
    shift = as_vector(np.zeros(()) if other.shift is None else other.shift, axis, gamma.size)
    if scale is None or shift is None:
        return None
    if is_after:
        offset = _summed(beta * scale, shift)
        return None if offset is None else [gamma * scale, offset, mean]
    centre = _unscaled(_summed(-shift, mean), scale, dtypes.float32)
    return None if centre is None else [gamma * scale, beta, centre]


@rule(op.MatMul(op.MatMul(var.x, ANY).sole.named("inner"), ANY, transpose_a=False), math=Math.FAST)
def merge_matmuls(patch: Patch, node: Node, inner: Node, x: Value) -> Value | None:
    """MatMul(MatMul(x, a), b) -> MatMul(x, a @ b), unless the product is larger than its factors."""
    a, b, flips = inner.inputs[1].tensor, node.inputs[1].tensor, (inner.attr("transpose_b"), node.attr("transpose_b"))
    if a is None or b is None or linear_of(inner) is None or linear_of(node) is None:
        return None
    (rows, shared), (other, columns) = a.shape[:: -1 if flips[0] else 1], b.shape[:: -1 if flips[1] else 1]
    if shared != other or rows * columns > a.size + b.size:
        return None
    if not all(is_cheap_to_change(each.inputs[1]) for each in (inner, node)):
        return None
    if not holds(a.dtype, peak_of(a) * peak_of(b)) or not holds(a.dtype, peak_of(a) * peak_of(b) * shared):
        return None

    def multiply(*factors: Array) -> Array:
        wide = np.promote_types(a.dtype.numpy, np.float32)
        left, right = (np.asarray(each.T if flip else each, wide) for each, flip in zip(factors, flips))
        product: Array = left @ right
        return product

    merged = ComputedTensor(a.dtype, (rows, columns), multiply, (a, b), ("matmul", flips))
    return patch.like(inner, x, patch.const(merged), transpose_b=False)
