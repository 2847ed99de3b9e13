"""Save a model in the format that its destination implies."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from tftrim.core.errors import InputError
from tftrim.formats.atomic import atomic_directory, atomic_path, entries_of, explaining_failure
from tftrim.formats.format import Format
from tftrim.formats.package import Package
from tftrim.formats.paths import is_within, local_name, local_path, refuse_overlap, size_of
from tftrim.formats.saved_model.layout import model_file_in
from tftrim.formats.table import all_formats, format_named_by
from tftrim.formats.table.graph_def import GRAPH_DEF
from tftrim.formats.table.saved_model import SAVED_MODEL

_OTHER_FORMATS = {".tflite": "TFLite", ".onnx": "ONNX", ".h5": "Keras", ".keras": "Keras", ".meta": "MetaGraph"}


def own_format(package: Package) -> Format:
    """The format that holds all of the package."""
    has_variables = package.weights is not None or any(module.restorers for module in package.modules)
    return GRAPH_DEF if package.is_graph_def and not has_variables else SAVED_MODEL


def check_destination(package: Package, output: str | os.PathLike[str], force: bool = False) -> Format:
    """Refuse what is sure to fail or to destroy something, before the work is done."""
    name = local_name(output)
    with explaining_failure(path := Path(name)):
        format = _output_format(package, name)
        format.check(package, path)
        refuse_overlap(package.files, format.place(path))
        if format.parts:
            _refuse_replacing(format.place(path), format, package, force)
    return format


def write(package: Package, output: str | os.PathLike[str], *, force: bool = False) -> int:
    """Gives the number of bytes written."""
    format = check_destination(package, output, force)
    place = format.place(local_path(output))
    if not format.parts:
        return write_file(package, place, format)
    package.verify_weights()
    with atomic_directory(place, last=format.parts[0]) as draft:
        format.write(package, draft)
        _refuse_replacing(place, format, package, force)  # something may have appeared meanwhile
        return size_of([draft])


def write_file(package: Package, path: Path, format: Format) -> int:
    """Under any name, even that of the input. Gives the number of bytes written."""
    package.verify_weights()
    with atomic_path(path) as draft:
        format.write(package, draft)
        return size_of([draft])


def _output_format(package: Package, name: str) -> Format:
    """Refuses a name that promises what the file would not hold."""
    if not name or "\0" in name:
        raise InputError(f"the output path {name!r} is not valid; name a file or a folder")
    if format := format_named_by(name):
        return format
    path = Path(name)
    if other := _OTHER_FORMATS.get(path.suffix.lower()):
        *first, last = (each.spelling for each in all_formats())
        raise InputError(f"tftrim writes no {other} files; name the output {', '.join(first)} or {last}")
    return SAVED_MODEL if path.is_dir() or (package.is_saved_model and not _is_device(path)) else GRAPH_DEF


def _is_device(path: Path) -> bool:
    return path.exists() and (not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd")))


def _refuse_replacing(folder: Path, format: Format, package: Package, force: bool) -> None:
    """Only an earlier model of this format may go, and nothing with it."""
    if not folder.exists():
        return
    if not folder.is_dir():
        kind = "a file" if folder.is_file() else "a device or a pipe"
        raise InputError(f"{folder} is {kind}, but this output is a folder; name a new folder")
    entries = entries_of(folder)
    if not entries:
        return
    if is_within(Path(), folder):
        raise InputError(f"writing {folder} would replace the current folder; name a new folder")
    newest = model_file_in(folder)
    if newest is not None and newest.parent != folder:
        version = max(int(each.name) for each in entries if each.name.isascii() and each.name.isdigit()) + 1
        raise InputError(f"{folder} holds numbered versions, which would be lost; write {folder / str(version)}/")
    is_model = any(entry.stem == Path(format.parts[0]).stem for entry in entries)
    if other := next(_strangers(entries, format, package) if is_model else iter(entries), None):
        example = other.relative_to(folder)
        raise InputError(f"{folder} holds other files, such as {example}; give the model a folder of its own")
    if not force:
        raise InputError(f"{folder} already holds a model; pass --force to replace it")


def _strangers(entries: list[Path], format: Format, package: Package) -> Iterator[Path]:
    """What is no part of a model, and does not lie beside the input either, from where an earlier run carried it."""
    source = package.folder if format is SAVED_MODEL and package.is_folder else None
    for entry in entries:
        if not any(map(entry.match, format.parts)):
            for path in (entry, *entry.rglob("*")):
                if source is None or not (source / path.relative_to(entry.parent)).exists():
                    yield path
