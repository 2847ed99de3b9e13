"""How large the numbers in a layer can get, as far as weights and normalizations bound them."""

from __future__ import annotations

import math

from tftrim.core.dims import Dim
from tftrim.ir import Value
from tftrim.rewrite.operands import ADD_OPS, reduced_axes
from tftrim.rewrite.pattern import ANY, op, scalar, var
from tftrim.semantics import axes_of, moved_inputs
from tftrim.views.linear import PRODUCTS, peak_of

_MAX_DEPTH = 24
_SLACK = 1.01
"""For rounding."""
_NORMALIZED = var.x * op.Rsqrt(op.Mean(op.Square(var.x), ANY, keep_dims=True).named("mean") + scalar.epsilon)


def largest_magnitude(value: Value) -> float:
    """No element but a NaN exceeds it. Infinite if nothing is known."""
    largest = _bound(value, _MAX_DEPTH, {})
    return math.inf if math.isnan(largest) else largest * _SLACK


def _bound(value: Value, depth: int, known: dict[Value, float]) -> float:
    if value not in known:
        known[value] = _derived(value, depth, known) if depth and value.dtype and value.dtype.is_float else math.inf
    return known[value]


def _derived(value: Value, depth: int, known: dict[Value, float]) -> float:
    node = value.node
    if value.tensor is not None:
        return peak_of(value.tensor) if value.tensor.size else 0
    if not value.produced_by(node.op):
        return math.inf
    if (found := _NORMALIZED.match(value)) and found.epsilon > 0 and (axes := reduced_axes(found.mean)):
        return math.sqrt(_count([found.x.shape[axis] for axis in axes]))
    if node.op in ("Tanh", "Sigmoid", "Sin", "Cos"):
        return 1
    moved = node.inputs[:1] if node.op in ("GatherV2", "Gather", "GatherNd") else moved_inputs(node)
    if moved and node.op != "PadV2":
        return sum(_bound(each, depth - 1, known) for each in moved)
    if node.op in (*ADD_OPS, "BiasAdd", "Sub", "Relu"):
        return sum(_bound(each, depth - 1, known) for each in node.inputs)
    if node.op not in (*PRODUCTS, "Mul") or not (axes_map := axes_of(node)):
        return math.inf
    # An axis that both operands sum over is listed twice, as all are but some of an Einsum.
    summed = [
        size for x, run in zip(node.inputs, axes_map.inputs) for size, to in zip(x.shape, run or ()) if to is None
    ]
    terms = _count(summed) if node.op == "Einsum" else math.sqrt(_count(summed))
    return terms * math.prod(_bound(each, depth - 1, known) for each in node.inputs)


def _count(sizes: list[Dim | None]) -> float:
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes)
