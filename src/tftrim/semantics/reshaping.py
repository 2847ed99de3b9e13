"""The ops that read a tensor's shape, and those that give the same elements another one."""

from collections.abc import Sequence

import numpy as np

from tftrim.core.dims import Dim, Shape, ShapeError, equal, less, maximum, product
from tftrim.core.tensors import Array, Bounds
from tftrim.ir import Fact
from tftrim.semantics.axes import Axes, dropping, only, rank_of, skipping
from tftrim.semantics.registry import axes_fn, bounds_fn, kernel, shape_fn
from tftrim.semantics.tracking import Element, inserted, length, movement, per_axis, ranked
from tftrim.semantics.view import OpView


@shape_fn("Shape", "ShapeN")
def shape_of(op: OpView, *shapes: Shape) -> list[Fact]:
    return [Fact(Shape.of(shape.rank), content=shape.dims) for shape in shapes]


@shape_fn("Size")
def size_of(op: OpView, x: Shape) -> Fact:
    return Fact(Shape.SCALAR, content=(x.size,))


@shape_fn("Rank")
def rank_shape(op: OpView, x: Shape) -> Fact:
    return Fact(Shape.SCALAR, content=(x.rank,))


@bounds_fn("Shape", "ShapeN", "Size", "Rank")
def size_bounds(op: OpView) -> Bounds | None:
    limits = op.output_dtype().bounds
    return limits and Bounds(0, limits.high)


@shape_fn("Reshape")
def reshape_shape(op: OpView, x: Shape, target: Shape) -> Shape:
    target.with_rank_at_most(1)
    elements = op.elements(1)
    if elements is None:
        return Shape.UNKNOWN
    if elements.count(-1) > 1 or any(less(size, -1) for size in elements):
        raise ShapeError(f"cannot reshape {x} to {Shape(elements)}: only one size may be -1, and none may be less")
    sizes = [size if _is_literal(size, x) else None for size in elements]
    given = [size for size in sizes if size is not None]
    if len(given) == len(sizes):
        _require_counts(op, x.size, product(given), "the numbers of elements")
    elif len(given) == len(sizes) - 1:
        axis = sizes.index(None)
        sizes[axis] = _missing_size(op, x, given, is_solved=elements[axis] == -1)
    return Shape(sizes)


def _is_literal(size: Element, x: Shape) -> bool:
    """Whether a size of the target stands for itself, and is never the -1 that TensorFlow solves."""
    return size is not None and (size in (x.dims or ()) or equal(size, -1) is False)


def _require_counts(op: OpView, a: Element, b: Dim, what: str) -> None:
    if equal(a, b) is False:
        raise ShapeError(f"cannot reshape {op.facts[0].shape} to {Shape(op.elements(1))}: the elements do not fit")
    op.require_equal(a, b, what)


def _missing_size(op: OpView, x: Shape, given: Sequence[Dim], *, is_solved: bool) -> Element:
    """The one size that the target leaves open, be it by -1 (`is_solved`) or by an element that is not known."""
    count, divisor = x.size, product(given)
    maybe_zero = [size for size in given if not less(0, size)]
    if count is None:
        return None
    if maybe_zero and (op.context.exact_when_empty or divisor == 0):
        return _solved_beside_zero(x, given, product(maybe_zero)) if is_solved else None
    if isinstance(divisor, int):
        _require_counts(op, count % divisor, 0, "the elements left over and 0")
    return count // divisor


def _solved_beside_zero(x: Shape, given: Sequence[Dim], witness: Dim) -> Element:
    """When `witness` is 0 so is a given size, and TensorFlow then counts every 0 in either shape as a 1."""
    if not x.is_defined:
        return None
    dividend, divisor = [dim for dim in x if dim is not None], []
    for size in given:
        if size in dividend:
            dividend.remove(size)
        else:
            divisor.append(maximum(size, 1))
    return product(dim if less(0, dim) else maximum(dim, 1 - witness) for dim in dividend) // product(divisor)


@axes_fn("Reshape")
def reshape_axes(op: OpView, output: Shape, x: Shape, target: Shape) -> Axes:
    """An axis runs through if it keeps its size, and the number of elements before it or after it."""
    run: list[int | None] = []
    for axis, size in enumerate(x):
        places = (
            place
            for place, other in enumerate(output)
            if place not in run
            and equal(size, other)
            and (equal(x[:axis].size, output[:place].size) or equal(x[axis + 1 :].size, output[place + 1 :].size))
        )
        run.append(next(places, None))
    return Axes(only(op, run), spells_sizes=True)


