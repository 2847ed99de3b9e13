"""`--precision` and `--dtype`."""

import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support import oracle
from support.graphs import function, graph
from support.loops import frame_loop, loop_case, while_loop
from support.saved_models import meta_graph

RNG = np.random.default_rng(0)
W = RNG.standard_normal((6, 6)).astype("float32")
IMAGES = RNG.integers(0, 256, (2, 3, 3, 2)).astype("uint8")


@pytest.mark.parametrize("half", ["f16", "bf16"])
@pytest.mark.parametrize("form", [while_loop, frame_loop])
def test_mixed_precision_becomes_the_model_in_float32(form, half):
    def model(dtype):
        variables, updates = f"i: i32[]; h: {dtype}[n,6]", ["AddV2(i, Const(1))", "Sin(Mul(h, h))"]
        before = f"start = MatMul(Cast(x, DstT={dtype}), Cast(w, DstT={dtype}))"
        after = f"y = Cast(AddV2(h_end, {dtype}(0.5)), DstT=f32)"
        text, options = loop_case(form, variables, ["0", "start"], "Less(i, Const(3))", updates, after, before=before)
        return graph("x: f32[n,6]", text, w=W / 4, **options)

    widened = tftrim.optimize(model(half), outputs="y", precision="float32")
    assert "DT_HALF" not in str(widened.to_graph_def()) and "DT_BFLOAT16" not in str(widened.to_graph_def())
    assert tftrim.check(widened) == []
    oracle.assert_same_answers(model("f32"), widened.to_bytes(), ["y"], [{"x": W}])


def test_a_saved_model_in_float16_gets_float32_ends_and_lists(tmp_path):
    root, weights = tf.Module(), W.astype("float16")
    root.w = tf.Variable(weights)

    def scan(x, w):
        return tf.scan(lambda h, step: tf.tanh(h @ w + step), x)

    spec = tf.TensorSpec([None, 2, 6], "float16", "x")
    tf.saved_model.save(
        root, str(tmp_path / "model"), tf.function(lambda x: {"y": scan(x, root.w)}, [spec], autograph=False)
    )
    model = tftrim.optimize(tmp_path / "model", precision="float32", output=f"{tmp_path}/out/")
    assert "these inputs and outputs are now float32 too: x, y" in model.notes
    written = meta_graph(tmp_path / "out")
    assert "HALF" not in f"{written.graph_def}{written.signature_def}"
    x = W.reshape(3, 2, 6)
    answer = tf.saved_model.load(str(tmp_path / "out")).signatures["serving_default"](x=tf.constant(x))["y"]
    oracle.assert_same(scan(x, weights.astype("float32")), answer)


def test_an_op_that_reads_bytes_keeps_its_type():
    source = graph("x: u16[n]", "bits = Bitcast(x, type=f16); y = Cast(Mul(bits, bits), DstT=f32)")
    model, x = tftrim.optimize(source, precision="float32"), np.array([300, 0.1], "float16")
    assert "16 bits remain in Bitcast node bits" in model.notes
    oracle.assert_same(
        np.square(x.astype("float32")), oracle.run(model.to_bytes(), ["y"], {"x": x.view("uint16")})[0][0]
    )


def assert_retyped(source, x, dtype, **feed):
    model = tftrim.optimize(source, outputs="y", dtypes={"x": dtype})
    assert tftrim.check(model) == [] and tftrim.infer_shapes(model).tensors["x:0"].dtype == dtype
    (expected,), (actual,) = (oracle.run(each, ["y"], {"x": x, **feed})[0] for each in (source, model.to_bytes()))
    oracle.assert_same(expected, actual)
    return model


@pytest.mark.parametrize(
    "text",
    [
        "y = Mul(Cast(x, DstT=f32), Cast(Size(x), DstT=f32))",
        "y = ResizeBilinear(ReverseV2(x, [3]), [5, 5])",
        "y = Cast(PadV2(Transpose(x, [0, 3, 1, 2]), [[0, 0], [0, 0], [1, 1], [0, 0]], 7), DstT=f32)",
        "y = Cast(ConcatV2(x, Identity(x), 3), DstT=i32)",
        "y = Greater(x, 127)",
        "y = If(Less(Size(x), 99), x, then_branch=fn('f'), else_branch=fn('g'), Tout=[f32])",
    ],
)
def test_the_old_type_goes_where_only_moves_lie_before_a_cast(text):
    functions = [
        function(name, "a: u8", f"b = {op}(Cast(a, DstT=f32))", "b") for name, op in (("f", "Sin"), ("g", "Cos"))
    ]
    model = assert_retyped(graph("x: u8[n,h,w,2]", text, functions=functions), IMAGES, "float32")
    assert "DT_UINT8" not in str(model.to_graph_def())


def test_a_loop_takes_the_new_type_for_what_it_only_reads():
    variables, updates = (
        "i: i32[]; k: u8[n]; h: f32[]",
        ["AddV2(i, Const(1))", "k", "AddV2(h, Cast(Gather(k, i), DstT=f32))"],
    )
    text, options = loop_case(while_loop, variables, ["0", "x", "0.0"], "Less(i, Size(k))", updates, "y = Neg(h_end)")
    model = assert_retyped(graph("x: u8[n]", text, **options), IMAGES.ravel(), "float32")
    assert "DT_UINT8" not in str(model.to_graph_def())


def test_indices_and_masks_need_no_int64():
    text = "y = Mul(GatherV2(w, x, 0), Cast(ExpandDims(NotEqual(x, 0), 1), DstT=f32))"
    model = assert_retyped(graph("x: i64[n]", text, w=W), np.array([5, 0, 2]), "int32")
    assert "DT_INT64" not in str(model.to_graph_def())


@pytest.mark.parametrize(
    "text", ["wraps = AddV2(x, x); y = Cast(wraps, DstT=f32)", "wraps = Cast(x, DstT=i8); y = Neg(wraps)"]
)
def test_what_computes_in_the_old_type_still_does_and_is_named(text):
    model = assert_retyped(graph("x: u8[n]", text), IMAGES.ravel(), "float32")
    assert model.notes[-1].startswith("the input is cast back to uint8 for") and "node wraps" in model.notes[-1]


def test_a_float_input_can_take_bytes():
    assert_retyped(graph("x: f32[n,h,w,2]", "y = Mul(x, 0.5)"), IMAGES, "uint8")


@pytest.mark.parametrize(
    ("dtypes", "message"),
    [
        ({"x": "flaot32"}, "did you mean float32"),
        ({"s": "int32"}, "is of type string"),
        ({"y": "int32"}, "not an input"),
    ],
)
def test_a_type_that_cannot_be_is_refused(dtypes, message):
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.optimize(graph("x: u8[n]; s: string[n]", "y = Identity(x); z = Identity(s)"), dtypes=dtypes)
