"""What TensorFlow.js gets wrong gives TensorFlow's answers there once it is lowered, or is refused by name."""

import json

import numpy as np
import pytest

import tftrim
from support import oracle, tfjs
from support.graphs import function, graph

WEIGHTS = {"w": np.random.default_rng(0).normal(size=(3, 3, 2, 4)).astype("f")}
LIST = "TensorListFromTensor(x, [2])"
BOXES = "x, Sum(x, 1), 5, 0.1, -9.0, 0.0"


def stacked(rows):
    return f"TensorListStack({rows}, [2], element_dtype=f32)"


def check(folder, inputs, text, functions=()):
    """Gives the counts of the steps."""
    graph_def, path = graph(inputs, text, functions=functions, **WEIGHTS), folder / "web/model.json"
    summary = tftrim.optimize(graph_def, outputs="y", output=path).summary
    feeds = oracle.sample_feeds(inputs, sizes=(3, 2))
    for feed in feeds:
        (expected,) = oracle.run(graph_def, ["y"], feed)[0]
        tfjs.assert_same_outputs({"y": expected}, tfjs.run(path, **feed))
    return summary["rules"]


@pytest.mark.parametrize(
    ("step", "inputs", "text"),
    [
        ("use-tfjs-synonyms", "x: f32", "y = Rint(Inv(EnsureShape(x, shape=[None, 3])))"),
        ("take-shapes-singly", "x: f32; z: f32", "a, b = ShapeN(x, z); y = Mul(a, b)"),
        ("spell-out-functions", "x: f32[n]", "y = Softsign(Erfc(x))"),
        ("average-integers", "x: i32[n,9]", "y = Mean(x, [0])"),
        ("divide-toward-zero", "x: i32[n,4]", "y = Div(Mul(x, 100000001), [3, -3, 2, -1])"),
        ("divide-toward-zero", "x: i32[n,4]", "y = Mod(x, [3, -3, 2, -2])"),
        ("divide-toward-zero", "x: f32[n,2]", "y = Mod(x, [0.7, -0.3])"),
        ("floor-float-quotients", "x: f32[n]", "y = FloorDiv(x, 0.3)"),
        ("clip-by-extrema", "x: f32[n,2]", "y = ClipByValue(x, Neg(Abs(Sin(x))), Abs(Cos(x)))"),
        ("select-rows", "x: f32[n,n]; c: bool[n]", "y = Select(c, x, Exp(x))"),
        ("select-rows", "x: f32; c: bool[2]", "y = Select(c, x, Exp(x))"),
        ("gather-valid-indices", "x: f32[n,3,2]; i: i32[9,2]", "y = GatherNd(x, i, bad_indices_policy='IGNORE')"),
        ("gather-strings", "x: string[n,2]", "y = GatherV2(x, [[1, 0]], 0)"),
        ("mask-bands", "x: f32[2,n,4]", "y = Sub(MatrixBandPart(x, -1, 0), Exp(MatrixBandPart(x, i64(0), i64(1))))"),
        (
            "reshape-lookups",
            "x: i64[n,2]",
            "t = HashTableV2(key_dtype=i64, value_dtype=f32); "
            "y = LookupTableFindV2(t, x, 0.0, after=[InitializeTableV2(t, i64([1, 2]), [1.0, 2.0])])",
        ),
        (
            "stack-reserved-items",
            "x: f32[2]",
            "y = " + stacked("TensorListSetItem(TensorListReserve([2], 3, element_dtype=f32), 0, x)"),
        ),
        (
            "pad-selected-boxes",
            "x: f32[n,4]",
            "y = NonMaxSuppressionV4(x, Sum(x, 1), 5, 0.1, -9.0, pad_to_max_output_size=True)",
        ),
        ("put-classes-last", "i: i32[n,2]", "y = OneHot(i, 4, 1.0, 0.0, axis=1)"),
        ("stride-apart", "x: f32[n,4,6]", "y = StridedSlice(x, [0, -1, 1], [9, 0, 6], [1, 1, 2], shrink_axis_mask=2)"),
        (
            "stride-apart",
            "x: f32[n,4,6]",
            "y = StridedSlice(x, [0, 0, 2, 4], [0, 0, 3, 0], [1, 1, 1, -2], new_axis_mask=1, ellipsis_mask=2, "
            "shrink_axis_mask=4, end_mask=8)",
        ),
        ("simplify-einsum-labels", "x: f32[n,2,3]; z: f32[3,4]", "y = Einsum(x, z, equation='...a,ab->b...')"),
        ("simplify-einsum-labels", "x: f32[n,1,3]; z: f32[4,3]", "y = Einsum(x, z, equation='...a,...a->...')"),
        ("simplify-einsum-labels", "x: f32[n,3]; z: f32[4]", "y = Einsum(x, z, equation='ab,c->ac')"),
        ("spread-matrix-batches", "x: f32[n,1,2,3]; z: f32[n,3,3,2]", "y = BatchMatMulV2(x, z)"),
        ("convolve-groups-apart", "x: f32[n,4,4,4]", "y = Conv2D(x, w, strides=[1,1,1,1], padding='SAME')"),
        (
            "spell-out-batch-norms",
            "x: f32[1,2,n,3]; g: f32[2]",
            "y = FusedBatchNormV3(x, g, Exp(g), f32([]), f32([]), data_format='NCHW')",
        ),
        ("fit-signal-lengths", "x: f32[n,6]", "y = ComplexAbs(RFFT(x, [4]))"),
        (
            "pad-selected-boxes",
            "x: f32[n,4]",
            f"i, s, k = NonMaxSuppressionV5({BOXES}, pad_to_max_output_size=True); y = Add(i, k)",
        ),
        (
            "copy-shared-lists",
            "x: f32[2,2]",
            f"a = TensorListSetItem({LIST}, 0, Sum(x, 0)); b = TensorListSetItem({LIST}, 1, Sum(x, 1)); "
            f"y = Sub({stacked('a')}, {stacked('b')})",
        ),
        (
            "copy-shared-lists",
            "x: f32[2,2]",
            f"a = TensorListPushBack({LIST}, Sum(x, 0)); b = TensorListSetItem(a, 1, Sum(x, 1)); "
            f"y = Sub({stacked('b')}, {stacked('TensorListSetItem(a, 0, Max(x, 1))')})",
        ),
    ],
)
def test_a_lowered_op_gives_tensorflows_answers(tmp_path, step, inputs, text):
    assert step in check(tmp_path, inputs, text)


