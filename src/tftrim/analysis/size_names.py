"""Telling names for the sizes that a model's inputs leave open: batch, seq, height and so on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tftrim.core.dims import Dim, Expr, Shape
from tftrim.core.dims.expr import Symbol
from tftrim.ir import Module, Value

_CHANNEL_COUNTS = (1, 3, 4)
_AUDIO = re.compile(r"audio|wav|pcm|sound|signal", re.IGNORECASE)
_IMAGE = re.compile(r"image|img|pixel|photo", re.IGNORECASE)
_SEQUENCE = re.compile(r"mask|seq|token", re.IGNORECASE)


class SizeNames:
    """Names symbols in place. No two get the same name, and those that the user declared keep theirs."""

    def __init__(self, module: Module, declared: Iterable[Shape]) -> None:
        self._keys = {name: key for each in module.signatures.values() for key, name in each.inputs.items()}
        self._named = {size for shape in declared for dim in shape.dims or () for size in symbols_of(dim)}
        self._taken = {size.name for size in self._named}
        self._counts: dict[str, int] = {}

    def key(self, value: Value) -> str:
        """What the signature calls an input."""
        return self._keys.get(value.name, value.name)

    def name_input(self, value: Value, shape: Shape) -> None:
        """The first input to have a role gets the plain name, and later ones their own name before it."""
        key = self.key(value)
        stem = re.sub(r"\W+|^(?=\d)", "_", key.rpartition("/")[2][:40], flags=re.ASCII)
        for dim, role in zip(shape.dims or (), _roles(key, value, shape.dims or ())):
            if isinstance(dim, Expr) and dim.is_symbol and dim not in self._named:
                wanted = f"{stem}_{role}" if role in self._taken else role
                self._give(dim, self._numbered(f"{wanted}_") if wanted in self._taken else wanted)

    def name_other(self, size: Expr) -> None:
        if size not in self._named:
            self._give(size, self._numbered("n"))

    def _numbered(self, stem: str) -> str:
        while True:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            if (name := f"{stem}{self._counts[stem]}") not in self._taken:
                return name

    def _give(self, size: Expr, name: str) -> None:
        assert isinstance(size, Symbol)
        size.name = name
        self._named.add(size)
        self._taken.add(name)


def symbols_of(dim: Dim | None) -> list[Expr]:
    """The oldest first."""
    return sorted(dim.symbols, key=lambda size: size.serial) if isinstance(dim, Expr) else []


def _roles(key: str, value: Value, dims: Sequence[Dim | None]) -> Sequence[str]:
    """A guess from the rank, the dtype and the name. Nothing but the wording depends on it."""
    is_float = value.dtype is not None and value.dtype.is_float
    match len(dims):
        case 1:
            return ["samples" if is_float and _AUDIO.search(key) else "batch"]
        case 2 if is_float and _AUDIO.search(key):
            return ["batch", "samples"]
        case 2:
            return ["batch", "features" if is_float and not _SEQUENCE.search(key) else "seq"]
        case 3 if _IMAGE.search(key) and dims[2] in _CHANNEL_COUNTS:
            return ["height", "width", "channels"]
        case 3:
            return ["batch", "height", "width"] if _IMAGE.search(key) else ["batch", "seq", "features"]
        case 4 if dims[1] in _CHANNEL_COUNTS and dims[3] not in _CHANNEL_COUNTS:
            return ["batch", "channels", "height", "width"]
        case 4:
            return ["batch", "height", "width", "channels"]
        case 5:
            return ["batch", "depth", "height", "width", "channels"]
    return ["batch", *(f"size{axis}" for axis in range(1, len(dims)))]
