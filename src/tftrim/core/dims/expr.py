"""The interned nodes that symbolic dimensions are made of."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import ClassVar, NamedTuple, NoReturn, SupportsIndex, TypeAlias
from weakref import WeakValueDictionary

Interval: TypeAlias = tuple[float, float]
SortKey: TypeAlias = tuple[object, ...]

_ANY_SIZE: Interval = (0, math.inf)
_serials = itertools.count()


class Algebra(NamedTuple):
    """What the operators of an `Expr` do. It is built on these nodes, so the package hands it to them."""

    add: Callable[[Dim, Dim], Dim]
    subtract: Callable[[Dim, Dim], Dim]
    multiply: Callable[[Dim, Dim], Dim]
    floor_divide: Callable[[Dim, Dim], Dim]
    modulo: Callable[[Dim, Dim], Dim]
    bounds: Callable[[Dim], Interval]
    render: Callable[[Dim, Mapping[Expr, str]], str]


class Expr:
    """An immutable integer polynomial over atoms. `==` is identity: unequal objects may still be equal sizes."""

    __slots__ = ("__weakref__", "_symbols", "cached_bounds", "key")

    algebra: ClassVar[Algebra]
    is_symbol = False
    name: str  # Symbols only.
    serial: int  # Symbols only.
    size: int  # How many terms and atoms it holds, nested ones included.
    key: SortKey  # Orders expressions by the age of their symbols, the same way in every run.
    cached_bounds: Interval | None
    _symbols: frozenset[Expr] | None

    @property
    def symbols(self) -> frozenset[Expr]:
        """The symbols that occur in the expression."""
        if self._symbols is None:
            self._symbols = self._find_symbols()
        return self._symbols

    def _find_symbols(self) -> frozenset[Expr]:
        raise NotImplementedError

    def __add__(self, other: Dim) -> Dim:
        return _apply(self.algebra.add, self, other)

    def __sub__(self, other: Dim) -> Dim:
        return _apply(self.algebra.subtract, self, other)

    def __rsub__(self, other: Dim) -> Dim:
        return _apply(self.algebra.subtract, other, self)

    def __mul__(self, other: Dim) -> Dim:
        return _apply(self.algebra.multiply, self, other)

    def __floordiv__(self, other: Dim) -> Dim:
        return _apply(self.algebra.floor_divide, self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _apply(self.algebra.floor_divide, other, self)

    def __mod__(self, other: Dim) -> Dim:
        return _apply(self.algebra.modulo, self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return _apply(self.algebra.modulo, other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __bool__(self) -> NoReturn:
        raise TypeError(f"the symbolic size {self} has no truth value")

    def __copy__(self) -> Expr:
        return self

    def __deepcopy__(self, memo: object) -> Expr:
        return self

    def __repr__(self) -> str:
        return self.algebra.render(self, {})


Dim: TypeAlias = int | Expr
Monomial: TypeAlias = tuple[Expr, ...]  # Sorted atoms, repeated for powers; empty for the constant term.
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]  # Highest degree first, with no zero coefficient.


class Symbol(Expr):
    """An atom: one unknown size, at least 0."""

    __slots__ = ("at_most", "name", "serial")

    is_symbol = True
    size = 1

    def __init__(self, name: str, at_most: Dim | None) -> None:
        self.name = name
        self.at_most = at_most
        self.serial = serial = next(_serials)
        self.key = (serial, 0)
        self.cached_bounds = _ANY_SIZE if at_most is None else (0, max(self.algebra.bounds(at_most)[1], 0))
        self._symbols = None

    def _find_symbols(self) -> frozenset[Expr]:
        return frozenset((self,))


class Kind(IntEnum):
    """What a `Call` computes."""

    FLOOR_DIV = 1
    MOD = 2
    MIN = 3
    MAX = 4
    BROADCAST = 5
    PRODUCT = 6  # Of two expressions that are too large to multiply out.


class Call(Expr):
    """An atom: a function of other dimensions. Made by `intern_call`."""

    __slots__ = ("args", "kind", "size")

    def __init__(self, kind: Kind, args: tuple[Dim, ...]) -> None:
        self.kind = kind
        self.args = args
        mentions = 2 if kind is Kind.BROADCAST else 1  # A broadcast prints each member twice.
        self.size = 1 + mentions * sum(arg.size if isinstance(arg, Expr) else 1 for arg in args)
        keys = tuple(map(sort_key, args))
        self.key = (min(keys)[0], kind, keys)
        self.cached_bounds = self._symbols = None

    def _find_symbols(self) -> frozenset[Expr]:
        return frozenset().union(*(arg.symbols for arg in self.args if isinstance(arg, Expr)))


class Polynomial(Expr):
    """A sum of terms that is neither a constant nor a lone atom. Made by `intern_polynomial`."""

    __slots__ = ("size", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.size = len(terms) + sum([atom.size for monomial, _ in terms for atom in monomial])
        keys = tuple([(monomial_key(monomial), coefficient) for monomial, coefficient in terms])
        self.key = (terms[0][0][0].key[0], _POLYNOMIAL_RANK, keys)
        self.cached_bounds = self._symbols = None

    def _find_symbols(self) -> frozenset[Expr]:
        return frozenset().union(*(atom.symbols for monomial, _ in self.terms for atom in monomial))


_POLYNOMIAL_RANK = max(Kind) + 1
_calls: WeakValueDictionary[tuple[Kind, tuple[Dim, ...]], Call] = WeakValueDictionary()
_polynomials: WeakValueDictionary[Terms, Polynomial] = WeakValueDictionary()


def symbol(name: str, at_most: Dim | None = None) -> Expr:
    """A new unknown size, from 0 to `at_most`. The name is only a label: every call gives a different symbol."""
    return Symbol(name, at_most)


def next_serial() -> int:
    """A serial above that of every existing symbol, and not above that of any later one."""
    return next(_serials)


def intern_call(kind: Kind, args: tuple[Dim, ...]) -> Call:
    """The one atom with these arguments, which are already in normal form."""
    call = _calls.get((kind, args))
    if call is None:
        call = _calls[kind, args] = Call(kind, args)
    return call


def intern_polynomial(terms: Terms) -> Polynomial:
    """The one polynomial with these terms, which are already in normal form."""
    polynomial = _polynomials.get(terms)
    if polynomial is None:
        polynomial = _polynomials[terms] = Polynomial(terms)
    return polynomial


def args_of(dim: Dim, kind: Kind) -> tuple[Dim, ...]:
    """The arguments of `dim` if it is a call of this kind, else nothing."""
    return dim.args if isinstance(dim, Call) and dim.kind is kind else ()


def sort_key(dim: Dim) -> SortKey:
    """Orders dimensions: older symbols first, constants last."""
    return dim.key if isinstance(dim, Expr) else (math.inf, 0, dim)


def monomial_key(monomial: Monomial) -> SortKey:
    """Graded lexicographic order, which polynomial division relies on."""
    return (-len(monomial), *[atom.key for atom in monomial])


def as_dim(value: Expr | SupportsIndex) -> Dim:
    """Turns a NumPy integer into a plain int, so that no arithmetic wraps around."""
    return value if isinstance(value, Expr) else operator.index(value)


def _apply(operation: Callable[[Dim, Dim], Dim], left: Dim, right: Dim) -> Dim:
    try:
        left, right = as_dim(left), as_dim(right)
    except TypeError:
        return NotImplemented  # type: ignore[no-any-return]  # An array operand then applies it to each element.
    return operation(left, right)
