"""A TensorFlow.js graph model: model.json, in a folder with its shards."""

import os
from pathlib import Path

from tftrim.core.errors import InputError
from tftrim.formats.format import Choice, Format
from tftrim.formats.package import Package
from tftrim.targets import Container

TFJS_FILE = "model.json"


def _sniff(path: str) -> bool:
    return os.path.splitext(path)[1].lower() == ".json"  # noqa: PTH122 - a Path would drop a final slash


def _read(path: Path, choice: Choice) -> Package:
    from tftrim.formats.tfjs import read_tfjs

    if any(choice):
        raise InputError("a TensorFlow.js model has its own weights and one signature; drop that option")
    return read_tfjs(path)


def _check(package: Package, path: Path) -> None:
    if path.name != TFJS_FILE:
        raise InputError(f"to write a TensorFlow.js model, name the output {TFJS.spelling}")
    if package.keeps_objects:
        raise InputError("a TensorFlow.js model has no objects to keep; drop --keep-objects")
    if len(package.modules) > 1:
        raise InputError("a TensorFlow.js model holds one graph, but this model has several; choose one with --tags")


def _write(package: Package, folder: Path) -> None:
    from tftrim.formats.tfjs import write_tfjs

    write_tfjs(package, folder / TFJS_FILE)


TFJS = Format(
    "TensorFlow.js model", f"FOLDER/{TFJS_FILE}", Container.TFJS, _sniff, _read, _write, _check, (TFJS_FILE, "*.bin")
)
FORMATS = [TFJS]
