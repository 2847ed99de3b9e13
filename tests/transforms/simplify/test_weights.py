"""Folding scales and shifts into weights: what folds, to what, and what must not."""

import numpy as np
import pytest

from support import oracle
from support.graphs import graph
from support.rewrites import CLEANUP, check_rewrite, check_unchanged, optimized
from tftrim.core.tensors import ArrayTensor, dtypes
from tftrim.rewrite.admission import Refusal
from tftrim.views.linear import ScaledTensor

rng = np.random.default_rng(0)


def random(*shape, low=-1.0):
    return rng.uniform(low, 1, shape).astype("float32")


ARRAYS = {
    "w": random(3, 3, 2, 4),
    "w1": random(1, 3, 2, 4),
    "point": random(1, 1, 2, 4),
    "dw": random(3, 3, 2, 2),
    "tw": random(3, 3, 4, 2),
    "w3": random(2, 2, 2, 2, 4),
    "grouped": random(3, 3, 1, 4),
    "m": random(2, 4),
    "mt": random(4, 2),
    "square": random(4, 4),
    "flat": random(32, 4),
    "wide": random(2, 8),
    "heads": random(2, 3, 4),
    "head_bias": random(3, 4),
    **{name: random(4) for name in ("k", "b", "c", "mean")},
    **{name: random(2, low=0.5) for name in ("k2", "b2")},
    "var": random(4, low=0.5),
    "k4d": random(1, 1, 1, 4),
    "k_first": random(4, 1, 1),
    "k_rows": random(4, 1),
}
IMAGE, FIRST, ROWS = "x: f32[n,4,4,2]", "x: f32[n,2,4,4]", "x: f32[n,2]"
SAME, VALID = (f'strides=[1,1,1,1], padding="{padding}"' for padding in ("SAME", "VALID"))
CONV = f"Conv2D(x, w, {SAME})"
NCHW = f'Conv2D(x, w, {SAME}, data_format="NCHW")'
CONV_1D = f"Squeeze(Conv2D(ExpandDims(x, -3), w1, {SAME}), squeeze_dims=[-3])"
NORM = "k, b, mean, var, is_training=False"
NORM_2 = "k2, b2, b2, k2, is_training=False"
PADS = "[[0,0],[2,0],[2,0],[0,0]]"
ALSO = (*CLEANUP, "weights")


def folds(step, inputs, text, ops, **options):
    return check_rewrite(step, inputs, text, ops=ops, also=ALSO, **ARRAYS | options)


def stays(step, inputs, text, **options):
    check_unchanged(step, inputs, text, **ARRAYS | options)


def runs_channels_first():
    """Without oneDNN, TensorFlow's CPU convolution takes only NHWC."""
    try:
        oracle.tf.nn.conv2d(np.zeros((1, 1, 1, 1), "float32"), [[[[1.0]]]], 1, "SAME", data_format="NCHW")
    except oracle.tf.errors.OpError:
        return False
    return True


