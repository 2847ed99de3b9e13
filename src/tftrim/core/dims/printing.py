"""Writes a dimension as a Python expression."""

import keyword
import re
from collections.abc import Mapping

from tftrim.core.dims.expr import Call, Dim, Expr, Kind, Monomial, Polynomial, args_of
from tftrim.core.dims.polynomial import add_multiple, split_constant

_INFIX = {Kind.FLOOR_DIV: " // ", Kind.MOD: " % ", Kind.PRODUCT: " * "}
_FUNCTIONS = {Kind.MIN: "min", Kind.MAX: "max"}


def render(dim: Dim, names: Mapping[Expr, str]) -> str:
    """An expression over identifiers with `+ - * // % min max`. `names` may stand for any of its parts."""
    if isinstance(dim, Expr) and dim in names:
        return names[dim]
    if isinstance(dim, Polynomial):
        return _render_polynomial(dim, names)
    if isinstance(dim, Call):
        return _render_call(dim.kind, dim.args, names)
    if isinstance(dim, Expr):
        return _identifier(dim.name)
    return str(dim)


def _render_polynomial(dim: Polynomial, names: Mapping[Expr, str]) -> str:
    if shifted := _as_one_division(dim):
        return _render_call(Kind.FLOOR_DIV, shifted, names)
    terms = list(dim.terms)
    first_positive = next((index for index, (_, coefficient) in enumerate(terms) if coefficient > 0), 0)
    monomial, coefficient = terms.pop(first_positive)  # 512 - s reads better than -s + 512.
    text = _render_term(monomial, coefficient, names)
    for monomial, coefficient in terms:
        text += (" + " if coefficient > 0 else " - ") + _render_term(monomial, abs(coefficient), names)
    return text


def _as_one_division(dim: Polynomial) -> tuple[Dim, int] | None:
    """The operands that write (h + 1) // 2 - 1 as (h - 1) // 2."""
    match split_constant(dim):
        case [((atom,), 1)], constant:
            match args_of(atom, Kind.FLOOR_DIV):
                case dividend, int(divisor) if constant < 0 or split_constant(dividend)[1]:
                    return add_multiple(dividend, constant * divisor), divisor
    return None


def _render_term(monomial: Monomial, coefficient: int, names: Mapping[Expr, str]) -> str:
    if not monomial:
        return str(coefficient)
    if coefficient == 1 and len(monomial) == 1:
        return render(monomial[0], names)
    prefix = {1: "", -1: "-"}.get(coefficient, f"{coefficient} * ")
    return prefix + " * ".join(_render_operand(atom, names) for atom in monomial)


def _render_call(kind: Kind, args: tuple[Dim, ...], names: Mapping[Expr, str]) -> str:
    if kind in _INFIX:
        return _INFIX[kind].join(_render_operand(arg, names) for arg in args)
    listed = ", ".join(render(arg, names) for arg in args)
    if kind is Kind.BROADCAST:
        return f"max({listed}) * min({listed}, 1)"
    return f"{_FUNCTIONS[kind]}({listed})"


def _render_operand(dim: Dim, names: Mapping[Expr, str]) -> str:
    is_compound = isinstance(dim, Polynomial) or (isinstance(dim, Call) and dim.kind not in _FUNCTIONS)
    return f"({render(dim, names)})" if is_compound and dim not in names else render(dim, names)


def _identifier(name: str) -> str:
    """Symbols are often named after nodes, whose names hold slashes and dots."""
    if not name.isidentifier():
        name = re.sub(r"\W|^(?=\d|$)", "_", name, flags=re.ASCII)
    return f"{name}_" if keyword.iskeyword(name) or name in _FUNCTIONS.values() else name
