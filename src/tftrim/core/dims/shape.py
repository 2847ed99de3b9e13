"""The shape of a tensor, of which the rank or any size may be unknown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from math import prod
from typing import ClassVar, NoReturn, cast, overload

from tftrim.core.dims.broadcasting import broadcast_dim
from tftrim.core.dims.comparison import equal, less_equal
from tftrim.core.dims.errors import ShapeError
from tftrim.core.dims.expr import Dim, Expr, Kind, args_of, as_dim
from tftrim.core.dims.polynomial import product
from tftrim.core.dims.substitution import substitute


class Shape:
    """An immutable shape. Each dimension is an int, a symbolic expression, or None for an unknown size.

    `==` compares structure, so two unknown shapes are `==`; `same_as` asks for a proof.
    """

    __slots__ = ("_size", "dims", "static")

    UNKNOWN: ClassVar[Shape]
    SCALAR: ClassVar[Shape]

    dims: tuple[Dim | None, ...] | None  # None for an unknown rank.
    static: tuple[int, ...] | None  # The dimensions, if all are ints.
    _size: Dim | None

    def __init__(self, dims: Iterable[Dim | None] | None) -> None:
        static = None
        if dims is not None:
            dims = static = tuple(dims)
            for dim in dims:
                if type(dim) is not int:
                    dims = tuple([dim if type(dim) is int or dim is None else as_dim(dim) for dim in dims])
                    static = dims if set(map(type, dims)) == {int} else None
                    break
        object.__setattr__(self, "dims", dims)
        object.__setattr__(self, "static", static)
        object.__setattr__(self, "_size", None)

    @staticmethod
    def of(*dims: Dim | None) -> Shape:
        """The shape with these dimensions."""
        return Shape(dims)

    @staticmethod
    def of_rank(rank: int | None) -> Shape:
        """The shape of which only the rank is known, if that."""
        return Shape.UNKNOWN if rank is None else Shape((None,) * rank)

    @property
    def rank(self) -> int | None:
        """The number of dimensions, if known."""
        return None if self.dims is None else len(self.dims)

    @property
    def is_defined(self) -> bool:
        """Whether the rank is known and every size is an int or an expression."""
        return self.dims is not None and None not in self.dims

    @property
    def size(self) -> Dim | None:
        """The number of elements, if known."""
        if self.static is not None:
            return prod(self.static)
        if self.dims is None or self._size is not None:
            return self._size
        if None in self.dims:
            return 0 if 0 in self.dims else None
        sizes = cast("tuple[Dim, ...]", self.dims)
        object.__setattr__(self, "_size", product([_as_factor(size, sizes) for size in sizes]))
        return self._size

    def axis(self, axis: int) -> int:
        """The axis counted from the front. The rank must be known."""
        if self.dims is None:
            raise TypeError("a shape of unknown rank has no axes to count")
        if not -len(self.dims) <= axis < len(self.dims):
            raise ShapeError(f"axis {axis} is out of range for shape {self}")
        return int(axis) % len(self.dims)

    def with_rank(self, rank: int) -> Shape:
        """This shape, which must have the given rank."""
        if self.dims is None:
            return Shape.of_rank(rank)
        if len(self.dims) != rank:
            raise ShapeError(f"expected rank {rank}, got {self}")
        return self

    def with_rank_at_least(self, rank: int) -> Shape:
        """This shape, which must not have a lower rank."""
        if self.dims is not None and len(self.dims) < rank:
            raise ShapeError(f"expected rank at least {rank}, got {self}")
        return self

    def with_rank_at_most(self, rank: int) -> Shape:
        """This shape, which must not have a higher rank."""
        if self.dims is not None and len(self.dims) > rank:
            raise ShapeError(f"expected rank at most {rank}, got {self}")
        return self

    def with_dim(self, axis: int, dim: Dim | None) -> Shape:
        """This shape with another size on one axis."""
        return self._splice(axis, (dim,))

    def without(self, axis: int) -> Shape:
        """This shape with one axis removed."""
        return self._splice(axis, ())

    def _splice(self, axis: int, replacement: tuple[Dim | None, ...]) -> Shape:
        if self.dims is None:
            return self
        axis = self.axis(axis)
        return Shape(self.dims[:axis] + replacement + self.dims[axis + 1 :])

    def broadcast(self, other: Shape) -> Shape:
        """The shape of an elementwise op on both shapes, given that it succeeds."""
        if self.dims == other.dims or other.dims == ():
            return self
        if self.dims is None or other.dims is None:
            return Shape.UNKNOWN
        extra = len(self.dims) - len(other.dims)
        try:
            return Shape(map(broadcast_dim, (1,) * -extra + self.dims, (1,) * extra + other.dims))
        except ShapeError:
            raise ShapeError(f"cannot broadcast shapes {self} and {other}") from None

    def relax(self, other: Shape) -> Shape:
        """What holds for a tensor that may have either shape."""
        if self.dims == other.dims:
            return self
        if self.rank != other.rank:
            return Shape.UNKNOWN
        return Shape([a if equal(a, b) else None for a, b in zip(self, other)])

    def conflicts_with(self, other: Shape) -> bool:
        """Whether the shapes provably differ."""
        if self.dims is None or other.dims is None or self.dims == other.dims:
            return False
        return self.rank != other.rank or False in map(equal, self.dims, other.dims)

    def same_as(self, other: Shape) -> bool:
        """Whether the shapes are provably the same."""
        if not self.is_defined or self.rank != other.rank:
            return False
        return self.dims == other.dims or all(map(equal, self, other))

    def substitute(self, mapping: Mapping[Expr, Dim]) -> Shape:
        """This shape with symbols replaced. A size that then divides by zero becomes unknown."""
        if self.dims is None or self.static is not None or not mapping:
            return self
        dims = tuple([_substitute_size(dim, mapping) for dim in self.dims])
        return self if dims == self.dims else Shape(dims)

    @overload
    def __getitem__(self, index: int) -> Dim | None: ...

    @overload
    def __getitem__(self, index: slice) -> Shape: ...

    def __getitem__(self, index: int | slice) -> Shape | Dim | None:
        if isinstance(index, slice):
            return self if self.dims is None else Shape(self.dims[index])
        try:
            return None if self.dims is None else self.dims[index]
        except IndexError:
            raise ShapeError(f"axis {index} is out of range for shape {self}") from None

    def __iter__(self) -> Iterator[Dim | None]:
        if self.dims is None:
            raise TypeError("cannot iterate over a shape of unknown rank")
        return iter(self.dims)

    def __add__(self, other: Shape) -> Shape:
        return Shape.UNKNOWN if self.dims is None or other.dims is None else Shape(self.dims + other.dims)

    def __eq__(self, other: object) -> bool:
        return self.dims == other.dims if isinstance(other, Shape) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.dims)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Shape is immutable")

    def __reduce__(self) -> tuple[type[Shape], tuple[object]]:
        return Shape, (self.dims,)

    def __str__(self) -> str:
        if self.dims is None:
            return "?"
        return f"[{', '.join('?' if dim is None else str(dim) for dim in self.dims)}]"

    def __repr__(self) -> str:
        return f"Shape({None if self.dims is None else list(self.dims)})"


Shape.UNKNOWN = Shape(None)
Shape.SCALAR = Shape(())


def _substitute_size(dim: Dim | None, mapping: Mapping[Expr, Dim]) -> Dim | None:
    try:
        return None if dim is None else substitute(dim, mapping)
    except ZeroDivisionError:
        return None


def _as_factor(size: Dim, factors: tuple[Dim, ...]) -> Dim:
    """`max(s, 1 - b)`, which a Reshape's -1 gives, differs from `s` only where a factor `b` makes the product 0."""
    options = args_of(size, Kind.MAX)
    if len(options) == 2:
        for plain, guard in (options, options[::-1]):
            if 1 - guard in factors and 1 - guard is not size and less_equal(0, plain):
                return plain
    return size
