"""The range that inference claims for integers and booleans, held to what TensorFlow computes."""

import pytest

from support.graphs import function, graph
from support.rewrites import load
from support.samples import Inferred, Sample, check
from tftrim.analysis import Inference
from tftrim.ir import Signature
from tftrim.ir.module import LOADING

INPUTS = "s: string[n]; x: f32[n,5]; k: i64[n]"
PRELUDE = "h = StringToHashBucketFast(s, num_buckets=10); b = Bucketize(x, boundaries=[0.0, 1.0])"
LEAST, MOST = -(1 << 63), (1 << 63) - 1

RANGES = [
    ("Identity(h)", (0, 9)),
    ("Cast(b, DstT=i64)", (0, 2)),
    ("Cast(Mul(h, 100), DstT=i8)", None),
    ("Cast(AddV2(h, 1), DstT=bool)", (1, 1)),
    ("Sub(Mul(h, -3), h)", (-36, 0)),
    ("AddV2(k, h)", None),
    ("Square(Sub(h, 3))", (0, 36)),
    ("Abs(k)", None),
    ("FloorMod(k, 7)", (0, 6)),
    ("Mod(k, 7)", (-6, 6)),
    ("FloorDiv(Sub(h, 4), 3)", (-2, 1)),
    ("BitwiseAnd(k, 3)", (0, 3)),
    ("Minimum(Maximum(k, -1), h)", (-1, 9)),
    ("ClipByValue(k, 1, 2)", (1, 2)),
    ("Less(h, 10)", (1, 1)),
    ("Less(h, 9)", None),
    ("NotEqual(h, -1)", (1, 1)),
    ("Equal(h, [-1, -2], incompatible_shape_error=False)", None),
    ("LogicalAnd(Less(k, 0), Less(h, 0))", (0, 0)),
    ("SelectV2(Less(k, 0), h, 20)", (0, 20)),
    ("SelectV2(Less(k, 0), i64(0), k)", (0, MOST)),
    ("SelectV2(LogicalOr(Less(k, 0), LessEqual(3, k)), i64(1), k)", (0, 2)),
    ("SelectV2(LogicalAnd(Less(k, 0), LessEqual(3, k)), i64(1), k)", None),
    ("SelectV2(NotEqual(h, 0), h, 4)", (1, 9)),
    ("ConcatV2(h, i64([-5]), 0)", (-5, 9)),
    ("Pad(AddV2(h, 1), [[1, 0]])", (0, 10)),
    ("GatherV2([4, 7, 5], b, 0)", (0, 7)),
    ("OneHot(k, 3, 2, -1)", (-1, 2)),
    ("Max(h, 0)", (LEAST, 9)),
    ("Min(h, 0)", (0, MOST)),
    ("Max(b, 1)", (0, 2)),
    ("Sum(b, 1)", (0, 10)),
    ("Sum(b, 0)", None),
    ("All(Less(h, 10), 0)", (1, 1)),
    ("Any(Less(h, 10), 0)", None),
    ("ArgMax(x, 1)", (0, 4)),
    ("TopKV2(x, 2)[1]", (0, 4)),
    ("Unique(h)", (0, 9)),
    ("Range(i64(0), Max(Pad(h, [[0, 1]]), 0), 1)", (0, 8)),
]


def claimed(value):
    return value.fact.bounds if value.tensor is None else value.tensor.bounds


@pytest.mark.parametrize(("call", "expected"), RANGES)
def test_ranges(call, expected):
    sample = Sample(INPUTS, f"{PRELUDE}; y = {call}")
    check(sample)
    assert claimed(Inferred(sample).last.output) == expected


FUNCTIONS = [
    function("go_on", "i: i32; v: i64", "y = Less(i, 3)", "y"),
    function("wrap", "i: i32; v: i64", "j = AddV2(i, 1); w = FloorMod(AddV2(v, 7), 10)", "j, w"),
    function("grow", "i: i32; v: i64", "j = AddV2(i, 1); w = AddV2(v, 7)", "j, w"),
    function("same", "v: i64", "w = Identity(v)", "w"),
    function("flip", "v: i64", "w = Neg(v)", "w"),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = PartitionedCall(h, Tout=[i64], f=fn('flip'))", (-9, 0)),
        ("y = If(Less(Size(s), 2), h, Tout=[i64], then_branch=fn('same'), else_branch=fn('flip'))", (-9, 9)),
        ("y = While(0, h, cond=fn('go_on'), body=fn('wrap'))[1]", (0, 9)),
        ("y = While(0, i64([0, 0]), cond=fn('go_on'), body=fn('wrap'))[1]", None),
        ("y = While(0, h, cond=fn('go_on'), body=fn('grow'))[1]", None),
        ("a, c = Switch(h, Less(Size(s), 2)); y = Merge(a, Neg(c))", (-9, 9)),
        (
            """v = loop_variable(h); i = loop_variable(0); p = LoopCond(Less(i, invariant(3)))
            a, c = Switch(v, p); d, e = Switch(i, p); f = back_edge(i, AddV2(e, invariant(1)))
            g = back_edge(v, AddV2(c, invariant(i64(1)))); y = Exit(a)""",
            None,
        ),
    ],
)
def test_ranges_through_calls_branches_and_loops(text, expected):
    sample = Sample(INPUTS, f"{PRELUDE}\n{text}", functions=FUNCTIONS, fetch="y")
    check(sample)
    assert claimed(Inferred(sample).last.output) == expected


TABLE = "t = {}(key_dtype=string, value_dtype=i64, shared_name='t'); y = LookupTableFindV2(t, s, i64(-1))"
IMPORT = "LookupTableImportV2(t, ['a', 'b'], i64([3, 5]))"


@pytest.mark.parametrize(
    ("kind", "init", "expected"),
    [
        ("HashTableV2", IMPORT, (-1, 5)),
        ("HashTableV2", "InitializeTableFromTextFileV2(t, 'f', key_index=-2, value_index=-1, vocab_size=4)", (-1, 3)),
        ("HashTableV2", "InitializeTableFromTextFileV2(t, 'f', key_index=0, value_index=1)", None),
        ("HashTableV2", "LookupTableImportV2(t, s, StringToHashBucket(s, num_buckets=3))", None),
        ("HashTableV2", "NoOp()", None),
        ("MutableHashTableV2", IMPORT, None),
    ],
)
def test_a_lookup_lies_among_the_values_of_a_frozen_table(kind, init, expected):
    module = load(graph("s: string[n]", f"{TABLE.format(kind)}; init = {init}"), ["s"], ["y"])
    module.bind(module.signatures | {LOADING: Signature({}, {}, ("init",))})
    Inference(module).run()
    assert claimed(module.result("y")) == expected
