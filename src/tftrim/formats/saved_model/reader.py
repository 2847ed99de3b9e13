"""From a SavedModel, a MetaGraph, or a GraphDef with a checkpoint, to bound modules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from tftrim.core import proto
from tftrim.core.errors import InputError, nearest
from tftrim.formats.checkpoint import Checkpoint, find_checkpoint, open_checkpoint
from tftrim.formats.graph_reader import read_graph_def
from tftrim.formats.package import Package
from tftrim.formats.saved_model import layout
from tftrim.formats.saved_model.endpoints import find_endpoints
from tftrim.formats.saved_model.restoring import listed_variables, match_names, trace_restore
from tftrim.formats.saved_model.signatures import read_signature
from tftrim.formats.saved_model.tables import name_anonymous_tables
from tftrim.formats.saved_model.weights import Weights
from tftrim.formats.wire import Cutouts
from tftrim.ir import Module, Node, Signature
from tftrim.ir.lookup import find_node, find_value, split_name
from tftrim.ir.module import LOADING
from tftrim.ir.resources import restored_value


def read_meta_graphs(
    package: Package,
    meta_graphs: Sequence[proto.MetaGraphDef],
    cutouts: Cutouts,
    tags: Collection[str] | None,
    signatures: Collection[str] | None,
) -> None:
    """Give the package a module for each MetaGraph that has the tags and one of the signatures."""
    for meta_graph in _with_signatures(_with_tags(meta_graphs, tags), signatures):
        module = read_graph_def(meta_graph.graph_def, cutouts, meta_graph.meta_info_def.stripped_op_list.op)
        module.meta_graph, module.tags = meta_graph, tuple(meta_graph.meta_info_def.tags)
        for function in module.library:
            function.alias = meta_graph.meta_info_def.function_aliases.get(function.name, "")
        nodes = module.graph.by_name()
        loading = _loading_signature(meta_graph, nodes)
        served = _served_signatures(meta_graph, nodes, signatures, package.notes)
        module.bind(served | ({LOADING: loading} if loading.inputs or loading.targets else {}))
        package.modules.append(module)
        if package.is_saved_model and meta_graph.HasField("object_graph_def"):
            package.objects = "intact"
            name_anonymous_tables(module)
            module.endpoints = find_endpoints(module)


def _with_tags(meta_graphs: Sequence[proto.MetaGraphDef], tags: Collection[str] | None) -> list[proto.MetaGraphDef]:
    if not meta_graphs:
        raise InputError("the SavedModel holds no graph; export it again")
    chosen = [each for each in meta_graphs if tags is None or set(each.meta_info_def.tags) == set(tags)]
    if not chosen:
        known = " and ".join(_spell_tags(each.meta_info_def.tags) for each in meta_graphs)
        raise InputError(f"the model has no MetaGraph with the tag set {_spell_tags(tags or ())}; it has {known}")
    return chosen


def _spell_tags(tags: Iterable[str]) -> str:
    return f"'{','.join(tags)}'"


def _with_signatures(
    meta_graphs: list[proto.MetaGraphDef], signatures: Collection[str] | None
) -> list[proto.MetaGraphDef]:
    known = sorted({key for each in meta_graphs for key in each.signature_def} - {layout.INIT_SIGNATURE})
    for key in signatures or ():
        if key not in known:
            listed = f"; it has {', '.join(known) or 'none'}"
            raise InputError(f"the model has no signature {key}{nearest(key, known) or listed}")
    return [each for each in meta_graphs if not signatures or any(key in each.signature_def for key in signatures)]


def _served_signatures(
    meta_graph: proto.MetaGraphDef, nodes: Mapping[str, Node], wanted: Collection[str] | None, notes: list[str]
) -> dict[str, Signature]:
    """TensorFlow loads a model in which a signature names a missing tensor, and runs the other signatures."""
    keys = [key for key in sorted(meta_graph.signature_def) if not wanted or key in wanted]
    served, broken = {}, []
    for key in (key for key in keys if key != layout.INIT_SIGNATURE):
        signature = read_signature(meta_graph.signature_def[key], nodes)
        try:
            for name in (*signature.inputs.values(), *signature.outputs.values()):
                find_value(nodes, name)
            served[key] = signature
        except InputError as error:
            broken.append(f"signature {key} cannot run: {error}")
    if broken and (wanted or not served):
        raise InputError(broken[0])
    notes += [f"left out, because {reason}" for reason in broken]
    return served


def _loading_signature(meta_graph: proto.MetaGraphDef, nodes: Mapping[str, Node]) -> Signature:
    paths = {asset.tensor_info.name: asset.tensor_info.name for asset in asset_files(meta_graph)}
    try:
        targets = [find_node(nodes, split_name(name)[0]).name for name in init_ops(meta_graph) or _tables(meta_graph)]
    except InputError as error:
        raise InputError(f"the model's init op is missing: {error}") from None
    return Signature({key: name for key, name in paths.items() if split_name(name)[0] in nodes}, {}, tuple(targets))


def init_ops(meta_graph: proto.MetaGraphDef) -> list[str]:
    """What every loader runs after restoring the variables."""
    signature = meta_graph.signature_def.get(layout.INIT_SIGNATURE)
    if signature is not None and layout.INIT_SIGNATURE in signature.outputs:
        return [signature.outputs[layout.INIT_SIGNATURE].name]
    return next(filter(None, (_node_list(meta_graph, key) for key in layout.INIT_COLLECTIONS)), [])


def local_initializers(meta_graph: proto.MetaGraphDef) -> Collection[str] | None:
    """What `tf.saved_model.load` runs to give the variables that are not saved a value. None if there is an init op."""
    if init_ops(meta_graph):
        return None
    return {split_name(each.initializer_name)[0] for each in listed_variables(meta_graph, layout.LOCAL_COLLECTION)}


def _tables(meta_graph: proto.MetaGraphDef) -> list[str]:
    return _node_list(meta_graph, layout.TABLE_COLLECTION)


def _node_list(meta_graph: proto.MetaGraphDef, key: str) -> list[str]:
    return meta_graph.collection_def[key].node_list.value[:] if key in meta_graph.collection_def else []


def asset_files(meta_graph: proto.MetaGraphDef) -> list[proto.AssetFileDef]:
    collection = meta_graph.collection_def.get(layout.ASSET_COLLECTION)
    if meta_graph.asset_file_def or collection is None:
        return list(meta_graph.asset_file_def)
    try:
        return [proto.AssetFileDef.FromString(packed.value) for packed in collection.any_list.value]
    except DecodeError:
        raise InputError("the model's list of assets is damaged; export it again") from None


def attach_weights(package: Package, file: Path | None, given: Path | None) -> None:
    """Open the given checkpoint, or the one that belongs to the model's `file`, and set each module's restorers."""
    checkpoint = _open_checkpoint(package, file, given)
    advice = "there is no checkpoint beside it; name one with --checkpoint"
    if package.is_saved_model and file is not None:
        advice = f"{file.parent / layout.CHECKPOINT_PREFIX}.index is missing; copy the whole folder"
    package.weights = weights = Weights(checkpoint, advice, is_read_whole=package.is_saved_model)
    for module in package.modules:
        _find_restorers(module, weights)
    if checkpoint is not None:
        package.files += checkpoint.files
        weights.is_own = file is not None and checkpoint.prefix == file.parent / layout.CHECKPOINT_PREFIX
        if package.is_saved_model:  # no loader would open it
            weights.refuse_faults(weights.faults)


def _open_checkpoint(package: Package, file: Path | None, given: Path | None) -> Checkpoint | None:
    if given is not None:
        return open_checkpoint(find_checkpoint(given) or given)
    if file is None:
        return None
    if package.is_saved_model:
        prefix = find_checkpoint(file.parent / layout.CHECKPOINT_PREFIX)
    else:
        prefix = find_checkpoint(file.with_suffix("")) if file.suffix == ".meta" else None
    return open_checkpoint(prefix) if prefix else None


def _find_restorers(module: Module, weights: Weights) -> None:
    if module.meta_graph is not None and module.meta_graph.saver_def.restore_op_name:
        module.restorers = trace_restore(module, module.meta_graph.saver_def, weights)
    elif weights.checkpoint is not None:
        module.restorers = match_names(module, weights)
        # A Saver that is still in the graph knows the keys of renamed and partitioned variables, and of tables.
        saver = proto.SaverDef(restore_op_name="save/restore_all", filename_tensor_name="save/Const")
        if module.graph.by_name().keys() >= {saver.restore_op_name, saver.filename_tensor_name}:
            matched = {resource: node for resource, node in module.restorers.items() if restored_value(node)}
            module.restorers |= trace_restore(module, saver, weights) | matched
