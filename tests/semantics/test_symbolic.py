"""What inference concludes from the math and array ops: symbolic elements, sizes, conflicts and costs."""

import pytest

from support.samples import Inferred, Sample, check
from tftrim.semantics import SEMANTICS, OpView
from tftrim.semantics.contractions import Equation, parse_equation
from tftrim.semantics.slicing import slicing_of

INPUTS = "x: f32[n,m,4]; k: i32[]"
PRELUDE = "s = Shape(x); n, m, four = Unpack(s, num=3)"

ELEMENTS = [
    ("Identity(s)", "[n, m, 4]"),
    ("Size(x)", "[4 * n * m]"),
    ("StridedSlice(s, [-2], [0], [1], end_mask=1)", "[m, 4]"),
    ("StridedSlice(s, [1], [2], [1], shrink_axis_mask=1)", "[m]"),
    ("Slice(s, [0], [2])", "[n, m]"),
    ("Pack(m, k, 1)", "[m, ?, 1]"),
    ("ConcatV2(s, [-1], 0)", "[n, m, 4, -1]"),
    ("Concat(0, [1], s)", "[1, n, m, 4]"),
    ("Split(0, s, num_split=3)", "[n]"),
    ("SplitV(s, [-1, 1], 0, num_split=2)", "[n, m]"),
    ("GatherV2(s, [2, 0], 0)", "[4, n]"),
    ("Gather(s, 1)", "[m]"),
    ("GatherNd(s, [1])", "[m]"),
    ("Squeeze(Reshape(ExpandDims(n, 0), [1, 1]))", "[n]"),
    ("Transpose(Pack(s, [1, 2, 3]), [1, 0])", "[n, 1, m, 2, 4, 3]"),
    ("Tile(Pack(n), [2])", "[n, n]"),
    ("ReverseV2(s, [0])", "[4, m, n]"),
    ("Pad(s, [[1, 0]])", "[0, n, m, 4]"),
    ("PadV2([1], [[0, 1]], m)", "[1, m]"),
    ("BroadcastTo(n, [2])", "[n, n]"),
    ("Fill([2], m)", "[m, m]"),
    ("OneHot(1, 3, n, 1)", "[1, n, 1]"),
    ("OnesLike(s)", "[1, 1, 1]"),
    ("TensorScatterUpdate(s, [[0]], [-1])", "[-1, m, 4]"),
    ("DynamicStitch([0, 1, 2], [1], s, [1])", "[n, 1, 4]"),
    ("Range(n, AddV2(n, 2), 1)", "[n, n + 1]"),
    ("Prod(s, [0])", "[4 * n * m]"),
    ("Prod(Pack(k, 0), 0)", "[0]"),
    ("Sum(Pack(s, s), 0)", "[2 * n, 2 * m, 8]"),
    ("Max(s, 0)", "[max(n, m, 4)]"),
    ("Min(s, 0, keep_dims=True)", "[min(n, m, 4)]"),
    ("All(GreaterEqual(s, 0), 0)", "[1]"),
    ("All(Equal(s, [2, 2, 2]), 0)", "[0]"),
    ("Any(Greater(s, 3), 0)", "[1]"),
    ("Any(Greater(s, 4), 0)", "?"),
    ("Cast(Cast(s, DstT=i64), DstT=i32)", "[n, m, 4]"),
    ("Cast(AddV2(s, [1, 0, 0]), DstT=bool)", "[1, ?, 1]"),
    ("Cast(Cast(n, DstT=i8), DstT=i32)", "?"),
    ("Cast(Mul(Cast(n, DstT=i64), 4294967296), DstT=i32)", "?"),
    ("Mul(n, 1103515245)", "?"),
    ("FloorMod(Mul(n, 1000000), 1000)", "?"),
    ("Less(Mul(n, 100), 0)", "?"),
    ("Mul(Mul(n, m), 64)", "[64 * n * m]"),
    ("Mul(Minimum(n, 512), 1000000)", "[1000000 * min(n, 512)]"),
    ("AddV2(n, 2147483000)", "?"),
    ("Square(n)", "?"),
    ("Prod(Pack(n, m, m), 0)", "?"),
    ("Square(Cast(n, DstT=i64))", "[n * n]"),
    ("Cast(Square(Cast(n, DstT=i64)), DstT=i32)", "?"),
    ("Sub(Mul(s, 2), n)", "[n, 2 * m - n, 8 - n]"),
    ("AddN(n, m, n)", "[2 * n + m]"),
    ("FloorDiv(Sub(n, 2), 3)", "[(n - 2) // 3]"),
    ("Div(n, 2)", "[n // 2]"),
    ("Div(n, -2)", "[-(n // 2)]"),
    ("TruncateDiv(Sub(n, 2), 3)", None),
    ("FloorMod(Sub(n, 2), 3)", "[(n + 1) % 3]"),
    ("Mod(n, 3)", "[n % 3]"),
    ("TruncateMod(Sub(n, 2), 3)", None),
    ("FloorDiv(Mul(n, m), m)", "[n]"),
    ("Maximum(s, 0)", "[n, m, 4]"),
    ("Minimum(n, 512)", "[min(n, 512)]"),
    ("Abs(Neg(n))", "[n]"),
    ("Sign(n)", "[min(n, 1)]"),
    ("Pow(Minimum(n, 9), 2)", "[min(n, 9) * min(n, 9)]"),
    ("Less(s, AddV2(n, 1))", "[1, ?, ?]"),
    ("LessEqual(Minimum(n, 512), 512)", "[1]"),
    ("NotEqual(s, -1)", "[1, 1, 1]"),
    ("LogicalAnd(Less(k, 0), Less(n, 0))", "[0]"),
    ("LogicalOr(Less(k, 0), LogicalNot(Less(n, 0)))", "[1]"),
    ("Select([True, False], Pack(s, s), Fill([2, 3], 1))", "[n, m, 4, 1, 1, 1]"),
    ("SelectV2(Less(k, 0), s, n)", "[n, ?, ?]"),
    ("BroadcastArgs(s, [1, 1])", "[n, m, 4]"),
    ("ListDiff(s, [-1])", "[n, m, 4]"),
]