def test_two_loops_fill_lists_of_their_own(tmp_path):
    variables = "i: i32; rows: variant; x: f32"
    test = function("test", variables, "go = Less(i, 3)", "go")
    body = function(
        "body", variables, "j = AddV2(i, 1); more = TensorListSetItem(rows, i, x); z = Sin(x)", "j, more, z"
    )
    loop = "StatelessWhile(0, blank, {}, cond=fn('test'), body=fn('body'))"
    text = "blank = TensorListReserve([2], 3, element_dtype=f32); "
    text += f"i, a, u = {loop.format('x')}; j, b, v = {loop.format('Exp(x)')}; y = Sub({stacked('a')}, {stacked('b')})"
    assert "copy-shared-lists" in check(tmp_path, "x: f32[2]", text, [test, body])


@pytest.mark.parametrize(
    ("text", "lacking"),
    [
        ("y = Lgamma(Digamma(x))", "Digamma, Lgamma"),
        ("y = BiasAdd(x, [1.0], data_format='NCHW')", "BiasAdd with data_format=NCHW"),
        ("y = Cast(x, DstT=bfloat16)", "the type bfloat16"),
        ("y = AddV2(Cast(x, DstT=int64), i64(5000000000))", "integers beyond 32 bits"),
        ("y = AddV2(Cast(x, DstT=int64), i64([-5000000000, -5000000000]))", "integers beyond 32 bits"),
        ("v = VariableV2(shape=[1], dtype=float32); y = Neg(x, after=[Assign(v, [1.0])])", "Assign, VariableV2"),
        ("y = Einsum(x, equation='aabc->a')", "Einsum with an ellipsis, a repeated label or a sum within one operand"),
        ("y = MaxPool(x, ksize=[1,1,1,2], strides=[1,1,1,2], padding='SAME')", "MaxPool across channels"),
        ("y = Exp(Complex(x, x))", "Exp of complex numbers"),
        ("y = RandomUniformInt(Shape(x), 3, 9)", "RandomUniformInt"),
        ("a, i = Merge(x, x); y = Neg(i)", "output 1 of Merge"),
    ],
)
def test_what_tensorflow_js_lacks_is_named(tmp_path, text, lacking):
    with pytest.raises(tftrim.ModelError, match=f"lacks {lacking};"):
        tftrim.load(graph("x: f32[1,1,1,2]", text), outputs="y").save(tmp_path / "web/model.json")
    assert not list(tmp_path.iterdir())


def test_a_kept_tensor_is_not_fused_away(tmp_path):
    graph_def = graph("x: f32[n,2]", "h = BiasAdd(MatMul(x, [[1.0], [2.0]]), [3.0]); y = Relu(h)")
    tftrim.optimize(graph_def, keep="h", output=tmp_path / "web/model.json")
    nodes = json.loads((tmp_path / "web/model.json").read_text())["modelTopology"]["node"]
    assert {"h", "y"} <= {node["name"] for node in nodes}
