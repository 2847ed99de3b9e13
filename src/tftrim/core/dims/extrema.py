"""The least and the greatest of several dimensions."""

from functools import lru_cache

from tftrim.core.dims.comparison import less_equal
from tftrim.core.dims.expr import Dim, Expr, Kind, args_of, as_dim, intern_call, sort_key
from tftrim.core.dims.polynomial import CACHE_SIZE


def minimum(*dims: Dim) -> Dim:
    """The least of one or more dimensions."""
    return _extremum(Kind.MIN, *map(as_dim, dims))


def maximum(*dims: Dim) -> Dim:
    """The greatest of one or more dimensions."""
    return _extremum(Kind.MAX, *map(as_dim, dims))


@lru_cache(CACHE_SIZE)
def _extremum(kind: Kind, *dims: Dim) -> Dim:
    def prevails(winner: Dim, loser: Dim) -> bool | None:
        return less_equal(winner, loser) if kind is Kind.MIN else less_equal(loser, winner)

    candidates = {arg for dim in dims for arg in args_of(dim, kind) or (dim,)}
    kept: list[Dim] = []
    # Simplest first, so that it is the one to stay when two are provably equal.
    for candidate in sorted(candidates, key=lambda dim: (dim.size if isinstance(dim, Expr) else 0, sort_key(dim))):
        if not any(prevails(other, candidate) for other in kept):
            kept = [other for other in kept if not prevails(candidate, other)]
            kept.append(candidate)
    return intern_call(kind, tuple(sorted(kept, key=sort_key))) if len(kept) > 1 else kept[0]
