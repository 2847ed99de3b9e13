"""The public algebra of symbolic shapes.

A shape is a `Shape`, None for an unknown rank, or a list of dimensions. A dimension is a size (0 or more), unknown
(None or -1), or a symbol: an expression over `symbol()`, a string, or a number below -1. Within one call, equal
strings and equal numbers stand for equal sizes.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeAlias, TypeVar, overload

from tftrim.core.dims import Dim, Expr, Shape, equal, less, product, symbol
from tftrim.core.dims.expr import as_dim

__all__ = [
    "Shape",
    "are_broadcastable",
    "are_equal",
    "broadcast_shape",
    "element_count",
    "is_defined",
    "is_known",
    "is_smaller",
    "is_symbolic",
    "rank",
    "size_ratio",
    "symbol",
]

_Item = TypeVar("_Item")
_DimLike: TypeAlias = Dim | str | None
_ShapeLike: TypeAlias = Shape | Sequence[_DimLike] | None


def is_known(dim: _DimLike) -> bool:
    """Whether the dimension is a concrete size."""
    return isinstance(_read_dim(dim, {}), int)


def is_symbolic(dim: _DimLike) -> bool:
    """Whether the dimension is known symbolically: neither concrete nor unknown."""
    return isinstance(_read_dim(dim, {}), Expr)


def is_defined(shape: _ShapeLike) -> bool:
    """Whether the shape has a rank, and each dimension is concrete or symbolic."""
    return _read_shape(shape, {}).is_defined


def rank(shape: _ShapeLike) -> int | None:
    """The number of dimensions, or None if it is unknown."""
    return _read_shape(shape, {}).rank


def element_count(shape: _ShapeLike) -> int | None:
    """The number of elements, or None unless every dimension is concrete."""
    dims = _read_shape(shape, {}).static
    return None if dims is None else math.prod(dims)


def are_equal(left: _ShapeLike, right: _ShapeLike) -> bool:
    """Whether the shapes are provably the same. An unknown size equals nothing, not even another one."""
    return Shape.same_as(*_read_pair(left, right))


def are_broadcastable(left: _ShapeLike, right: _ShapeLike) -> bool:
    """Whether the shapes broadcast, whatever sizes their symbols stand for."""
    return broadcast_shape(left, right) is not None


@overload
def broadcast_shape(left: Shape, right: Shape) -> Shape | None: ...


@overload
def broadcast_shape(left: _ShapeLike, right: _ShapeLike) -> Shape | list[_DimLike] | None: ...


def broadcast_shape(left: _ShapeLike, right: _ShapeLike) -> Shape | list[_DimLike] | None:
    """The shape after broadcasting, or None unless the shapes provably broadcast.

    Two Shapes give a Shape. Otherwise the result is a list, with each symbol written as it was given.
    """
    a, b = _read_pair(left, right)
    if left is None or right is None or not (a.is_defined and b.is_defined):
        return None
    dims, as_given = [], []
    for (x, y), (x_given, y_given) in zip(_align(a, b), _align(left, right)):
        if not (x == 1 or y == 1 or equal(x, y)):
            return None
        dims.append(y if x == 1 else x)
        as_given.append(y_given if x == 1 else x_given)
    return Shape(dims) if isinstance(left, Shape) and isinstance(right, Shape) else as_given


def is_smaller(left: _ShapeLike, right: _ShapeLike, *, assume_unknown_exceeds_one: bool = False) -> bool:
    """Whether `left` provably has fewer elements than `right`, given that any symbol may be 0.

    With `assume_unknown_exceeds_one` it is a cost estimate and no proof: every size that is not concrete counts as
    2 or more, and dimensions of 0 are skipped.
    """
    a, b = _read_pair(left, right)
    if a.dims is None or b.dims is None:
        return False
    if assume_unknown_exceeds_one:
        a, b = (Shape([dim for dim in shape if dim != 0]) for shape in (a, b))
        if _looks_smaller(a, b):
            return True
    return less(a.size, b.size) is True


def size_ratio(numerator: _ShapeLike, denominator: _ShapeLike) -> int | None:
    """The ratio of the element counts, rounded down; it holds whenever the symbols that cancel are not 0.

    None if a rank or size is unknown, the symbols do not cancel exactly, or the denominator is empty.
    """
    a, b = _read_pair(numerator, denominator)
    if not (a.is_defined and b.is_defined):
        return None
    (a_known, a_symbols), (b_known, b_symbols) = _factors(a), _factors(b)
    top, bottom = product(a_symbols), product(b_symbols)
    if b_known == 0 or isinstance(top // bottom, Expr):
        return None
    ratio = (a_known * top) // (b_known * bottom)
    return ratio if isinstance(ratio, int) else None


def _align(left: Iterable[_Item], right: Iterable[_Item]) -> list[tuple[_Item | int, _Item | int]]:
    """Pairs the dimensions from the last one, padding the shorter shape with 1."""
    return list(zip_longest([*left][::-1], [*right][::-1], fillvalue=1))[::-1]


def _looks_smaller(left: Shape, right: Shape) -> bool:
    (left_known, left_symbols), (right_known, right_symbols) = _factors(left), _factors(right)
    if Counter(left_symbols) - Counter(right_symbols):
        return False
    return left_known <= right_known if len(right_symbols) > len(left_symbols) else left_known < right_known


def _factors(shape: Shape) -> tuple[int, list[Expr]]:
    """The product of the concrete sizes, and the other sizes, with a symbol of its own for each unknown one."""
    known = math.prod(dim for dim in shape if isinstance(dim, int))
    return known, [symbol("unknown") if dim is None else dim for dim in shape if not isinstance(dim, int)]


def _read_pair(left: _ShapeLike, right: _ShapeLike) -> tuple[Shape, Shape]:
    symbols: dict[int | str, Expr] = {}
    return _read_shape(left, symbols), _read_shape(right, symbols)


def _read_shape(shape: _ShapeLike, symbols: dict[int | str, Expr]) -> Shape:
    if isinstance(shape, str | bytes):
        raise TypeError(f"a shape is a list of dimensions, such as ['batch', 3], not the text {shape!r}")
    dims = shape.dims if isinstance(shape, Shape) else shape
    return Shape.UNKNOWN if dims is None else Shape([_read_dim(dim, symbols) for dim in dims])


def _read_dim(dim: _DimLike, symbols: dict[int | str, Expr]) -> Dim | None:
    if dim is None:
        return None
    label = dim if isinstance(dim, str) else as_dim(dim)
    if isinstance(label, Expr) or (isinstance(label, int) and label >= 0):
        return label
    return None if label == -1 else symbols.setdefault(label, symbol(str(label)))