@pytest.mark.parametrize(
    ("inputs", "text", "ops"),
    [
        (IMAGE, f"y = FusedBatchNorm({CONV}, {NORM})", "Conv2D BiasAdd"),
        (IMAGE, f"y = Relu(FusedBatchNormV3(BiasAdd({CONV}, c), {NORM}, epsilon=0.1))", "Conv2D BiasAdd Relu"),
        (
            IMAGE,
            f"s = Mul(Rsqrt(AddV2(var, 0.001)), k); y = AddV2(Mul(AddV2({CONV}, k4d), s), Sub(b, Mul(mean, s)))",
            "Conv2D BiasAdd",
        ),
        (IMAGE, f"y = Add(b, Mul(k4d, {CONV}))", "Conv2D BiasAdd"),
        (IMAGE, f"y = Add(Mul(RealDiv(Sub({CONV}, mean), Sqrt(var)), k), b)", "Conv2D BiasAdd"),
        (IMAGE, f"y = Sub(b, {CONV})", "Conv2D BiasAdd"),
        (IMAGE, f"y = Neg(Mul({CONV}, 3.0))", "Conv2D"),
        (IMAGE, f"y = Mul(Conv2D(x, grouped, {SAME}), k)", "Conv2D"),
        (IMAGE, f"y = Mul(DepthwiseConv2dNative(x, dw, {SAME}), k)", "DepthwiseConv2dNative"),
        ("x: f32[1,4,4,2]", f"y = Mul(Conv2DBackpropInput([1,4,4,4], tw, x, {SAME}), k)", "Conv2DBackpropInput"),
        ("x: f32[2,3,3,3,2]", 'y = Mul(Conv3D(x, w3, strides=[1,1,1,1,1], padding="SAME"), k)', "Conv3D"),
        ("x: f32[n,5,2]", f"y = Relu(Mul(Add({CONV_1D}, b), k))", "ExpandDims Conv2D BiasAdd Relu Squeeze"),
        (IMAGE, f"y = Add(Mul(Transpose({CONV}, [0,3,1,2]), k_first), k_first)", "Conv2D BiasAdd Transpose"),
        ("x: f32[4,4,4,2]", f"y = Mul(BatchToSpaceND({CONV}, [2,2], [[0,0],[0,1]]), k)", "Conv2D BatchToSpaceND"),
        (IMAGE, f"y = Add(Mul(Relu(BiasAdd({CONV}, c)), var), b)", "Conv2D BiasAdd Relu Add"),
        (ROWS, "y = Mul(BiasAdd(MatMul(x, m), b), k)", "MatMul BiasAdd"),
        (ROWS, "y = Mul(MatMul(x, mt, transpose_b=True), k)", "MatMul"),
        (ROWS, "y = Add(Mul(MatMul(mt, x, transpose_b=True), k_rows), k_rows)", "MatMul Add"),
        (ROWS, "y = Mul(Reshape(MatMul(x, wide), [-1,2,4]), k)", "MatMul Reshape"),
        ("x: f32[n,3,2]", "y = Mul(BatchMatMulV2(x, mt, adj_y=True), k)", "BatchMatMulV2"),
        ("x: f32[n,3,2]", 'y = Mul(Add(Einsum(x, heads, equation="abc,cde->abde"), head_bias), 0.5)', "Einsum AddV2"),
        ("x: f32[n,3,2]", 'y = Mul(Einsum(x, heads, equation="...c,cde->...ed"), k_rows)', "Einsum"),
        ("x: f32[n,2]; z: f32[4,3]", "y = RealDiv(MatMul(BiasAdd(MatMul(x, m), b), z), 8.0)", "MatMul BiasAdd MatMul"),
        ("x: f64[n,2]", "y = Mul(MatMul(x, m), k)", "MatMul"),
    ],
)
def test_a_scale_folds_into_the_layer_before_it(inputs, text, ops):
    folds("fold-scales", inputs, text, ops)


@pytest.mark.parametrize("is_scaled", [True, False])
def test_the_batch_norm_of_early_releases_folds(is_scaled):
    norm = f"mean, var, b, k, variance_epsilon=0.01, scale_after_normalization={is_scaled}"
    folds("fold-scales", IMAGE, f"y = BatchNormWithGlobalNormalization({CONV}, {norm})", "Conv2D BiasAdd", producer=8)


def test_channels_may_come_first():
    if not runs_channels_first():
        pytest.skip("this machine runs no NCHW convolution")
    folds("fold-scales", FIRST, f'y = FusedBatchNormV3({NCHW}, {NORM}, data_format="NCHW")', "Conv2D BiasAdd")
    folds("fold-shifts", FIRST, f"y = Add({NCHW}, k_first)", "Conv2D BiasAdd")
    stays("fold-scales", FIRST, f"y = Mul({NCHW}, k)")
    stays("fold-shifts", FIRST, f"y = Add({NCHW}, k)")


def test_a_scale_is_repeated_along_the_axes_that_a_reshape_parts():
    folds("fold-scales", ROWS, "y = Mul(Reshape(MatMul(x, wide), [-1,4,2]), k_rows)", "MatMul Reshape")


def test_shared_weights_are_copied():
    text = f"f = Const(w); y1 = Mul(Conv2D(x, f, {SAME}), k); y2 = Conv2D(x, f, {VALID})"
    folds("fold-scales", IMAGE, text, "Conv2D Conv2D")


