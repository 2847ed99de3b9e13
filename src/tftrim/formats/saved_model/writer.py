"""From modules to a SavedModel that TF Serving, Session and `tf.saved_model.load` all open."""

from __future__ import annotations

from pathlib import Path

from tftrim.core import proto
from tftrim.core.errors import InputError, listed
from tftrim.core.ops import builtin_ops
from tftrim.formats import wire
from tftrim.formats.checkpoint import write_checkpoint
from tftrim.formats.graph_writer import write_graph_def
from tftrim.formats.package import Package
from tftrim.formats.saved_model import layout
from tftrim.formats.saved_model.assets import carry_other_files, copy_beside, require_asset
from tftrim.formats.saved_model.loading import serving_copy
from tftrim.formats.saved_model.object_writer import ObjectWriter, needs_objects
from tftrim.formats.saved_model.reader import asset_files, init_ops
from tftrim.formats.saved_model.signatures import write_signatures
from tftrim.formats.saved_model.variables import Bundle, RestoreOp
from tftrim.ir import Module, Node
from tftrim.ir.module import LOADING, needed_resources
from tftrim.ir.naming import settle_names


def write_saved_model(package: Package, folder: Path) -> None:
    """Fill an empty folder."""
    message, splices, bundle = proto.SavedModel(saved_model_schema_version=1), wire.Splices(), Bundle()
    attributes: list[str] = []
    for module in package.modules:
        if package.keeps_objects:
            _write_whole(module, message.meta_graphs.add(), splices)
        else:
            attributes = _write_for_serving(serving_copy(module), message.meta_graphs.add(), splices, bundle, package)
    stream = splices.serialize(message, wire.SAVED_MODEL)
    if stream.size > wire.MAX_MESSAGE_BYTES:
        raise InputError("the graph exceeds 2 GiB even without its large weights, and TensorFlow cannot read that")
    with (folder / layout.MODEL_FILES[0]).open("wb") as file:
        file.writelines(stream)
    _copy_files(package, message, folder)
    _write_warmup(package, message, folder)
    if bundle.tensors:
        write_checkpoint(folder / layout.CHECKPOINT_PREFIX, bundle.tensors)
    if package.objects in ("intact", "dropped"):
        ways = listed(
            [*(f"loaded.{name}(...)".replace(".__call__", "") for name in attributes), "loaded.signatures[key]"]
        )
        package.notes.append(f"in Python, call {ways}; other objects and fine-tuning need --keep-objects")


def _write_whole(module: Module, meta_graph: proto.MetaGraphDef, splices: wire.Splices) -> None:
    """Only functions have changed, so all that names a node of the graph still holds."""
    assert module.meta_graph is not None
    meta_graph.CopyFrom(module.meta_graph)
    write_graph_def(module, meta_graph.graph_def, splices)
    _list_ops(module, meta_graph)


def _write_for_serving(
    module: Module, meta_graph: proto.MetaGraphDef, splices: wire.Splices, bundle: Bundle, package: Package
) -> list[str]:
    """Gives the attributes that Python callers still have."""
    release, attributes = package.target.release, []
    if module.meta_graph is not None:
        meta_graph.meta_info_def.CopyFrom(module.meta_graph.meta_info_def)
    meta_graph.meta_info_def.tags[:] = package.tags_of(module)
    write_signatures(module, meta_graph)
    has_state = not module.restorers.keys().isdisjoint(needed_resources(module))
    restore_op = RestoreOp(module, bundle, release) if has_state else None
    init_op = _init_op(module)
    settle_names(module.graph)
    if restore_op is not None:
        restore_op.describe(meta_graph)
    _describe_loading(module, meta_graph, init_op)
    if len(package.modules) == 1 and needs_objects(module):  # the loader ignores the objects of several
        attributes = [".".join(path) for path in ObjectWriter(module, meta_graph, bundle).write(release)]
    write_graph_def(module, meta_graph.graph_def, splices)
    _list_ops(module, meta_graph)
    return attributes


def _init_op(module: Module) -> Node | None:
    """A loader runs one."""
    graph, names = module.graph, module.signatures[LOADING].targets if LOADING in module.signatures else ()
    targets = [node for node in graph.sink.controls if node.name in names]
    if len(targets) < 2:
        return targets[0] if targets else None
    group = graph.add(graph.make("init", "NoOp"))
    graph.add_controls(group, targets)
    return group


def _describe_loading(module: Module, meta_graph: proto.MetaGraphDef, init_op: Node | None) -> None:
    """The init op goes into a collection: as a signature, `tf.saved_model.load` would try to offer it to callers."""
    if init_op is not None:
        meta_graph.collection_def[layout.INIT_COLLECTIONS[0]].node_list.value.append(init_op.name)
    if module.meta_graph is None or LOADING not in module.signatures:
        return
    if init_op is not None and not init_ops(module.meta_graph):
        meta_graph.collection_def[layout.TABLE_COLLECTION].node_list.value.append(init_op.name)
    paths = module.signatures[LOADING].inputs
    meta_graph.asset_file_def.extend(each for each in asset_files(module.meta_graph) if each.tensor_info.name in paths)


def _list_ops(module: Module, meta_graph: proto.MetaGraphDef) -> None:
    """The definitions of the ops in use. Those of custom ops exist nowhere else."""
    info, graph_def = meta_graph.meta_info_def, meta_graph.graph_def
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    known = builtin_ops() | module.graph.ops.carried
    info.ClearField("stripped_op_list")
    info.stripped_op_list.op.extend(known[op] for op in sorted({n.op for body in bodies for n in body} & known.keys()))
    info.stripped_default_attrs = True
    info.ClearField("function_aliases")
    info.function_aliases.update({function.name: function.alias for function in module.library if function.alias})


def _copy_files(package: Package, message: proto.SavedModel, folder: Path) -> None:
    """The folders of assets are copied whole, since an op may open the files beside the one that it is given."""
    file = package.meta_graph_file
    for name in (asset.filename for meta_graph in message.meta_graphs for asset in meta_graph.asset_file_def):
        if file is None:
            raise InputError(f"the model needs its asset {name}; load it from its folder")
        require_asset(name, file)
    if file is not None:
        copy_beside(file, [*layout.ASSET_FOLDERS, *(layout.OBJECT_FILES if package.keeps_objects else ())], folder)
    if file is not None and package.is_folder:
        carry_other_files(file, folder, not all(map(package.tags_of, package.modules)), package.notes)


def _write_warmup(package: Package, message: proto.SavedModel, folder: Path) -> None:
    if not package.warmup and not (folder / layout.WARMUP_FILE).is_file():
        return
    from tftrim.formats.saved_model.warmup import fit_warmup, write_warmup

    if package.warmup:
        write_warmup(folder, package.warmup)
    elif not package.keeps_objects:
        signatures = {key: each for graph in reversed(message.meta_graphs) for key, each in graph.signature_def.items()}
        fit_warmup(folder, signatures, package.modules[0].renamed_keys, package.notes)
