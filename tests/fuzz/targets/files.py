"""Fuzz the readers of graph messages, checkpoints and TensorFlow.js models."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np

from support import tfjs
from support.fuzzing import Target, mutate_bytes
from support.graphs import function, graph
from tftrim.core import proto
from tftrim.core.errors import TftrimError
from tftrim.core.ops import Attrs
from tftrim.core.tensors import LARGE_BYTES, as_tensor
from tftrim.formats.checkpoint import open_checkpoint, write_checkpoint
from tftrim.formats.checkpoint.checksum import Checksum
from tftrim.formats.checkpoint.slices import slice_key
from tftrim.formats.checkpoint.table import Table, encode_table
from tftrim.formats.graph_reader import read_graph_def
from tftrim.formats.messages import read_message, to_text
from tftrim.formats.tfjs import read_tfjs

SHARD = np.arange(64, dtype="float32").tobytes()
ODD_JSON = [None, True, -1, 0, 2**70, 1.5, 1e300, "", "x", "x:9", "^x", "\ud800", [], [[]], [-1], {}, {"s": [300]}]


def small_graph(weights):
    twice = function("twice", "a: f32", "b, c = TopKV2(a, 1); d = Mul(b, 2.0)", "d")
    text = "z = Mul(x, w); s = string(['a']); y = PartitionedCall(z, f=fn('twice'), Tout=[float32])"
    return graph("x: f32[n]", text, functions=[twice], w=np.arange(weights, dtype="float32"))


def message_seeds():
    meta_graph = proto.MetaGraphDef(graph_def=small_graph(LARGE_BYTES // 4), meta_info_def={"tags": ["serve"]})
    messages = [small_graph(2), meta_graph.graph_def, meta_graph, proto.SavedModel(meta_graphs=[meta_graph])]
    return [*(message.SerializeToString(deterministic=True) for message in messages), to_text(messages[0])]


def read_graphs(data, _folder):
    message, cutouts = read_message(data)
    for holder in getattr(message, "meta_graphs", [message]):
        read_constants(read_graph_def(getattr(holder, "graph_def", holder), cutouts))


def read_constants(module):
    for each in (module.graph, *(callee.body for callee in module.library)):
        for node in each:
            if node.tensor is not None and node.tensor.is_readable:
                node.tensor.array()


def checkpoint_seeds():
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(Path(folder, "ckpt"), {"a": as_tensor([1.0, 2.0]), "words": as_tensor(["a", "bc"])})
        bundle = dict(Table(Path(folder, "ckpt.index")).items())
    halves = [proto.TensorSliceProto(extent=[{"start": start, "length": 2}]) for start in (0, 2)]
    shape = {"dim": [{"size": 4}]}
    bundle[b"w"] = proto.BundleEntryProto(dtype=1, shape=shape, slices=halves).SerializeToString()
    bundle[b"list"] = proto.BundleEntryProto(dtype=21, size=5).SerializeToString()
    listing = {"tensor": [{"name": "w", "shape": shape, "type": 1, "slice": halves}]}
    v1 = {b"": proto.SavedTensorSlices(meta=listing).SerializeToString()}
    for half in halves:
        bundle[slice_key(b"w", half)] = proto.BundleEntryProto(dtype=1, size=8).SerializeToString()
        part = {"name": "w", "slice": half, "data": {"float_val": [1, 2]}}
        v1[slice_key(b"w", half)] = proto.SavedTensorSlices(data=part).SerializeToString()
    return [encode_table(bundle), encode_table(v1)]


class _AnyChecksum(Checksum):
    """Agrees with whatever is stored, so that a changed block gets to the code behind its checksum."""

    stored = mock.ANY


def read_checkpoint(data, folder):
    """The same table is read as a bundle's index, and as a V1 checkpoint."""
    for name, content in {"bundle.index": data, "bundle.data-00000-of-00001": SHARD, "v1": data}.items():
        (folder / name).write_bytes(content)
    with mock.patch("tftrim.formats.checkpoint.table.Checksum", _AnyChecksum):
        try:
            checkpoint = open_checkpoint(folder / "v1")
        except TftrimError:
            checkpoint = open_checkpoint(folder / "bundle")
        for key in checkpoint:
            with suppress(TftrimError):
                checkpoint.verify([key])
            with suppress(TftrimError):
                checkpoint[key].array()


def tfjs_seeds():
    graph_def, weights = small_graph(2), []
    fused = graph_def.node.add(name="fused", op="_FusedMatMul", input=["y", "z", "x", "x"])
    Attrs({"fused_ops": ("BiasAdd", "Prelu"), "transpose_a": True}).encode(fused.attr)
    graph_def.node.add(name="table", op="Placeholder").attr["dtype"].type = 20
    tables = graph("", "t = HashTableV2(key_dtype=int32, value_dtype=int32); y = InitializeTableV2(t, i32(1), i32(2))")
    model = {"modelTopology": tfjs.topology(graph_def, weights), "signature": tfjs.signature("x", "fused")}
    model["modelInitializer"] = tfjs.topology(tables, weights)
    model["signature"]["inputs"]["table"] = {"name": "table:0", "resourceId": 1}
    model["initializerSignature"] = {"outputs": {"t": {"name": "t:0", "resourceId": 1}}}
    specs = sorted((spec for spec, _ in weights), key=lambda spec: spec["dtype"] != "string")
    specs[1]["quantization"] = {"dtype": "uint8", "scale": 0.5, "min": 1}
    return [json.dumps(model | {"weightsManifest": [{"paths": ["a.bin"], "weights": specs}]}, sort_keys=True).encode()]


def mutate_json(data, rng):
    """Drop one value, or put another in its place."""
    try:
        places, pending = [], [root := json.loads(data)]
    except (ValueError, RecursionError):
        return mutate_bytes(data, rng)
    while pending:
        item = pending.pop()
        keys = range(len(item)) if isinstance(item, list) else item if isinstance(item, dict) else ()
        places += [(item, key) for key in keys]
        pending += [item[key] for key in keys]
    if not places:
        return mutate_bytes(data, rng)
    (holder, key), (other, other_key) = rng.choices(places, k=2)
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice([rng.choice(ODD_JSON), json.loads(json.dumps(other[other_key]))])
    return json.dumps(root).encode()


def read_web_model(data, folder):
    (folder / "model.json").write_bytes(data)
    (folder / "a.bin").write_bytes(SHARD)
    read_constants(read_tfjs(folder / "model.json").modules[0])


TARGETS = {
    "messages": Target(read_graphs, message_seeds),
    "checkpoint": Target(read_checkpoint, checkpoint_seeds),
    "tfjs": Target(read_web_model, tfjs_seeds, mutate_json),
}