CONFLICTS = [
    ("a: f32[n,3]; b: f32[4]", "AddV2(a, b)", "[n, 3] and [4]"),
    ("a: f32[n,3]; b: f32[n,4]", "AddN(a, b)", "[n, 3] and [n, 4]"),
    ("c: bool[2]; a: f32[3,2]", "Select(c, a, a)", "[2] and [3, 2]"),
    ("a: f32[n,3]; b: f32[4,2]", "MatMul(a, b)", "[n, 3] and [4, 2]"),
    ("a: f32[n,3,1]; b: f32[3,2]", "MatMul(a, b)", "rank 2"),
    ("a: f32[2,1,3]; b: f32[3,3,1]", "BatchMatMulV2(a, b)", "[2] and [3]"),
    ("a: f32[n,3]; b: f32[4,2]", "Einsum(a, b, equation='ab,bc->ac')", "[n, 3] and [4, 2]"),
    ("a: f32[n,3]", "Einsum(a, equation='abc->a')", "does not suit"),
    ("a: f32[2,3]", "Reshape(a, [4, 2])", "[2, 3] to [4, 2]"),
    ("a: f32[2,3]", "Reshape(a, [4, -1])", "[2, 3] to [4, -1]"),
    ("a: f32[n,2]", "Reshape(a, [3])", "[n, 2] to [3]"),
    ("a: f32[n]", "Reshape(a, [-1, -1])", "only one size"),
    ("a: f32[n,3]", "Squeeze(a, squeeze_dims=[1])", "axis 1 of shape [n, 3]"),
    ("a: f32[n,3]", "ExpandDims(a, 3)", "axis 3"),
    ("a: f32[n,3]", "Transpose(a, [0, 0])", "not a permutation"),
    ("a: f32[n,3]", "Transpose(a, [0, 1, 2])", "[n, 3]"),
    ("a: f32[n,3]", "Slice(a, [0, 2], [-1, 2])", "does not fit in shape [n, 3]"),
    ("a: f32[3]", "StridedSlice(a, [3], [4], [1], shrink_axis_mask=1)", "index 3"),
    ("a: f32[3]", "StridedSlice(a, [0, 0], [1, 1], [1, 1])", "2 axes"),
    ("a: f32[3]", "StridedSlice(a, [0], [1], [0])", "stride is 0"),
    ("a: f32[n,3]; b: f32[n,4]", "ConcatV2(a, b, 0)", "[n, 3] and [n, 4]"),
    ("a: f32[n,3]; b: f32[n]", "ConcatV2(a, b, 0)", "[n, 3] and [n]"),
    ("a: f32[3]; b: f32[4]", "Pack(a, b)", "[3] and [4]"),
    ("a: f32[3]", "Unpack(a, num=2)", "3 and 2"),
    ("a: f32[n,3]", "Split(1, a, num_split=2)", "2 equal parts"),
    ("a: f32[n,3]", "SplitV(a, [2, 2], 1, num_split=2)", "[n, 3] into sizes [2, 2]"),
    ("a: f32[n,3]", "Sum(a, 2)", "axis 2"),
    ("a: f32[n,0]", "ArgMax(a, 1)", "empty"),
    ("a: f32[n,3]", "GatherV2(a, [0], 2)", "axis 2"),
    ("a: f32[3]", "GatherNd(a, [[0, 0]])", "more axes"),
    ("a: f32[3]", "Tile(a, [-1])", "negative"),
    ("a: f32[n,3]", "Pad(a, [[1, 1]])", "[1, 2] do not suit an input of shape [n, 3]"),
    ("a: f32[3]", "BroadcastTo(a, [2, 4])", "[3] to [2, 4]"),
    ("a: i16[3]", "Bitcast(a, type=i32)", "3 and 2"),
    ("", "Fill([-2], 0)", "negative"),
    ("", "Range(3, 1, 1)", "from 3 to 1"),
]

