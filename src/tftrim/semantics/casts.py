"""Conversions between element types, by value and by bits."""

import numpy as np

from tftrim.core.dims import Shape, equal
from tftrim.core.tensors import Array, Bounds, DType, dtypes
from tftrim.ir import Content
from tftrim.semantics.arithmetic import widened
from tftrim.semantics.registry import bounds_fn, kernel, shape_fn, values_fn
from tftrim.semantics.symbolic_arithmetic import negated
from tftrim.semantics.tracking import Element, agreed
from tftrim.semantics.view import OpView


@kernel("Cast")
def cast(op: OpView, x: Array) -> Array | None:
    source, target = op.dtype(), op.output_dtype()
    if source is target:
        return x
    if dtypes.string in (source, target) or (op.attr("Truncate") and not (target.is_integer or target is dtypes.bool_)):
        return None
    if source.is_complex and not target.is_complex:
        return x.real.astype(target.numpy) if target in (dtypes.float32, dtypes.float64) else None
    x = widened(x)
    if source.is_float and target.is_integer and not _fits(x, target):
        return None
    if target.is_float and target.itemsize == 2:
        x = x.astype(np.float32)  # TensorFlow rounds twice
    return x.astype(target.numpy)


def _fits(floats: Array, integer_type: DType) -> bool:
    """Casting NaN or a number out of range is undefined."""
    limits = np.iinfo(integer_type.numpy)
    return floats.size == 0 or (limits.min - 1 < float(floats.min()) and float(floats.max()) < limits.max + 1)


@values_fn("Cast")
def cast_values(op: OpView) -> list[Content] | None:
    elements = op.facts[0].elements
    return None if elements is None else [tuple(_cast_element(op, element) for element in elements)]


def _cast_element(op: OpView, element: Element) -> Element:
    target = op.output_dtype()
    if target is dtypes.bool_:
        return negated(equal(element, 0))
    return element if target.itemsize >= op.dtype().itemsize else op.unless_it_wraps(element)


@bounds_fn("Cast")
def cast_bounds(op: OpView) -> Bounds | None:
    source = op.bounds(0)
    if source is None or op.output_dtype() is not dtypes.bool_:
        return source
    return Bounds(int(not source.covers(Bounds(0, 0))), int(source != (0, 0)))


@shape_fn("Bitcast")
def bitcast_shape(op: OpView, x: Shape) -> Shape:
    source, target = op.dtype().itemsize, op.output_dtype().itemsize
    if not source or not target:
        return Shape.UNKNOWN
    if source >= target:
        return x if source == target else x + Shape.of(source // target)
    agreed(op, x.with_rank_at_least(1)[-1], target // source, "the last size and the ratio of the types' widths", x)
    return x[:-1]


@kernel("Bitcast", is_arithmetic=False)
def bitcast(op: OpView, x: Array) -> Array | None:
    target, shape = op.output_dtype(), bitcast_shape(op, Shape(x.shape)).static
    if shape is None or target is dtypes.bool_:
        return None
    return np.ascontiguousarray(x).reshape(-1).view(target.numpy).reshape(shape)
