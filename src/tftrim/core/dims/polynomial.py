"""Polynomial arithmetic that treats every atom as opaque."""

import math
from collections.abc import Iterable
from functools import lru_cache

from tftrim.core.dims.expr import (
    Dim,
    Expr,
    Kind,
    Monomial,
    Polynomial,
    Terms,
    as_dim,
    intern_call,
    intern_polynomial,
    monomial_key,
    sort_key,
)

CACHE_SIZE = 1 << 13
_MAX_PRODUCT_SIZE = 512  # A product that would be larger is not multiplied out.
_MAX_QUOTIENT_TERMS = 128


def terms_of(dim: Dim) -> Terms:
    """Any dimension as a sum of terms."""
    if isinstance(dim, Polynomial):
        return dim.terms
    if isinstance(dim, Expr):
        return (((dim,), 1),)
    return (((), dim),) if dim else ()


def from_terms(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    """The normal form of a sum of terms, which may repeat and come in any order."""
    totals: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        totals[monomial] = totals.get(monomial, 0) + coefficient
    kept = [term for term in totals.items() if term[1]]
    if not kept:
        return 0
    if len(kept) > 1:
        kept.sort(key=lambda term: monomial_key(term[0]))
    else:
        monomial, coefficient = kept[0]
        if not monomial:
            return coefficient
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return intern_polynomial(tuple(kept))


def add_multiple(a: Dim, b: Dim, factor: int = 1) -> Dim:
    """a + factor * b."""
    return from_terms([*terms_of(a), *[(monomial, factor * coefficient) for monomial, coefficient in terms_of(b)]])


@lru_cache(CACHE_SIZE)
def multiply(a: Dim, b: Dim) -> Dim:
    """a * b."""
    left, right = terms_of(a), terms_of(b)
    if isinstance(a, Expr) and isinstance(b, Expr) and a.size * len(right) + b.size * len(left) > _MAX_PRODUCT_SIZE:
        return intern_call(Kind.PRODUCT, tuple(sorted((a, b), key=sort_key)))
    return from_terms([(_join(m, n), c * d) for m, c in left for n, d in right])


def product(dims: Iterable[Dim]) -> Dim:
    """The product of the dimensions; 1 if there are none."""
    constant = 1
    symbolic: Dim = 1
    for dim in dims:
        if isinstance(dim, Expr):
            symbolic = multiply(symbolic, dim)
        else:
            constant *= int(dim)
    return symbolic * constant


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """The polynomial q with q * b == a, or None if there is none or b is the constant 0."""
    a, b = as_dim(a), as_dim(b)
    if b == 0:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return None if a % b else a // b
    return _long_division(a, b)


@lru_cache(CACHE_SIZE)
def _long_division(remainder: Dim, divisor: Dim) -> Dim | None:
    divisor_monomial, divisor_coefficient = terms_of(divisor)[0]
    quotient: list[tuple[Monomial, int]] = []
    while remainder != 0:
        monomial, coefficient = terms_of(remainder)[0]
        cofactor = divide_monomial(monomial, divisor_monomial)
        if cofactor is None or coefficient % divisor_coefficient or len(quotient) == _MAX_QUOTIENT_TERMS:
            return None
        scale = coefficient // divisor_coefficient
        quotient.append((cofactor, scale))
        taken = [(_join(cofactor, m), -scale * c) for m, c in terms_of(divisor)]
        remainder = from_terms([*terms_of(remainder), *taken])
    return from_terms(quotient)


def divide_monomial(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    """What is left of the monomial without the divisor's atoms, or None if it lacks one."""
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def split_constant(dim: Dim) -> tuple[Terms, int]:
    """The terms that hold atoms, and the constant term."""
    terms = terms_of(dim)
    return (terms[:-1], terms[-1][1]) if terms and not terms[-1][0] else (terms, 0)


def content(terms: Terms) -> int:
    """The greatest common divisor of the coefficients."""
    return math.gcd(*[coefficient for _, coefficient in terms])


def atoms_of(dim: Dim) -> list[Expr]:
    """The distinct atoms of the outermost polynomial, in the order of its terms."""
    return list(dict.fromkeys([atom for monomial, _ in terms_of(dim) for atom in monomial]))


def factor_out(dim: Dim, atom: Expr) -> tuple[Dim, Dim]:
    """(slope, rest) with dim == slope * atom + rest, where no term of rest has the atom as a factor."""
    slope, rest = [], []
    for monomial, coefficient in terms_of(dim):
        cofactor = divide_monomial(monomial, (atom,))
        if cofactor is None:
            rest.append((monomial, coefficient))
        else:
            slope.append((cofactor, coefficient))
    return from_terms(slope), from_terms(rest)


def _join(a: Monomial, b: Monomial) -> Monomial:
    return tuple(sorted(a + b, key=sort_key)) if a and b else a + b
