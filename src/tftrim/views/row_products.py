"""A product that multiplies each row of a value by the same matrix, whatever the ranks of the two."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from tftrim.ir import Node, Value
from tftrim.semantics.contractions import BATCH_MATMUL_OPS, ELLIPSIS, parse_equation


class RowProduct(NamedTuple):
    x: Value
    row_axes: int
    """How many leading axes of `x` make its rows. The result starts with the same."""
    weights: Value
    """They hold `depth` by `width` elements, or the reverse if they are transposed."""
    depth: int
    width: int
    is_transposed: bool


def row_product_of(node: Node) -> RowProduct | None:
    if len(node.inputs) != 2 or not node.output.produced_by(*BATCH_MATMUL_OPS, "Einsum"):
        return None
    if any(value.dtype is not node.output.dtype or value.shape.rank is None for value in node.inputs):
        return None
    if node.op == "Einsum":
        return _einsum(node, 0) or _einsum(node, 1)
    x, weights = node.inputs
    is_one_matrix = weights.shape[:-2].size == 1 and x.shape.rank == node.output.shape.rank
    if not is_one_matrix or node.attr("adj_x") or (node.op == "BatchMatMul" and x.shape[:-2].size != 1):
        return None
    return _fitted(x, 1, weights, skipped=len([*weights.shape]) - 2, is_transposed=node.attr("adj_y"))


def _einsum(node: Node, port: int) -> RowProduct | None:
    """With `x` at this port."""
    equation = parse_equation(node.attr("equation"))
    if equation is None or len(equation.inputs) != 2:
        return None
    own, other = equation.inputs[port], equation.inputs[1 - port]
    summed = "".join(label for label in own if label in other)
    rows, columns = own.removesuffix(summed), "".join(label for label in other if label not in own)
    if ELLIPSIS in other or len({*rows, *summed, *columns}) != len(rows + summed + columns):
        return None
    if not summed or equation.output != rows + columns or other not in (summed + columns, columns + summed):
        return None
    is_transposed = other != summed + columns
    return _fitted(node.inputs[port], len(summed), node.inputs[1 - port], skipped=0, is_transposed=is_transposed)


def _fitted(x: Value, summed_axes: int, weights: Value, *, skipped: int, is_transposed: bool) -> RowProduct | None:
    sizes, row_axes = weights.shape[skipped:].static, len([*x.shape]) - summed_axes
    if not sizes or 0 in sizes or row_axes < 1 or (x.tensor is not None and weights.tensor is None):
        return None
    summed = sizes[-summed_axes:] if is_transposed else sizes[:summed_axes]
    if x.shape[row_axes:].static != summed:
        return None
    return RowProduct(x, row_axes, weights, prod(summed), prod(sizes) // prod(summed), is_transposed)
