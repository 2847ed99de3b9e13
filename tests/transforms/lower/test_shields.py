"""Each graph is one that TensorFlow serves wrongly once tftrim has frozen and simplified it, but for its shield."""

import numpy as np
import pytest

from support import oracle, served
from support.graphs import function, graph
from support.loops import frame_loop, while_loop
from support.rewrites import check_answers, op_types, optimized
from support.variables import with_variables
from tftrim.rewrite import Math
from tftrim.targets.grappler import KEEP

RANDOM = np.random.default_rng(0)
SHAPES = {"w": (8, 8), "b": 8, "k": 8, "filters": (1, 1, 8, 8), "grouped": (1, 1, 4, 8)}
ARRAYS = {name: RANDOM.uniform(0.5, 1.5, shape).astype("float32") for name, shape in SHAPES.items()}
ROWS = RANDOM.normal(size=(4, 8)).astype("float32")
WITH_NAN, IMAGE = np.where(ROWS > 1, np.nan, ROWS), "Reshape(x, [1, 2, 2, 8])"
MULTIPLES = np.arange(32).reshape(4, 8) * 41
DENSE = "BiasAdd(MatMul(x, w), b)"


def convolution(x=IMAGE, filters="filters"):
    return f"Conv2D({x}, {filters}, strides=[1, 1, 1, 1], padding='SAME')"


def normalized(x, axes, epsilon, gamma):
    return f"""
        h = Identity({x}); m = Mean(h, {axes}, keep_dims=True)
        s = Mul(Rsqrt(AddV2(Mean(SquaredDifference(h, m), {axes}, keep_dims=True), {epsilon})), {gamma})
        y = AddV2(Mul(h, s), Sub({gamma}, Mul(m, s)))
    """


def case(name, text, x=ROWS, math="safe", **options):
    return pytest.param(text, x, Math.named(math), options, id=name)


BUCKET = function("bucket", "v: f32; c: f32", "r = Floor(RealDiv(v, c))", "r")
BUCKET.attr["_noinline"].b = True

