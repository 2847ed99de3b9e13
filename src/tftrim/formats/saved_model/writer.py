"""From modules to a SavedModel that TF Serving, Session and `tf.saved_model.load` all open."""

from __future__ import annotations

from pathlib import Path

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.ops import builtin_ops
from tftrim.formats import wire
from tftrim.formats.checkpoint import write_checkpoint
from tftrim.formats.graph_writer import write_graph_def
from tftrim.formats.package import Package
from tftrim.formats.saved_model import layout
from tftrim.formats.saved_model.assets import copy_beside, require_asset
from tftrim.formats.saved_model.loading import serving_copy
from tftrim.formats.saved_model.reader import asset_files, init_ops
from tftrim.formats.saved_model.signatures import write_signatures
from tftrim.formats.saved_model.variables import Bundle, RestoreOp
from tftrim.ir import Module
from tftrim.ir.module import LOADING
from tftrim.ir.resources import needed_resources
from tftrim.targets import Target

_OBJECTS_LOST = (
    "in Python, call the output through loaded.signatures[key]: "
    "loaded(x), attributes, fine-tuning and Keras loading need --keep-objects"
)


def write_saved_model(package: Package, folder: Path) -> None:
    """Fill an empty folder."""
    message, splices, bundle = proto.SavedModel(saved_model_schema_version=1), wire.Splices(), Bundle()
    for module in package.modules:
        if package.keeps_objects:
            _write_whole(module, message.meta_graphs.add(), splices)
        else:
            _write_for_serving(serving_copy(module), message.meta_graphs.add(), splices, bundle, package.target)
    stream = splices.serialize(message, wire.SAVED_MODEL)
    if stream.size > wire.MAX_MESSAGE_BYTES:
        raise InputError("the graph exceeds 2 GiB even without its large weights, and TensorFlow cannot read that")
    with (folder / layout.MODEL_FILES[0]).open("wb") as file:
        file.writelines(stream)
    _copy_files(package, message, folder)
    if bundle.tensors:
        write_checkpoint(folder / layout.CHECKPOINT_PREFIX, bundle.tensors)
    if package.objects in ("intact", "dropped"):
        package.notes.append(_OBJECTS_LOST)


def _write_whole(module: Module, meta_graph: proto.MetaGraphDef, splices: wire.Splices) -> None:
    """Only functions have changed, so all that names a node of the graph still holds."""
    assert module.meta_graph is not None
    meta_graph.CopyFrom(module.meta_graph)
    write_graph_def(module, meta_graph.graph_def, splices)
    _list_ops(module, meta_graph)


def _write_for_serving(
    module: Module, meta_graph: proto.MetaGraphDef, splices: wire.Splices, bundle: Bundle, target: Target
) -> None:
    if module.meta_graph is None:
        meta_graph.meta_info_def.tags.append("serve")
    else:
        meta_graph.meta_info_def.CopyFrom(module.meta_graph.meta_info_def)
    write_signatures(module, meta_graph)
    has_state = not module.restorers.keys().isdisjoint(needed_resources(module))
    restore_op = RestoreOp(module, bundle, target.release) if has_state else None
    write_graph_def(module, meta_graph.graph_def, splices)
    if restore_op is not None:
        restore_op.describe(meta_graph)
    _describe_loading(module, meta_graph)
    _list_ops(module, meta_graph)


def _describe_loading(module: Module, meta_graph: proto.MetaGraphDef) -> None:
    """The init op goes into a collection: as a signature, `tf.saved_model.load` would try to offer it to callers."""
    loading = module.signatures.get(LOADING)
    if loading is None or module.meta_graph is None:
        return
    assets = asset_files(module.meta_graph)
    meta_graph.asset_file_def.extend(asset for asset in assets if asset.tensor_info.name in loading.inputs)
    if loading.targets:
        collection = layout.INIT_COLLECTIONS[0] if init_ops(module.meta_graph) else layout.TABLE_COLLECTION
        meta_graph.collection_def[collection].node_list.value.extend(loading.targets)


def _list_ops(module: Module, meta_graph: proto.MetaGraphDef) -> None:
    """The definitions of the ops in use. Those of custom ops exist nowhere else."""
    info, graph_def = meta_graph.meta_info_def, meta_graph.graph_def
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    known = builtin_ops() | module.graph.ops.carried
    info.ClearField("stripped_op_list")
    info.stripped_op_list.op.extend(known[op] for op in sorted({n.op for body in bodies for n in body} & known.keys()))
    info.stripped_default_attrs = True
    for name in [name for name in info.function_aliases if name not in module.library.functions]:
        del info.function_aliases[name]


def _copy_files(package: Package, message: proto.SavedModel, folder: Path) -> None:
    """The folders of assets are copied whole, since an op may open the files beside the one that it is given."""
    file = package.meta_graph_file
    for name in (asset.filename for meta_graph in message.meta_graphs for asset in meta_graph.asset_file_def):
        if file is None:
            raise InputError(f"the model needs its asset {name}; load it from its folder")
        require_asset(name, file)
    if file is not None:
        copy_beside(file, [*layout.ASSET_FOLDERS, *(layout.OBJECT_FILES if package.keeps_objects else ())], folder)
