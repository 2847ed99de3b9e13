"""Comparisons that answer True or False only with a proof, and None otherwise."""

from functools import lru_cache

from tftrim.core.dims.expr import Dim, Expr
from tftrim.core.dims.intervals import bounds
from tftrim.core.dims.polynomial import CACHE_SIZE, atoms_of, content, split_constant
from tftrim.core.dims.prover import is_free, is_nonnegative


def less_equal(a: Dim | None, b: Dim | None) -> bool | None:
    """Whether a <= b."""
    if a is None or b is None:
        return None
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if a is b or a_high <= b_low:
        return True
    if a_low > b_high:
        return False
    if is_free(a) and is_free(b):
        return None
    margin = b - a
    if is_nonnegative(margin):
        return True
    return False if _is_negative(margin) else None


def less(a: Dim | None, b: Dim | None) -> bool | None:
    """Whether a < b."""
    opposite = less_equal(b, a)
    return None if opposite is None else not opposite


def equal(a: Dim | None, b: Dim | None) -> bool | None:
    """Whether a == b."""
    if a is None or b is None:
        return None
    if a == b:
        return True
    if not isinstance(a, Expr) and not isinstance(b, Expr):
        return False
    if is_free(a) and is_free(b):
        return False if less(a, b) or less(b, a) else None
    return _is_zero(a - b)


@lru_cache(CACHE_SIZE)
def _is_zero(difference: Dim) -> bool | None:
    terms, constant = split_constant(difference)
    if not terms:
        return constant == 0
    if constant % content(terms):  # 2 * s - 1 is odd.
        return False
    if _is_plain(difference):
        low, high = bounds(difference)
        return None if low <= 0 <= high else False
    if _is_negative(difference) or _is_negative(-difference):
        return False
    return True if is_nonnegative(difference) and is_nonnegative(-difference) else None


def _is_negative(dim: Dim) -> bool:
    return bounds(dim)[1] < 0 if _is_plain(dim) else is_nonnegative(-1 - dim)


def _is_plain(dim: Dim) -> bool:
    """Whether the prover knows no more of it than its bounds, which are far cheaper to ask."""
    return all(map(is_free, atoms_of(dim)))
