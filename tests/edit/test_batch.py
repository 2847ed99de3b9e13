"""`--batch`: each row gets the answer that it gets in a full batch, or the node that mixes rows is named."""

import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support import oracle
from support.graphs import function, graph
from support.loops import frame_loop, loop_case, while_loop
from support.saved_models import meta_graph, v1_session

v1 = tf.compat.v1
RNG = np.random.default_rng(0)
W, V, FILTER = (RNG.standard_normal(shape).astype("float32") for shape in [(6, 6), (6,), (2, 2, 2, 2)])
NORM = "Reshape(x, [4, 1, 6, 1]), [1.0], [0.0], [0.0], [1.0]"
SAME_ROWS = np.tile(V, (4, 1))


def assert_rows_alike(original, freed, shape, batch, dtype="float32"):
    """Each takes an array and gives one. The last batch is filled up for the original."""
    x = (RNG.standard_normal((3 * batch, *shape)) * 2).astype(dtype)
    x = np.abs(x) if x.dtype.kind == "i" else x
    expected = np.concatenate([original(part) for part in np.split(x, 3)])
    for count in (1, 2 * batch + 1):
        oracle.assert_same(expected[: len(expected) * count // len(x)], freed(x[:count]))


def assert_freed(graph_def, shape, batch, **options):
    freed = tftrim.optimize(graph_def, outputs="y", batch="any", **options).to_bytes()
    assert tftrim.check(freed) == []
    with oracle.session(graph_def) as before, oracle.session(freed) as after:
        calls = [lambda x, each=each: each.run("y:0", {"x:0": x}) for each in (before, after)]
        assert_rows_alike(*calls, shape, batch)


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    "text",
    [
        "y = MatMul(Reshape(Sum(x, 1), [B, 6]), w)",
        "y = Reshape(x, [B, -1])",
        "y = Reshape(MatMul(Reshape(x, [B3, 6]), w), [B, 3, 6])",
        "y = Transpose(Reshape(Softmax(Reshape(Transpose(x, [1, 0, 2]), [B3, 6])), [3, B, 6]), [1, 0, 2])",
        "y = Reshape(Mul(x, Cast(StridedSlice(Shape(x), [0], [1], [1]), DstT=f32)), Shape(x))",
        "y = Mul(x, Cast(Size(x), DstT=f32))",
        "y = ConcatV2(Tile(Reshape(v, [1, 1, 6]), [B, 1, 1]), x, 1)",
        "y = AddN(x, Fill([B, 3, 6], 2.0))",
        "y = Mul(x, BroadcastTo(v, [B, 3, 6]))",
        "y = BroadcastTo(Mean(x, 1, keep_dims=True), [B, 5, 6])",
        "y = Slice(x, [0, 1, 0], [B, 2, 6])",
        "y = StridedSlice(x, [0, 1], [B, 2], [1, 1], shrink_axis_mask=2)",
        "y = EnsureShape(Neg(x), shape=[B, 3, 6])",
        "y = Neg(x, after=[Assert(All(Less(x, 99.0), [0, 1, 2]), x)])",
        "y = Conv2DBackpropInput([B, 6, 6, 2], f, Reshape(x, [B, 3, 3, 2]), strides=[1, 2, 2, 1], padding='SAME')",
        """s = SpaceToBatchND(Reshape(x, [B, 3, 3, 2]), [2, 2], [[0, 1], [0, 1]])
        y = BatchToSpaceND(Conv2D(s, f, strides=[1, 1, 1, 1], padding='SAME'), [2, 2], [[0, 1], [0, 1]])""".replace(
            "  ", ""
        ),
    ],
)
def test_a_fixed_size_is_freed_wherever_it_is_spelt(text, batch):
    text = text.replace("[B3", f"[{3 * batch}").replace("[B,", f"[{batch},").replace(" B,", f" {batch},")
    assert_freed(graph(f"x: f32[{batch},3,6]", text, w=W, v=V, f=FILTER), (3, 6), batch)


def test_other_sizes_may_be_open():
    text = """s = Shape(x); t = StridedSlice(s, [1], [2], [1], shrink_axis_mask=1)
y = Reshape(MatMul(Reshape(x, [-1, 6]), w), Pack(4, t, 6))"""
    assert_freed(graph("x: f32[4,t,6]", text, w=W), (5, 6), 4)


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("length", [5, "t"])
def test_the_layer_norm_of_keras_2_is_freed(length, batch):
    text = """n = Prod(Slice(Shape(x), [0], [2]), 0); rows = Reshape(x, Pack(1, n, 6, 1)); none = Const(empty)
ones = Fill(Pack(n), 1.0); zeros = Fill(Pack(n), 0.0)
normal = FusedBatchNormV3(rows, ones, zeros, none, none, data_format='NCHW', is_training=True)
y = Reshape(normal, Shape(x))"""
    assert_freed(graph(f"x: f32[{batch},{length},6]", text, empty=V[:0]), (5, 6), batch)


def test_a_size_that_only_a_reshape_fixes_is_freed():
    assert_freed(graph("x: f32[n,3,2]", "y = MatMul(Reshape(x, [4, 6]), w)", w=W), (3, 2), 4)


@pytest.mark.parametrize("form", [while_loop, frame_loop])
def test_the_state_of_a_loop_grows_with_the_batch(form):
    variables, update = "i: i32[]; h: f32[4,6]; k: f32[4,6]", "Tanh(AddV2(Reshape(h, Const([4, 6])), k))"
    updates = ["AddV2(i, Const(1))", update, "k"]
    text, options = loop_case(form, variables, ["0", "same", "x"], "Less(i, Const(3))", updates, "y = Neg(h_end)")
    assert_freed(graph("x: f32[4,6]", text, same=SAME_ROWS, **options), (6,), 4)


def test_a_branch_without_rows_gets_them():
    branches = [
        function("f", "a: f32", "b = Reshape(Sin(a), [4, 6])", "b"),
        function("g", "a: f32", "b = Const(same)", "b", same=SAME_ROWS),
    ]
    text = "y = If(c, x, then_branch=fn('f'), else_branch=fn('g'), Tout=[f32], output_shapes=[[4, 6]])"
    original = graph("x: f32[4,6]; c: bool[]", text, functions=branches)
    freed = tftrim.optimize(original, batch="any").to_bytes()
    x = W[:3]
    (first,), (second,) = oracle.run(freed, ["y"], {"x": x, "c": True}, {"x": x, "c": False})
    oracle.assert_same(np.sin(x), first), oracle.assert_same(SAME_ROWS[:3], second)


def test_a_loop_of_tensorflow_1_over_arrays_is_freed():
    with v1_session() as session:
        steps = tf.transpose(v1.placeholder("float32", [4, 3, 6], "x"), [1, 0, 2])
        states = tf.scan(lambda h, step: tf.tanh(h @ W + step), steps, tf.zeros([4, 6]))
        tf.transpose(states, [1, 0, 2], name="y")
    assert_freed(session.graph.as_graph_def(), (3, 6), 4)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_recurrent_saved_model_is_freed_in_its_signature_too(tmp_path, batch):
    root = tf.Module()
    root.table, root.w = tf.Variable(np.tile(W, (9, 1))), tf.Variable(W)

    @tf.function(input_signature=[tf.TensorSpec([batch, 3], "int32", "x")], autograph=False)
    def serve(x):
        steps = tf.transpose(tf.gather(root.table, x), [1, 0, 2])
        states = tf.scan(lambda h, step: tf.tanh(h @ root.w + step), steps, tf.zeros([batch, 6]))
        return {"y": tf.reshape(tf.transpose(states, [1, 0, 2]), [batch, 18])}

    tf.saved_model.save(root, str(tmp_path / "model"), serve)
    tftrim.optimize(tmp_path / "model", batch="any", output=f"{tmp_path}/out/")
    signature = meta_graph(tmp_path / "out").signature_def["serving_default"]
    assert [each.tensor_shape.dim[0].size for each in (signature.inputs["x"], signature.outputs["y"])] == [-1, -1]
    freed = tf.saved_model.load(str(tmp_path / "out")).signatures["serving_default"]
    assert_rows_alike(lambda x: serve(x)["y"], lambda x: freed(x=tf.constant(x))["y"], (3,), batch, "int32")


@pytest.mark.parametrize(
    ("batch", "text", "reason"),
    [
        (4, "bad = Mean(x, 0); y = Sub(x, bad)", "Mean mixes"),
        (4, "bad = MatMul(x, x, transpose_b=True); y = Neg(bad)", "MatMul mixes"),
        (4, "bad = Reshape(x, [3, 8]); y = Neg(bad)", "Reshape mixes"),
        (4, "bad = Cumsum(x, 0); y = Neg(bad)", "Cumsum mixes"),
        (4, "bad = GatherV2(x, [1, 0, 3, 2], 0); y = Neg(bad)", "GatherV2 mixes"),
        (4, "bad = AddV2(x, Slice(w, [0, 0], [4, 6])); y = Neg(bad)", "may differ from row to row"),
        (4, "bad = Where(Less(x, 0.0)); y = Neg(bad)", "Where is not known to keep"),
        (4, f"bad = FusedBatchNormV3({NORM}, is_training=True); y = Neg(bad)", "FusedBatchNormV3"),
        (1, "bad = AddV2(x, w); y = Neg(bad)", "AddV2 mixes"),
        (1, "bad = Squeeze(x); y = Neg(bad)", "Squeeze mixes"),
        (1, "bad = AddV2(x, RandomUniform([1, 6], dtype=f32)); y = Neg(bad)", "random numbers"),
    ],
)
def test_the_node_that_mixes_rows_is_named(batch, text, reason):
    with pytest.raises(tftrim.ModelError, match=reason) as caught:
        tftrim.optimize(graph(f"x: f32[{batch},6]", text, w=W), batch="any")
    assert [problem.node for problem in caught.value.problems] == ["bad"]


@pytest.mark.parametrize("given", ["n", 4, 8])
def test_a_number_fixes_the_size_on_all_inputs(given):
    target = -1 if given == "n" else given
    source = graph(
        f"x: f32[{given},6]; z: f32[{given}]; k: f32[]", f"y = Mul(Reshape(x, [{target}, 2, 3]), k); u = Neg(z)"
    )
    tensors = tftrim.infer_shapes(tftrim.optimize(source, batch=8).to_bytes()).tensors
    assert [tensors[f"{name}:0"].shape.static for name in "xzky"] == [(8, 6), (8,), (), (8, 2, 3)]


def test_what_has_no_effect_or_no_meaning_says_so():
    source = graph("x: f32[n,6]; u: f32", "y = Mul(x, u)")
    assert "--batch any has no effect" in tftrim.optimize(source, batch="any").notes[-1]
    assert "no effect on u:0" in tftrim.optimize(source, batch=2).notes[-1]
    with pytest.raises(tftrim.InputError, match="any or a number"):
        tftrim.optimize(source, batch=0)
    with pytest.raises(tftrim.InputError, match="can with --batch any"):
        tftrim.optimize(graph("x: f32[4]", "y = Neg(x)"), batch=2, verify=True)
