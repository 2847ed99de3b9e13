"""Reshape targets and shared sizes."""

import pytest

from support.graphs import function, graph
from support.rewrites import check_answers, check_rewrite, check_unchanged, op_types, optimized


def dim(tensor, axis):
    return f"StridedSlice(Shape({tensor}), [{axis}], [{axis + 1}], [1], shrink_axis_mask=1)"


def test_a_target_with_one_unknown_size_becomes_constant():
    check_rewrite(
        "fix-reshape-targets", "x: f32[n,2,3]", f"y = Reshape(x, Pack({dim('x', 0)}, 6))", "y = Reshape(x, [-1, 6])"
    )


@pytest.mark.parametrize(
    ("inputs", "target"),
    [
        pytest.param("x: f32[n,m,2]", f"{dim('x', 1)}, {dim('x', 0)}, 2", id="two unknown sizes"),
        pytest.param("x: f32[n,0]", f"0, {dim('x', 0)}", id="beside a zero"),
    ],
)
def test_other_targets_stay(inputs, target):
    check_unchanged("fix-reshape-targets", inputs, f"y = Reshape(x, Pack({target}))")


def test_tensors_of_one_shape_share_it():
    check_rewrite("share-sizes", "x: f32[n,m]", "y = Sub(Shape(x), Neg(Shape(Sin(x))))", ops="Shape Neg Sub")


def test_different_inputs_share_nothing():
    check_unchanged("share-sizes", "x: f32[n]; z: f32[m]", "y = Sub(Shape(x), Shape(z))")


def test_a_size_is_not_taken_from_a_branch():
    text = "f, t = Switch(x, p); y1, i = Merge(Neg(Shape(f)), Shape(t)); y2 = Shape(Sin(x))"
    feeds = [{"x": [1.0, 2.0], "p": p} for p in (True, False)]
    result = check_answers("x: f32[n]; p: bool[]", text, feeds=feeds)
    assert [list(node.input) for node in result.node if node.name == "y2"] == [["x"]]


def test_a_size_does_not_make_an_output_need_another_input():
    text = "s = AddN(x, z); y1 = Pack(Size(x), Size(s)); y2 = Size(z)"
    result = check_answers("x: f32[n]; z: f32[n]", text)
    assert [list(node.input) for node in result.node if node.name == "y2"] == [["z"]]


@pytest.mark.parametrize(
    ("before", "ops"),
    [
        (f"y = Pack({dim('x', 0)}, {dim('x', 1)})", ["Shape"]),
        ("y = Prod(Shape(x), [0])", ["Size"]),
        ("y = Shape(Sin(Cos(x)))", ["Shape"]),
        ("y = ConcatV2(GatherV2(Shape(x), [0, 1], 0), [5], 0)", ["ConcatV2", "Shape"]),
    ],
)
def test_size_arithmetic_is_shortened(before, ops):
    assert op_types(check_rewrite("shorten-size-arithmetic", "x: f32[n,m]", before)) == ops


def test_the_shortest_form_stays():
    check_unchanged("shorten-size-arithmetic", "x: f32[n,m]", f"y = {dim('x', 1)}")


def test_results_that_are_ports_of_one_node_count_on_each_other():
    """As a second run does, which finds them joined by an IdentityN."""
    pair = function("pair", "a: f32; b: f32", "r = MatMul(a, b); s = Tile(b, Shape(b))", "r, s")
    text = "y, y2 = PartitionedCall(x, w, f=fn('pair'), Tout=[f32, f32]); init = NoOp()"
    original = graph("x: f32[n,2]; w: f32[j,3]", text, functions=[pair])
    result, _ = optimized(original, ["x", "w"], ["y:0", "y:1", "init"])
    assert "Shape" not in op_types(result)
