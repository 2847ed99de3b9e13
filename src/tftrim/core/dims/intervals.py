"""Constant bounds of a dimension, by interval arithmetic. Finite ends are exact ints."""

from collections.abc import Callable
from functools import reduce
from math import inf

from tftrim.core.dims.expr import Call, Dim, Expr, Interval, Kind
from tftrim.core.dims.polynomial import terms_of

_INFINITE = (-inf, inf)


def bounds(dim: Dim) -> Interval:
    """Inclusive limits that the dimension never passes; either may be infinite."""
    if not isinstance(dim, Expr):
        return dim, dim
    if dim.cached_bounds is None:
        dim.cached_bounds = _CALL_BOUNDS[dim.kind](*map(bounds, dim.args)) if isinstance(dim, Call) else _sum(dim)
    return dim.cached_bounds


def _sum(dim: Expr) -> Interval:
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms_of(dim):
        term_low, term_high = reduce(_product, map(bounds, monomial), bounds(coefficient))
        low = -inf if -inf in (low, term_low) else low + term_low
        high = inf if inf in (high, term_high) else high + term_high
    return low, high


def _product(a: Interval, b: Interval) -> Interval:
    corners = [_times(x, y) for x in a for y in b]
    return min(corners), max(corners)


def _times(x: float, y: float) -> float:
    if x == 0 or y == 0:
        return 0
    if x in _INFINITE or y in _INFINITE:
        return inf if (x > 0) == (y > 0) else -inf
    return x * y


def _quotient(a: Interval, b: Interval) -> Interval:
    if b[0] < 0:
        magnitude = max(-a[0], a[1])
        return -magnitude, magnitude
    # A divisor of 0 fails at run time, so it is at least 1.
    corners = [_floor(x, max(y, 1)) for x in a for y in b]
    return min(corners), max(corners)


def _floor(x: float, positive: float) -> float:
    if x in _INFINITE:
        return x
    if positive == inf:
        return -1 if x < 0 else 0
    return x // positive


def _remainder(a: Interval, b: Interval) -> Interval:
    low, high = min(b[0] + 1, 0), max(b[1] - 1, 0)
    return low, (min(high, a[1]) if a[0] >= 0 else high)


def _least(*members: Interval) -> Interval:
    lows, highs = zip(*members)
    return min(lows), min(highs)


def _greatest(*members: Interval) -> Interval:
    lows, highs = zip(*members)
    return max(lows), max(highs)


def _broadcast(*members: Interval) -> Interval:
    low, high = _greatest(*members)
    may_be_empty = _least(*members)[0] <= 0
    return (0 if may_be_empty else low), max(high, 0)


_CALL_BOUNDS: dict[Kind, Callable[..., Interval]] = {
    Kind.FLOOR_DIV: _quotient,
    Kind.MOD: _remainder,
    Kind.MIN: _least,
    Kind.MAX: _greatest,
    Kind.BROADCAST: _broadcast,
    Kind.PRODUCT: _product,
}
