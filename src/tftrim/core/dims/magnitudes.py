"""How large a dimension can be expected to get, which tells whether arithmetic on it stays within its type."""

from __future__ import annotations

from collections import Counter
from math import prod

from tftrim.core.dims.expr import Call, Dim, Expr, Kind, Monomial
from tftrim.core.dims.intervals import bounds
from tftrim.core.dims.polynomial import terms_of
from tftrim.core.dims.shape import Shape

LARGEST_COUNT = 1 << 27
"""The one assumption: a tensor whose sizes are computed with has fewer elements than this."""


class Magnitudes:
    """`12 * batch * seq` is small if some tensor has that many elements, and may be anything if none has."""

    def __init__(self) -> None:
        self._pending: list[Shape] = []
        self._seen: set[Shape] = set()
        self._counts: dict[Expr, dict[Monomial, int]] = {}
        """For each atom, the terms with it that count the elements of a tensor."""
        self._known: dict[Monomial, int] = {}
        """Nested broadcasts repeat their parts over and over."""

    def note(self, shape: Shape) -> None:
        """A tensor of this shape exists."""
        self._pending.append(shape)

    def stays_below(self, dim: Dim, limit: int) -> bool:
        """Whether the absolute value is less than `limit`. Most sizes are, without a look at the tensors."""
        if self._of(dim) < limit:
            return True
        for shape in set(self._pending) - self._seen:
            self._learn(shape)
        self._pending.clear()
        return self._of(dim) < limit

    def _learn(self, shape: Shape) -> None:
        self._seen.add(shape)
        self._known.clear()
        for monomial, factor in terms_of(shape.size) if isinstance(shape.size, Expr) else ():
            for atom in monomial:
                counts = self._counts.setdefault(atom, {})
                counts[monomial] = max(factor, counts.get(monomial, 1))

    def _of(self, dim: Dim) -> int:
        return sum(abs(factor) * self._of_product(monomial) for monomial, factor in terms_of(dim))

    def _of_product(self, monomial: Monomial) -> int:
        if monomial not in self._known:
            counts, atoms = self._counts.get(monomial[0], {}) if monomial else {}, Counter(monomial)
            shares = [(LARGEST_COUNT - 1) // factor for count, factor in counts.items() if atoms <= Counter(count)]
            self._known[monomial] = min([prod(map(self._of_atom, monomial)), *shares])
        return self._known[monomial]

    def _of_atom(self, atom: Expr) -> int:
        expected = LARGEST_COUNT - 1
        if isinstance(atom, Call):
            parts = [self._of(argument) for argument in atom.args]
            expected = prod(parts) if atom.kind is Kind.PRODUCT else max(parts)
        return int(min(expected, max(map(abs, bounds(atom)))))
