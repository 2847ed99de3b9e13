"""The passes over If, Case, calls that stay, and the function library."""

import numpy as np
import pytest

from support import oracle
from support.graphs import function, graph
from support.rewrites import check_answers, check_rewrite, check_unchanged, op_types, optimized

INPUTS = "x: f32[n]; z: f32[n]; p: bool[]; k: i32[]"
PAIR = "a: f32; b: f32"
FUNCTIONS = [
    function("grow", PAIR, "r = Exp(a); s = Tanh(b)", "r s"),
    function("grow_too", "c: f32; d: f32", "t = Tanh(d); u = Exp(c)", "u t"),
    function("grow_swapped", PAIR, "r = Exp(b); s = Tanh(a)", "r s"),
    function("flip", PAIR, "r = Neg(a); s = Sigmoid(b)", "r s"),
    function("keep_second", PAIR, "r = Exp(a)", "r b"),
    function("keep_second_too", PAIR, "r = Neg(a); s = Identity(b)", "r s"),
    function("keep_first", PAIR, "r = Neg(b)", "r a"),
    function("twice", PAIR, "r = Mul(a, b)", "r r"),
    function("twice_too", PAIR, "r = Sub(a, b)", "r r"),
    function("noise", PAIR, "r = RandomUniform(Shape(a), dtype=f32, seed=1); s = Neg(b)", "r s"),
    function("noise_too", PAIR, "r = RandomUniform(Shape(a), dtype=f32, seed=1); s = Neg(b)", "r s"),
]


def branch(then, otherwise, arguments="x, z", selector="p", name="out"):
    attrs = f"then_branch=fn('{then}'), else_branch=fn('{otherwise}'), Tout=[f32, f32], output_shapes=[[None], [None]]"
    lowers = selector in ("p", "True")  # a Switch takes nothing but a boolean scalar
    return f"{name} = If({selector}, {arguments}, {attrs}, _lower_using_switch_merge={lowers})\n"


def case(selector):
    return f"out = Case({selector}, x, z, branches=[fn('grow'), fn('flip')], Tout=[f32, f32])\n"


BOTH = "y = Sub(out[0], out[1])"


def feeds():
    values = {"x": np.float32([1, -2]), "z": np.float32([0.5, 3])}
    return [values | {"p": p, "k": k} for p, k in ((True, 0), (False, 1), (True, 7))]


def fires(step, text, functions=FUNCTIONS, **options):
    return check_rewrite(step, INPUTS, text, also=None, functions=functions, feeds=feeds(), **options)


def stays(step, text, functions=FUNCTIONS, **options):
    return check_unchanged(step, INPUTS, text, also=None, functions=functions, feeds=feeds(), **options)


def signature(graph_def):
    (node,) = [node for node in graph_def.node if "Tin" in node.attr]
    return len(node.attr["Tin"].list.type), len(node.attr["Tout"].list.type)


@pytest.mark.parametrize(
    ("text", "ops"),
    [
        (branch("grow", "flip", selector="True"), "Exp Tanh Sub"),
        (branch("grow", "flip", selector="0"), "Neg Sigmoid Sub"),
        (branch("grow", "grow"), "Exp Tanh Sub"),
        (branch("grow", "grow_too"), "Exp Tanh Sub"),
        (case(0), "Exp Tanh Sub"),
        (case(-1), "Neg Sigmoid Sub"),
        (case(9), "Neg Sigmoid Sub"),
    ],
)
def test_the_only_branch_is_inlined(text, ops):
    fires("take-known-branches", text + BOTH, ops=ops)


@pytest.mark.parametrize(
    "text",
    [
        branch("grow", "flip"),
        branch("grow", "grow_swapped"),
        branch("noise", "noise_too"),
        branch("grow", "flip", selector="[False]"),
        case("k"),
    ],
)
def test_a_choice_stays(text):
    stays("take-known-branches", text + BOTH)


GUARD = [
    function("fine", "ok: bool; shown: f32", "r = Identity(ok, after=[NoOp()])", "r"),
    function(
        "fail",
        "ok: bool; shown: f32",
        "check = Assert(ok, shown); r = Identity(ok, after=[check])",
        "r",
        runs=["check"],
    ),
]


def guarded(condition):
    attrs = "then_branch=fn('fine'), else_branch=fn('fail'), Tout=[bool]"
    return f"ok = {condition}; y = Neg(x, after=[Identity(If(p, ok, x, {attrs}))])"


def test_a_branch_that_only_holds_a_true_assert_goes():
    fires("drop-proven-asserts", guarded("GreaterEqual(Size(x), 0)"), GUARD, ops="Neg")


