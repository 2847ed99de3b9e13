"""Run large dense layers in integers. This changes the answers.

Weights get a scale for each column. Activations get a range for each row as the model runs, so nothing is calibrated.
Of TensorFlow's integer products only oneDNN's convolution is fast, so the rows become the pixels of one image.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.tensors import LARGE_BYTES, Array, ComputedTensor, Tensor, as_tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Scope, Stage, graph_pass, rule
from tftrim.targets import Runtime, Target
from tftrim.targets.cpu import bodies_without_onednn, gains_in_integers
from tftrim.transforms.lower.variables import KeptConstants, supply_from_top
from tftrim.transforms.quantize.storage import input_scales, rounded_steps
from tftrim.views.stored_weights import Weight

_WEIGHT_STEPS = 64
"""Without VNNI a processor adds two products in 16 bits, where 2 * 255 * 127 would not fit."""
_INPUT_STEPS = 255
_MAX_TERMS = 2**31 // (_WEIGHT_STEPS * _INPUT_STEPS)
_LEAST_STEP = 1e-30
"""For a row or a column of equal numbers."""
_MAX_SPREAD = 8


class _Weights(NamedTuple):
    """The matrix is `balance * steps * scales`, and `sums` are those of the columns of `steps`."""

    steps: Value
    scales: Value
    sums: Value
    balance: Value | None


class _Made(dict[Hashable, _Weights]):
    """Layers that shared their weights go on sharing them."""


class _Plain(dict[Value, Value]):
    """For a filter, its Bitcast."""


class _Switches(set[Node]):
    """The constants that `expose_switches` turns into inputs."""


def switch_name(index: int) -> str:
    """Of the input that leaves a layer in float if it is fed -1. The index is that in `Journal.dense_layers`."""
    return f"tftrim_layer_{index}"


def _asks_for_integers(target: Target) -> bool:
    return target.integers is not None


def _asks_for_switches(target: Target) -> bool:
    return target.integers is not None and target.integers.is_switchable


@rule("MatMul", math=Math.EXACT, stage=Stage.LOWER, when=_asks_for_integers, required=True)
def quantize_dense_layers(node: Node, patch: Patch) -> Patch | None:
    """With --quantize, a large MatMul by constant weights -> a product of 8-bit integers."""
    job, (x, weights) = patch.scope.job, node.inputs
    matrix, plan, layers = weights.tensor, job.target.integers, job.journal.dense_layers
    if plan is None or matrix is None or len(matrix.shape) != 2:
        return None
    terms, width = matrix.shape[:: -1 if node.attr("transpose_b") else 1]
    reason = "as asked" if node.name in plan.floats else _obstacle(node, terms, width, patch.scope)
    if reason or (integers := _in_integers(patch, node)) is None:
        layers[node.name] = reason or "with weights that are not finite"
        return None
    layers[node.name] = None
    result = _product(patch, x, integers, terms, width)
    if plan.is_switchable:
        switch = patch.const(list(layers).index(node.name))
        job.memo(_Switches).add(switch.node)
        result = patch.op("SelectV2", patch.op("Less", switch, 0), patch.like(node, x, weights), result)
    return patch.replace(node, result)


@rule("QuantizedConv2D", math=Math.EXACT, stage=Stage.LOWER, when=lambda target: target.runtime is Runtime.ONEDNN)
def store_filters_as_int8(node: Node, patch: Patch) -> Patch | None:
    """A large qint8 filter -> a Bitcast of int8, which TensorFlow folds. It copies qint8 as text while it loads."""
    image, filters, *ranges = node.inputs
    stored = filters.node.inputs[0] if filters.produced_by("Bitcast") else filters
    tensor, kept = stored.tensor, patch.scope.job.memo(KeptConstants)
    if filters.dtype is not dtypes.qint8 or tensor is None or tensor.nbytes < LARGE_BYTES:
        return None
    if stored is filters:
        plain = patch.scope.memo(_Plain)
        if filters not in plain or plain[filters].node not in patch.scope.graph:
            stored = patch.const(ComputedTensor(dtypes.int8, tensor.shape, np.asarray, (tensor,), "plain"))
            plain[filters] = patch.op("Bitcast", stored, type=dtypes.qint8)
            kept.add(stored.node)
        return patch.replace(node, patch.like(node, image, plain[filters], *ranges).node.outputs)
    kept.add(stored.node)
    return None


@graph_pass(Stage.FIT, when=_asks_for_switches, required=True)
def expose_switches(scope: Scope) -> None:
    """While --quantize measures each layer's error, give it an input that chooses between float and integers."""
    graph, inputs = scope.graph, dict[str, Value]()

    def supply(switch: Weight) -> Value:
        if (name := switch_name(int(switch.stored.array()))) not in inputs:
            default = graph.add(graph.make_const(f"{name}/default", switch.stored)).output
            node = graph.add(graph.make(name, "PlaceholderWithDefault", [default], shape=Shape.SCALAR))
            node.is_pinned = node.output.is_fed = True
            inputs[name] = node.output
        return inputs[name]

    supply_from_top(scope, scope.job.memo(_Switches), supply)


