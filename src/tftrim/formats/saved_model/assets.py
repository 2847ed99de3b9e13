"""The files that lie beside a SavedModel's graph: those that it names, and the folders that are copied whole."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tftrim.core.errors import InputError, listed
from tftrim.formats.foreign import refuse_pointer
from tftrim.formats.opening import open_file
from tftrim.formats.paths import confined, inside
from tftrim.formats.saved_model.layout import ASSETS, HUB_FILE, MODEL_FILES, OBJECT_FILES, STALE_FILES, VARIABLES
from tftrim.formats.saved_model.reader import asset_files
from tftrim.ir import Module, ancestors
from tftrim.ir.lookup import split_name


def asset_faults(module: Module, model_file: Path) -> Iterator[str]:
    """What is wrong with each asset that the signatures or the init op need."""
    assets = asset_files(module.meta_graph) if module.meta_graph else []
    needed = {node.name for node in ancestors([module.graph.sink])} if assets else set()
    for asset in assets:
        if split_name(asset.tensor_info.name)[0] in needed:
            try:
                require_asset(asset.filename, model_file)
            except InputError as error:
                yield str(error)


def require_asset(name: str, model_file: Path) -> None:
    path = confined(inside(model_file.parent / ASSETS, name), model_file)
    if not path.exists():
        raise InputError(f"the asset {path} is missing; copy the model's whole folder")
    if path.is_file():
        refuse_pointer(open_file(path))


def copy_beside(model_file: Path, names: Iterable[str], folder: Path) -> None:
    """Copy those of these files and folders that exist. Contents only: the output must be writable."""
    pending = [(model_file.parent / name, folder / name) for name in names]
    entered: set[Path] = set()
    while pending:
        source, target = pending.pop()
        if source.exists() and not os.access(source, os.R_OK):
            raise InputError(f"cannot read {source}: permission denied")
        if source.is_file():
            shutil.copyfile(confined(source, model_file), target)
        elif source.is_dir():
            if (real := confined(source, model_file).resolve()) in entered:
                raise InputError(f"a link leads to {real} a second time, as {source}; remove that link")
            entered.add(real)
            target.mkdir()
            pending += [(entry, target / entry.name) for entry in source.iterdir()]


def carry_other_files(model_file: Path, folder: Path, is_untagged: bool, notes: list[str]) -> None:
    """Copy what else lies in the model's folder, such as `batching_params.pbtxt`, unless it would be stale."""
    outdated = {*STALE_FILES, *OBJECT_FILES, *(() if is_untagged else (HUB_FILE,))}
    own = {*MODEL_FILES, VARIABLES, *(entry.name for entry in folder.iterdir())}
    names = sorted(entry.name for entry in model_file.parent.iterdir() if entry.name not in own)
    stale, copied = [name for name in names if name in outdated], []
    for name in (name for name in names if name not in stale):
        try:
            copy_beside(model_file, [name], folder)
            copied.append(name)
        except InputError as error:
            shutil.rmtree(folder / name, ignore_errors=True)
            notes.append(f"left out {name}: {error}")
    if copied:
        notes.append(f"copied from the model's folder: {listed(copied)}")
    if stale:
        notes.append(f"left out what describes only the original: {listed(stale)}")
