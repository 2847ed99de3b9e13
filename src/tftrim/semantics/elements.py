"""The shape of an element of a TensorList or TensorArray, from what was declared and what was put in."""

from __future__ import annotations

from typing import NamedTuple

from tftrim.core.dims import Dim, Shape, bounds
from tftrim.ir import Handle
from tftrim.semantics.view import OpView, simplest


class Declared(NamedTuple):
    """A shape that may leave sizes open. With `is_exact`, each unknown size is known to be an open one."""

    shape: Shape
    is_exact: bool

    @classmethod
    def of_handle(cls, handle: Handle | None) -> Declared:
        if handle is None or len(handle.shapes) != 1:
            return cls(Shape.UNKNOWN, False)
        return cls(handle.shapes[0], handle.is_exact)

    @classmethod
    def of_input(cls, op: OpView, index: int) -> Declared:
        """An input spells an open size as -1, and an open rank as a scalar."""
        rank, sizes = op.facts[index].shape.rank, op.elements(index)
        if rank != 1 or sizes is None:
            return cls(Shape.UNKNOWN, rank == 0)
        dims = [size if size is not None and bounds(size)[0] >= 0 else None for size in sizes]
        return cls(Shape(dims), all(dim is not None or size == -1 for dim, size in zip(dims, sizes)))

    def merged(self, other: Declared) -> Declared:
        return Declared(overlay(self.shape, other.shape), self.is_exact and other.is_exact)

    @property
    def is_open(self) -> bool:
        return self.is_exact and not self.shape.is_defined


def overlay(first: Shape, second: Shape) -> Shape:
    """All that is known of a tensor of which both shapes hold."""
    if first.dims is None or first.rank != second.rank:
        return second if first.dims is None else first
    return Shape([b if a is None else a if b is None else simplest(a, b) for a, b in zip(first, second)])


def element_shape(declared: Declared, stored: Shape | None) -> Shape:
    """The shape that every element has in a stack of them.

    Missing elements are zeros of the declared shape. If that is open, the op fails unless a stored one completes it.
    """
    return overlay(declared.shape, stored) if stored is not None and declared.is_open else declared.shape


def with_stored(handle: Handle, shape: Shape) -> Handle:
    return handle._replace(stored=shape if handle.stored is None else handle.stored.relax(shape))


def as_length(size: Dim | None) -> Dim | None:
    """An op fails on a negative length, and a shape must not hold one."""
    return None if size is None or bounds(size)[1] < 0 else size