CASES = [
    case("a quotient at a tie", "y = Floor(RealDiv(x, 41.0))", MULTIPLES),
    case("a tie under fast math", "y = Floor(RealDiv(x, 41.0))", MULTIPLES, math="fast"),
    case("a quotient, bit for bit", "y = RealDiv(x, 41.0)", math="exact"),
    case("a quotient by a huge number", "y = Mul(Abs(RealDiv(x, 2e38)), 4.0)", np.sign(ROWS) * 1e38),
    case(
        "a quotient in functions",
        "y = AddV2(PartitionedCall(x, 41.0, f=fn('bucket'), Tout=[f32]), "
        "PartitionedCall(x, 7.0, f=fn('bucket'), Tout=[f32]))",
        MULTIPLES,
        functions=[BUCKET],
    ),
    case("a guard after a difference", "y = Log(AddV2(Sub(1.0, x), 1e-9))", np.ones((4, 8))),
    case("a guard after a difference of two values", "y = Log(AddV2(Sub(x, Abs(x)), 1e-9))", np.ones((4, 8))),
    case(
        "a bias after a product of no terms",
        "h = GatherV2(x, Reshape(Where(Less(Sum(x, 1), -99.0)), [-1]), 0)\n"
        "y = BiasAdd(Reshape(MatMul(h, h, transpose_a=True), [2, 4, 8]), b)",
    ),
    case(
        "a size that is solved for an empty batch",
        "h = GatherV2(Sum(x, 1), Reshape(Where(Less(Sum(x, 1), -99.0)), [-1]), 0); n = Size(h)\n"
        "y = Sin(Reshape(Reshape(h, Pack(n, Size(Where(x)))), Pack(n, -1, 2)))",
    ),
    case("factors that overflow together", "y = Abs(Mul(Mul(x, 3e30), 3e30))", ROWS * 1e-30),
    case("a scale after filters", f"y = Abs(Mul({convolution()}, 0.3))", math="exact"),
    case("a scale before filters", f"y = Abs({convolution(f'Mul({IMAGE}, 0.3)')})", math="exact"),
    case("a logarithm near 1", "y = Abs(Log(AddV2(Abs(x), 1.0)))", math="exact"),
    case(
        "a negated comparison",
        "y = Cast(LogicalNot(Cast(Cast(Less(x, 1.0), DstT=i32), DstT=bool)), DstT=f32)",
        WITH_NAN,
    ),
    case(
        "a comparison that was negated three times",
        "y = Cast(LogicalNot(LogicalNot(Reshape(LogicalNot(Less(x, 1.0)), [-1]))), DstT=f32)",
        WITH_NAN,
    ),
    case(
        "a repeated operand in a branch",
        "p, q = Switch(x, Less(Sum(x, [0, 1]), 99.0)); r = Identity(q); y = Merge(Neg(p), AddV2(r, r))",
    ),
    case(
        "a batch norm far from 0",
        f"y = Abs(FusedBatchNormV3({IMAGE}, k, b, Mul(k, 1e6), b, is_training=False))",
        ROWS + ARRAYS["k"] * 1e6,
    ),
    case("groups and a bias", f"y = AddV2(Mul({convolution(filters='grouped')}, k), b)"),
    case("a layer norm", normalized("x", [1], 1e-6, "k"), ROWS / 100, math="exact"),
    case("an instance norm with one gamma", normalized(IMAGE, [1, 2], 1e-3, 2.0), math="exact"),
    case("Maximum after a layer", f"y = Maximum({DENSE}, 0.0)", WITH_NAN),
    case("Relu6 after a batch norm", "y = Relu6(AddV2(Mul(MatMul(x, w), k), b))", WITH_NAN),
    case("Relu after a residual sum", f"y = Relu(AddV2(AddV2(Mul({convolution()}, k), b), {IMAGE}))", WITH_NAN),
    case("a swish", "y = Abs(Mul(x, Sigmoid(Neg(Neg(x)))))", math="exact"),
    case("a steep leaky Relu", "y = Maximum(x, Mul(x, 2.0))"),
    case("nearly a hard swish", f"h = BiasAdd({convolution()}, b); y = Mul(Mul(h, 0.175), Relu6(AddV2(h, 3.0)))"),
    case("nearly a GELU", f"h = {DENSE}; y = Mul(Mul(AddV2(Erf(Mul(h, 0.7)), 1.0), 0.505), h)"),
]

SPLIT = "p, q = Split(0, x, num_split=2); "
MISREAD = [
    f"{SPLIT}y = Abs(Max(Tanh(q), 0))",
    f"{SPLIT}y = Sin(Pack(q, q))",
    f"{SPLIT}y = Maximum(p, Mul(q, 0.2))",
    f"p, q = Split(1, {IMAGE}, num_split=2)" + normalized("q", [1, 2], 1e-3, "k"),
    "p, q = Split(0, Reshape(x, [2, 1, 4, 4]), num_split=2); y = AddV2(Mul(BatchMatMulV2(p, p), 0.3), q)",
]
INPUTS = "x: f32[4,8]"


def is_right(graph_def, original, x, math):
    """As served under both settings, where Grappler knows the shapes."""
    feed, test = {"x:0": np.float32(x)}, oracle.has_same_bits if math is Math.EXACT else oracle.is_close
    [[expected]] = oracle.run(original, ["y"], feed)
    found = [served.answers(served.with_known_shapes(graph_def), ["y:0"], [feed], onednn=on)[0] for on in (False, True)]
    return [not isinstance(each, str) and test(expected, each[0]) for each in found]


