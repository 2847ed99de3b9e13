"""Open a model of any format."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from tftrim.core.errors import InputError
from tftrim.core.tensors.region import noting_open_files
from tftrim.formats.foreign import folder_advice, refuse_checkpoint_prefix
from tftrim.formats.format import Choice
from tftrim.formats.package import Package
from tftrim.formats.paths import local_path
from tftrim.formats.protobufs import read_protobuf
from tftrim.formats.saved_model.layout import MODEL_FILES, model_file_in
from tftrim.formats.table import all_formats, format_named_by


def read(
    source: str | os.PathLike[str] | bytes,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    tags: Collection[str] | None = None,
    signatures: Collection[str] | None = None,
) -> Package:
    """A module is bound to the signatures that its file names. Weights are not read yet."""
    choice = Choice(None if checkpoint is None else local_path(checkpoint), tags, signatures)
    with noting_open_files() as opened:
        package = read_protobuf(source, choice) if isinstance(source, bytes) else _read_path(local_path(source), choice)
    package.open_files = opened
    return package


def _read_path(path: Path, choice: Choice) -> Package:
    file = _model_file(path) if os.path.isdir(path) else path  # noqa: PTH112 - Path.is_dir raises for a forbidden name
    refuse_checkpoint_prefix(file)
    format = format_named_by(str(file))
    package = (format.read if format else read_protobuf)(file, choice)
    if path not in (file, file.parent):
        package.notes.insert(0, f"read {file.parent}, the newest version")
    return package


def _model_file(folder: Path) -> Path:
    files = [model_file_in(folder), *(folder / format.parts[0] for format in all_formats() if format.parts)]
    file = next((file for file in files if file and file.exists()), None)
    if file is None:
        patterns = ("*.meta", "*.pb", "*.pbtxt", f"*/{MODEL_FILES[0]}", f"../{MODEL_FILES[0]}")
        graphs = [os.path.normpath(path) for pattern in patterns for path in sorted(folder.glob(pattern))]
        advice = f"did you mean {graphs[0]}?" if graphs else folder_advice(folder)
        raise InputError(f"{folder} holds no {MODEL_FILES[0]}; {advice}")
    return file
