"""Save a model in the format that its destination implies."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from tftrim.core import proto
from tftrim.core.errors import InputError, listed
from tftrim.formats import wire
from tftrim.formats.atomic import atomic_directory, atomic_file, explaining_failure, refuse_replacing
from tftrim.formats.graph_writer import write_graph_def
from tftrim.formats.messages import to_text
from tftrim.formats.package import TFJS_FILE, Package
from tftrim.formats.paths import refuse_overlap
from tftrim.formats.reading import size_of
from tftrim.formats.saved_model.layout import MODEL_FILES
from tftrim.ir import Module
from tftrim.ir.module import LOADING
from tftrim.targets import Container

OutputKind = Literal["GraphDef", "text GraphDef", "SavedModel", "TensorFlow.js model"]

_AS_SAVED_MODEL = "write a SavedModel instead, by ending the output path with a slash"
_TEXT_SUFFIXES = (".pbtxt", ".txt", ".textproto")
_OTHER_FORMATS = {".tflite": "TFLite", ".onnx": "ONNX", ".h5": "Keras", ".keras": "Keras", ".meta": "MetaGraph"}


def output_kind(package: Package, path: str | os.PathLike[str]) -> OutputKind:
    """Refuses a name that promises what the file would not hold."""
    spelt, target = os.fspath(path), Path(path)
    suffix = target.suffix.lower()
    if not spelt or "\0" in spelt:
        raise InputError(f"the output path {spelt!r} is not valid; name a file or a folder")
    if spelt.endswith(("/", os.sep)):
        return "SavedModel"
    if target.name == TFJS_FILE:
        return "TensorFlow.js model"
    if suffix == ".json":
        raise InputError(f"to write a TensorFlow.js model, name the output FOLDER/{TFJS_FILE}")
    if target.name in MODEL_FILES:
        raise InputError("to write a SavedModel, name its folder, with a slash; for a GraphDef, choose another name")
    if suffix in _OTHER_FORMATS:
        formats = f"NAME.pb, NAME.pbtxt, FOLDER/ or FOLDER/{TFJS_FILE}"
        raise InputError(f"tftrim writes no {_OTHER_FORMATS[suffix]} files; name the output {formats}")
    if suffix in _TEXT_SUFFIXES:
        return "text GraphDef"
    return "SavedModel" if suffix != ".pb" and (package.kind == "SavedModel" or target.is_dir()) else "GraphDef"


def own_kind(package: Package) -> OutputKind:
    """The format that holds all of the package."""
    return "GraphDef" if package.kind == "GraphDef" and package.weights is None else "SavedModel"


def container_of(kind: OutputKind) -> Container:
    others = {"SavedModel": Container.SAVED_MODEL, "TensorFlow.js model": Container.TFJS}
    return others.get(kind, Container.GRAPH_DEF)


def check_destination(package: Package, path: str | os.PathLike[str], force: bool = False) -> OutputKind:
    """Refuse what is sure to fail, before the work is done."""
    with explaining_failure(Path(path)):
        kind = output_kind(package, path)
        refuse_overlap(package.files, Path(path))
        if kind == "TensorFlow.js model":
            from tftrim.formats.tfjs import check_tfjs_destination

            check_tfjs_destination(package, Path(path).parent, force)
        elif kind == "SavedModel":
            refuse_replacing(Path(path), force)
        else:
            _only_module(package)
    return kind


def write(package: Package, path: str | os.PathLike[str], *, force: bool = False) -> int:
    """Gives the number of bytes written."""
    kind, target = check_destination(package, path, force), Path(path)
    if kind == "TensorFlow.js model":
        from tftrim.formats.tfjs import write_tfjs

        return write_tfjs(package, target.parent, force=force)
    if kind == "SavedModel":
        from tftrim.formats.saved_model.writer import write_saved_model

        package.verify_weights()
        with atomic_directory(target, force=force) as folder:
            write_saved_model(package, folder)
            return size_of([folder])
    size = write_graph(package, target, as_text=kind == "text GraphDef")
    _note_ends(package)
    return size


def write_graph(package: Package, path: Path, *, as_text: bool) -> int:
    """A GraphDef under any name. Gives the number of bytes written."""
    stream = _serialize_graph(package)
    if as_text:
        stream = wire.Stream([to_text(proto.GraphDef.FromString(b"".join(stream)))])
    with atomic_file(path) as file:
        file.writelines(stream)
    return stream.size


def graph_def_bytes(package: Package) -> bytes:
    return b"".join(_serialize_graph(package))


def _only_module(package: Package) -> Module:
    if package.keeps_objects:
        raise InputError(f"a GraphDef has no objects to keep; {_AS_SAVED_MODEL}")
    if len(package.modules) > 1:
        tag_sets = " or ".join(f"'{','.join(module.tags)}'" for module in package.modules)
        raise InputError(f"a GraphDef holds one graph, but the model has several; choose {tag_sets} with --tags")
    return package.modules[0]


def _serialize_graph(package: Package) -> wire.Stream:
    module = _only_module(package)
    package.verify_weights()
    if module.restorers or LOADING in module.signatures:
        module = _self_contained(module)
    graph_def, splices = proto.GraphDef(), wire.Splices()
    write_graph_def(module, graph_def, splices)
    stream = splices.serialize(graph_def, wire.GRAPH_DEF)
    if stream.size > wire.MAX_MESSAGE_BYTES:
        size = f"{stream.size / (1 << 30):.2f} GiB"
        raise InputError(f"the graph takes {size}, and TensorFlow cannot read a GraphDef over 2 GiB; {_AS_SAVED_MODEL}")
    return stream


def _self_contained(module: Module) -> Module:
    from tftrim.formats.saved_model.loading import loader_duties, serving_copy

    module = serving_copy(module)
    if reasons := list(loader_duties(module)):
        fewer = "keep fewer signatures with --signature" if len(module.served) > 1 else "choose other --outputs"
        raise InputError(f"a GraphDef cannot hold this model: {listed(reasons)}; {_AS_SAVED_MODEL}, or {fewer}")
    return module


def _note_ends(package: Package) -> None:
    """A GraphDef has no signatures, so its callers must know the tensors' names."""
    module = package.modules[0]
    for key, signature in module.served.items() if module.meta_graph and module.meta_graph.signature_def else ():
        inputs, outputs = (
            ", ".join(name if name.startswith(f"{key}:") or name == key else f"{name} ({key})" for key, name in each)
            for each in (signature.inputs.items(), signature.outputs.items())
        )
        package.notes.append(
            f"to run {key}, feed {inputs or 'nothing'} and fetch {outputs or ', '.join(signature.targets)}"
        )
