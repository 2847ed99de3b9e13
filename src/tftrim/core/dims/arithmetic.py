"""Sums, floor division and modulo in normal form.

A symbolic divisor is taken not to be 0, since the division would have failed at run time.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

from tftrim.core.dims.expr import Dim, Expr, Kind, Monomial, Terms, args_of, intern_call
from tftrim.core.dims.intervals import bounds
from tftrim.core.dims.polynomial import (
    CACHE_SIZE,
    add_multiple,
    atoms_of,
    content,
    exact_quotient,
    factor_out,
    from_terms,
    multiply,
    split_constant,
    terms_of,
)


@lru_cache(CACHE_SIZE)
def add(a: Dim, b: Dim) -> Dim:
    """a + b."""
    return _cancel_remainders(add_multiple(a, b))


def add_up(dims: Iterable[Dim]) -> Dim:
    """The sum, without the partial sums, whose sizes would add up to the square of the count."""
    return _cancel_remainders(from_terms(term for dim in dims for term in terms_of(dim)))


@lru_cache(CACHE_SIZE)
def subtract(a: Dim, b: Dim) -> Dim:
    """a - b."""
    return _cancel_remainders(add_multiple(a, b, -1))


@lru_cache(CACHE_SIZE)
def floor_divide(a: Dim, b: Dim) -> Dim:
    """a // b."""
    if isinstance(b, Expr):
        return _divide_by_expr(a, b)
    if b == 0:
        raise ZeroDivisionError(f"{a} is divided by zero")
    return _divide_by_constant(a, b) if b > 0 else _divide_by_constant(-a, -b)


@lru_cache(CACHE_SIZE)
def modulo(a: Dim, b: Dim) -> Dim:
    """a % b."""
    if isinstance(b, Expr):
        return 0 if exact_quotient(a, b) is not None else _remainder_atom(a, b)
    if b == 0:
        raise ZeroDivisionError(f"{a} is divided by zero")
    return _modulo_constant(a, b) if b > 0 else -_modulo_constant(-a, -b)


def ceil_div(a: Dim, b: Dim) -> Dim:
    """a / b, rounded up."""
    if isinstance(b, Expr) and bounds(b)[0] >= 0 and exact_quotient(a, b) is None:
        return (a + b - 1) // b  # Unlike the general form, this one is visibly not negative.
    return -(-a // b)


def _cancel_remainders(dim: Dim) -> Dim:
    """Writes a % b as a - b * (a // b) where that is shorter: h + (-h) % 8 is 8 * ((h + 7) // 8)."""
    for atom in atoms_of(dim):
        if args := args_of(atom, Kind.MOD):
            a, b = args
            slope, rest = factor_out(dim, atom)
            expanded = add_multiple(rest, slope * add_multiple(a, b * floor_divide(a, b), -1))
            if len(split_constant(expanded)[0]) < len(split_constant(dim)[0]):
                dim = expanded
    return dim


def _divide_by_constant(a: Dim, divisor: int) -> Dim:
    """Moves whole multiples of the positive divisor out of the division."""
    terms, constant = split_constant(a)
    whole = from_terms([((), constant // divisor), *[(m, c // divisor) for m, c in terms if c % divisor == 0]])
    rest = tuple((m, c) for m, c in terms if c % divisor)
    return add_multiple(whole, _divide_rest(rest, constant % divisor, divisor)) if rest else whole


def _divide_rest(terms: Terms, constant: int, divisor: int) -> Dim:
    """(terms + constant) // divisor, in lowest terms, unnested, and with a positive leading coefficient."""
    common = math.gcd(content(terms), divisor)
    divisor //= common
    dividend = _divide_terms(terms, constant, common)
    if terms[0][1] < 0:
        return -_divide_by_constant(add_multiple(divisor - 1, dividend, -1), divisor)
    for monomial, coefficient in terms_of(dividend):
        inner = _constant_call(monomial, Kind.FLOOR_DIV)
        if inner is not None and coefficient == 1:  # (p // d + r) // c is (p + d * r) // (d * c).
            others = add_multiple(dividend, monomial[0], -1)
            return _divide_by_constant(add_multiple(inner[0], others, inner[1]), inner[1] * divisor)
    return _quotient_atom(dividend, divisor)


def _divide_by_expr(a: Dim, b: Expr) -> Dim:
    """Cancels what the two sides share, which leaves their ratio as it is."""
    scale = content(terms_of(b))
    quotient = exact_quotient(a, _divide_terms(*split_constant(b), scale))
    if quotient is not None:
        return floor_divide(quotient, scale)
    factors: list[Dim] = [*atoms_of(b), math.gcd(scale, content(terms_of(a)))]
    for factor in factors:
        dividend, divisor = exact_quotient(a, factor), exact_quotient(b, factor)
        if factor != 1 and dividend is not None and divisor is not None:
            return floor_divide(dividend, divisor)
    return _quotient_atom(a, b)


def _modulo_constant(a: Dim, modulus: int) -> Dim:
    """Reduces the coefficients by the positive modulus, to the residues nearest 0."""
    for monomial, coefficient in terms_of(a):
        inner = _constant_call(monomial, Kind.MOD)
        if inner is not None and inner[1] * coefficient % modulus == 0:  # p % 8 and p are the same modulo 4.
            return _modulo_constant(add_multiple(a, add_multiple(inner[0], monomial[0], -1), coefficient), modulus)
    terms, constant = split_constant(a)
    half = (modulus - 1) // 2
    residues = tuple((m, (c + half) % modulus - half) for m, c in terms if c % modulus)
    constant %= modulus
    if not residues:
        return constant
    common = math.gcd(content(residues), modulus)
    remainder = _remainder_atom(_divide_terms(residues, constant, common), modulus // common)
    return add_multiple(constant % common, remainder, common)


def _divide_terms(terms: Terms, constant: int, common: int) -> Dim:
    """(terms + constant) // common, where `common` divides every coefficient of the terms."""
    return from_terms([((), constant // common), *[(m, c // common) for m, c in terms]])


def _constant_call(monomial: Monomial, kind: Kind) -> tuple[Dim, int] | None:
    """The operands, if the monomial is one division or modulo by a constant."""
    args = args_of(monomial[0], kind) if len(monomial) == 1 else ()
    return (args[0], args[1]) if args and isinstance(args[1], int) else None


def _quotient_atom(a: Dim, b: Dim) -> Dim:
    atom = intern_call(Kind.FLOOR_DIV, (a, b))
    low, high = bounds(atom)
    return int(low) if low == high else atom


def _remainder_atom(a: Dim, b: Dim) -> Dim:
    quotient = _quotient_atom(a, b)
    if isinstance(quotient, int):
        return add_multiple(a, multiply(b, quotient), -1)
    return intern_call(Kind.MOD, (a, b))
