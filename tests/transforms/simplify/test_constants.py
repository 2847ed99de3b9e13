"""Folding of constants and of what shapes decide."""

import numpy as np
import pytest

from support.graphs import graph
from support.rewrites import check_answers, check_rewrite, check_unchanged, op_types, optimized

WEIGHTS = np.random.default_rng(0).normal(size=(300, 400)).astype("float32")


@pytest.mark.parametrize(
    ("inputs", "before", "after"),
    [
        ("x: f32[2,3]", "y = Shape(Sin(x))", "y = Const([2, 3])"),
        ("x: f32[2,3]", "y = Shape(x, out_type=i64)", "y = i64([2, 3])"),
        ("x: f32[2,3]", "y = Size(x)", "y = Const(6)"),
        ("x: f32[n,0]", "y = Size(x)", "y = Const(0)"),
        ("x: f32[n,m]", "y = Rank(x)", "y = Const(2)"),
        ("x: f32[n,3]", "y = GatherV2(Shape(x), 1, 0)", "y = Const(3)"),
        ("x: f32[n]", "y = GreaterEqual(Size(x), 0)", "y = Const(True)"),
    ],
)
def test_known_shapes_become_constants(inputs, before, after):
    check_rewrite("fold-shapes", inputs, before, after)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [("x: f32[n,3]", "y = Shape(x)"), ("x: f32[n,3]", "y = Size(x)"), ("x: f32", "y = Rank(x)")],
)
def test_unknown_shapes_stay(inputs, text):
    check_unchanged("fold-shapes", inputs, text)


def test_a_size_that_overflows_its_type_stays():
    result, _ = optimized(graph("x: f32[65536,65536]", "y = Size(x); z = Size(x, out_type=i64)"), ["x"], ["y", "z"])
    assert op_types(result) == ["Size"]


@pytest.mark.parametrize("text", ["FloorMod(Mul(n, 1000000), 1000)", "Less(Square(n), 0)", "FloorDiv(Mul(n, m), m)"])
def test_arithmetic_on_sizes_wraps_as_it_did(text):
    feeds = [{"x": np.zeros(50_000), "z": np.zeros(60_000)}]
    check_answers("x: f32[n]; z: f32[m]", f"n = Size(x); m = Size(z); y = {text}", feeds=feeds)


def test_only_the_static_ports_of_shape_n_fold():
    text = "a, b = ShapeN(x, z); y1 = Sub(a, b); y2 = Neg(b)"
    result = check_rewrite("fold-shapes", "x: f32[2,3]; z: f32[n]", text, ops="ShapeN Neg Sub")
    assert [node.op for node in result.node].count("Const") == 1


def test_a_folded_shape_keeps_its_name_and_device():
    result = check_rewrite("fold-shapes", "x: f32[2]", "y = Shape(x, device='/cpu:0')")
    assert [(node.op, node.device) for node in result.node if node.name == "y"] == [("Const", "/cpu:0")]


def test_a_folded_shape_still_waits_for_the_effects_before_its_input():
    text = "a = Assert(p, p); y = Shape(Sin(x, after=[a]))"
    check_rewrite("fold-shapes", "x: f32[2]; p: bool[]", text, "a = Assert(p, p); y = Const([2], after=[a])")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = Mul(x, AddV2(f32(1), 2.0))", "y = Mul(x, 3.0)"),
        ("y = AddV2(x, Fill([3], 2.0))", "y = AddV2(x, [2.0, 2.0, 2.0])"),
        ("y = AddV2(x, OnesLike(f32([4, 5, 6])))", "y = AddV2(x, [1.0, 1.0, 1.0])"),
        ("a, b = Unpack(f32([1, 2]), num=2); y = Mul(x, b)", "y = Mul(x, 2.0)"),
    ],
)
def test_constants_fold(before, after):
    check_rewrite("fold-constants", "x: f32[3]", before, after)


def test_large_weights_fold_without_growing():
    result = check_rewrite(
        "fold-constants", "x: f32[n,400]", "y = MatMul(x, Neg(Transpose(w, [1, 0])))", ops="MatMul", w=WEIGHTS
    )
    assert result.ByteSize() < 1.01 * WEIGHTS.nbytes


def test_a_repeated_value_is_stored_once():
    result = check_rewrite("fold-constants", "x: f32[]", "y = Mul(x, Fill([200, 200], 2.0))", ops="Mul")
    assert result.ByteSize() < 500


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("y = Mul(x, Fill([2000, 2000], 2.0))", id="huge in memory"),
        pytest.param("y = Mul(x, Tile(f32([1, 2, 3]), [30000]))", id="grows the file"),
        pytest.param("c = Const(w); y = Mul(x, Neg(c)); y2 = Mul(x, c)", id="copies shared weights"),
        pytest.param("y = Mul(x, Cast(f16(w), DstT=f32))", id="widens stored weights"),
    ],
)
def test_folding_that_costs_too_much_is_left(text):
    check_unchanged("fold-constants", "x: f32[]", text, w=WEIGHTS)


@pytest.mark.parametrize(
    "text", ["y = Div(i32(1), 0)", "y = GatherV2([1, 2], 5, 0)", "y = RandomUniform([2], dtype=f32)"]
)
def test_what_fails_or_is_random_is_not_folded(text):
    original = graph("", text)
    assert op_types(optimized(original, [], ["y"])[0]) == op_types(original)


def test_a_fed_constant_is_not_constant():
    result, counts = optimized(graph("", "c = Const(2.0); y = Neg(c)"), ["c"], ["y"])
    assert op_types(result) == ["Neg"]
    assert not counts


def test_an_empty_result_is_a_constant_but_a_reduction_of_nothing_is_not():
    check_rewrite("fold-empty-results", "x: f32[0,3]", "y = Sin(x)", ops="")
    check_unchanged("fold-empty-results", "x: f32[0,3]", "y = Max(x, [0])")


def test_a_constant_need_not_wait_for_what_its_consumer_waits_for():
    before = "a = Assert(p, p); y = Mul(Sin(x, after=[a]), Const(2.0, after=[a]))"
    check_rewrite(
        "release-constants", "x: f32[n]; p: bool[]", before, "a = Assert(p, p); y = Mul(Sin(x, after=[a]), 2.0)"
    )
    check_unchanged("release-constants", "x: f32[n]; p: bool[]", "a = Assert(p, p); y = Mul(x, Const(2.0, after=[a]))")
