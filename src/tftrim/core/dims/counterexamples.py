"""Most claims about sizes are false, and a few small sizes show that far sooner than a search for a proof fails."""

from __future__ import annotations

from functools import lru_cache
from math import prod

from tftrim.core.dims.expr import Call, Dim, Expr, Kind, Symbol
from tftrim.core.dims.intervals import bounds
from tftrim.core.dims.polynomial import CACHE_SIZE, terms_of

_MAX_VARIED = 8

_Point = tuple[Expr | None, int]
"""The size of one symbol while the others are 1, or that of all of them."""


def is_ever_negative(dim: Dim) -> bool:
    """Whether sizes were found that can occur, and make it negative."""
    symbols = sorted(dim.symbols, key=lambda each: each.serial)[:_MAX_VARIED] if isinstance(dim, Expr) else []
    for point in [(None, 1), *((symbol, size) for symbol in (None, *symbols) for size in (0, 2))]:
        if (value := _value(dim, point)) is not None and value < 0:
            return True
    return False


def _value(dim: Dim, point: _Point) -> int | None:
    """None if no run has these sizes."""
    total = 0
    for monomial, factor in terms_of(dim):
        term = factor
        for atom in monomial:
            if (value := _atom_value(atom, point)) is None:
                return None
            term *= value
        total += term
    return total


@lru_cache(CACHE_SIZE)
def _atom_value(atom: Expr, point: _Point) -> int | None:
    if isinstance(atom, Symbol):
        if atom.at_most is not None:  # limits may form a long chain, and 0 is within them all
            return 0 if bounds(atom.at_most)[0] >= 0 else None
        return point[1] if point[0] is None or point[0] is atom else 1
    assert isinstance(atom, Call)
    args = [value for each in atom.args if (value := _value(each, point)) is not None]
    if len(args) < len(atom.args):
        return None
    match atom.kind:
        case Kind.MAX:
            return max(args)
        case Kind.MIN:
            return min(args)
        case Kind.PRODUCT:
            return prod(args)
        case Kind.FLOOR_DIV if args[1]:
            return args[0] // args[1]
        case Kind.MOD if args[1]:
            return args[0] % args[1]
        case Kind.BROADCAST if len(sizes := set(args) - {1}) <= 1 and min(args) >= 0:
            return max(sizes, default=1)
    return None
