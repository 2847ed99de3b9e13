"""Keras models and their files, which are read through the SavedModel that Keras exports."""

from __future__ import annotations

import contextlib
import io
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tftrim import formats
from tftrim.core.errors import InputError
from tftrim.formats import Package
from tftrim.formats.private_folder import PrivateFolder
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE, STALE_FILES
from tftrim.runtime import keras_export
from tftrim.runtime.bench import Bench
from tftrim.runtime.child import RunError, Setup
from tftrim.semantics.outside import OUTSIDE_OPS


def read_keras_file(path: Path, python: str | os.PathLike[str] | None, trust: bool) -> Package:
    def export(folder: str) -> str:
        arguments = {"path": str(path.absolute()), "folder": folder, "trust": trust, "outside_ops": [*OUTSIDE_OPS]}
        try:
            with Bench(math.inf) as bench:
                reply = bench.child(Setup(python, onednn=False)).ask("export_keras", **arguments)
        except (InputError, RunError) as error:
            raise InputError(f"{path} is a Keras file, which only Keras can read: {error}") from None
        if "refusal" in reply:
            raise InputError(f"{path} {reply['refusal']}")
        return f"read {path.name} as Keras {reply['version']} exports it"

    package = _exported(f"{path.stem}-export", export)
    package.files.append(path.absolute())
    package.size = path.stat().st_size
    return package


def read_keras_model(model: Any) -> Package:
    def export(folder: str) -> str:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                keras_export.export(model, folder)
        except Exception as error:
            raise InputError(f"Keras cannot export the model: {keras_export.describe(error)}") from error
        return "read the model as Keras exports it"

    return _exported("model", export)


def _exported(name: str, export: Callable[[str], str]) -> Package:
    """`export` writes to the folder that it is given, and says what it did."""
    scratch = PrivateFolder()
    note = export(str(folder := scratch.path / name))
    for stale in STALE_FILES:  # the user never had these, so no note is to name them
        (folder / stale).unlink(missing_ok=True)
    package = formats.read(folder, signatures=[DEFAULT_SIGNATURE])  # Keras 3 also has the same one as `serve`
    package.private_folder, package.is_held = scratch, True
    (signature,) = package.modules[0].served.values()
    package.notes.insert(
        0, f"{note}: {DEFAULT_SIGNATURE} takes {', '.join(signature.inputs)} and gives {', '.join(signature.outputs)}"
    )
    return package
