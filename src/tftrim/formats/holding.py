"""Let a package outlive its files, by giving it private copies of them."""

from __future__ import annotations

import mmap
import tempfile
from pathlib import Path
from typing import IO

from tftrim.core.errors import InputError
from tftrim.core.tensors import OpenFile, Region
from tftrim.formats.package import Package
from tftrim.formats.private_folder import PrivateFolder
from tftrim.formats.saved_model import layout

_MAX_BYTES_IN_MEMORY = 16 << 20


def hold(package: Package) -> None:
    """Afterwards its files may change, move or go, and so may the current folder."""
    if package.is_held:
        return
    try:
        copies = _hold_folder(package)
        for file in list(package.open_files):
            file.switch_to(_copy_of(file, copies.get(file.name)))
    except OSError as error:
        advice = "set TMPDIR to a folder with room, or use the command, which needs no copy"
        raise InputError(f"cannot keep a copy of the model: {error.strerror or error}; {advice}") from error
    package.files = [path.absolute() for path in package.files]
    package.path = package.path and package.path.absolute()
    package.is_held = True


def _hold_folder(package: Package) -> dict[str, Path]:
    """Copy what a writer takes from beside the graph. Gives the copies by the names of their originals."""
    file = package.meta_graph_file
    if file is None:
        return {}
    from tftrim.formats.saved_model.assets import asset_faults, copy_beside

    package.meta_graph_file = file.absolute()  # a folder with a fault stays, so that an error can name the real file
    if any(fault for module in package.modules for fault in asset_faults(module, file)):
        return {}
    names = {entry.name for entry in file.parent.iterdir()} if package.is_folder else set(layout.ASSET_FOLDERS)
    unused = {file.name} if package.objects in ("intact", "kept") else {file.name, layout.VARIABLES}
    folder = PrivateFolder()
    try:
        copy_beside(file, names - unused, folder.path)
    except InputError:
        return {}
    package.meta_graph_file, package.private_folder = folder.path / file.name, folder
    return {str(file.parent / copy.relative_to(folder.path)): copy for copy in folder.path.rglob("*")}


def _copy_of(file: OpenFile, existing: Path | None) -> bytes | mmap.mmap:
    whole = Region(file, 0, file.size)
    if file.size <= _MAX_BYTES_IN_MEMORY:
        return whole.read()
    if existing is not None:
        with existing.open("rb") as stream:
            return _mapped(stream)
    with tempfile.TemporaryFile() as stream:
        stream.writelines(whole.chunks())
        stream.flush()
        return _mapped(stream)


def _mapped(stream: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
