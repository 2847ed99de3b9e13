"""The rules for Switch and Merge. Those for loops and for If are tested with their passes."""

import pytest

from support.rewrites import check_rewrite, check_unchanged, op_types

INPUTS = "x: f32[n]; p: bool[]"
FEEDS = [{"x": [1.0, -2.0], "p": p} for p in (False, True)]
ARMS = "f, t = Switch(x, p)\n"
PIVOTS = "no, yes = Switch(p, p); if_no = Identity(no); if_yes = Identity(yes)\n"


@pytest.mark.parametrize(
    ("text", "switches"),
    [
        (f"{ARMS}y = Merge(Mul(f, Switch(2.0, p)[0]), Sub(t, Switch(3.0, p)[1]))", 1),
        (f"{ARMS}{PIVOTS}y = Merge(Neg(f), Switch([3.0], p)[1]); y_too = Merge(f, Neg(x, after=[if_yes]))", 2),
        (f"{ARMS}{PIVOTS}y = Merge(SelectV2(no, Neg(f), f), SelectV2(yes, Exp(t), t))", 1),
    ],
)
def test_constants_need_no_switch(text, switches):
    result = check_rewrite("bypass-needless-switches", INPUTS, text, feeds=FEEDS)
    assert op_types(result).count("Switch") <= switches


@pytest.mark.parametrize(
    "text",
    [
        f"{ARMS}y = Merge(Mul(f, Switch(Exp(x), p)[0]), t)",
        f"{ARMS}y = Merge(f, Switch([3.0], p)[1])",
    ],
)
def test_a_switch_that_carries_data_or_deadness_stays(text):
    check_unchanged("bypass-needless-switches", INPUTS, text, feeds=FEEDS)


def test_a_branch_around_nothing_goes():
    check_rewrite("bypass-empty-branches", INPUTS, f"{ARMS}y = Neg(Merge(Identity(t), f))", "y = Neg(x)", feeds=FEEDS)


@pytest.mark.parametrize(
    "text",
    [
        f"{ARMS}y = Merge(f, Neg(t))",
        f"{ARMS}y = Merge(f, Switch(Neg(x), p)[1])",
        f"{ARMS}m, which = Merge(f, t); y = Neg(which)",
        # The inner Merge is dead when its predicate is.
        "f, t = Switch(x, Greater(Size(Switch(x, p)[1]), 1)); y = Merge(Merge(f, t), Neg(Switch(x, p)[0]))",
    ],
)
def test_a_branch_that_tells_something_stays(text):
    check_unchanged("bypass-empty-branches", INPUTS, text, feeds=FEEDS)