def check_shield(original, source, x, math):
    skips = ["unfused-layers"], ["unfused-layers", "shields"]
    result, bare = (optimized(source, ["x"], ["y"], math, skip=skip)[0] for skip in skips)
    right, right_without = is_right(result, original, x, math), is_right(bare, original, x, math)
    assert sum(right) > sum(right_without)
    assert all(right) or right == is_right(source, original, x, math)
    assert op_types(optimized(result, ["x"], ["y"], math)[0]) == op_types(result)
    return result


@pytest.mark.parametrize(("text", "x", "math", "options"), CASES)
def test_freezing_sets_off_no_rewrite_that_changes_an_answer(text, x, math, options):
    original = graph(INPUTS, text, **options, **ARRAYS)
    check_shield(original, with_variables(original) or original, x, math)


@pytest.mark.parametrize("text", MISREAD)
def test_a_second_output_is_not_taken_for_the_first(text):
    original = graph(INPUTS, text, **ARRAYS)
    check_shield(original, original, ROWS, Math.SAFE)


@pytest.mark.parametrize(
    "use",
    [
        "Pack(m, m, m, axis=1)",
        "BroadcastTo(Max(Tanh(x), [1], keep_dims=True), [4, 8])",
        "Reshape(Min(Tanh(Reshape(x, [4, 1, 8])), [1]), [4, 1, 8])",
    ],
)
def test_an_extremum_does_not_leave_its_consumer_a_stale_shape(use):
    original = graph(INPUTS, f"m = Max(Erf(x), [1]); y = Sin({use})")
    skips = ["reductions", "reshapes", "joins", "broadcasts"]
    assert not all(is_right(original, original, ROWS, Math.SAFE))
    assert all(is_right(optimized(original, ["x"], ["y"], skip=skips)[0], original, ROWS, Math.SAFE))


def test_a_batch_norm_is_not_fused_into_a_kernel_that_does_not_exist():
    norm = f"FusedBatchNormV3({convolution()}, k, b, Abs(Sum(x, 0)), Abs(Max(x, 0)), is_training=False)"
    original = graph(INPUTS, f"y = Sin(Tanh({norm}))", **ARRAYS)
    check_shield(original, original, ROWS, Math.SAFE)


def test_nearly_a_hard_swish_is_shielded_although_the_original_held_its_constants():
    layer = f"AddV2(Mul(Add({convolution()}, b), k), b)"
    original = graph(INPUTS, f"h = {layer}; y = Mul(Mul(h, 0.175), Relu6(AddV2(h, 3.0)))", **ARRAYS)
    check_shield(original, original, ROWS, Math.SAFE)


@pytest.mark.parametrize(
    ("text", "math"),
    [("TruncateDiv(x, 1.0)", "fast"), ("RealDiv(k, AddV2(x, 0.0))", "exact"), ("Sub(0.0, x)", "exact")],
)
def test_a_neutral_element_stays_once_grappler_learns_the_shapes(text, math):
    original, x = graph(INPUTS, f"y = Sin(Tanh({text}))", **ARRAYS), np.where(abs(ROWS) < 0.5, ROWS * 0, ROWS)
    check_shield(original, original, x, Math.named(math))


def test_a_power_of_two_divides_exactly_however_often_it_is_repeated():
    original = graph(INPUTS, "y = Floor(RealDiv(x, twos))", twos=np.full((4, 8), 2, "float32"))
    result, _ = optimized(with_variables(original), ["x"], ["y"], Math.EXACT)
    assert all(is_right(result, original, MULTIPLES * 2, Math.EXACT))


def test_a_single_row_keeps_its_bits_once_the_weights_are_constant():
    weights = {"w": RANDOM.normal(size=(32, 16)).astype("float32"), "b": np.ones(16, "float32")}
    source = with_variables(graph(INPUTS, "y = Abs(BiasAdd(MatMul(Reshape(x, [1, 32]), w), b))", **weights))
    result, _ = optimized(source, ["x"], ["y"], Math.EXACT)
    [[before]], [[after]] = (served.answers(each, ["y:0"], [{"x:0": ROWS}], onednn=True) for each in (source, result))
    assert oracle.has_same_bits(before, after)


