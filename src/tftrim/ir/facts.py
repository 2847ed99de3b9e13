"""What analysis knows about a value or a node."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from tftrim.core.dims import Dim, Expr, Shape, bounds, substitute
from tftrim.core.tensors import Bounds, DType, Tensor

Content = tuple[Dim | None, ...]
"""The row-major elements of a small integer or boolean (0, 1) tensor; None is an unknown element."""

_BEYOND_ANY_TYPE = 1 << 64


class Effect(IntEnum):
    """What running a node means besides its outputs. Each level forbids more than the one before."""

    NONE = 0
    FRESH = 1
    """Two equal nodes differ (random numbers, handles), but order is irrelevant and an unused one may go."""
    READ = 2
    """Reads state, so it keeps its place among the writes. An unused one may go."""
    WRITE = 3
    """Changes state, asserts, prints or is unknown. It must run, and in its place."""


class Table(NamedTuple):
    """What a lookup table holds from loading on. Keys and values are None if they come from a file."""

    keys: Tensor | None
    values: Tensor | None
    bounds: Bounds | None


class Handle(NamedTuple):
    """What a resource or variant stands for: a variable, list, array, queue or table."""

    shapes: tuple[Shape, ...]
    """The shape of each component of an element, as declared."""
    dtype: DType | None = None
    length: Dim | None = None
    stored: Shape | None = None
    """A shape true of every element put in so far; None while there is none."""
    is_exact: bool = False
    """The sizes that `shapes` leaves unknown are open at run time too, not merely unknown to the analysis."""
    table: Table | None = None
    """The contents of a table that never changes."""

    def relax(self, other: Handle) -> Handle | None:
        if len(self.shapes) != len(other.shapes) or self.dtype is not other.dtype:
            return None
        stored = self.stored.relax(other.stored) if self.stored and other.stored else self.stored or other.stored
        shapes = tuple(mine.relax(theirs) for mine, theirs in zip(self.shapes, other.shapes))
        is_exact = self.is_exact and other.is_exact and self.shapes == other.shapes
        length, table = self.length if self.length == other.length else None, self.table
        return Handle(shapes, self.dtype, length, stored, is_exact, table if table == other.table else None)

    def substitute(self, mapping: Mapping[Expr, Dim]) -> Handle:
        return Handle(
            tuple(shape.substitute(mapping) for shape in self.shapes),
            self.dtype,
            None if self.length is None else substitute(self.length, mapping),
            self.stored and self.stored.substitute(mapping),
            self.is_exact,
            self.table,
        )


class Fact(NamedTuple):
    """What is true of a value on every run."""

    shape: Shape
    tensor: Tensor | None = None
    """The value, if it is a constant."""
    content: Content | None = None
    """The elements of a small tensor of static shape that is not wholly constant."""
    handle: Handle | None = None
    is_dead: bool = False
    """The value is never produced: it lies in a branch that is never taken."""
    bounds: Bounds | None = None
    """What no element of an integer or boolean tensor passes, where that says more than its type and `elements`."""

    @classmethod
    def of(cls, tensor: Tensor) -> Fact:
        return cls(Shape(tensor.shape), tensor)

    @property
    def elements(self) -> Content | None:
        return self.content if self.tensor is None else self.tensor.ints

    def bounds_as(self, dtype: DType | None) -> Bounds | None:
        """All that is known of the range of a tensor of this type; None unless it holds integers or booleans."""
        limits = dtype.bounds if dtype else None
        return limits and limits.within(self._known_bounds)

    @property
    def _known_bounds(self) -> Bounds | None:
        if self.tensor is not None:
            return self.tensor.bounds
        if self.bounds is None and self.content and None not in self.content:
            lows, highs = zip(*[bounds(element) for element in self.content if element is not None])
            return Bounds(max(min(lows), -_BEYOND_ANY_TYPE), min(max(highs), _BEYOND_ANY_TYPE))
        return self.bounds

    def widen(self, later: Fact) -> Fact:
        """Like `relax`, for the turns of a loop: bounds that keep growing are given up. A scalar counts the turns."""
        both = self.relax(later)
        may_grow = self.is_dead or (self.tensor is not None and self.shape.rank != 0)
        return both if may_grow or both.bounds in (None, self.bounds) else both._replace(bounds=None)

    def relax(self, other: Fact) -> Fact:
        """What is true of both."""
        if self.is_dead or other.is_dead or self is other:
            return other if self.is_dead else self
        if self.tensor and other.tensor and self.tensor.same_as(other.tensor):
            return self
        content = None
        if self.shape == other.shape and self.elements and other.elements:
            content = tuple(a if a == b else None for a, b in zip(self.elements, other.elements))
            content = content if any(element is not None for element in content) else None
        handle = self.handle.relax(other.handle) if self.handle and other.handle else None
        mine, theirs = self._known_bounds, other._known_bounds
        is_told = content is not None and None not in content
        limits = mine.hull(theirs) if mine and theirs and not is_told else None
        return Fact(self.shape.relax(other.shape), None, content, handle, False, limits)

    def substitute(self, mapping: Mapping[Expr, Dim]) -> Fact:
        if self.tensor is not None or self.is_dead:
            return self
        content = self.content and tuple(None if e is None else substitute(e, mapping) for e in self.content)
        handle = self.handle and self.handle.substitute(mapping)
        return Fact(self.shape.substitute(mapping), None, content, handle, False, self.bounds)

    @property
    def symbols(self) -> set[Expr]:
        dims = [*(self.shape.dims or ()), *(self.content or ())]
        if self.handle:
            shapes = (*self.handle.shapes, self.handle.stored or Shape.UNKNOWN)
            dims += [self.handle.length, *(dim for shape in shapes for dim in shape.dims or ())]
        return {symbol for dim in dims if isinstance(dim, Expr) for symbol in dim.symbols}


UNKNOWN = Fact(Shape.UNKNOWN)
DEAD = Fact(Shape.UNKNOWN, is_dead=True)
