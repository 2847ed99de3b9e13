"""`tftrim profile`. Only what does not depend on the clock is asserted."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support.graphs import graph
from tftrim.report.layers import layer_of

RNG = np.random.default_rng(0)


def weights(*shape):
    return tf.constant(RNG.normal(size=shape), tf.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    @tf.function(input_signature=[tf.TensorSpec([None, 8], name="x")])
    def serve(x):
        with tf.name_scope("net/dense"):
            x = tf.nn.relu(tf.nn.bias_add(x @ weights(8, 16), weights(16))) * 1.0
        with tf.name_scope("net/rnn"):
            x = tf.while_loop(lambda i, _: i < tf.shape(x)[0] + 2, lambda i, h: (i + 1, h @ weights(16, 16)), (0, x))[1]
        return {"y": tf.reshape(tf.reshape(x, [-1, 4, 4]), [-1, 16])}

    folder = tmp_path_factory.mktemp("profile") / "model"
    tf.saved_model.save(tf.Module(), folder, signatures=serve)
    return folder


def by_name(groups):
    return {group["name"]: group for group in groups}


def test_each_feed_has_its_layers_ops_shapes_and_flops(model, tmp_path, run):
    for rows in (1, 3):
        np.save(tmp_path / f"{rows}.npy", np.ones((rows, 8), "float32"))
    status, result = run("profile", model, "--feed", tmp_path / "1.npy", "--feed", tmp_path / "3.npy", "--json")
    assert status == 0
    for rows, call in zip((1, 3), result["calls"], strict=True):
        (measured,) = call["models"]
        assert call["shapes"] == {"x": [rows, 8]}
        products = by_name(measured["ops"])["MatMul"]
        assert (products["runs"], products["flops"]) == (rows + 3, 2 * rows * 16 * (8 + 16 * (rows + 2)))
        assert by_name(measured["layers"])["net/rnn"]["flops"] >= 2 * rows * 16 * 16 * (rows + 2)
        dense = next(node for node in measured["nodes"] if node["op"] == "MatMul" and "dense" in node["name"])
        assert (dense["inputs"][:2], dense["output"]) == ([[rows, 8], [8, 16]], [rows, 16])
        for groups in (measured["layers"], measured["ops"]):
            assert sum(group["share"] for group in groups) == pytest.approx(1)
            assert sum(group["seconds"] for group in groups) == pytest.approx(measured["seconds"])


def test_two_models_stand_side_by_side(model, tmp_path, run):
    tftrim.optimize(model, output=tmp_path / "small.pb")
    status, text = run("profile", model, tmp_path / "small.pb", "--top", 50, "--report", tmp_path / "p.html")
    assert status == 0
    assert text.count("generated: x [1, 8]") == 1
    assert "Second ms" in text and "`tftrim optimize` would leave" not in text
    assert "model and small.pb" in (tmp_path / "p.html").read_text()


def test_the_advice_names_flags_that_change_the_model():
    source = graph(
        "x: f32[n,2]",
        "s = Shape(x); a = Reshape(x, [-1]); b = Neg(a); c = Neg(b); d = Cast(s, DstT=f32); y = Mul(x, d)",
    )
    flags = [advice.flags for advice in tftrim.profile(source, outputs="y,c").advice]
    assert "" in flags and "--shape x=1,2" in flags
    assert tftrim.profile(graph("x: f32[2]", "y = Tanh(x)")).advice == []
    dense = graph("x: f32[8,768]", "y = MatMul(x, w)", w=RNG.random((768, 768), "float32"))
    assert "--target onednn --quantize int8" in [advice.flags for advice in tftrim.profile(dense).advice]


def test_a_padded_model_is_not_sent_to_be_padded_again():
    dense = graph("x: f32[8,256]", "y = Softmax(MatMul(x, w))", w=RNG.random((256, 1024), "float32"))
    padded = tftrim.optimize(dense, target="cpu").to_graph_def()
    before, after = (str(tftrim.profile(each, target="cpu").advice) for each in (dense, padded))
    assert "would apply pad-dense-layers" in before and "would apply" not in after


@pytest.mark.parametrize(("layer", "step"), [("LSTM", "use-block-lstm"), ("GRU", "keep-loops-whole")])
def test_a_recurrent_layer_is_sent_to_the_cpu_target(layer, step, tmp_path, run):
    keras.Sequential([keras.Input([None, 3]), getattr(keras.layers, layer)(4)]).export(tmp_path / "m", verbose=False)
    text = run("profile", tmp_path / "m")[1]
    assert text.count("generated") == 1  # Keras exports the signature twice
    assert re.search(f"--target cpu` would also apply .*{step}", text) and "--target cpu --tune" in text
    assert run("optimize", tmp_path / "m", "-o", f"{tmp_path}/served/")[1].count("--target cpu would") == 1


def test_a_name_stays_text_in_the_page(tmp_path):
    tftrim.load(graph("x: f32[2]", "y = Tanh(x)")).save(path := tmp_path / "<b>.pb")
    tftrim.profile(path, report=tmp_path / "p.html")
    assert "&lt;b&gt;.pb" in (page := (tmp_path / "p.html").read_text()) and "<b>" not in page


def test_what_cannot_be_profiled_is_explained(tmp_path):
    source = graph("x: f32[n]", "y = Reshape(x, [2, 2])")
    with pytest.raises(tftrim.ModelError, match=r"cannot be run.*3 values.*--feed"):
        tftrim.profile(source, feeds={"x": np.ones(3)})
    result = tftrim.profile(source, feeds=[{"x": np.ones(3)}, {"x": np.ones(4)}])
    assert [call.label for call in result.calls] == ["feed 2"] and "feed 1 is not timed" in result.notes[-1]
    with pytest.raises(tftrim.InputError, match="--trust"):
        tftrim.profile(graph("x: string[]", "y = ReadFile(x)"))
    with pytest.raises(tftrim.InputError, match="does not end in"):
        tftrim.profile(source, report=tmp_path / "p.txt")


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("StatefulPartitionedCall/StatefulPartitionedCall_1/model/dense/Tensordot/MatMul", "model/dense"),
        ("StatefulPartitionedCall/m/lstm/while/body/_13/m/lstm/while/lstm_cell/MatMul", "m/lstm"),
        ("m/lstm/while/merge/_25", "m/lstm"),
        ("ConstantFolding/m/norm/batchnorm/mul_recip", "m/norm"),
        ("m/conv2d/ArithmeticOptimizer/AddOpsRewrite_add", "m/conv2d"),
        ("m/add_1/Add/Reshape", "m/add_1"),
        ("logits", "logits"),
    ],
)
def test_layers(name, layer):
    assert layer_of(name) == layer
