"""Dense layers on sequences."""

import numpy as np
import pytest

from support.rewrites import check_answers, check_rewrite, check_unchanged, op_types

RANDOM = np.random.default_rng(0)
ARRAYS = {"w": RANDOM.normal(size=(4, 4)).astype("float32"), "b": RANDOM.normal(size=4).astype("float32")}
INPUTS = "x: f32[n,m,4]"


def dense(x):
    return f"Reshape(MatMul(Reshape({x}, [-1, 4]), w), Shape({x}))"


def test_layers_and_the_ops_between_them_stay_flat():
    text = f"""
        h = Relu(BiasAdd({dense("x")}, b))
        centered = Sub(h, Mean(h, [2], keep_dims=True))
        s = Softmax(Mul(AddV2(centered, x), Reshape(b, [1, 1, 4])))
        y = {dense("s")}
    """
    ops = "Reshape MatMul BiasAdd Relu Mean Sub AddV2 Mul Softmax MatMul Shape Reshape"
    check_rewrite("compute-on-rows", INPUTS, text, ops=ops, also=None, **ARRAYS)


@pytest.mark.parametrize(
    "between",
    ["Cumsum(h, 1)", "Sub(h, Mean(h, [1], keep_dims=True))", "ReverseV2(h, [0])"],
)
def test_an_op_that_mixes_rows_is_not_flattened(between):
    check_unchanged("compute-on-rows", INPUTS, f"h = {dense('x')}; g = {between}; y = {dense('g')}", **ARRAYS)


def test_a_size_solved_beside_an_empty_batch_keeps_its_value():
    text = f"""
        batch = StridedSlice(Shape(x), [0], [1], [1], shrink_axis_mask=1)
        h = Tanh(Reshape(MatMul(Reshape(x, [-1, 4]), w), Pack(batch, -1, 4)))
        y = Reshape(BiasAdd({dense("h")}, b), Pack(batch, -1, 2, 2))
    """
    check_answers(INPUTS, text, **ARRAYS)


def test_a_lone_layer_needs_no_reshapes():
    check_rewrite("batch-flattened-matmuls", INPUTS, f"y = {dense('x')}", "y = BatchMatMulV2(x, w)", **ARRAYS)


def test_a_lone_layer_keeps_its_faster_matmul_by_default():
    assert "MatMul" in op_types(check_answers(INPUTS, f"y = {dense('x')}", **ARRAYS))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("y = Reshape(MatMul(Reshape(x, [-1, 4]), w), [3, 2, 4])", id="other leading sizes"),
        pytest.param("y1 = MatMul(Reshape(x, [-1, 4]), w); y2 = Reshape(y1, [2, 3, 4])", id="the matrix is fetched"),
    ],
)
def test_other_reshapes_around_a_matmul_stay(text):
    check_unchanged("batch-flattened-matmuls", "x: f32[2,3,4]", text, **ARRAYS)
