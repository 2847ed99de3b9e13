"""Where a kernel that Grappler's remapper puts in the place of several ops computes something else.

Most happen only with oneDNN.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.ir.node import SINK
from tftrim.targets.fusions import ACTIVATIONS, BATCH_NORM_OPS, DENSE_ACTIVATIONS, LAYER_OPS
from tftrim.targets.grappler import Sight
from tftrim.targets.hazards.hazard import Cover, Finder, Harm, Hazard, is_rounded, with_constant

_ADDS = ("Add", "AddV2")
_BIAS_OPS = ("BiasAdd", *_ADDS, *BATCH_NORM_OPS)
_MAX_DEVIATIONS = 256
_MAX_TERMS_SUMMED_ALIKE = 384
_FUSED_EPSILON = 0.001
_GELU_NUMBERS = (0.5, 1, 3, 0.044715, math.sqrt(2 / math.pi), math.sqrt(0.5))
_ASSUMED_NUMBERS = {"Relu6": (3, 1 / 6), **dict.fromkeys(("Erf", "Erfc", "Tanh"), _GELU_NUMBERS)}
"""By the op at the heart of a hard swish or a GELU."""
_ASSUMED_WITHIN = 0.01
_SLOPPY_WITHIN = 1e-5
"""So near, a constant is the assumed one with few digits, and a model that had the fused kernel may keep it."""


def biases(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A layer and its bias -> one kernel."""
    if product := _biased_product(node, sight):
        yield Hazard(Harm.KERNEL, node, product, subject=sight.source(product).node)