@shape_fn("ExpandDims")
def expand_dims_shape(op: OpView, x: Shape, axis: Shape) -> Shape:
    op.require(equal(axis.size, 1), f"the axis must be one number, but has shape {axis}")
    position = op.constant_int(1)
    if position is not None or x.rank is None:
        return inserted(x, position or 0, 1)
    return Shape([1] * (x.rank + 1)) if x.size == 1 else Shape.of_rank(x.rank + 1)


@axes_fn("ExpandDims")
def expand_dims_axes(op: OpView, output: Shape, x: Shape, axis: Shape) -> Axes | None:
    position = op.constant_int(1)
    return None if position is None else Axes(only(op, skipping(output, position)))


@shape_fn("Squeeze")
def squeeze_shape(op: OpView, x: Shape) -> Shape:
    if x.rank is None:
        return x
    axes = {x.axis(axis) for axis in op.attr("squeeze_dims")}
    if not axes:
        is_one = [equal(dim, 1) for dim in x]
        return Shape.UNKNOWN if None in is_one else Shape([dim for dim, drop in zip(x, is_one) if not drop])
    for axis in sorted(axes):
        if equal(x[axis], 1) is False:
            raise ShapeError(f"cannot squeeze axis {axis} of shape {x}, whose size is not 1")
        op.require_equal(x[axis], 1, "the squeezed size and 1")
    return Shape([dim for axis, dim in enumerate(x) if axis not in axes])


@axes_fn("Squeeze")
def squeeze_axes(op: OpView, output: Shape, x: Shape) -> Axes:
    listed = op.attr("squeeze_dims")
    dropped = [x.axis(axis) for axis in listed] or [axis for axis, size in enumerate(x) if size == 1]
    return Axes((dropping(x, dropped),), spells_sizes=not listed)


@movement("Reshape")
def reshape(op: OpView, x: Array, target: Array) -> Array | None:
    return _in_shape(x, reshape_shape(op, Shape(x.shape), Shape(target.shape)))


@movement("ExpandDims")
def expand_dims(op: OpView, x: Array, axis: Array) -> Array:
    return np.expand_dims(x, axis.item())


@movement("Squeeze")
def squeeze(op: OpView, x: Array) -> Array | None:
    return _in_shape(x, squeeze_shape(op, Shape(x.shape)))


def _in_shape(x: Array, shape: Shape) -> Array | None:
    return None if shape.static is None else x.reshape(shape.static)


@shape_fn("Transpose", "ConjugateTranspose")
def transpose_shape(op: OpView, x: Shape, permutation: Shape) -> Shape:
    x = ranked(x, length(op, 1))
    if x.rank is None or x.rank <= 1:
        return x
    axes = [x.axis(axis) if isinstance(axis, int) else None for axis in per_axis(op, 1, x, "the axes")]
    if any(axes.count(axis) > 1 for axis in axes if axis is not None):
        raise ShapeError(f"{Shape(axes)} is not a permutation of the axes of shape {x}")
    any_size = x[0] if len(set(x)) == 1 else None
    return Shape([any_size if axis is None else x[axis] for axis in axes])


@axes_fn("Transpose", "ConjugateTranspose")
def transpose_axes(op: OpView, output: Shape, x: Shape, permutation: Shape) -> Axes | None:
    order = [x.axis(axis) for axis in op.ints(1) or ()]
    return Axes(only(op, map(order.index, range(len(order))))) if sorted(order) == [*range(rank_of(x))] else None


@movement("Transpose")
def transpose(op: OpView, x: Array, permutation: Array) -> Array | None:
    return x.transpose(permutation.tolist()) if permutation.ndim == 1 else None


@kernel("ConjugateTranspose", is_arithmetic=False)
def conjugate_transpose(op: OpView, x: Array, permutation: Array) -> Array | None:
    return transpose(op, np.conj(x) if op.dtype().is_complex else x, permutation)


@shape_fn("InvertPermutation", ranks=(1,))
def invert_permutation_shape(op: OpView, permutation: Shape) -> Shape:
    return permutation


@kernel("InvertPermutation")
def invert_permutation(op: OpView, permutation: Array) -> Array | None:
    inverse = np.argsort(permutation)
    return inverse if np.array_equal(permutation[inverse], np.arange(permutation.size)) else None
