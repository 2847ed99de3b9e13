"""Activation functions, Softmax, and their gradients."""

from collections.abc import Callable, Sequence

import numpy as np

from tftrim.core.dims import Dim, Shape, maximum
from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Content
from tftrim.semantics.axes import Axes, aligned, elementwise_axes, rank_of
from tftrim.semantics.registry import axes_fn, flops_fn, kernel, shape_fn, values_fn
from tftrim.semantics.view import OpView

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772

_ACTIVATIONS: dict[str, Callable[[OpView, Array], Array]] = {
    "Relu": lambda _, x: np.maximum(x, 0),
    "Relu6": lambda _, x: np.clip(x, 0, 6),
    "LeakyRelu": lambda op, x: np.where(x > 0, x, x * x.dtype.type(op.attr("alpha"))),
    "Elu": lambda _, x: np.where(x < 0, np.expm1(x), x),
    "Selu": lambda _, x: _SELU_SCALE * np.where(x < 0, _SELU_ALPHA * np.expm1(x), x),
    "Softplus": lambda _, x: np.logaddexp(x, 0),
    "Softsign": lambda _, x: x / (np.abs(x) + 1),
}
ACTIVATION_OPS = tuple(_ACTIVATIONS)
_SOFTMAX_FLOPS_PER_ELEMENT = 5  # maximum, subtract, exponentiate, add, divide


@shape_fn(*_ACTIVATIONS)
def activation(op: OpView, features: Shape) -> Shape:
    return features


@shape_fn(*(f"{name}Grad" for name in _ACTIVATIONS))
def activation_gradient(op: OpView, gradient: Shape, features: Shape) -> Shape:
    return op.require_same(gradient, features, "the shapes of the gradient and the features")


axes_fn(*_ACTIVATIONS, *(f"{name}Grad" for name in _ACTIVATIONS))(elementwise_axes)


@shape_fn("Softmax", "LogSoftmax")
def softmax(op: OpView, logits: Shape) -> Shape:
    return logits.with_rank_at_least(1)


@axes_fn("Softmax", "LogSoftmax")
def softmax_axes(op: OpView, output: Shape, logits: Shape) -> Axes:
    last = rank_of(output) - 1
    return Axes((aligned(logits, output),), mixed=(last,), loose=last)


def _kernels_agree(op: OpView, features: Array) -> bool:
    """TensorFlow's kernels differ among themselves on NaN and infinity, and in how they round 16-bit floats."""
    dtype = op.dtype()
    return dtype.is_integer or (dtype in (dtypes.float32, dtypes.float64) and bool(np.isfinite(features).all()))


@kernel(*_ACTIVATIONS)
def activation_kernel(op: OpView, features: Array) -> Array | None:
    return _ACTIVATIONS[op.name](op, features) if _kernels_agree(op, features) else None


@kernel("Softmax", "LogSoftmax")
def softmax_kernel(op: OpView, logits: Array) -> Array | None:
    if not _kernels_agree(op, logits):
        return None
    shifted = logits - logits.max(axis=-1, keepdims=True, initial=-np.inf)
    powers = np.exp(shifted)
    total = powers.sum(axis=-1, keepdims=True)
    result: Array = powers / total if op.name == "Softmax" else shifted - np.log(total)
    return result


@values_fn("Relu")
def relu_values(op: OpView) -> Sequence[Content] | None:
    elements = op.elements(0)
    return None if elements is None else [tuple(None if each is None else maximum(each, 0) for each in elements)]


@flops_fn(*_ACTIVATIONS)
def activation_flops(op: OpView, output: Shape, features: Shape) -> Dim | None:
    return output.size


@flops_fn("Softmax", "LogSoftmax")
def softmax_flops(op: OpView, output: Shape, logits: Shape) -> Dim | None:
    return (output + Shape.of(_SOFTMAX_FLOPS_PER_ELEMENT)).size
