"""Conversions that change nothing, or that one op can do for two."""

from __future__ import annotations

import numpy as np

from tftrim.core.dims import less
from tftrim.core.tensors import Bounds, DType, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import RESHAPING_OPS, normal_axis
from tftrim.rewrite.pattern import op, var

x = var.x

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


def keeps_numbers(*casts: Node) -> bool:
    """Whether a chain of Casts leaves its input's integers as they are, as far as their range tells."""
    known = casts[0].inputs[0].bounds
    return known is not None and all(_whole_numbers(cast.output.dtype).covers(known) for cast in casts)


def _whole_numbers(dtype: DType | None) -> Bounds:
    if dtype in _FLOAT_BITS:
        return Bounds(-(1 << _FLOAT_BITS[dtype][0]), 1 << _FLOAT_BITS[dtype][0])
    return (dtype and dtype.bounds) or Bounds(0, -1)


@rule("Cast", "Bitcast", math=Math.EXACT)
def drop_idle_casts(node: Node, patch: Patch) -> Patch | None:
    """Cast or Bitcast to the type that its input has -> that input."""
    x = node.inputs[0]
    return patch.replace(node, x) if x.dtype is node.output.dtype else None


def _is_skippable(cast: Node, last: Node) -> bool:
    """Whether the Cast `last` would give the same without the Cast before it."""
    source, middle, target = cast.inputs[0].dtype, cast.output.dtype, last.output.dtype
    if source is not None and source.is_integer and cast.inputs[0].tensor is None and keeps_numbers(cast, last):
        return True
    if source is None or middle is None or target is None or not _holds(middle, source):
        return False
    if middle.is_float and target.is_integer and not source.is_float and not _holds(target, source):
        return False  # out of range, an integer wraps around and a float does not
    # Weights that are stored in fewer bits stay so.
    return cast.inputs[0].tensor is None and not cast.attr("Truncate") and not last.attr("Truncate")


@rule(op.Cast(op.Cast(x).named("cast")), math=Math.EXACT)
def merge_casts(patch: Patch, node: Node, cast: Node, x: Value) -> Value | None:
    """Cast(Cast(x)) -> one Cast, if the type in the middle holds every value of x."""
    return patch.like(node, x) if _is_skippable(cast, node) else None


@rule(op.Cast(op(*RESHAPING_OPS)(op.Cast(x).sole.named("cast"), ...).sole.named("reshape")), math=Math.EXACT)
def merge_casts_across_reshapes(patch: Patch, node: Node, reshape: Node, cast: Node, x: Value) -> Value | None:
    """Cast(Reshape(Cast(x))) -> Reshape(Cast(x)), if the type in the middle holds every value of x."""
    return patch.like(reshape, patch.like(node, x), *reshape.inputs[1:]) if _is_skippable(cast, node) else None


@rule(op.Bitcast(op.Bitcast(x) & var.middle), math=Math.EXACT)
def merge_bitcasts(patch: Patch, node: Node, middle: Value, x: Value) -> Value | None:
    """Bitcast(Bitcast(x)) between types of one width -> one Bitcast."""
    widths = {value.dtype and value.dtype.itemsize for value in (x, middle, node.output)}
    return patch.like(node, x) if len(widths) == 1 else None


_SEARCH = op("ArgMax", "ArgMin")(x, var.axis).sole.typed(dtypes.INDEX_TYPES).named("search")


@rule(op.Cast(_SEARCH).typed(dtypes.INDEX_TYPES), math=Math.EXACT)
def choose_index_types(patch: Patch, node: Node, search: Node, x: Value, axis: Value) -> Value | None:
    """Cast of an ArgMax or ArgMin between int64 and int32 -> its `output_type`."""
    position = normal_axis(axis, x.shape.rank)
    fits = position is not None and less(x.shape[position], 1 << 31)
    return patch.like(search, x, axis, output_type=node.output.dtype) if fits else None