def test_large_shared_weights_are_not_copied():
    text = "f = Const(large); y1 = Mul(MatMul(x, f), 3.0); y2 = MatMul(Neg(x), f)"
    stays("fold-scales", ROWS, text, large=random(2, 200_000))


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        (IMAGE, f"y = FusedBatchNorm({CONV}, k, b, mean, var)"),
        (IMAGE, f"y, m1 = FusedBatchNorm({CONV}, {NORM}); y2 = Abs(m1)"),
        (IMAGE, f"y = FusedBatchNorm({CONV}, k, b, mean, [1.0,1.0,1.0,-1.0], is_training=False)"),
        (IMAGE, f"t = {CONV}; y = Add(Mul(t, k), t)"),
        (IMAGE, f"y1 = {CONV}; y2 = Mul(y1, k)"),
        (IMAGE, f"y = Mul({CONV}, k_rows)"),
        (IMAGE, f"y = Mul(Relu({CONV}), [1.0,1.0,1.0,-1.0])"),
        (IMAGE, f"y = Mul(Relu6({CONV}), 9.0)"),
        (IMAGE, f"y = FusedBatchNorm(Relu({CONV}), var, b, mean, var, is_training=False)"),
        ("x: f32[4,2,2,2]", f"y = Mul(BatchToSpaceND({CONV}, [2,2], [[0,0],[0,0]]), k_rows)"),
        (ROWS, "y = Mul(MatMul(x, m), k4d)"),
        (ROWS, "y = Mul(MatMul(x, [[1.0],[2.0]]), k)"),
        (ROWS, "y = Mul(Reshape(MatMul(x, wide), [4,-1,2]), Reshape(k_rows, [4,1,1]))"),
        (ROWS, "y = RealDiv(k, MatMul(x, m))"),
        (ROWS, "y = RealDiv(MatMul(x, m), [1.0,1.0,1.0,0.0])"),
        (ROWS, "y = Mul(MatMul(x, m), inf)"),
        (ROWS, "y = Mul(MatMul(x, [[1e30],[1.0]]), 1e30)"),
        (ROWS, "y = Mul(MatMul(x, [[1e-25],[1e-25]]), 1e-25)"),
        (ROWS, "y = Mul(MatMul(x, [[nan],[1.0]]), 2.0)"),
        (ROWS, "y = Mul(Add(MatMul(x, m), 1e30), 1e30)"),
        ("x: f32[n,2]; z: f32[4]", "y = Mul(MatMul(x, m), z)"),
        ("x: f32[n,2]; z: f32[2,4]", "y = Mul(MatMul(x, z), k)"),
        ("x: i32[n,2]", "y = Mul(MatMul(x, [[1],[2]]), 3)"),
    ],
)
def test_a_scale_stays(inputs, text):
    stays("fold-scales", inputs, text)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_narrow_weights_are_rounded_anew_only_for_fast_math(dtype):
    inputs, text = f"x: {dtype}[n,2]", "y = Add(Mul(MatMul(x, m), k), b)"
    stays("fold-scales", inputs, text)
    folds("fold-scales", inputs, text, "MatMul BiasAdd", math="fast")


def test_exact_math_keeps_the_weights():
    stays("fold-scales", ROWS, "y = Mul(MatMul(x, m), k)", math="exact", exact=True)


def test_a_fed_layer_is_not_looked_through():
    _, counts = optimized(graph(ROWS, "t = MatMul(x, m); y = Mul(t, k)", **ARRAYS), ["x", "t"], ["y"])
    assert not counts["fold-scales"]


def test_weights_that_are_scaled_twice_are_rounded_once():
    weights, first, second = random(50, 4), rng.uniform(1, 2, (1, 4)), rng.uniform(1, 2, (1, 4))
    twice = ScaledTensor(ScaledTensor(ArrayTensor(weights, dtypes.float32), first), second)
    np.testing.assert_array_equal(twice.array(), (weights * (first * second)).astype("float32"))


@pytest.mark.parametrize(
    ("inputs", "text", "ops"),
    [
        (IMAGE, f"y = AddV2({CONV}, k4d)", "Conv2D BiasAdd"),
        (IMAGE, f"y = Sub(Add(b, BiasAdd({CONV}, c)), 2.0)", "Conv2D BiasAdd"),
        ("x: f32[n,5,2]", f"y = BiasAdd({CONV_1D}, b)", "ExpandDims Conv2D BiasAdd Squeeze"),
        (ROWS, "y = Add(MatMul(x, m), b)", "MatMul BiasAdd"),
        ("x: f16[n,2]", "y = Add(MatMul(x, m), b)", "MatMul BiasAdd"),
    ],
)
def test_shifts_become_one_bias(inputs, text, ops):
    folds("fold-shifts", inputs, text, ops)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        (IMAGE, f"y = BiasAdd({CONV}, b)"),
        (IMAGE, f"y = Add({CONV}, k_rows)"),
        (IMAGE, f"y = Add(Relu({CONV}), b)"),
        (ROWS, "y = Add(MatMul(x, m), k4d)"),
        (ROWS, "y = Add(Reshape(MatMul(x, m), [-1,1,4]), b)"),
        (ROWS, "y = Sub(BiasAdd(MatMul(x, m), Fill([4], 12582912.0)), 12582912.0)"),
        (ROWS, "y = Add(Add(x, k2), b2)"),
        ("x: f16[n,2]", "y = Add(BiasAdd(MatMul(x, m), b), c)"),
    ],
)
def test_a_shift_stays(inputs, text):
    stays("fold-shifts", inputs, text)


