"""A dense layer with constant weights, and the parts of the Concat that it reads."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array, ComputedTensor, Tensor
from tftrim.ir import Node, Value
from tftrim.rewrite.operands import COMMON_FLOATS, is_replaceable, normal_axis
from tftrim.rewrite.patch import Patch

DENSE_OPS = ("MatMul", "BatchMatMulV2")
_TRANSPOSITIONS = ("transpose_a", "transpose_b", "adj_x", "adj_y")


class Part(NamedTuple):
    value: Value
    rows: range
    """Those of the weights that it meets."""


def weights_of(node: Node) -> Tensor | None:
    """The constant matrix by which a dense layer multiplies its first input."""
    if node.op not in DENSE_OPS or not node.operator.is_understood or any(map(node.attr, _TRANSPOSITIONS)):
        return None
    weights = node.inputs[1].tensor
    is_plain = weights is not None and len(weights.shape) == 2 and weights.size > 0 and weights.dtype in COMMON_FLOATS
    return weights if is_plain and is_replaceable(node) else None


def parts_of(x: Value) -> list[Part]:
    """What lies side by side on the last axis: the parts of a Concat, or the value alone. Empty if a width is open."""
    join, rank = x.produced_by("ConcatV2"), x.shape.rank
    values = join.inputs[:-1] if join and rank and normal_axis(join.inputs[-1], rank) == rank - 1 else [x]
    known = [value.shape[-1] for value in values if value.shape.rank]
    widths = [width for width in known if isinstance(width, int) and width]
    if len(widths) < len(values):
        return []
    return [Part(value, range(end - width, end)) for value, width, end in zip(values, widths, accumulate(widths))]


def take_rows(patch: Patch, weights: Tensor, rows: Sequence[int]) -> Value:
    """A constant of these rows, in which -1 stands for a row of zeros."""
    chosen = np.array(rows)

    def take(matrix: Array) -> Array:
        taken: Array = matrix[chosen]
        taken[chosen < 0] = 0
        return taken

    recipe = ("rows", chosen.tobytes())
    return patch.const(ComputedTensor(weights.dtype, (len(rows), weights.shape[1]), take, (weights,), recipe))