def test_a_leaky_relu_of_a_second_output_is_not_fused():
    original = graph(INPUTS, f"{SPLIT}y = Abs(Maximum(q, Mul(q, 0.2)))")
    check_shield(original, original, ROWS, Math.EXACT)


def test_a_second_scale_does_not_follow_the_first_into_the_filters():
    text = f"h = Transpose(Mul({convolution()}, 2.0), [3, 1, 2, 0]); y = Abs(Transpose(Mul(h, 0.3), [3, 1, 2, 0]))"
    original = graph(INPUTS, text, **ARRAYS)
    check_shield(original, original, ROWS, Math.EXACT)


def test_a_decided_select_does_not_wait_for_the_other_branch():
    text = """
        p, q = Switch(x, Less(Sum(x, [0, 1]), 99.0)); r = Identity(q)
        y = Merge(Neg(p), SelectV2(Fill(Shape(r), True), ZerosLike(r), r))
    """
    original = graph(INPUTS, text)
    check_shield(original, original, ROWS, Math.SAFE)


def test_a_function_body_is_shielded():
    state = "i: i32[]; v: f32[4,8]; c: f32[]"
    test = function("test", state, "go = Less(i, Size(Where(v)))", "go")
    body = function("body", state, "j = AddV2(i, 99); r = Floor(RealDiv(v, c))", "j, r, c")
    original = graph(
        INPUTS, "y = StatelessWhile(0, x, 41.0, cond=fn('test'), body=fn('body'))[1]", functions=[test, body]
    )
    check_shield(original, original, MULTIPLES, Math.SAFE)


def test_nothing_is_taken_for_given_where_grappler_may_have_given_up():
    outer, _ = frame_loop("i: i32", ["Size(x)"], "Less(i, Const(0))", "", ["AddV2(i, Const(1))"])
    inner, functions = while_loop("j: i32", ["i_end"], "Less(j, 2)", "", ["AddV2(j, 1)"])
    text = f"{outer}\n{inner}\ny = AddV2(Floor(RealDiv(x, 41.0)), Cast(j_end, DstT=f32))"
    original = graph(INPUTS, text, functions=functions)
    assert all(is_right(check_shield(original, original, MULTIPLES, Math.SAFE), original, MULTIPLES, Math.SAFE))


@pytest.mark.parametrize(
    ("text", "math", "has_variables"),
    [
        pytest.param("y = RealDiv(x, 41.0)", "safe", True, id="rounding that nothing sees"),
        pytest.param("y = Floor(RealDiv(x, 64.0))", "exact", True, id="an exact reciprocal"),
        pytest.param("y = Floor(RealDiv(x, 41.0))", "exact", False, id="what the original met"),
        pytest.param(f"y = Relu({DENSE})", "exact", False, id="a layer that was fused"),
        pytest.param(f"y = Maximum({DENSE}, 0.0)", "fast", True, id="fast math"),
        pytest.param(f"y = Relu(Mul(BiasAdd(MatMul(Relu6({DENSE}), w), b), k))", "safe", True, id="no NaN gets there"),
        pytest.param(f"y = AddV2(Mul({convolution()}, k), b)", "safe", True, id="one group"),
    ],
)
def test_a_harmless_rewrite_is_left_to_the_runtime(text, math, has_variables):
    original = graph(INPUTS, text, **ARRAYS)
    source = with_variables(original) if has_variables else original
    result, _ = optimized(source, ["x"], ["y"], Math.named(math), skip=["unfused-layers"])
    assert not any(KEEP in node.attr for node in result.node)


@pytest.mark.parametrize("gate", ["Sigmoid(x)", "Tanh(Softplus(x))"])
def test_a_gate_that_is_an_output_is_not_fused_away(gate):
    check_answers(INPUTS, f"g = {gate}; y = Identity(g); y2 = Sin(Cos(Mul(x, g)))")
