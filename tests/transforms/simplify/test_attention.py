"""Queries, keys and values."""

import numpy as np
import pytest

from support.rewrites import check_rewrite, check_unchanged, op_types

RANDOM = np.random.default_rng(0)
ARRAYS = {f"w{index}": RANDOM.normal(size=(3, 4)).astype("float32") for index in range(3)}
ARRAYS |= {f"b{index}": RANDOM.normal(size=4).astype("float32") for index in range(3)}
INPUTS = "x: f32[n,3]"


def layer(index):
    return f"BiasAdd(MatMul(x, w{index}), b{index})"


def heads(index):
    return f"Transpose(Reshape({layer(index)}, [-1, 2, 2]), [1, 0, 2])"


def attention(divisor):
    return (
        f"y = BatchMatMulV2(Softmax(RealDiv(BatchMatMulV2({heads(0)}, {heads(1)}, adj_y=True), {divisor})), {heads(2)})"
    )


def joint_attention(divisor):
    """As GPT-2 writes it, with one layer for all three."""
    q, k, v = (f"Transpose(Reshape({part}, [-1, 2, 2]), [1, 0, 2])" for part in "qkv")
    return f"""
        q, k, v = Split(1, MatMul(x, ConcatV2(Const(w0), w1, w2, 1)), num_split=3)
        y = BatchMatMulV2(Softmax(RealDiv(BatchMatMulV2({q}, {k}, adj_y=True), {divisor})), {v})
    """


@pytest.mark.parametrize("step", ["merge-parallel-layers", "split-last"])
def test_three_layers_become_one(step):
    ops = "MatMul BiasAdd Reshape Transpose Split BatchMatMulV2 Softmax BatchMatMulV2"
    check_rewrite(step, INPUTS, attention(8.0), ops=ops, also=None, **ARRAYS)


def test_the_scale_reaches_the_weights_through_a_split():
    ops = "MatMul Reshape Transpose Split BatchMatMulV2 Softmax BatchMatMulV2"
    check_rewrite("scale-queries-early", INPUTS, joint_attention(3.0), ops=ops, also=None, **ARRAYS)


def test_a_scale_that_could_overflow_the_queries_stays():
    result = check_unchanged("scale-queries-early", INPUTS, joint_attention(1e-30), also=None, **ARRAYS)
    assert "RealDiv" in op_types(result)


def test_queries_that_are_fetched_are_not_scaled():
    text = f"y0 = {heads(0)}; y1 = Mul(BatchMatMulV2(y0, {heads(1)}, adj_y=True), 0.5)"
    check_unchanged("scale-queries-early", INPUTS, text, **ARRAYS)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"y0 = Relu({layer(0)}); y1 = Relu({layer(1)})", id="activations would no longer fuse"),
        pytest.param(f"y0 = {heads(0)}; y1 = {heads(1).replace('x', 'Neg(x)', 1)}", id="different inputs"),
    ],
)
def test_other_layers_stay_apart(text):
    check_unchanged("merge-parallel-layers", INPUTS, text, **ARRAYS)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Transpose(a, [1, 0, 2])", "Transpose(b, [0, 2, 1])"),
        ("Reshape(a, [2, 2, 2, 2])", "Reshape(b, [2, 2, 4, 1])"),
        pytest.param("Reshape(a, [2, 8])", "Reshape(b, [2, 8])", id="the parts would interleave"),
        ("Transpose(a, [1, 0, 2])", "Neg(b)"),
    ],
)
def test_a_split_stays_before_parts_that_differ(first, second):
    check_unchanged("split-last", "x: f32[2,2,8]", f"a, b = Split(2, x, num_split=2); y0 = {first}; y1 = {second}")


def test_queries_of_unknown_rank_keep_their_scale():
    check_unchanged("scale-queries-early", "x: f32", "y = Mul(BatchMatMulV2(Tanh(x), x, adj_y=True), 0.125)")
