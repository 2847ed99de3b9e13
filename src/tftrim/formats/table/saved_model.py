"""A SavedModel: a folder that TF Serving loads."""

import os
from pathlib import Path

from tftrim.core.errors import InputError
from tftrim.formats.format import Format
from tftrim.formats.package import Package
from tftrim.formats.protobufs import read_protobuf
from tftrim.formats.saved_model import layout
from tftrim.targets import Container

_OTHER_PARTS = ("fingerprint.pb", "debug", layout.HUB_FILE)


def _sniff(path: str) -> bool:
    return path.endswith(("/", os.sep)) or Path(path).name in layout.MODEL_FILES


def _check(package: Package, path: Path) -> None:
    if path.name in layout.MODEL_FILES:
        raise InputError("to write a SavedModel, name its folder, with a slash; for a GraphDef, choose another name")


def _write(package: Package, folder: Path) -> None:
    from tftrim.formats.saved_model.writer import write_saved_model

    write_saved_model(package, folder)


SAVED_MODEL = Format(
    "SavedModel",
    "FOLDER/",
    Container.SAVED_MODEL,
    _sniff,
    read_protobuf,
    _write,
    _check,
    parts=(*layout.MODEL_FILES, *layout.ASSET_FOLDERS, *layout.OBJECT_FILES, *_OTHER_PARTS),
)
FORMATS = [SAVED_MODEL]