def _obstacle(node: Node, terms: int, width: int, scope: Scope) -> str | None:
    if not gains_in_integers(terms, width):
        return "too narrow to gain"
    if node.output.dtype is not dtypes.float32:
        return "not of float32"
    if terms > _MAX_TERMS:
        return "too deep for sums of 32 bits"
    if node.operator.is_clustered or "GPU" in node.device.upper():
        return "placed off the CPU"
    if scope.graph.is_body and scope.graph in bodies_without_onednn(scope.job.module):
        return "in a function that TensorFlow runs without oneDNN"
    return "with a transposed input" if node.attr("transpose_a") else None


def _product(patch: Patch, x: Value, weights: _Weights, terms: int, width: int) -> Value:
    """With x = low + step * levels, x @ steps is step * (levels @ steps) + low * sums."""
    op = patch.op
    if weights.balance is not None:
        x = op("Mul", x, weights.balance)
    low, high = (op(extreme, x, 1, keep_dims=True) for extreme in ("Min", "Max"))
    step = op("Maximum", op("Mul", op("Sub", high, low), 1 / _INPUT_STEPS), _LEAST_STEP)
    levels = op("Cast", op("AddV2", op("Mul", op("Sub", x, low), op("Reciprocal", step)), 0.5), DstT=dtypes.uint8)
    image = op("Bitcast", op("Reshape", levels, [1, 1, -1, terms]), type=dtypes.quint8)
    ranges = 0.0, 255.0, -127.0, 127.0  # those in which each integer stands for itself
    window = {"strides": (1, 1, 1, 1), "padding": "VALID"}
    sums = op("QuantizedConv2D", image, weights.steps, *ranges, out_type=dtypes.qint32, **window)
    sums = op("Reshape", op("Cast", op("Bitcast", sums, type=dtypes.int32), DstT=dtypes.float32), [-1, width])
    return op("Mul", op("AddV2", op("Mul", sums, step), op("MatMul", low, weights.sums)), weights.scales)


def _in_integers(patch: Patch, layer: Node) -> _Weights | None:
    made, tensor, is_transposed = patch.scope.memo(_Made), layer.inputs[1].tensor, layer.attr("transpose_b")
    assert tensor is not None
    key = layer.inputs[1], is_transposed
    if key in made and made[key].steps.node in patch.scope.graph:
        return made[key]
    if is_transposed:
        tensor = ComputedTensor(tensor.dtype, tensor.shape[::-1], np.transpose, (tensor,), "transpose")
    sizes = np.abs(matrix := tensor.array())
    if not np.isfinite(sizes.max()):
        return None
    balance = _balance(sizes)
    peaks = (sizes / balance[0] if balance else sizes).max(0)
    factors = [np.maximum(peaks / _WEIGHT_STEPS, _LEAST_STEP), *balance]
    sums = rounded_steps(matrix, *factors).sum(0, keepdims=True)
    made[key] = _Weights(
        patch.const(_filter(tensor, factors)),
        patch.const(factors[0], dtypes.float32),
        patch.const(sums, dtypes.float32),
        patch.const(balance[0].ravel(), dtypes.float32) if balance else None,
    )
    return made[key]


def _balance(sizes: Array) -> list[Array]:
    """Factors for the inputs, where a folded normalization left the rows of the weights at sizes of their own.

    In trained weights the few large rows tend to meet the largest activations, which must not grow further.
    """
    with np.errstate(all="ignore"):
        scales = input_scales(sizes, (1,))
    if not scales:
        return []
    low, usual, high = np.quantile(scales[0], (0.1, 0.5, 0.9))
    if high > _MAX_SPREAD * low:
        return scales
    is_faint = scales[0] < usual / _MAX_SPREAD
    return [np.where(is_faint, scales[0] / usual, 1).astype(sizes.dtype)] if is_faint.any() else []


def _filter(matrix: Tensor, factors: list[Array]) -> Tensor:
    def compute(*arrays: Array) -> Array:
        return rounded_steps(*arrays)[None, None]

    operands = matrix, *(as_tensor(each, dtypes.float32) for each in factors)
    return ComputedTensor(dtypes.qint8, (1, 1, *matrix.shape), compute, operands, "integer filter")
