"""Read a GraphDef, a MetaGraph or a SavedModel. The content tells which it is, and not the name."""

from __future__ import annotations

from pathlib import Path

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.formats.format import Choice
from tftrim.formats.graph_reader import read_graph_def
from tftrim.formats.messages import read_message
from tftrim.formats.package import Package
from tftrim.formats.paths import size_of
from tftrim.formats.saved_model.layout import MODEL_FILES


def read_protobuf(source: Path | bytes, choice: Choice) -> Package:
    file = source if isinstance(source, Path) else None
    message, cutouts = read_message(source)
    package = Package(message.DESCRIPTOR.name.replace("MetaGraphDef", "MetaGraph"), [], file, 0)
    if file is not None and package.is_saved_model and file.name in MODEL_FILES:
        package.path, package.files, package.is_folder = file.parent, [file.parent], True
    if isinstance(message, proto.GraphDef):
        if choice.tags or choice.signatures:
            raise InputError("a GraphDef has no tags or signatures; name its ends with --inputs and --outputs")
        package.modules.append(read_graph_def(message, cutouts))
    else:
        from tftrim.formats.saved_model.reader import read_meta_graphs

        package.meta_graph_file = file
        meta_graphs = [message] if isinstance(message, proto.MetaGraphDef) else list(message.meta_graphs)
        read_meta_graphs(package, meta_graphs, cutouts, choice.tags, choice.signatures)
    if not package.is_graph_def or choice.checkpoint is not None:
        from tftrim.formats.saved_model.reader import attach_weights

        attach_weights(package, file, choice.checkpoint)
    package.size = (len(source) if isinstance(source, bytes) else 0) + size_of(package.files)
    return package
