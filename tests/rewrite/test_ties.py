"""No changed rounding reaches an op that can see an exact tie."""

import itertools

import numpy as np
import pytest

import tftrim
from support import oracle
from support.graphs import function, graph
from support.scopes import analyzed

RATINGS = np.array(list(itertools.product(range(1, 6), repeat=3)) * 2, np.float32).reshape(-1, 6)
RATINGS = np.concatenate([RATINGS, RATINGS[::-1], np.roll(RATINGS, 1, 0)], 1)[:, :14]
RATINGS = np.concatenate([RATINGS, *(np.full((1, 14), value, np.float32) for value in range(1, 256))])
MEAN = "m = RealDiv(MatMul(x, ones), 14.0)"
ONES = np.ones((14, 1), np.float32)
TRAINED = np.random.default_rng(0).normal(size=(1, 80)).astype(np.float32)
FLOOR = function("floor", "v: f32", "r = Floor(v)", "r")
MEAN_OF = function("mean_of", "v: f32", "r = RealDiv(MatMul(v, ones), 14.0)", "r", ones=ONES)
BRANCH = "StatelessIf(Greater(Size(x), 0), {0}, then_branch=fn('{1}'), else_branch=fn('{1}'), Tout=[f32])"


def optimized(text, math="safe"):
    model = graph("x: f32[n,14]", text, ones=ONES, trained=TRAINED, functions=[FLOOR, MEAN_OF])
    return model, tftrim.optimize(model, outputs="y", math=math)


@pytest.mark.parametrize("math", ["safe", "fast"])
@pytest.mark.parametrize(
    "text",
    [
        f"{MEAN}; y = Greater(m, 3.0)",
        f"{MEAN}; y = Bucketize(m, boundaries=[1.0, 2.0, 3.0, 7.0, 100.0])",
        f"{MEAN}; y = Ceil(m)",
        f"{MEAN}; y = Cast(ReverseV2(Tile(Slice(m, [1,0], [-1,1]), [2,1]), [0]), DstT=u8)",
        f"{MEAN}; y = Floor({'Transpose(Abs(' * 20}m{'), [1,0])' * 20})",
        f"{MEAN}; y = GreaterEqual(Sigmoid(Mul(Sub(m, 3.0), 64.0)), 0.5)",
        f"{MEAN}; y = Floor(MatMul(m, [[1.0, 2.0]]))",
        f"{MEAN}; y = {BRANCH.format('m', 'floor')}",
        f"y = Floor({BRANCH.format('x', 'mean_of')})",
    ],
)
def test_a_tie_keeps_its_side(text, math):
    model, result = optimized(text, math)
    assert "fold-scales" not in result.summary["rules"]
    oracle.assert_same_answers(model, result.to_bytes(), ["y"], [{"x": RATINGS}], exact=True)


@pytest.mark.parametrize(
    "text",
    [
        f"{MEAN}; y = Tanh(m)",
        f"{MEAN}; y = ArgMax(m, 0)",
        f"{MEAN}; y = Greater(MatMul(Tanh(m), trained), 0.5)",
        f"y = Tanh({BRANCH.format('x', 'mean_of')})",
    ],
)
def test_elsewhere_the_scale_is_folded(text):
    assert "fold-scales" in optimized(text)[1].summary["rules"]


@pytest.mark.parametrize("size", [2**13, 2**15, 2**21, 2**29])
def test_a_constant_that_numpy_may_round_otherwise_is_not_folded_ahead_of_a_step(size):
    model = graph("x: f32[n]", f"y = Mul(x, Ceil(RealDiv(Log({size}.0), Log(2.0))))")
    oracle.assert_same_answers(model, tftrim.optimize(model).to_bytes(), ["y"], [{"x": [1.0]}], exact=True)


@pytest.mark.parametrize(("math", "folds"), [("exact", False), ("safe", True)])
def test_exact_math_folds_only_what_has_one_answer(math, folds):
    model = graph("x: f32[n]", "y = Mul(Mul(x, Exp(0.3)), Sum([1.0, 2.0], 0))")
    ops = tftrim.optimize(model, math=math).summary["after"]["by_type"]
    assert ("Exp" not in ops, "Sum" not in ops) == (folds, True)


@pytest.mark.parametrize("size", [1, 19])
@pytest.mark.parametrize("extremum", ["Relu(low)", "Maximum(low, high)", "Minimum(high, low)", "Max(both, 0)"])
def test_the_sign_of_a_zero_that_an_extremum_takes_is_left_to_tensorflow(extremum, size):
    both = np.stack([np.full(size, zero, np.float32) for zero in (-0.0, 0.0)])
    model = graph("x: f32[n]", f"y = RealDiv(x, {extremum})", both=both, low=both[0], high=both[1])
    result = tftrim.optimize(model, math="exact")
    assert extremum.partition("(")[0] in result.summary["after"]["by_type"]
    oracle.assert_same_answers(model, result.to_bytes(), ["y"], [{"x": [1.0]}], exact=True)


@pytest.mark.parametrize(
    ("updates", "goes_on", "tied"),
    [
        ("c = Floor(a); d = Neg(b)", "Less(i, 3)", "a"),
        ("c = Floor(a); d = Neg(a)", "Less(i, 3)", "a"),
        ("c = AddV2(Floor(a), b); d = Neg(b)", "Less(i, 3)", "ab"),
        ("c = Neg(a); d = Neg(b)", "Less(Sum(b, [0, 1]), 3.0)", "b"),
        ("c = Floor(MatMul(a, w)); d = Neg(b)", "Less(i, 3)", ""),
    ],
)
def test_a_loop_sees_ties_only_in_what_reaches_a_step_in_some_turn(updates, goes_on, tied):
    variables = "i: i32; a: f32; b: f32; w: f32"
    functions = [
        function("body", variables, f"{updates}; j = AddV2(i, 1)", "j, c, d, w"),
        function("test", variables, f"more = {goes_on}", "more"),
    ]
    text = (
        "a = Neg(x); b = Exp(x); loop = StatelessWhile(0, a, b, w, cond=fn('test'), body=fn('body')); y = Neg(loop[1])"
    )
    weights = np.random.default_rng(0).normal(size=(14, 14)).astype(np.float32)
    scope = analyzed(graph("x: f32[n,14]", text, functions=functions, w=weights), ["x"], ["y"])
    assert "".join(name for name in "ab" if scope.graph.by_name()[name].output in scope.ties) == tied
