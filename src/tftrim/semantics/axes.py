"""How the axes of an op's inputs run through it, in the spirit of tract's `AxesMapping`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tftrim.core.dims import Shape, equal
from tftrim.semantics.view import OpView

Run = tuple[int | None, ...]
"""For each axis of an input, the axis of the output that it runs along; None if it ends in the op."""


class Axes(NamedTuple):
    """BiasAdd on a matrix has the inputs `(0, 1)` and `(1,)`, and MatMul has `(0, None)` and `(None, 1)`.

    An axis of size 1 may be broadcast along the one that it runs along. All outputs have the same axes.
    """

    inputs: tuple[Run | None, ...]
    """None for an argument, such as a permutation."""
    mixed: Collection[int] = ()
    """The output axes along which the op combines or moves elements."""
    loose: int = 0
    """How many leading axes may be reordered or merged. The op finds the others by their place."""
    naming: int | None = None
    """The argument that holds numbers of axes."""
    listing: int | None = None
    """The argument that has a row for each axis."""
    spells_sizes: bool = False
    """Whether an argument states sizes, so that it would not suit inputs of other sizes."""

    def keeps_apart(self, axis: int) -> bool:
        """Whether each position along this output axis is the same function of that position of the inputs."""
        return axis not in self.mixed and any(axis in run for run in self.inputs if run)

    def sources(self, axis: int) -> list[tuple[int, int]]:
        """The port and the axis of each input that runs along this output axis."""
        return [(port, run.index(axis)) for port, run in enumerate(self.inputs) if run and axis in run]


def elementwise_axes(op: OpView, output: Shape, *operands: Shape) -> Axes | None:
    """To be registered for every elementwise op."""
    if op.attr("incompatible_shape_error") is False and not _must_broadcast(*operands):
        return None
    return Axes(tuple(aligned(operand, output) for operand in operands), loose=rank_of(output))


def _must_broadcast(a: Shape, b: Shape) -> bool:
    """Otherwise a lenient comparison may give one scalar."""
    return all(1 in (x, y) or equal(x, y) for x, y in zip([*a][::-1], [*b][::-1]))


def rank_of(shape: Shape) -> int:
    """An axes function is given only shapes of known rank."""
    assert shape.dims is not None
    return len(shape.dims)


def aligned(x: Shape, output: Shape) -> Run:
    """The last axes of the output."""
    return tuple(range(rank_of(output) - rank_of(x), rank_of(output)))


def dropping(x: Shape, axes: Collection[int]) -> Run:
    """These axes end, and the others close up."""
    kept = iter(range(rank_of(x)))
    return tuple(None if axis in axes else next(kept) for axis in range(rank_of(x)))


def skipping(output: Shape, new_axis: int) -> Run:
    """Every axis of the output but one."""
    return tuple(axis for axis in range(rank_of(output)) if axis != output.axis(new_axis))


def only(op: OpView, run: Iterable[int | None], port: int = 0) -> tuple[Run | None, ...]:
    """The inputs of an op that has one operand, and else arguments."""
    return tuple(tuple(run) if index == port else None for index in range(len(op.facts)))
