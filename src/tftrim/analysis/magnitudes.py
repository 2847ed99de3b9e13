"""How large the elements of a float tensor typically are. An estimate to the order of magnitude, not a bound."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from math import inf, isfinite, prod, sqrt

import numpy as np

from tftrim.core.tensors import Tensor
from tftrim.ir import Node, Value
from tftrim.semantics import axes_of, moved_inputs
from tftrim.semantics.contractions import BATCH_MATMUL_OPS
from tftrim.semantics.normalization import FUSED_BATCH_NORMS

MODEST = 100.0
"""What an input is taken not to pass."""
PRODUCT_OPS = ("MatMul", *BATCH_MATMUL_OPS, "Einsum")
_SAMPLED_WEIGHTS = 4096
_SUMS = ("Add", "AddV2", "AddN", "Sub", "BiasAdd", "Maximum", "Minimum", "Select", "SelectV2")
_KEEPING = ("Identity", "StopGradient", "Cast", "Neg", "Abs", "Mean", "Max", "Min", "Sum")
_RECTIFIERS = ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus")
_SQUASHING = ("Softmax", "Sigmoid", "Tanh", "Erf", "Erfc", "Sin", "Cos", "Sign", "OnesLike", "ZerosLike")
_FORMULAS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(_SUMS, lambda *terms: max(terms)),
    **dict.fromkeys((*_KEEPING, *_RECTIFIERS), lambda x, *arguments: x),
    **dict.fromkeys(_SQUASHING, lambda x: 1.0),
    **dict.fromkeys(("Div", "RealDiv", "DivNoNan"), lambda a, b: a / b),
    "Fill": lambda sizes, x: x,
    "Mul": lambda a, b: a * b,
    "Square": lambda x: x * x,
    "SquaredDifference": lambda a, b: max(a, b) ** 2,
    "Sqrt": sqrt,
    "Rsqrt": lambda x: 1 / sqrt(x),
    "Reciprocal": lambda x: 1 / x,
}


class Magnitudes(dict[Value, float]):
    """Infinite where nothing can be said, or where an element may not be finite. `order` is topological."""

    def __init__(self, order: Iterable[Node], modest_inputs: Container[Value]) -> None:
        for node in order:
            for value in node.outputs:
                if value.uses:
                    self[value] = MODEST if value in modest_inputs and _is_float(value) else self._estimate(value)

    def __missing__(self, value: Value) -> float:
        return inf

    def _estimate(self, value: Value) -> float:
        node, bounds = value.node, value.bounds
        if bounds is not None:
            return min(max(-bounds.low, bounds.high), MODEST)
        if not _is_float(value) or value.is_opaque:
            return inf
        if value.tensor is not None:
            return _root_mean_square(value.tensor, is_sampled=all(user.op in PRODUCT_OPS for user, _ in value.uses))
        operands = [self[each] for each in node.inputs]
        if not all(map(isfinite, operands)) or not node.operator.is_understood:
            return inf
        try:
            return self._result(node, operands)
        except ArithmeticError:
            return inf

    def _result(self, node: Node, operands: list[float]) -> float:
        if node.op in _FORMULAS:
            return _FORMULAS[node.op](*operands)
        if moved := moved_inputs(node):
            return max(self[value] for value in moved)
        if node.op in FUSED_BATCH_NORMS and node.attr("is_training"):
            return max(operands[1:3])
        if node.op == "Pow" and (power := node.inputs[1].uniform) is not None and power in (2, 3):
            return float(operands[0] ** int(power))
        axes = axes_of(node) if node.op in PRODUCT_OPS else None
        if axes is None or axes.inputs[-1] is None:
            return inf
        summed = [size for size, axis in zip(node.inputs[-1].shape, axes.inputs[-1]) if axis is None]
        return prod(operands) * sqrt(prod(size for size in summed if isinstance(size, int)))


def _is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float


def _root_mean_square(tensor: Tensor, *, is_sampled: bool) -> float:
    """Of a table's largest row, since each may be used alone."""
    if not tensor.is_readable:
        return inf
    if not tensor.size or tensor.uniform is not None:
        return abs(float(tensor.uniform)) if tensor.size else 0.0
    array = tensor.array()
    rows = array.reshape(1, -1)[:, :: tensor.size // _SAMPLED_WEIGHTS | 1] if is_sampled else array
    rows = rows.reshape(-1, rows.shape[-1]).astype(np.float32, copy=False)
    with np.errstate(all="ignore"):
        largest = float(np.einsum("ij,ij->i", rows, rows).max())
    return sqrt(largest / rows.shape[1]) if isfinite(largest) else inf
