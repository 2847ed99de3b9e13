"""What tftrim must know of a format to read and write it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from tftrim.formats.package import Package
from tftrim.targets import Container


class Choice(NamedTuple):
    """Which parts of a model the user wants read."""

    checkpoint: Path | None = None
    tags: Collection[str] | None = None
    signatures: Collection[str] | None = None


class Format(NamedTuple):
    name: str
    spelling: str
    """How a path of this format looks, such as NAME.pb."""
    container: Container
    sniff: Callable[[str], bool]
    """Whether a path, as it was typed, names this format. No two formats take the same path."""
    read: Callable[[Path, Choice], Package]
    write: Callable[[Package, Path], None]
    """Fills an empty file or folder, which then takes the place of the output."""
    check: Callable[[Package, Path], None] = lambda package, path: None
    """Refuses, before the work is done, a package or an output path that is sure to fail."""
    parts: tuple[str, ...] = ()
    """For a model that is a folder: the file that readers look for, then patterns for what else belongs there."""

    def place(self, path: Path) -> Path:
        """The file or folder that an output of this name replaces."""
        return path.parent if self.parts and path.name == self.parts[0] else path
