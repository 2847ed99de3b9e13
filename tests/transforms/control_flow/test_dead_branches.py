"""Switch and Merge with constant predicates."""

import numpy as np
import pytest

from support import oracle
from support.graphs import graph
from support.rewrites import check_rewrite, check_unchanged, op_types, optimized

STEP = "remove-dead-branches"
FEEDS = [{"x": np.float32([1, 2]), "p": p} for p in (True, False)]


@pytest.mark.parametrize(("taken", "after"), [(True, "y = Cos(x)"), (False, "y = Sin(x)")])
def test_the_dead_arm_goes(taken, after):
    check_rewrite(STEP, "x: f32[n]", f"f, t = Switch(x, {taken}); y, i = Merge(Sin(f), Cos(t))", after)


def test_the_dead_arm_is_never_evaluated():
    text = "f, t = Switch(i32(0), False); y, i = Merge(Sub(x, f), Div(1, t))"
    check_rewrite(STEP, "x: i32[]", text, "y = Sub(x, 0)")


def test_a_shape_can_decide_the_branch():
    check_rewrite(
        STEP, "x: f32[n,2]", "f, t = Switch(x, Equal(Rank(x), 2)); y, i = Merge(Sin(f), Cos(t))", "y = Cos(x)"
    )


def test_value_index_keeps_its_numbering():
    text = "a, b = Switch(x, True); c, d = Switch(x, p); m, i = Merge(a, Sin(c), Cos(d)); y = Neg(i); y2 = Neg(b)"
    check_rewrite(STEP, "x: f32[n]; p: bool[]", text, feeds=FEEDS)
    check_rewrite(STEP, "x: f32[n]", "f, t = Switch(x, True); m, i = Merge(f, t); y = Neg(i)", "y = Const(-1)")


def test_a_constant_predicate_inside_a_live_branch_keeps_that_branch():
    text = """
        no, yes = Switch(p, p)
        f, t = Switch(x, Const(True, after=[Identity(yes)]))
        inner, i = Merge(Sin(f), Cos(t))
        y, j = Merge(inner, Neg(x, after=[Identity(no)]))
    """
    assert "Sin" not in op_types(check_rewrite(STEP, "x: f32[n]; p: bool[]", text, feeds=FEEDS))


def test_a_fed_predicate_decides_nothing():
    check_unchanged(STEP, "x: f32[n]; p: bool[]", "f, t = Switch(x, p); y, i = Merge(Sin(f), Cos(t))", feeds=FEEDS)


def test_a_dead_output_is_left_to_fail():
    original = graph("x: f32[n]", "f, t = Switch(x, True); y = Sin(f)")
    assert op_types(optimized(original, ["x"], ["y"])[0]) == ["Sin", "Switch"]


COUNTED = """
total = VariableV2(shape=[], dtype=f32, shared_name='total'); start = Assign(total, 0.0)
counted = AssignAdd(total, x)
f, t = Switch(x, False)
y, i = Merge(Sin(f), Cos(t, after=[counted]))
y_total = Identity(total)
"""


@pytest.mark.parametrize("more", ["", "y_counted = Identity(counted)"])
def test_a_write_that_only_the_dead_arm_waits_for_still_runs(more):
    original = graph("x: f32[]", COUNTED + more)
    result, _ = optimized(original, ["x"], ["start", *(node.name for node in original.node if node.name[0] == "y")])
    for model in (original, result):
        with oracle.session(model) as session:
            session.run("start:0")
            session.run("y:0", {"x:0": 3})
            assert session.run("y_total:0") == 3


def test_a_write_that_the_live_arm_waits_for_too_is_no_obstacle():
    text = "f, t = Switch(Identity(x, after=[Assert(Less(x, 9.0), x)]), False); y, i = Merge(Sin(f), Cos(t))"
    check_rewrite(STEP, "x: f32[]", text, ops="Assert Less Sin")
