"""Replaces symbols with other dimensions."""

import operator
from collections.abc import Callable, Mapping

from tftrim.core.dims.broadcasting import broadcast_dim
from tftrim.core.dims.expr import Call, Dim, Expr, Kind, as_dim
from tftrim.core.dims.extrema import maximum, minimum
from tftrim.core.dims.polynomial import product, terms_of


def substitute(dim: Dim, mapping: Mapping[Expr, Dim]) -> Dim:
    """Replaces all symbols of the mapping at once, and simplifies. Raises ZeroDivisionError if a divisor becomes 0."""
    if not isinstance(dim, Expr):
        return dim
    if dim.is_symbol:
        return as_dim(mapping.get(dim, dim))
    if not any(symbol in mapping for symbol in dim.symbols):
        return dim
    return map_parts(dim, lambda part: substitute(part, mapping))


def map_parts(dim: Expr, change: Callable[[Dim], Dim]) -> Dim:
    """A call with each argument changed, or a polynomial with each atom."""
    if isinstance(dim, Call):
        return _REBUILD[dim.kind](*map(change, dim.args))
    return sum(coefficient * product([*map(change, monomial)]) for monomial, coefficient in terms_of(dim))


def _broadcast(*members: Dim) -> Dim:
    """Constants follow the printed formula, so that even sizes that conflict have a value."""
    constants = [member for member in members if isinstance(member, int)]
    result: Dim | None = max(constants) * min(*constants, 1) if constants else 1
    for member in members:
        if isinstance(member, Expr):
            result = broadcast_dim(result, member)
    assert result is not None
    return result


_REBUILD: dict[Kind, Callable[..., Dim]] = {
    Kind.FLOOR_DIV: operator.floordiv,
    Kind.MOD: operator.mod,
    Kind.MIN: minimum,
    Kind.MAX: maximum,
    Kind.BROADCAST: _broadcast,
    Kind.PRODUCT: operator.mul,
}
