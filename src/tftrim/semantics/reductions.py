"""The ops that reduce or scan along axes."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from tftrim.core.dims import Dim, Shape, ShapeError, bounds, less, maximum, minimum, product
from tftrim.core.tensors import Array, Bounds, DType
from tftrim.ir import Content
from tftrim.semantics.arithmetic import is_integral
from tftrim.semantics.axes import Axes, aligned, dropping, only, rank_of
from tftrim.semantics.registry import axes_fn, bounds_fn, flops_fn, kernel, shape_fn, values_fn
from tftrim.semantics.symbolic_arithmetic import both, either
from tftrim.semantics.tracking import Element, element_array, if_known, length, total
from tftrim.semantics.view import OpView

REDUCTION_OPS = ("Sum", "Prod", "Mean", "Max", "Min", "All", "Any", "EuclideanNorm")
_SCAN_OPS = ("Cumsum", "Cumprod", "CumulativeLogsumexp")

_UFUNCS: dict[str, np.ufunc] = {
    "Sum": np.add,
    "Prod": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
    "All": np.logical_and,
    "Any": np.logical_or,
    "Cumsum": np.add,
    "Cumprod": np.multiply,
}

_SYMBOLIC: dict[str, Callable[[list[Element]], Element]] = {
    "Sum": total,
    "Prod": lambda row: Shape(row).size,
    "Max": lambda row: if_known(maximum, *row) if row else None,
    "Min": lambda row: if_known(minimum, *row) if row else None,
    "All": lambda row: both(*row),
    "Any": lambda row: either(*row),
}


@shape_fn(*REDUCTION_OPS)
def reduction_shape(op: OpView, x: Shape, axes: Shape) -> Shape:
    keeps, listed = op.attr("keep_dims"), op.ints(1)
    if x.rank is None:
        return Shape.SCALAR if not keeps and _lists_every_axis(op) else x
    if listed is None:
        count = length(op, 1)
        if count != x.rank:
            return _reduced_somewhere(x, count, keeps)
        listed = tuple(range(x.rank))  # TensorFlow refuses an axis that is listed twice.
    reduced = {x.axis(axis) for axis in listed}
    return Shape([1 if axis in reduced else dim for axis, dim in enumerate(x) if keeps or axis not in reduced])


@axes_fn(*REDUCTION_OPS, "ArgMax", "ArgMin", *_SCAN_OPS)
def reduction_axes(op: OpView, output: Shape, x: Shape, axes: Shape) -> Axes | None:
    if (listed := op.ints(1)) is None:
        return None
    reduced = {x.axis(axis) for axis in listed}
    if op.attr("keep_dims") or op.name in _SCAN_OPS:
        return Axes(only(op, aligned(x, output)), mixed=reduced, loose=rank_of(x), naming=1)
    return Axes(only(op, dropping(x, reduced)))


def _reduced_somewhere(x: Shape, count: int | None, keeps: bool) -> Shape:
    assert x.rank is not None
    if keeps or x.rank == 0:
        return Shape([1 if dim == 1 else None for dim in x])
    return Shape.UNKNOWN if count is None or count > x.rank else Shape.of_rank(x.rank - count)


def _lists_every_axis(op: OpView) -> bool:
    """Whether the axes are `Range(0, Rank(x), 1)`, as TensorFlow writes it for an input of unknown rank."""
    x, axes = op.node.inputs
    steps = axes.produced_by("Range")
    if steps is None or [value.ints for value in steps.inputs[::2]] != [(0,), (1,)]:
        return False
    rank = steps.inputs[1].produced_by("Rank")
    return rank is not None and rank.inputs == [x]


def depends_on_order(x: Array, dtype: DType) -> bool:
    """Whether combining the elements in another order could change more than the last bits."""
    if not (dtype.is_float or dtype.is_complex):
        return False
    if dtype.itemsize == 2 or not np.isfinite(x).all():
        return True
    return dtype.is_float and bool(np.signbit(x[x == 0]).any())


@kernel("Sum", "Prod", "Max", "Min", "All", "Any", "Mean")
def reduce(op: OpView, x: Array, axes: Array) -> Any:
    if depends_on_order(x, op.dtype()):
        return None
    over: dict[str, Any] = {"axis": tuple(axes.reshape(-1).tolist()), "keepdims": op.attr("keep_dims")}
    if op.name != "Mean":
        return _UFUNCS[op.name].reduce(x, dtype=x.dtype, **over)
    count = product(x.shape[axis] for axis in over["axis"])
    if count == 0:
        return None
    if not is_integral(x):
        return np.sum(x, **over) / x.dtype.type(count)
    sums = np.sum(x, dtype=f"{x.dtype.kind}8", **over)  # Only here does TensorFlow widen.
    divisor = sums.dtype.type(count)
    return ((sums - np.fmod(sums, divisor)) // divisor).astype(x.dtype)


@values_fn(*_SYMBOLIC)
def reduced_values(op: OpView) -> list[Content] | None:
    x, listed = element_array(op, 0), op.ints(1)
    if x is None or listed is None or x.size == 0:
        return None
    axes = sorted({axis % x.ndim for axis in listed})
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = x.transpose(kept + axes).reshape(np.prod([x.shape[axis] for axis in kept], dtype=int), -1).tolist()
    return [tuple(op.unless_it_wraps(_SYMBOLIC[op.name](row)) for row in rows)]


@bounds_fn("Sum", "Max", "Min", "All", "Any")
def reduction_bounds(op: OpView) -> Bounds | None:
    """Over no elements, Max and Any give the least value of their type, and Min and All the greatest."""
    x, limits, shape, axes = op.bounds(0), op.dtype().bounds, op.facts[0].shape, op.ints(1)
    count = None if axes is None or shape.rank is None else Shape([shape[axis] for axis in set(axes)]).size
    if x is None or limits is None:
        return None
    if op.name == "Sum":
        most = inf if count is None else bounds(count)[1]
        return None if most == inf else Bounds(min(x.low, 0) * int(most), max(x.high, 0) * int(most))
    if less(0, count):
        return x
    return x._replace(low=limits.low) if op.name in ("Max", "Any") else x._replace(high=limits.high)


@bounds_fn("ArgMax", "ArgMin")
def arg_extremum_bounds(op: OpView) -> Bounds | None:
    shape, axis = op.facts[0].shape, op.constant_int(1)
    return op.positions(None if axis is None or not shape.rank else shape[axis])


@shape_fn("ArgMax", "ArgMin")
def arg_extremum_shape(op: OpView, x: Shape, axis: Shape) -> Shape:
    position = op.constant_int(1)
    if x.rank in (None, 0):
        return x
    if position is None:
        return Shape.of_rank(x[1:].rank)
    if x[position] == 0:
        raise ShapeError(f"axis {position} of shape {x} is empty, so it has no extreme element")
    return x.without(position)


@kernel("ArgMax", "ArgMin")
def arg_extremum(op: OpView, x: Array, axis: Array) -> Any:
    """A tie goes to the first. TensorFlow starts from the extreme finite number, so Inf and NaN are left alone."""
    if x.ndim == 0 or op.dtype().is_complex or (op.dtype().is_float and not np.isfinite(x).all()):
        return None
    if x.shape[axis.item()] > np.iinfo(op.output_dtype().numpy).max:
        return None
    return (np.argmax if op.name == "ArgMax" else np.argmin)(x, axis.item())


@shape_fn(*_SCAN_OPS)
def scan_shape(op: OpView, x: Shape, axis: Shape) -> Shape:
    position = op.constant_int(1)
    if position is not None and x.rank is not None:
        x.axis(position)
    return x


@kernel("Cumsum", "Cumprod")
def scan(op: OpView, x: Array, axis: Array) -> Array | None:
    if depends_on_order(x, op.dtype()):
        return None
    ufunc, step = _UFUNCS[op.name], -1 if op.attr("reverse") else 1
    rows = np.moveaxis(x, axis.item(), 0)[::step]
    if op.attr("exclusive"):
        rows = np.concatenate([np.full_like(rows[:1], ufunc.identity), rows[:-1]])
    return np.moveaxis(ufunc.accumulate(rows, 0, x.dtype)[::step], 0, axis.item())


@flops_fn(*REDUCTION_OPS, *_SCAN_OPS, "ArgMax", "ArgMin")
def reduction_flops(op: OpView, output: Shape, x: Shape, axes: Shape) -> Dim | None:
    return x.size if op.dtype().is_float or op.dtype().is_complex else 0
