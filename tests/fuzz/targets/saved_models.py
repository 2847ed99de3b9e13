"""Damaged SavedModels, from reading to writing: their signatures, savers, collections and assets."""

from functools import cache

import numpy as np

import tftrim
from support.fuzzing import Target, mutate_bytes
from support.graphs import graph
from tftrim.core import proto
from tftrim.core.tensors import as_tensor
from tftrim.formats.checkpoint import write_checkpoint

TEXT = """
w = VariableV2(shape=[2], dtype=f32); n = VarHandleOp(shape=[2], dtype=f32, shared_name='n')
file = Placeholder(dtype=string); a, b = RestoreV2(file, string(['w', 'n']), string(['', '2 0,2']), dtypes=[f32, f32])
put = Assign(w, a); set = AssignVariableOp(n, b); restore = NoOp(after=[put, set])
path = Placeholder(dtype=string); table = HashTableV2(key_dtype=string, value_dtype=int64)
init = InitializeTableFromTextFileV2(table, path, key_index=-2, value_index=-1)
y = Mul(x, w); add = AssignAddVariableOp(n, y); z = LookupTableFindV2(table, string(['a']), i64(0), after=[add])
"""
NAMES = ["", "x:0", "y:0", "y:7", "^y", "w:0", "n:0", "a:1", "file:0", "path:0", "init", "restore", "../a", "absent"]


@cache
def seeds():
    meta_graph = proto.MetaGraphDef(
        graph_def=graph("x: f32[2]", TEXT),
        meta_info_def={"tags": ["serve"]},
        saver_def={"filename_tensor_name": "file:0", "restore_op_name": "restore"},
        asset_file_def=[{"tensor_info": {"name": "path:0"}, "filename": "words"}],
    )
    signature = meta_graph.signature_def["serving_default"]
    for ends, name in ((signature.inputs, "x"), (signature.outputs, "y"), (signature.outputs, "z")):
        ends[name].name, ends[name].dtype = f"{name}:0", 1
    meta_graph.collection_def["saved_model_main_op"].node_list.value.append("init")
    variable = proto.VariableDef(variable_name="w:0").SerializeToString()
    meta_graph.collection_def["variables"].bytes_list.value.append(variable)
    return [proto.SavedModel(meta_graphs=[meta_graph]).SerializeToString(deterministic=True)]


def repoint(data, rng):
    """Let a part of the MetaGraph name another node, or none."""
    if rng.random() < 0.4 or data not in seeds():
        return mutate_bytes(data, rng)
    message = proto.SavedModel.FromString(data)
    (meta_graph,) = message.meta_graphs
    signature, saver = meta_graph.signature_def["serving_default"], meta_graph.saver_def
    (asset,) = meta_graph.asset_file_def
    init = meta_graph.signature_def["__saved_model_init_op"] if rng.random() < 0.2 else proto.SignatureDef()
    infos = [signature.inputs["x"], signature.outputs["y"], asset.tensor_info, init.outputs["__saved_model_init_op"]]
    fields = [(saver, "filename_tensor_name"), (saver, "restore_op_name"), (asset, "filename")]
    for holder, field in rng.sample([*fields, *((info, "name") for info in infos)], rng.randint(1, 2)):
        setattr(holder, field, rng.choice(NAMES))
    return message.SerializeToString(deterministic=True)


def rewrite(data, folder):
    model = folder / "model"
    if not model.exists():
        write_checkpoint(model / "variables/variables", dict.fromkeys("wn", as_tensor(np.float32([1, 2]))))
        (model / "assets").mkdir()
        (model / "assets/words").write_text("a")
    (model / "saved_model.pb").write_bytes(data)
    tftrim.check(model)
    tftrim.infer_shapes(model)
    tftrim.optimize(model).save(f"{folder}/out/", force=True)


TARGETS = {"saved-model": Target(rewrite, seeds, repoint)}