def test_a_branch_that_holds_an_open_assert_stays():
    assert "Assert" in op_types(stays("take-known-branches", guarded("Greater(Size(x), 1)"), GUARD))


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        (branch("grow", "flip") + "y = Abs(out[1])", (1, 1)),
        (branch("grow", "flip") + "y = Abs(out[0])", (1, 1)),
        (branch("grow", "grow_swapped") + "y = Abs(out[1])", (2, 1)),
        (branch("grow", "flip", "x, x") + BOTH, (1, 2)),
        (branch("twice", "twice_too") + "y = Maximum(out[0], Neg(out[1]))", (2, 1)),
        (case("k") + "y = Abs(out[1])", (1, 1)),
        ("out = PartitionedCall(x, z, f=fn('grow'), Tout=[f32, f32], _noinline=True); y = Abs(out[1])", (1, 1)),
    ],
)
def test_signatures_shrink(text, counts):
    assert signature(fires("trim-signatures", text)) == counts


def test_a_signature_that_is_all_used_stays():
    stays("trim-signatures", branch("twice", "flip") + BOTH)


def test_a_function_that_a_converter_knows_keeps_its_signature():
    marked = function("marked", PAIR, "r = Exp(a); s = Tanh(b)", "r s")
    marked.attr["_implements"].s = b"something"
    stays("trim-signatures", "out = PartitionedCall(x, z, f=fn('marked'), Tout=[f32, f32]); y = Abs(out[1])", [marked])


def test_each_caller_of_a_shared_function_gets_its_own():
    text = branch("grow", "flip") + branch("grow", "flip", "z, x", name="other") + "y = Sub(out[0], other[1])"
    assert op_types(fires("trim-signatures", text)).count("Exp") == 1


def test_a_shared_function_with_weights_is_not_copied():
    weights = np.linspace(0, 1, 40_000, dtype="float32").reshape(-1, 2)
    heavy = function(
        "heavy",
        PAIR,
        "r = Sum(Mul(w, a), 0); s = Sum(Mul(w, b), 0)".replace("r =", "w = Const(weights); r ="),
        "r s",
        weights=weights,
    )
    call = "PartitionedCall(x, z, f=fn('heavy'), Tout=[f32, f32], _noinline=True)"
    result = stays("trim-signatures", f"y = Sub({call}[0], {call.replace('x, z', 'z, Neg(x)')}[1])", [heavy])
    assert result.ByteSize() < 1.2 * weights.nbytes


def test_a_dropped_argument_still_orders_the_branch():
    text = f"""v = VarHandleOp(shape=[], dtype=f32, shared_name='v'); late = Neg(z, after=[AssignVariableOp(v, 4.0)])
    {branch("grow", "flip", "x, late")}y = ReadVariableOp(v, dtype=f32, after=[Abs(out[0])]); y_out = Abs(out[0])"""
    assert "AssignVariableOp" in op_types(
        fires("trim-signatures", text.replace(", _lower_using_switch_merge=True", ""))
    )


def test_constant_arguments_move_into_the_branches():
    result = fires("inline-constant-arguments", branch("twice", "flip", "x, [2.0]") + BOTH)
    assert signature(result) == (1, 2)


def test_an_argument_that_both_branches_return_goes_around():
    result = fires("forward-unchanged-arguments", branch("keep_second", "keep_second_too") + BOTH)
    assert signature(result) == (1, 1)


def test_different_returned_arguments_stay():
    stays("forward-unchanged-arguments", branch("keep_second", "keep_first") + BOTH)


def two_calls(first, second):
    attrs = "Tout=[f32, f32], _noinline=True"
    return f"""out = PartitionedCall(x, z, f=fn('{first}'), {attrs})
    other = PartitionedCall(out[0], out[1], f=fn('{second}'), {attrs}); y = Sub(other[0], other[1])"""


def test_equal_functions_merge():
    assert len(fires("merge-equal-functions", two_calls("grow", "grow_too")).library.function) == 1


def test_functions_that_merged_callees_make_equal_merge_too():
    def call(name):
        return f"PartitionedCall(x, f=fn('{name}'), Tout=[f32], _noinline=True)"

    leaves = [function(name, "x: f32", "r = Exp(x)", "r") for name in ("leaf", "twin")]
    callers = [
        function(f"via_{name}", "x: f32", f"r = Atan2({call('leaf')}, {call(name)})", "r") for name in ("leaf", "twin")
    ]
    text = f"y = Atan2({call('via_leaf')}, {call('via_twin')})"
    result = check_rewrite("merge-equal-functions", "x: f32[n]", text, also=None, functions=[*leaves, *callers])
    assert len(result.library.function) == 2


def test_a_call_that_comes_to_give_only_a_constant_folds():
    functions = [function("nothing", "a: f32", "r = Sub(Size(a), Size(Neg(a)))", "r")]
    call = "PartitionedCall(x, f=fn('nothing'), Tout=[i32], _noinline=True)"
    functions += [function("bare", "", "r = Const(3)", "r")]
    text = f"y = PartitionedCall(f=fn('bare'), Tout=[i32], _noinline=True); y2 = {call}"
    check_rewrite("fold-constants", "x: f32[n]", text, ops="", also=None, functions=functions)