def constant_matrices(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A fused MatMul sums a single row otherwise once its weights are constant. Apart, it sums as on a variable."""
    product = _biased_product(node, sight)
    if product and (matmul := sight.producer(product, "MatMul")) and sight.is_constant(weights := matmul.inputs[1]):
        terms = weights.shape[1 if matmul.attr("transpose_b") else 0] if weights.shape.rank == 2 else None
        if sight.is_sure or (isinstance(terms, int) and terms <= _MAX_TERMS_SUMMED_ALIKE):
            yield Hazard(Harm.KERNEL, node, product, subject=matmul)


def grouped_convolutions(node: Node, sight: Sight) -> Iterator[Hazard]:
    """The fused Conv2D without oneDNN refuses groups."""
    squeeze = sight.absorbed(node.inputs[0], "Squeeze")
    user = squeeze or node
    if convolution := sight.absorbed(user.inputs[0], "Conv2D"):
        image, kernel = (value.shape.dims if value.shape.rank == 4 else None for value in convolution.inputs)
        given, taken = image and image[1 if convolution.attr("data_format") == "NCHW" else -1], kernel and kernel[2]
        if not isinstance(given, int) or given != taken:
            harm = Harm.FAULT if isinstance(given, int) and isinstance(taken, int) else Harm.RISK
            yield Hazard(harm, user, user.inputs[0], subject=convolution)


def empty_products(node: Node, sight: Sight) -> Iterator[Hazard]:
    """The fused MatMul leaves the bias out where it has no terms to add."""
    product = _biased_product(node, sight)
    if product and (matmul := sight.producer(product, "MatMul")):
        a, b = (value.shape if value.shape.rank == 2 else Shape.UNKNOWN for value in matmul.inputs)
        terms = a[0 if matmul.attr("transpose_a") else 1], b[1 if matmul.attr("transpose_b") else 0]
        if not any(isinstance(count, int) and count for count in terms):
            yield Hazard(Harm.RISK, node, product, subject=matmul)


def activations(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A layer, its bias, perhaps a residual sum, and an activation -> one kernel, whose Relu turns NaN into 0.

    A convolution and a batch norm are also fused with a Tanh, for which there is no such kernel.
    """
    edges = [(node, node.inputs[0])]
    if residual := sight.producer(node.inputs[0], *_ADDS, "AddN"):
        edges += [(residual, value) for value in residual.inputs]
    for user, value in edges:
        if (bias := sight.absorbed(value, *_BIAS_OPS)) and _biased_product(bias, sight):
            if user is node and bias.op in BATCH_NORM_OPS and node.op == "Tanh":
                yield Hazard(Harm.FAULT, user, value)
            else:
                yield Hazard(Harm.NAN if node.op in ("Relu", "Relu6") else Harm.KERNEL, user, value)


def _biased_product(bias: Node, sight: Sight) -> Value | None:
    if not is_rounded(bias.output) or bias.attr("is_training"):
        return None
    for product, other in (bias.inputs, bias.inputs[::-1]) if bias.op in _ADDS else [bias.inputs[:2]]:
        if bias.op in _ADDS and not _is_bias(other, sight):
            continue
        if sight.absorbed(product, *(("Conv2D",) if bias.op in BATCH_NORM_OPS else LAYER_OPS)):
            return product
        scaling = sight.absorbed(product, "Mul")  # it goes into constant filters first
        layer = (pair := scaling and with_constant(scaling, sight)) and sight.absorbed(pair[0], "Conv2D", "Conv3D")
        if layer and sight.is_constant(layer.inputs[1]):
            return product
    return None


def _is_bias(value: Value, sight: Sight) -> bool:
    if sight.is_sure:
        return sight.is_constant(value) or sight.source(value).node.op in ("ReadVariableOp", "VariableV2")
    return all(size == 1 for size in (value.shape.dims or ())[:-1])


def spelt_out_batch_norms(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A batch norm by constants -> x * scale + (offset - mean * scale), which loses x if the mean is far larger."""
    _, scale, _, mean, variance = node.inputs
    if not node.attr("is_training") and sight.is_constant(scale) and sight.is_constant(variance):
        means, variances = sight.array(mean), sight.array(variance)
        is_centred = (
            means is not None
            and variances is not None
            and means.shape == variances.shape
            and (np.square(means / _MAX_DEVIATIONS) <= variances + node.attr("epsilon")).all()
        )
        yield Hazard(Harm.ROUNDING if is_centred else Harm.REGROUPING, node, variance, Cover.COMPUTATION)


def normalizations(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A layer or instance norm by Mean and SquaredDifference -> one kernel.

    Both take gamma and beta to have one number for each channel, and the first output of a node for their input.
    The layer norm takes epsilon to be 0.001.
    The root's consumers are not looked at closely, since other rewrites reorder them first.
    """
    total = sight.producer(node.inputs[0], *_ADDS)
    pair = total and with_constant(total, sight)
    variance = pair and sight.producer(pair[0], "Mean")
    difference = variance and _squared_difference(variance.inputs[0], sight)
    if not (total and pair and variance and difference):
        return
    axes = sight.array(variance.inputs[1])
    if axes is not None and (axes < 0).all():
        return
    is_misread = any(sight.source(value).port for value in difference.inputs)
    if is_misread or ((axes is None or axes.size == 1) and sight.number(pair[1]) != np.float32(_FUSED_EPSILON)):
        yield Hazard(Harm.FAULT, total, pair[1])
    elif not sight.is_sure or any(_is_scaling(user, sight) for user in node.output.consumers):
        yield Hazard(Harm.RISK, total, pair[1])


def _squared_difference(value: Value, sight: Sight) -> Node | None:
    square = sight.producer(value, "Square")
    return sight.absorbed(square.inputs[0], "Sub") if square else sight.producer(value, "SquaredDifference")


def _is_scaling(node: Node, sight: Sight) -> bool:
    return node.op == "Mul" and with_constant(node, sight) is not None


def leaky_relus(node: Node, sight: Sight) -> Iterator[Hazard]:
    """Maximum(x, c * x) -> LeakyRelu(x), for any c from 0 on, and of the first output of its node in the place of x."""
    for x, other in (node.inputs, node.inputs[::-1]):
        scaling = sight.producer(other, "Mul", "RealDiv", "Div") if is_rounded(x) else None
        pair = scaling and with_constant(scaling, sight)
        if scaling and pair and sight.source(pair[0]).node is sight.source(x).node:
            slope, is_same = sight.number(pair[1]), sight.source(pair[0]) is sight.source(x)
            is_right = (
                is_same and not sight.source(x).port and scaling.op == "Mul" and slope is not None and 0 < slope <= 1
            )
            yield Hazard(Harm.KERNEL if is_right else Harm.FAULT, scaling, pair[1])


def near_activations(node: Node, sight: Sight) -> Iterator[Hazard]:
    """What looks like a GELU or a hard swish becomes one, if each of its constants is within 0.01 of theirs."""
    assumed = [number for op, numbers in _ASSUMED_NUMBERS.items() if op in sight.ops for number in numbers]
    pair = with_constant(node, sight) if assumed and node.output.dtype is dtypes.float32 else None
    if pair and (number := sight.number(pair[1])):
        size = abs(float(number)) ** (-1 if node.op == "RealDiv" else 1)
        if (distance := min(abs(size - each) for each in assumed)) <= _ASSUMED_WITHIN:
            harm = Harm.KERNEL if distance < 1e-6 else Harm.RISK if distance < _SLOPPY_WITHIN else Harm.FAULT
            yield Hazard(harm, node, pair[1])


def gated_activations(node: Node, sight: Sight) -> Iterator[Hazard]:
    """x * Sigmoid(x) and x * Tanh(Softplus(x)) -> one kernel. The inner nodes go, even if they are fetched."""
    for x, gate in (node.inputs, node.inputs[::-1]):
        last = sight.producer(gate, "Sigmoid", "Tanh")
        first = last and (last if last.op == "Sigmoid" else sight.producer(last.inputs[0], "Softplus"))
        if first and last and sight.source(first.inputs[0]).node is sight.source(x).node:
            is_fetched = any(user.op == SINK for each in (first, last) for user in each.output.consumers)
            is_wrong = is_fetched or sight.source(first.inputs[0]) is not sight.source(x)
            yield Hazard(Harm.FAULT if is_wrong else Harm.KERNEL, node, gate, Cover.IDENTITY)


def attention_scores(node: Node, sight: Sight) -> Iterator[Hazard]:
    """A BatchMatMulV2, a scale and a mask -> one kernel, which is given the first output of each operand's node."""
    for scores, mask in (node.inputs, node.inputs[::-1]):
        scaling = sight.absorbed(scores, "Mul", "RealDiv", "Div")
        for user, value in [(scaling, each) for each in scaling.inputs] if scaling else [(node, scores)]:
            product = sight.absorbed(value, "BatchMatMulV2")
            factors = product and (scaling or sight.absorbed(product.inputs[0], "Mul", "RealDiv", "Div"))
            if factors and is_rounded(value):
                is_misread = any(sight.source(each).port for each in (mask, *factors.inputs))
                yield Hazard(Harm.FAULT if is_misread else Harm.KERNEL, user, value)


FINDERS: dict[Finder, tuple[str, ...]] = {
    biases: _BIAS_OPS,
    constant_matrices: ("BiasAdd", *_ADDS),
    grouped_convolutions: ("BiasAdd", *BATCH_NORM_OPS),
    empty_products: ("BiasAdd", *_ADDS),
    activations: ACTIVATIONS + DENSE_ACTIVATIONS,
    spelt_out_batch_norms: BATCH_NORM_OPS,
    normalizations: ("Rsqrt", "Sqrt"),
    leaky_relus: ("Maximum",),
    near_activations: ("Mul", *_ADDS, "RealDiv", "Pow"),
    gated_activations: ("Mul",),
    attention_scores: _ADDS,
}
