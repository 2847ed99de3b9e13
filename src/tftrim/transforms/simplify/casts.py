"""Conversions that change nothing, or that one op can do for two."""

from __future__ import annotations

import numpy as np

from tftrim.core.dims import less
from tftrim.core.tensors import DType, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import RESHAPING_OPS, normal_axis, sole

_FLOAT_BITS = {dtypes.float16: (11, 5), dtypes.bfloat16: (8, 8), dtypes.float32: (24, 8), dtypes.float64: (53, 11)}
"""The bits of precision and of exponent."""


def _holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if narrow is dtypes.bool_:
        return wide is narrow or wide.is_integer or wide.is_float
    if narrow.is_integer and wide.is_integer:
        return bool(np.can_cast(narrow.numpy, wide.numpy))
    if narrow.is_integer and wide.is_float:
        return 8 * narrow.itemsize <= _FLOAT_BITS[wide][0]
    return narrow.is_float and wide.is_float and all(a >= b for a, b in zip(_FLOAT_BITS[wide], _FLOAT_BITS[narrow]))


@rule("Cast", "Bitcast", math=Math.EXACT)
def drop_idle_casts(node: Node, patch: Patch) -> Patch | None:
    """Cast or Bitcast to the type that its input has -> that input."""
    x = node.inputs[0]
    return patch.replace(node, x) if x.dtype is node.output.dtype else None


def _uncast(value: Value, node: Node) -> Value | None:
    """What `value` is a Cast of, if the Cast `node` would give the same for that as for `value`."""
    inner = value.produced_by("Cast")
    if inner is None or inner.attr("Truncate") or node.attr("Truncate"):
        return None
    x = inner.inputs[0]
    source, middle, target = x.dtype, inner.output.dtype, node.output.dtype
    if source is None or middle is None or target is None or not _holds(middle, source):
        return None
    if middle.is_float and target.is_integer and not source.is_float and not _holds(target, source):
        return None  # out of range, an integer wraps around and a float does not
    return x if x.tensor is None else None  # weights that are stored in fewer bits stay so


@rule("Cast", math=Math.EXACT)
def merge_casts(node: Node, patch: Patch) -> Patch | None:
    """Cast(Cast(x)) -> one Cast, if the type in the middle holds every value of x."""
    x = _uncast(node.inputs[0], node)
    return patch.replace(node, patch.like(node, x)) if x else None


@rule("Cast", math=Math.EXACT)
def merge_casts_across_reshapes(node: Node, patch: Patch) -> Patch | None:
    """Cast(Reshape(Cast(x))) -> Reshape(Cast(x)), if the type in the middle holds every value of x."""
    reshape = sole(node.inputs[0], *RESHAPING_OPS)
    x = reshape and reshape.inputs[0].has_one_use and _uncast(reshape.inputs[0], node)
    if not reshape or not x:
        return None
    return patch.replace(node, patch.like(reshape, patch.like(node, x), *reshape.inputs[1:]))


@rule("Bitcast", math=Math.EXACT)
def merge_bitcasts(node: Node, patch: Patch) -> Patch | None:
    """Bitcast(Bitcast(x)) between types of one width -> one Bitcast."""
    inner = node.inputs[0].produced_by("Bitcast")
    if inner is None or len({v.dtype and v.dtype.itemsize for v in (inner.inputs[0], inner.output, node.output)}) != 1:
        return None
    return patch.replace(node, patch.like(node, inner.inputs[0]))


@rule("Cast", math=Math.EXACT)
def choose_index_types(node: Node, patch: Patch) -> Patch | None:
    """Cast of an ArgMax or ArgMin between int64 and int32 -> its `output_type`."""
    search = sole(node.inputs[0], "ArgMax", "ArgMin")
    if search is None or node.output.dtype not in dtypes.INDEX_TYPES or search.output.dtype not in dtypes.INDEX_TYPES:
        return None
    x, axis = search.inputs[0], normal_axis(search.inputs[1], search.inputs[0].shape.rank)
    if axis is None or not less(x.shape[axis], 1 << 31):
        return None
    return patch.replace(node, patch.like(search, *search.inputs, output_type=node.output.dtype))
