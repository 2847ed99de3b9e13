"""Proves that an expression is never negative, by replacing its atoms with what bounds them."""

from collections.abc import Iterator
from functools import lru_cache

from tftrim.core.dims.counterexamples import is_ever_negative
from tftrim.core.dims.expr import Call, Dim, Expr, Kind, Symbol, args_of
from tftrim.core.dims.intervals import bounds
from tftrim.core.dims.polynomial import CACHE_SIZE, add_multiple, atoms_of, factor_out

_MAX_STEPS = 32


@lru_cache(CACHE_SIZE)
def is_nonnegative(dim: Dim) -> bool:
    """Whether dim >= 0 was proved. False only means that no short proof was found."""
    return bounds(dim)[0] >= 0 or (not is_ever_negative(dim) and _Search().prove(dim))


class _Search:
    """One depth-first search for a proof, with a limit on its steps."""

    def __init__(self) -> None:
        self._steps_left = _MAX_STEPS

    def prove(self, dim: Dim) -> bool:
        low, high = bounds(dim)
        if low >= 0:
            return True
        if high < 0 or self._steps_left == 0:
            return False
        self._steps_left -= 1
        lines = [(atom, *factor_out(dim, atom)) for atom in atoms_of(dim) if not is_free(atom)]
        for atom, slope, rest in lines:
            if cases := _lossless_cases(atom, slope):
                return all(self.prove(add_multiple(rest, slope * case)) for case in cases)
        return any(self._prove_by(*line) for line in lines)

    def _prove_by(self, atom: Expr, slope: Dim, rest: Dim) -> bool:
        """Proves slope * atom + rest >= 0 from what is known of the atom."""
        if members := args_of(atom, Kind.BROADCAST):  # It equals one of its members.
            return all(self.prove(add_multiple(rest, slope * member)) for member in members)
        low, high = bounds(slope)
        if low < 0 < high:
            return False
        estimates = _lower_estimates(atom) if low >= 0 else _upper_estimates(atom)
        # An integer whose multiple by `scale` is above -scale is not negative.
        return any(
            self.prove(add_multiple(slope * estimate + (scale - 1), rest, scale)) for estimate, scale in estimates
        )


def is_free(dim: Dim) -> bool:
    """Whether it is a constant or an unlimited symbol, of which nothing is known but its bounds."""
    return dim.at_most is None if isinstance(dim, Symbol) else not isinstance(dim, Expr)


def _lossless_cases(atom: Expr, slope: Dim) -> tuple[Dim, ...]:
    """The arguments of an added min or a subtracted max: the claim holds exactly if it holds for each."""
    low, high = bounds(slope)
    if low >= 0:
        return args_of(atom, Kind.MIN)
    return args_of(atom, Kind.MAX) if high <= 0 else ()


def _lower_estimates(atom: Expr) -> Iterator[tuple[Dim, int]]:
    """Pairs (estimate, scale) with estimate <= scale * atom."""
    match atom:
        case Call(kind=Kind.MAX):
            yield from ((arg, 1) for arg in atom.args)
        case Call(kind=Kind.FLOOR_DIV, args=(dividend, int(divisor))):
            yield add_multiple(dividend, 1 - divisor), divisor
    if isinstance(low := bounds(atom)[0], int):
        yield low, 1


def _upper_estimates(atom: Expr) -> Iterator[tuple[Dim, int]]:
    """Pairs (estimate, scale) with scale * atom <= estimate."""
    match atom:
        case Symbol(at_most=limit) if limit is not None:
            yield limit, 1
        case Call(kind=Kind.MIN):
            yield from ((arg, 1) for arg in atom.args)
        case Call(kind=Kind.FLOOR_DIV, args=(dividend, int(divisor))):
            yield dividend, divisor
        case Call(kind=Kind.FLOOR_DIV | Kind.MOD, args=(dividend, divisor)) if bounds(divisor)[0] >= 0:
            if atom.kind is Kind.MOD:
                yield add_multiple(divisor, -1), 1
            if bounds(dividend)[0] >= 0:
                yield dividend, 1