def test_calls_that_merged_functions_make_equal_merge_too():
    first, second = (
        f"PartitionedCall(x, z, f=fn('{f}'), Tout=[f32, f32], _noinline=True)" for f in ("grow", "grow_too")
    )
    result = fires("merge-equal-functions", f"a = {first}; b = {second}; y = Atan2(Sub(a[0], a[1]), Sub(b[0], b[1]))")
    assert op_types(result).count("PartitionedCall") == 1


@pytest.mark.parametrize("names", [("grow", "grow_swapped"), ("noise", "noise_too")])
def test_different_or_random_functions_stay_apart(names):
    stays("merge-equal-functions", two_calls(*names))


def test_functions_with_different_constants_stay_apart():
    scaling = [
        function(name, PAIR, f"r = Mul(a, {k}); s = Neg(b)", "r s") for name, k in (("two", 2.0), ("three", 3.0))
    ]
    stays("merge-equal-functions", two_calls("two", "three"), [*FUNCTIONS, *scaling])


def test_a_branch_with_an_effect_that_nothing_waits_for_stays_a_branch():
    write = "v = VarHandleOp(shape=[], dtype=f32, shared_name='v'); w = AssignVariableOp(v, 4.0)"
    stray = function("stray", PAIR, f"{write}; r = Neg(a); s = Neg(b)", "r s")
    stays("take-known-branches", branch("stray", "flip", selector="True") + BOTH, [*FUNCTIONS, stray])


def test_a_declared_effect_makes_a_call_only_where_a_node_waits_for_the_branch():
    checked = function(
        "checked", PAIR, "w = Assert(Less(Sum(a, 0), 9.0), a); r = Neg(a); s = Neg(b)", "r s", runs=["w"]
    )
    text, functions = branch("checked", "flip", selector="True"), [*FUNCTIONS, checked]
    stays("take-known-branches", text + BOTH, functions)
    fires("take-known-branches", text + "y = Sub(out[0], out[1], after=[out[0]])", functions)


# No result waits for this Assert, which always fails: only a node that waits for the branch itself runs it.
REFUSING = [
    function("refuse", PAIR, "w = Assert(Less(Size(a), 0), a); r = Neg(a); s = Sum(b, 0)", "r s", runs=["w"]),
    function("total", PAIR, "r = Exp(a); s = Max(b, 0)", "r s"),
]


def refusing(selector, name="out"):
    attrs = "then_branch=fn('refuse'), else_branch=fn('total'), Tout=[f32, f32], _lower_using_switch_merge=True"
    return f"{name} = If({selector}, x, z, {attrs})\n"


@pytest.mark.parametrize("selector", ["p", "True"])
@pytest.mark.parametrize(
    "use",
    [
        "y = Identity(out[0])",
        "y = Size(out[1])",
        "y = Mul(x, Cast(Rank(out[1]), DstT=f32))",
        "y = Exp(x, after=[Identity(out[0])])",
        "y = GatherV2(Pack(x, out[0], axis=0), 0, 0)",
    ],
)
def test_a_use_of_a_branchs_result_does_not_start_its_other_effects(selector, use):
    check_answers(INPUTS, refusing(selector) + use, functions=REFUSING, feeds=feeds())


@pytest.mark.parametrize("selector", ["p", "True"])
@pytest.mark.parametrize(
    ("name", "use"),
    [("out", "y = Exp(out[0], after=[out[0]])"), ("out", "y = Size(out[1], after=[out[0]])"), ("y", "")],
)
def test_waiting_for_a_branch_still_runs_its_declared_effects(selector, name, use):
    original = graph(INPUTS, refusing(selector, name) + use, functions=REFUSING)
    result, _ = optimized(original, ["x", "z", "p", "k"], ["y"])
    for model in (original, result):
        with pytest.raises(oracle.tf.errors.InvalidArgumentError, match="assertion failed"):
            oracle.run(model, ["y"], feeds()[0] | {"p": True})


def test_an_effect_of_a_nested_branch_is_not_started_either():
    inner = refusing("Const(True)").replace("x, z", "a, b") + "r = Neg(out[0]); s = Neg(b)"
    outer = function("outer", PAIR, inner, "r s", functions=REFUSING)
    check_answers(INPUTS, branch("outer", "outer", name="y"), functions=[*REFUSING, outer], feeds=feeds())


def test_nor_is_that_of_a_branch_in_a_called_function():
    inner = refusing("Const(True)").replace("x, z", "a, b") + "r = Neg(out[0])"
    outer = function("outer", PAIR, inner, "r", functions=REFUSING)
    original = graph(INPUTS, "y = PartitionedCall(x, z, f=fn('outer'), Tout=[f32])", functions=[*REFUSING, outer])
    for model in (original, optimized(original, ["x", "z"], ["y"])[0]):
        with oracle.session(model, served=True) as session:
            assert session.run("y:0", {"x:0": [1.0], "z:0": [2.0]}).tolist() == [1.0]
