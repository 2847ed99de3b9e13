"""`--quantize int8`. Only TensorFlow with oneDNN runs the results."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import tftrim
from support import oracle, served
from support.graphs import function, graph
from support.rewrites import op_types
from tftrim.cli.optimize import optimize

RANDOM = np.random.default_rng(0)
SHAPES = {"up": (256, 512), "down": (512, 256), "head": (256, 8), "b": 512}
ARRAYS = {name: RANDOM.normal(0, 0.05, shape).astype("float32") for name, shape in SHAPES.items()}
INPUTS, X = "x: f32[n,256]", RANDOM.normal(size=(5, 256)).astype("float32")
NETWORK = "first = MatMul(x, up); second = MatMul(Relu(BiasAdd(first, b)), down); y = MatMul(Tanh(second), head)"
INT8 = {"quantize": "int8", "target": "onednn"}


def answers(graph_def, *inputs):
    return [each[0] for each in served.answers(graph_def, ["y:0"], [{"x:0": x} for x in inputs], onednn=True)]


def error(original, model, x=X):
    [[expected]], [actual] = oracle.run(original, ["y"], {"x": x}), answers(model.to_graph_def(), x)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_wide_layers_run_in_integers_and_narrow_ones_do_not():
    original = graph(INPUTS, NETWORK, **ARRAYS)
    model = tftrim.optimize(original, **INT8)
    assert 1e-4 < error(original, model) < 0.03
    assert model.summary["quantization"]["integer_layers"] == ["first", "second"]
    assert model.summary["quantization"]["float_layers"] == {"y": "too narrow to gain"}
    assert len(model.to_bytes()) < 0.3 * original.ByteSize()
    again = tftrim.optimize(model.to_graph_def(), **INT8)
    assert op_types(again.to_graph_def()) == op_types(model.to_graph_def())


def test_each_row_has_its_own_range():
    original = graph(INPUTS, "y = MatMul(x, up)", **ARRAYS)
    rows = np.float32([X[0] * 1e-12, X[1] * 1e12, X[2] + 1e4, np.zeros(256), np.full(256, 3), np.abs(X[3])])
    with_nan = np.where(X[1, 3] == X, np.nan, X)
    actual, partly, empty = answers(tftrim.optimize(original, **INT8).to_graph_def(), rows, with_nan, X[:0])
    expected = rows @ ARRAYS["up"]
    assert (np.linalg.norm(actual - expected, axis=1) <= 0.03 * np.linalg.norm(expected, axis=1)).all()
    assert np.isnan(partly).all(1).tolist() == [False, True, False, False, False]
    assert empty.shape == (0, 512)


def test_the_largest_products_do_not_saturate():
    weights = np.ones((256, 512), "float32") + ARRAYS["up"] / 100
    original = graph(INPUTS, "y = MatMul(x, w)", w=weights)
    assert error(original, tftrim.optimize(original, **INT8), np.float32([[0, *[1] * 255]])) < 0.01


def test_a_folded_normalization_keeps_its_accuracy():
    sizes = np.float32(10 ** RANDOM.uniform(-3, 3, 256))
    original = graph(INPUTS, "y = MatMul(x, w)", w=ARRAYS["up"] / sizes[:, None])
    assert error(original, tftrim.optimize(original, **INT8), X * sizes) < 0.03


def test_a_few_large_rows_do_not_magnify_their_inputs():
    sizes = np.float32([8, *[1] * 255])
    original = graph(INPUTS, "y = MatMul(x, w)", w=ARRAYS["up"] * sizes[:, None])
    assert error(original, tftrim.optimize(original, **INT8), X * sizes) < 0.03


def test_transposed_and_shared_weights():
    original = graph(
        INPUTS,
        "w = Const(down); y = Sub(MatMul(x, w, transpose_b=True), MatMul(Sin(x), w, transpose_b=True))",
        **ARRAYS,
    )
    model = tftrim.optimize(original, **INT8)
    assert op_types(model.to_graph_def()).count("QuantizedConv2D") == 2
    assert len(model.to_bytes()) < 0.3 * original.ByteSize()
    assert error(original, model) < 0.05


def test_weights_that_are_not_finite_stay():
    original = graph(INPUTS, "y = MatMul(x, w)", w=np.where(ARRAYS["up"] > 0.2, np.inf, ARRAYS["up"]))
    assert not tftrim.optimize(original, **INT8).summary["quantization"]["integer_layers"]


def fragile(in_loop, is_lowered=True):
    """Two large activations that cancel take up the whole range of one layer's input."""
    down = ARRAYS["down"].copy()
    down[1] = down[0]
    arrays = ARRAYS | {"down": down, "spike": np.float32([60, -60, *[0] * 510])}
    text = "h = AddV2(Tanh(MatMul(x, up)), spike); fragile = MatMul(Maximum(h, -99.0), down); r = Tanh(fragile)"
    if not in_loop:
        return graph(INPUTS, f"{text}; y = Identity(r)", **arrays)
    state = "i: i32; x: f32"
    test = function("test", state, "go = Less(i, Minimum(Size(Where(x)), 1))", "go")
    body = function("body", state, f"j = AddV2(i, 1); {text}", "j, r", **arrays)
    loop = f"StatelessWhile(0, x, cond=fn('test'), body=fn('body'), _lower_using_switch_merge={is_lowered})"
    return graph(INPUTS, f"y = {loop}[1]", functions=[test, body])


