"""The real TensorFlow.js gives TensorFlow's answers on a written model."""

import json

import numpy as np
import pytest

import tftrim
from support import oracle, tfjs
from support.graphs import graph
from support.oracle import tf
from support.tfjs import assert_same_outputs

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(size=shape).astype("float32")


def convert(folder, serve, tracked=(), **specs):
    """Export a SavedModel, and optimize it into a TensorFlow.js model."""
    root = tf.Module()
    root.tracked = list(tracked)
    tf.saved_model.save(root, str(folder / "saved"), tf.function(serve).get_concrete_function(**specs))
    tftrim.optimize(folder / "saved").save(folder / "web/model.json")
    return folder / "web/model.json"


def test_a_network_runs_with_fused_kernels_from_several_shards(tmp_path):
    shapes = [(3, 3, 3, 4), (4,), (3, 3, 4, 1), (4,), (4, 300_000), (300_000,)]
    weights = kernel, bias, depthwise, shift, dense, offset = [tf.Variable(floats(*shape)) for shape in shapes]

    def serve(image):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(image, kernel, 2, "SAME"), bias))
        x = tf.nn.relu6(tf.nn.bias_add(tf.nn.depthwise_conv2d(x, depthwise, [1, 1, 1, 1], "VALID"), shift))
        logits = tf.nn.bias_add(tf.reduce_mean(x, [1, 2]) @ dense, offset)
        best = tf.math.top_k(tf.nn.gelu(tf.reshape(logits, [-1, 6000, 50])[:, -1] + tf.reduce_max(logits)), 3)
        return {"scores": best.values, "classes": best.indices, "again": best.values, "image": image}

    path = convert(tmp_path, serve, weights, image=tf.TensorSpec([None, 8, 8, 3]))
    image = floats(2, 8, 8, 3)
    assert_same_outputs(serve(image), tfjs.run(path, image=image))
    model = json.loads(path.read_text())
    ops = {node["op"] for node in model["modelTopology"]["node"]}
    assert ops >= {"_FusedConv2D", "FusedDepthwiseConv2dNative", "_FusedMatMul"}
    assert model["weightsManifest"][0]["paths"] == ["group1-shard1of2.bin", "group1-shard2of2.bin"]


def test_loops_and_branches_run_and_read_back(tmp_path):
    def step(i, x, order):
        best = tf.math.top_k(x, 3)
        x = tf.cond(x[0] > 1, lambda: best.values * [0.5, -1, 2], lambda: tf.constant([3.0, 1, 2]))
        return i + 1, x, best.indices

    def serve(x, count):
        with tf.control_dependencies([tf.Assert(count >= 0, [count])]):
            _, x, order = tf.while_loop(lambda i, *_: i < count, step, (0, x, tf.zeros(3, tf.int32)))
            return {"y": tf.concat([x, tf.map_fn(tf.sin, x)], 0), "order": order}

    path = convert(tmp_path, serve, x=tf.TensorSpec([3]), count=tf.TensorSpec([], tf.int32))
    feed = {"x": np.float32([0, 4, 2]), "count": np.int32(3)}
    expected = serve(**{key: tf.constant(value) for key, value in feed.items()})
    assert_same_outputs(expected, tfjs.run(path, **feed))

    read_back = tftrim.optimize(path)
    inputs, outputs = read_back.signatures["serving_default"].values()
    answers = oracle.run(read_back.to_bytes(), outputs.values(), {inputs[key]: feed[key] for key in feed})[0]
    assert_same_outputs(expected, dict(zip(outputs, answers)))


def test_a_constant_in_a_branch_that_is_not_taken_stays_dead(tmp_path):
    text = "off, on = Switch(x, p); c = f32(7, after=[Identity(off)]); y = Merge(c, Neg(Exp(on)))"
    tftrim.load(graph("x: f32[]; p: bool[]", text), outputs="y").save(path := tmp_path / "web/model.json")
    assert [tfjs.run(path, x=0.0, p=taken)["y"] for taken in (True, False)] == [-1, 7]


def test_a_table_is_filled_by_the_initializer(tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "é"], np.int64([5, 6])), -1)
    path = convert(tmp_path, lambda words: {"ids": table.lookup(words)}, [table], words=tf.TensorSpec([2], tf.string))
    assert tfjs.run(path, words=["é", "c"])["ids"].tolist() == [6, -1]


def test_every_kind_of_constant_keeps_its_values(tmp_path):
    constants = "i8([-128, 127]) u8([0, 255]) i16([-300, 2]) i64([-7, 9]) f16([0.5, -2]) f64([1.5, 3]) bool([1, 0])"
    names = [f"y{index}" for index in range(7)]
    lines = [f"{name} = Cast({each}, DstT=float32)" for name, each in zip(names, constants.replace(", ", ",").split())]
    graph_def = graph("", "; ".join([*lines, f"tail = StridedSlice(y0, i64([1]), i64([{2**63 - 1}]), i64([1]))"]))
    names.append("tail")
    tftrim.load(graph_def, outputs=names).save(tmp_path / "web/model.json")
    assert_same_outputs(dict(zip(names, oracle.run(graph_def, names)[0])), tfjs.run(tmp_path / "web/model.json"))


def test_force_replaces_a_model_but_no_other_files(tmp_path):
    model, path = tftrim.load(graph("x: f32[1]", "y = Neg(x)")), tmp_path / "web/model.json"
    model.save(path)
    with pytest.raises(tftrim.InputError, match="--force"):
        model.save(path)
    model.save(path, force=True)
    (path.parent / "index.html").touch()
    with pytest.raises(tftrim.InputError, match=r"other files, such as index\.html"):
        model.save(path, force=True)
