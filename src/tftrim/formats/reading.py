"""Open a model of any format."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.formats.foreign import folder_advice, refuse_checkpoint_prefix
from tftrim.formats.graph_reader import read_graph_def
from tftrim.formats.messages import read_message
from tftrim.formats.package import TFJS_FILE, Kind, Package
from tftrim.formats.saved_model.layout import MODEL_FILES, model_file_in


def read(
    source: Path | bytes,
    *,
    checkpoint: Path | None = None,
    tags: Collection[str] | None = None,
    signatures: Collection[str] | None = None,
) -> Package:
    """A module is bound to the signatures that its file names. Weights are not read yet."""
    notes: list[str] = []
    if isinstance(source, Path) and os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises for a forbidden name
        source = _model_file(source, notes)
    file = source if isinstance(source, Path) else None
    if file is not None:
        refuse_checkpoint_prefix(file)
    if file is not None and file.suffix == ".json":
        from tftrim.formats.tfjs import read_tfjs

        if checkpoint or tags or signatures:
            raise InputError("a TensorFlow.js model has its own weights and one signature; drop that option")
        return read_tfjs(file)
    message, cutouts = read_message(source)
    kind: Kind = "GraphDef" if isinstance(message, proto.GraphDef) else "SavedModel"
    kind = "MetaGraph" if isinstance(message, proto.MetaGraphDef) else kind
    is_folder = kind == "SavedModel" and file is not None and file.name in MODEL_FILES
    package = Package(kind, [], file.parent if file and is_folder else file, 0)
    package.notes = notes
    if isinstance(message, proto.GraphDef):
        if tags or signatures:
            raise InputError("a GraphDef has no tags or signatures; name its ends with --inputs and --outputs")
        package.modules.append(read_graph_def(message, cutouts))
    else:
        from tftrim.formats.saved_model.reader import read_meta_graphs

        package.meta_graph_file = file
        meta_graphs = [message] if isinstance(message, proto.MetaGraphDef) else list(message.meta_graphs)
        read_meta_graphs(package, meta_graphs, cutouts, tags, signatures)
    if kind != "GraphDef" or checkpoint is not None:
        from tftrim.formats.saved_model.reader import attach_weights

        attach_weights(package, file, checkpoint)
    package.size = (len(source) if isinstance(source, bytes) else 0) + size_of(package.files)
    return package


def _model_file(folder: Path, notes: list[str]) -> Path:
    file = model_file_in(folder)
    if file is None and (folder / TFJS_FILE).exists():
        return folder / TFJS_FILE
    if file is None:
        patterns = ("*.meta", "*.pb", "*.pbtxt", f"*/{MODEL_FILES[0]}", f"../{MODEL_FILES[0]}")
        graphs = [os.path.normpath(path) for pattern in patterns for path in sorted(folder.glob(pattern))]
        advice = f"did you mean {graphs[0]}?" if graphs else folder_advice(folder)
        raise InputError(f"{folder} holds no {MODEL_FILES[0]}; {advice}")
    if file.parent != folder:
        notes.append(f"read {file.parent}, the newest version")
    return file


def size_of(paths: Iterable[Path]) -> int:
    """The bytes in these files and folders."""
    files = {file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])}
    return sum(file.stat().st_size for file in files if file.is_file())
