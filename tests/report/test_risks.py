"""`check` warns of what makes a deployment fail, once for each cause, and not of what only looks like it."""

import numpy as np
import pytest
from click.testing import CliRunner

import tftrim
from support import oracle, served
from support.graphs import function, graph
from support.oracle import tf
from tftrim.cli import tftrim as command

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "w": RANDOM.normal(size=(4, 4)).astype("f"),
    "v": RANDOM.uniform(1, 2, 4).astype("f"),
    "kernel": np.ones((1, 1, 4, 4), "f"),
    "table": RANDOM.normal(size=(512, 2)).astype("f"),
    "wide": np.ones((49, 2), "f"),
    "diverged": np.full((4, 4), np.nan, "f"),
    "mask": np.triu(np.full((4, 4), -np.inf, "f"), 1),
}
ROWS = "x: f32[n,4]"
NOISE = "RandomUniform(Shape(x), dtype=f32)"
POSITIONS = (
    "y = GatherV2(table, ExpandDims(Range(0, StridedSlice(Shape(x), [1], [2], [1], shrink_axis_mask=1), 1), 0), 0)"
)
CONVOLUTION = "Conv2D({}, kernel, strides=[1,1,1,1], padding='SAME', data_format='NCHW')"


def check(inputs, text, **options):
    return tftrim.check(graph(inputs, text, **ARRAYS), outputs="y", **options)


def layer_norm(epsilon):
    return f"""
        mean = Mean(x, [1], keep_dims=True); variance = Mean(SquaredDifference(x, mean), [1], keep_dims=True)
        a = Rsqrt(AddV2(variance, {epsilon})); factor = Mul(a, v); y = AddV2(Mul(x, factor), Sub(v, Mul(mean, factor)))
    """


@pytest.mark.parametrize(
    ("code", "words", "inputs", "text"),
    [
        ("bad-weight", "holds NaN; the training", ROWS, "a = Const(diverged); y = MatMul(x, Identity(a))"),
        ("bad-weight", "infinite values", ROWS, "a = Const([1.0, inf, 2.0, 3.0]); y = Mul(x, a)"),
        ("bad-weight", "(and 1 more like it)", ROWS, "a = Const(diverged); y = MatMul(MatMul(x, a), mask)"),
        ("training", "random; export", ROWS, f"a = GreaterEqual({NOISE}, 0.2); y = SelectV2(a, x, 0.0)"),
        ("training", "--inference", ROWS, f"a = Floor(AddV2(0.8, AddV2(Mul({NOISE}, 1.0), 0.0))); y = Mul(x, a)"),
        ("training", "other rows", "x: f32[n,2,2,4]", "a = FusedBatchNormV3(x, v, v, f32([]), f32([])); y = Relu(a)"),
        ("training", "other rows", ROWS, "a = Rsqrt(AddV2(Mean(Square(x), [0]), 0.1)); y = Mul(x, a)"),
        ("fixed-batch", "--batch any", "x: f32[n,2,2]", "a = Reshape(x, [16, 4]); y = MatMul(a, w)"),
        ("fixed-batch", "when it is 1;", "x: f32[n,2,2]", "a = Reshape(x, [1, -1]); y = MatMul(Relu(a), w)"),
        (
            "mixed-rows",
            "a multiple of 49; a row has 64",
            "x: f32[n,8,8]",
            "a = Reshape(x, [-1, 49]); y = MatMul(a, wide)",
        ),
        (
            "channels-first",
            "--channels-last",
            "x: f32[n,4,3,3]",
            f"a = {CONVOLUTION.format('x')}; y = {CONVOLUTION.format('a')}",
        ),
        (
            "index-range",
            "reach 999",
            "x: string[n]",
            "a = GatherV2(table, StringToHashBucketFast(x, num_buckets=1000), 0); y = Relu(a)",
        ),
        ("wrong-fusion", "0.001 instead of 1e-06", ROWS, layer_norm(1e-6)),
    ],
)
def test_one_warning_blames_the_cause(code, words, inputs, text):
    (problem,) = check(inputs, text)
    assert (problem.severity, problem.code, problem.node) == ("warning", code, "a")
    assert words in problem.message


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        ("x: f32[4,4]", "y = Softmax(AddV2(x, mask))"),
        (ROWS, "y = SelectV2(Less(x, [-inf, 0.0, 1.0, inf]), Minimum(x, inf), Mul(x, nan))"),
        (ROWS, f"y = SelectV2(GreaterEqual({NOISE}, 0.0), x, 0.0)"),
        (f"{ROWS}; rate: f32[]", f"y = SelectV2(GreaterEqual({NOISE}, rate), x, 0.0)"),
        (
            f"{ROWS}; c: bool[]",
            f"a, b = Switch(x, c); y = Merge(a, Mul(b, Floor(AddV2(0.8, {NOISE.replace('(x)', '(b)')}))))",
        ),
        (ROWS, "y = FusedBatchNormV3(Reshape(x, [1, 4, -1, 1]), v, v, f32([]), f32([]), data_format='NCHW')"),
        ("x: f32[16,2,2]", "y = MatMul(Reshape(x, [16, 4]), w)"),
        ("x: f32[n,m]", "y = MatMul(Reshape(MatMul(x, w), [-1, 2]), Const([[1.0], [2.0]]))"),
        ("x: i32[n,m]", POSITIONS),
        ("x: i32[n,512]", POSITIONS),
        ("x: u8[n]", "y = GatherV2(w, Cast(x, DstT=i32), 0)"),
        (ROWS, layer_norm(0.001)),
    ],
)
def test_what_only_looks_like_a_risk(inputs, text):
    assert check(inputs, text) == []


