"""Where the tokens of a batch lie in a tensor, and where they lay before an op."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tftrim.core.dims import Dim, Shape, exact_quotient
from tftrim.ir import Node
from tftrim.semantics import Axes


class Spot(NamedTuple):
    """An axis of the request within one of the tensor, with which a Reshape may have merged it."""

    axis: int
    size: Dim
    outer: Dim = 1
    """The size of what was merged in before it."""


class Tokens(NamedTuple):
    batch: Spot
    position: Spot


def tokens_upstream(node: Node, axes: Axes, tokens: Tokens, port: int) -> Iterator[Tokens]:
    """Where the input has the tokens, if each one's elements go into no other's."""
    source, result, run = node.inputs[port].shape, node.output.shape, axes.inputs[port]
    if node.op == "Reshape" and run is not None:
        for batch in _before_reshape(source, result, tokens.batch):
            yield from (Tokens(batch, each) for each in _before_reshape(source, result, tokens.position))
    elif run is not None and all(axes.keeps_apart(spot.axis) and spot.axis in run for spot in tokens):
        moved = Tokens(*(spot._replace(axis=run.index(spot.axis)) for spot in tokens))
        is_whole = all(source[new.axis] == result[old.axis] for new, old in zip(moved, tokens))
        if is_whole and all(run.count(spot.axis) == 1 for spot in tokens):
            yield moved


def _before_reshape(source: Shape, result: Shape, spot: Spot) -> Iterator[Spot]:
    """A size of 1 may be found in several places."""
    before = result[: spot.axis].size
    for axis, size in enumerate(source if source.is_defined and before is not None else ()):
        skipped = source[:axis].size
        outer = None if before is None or skipped is None else exact_quotient(before * spot.outer, skipped)
        if outer is not None and size is not None and exact_quotient(size, outer * spot.size) is not None:
            yield Spot(axis, spot.size, outer)
