"""The symbols of one inference: where they come from, and which of them the graph forces to be equal."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from tftrim.core.dims import Dim, Expr, Shape, exact_quotient, substitute, symbol
from tftrim.core.dims.magnitudes import Magnitudes
from tftrim.ir import Fact, Node

MAX_EXPRESSION_SIZE = 100
"""A size whose expression has more parts becomes a new symbol."""


class Condition(NamedTuple):
    """`node` fails unless `left` equals `right`."""

    left: Dim
    right: Dim
    node: Node
    what: str


class Sizes:
    def __init__(self) -> None:
        self.conditions: list[Condition] = []
        self.solved: dict[Expr, Dim] = {}
        """What each eliminated symbol equals, in older symbols."""
        self.origins: dict[Expr, Node] = {}
        """The node at which each unknown size appeared."""
        self.copies: dict[Expr, Expr] = {}
        """For a size that a call gives, the size in the function's body that it stands for."""
        self.magnitudes = Magnitudes()

    def new(self, node: Node, memory: dict[Hashable, Expr] | None, key: Hashable, at_most: Dim | None = None) -> Expr:
        """A new symbol, or with a `memory` the one that an earlier pass over a loop gave to the same size."""
        if memory is not None and (node, key) in memory:
            return memory[node, key]
        # A bound found on a loop's first turn need not hold on later ones.
        size = symbol(f"n{len(self.origins)}", at_most=at_most if memory is None else None)
        self.origins[size] = node
        if memory is not None:
            memory[node, key] = size
        return size

    def name_unknowns(self, fact: Fact, node: Node, memory: dict[Hashable, Expr] | None, port: int) -> Fact:
        """Give each unknown size a symbol, so that it is at least known to equal itself downstream."""
        if fact.shape.static is not None:
            return fact
        dims = fact.shape.dims or ()
        for dim in dims:
            if type(dim) is not int and not is_usable(dim):
                named = [d if is_usable(d) else self.new(node, memory, (port, axis)) for axis, d in enumerate(dims)]
                fact = fact._replace(shape=Shape(named))
                break
        self.magnitudes.note(fact.shape)
        return fact

    def equate(self, node: Node, a: Dim, b: Dim, what: str) -> None:
        a, b = self.resolve_dim(a), self.resolve_dim(b)
        difference = a - b
        if not isinstance(difference, Expr):
            return
        self.conditions.append(Condition(a, b, node, what))
        newest = max(difference.symbols, key=lambda each: each.serial)
        rest = substitute(difference, {newest: 0}) if _is_linear_in(difference, newest) else None
        if rest is None:
            return
        slope = exact_quotient(difference - rest, newest)
        if (
            isinstance(slope, int)
            and (value := exact_quotient(-rest, slope)) is not None
            and (not isinstance(value, int) or value >= 0)
        ):
            self.solved[newest] = value

    def resolve_dim(self, dim: Dim) -> Dim:
        while isinstance(dim, Expr) and self._is_outdated(dim.symbols):
            dim = substitute(dim, self.solved)
        return dim

    def resolve(self, fact: Fact) -> Fact:
        """The fact in the symbols that remain."""
        try:
            while fact.tensor is None and self._is_outdated(fact.symbols):
                fact = fact.substitute(self.solved)
        except ZeroDivisionError:  # the graph cannot run, which is not for the sizes to report
            pass
        return fact

    def _is_outdated(self, symbols: Iterable[Expr]) -> bool:
        return not self.solved.keys().isdisjoint(symbols)


def is_usable(dim: Dim | None) -> bool:
    return isinstance(dim, int) or (dim is not None and dim.size <= MAX_EXPRESSION_SIZE)


def _is_linear_in(difference: Expr, unknown: Expr) -> bool:
    try:
        at_zero, at_one = (substitute(difference, {unknown: value}) for value in (0, 1))
    except ZeroDivisionError:
        return False
    return difference == at_zero + (at_one - at_zero) * unknown
