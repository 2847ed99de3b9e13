"""Identities, NoOps, control edges and asserts."""

import numpy as np
import pytest

from support import oracle
from support.graphs import graph
from support.rewrites import check_answers, check_rewrite, check_unchanged, op_types, optimized

INPUTS = "x: f32[n]; p: bool[]"
FEEDS = [{"x": np.float32([1, 2]), "p": p} for p in (True, False)]


@pytest.mark.parametrize(
    "inner",
    [
        "Identity(x)",
        "StopGradient(x)",
        "PreventGradient(x)",
        "AddN(x)",
        "IdentityN(p, x)[1]",
        "PlaceholderWithDefault(x, shape=None)",
    ],
)
def test_identities_are_bypassed(inner):
    check_rewrite("bypass-identities", INPUTS, f"y = Sin({inner})", "y = Sin(x)")


def test_a_bypassed_identity_hands_on_its_control_edge():
    before = "a = Assert(p, p); y = Sin(Identity(x, after=[a]))"
    check_rewrite("bypass-identities", INPUTS, before, "a = Assert(p, p); y = Sin(x, after=[a])", feeds=FEEDS)


def test_an_identity_that_anchors_a_branch_stays():
    text = "f, t = Switch(x, p); pivot = Identity(t); y, i = Merge(f, Const([7.0], after=[pivot]))"
    assert "Identity" in op_types(check_unchanged("bypass-identities", INPUTS, text, feeds=FEEDS))


def test_a_control_edge_never_moves_onto_a_merge():
    text = "f, t = Switch(p, p); no = Identity(f); yes = Identity(t)"
    text += "; y, i = Merge(Identity(x, after=[no]), Identity(Neg(x), after=[yes]))"
    result = check_answers(INPUTS, text, feeds=FEEDS)
    assert not [name for node in result.node if node.op == "Merge" for name in node.input if name.startswith("^")]


def test_the_read_of_a_reference_variable_stays():
    text = "v = VariableV2(shape=[], dtype=f32); w = Assign(v, 1.0); y = Sin(Identity(v, after=[w]))"
    check_unchanged("bypass-identities", "", text)


def test_shape_checks_go_only_when_proved():
    check_rewrite("drop-proven-shape-checks", "x: f32[n,3]", "y = Sin(EnsureShape(x, shape=[None, 3]))", "y = Sin(x)")
    check_unchanged("drop-proven-shape-checks", "x: f32[n,3]", "y = Sin(EnsureShape(x, shape=[3, 3]))")
    check_unchanged("drop-proven-shape-checks", "x: f32", "y = Sin(EnsureShape(x, shape=[None, None]))")


@pytest.mark.parametrize("between", ["NoOp(after=[a])", "Cos(x, after=[a])", "NoOp(after=[NoOp(after=[a])])"])
def test_nodes_that_are_only_waited_for_dissolve(between):
    before = f"a = Assert(p, p); y = Sin(x, after=[{between}])"
    check_rewrite("dissolve-control-nodes", INPUTS, before, "a = Assert(p, p); y = Sin(x, after=[a])", feeds=FEEDS)


def test_a_no_op_between_many_effects_and_many_users_stays():
    asserts = ", ".join(f"Assert(p, {index})" for index in range(10))
    users = "; ".join(f"y{index} = Mul(x, {index + 2}.0, after=[wait])" for index in range(10))
    check_unchanged("dissolve-control-nodes", INPUTS, f"wait = NoOp(after=[{asserts}]); {users}", feeds=FEEDS)


def test_implied_and_idle_control_edges_go():
    before = "a = Assert(p, p); s = Sin(x, after=[a]); y = Cos(s, after=[a, s, x])"
    check_rewrite("drop-implied-controls", INPUTS, before, "a = Assert(p, p); y = Cos(Sin(x, after=[a]))", feeds=FEEDS)


def test_a_path_through_a_merge_implies_nothing():
    text = "a = Assert(p, p); f, t = Switch(x, p); m, i = Merge(f, Sin(t, after=[a])); y = Cos(m, after=[a])"
    check_unchanged("drop-implied-controls", INPUTS, text, feeds=FEEDS)


def test_only_an_assert_that_is_proved_goes():
    check_rewrite(
        "drop-proven-asserts", INPUTS, "y = Sin(x, after=[Assert(GreaterEqual(Size(x), 0), x)])", "y = Sin(x)"
    )
    check_unchanged("drop-proven-asserts", INPUTS, "y = Sin(x, after=[Assert(Greater(Size(x), 0), x)])")


def test_asserts_are_stripped_only_on_request():
    original = graph(INPUTS, "y = Sin(CheckNumerics(x, message='bad'), after=[Assert(p, p)])")
    assert op_types(optimized(original, ["x", "p"], ["y"])[0]) == ["Assert", "CheckNumerics", "Sin"]
    stripped, _ = optimized(original, ["x", "p"], ["y"], enable=["strip-asserts"])
    assert op_types(stripped) == ["Sin"]
    oracle.assert_same(np.sin(FEEDS[1]["x"]), oracle.run(stripped, ["y"], FEEDS[1])[0][0])