FLOPS = [
    ("a: f32[n,3]; b: f32[5,3]", "MatMul(a, b, transpose_b=True)", "[30 * n]"),
    ("a: f32[n,m,3]; b: f32[3,2]", "BatchMatMulV2(a, b)", "[12 * n * m]"),
    ("a: f32[n,m,3]; b: f32[3,2]", "Einsum(a, b, equation='...a,ab->...b')", "[12 * n * m]"),
    ("a: f32[n,1]; b: f32[3]", "Mul(a, b)", "[3 * n]"),
    ("a: f32[n]", "AddN(a, a, a)", "[2 * n]"),
    ("a: f32[n,3]", "Mean(a, 1)", "[3 * n]"),
    ("a: i32[n]", "Mul(a, a)", "[0]"),
]


def view_of(node):
    return OpView(node, [value.fact for value in node.inputs])


@pytest.mark.parametrize(("call", "expected"), ELEMENTS)
def test_elements(call, expected):
    sample = Sample(INPUTS, f"{PRELUDE}; y = {call}")
    check(sample)
    inferred = Inferred(sample)
    spelled = inferred.spelled(inferred.last.output.elements)
    assert spelled == expected if expected else "?" not in spelled


@pytest.mark.parametrize(("inputs", "call", "message"), CONFLICTS)
def test_conflict(inputs, call, message):
    (conflict,) = Inferred(Sample(inputs, f"y = {call}")).conflicts
    assert message in conflict.message


@pytest.mark.parametrize("source", ["x", "Reshape(x, [-1, 4])"])
def test_people_see_a_reshape_solved_as_if_nothing_were_empty(source):
    sample = Sample(INPUTS, f"{PRELUDE}; y = Reshape({source}, Pack(n, -1, 2, 2))")
    assert Inferred(sample, for_rewriting=False).shapes == "[n, m, 2, 2]"


@pytest.mark.parametrize(("inputs", "call", "expected"), FLOPS)
def test_flops(inputs, call, expected):
    inferred = Inferred(Sample(inputs, f"y = {call}"))
    node = inferred.last
    flops = SEMANTICS[node.op].flops(view_of(node), node.output.shape, *[value.shape for value in node.inputs])
    assert inferred.spelled([flops]) == expected


def test_slicing_is_free_of_masks():
    text = "y = StridedSlice(x, [-1, 0, 0, -2], [0, 0, 0, 0], [1, 1, 1, -2], shrink_axis_mask=1, new_axis_mask=2, "
    slicing = slicing_of(view_of(Inferred(Sample("x: f32[3,4,5]", text + "ellipsis_mask=4, end_mask=8)")).last))
    assert slicing == (((2, 1, 1), (0, 4, 1), (3, 2, -2)), (None, 1, 2))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("...ab,bc->...ac", Equation((".ab", "bc"), ".ac")),
        ("ii->", Equation(("ii",), "")),
        ("ab,bc", None),
        ("a..->a", None),
    ],
)
def test_parse_equation(text, expected):
    assert parse_equation(text) == expected
