"""Sizes as people read them: inputs are taken to agree and not to be empty, and a long expression gets a name."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import count

from tftrim.core.dims import Dim, Expr, Shape, render, substitute
from tftrim.core.dims.expr import Call, Kind, Polynomial, args_of
from tftrim.core.dims.substitution import map_parts

_MAX_SIZE_LENGTH = 30
_MAX_FORMULA_LENGTH = 100


class Legend:
    """For one signature. `dims` are all that may be shown, and `open_sizes` the symbols of the inputs."""

    def __init__(self, dims: Iterable[Dim | None], open_sizes: Collection[Expr]) -> None:
        parts = with_parts(dims)
        self._broadcasts = {part for part in parts if args_of(part, Kind.BROADCAST) and part.symbols <= set(open_sizes)}
        self._open_sizes = frozenset(open_sizes)
        taken = {part.name for part in (*parts, *open_sizes) if part.is_symbol}
        self._free_names = (name for number in count(1) if (name := f"d{number}") not in taken)
        self._names: dict[Expr, str] = {}
        self._agreed: dict[Expr, Dim] = {}
        self.definitions: dict[str, str] = {}
        """What each name that was used so far stands for. Each refers only to earlier ones."""

    def shape(self, shape: Shape) -> str:
        return "unknown rank" if shape.dims is None else f"[{', '.join(map(self.size, shape.dims))}]"

    def size(self, dim: Dim | None) -> str:
        return "?" if dim is None else self._shortened(self._plain(dim), _MAX_SIZE_LENGTH)

    def formula(self, dim: Dim) -> str:
        """It is written out, but its parts may get names."""
        dim = self._plain(dim)
        if isinstance(dim, Expr) and len(render(dim, self._names)) > _MAX_FORMULA_LENGTH:
            for part in _parts(dim):
                self._shortened(part, 0)
        return render(dim, self._names)

    def _plain(self, dim: Dim) -> Dim:
        """Without the terms that matter only for an empty input."""
        dim = self._agreeing(dim)
        if not isinstance(dim, Expr) or not any(
            args_of(p, Kind.MAX) or args_of(p, Kind.MIN) for p in with_parts([dim])
        ):
            return dim
        sizes = dim.symbols & self._open_sizes
        with suppress(ZeroDivisionError):
            plain = substitute(substitute(dim, {size: size + 1 for size in sizes}), {size: size - 1 for size in sizes})
            return plain if not isinstance(plain, Expr) or plain.size < dim.size else dim
        return dim

    def _agreeing(self, dim: Dim) -> Dim:
        if not isinstance(dim, Expr) or not self._broadcasts:
            return dim
        if dim not in self._agreed:
            self._agreed[dim] = dim
            with suppress(ZeroDivisionError):
                self._agreed[dim] = self._rebuilt(dim)
        return self._agreed[dim]

    def _rebuilt(self, dim: Expr) -> Dim:
        if dim in self._broadcasts:
            members = map(self._agreeing, args_of(dim, Kind.BROADCAST))
            return min(members, key=lambda member: member.size if isinstance(member, Expr) else 0)
        return dim if dim.is_symbol else map_parts(dim, self._agreeing)

    def _shortened(self, dim: Dim, limit: int) -> str:
        if not isinstance(dim, Expr) or dim.is_symbol or len(render(dim, self._names)) <= limit or dim in self._names:
            return render(dim, self._names)
        for part in _parts(dim):
            self._shortened(part, _MAX_SIZE_LENGTH)
        if len(text := render(dim, self._names)) <= limit:
            return text
        self._names[dim] = name = next(self._free_names)
        self.definitions[name] = text
        return name


def _parts(dim: Expr) -> Iterator[Expr]:
    if isinstance(dim, Polynomial):
        yield from (atom for monomial, _ in dim.terms for atom in monomial)
    elif isinstance(dim, Call):
        yield from (arg for arg in dim.args if isinstance(arg, Expr))


def with_parts(dims: Iterable[Dim | None]) -> set[Expr]:
    """The expressions among them, and all that those are made of."""
    found = {dim for dim in dims if isinstance(dim, Expr)}
    pending = list(found)
    while pending:
        new = set(_parts(pending.pop())) - found
        found |= new
        pending += new
    return found