def test_a_loop_that_runs_as_one_op_stays_in_float():
    original = fragile(True, is_lowered=False)
    assert error(original, tftrim.optimize(original, **INT8)) < 1e-4


@pytest.mark.parametrize("in_loop", [False, True])
def test_the_worst_layer_stays_in_float_until_the_tolerance_holds(in_loop):
    original = fragile(in_loop)
    assert error(original, tftrim.optimize(original, **INT8)) > 0.05
    model = tftrim.optimize(original, feeds=[{"x": X}], tolerance=0.05, **INT8)
    quantization = model.summary["quantization"]
    assert list(quantization["errors"]) == ["fragile"] and quantization["errors"]["fragile"] > 0.05
    assert len(quantization["integer_layers"]) == 1
    assert 1e-4 < error(original, model) < 0.05
    assert tftrim.optimize(original, keep_float="fragile", **INT8).to_bytes() == model.to_bytes()


def test_a_name_of_no_layer_is_pointed_out():
    notes = tftrim.optimize(fragile(False), keep_float="fragil", **INT8).notes
    assert "--keep-float has no effect on fragil, which is no dense layer; did you mean fragile?" in notes


def test_the_summary(tmp_path):
    (tmp_path / "model.pb").write_bytes(fragile(False).SerializeToString())
    np.save(tmp_path / "x.npy", X)
    command = [
        str(tmp_path / "model.pb"),
        "--quantize",
        "int8",
        "--target",
        "onednn",
        "--force",
        "-o",
        f"{tmp_path}/out/",
    ]
    assert "--feed measures the error" in CliRunner().invoke(optimize, command).stdout
    command += ["--feed", str(tmp_path / "x.npy"), "--tolerance", "0.05"]
    text = CliRunner().invoke(optimize, command).stdout
    for part in ("Size", "in int8: 1 of 2", "--keep-float fragile", "first call", "with an error of up to"):
        assert part in text
    assert list(json.loads(CliRunner().invoke(optimize, [*command, "--json"]).stdout)["quantization"]["errors"]) == [
        "fragile"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int8"}, "add --target onednn"),
        ({"quantize": "int8", "target": "cpu"}, "add --target onednn"),
        (INT8 | {"quantize": "int4"}, "must be int8"),
        (INT8 | {"keep_objects": True}, "drop one"),
        ({"keep_float": "y"}, "needs --quantize"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(tftrim.TftrimError, match=message):
        tftrim.optimize(graph(INPUTS, NETWORK, **ARRAYS), **options)