def test_an_activation_joins_its_convolution():
    layer = f"BiasAdd(Conv2D(x, w1, {SAME}), b)"
    before = f"y = LeakyRelu(Squeeze({layer}, squeeze_dims=[1]), alpha=0.5)"
    after = f"y = Squeeze(LeakyRelu({layer}, alpha=0.5), squeeze_dims=[1])"
    check_rewrite("hoist-activations", "x: f32[n,1,5,2]", before, after, **ARRAYS)
    stays("hoist-activations", "x: f32[n,1,5,2]", f"y1 = Squeeze({layer}, squeeze_dims=[1]); y2 = Relu(y1)")
    stays("hoist-activations", ROWS, "y = Relu(Reshape(BiasAdd(x, b2), [-1]))")


@pytest.mark.parametrize(
    ("inputs", "text", "ops"),
    [
        (IMAGE, f"y = Conv2D(RealDiv(x, 255.0), w, {SAME})", "Conv2D"),
        (IMAGE, f"y = Conv2D(Pad(Mul(x, k2), {PADS}), w, {VALID})", "Pad Conv2D"),
        (IMAGE, f"y = Conv2D(RealDiv(Sub(Mul(x, 0.5), b2), k2), w, {SAME})", "AddV2 Conv2D"),
        (IMAGE, f"y = DepthwiseConv2dNative(Mul(x, k2), dw, {SAME})", "DepthwiseConv2dNative"),
        ("x: f32[1,4,4,2]", f"y = Conv2DBackpropInput([1,4,4,4], tw, Mul(x, k2), {SAME})", "Conv2DBackpropInput"),
        (FIRST, f"y = Conv2D(Transpose(Mul(x, Reshape(k2, [2,1,1])), [0,2,3,1]), w, {SAME})", "Transpose Conv2D"),
        (IMAGE, "y = MatMul(Reshape(Mul(x, k2), [-1,32]), flat)", "Reshape MatMul"),
        ("x: f32[n,4]", "y = MatMul(Mul(x, k), square, transpose_b=True)", "MatMul"),
    ],
)
def test_a_scale_folds_into_the_layer_after_it(inputs, text, ops):
    folds("fold-input-scales", inputs, text, ops)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        (IMAGE, f"y = Conv2D(Mul(x, k2), grouped, {SAME})"),
        (IMAGE, f"y = Conv2D(Mul(x, k_rows), w, {SAME})"),
        (IMAGE, f"y = Conv2D(PadV2(Mul(x, k2), {PADS}, 1.0), w, {VALID})"),
        (IMAGE, f"y = Conv2D(Add(Mul(x, [0.0, 1.0]), b2), w, {SAME})"),
        (IMAGE, f"y = Conv2D(FusedBatchNorm(x, {NORM_2}), w, {SAME})"),
        (ROWS, "y1 = Mul(x, k2); y2 = MatMul(y1, m)"),
        ("x: f32[n,d]", "y = MatMul(Mul(x, k2), m)"),
        ("x: f32[4,4]", "y = MatMul(Mul(x, k), square, transpose_a=True)"),
    ],
)
def test_an_input_scale_stays(inputs, text):
    stays("fold-input-scales", inputs, text)


@pytest.mark.parametrize(
    ("inputs", "text", "ops"),
    [
        (IMAGE, f"y = Conv2D(FusedBatchNorm(x, {NORM_2}), w, {VALID})", "Conv2D BiasAdd"),
        (IMAGE, f"y = BiasAdd(Conv2D(Sub(Mul(x, k2), b2), point, {SAME}), b)", "Conv2D BiasAdd"),
        (IMAGE, f"y = Add(DepthwiseConv2dNative(Add(x, b2), dw, {VALID}), b)", "DepthwiseConv2dNative BiasAdd"),
        (IMAGE, f"y = Add(Conv2D(Sub(x, 1.0), grouped, {VALID}), b)", "Conv2D BiasAdd"),
        (IMAGE, f"y = MatMul(Reshape(FusedBatchNorm(x, {NORM_2}), [-1,32]), flat)", "Reshape MatMul BiasAdd"),
        (ROWS, "y = Add(MatMul(Add(x, b2), mt, transpose_b=True), b)", "MatMul BiasAdd"),
    ],
)
def test_a_shift_folds_into_the_layer_after_it(inputs, text, ops):
    folds("fold-input-shifts", inputs, text, ops)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        (IMAGE, f"y = Conv2D(FusedBatchNorm(x, {NORM_2}), w, {SAME})"),
        (IMAGE, f"y = Conv2D(Pad(FusedBatchNorm(x, {NORM_2}), {PADS}), w, {VALID})"),
        (IMAGE, f"y = Conv2D(SpaceToBatchND(FusedBatchNorm(x, {NORM_2}), [2,2], [[1,1],[1,1]]), w, {VALID})"),
        ("x: f32[1,4,4,2]", f"y = Add(Conv2DBackpropInput([1,6,6,4], tw, Add(x, b2), {VALID}), b)"),
        (ROWS, "y = MatMul(Add(x, b2), m)"),
        (ROWS, "y = Add(MatMul(Sub(x, 1e6), m), b)"),
    ],
)
def test_an_input_shift_stays(inputs, text):
    stays("fold-input-shifts", inputs, text)