def test_a_sequence_longer_than_the_table_of_positions():
    assert check("x: i32[n,600]", POSITIONS) == check("x: i32[n,m]", POSITIONS, shapes={"x": "n,600"})
    (problem,) = check("x: i32[n,600]", POSITIONS)
    assert (
        problem.severity == "error" and "512 rows" in problem.message and "shorten the input by 88" in problem.message
    )
    with pytest.raises(tf.errors.InvalidArgumentError):
        oracle.run(graph("x: i32[n,600]", POSITIONS, **ARRAYS), ["y"], {"x": np.zeros((1, 600))})


def test_onednn_does_change_that_epsilon():
    model, feed = graph(ROWS, layer_norm(1e-6), **ARRAYS), {"x:0": RANDOM.normal(0, 0.01, (3, 4)).astype("f")}
    ((fused,),) = served.answers(model, ["y:0"], [feed], onednn=True)
    assert not np.allclose(fused, oracle.run(model, ["y"], feed)[0][0], atol=0.1)
    assert tftrim.check(tftrim.optimize(model, outputs="y").to_bytes()) == []


def test_the_cure_for_a_baked_batch_works():
    model = graph("x: f32[n,2,2]", "y = MatMul(Reshape(x, [16, 4]), w)", **ARRAYS)
    cured = tftrim.optimize(model, batch="any").to_bytes()
    assert tftrim.check(cured) == []
    assert oracle.run(cured, ["y"], {"x": np.ones((3, 2, 2))})[0][0].shape == (3, 4)


def test_channels_first_is_cured_or_meant_for_a_gpu():
    model = graph("x: f32[n,4,3,3]", f"y = {CONVOLUTION.format('x')}", **ARRAYS)
    assert tftrim.check(tftrim.optimize(model, channels_last=True).to_bytes()) == []
    assert check("x: f32[n,4,3,3]", f"y = {CONVOLUTION.format('x')}", target="gpu") == []


def test_a_weight_is_followed_into_a_function():
    layer = function("layer", "a: f32; b: f32", "c = MatMul(a, b)", "c")
    model = graph(ROWS, "a = Const(diverged); y = layer(x, a)", functions=[layer], **ARRAYS)
    assert [(each.node, each.code) for each in tftrim.check(model)] == [("a", "bad-weight")]


@pytest.mark.parametrize("layer", ["Dropout", "GaussianNoise", "GaussianDropout", "BatchNormalization"])
def test_keras_exports(layer, tmp_path):
    layers = tf.keras.layers
    middle = layers.BatchNormalization() if layer == "BatchNormalization" else getattr(layers, layer)(0.5)
    model = tf.keras.Sequential([layers.Input((4,)), layers.Dense(3), layers.LayerNormalization(), middle])

    def codes(training):
        archive = tf.keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", lambda x: model(x, training=training), [tf.TensorSpec([None, 4])])
        archive.write_out(tmp_path, verbose=False)
        return [problem.code for problem in tftrim.check(tmp_path)]

    assert codes(training=False) == []
    assert codes(training=True) == ["training"]
    assert tftrim.check(tftrim.optimize(tmp_path, inference=True)) == []
    model.weights[1].assign([0, np.nan, 0])
    assert codes(training=False) == ["bad-weight"]


def test_strict_makes_a_warning_fail(tmp_path):
    (path := tmp_path / "model.pb").write_bytes(graph(ROWS, "y = MatMul(x, diverged)", **ARRAYS).SerializeToString())
    assert [CliRunner().invoke(command, ["check", str(path), *flags]).exit_code for flags in ([], ["--strict"])] == [
        0,
        1,
    ]
