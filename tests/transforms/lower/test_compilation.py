import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support.graphs import graph
from support.rewrites import check_rewrite, check_unchanged
from tftrim.transforms.lower.compilation import compile_with_xla

W = np.random.default_rng(0).normal(size=(4, 4)).astype("float32")


def layers(x):
    return f"Softmax(Transpose(Erf(Sin(Square(Tanh(MatMul(Sigmoid(MatMul({x}, w)), w))))), [1, 0]))"


def top_level(result):
    return sorted(node.op for node in result.node if node.op not in ("Const", "Placeholder", "Identity"))


def compiled(inputs, text):
    return top_level(check_rewrite(compile_with_xla, inputs, text, target="cpu", w=W))


def test_declared_shapes_are_compiled():
    assert compiled("x: f32[4,4]", f"y = {layers('x')}") == ["PartitionedCall"]


def test_what_xla_computes_otherwise_stays_between_the_stretches():
    text = f"a = {layers('x')}; m = Max(a, 0, keep_dims=True); y = {layers('AddV2(a, m)')}"
    assert compiled("x: f32[4,4]", text) == ["Max", "PartitionedCall", "PartitionedCall"]


def test_an_output_still_needs_only_its_own_inputs():
    assert compiled("a: f32[4,4]; b: f32[4,4]", f"y1 = {layers('a')}; y2 = {layers('b')}") == ["PartitionedCall"] * 2


@pytest.mark.parametrize(
    ("inputs", "text", "target"),
    [
        ("x: f32[n,4]", f"y = {layers('x')}", "cpu"),
        ("x: f32[4,4]", f"y = {layers('x')}", None),
        ("x: f32[4,4]", "y = Tanh(MatMul(x, w))", "cpu"),
        ("x: f32[4,4]", f"y = Floor(Mul({layers('x')}, 4.0))", "cpu"),
    ],
)
def test_open_shapes_other_targets_few_ops_and_ties_are_not(inputs, text, target):
    check_unchanged(compile_with_xla, inputs, text, target=target, w=W)


def test_large_weights_bad_indices_and_small_terms_keep_their_meaning(tmp_path):
    large = np.random.default_rng(0).normal(size=(4, 20_000)).astype("float32")
    text = f"""
        p = {layers("GatherV2(w, ids, 0)")}; y = MatMul(p, large)
        z = Log(AddV2(Sub(AddV2(Mul({layers("p")}, 0.0), one), 1.0), 1e-9))
    """
    source = graph("ids: i32[4]; one: f32[4,4]", text, w=W, large=large)
    feed = {"ids": np.arange(4, dtype="int32"), "one": np.ones((4, 4), "float32")}
    model = tftrim.optimize(
        source, target="cpu", enable="compile-with-xla", output=f"{tmp_path}/", force=True, verify=True, feeds=feed
    )
    assert model.summary["rules"]["compile-with-xla"] and any("xla_cpu_compilation" in note for note in model.notes)
    serve = (loaded := tf.saved_model.load(tmp_path)).signatures["serving_default"]
    assert loaded and np.isfinite(serve(**feed)["z"]).all()
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        serve(**feed | {"ids": feed["ids"] + 1})
