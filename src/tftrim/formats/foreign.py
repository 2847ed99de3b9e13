"""Files that people mistake for a TensorFlow graph: what each one is, and what to do about it."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tftrim.core.errors import InputError
from tftrim.core.tensors import OpenFile
from tftrim.formats.wire import delimited_fields

_HEAD_BYTES = 1024
_UNPACK = "unpack it, and pass the model inside"
_ORIGINAL = "pass the TensorFlow model that it was converted from"
_BY_PATH = "give its path to `tftrim optimize`, which makes a SavedModel or a GraphDef of it"
_GRAPH = "pass the .meta file or the graph that goes with it, and name the checkpoint with --checkpoint"

_POINTERS = (
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the real file with `git lfs pull`"),
    (rb"(\.\./)*(\.git|)/annex/objects/", "a git-annex pointer", "fetch the real file with `git annex get`"),
)

# What a download leaves in place of a file of any kind.
_FAILED_DOWNLOADS = (
    (rb"\Z", "empty", "download or export it again"),
    *_POINTERS,
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|!--)", "an HTML page", "download the raw file instead"),
    (rb"\s*<\?xml", "an XML document", "if a download left it, download the model again"),
)

_KERAS_FILES = (
    (rb"\x89HDF\r\n", "a Keras .h5 file", _BY_PATH),
    (rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)", "a Keras .keras file", _BY_PATH),
)

_OTHER_FORMATS = (
    *_KERAS_FILES,
    (rb"PK\x03\x04.{26}[^/]*/data\.pkl", "a PyTorch file", "tftrim reads only TensorFlow models"),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", _UNPACK),
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", "a compressed archive", _UNPACK),
    (rb".{4}TFL3", "a TFLite model", _ORIGINAL),
    (rb"\xff\xfe|\xfe\xff|([\t-~]\0){4}|(\0[\t-~]){4}", "UTF-16 text", "save it as UTF-8"),
    (rb"\x80[\x02-\x05]", "a Python pickle", "export the model as a SavedModel"),
    (rb"\x93NUMPY", "a NumPy array", "pass the graph that uses it"),
    (rb"\s*model_checkpoint_path", "a list of checkpoints", _GRAPH),
    (rb'(\xef\xbb\xbf)?\s*\{\s*"', "JSON", "if it is a TensorFlow.js graph model, name it model.json"),
)

TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_ONNX_VERSION_TAG, _ONNX_GRAPH, _ONNX_OPSETS = b"\x08", 7, 8


def is_keras_file(path: Path) -> bool:
    """A pipe is none, since looking would take its bytes."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            return any(re.match(pattern, head, re.DOTALL) for pattern, *_ in _KERAS_FILES)
    return False


def refuse_pointer(file: OpenFile) -> None:
    _refuse_by_signature(file, _POINTERS)


def refuse_failed_download(file: OpenFile) -> None:
    _refuse_by_signature(file, _FAILED_DOWNLOADS)


def refuse_foreign(file: OpenFile) -> None:
    """Raise if the file is of a known kind. Signatures are short, so ask only once reading it has failed."""
    refuse_failed_download(file)
    if re.search(r"\.data-\d+-of-\d+$", file.name) or is_table(file):
        raise InputError(f"{file.name} is part of a checkpoint, which holds weights but no graph; {_GRAPH}")
    _refuse_by_signature(file, _OTHER_FORMATS)
    if _is_onnx(file):
        raise InputError(f"{file.name} is an ONNX model; {_ORIGINAL}")


def refuse_checkpoint_prefix(path: Path) -> None:
    if not os.path.lexists(path) and os.path.lexists(f"{path}.index"):
        advice = f"did you mean {path}.meta?" if os.path.lexists(f"{path}.meta") else _GRAPH
        raise InputError(f"{path} is a checkpoint, which holds weights but no graph; {advice}")


def folder_advice(folder: Path) -> str:
    """For a folder without a graph."""
    suffixes = {path.suffix for path in folder.glob("*")}
    if suffixes & {".h5", ".keras"}:
        return "for the Keras model in it, pass its .keras or .h5 file, which model.save writes"
    if ".index" in suffixes:
        return f"a checkpoint has weights but no graph, so {_GRAPH}"
    return "pass a SavedModel's folder, or a graph's file"


def _refuse_by_signature(file: OpenFile, signatures: tuple[tuple[bytes, str, str], ...]) -> None:
    head = file.read(0, min(file.size, _HEAD_BYTES))
    for pattern, kind, next_step in signatures:
        if re.match(pattern, head, re.DOTALL):
            raise InputError(f"{file.name} is {kind}; {next_step}")


def is_table(file: OpenFile) -> bool:
    length = len(TABLE_MAGIC)
    return file.size >= length and file.read(file.size - length, length) == TABLE_MAGIC


def _is_onnx(file: OpenFile) -> bool:
    with suppress(ValueError):
        numbers = {number for number, *_ in islice(delimited_fields(file, 0, file.size), _ONNX_OPSETS)}
        return file.read(0, 1) == _ONNX_VERSION_TAG and numbers >= {_ONNX_GRAPH, _ONNX_OPSETS}
    return False
