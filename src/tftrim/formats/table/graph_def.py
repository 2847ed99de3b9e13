"""A frozen GraphDef, binary or as text."""

from __future__ import annotations

import os
from pathlib import Path

from tftrim.core import proto
from tftrim.core.errors import InputError, listed
from tftrim.formats import wire
from tftrim.formats.format import Format
from tftrim.formats.graph_writer import write_graph_def
from tftrim.formats.messages import to_text
from tftrim.formats.package import Package
from tftrim.formats.protobufs import read_protobuf
from tftrim.formats.saved_model.layout import MODEL_FILES
from tftrim.ir import Module
from tftrim.ir.module import LOADING
from tftrim.targets import Container

_AS_SAVED_MODEL = "write a SavedModel instead, by ending the output path with a slash"


def graph_def_bytes(package: Package) -> bytes:
    package.verify_weights()
    return b"".join(_serialize_graph(package))


def _has_suffix(path: str, *suffixes: str) -> bool:
    return os.path.basename(path) not in MODEL_FILES and path.lower().endswith(suffixes)  # noqa: PTH119


def _write_binary(package: Package, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(_serialize_graph(package))
    _note_ends(package)


def _write_text(package: Package, path: Path) -> None:
    path.write_bytes(to_text(proto.GraphDef.FromString(graph_def_bytes(package))))
    _note_ends(package)


def _check(package: Package, path: Path) -> None:
    _only_module(package)


def _only_module(package: Package) -> Module:
    if package.keeps_objects:
        raise InputError(f"a GraphDef has no objects to keep; {_AS_SAVED_MODEL}")
    if len(package.modules) > 1:
        tag_sets = " or ".join(f"'{','.join(module.tags)}'" for module in package.modules)
        raise InputError(f"a GraphDef holds one graph, but the model has several; choose {tag_sets} with --tags")
    return package.modules[0]


def _serialize_graph(package: Package) -> wire.Stream:
    module = _only_module(package)
    if module.restorers or (LOADING in module.signatures and not package.is_graph_def):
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
        if any("written" in reason for reason in reasons):
            fewer += "; --inference drops the updates of training"
        raise InputError(f"a GraphDef cannot hold this model: {listed(reasons)}; {_AS_SAVED_MODEL}, or {fewer}")
    return module


def _note_ends(package: Package) -> None:
    """A GraphDef has no signatures, so its callers must know the tensors' names."""
    module = package.modules[0]
    if package.is_graph_def and LOADING in module.signatures:
        package.notes.append(f"to fill the tables, run {', '.join(module.signatures[LOADING].targets)} once")
    for key, signature in module.served.items() if module.meta_graph and module.meta_graph.signature_def else ():
        inputs, outputs = (
            ", ".join(name if name.startswith(f"{key}:") or name == key else f"{name} ({key})" for key, name in each)
            for each in (signature.inputs.items(), signature.outputs.items())
        )
        package.notes.append(
            f"to run {key}, feed {inputs or 'nothing'} and fetch {outputs or ', '.join(signature.targets)}"
        )


GRAPH_DEF = Format(
    "GraphDef",
    "NAME.pb",
    Container.GRAPH_DEF,
    lambda path: _has_suffix(path, ".pb"),
    read_protobuf,
    _write_binary,
    _check,
)
TEXT_GRAPH_DEF = GRAPH_DEF._replace(
    name="text GraphDef",
    spelling="NAME.pbtxt",
    sniff=lambda path: _has_suffix(path, ".pbtxt", ".txt", ".textproto"),
    write=_write_text,
)
FORMATS = [GRAPH_DEF, TEXT_GRAPH_DEF]