@pytest.mark.parametrize(
    "text",
    [
        f"y = Add(Mul(FusedBatchNormV3(x, {NORM}), c), b)",
        f"y = FusedBatchNormV3(Mul(Sub(x, c), var), {NORM})",
        f"y = FusedBatchNormV3(FusedBatchNormV3(x, {NORM}), {NORM})",
    ],
)
def test_a_lone_batch_norm_absorbs_its_neighbours(text):
    folds("fold-into-batch-norms", "x: f32[n,4,4,4]", text, "FusedBatchNormV3")


@pytest.mark.parametrize(
    "text",
    [
        f"y = Mul(FusedBatchNormV3(x, {NORM}), k_rows)",
        f"y = FusedBatchNormV3(Mul(x, [0.0,1.0,1.0,1.0]), {NORM})",
        "y = Mul(FusedBatchNormV3(x, k, b, mean, var), c)",
        f"y1 = FusedBatchNormV3(x, {NORM}); y2 = Mul(y1, c)",
    ],
)
def test_a_batch_norm_keeps_its_neighbour(text):
    stays("fold-into-batch-norms", "x: f32[n,4,4,4]", text)


def test_two_matmuls_merge():
    folds("merge-matmuls", ROWS, "y = MatMul(MatMul(x, m), square)", "MatMul", math="fast")
    text = "y = MatMul(MatMul(x, mt, transpose_b=True), square, transpose_b=True)"
    folds("merge-matmuls", ROWS, text, "MatMul", math="fast")


def test_two_matmuls_stay():
    stays("merge-matmuls", ROWS, "y = MatMul(MatMul(x, m), square)")
    stays("merge-matmuls", "x: f32[n,4]", "y = MatMul(MatMul(x, mt), wide)", math="fast")
    stays("merge-matmuls", ROWS, "y1 = MatMul(x, m); y2 = MatMul(y1, square)", math="fast")
    stays("merge-matmuls", "x: f32[4,2]", "y = MatMul(MatMul(x, m), square, transpose_a=True)", math="fast")


@pytest.mark.parametrize(
    "step", ["Floor(q)", "Cast(q, DstT=i32)", "Equal(q, 2.0)", "Round(Minimum(AddV2(Reshape(q, [-1]), 0.5), 9.0))"]
)
def test_a_result_that_becomes_a_whole_number_is_not_rounded_anew(step):
    whole = {"m": np.arange(200, dtype="float32").reshape(2, 100), "feeds": [{"x": np.arange(40).reshape(20, 2)}]}
    stays("fold-scales", ROWS, f"q = RealDiv(MatMul(x, m), 3.0); y = {step}", exact=True, refused=Refusal.TIE, **whole)
    stays(
        "fold-input-scales",
        ROWS,
        f"q = MatMul(RealDiv(x, 3.0), m); y = {step}",
        exact=True,
        refused=Refusal.TIE,
        **whole,
    )


def test_a_large_shift_stays_before_small_weights():
    text = "y = BiasAdd(MatMul(Sub(x, 100000.0), m), b)"
    stays("fold-input-shifts", ROWS, text, m=ARRAYS["m"] * np.float32(1e-4))


def test_a_shift_is_judged_by_the_scaled_weights_themselves():
    """The largest weight meets the smallest factor, so the product of the two peaks would overstate the result."""
    arrays = {"m": np.float32([[8, 1], [1, 1]]), "k": np.float32([0.125, 4]), "b": np.float32([1, 2])}
    original = graph(ROWS, "y = BiasAdd(Mul(MatMul(Add(x, 6.0), m), k), b)", **arrays)
    result, _ = optimized(original, ["x"], ["y"])
    assert [node.op for node in result.node if node.op not in ("Placeholder", "Const")] == ["MatMul", "BiasAdd"]
