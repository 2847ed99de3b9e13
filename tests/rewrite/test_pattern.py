import pytest

from support.graphs import graph
from support.scopes import analyzed
from tftrim.core.tensors import dtypes
from tftrim.rewrite import Math, rule, run_rules
from tftrim.rewrite.pattern import ANY, array, near, op, plus, scalar, var
from tftrim.rewrite.step import step_of

x, z = var.x, var.z
INPUTS = "a: f32[n,3]; b: f32[n,3]; s: string[2]; h: f16[3]"


def scope_of(text, fed=(), steps=()):
    return analyzed(graph(INPUTS, text), ["a", "b", "s", "h", *fed], ["y"], steps)


def matches(pattern, text, **options):
    """The captures of each match at `y`, with nodes and values by name."""
    found = pattern.matches(scope_of(text, **options).job.module.result("y"))
    return [{name: getattr(each, "name", each) for name, each in vars(match).items()} for match in found]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (x + z, "y = AddV2(a, b)", [{"x": "a:0", "z": "b:0"}, {"x": "b:0", "z": "a:0"}]),
        (x + -z, "y = Add(Neg(b), a)", [{"x": "a:0", "z": "b:0"}]),
        (x - z, "y = Sub(a, b)", [{"x": "a:0", "z": "b:0"}]),
        (x * x, "y = Mul(a, a)", [{"x": "a:0"}]),
        (1 / x, "y = Div(1.0, a)", [{"x": "a:0"}]),
        (x * scalar.c, "y = Mul(Fill(Shape(a), 2.0), a)", [{"x": "a:0", "c": 2}]),
        (x * near(0.044715), "y = Mul(h, 0.044715)", [{"x": "h:0"}]),
        (plus(x, -z), "y = BiasAdd(h, Neg(h))", [{"x": "h:0", "z": "h:0"}]),
        (op.Exp(x) | op.Log(z), "y = Log(a)", [{"x": None, "z": "a:0"}]),
        (op.Abs(-x | x), "t = Neg(a); y = Abs(t)", [{"x": "a:0"}, {"x": "t:0"}]),
        (op.Abs(z & op.Exp(x).sole.named("e")), "t = Exp(a); y = Abs(t)", [{"x": "a:0", "z": "t:0", "e": "t"}]),
        (op("Sum", "Mean")(x, ANY, keep_dims=False), "y = Mean(a, 1)", [{"x": "a:0"}]),
        (op.AddN(x, ...), "y = AddN(a, b, b)", [{"x": "a:0"}]),
        (op.Neg(op.Unique(x, port=1)), "u, i = Unique(h); y = Neg(i)", [{"x": "h:0"}]),
        (x + op.AsString(ANY), "y = Add(s, AsString([1,2]))", [{"x": "s:0"}]),
    ],
)
def test_matches(pattern, text, expected):
    assert matches(pattern, text) == expected


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (x - -z, "y = Sub(Neg(b), a)"),
        (x + op.AsString(ANY), "y = Add(AsString([1,2]), s)"),
        (x * x, "y = Mul(a, b)"),
        (x * 2, "y = Mul(a, 3.0)"),
        (x * 2, "y = Mul(a, [[[2.0]]])"),
        (x * near(0.044715), "y = Mul(a, 0.0447)"),
        (x * scalar.c + scalar.c, "y = AddV2(Mul(a, 2.0), 3.0)"),
        (x * array.c, "y = Mul(a, b)"),
        (plus(x, z), "y = BiasAdd(a, [1.0,2.0,3.0], data_format='NCHW')"),
        (x + op.Exp(ANY).sole, "t = Exp(a); y = AddV2(t, Neg(t))"),
        (op.Neg(op.Unique(x).sole) + ANY, "u, i = Unique(h); y = AddV2(Neg(u), Cast(i, DstT=f16))"),
        (op.Mean(x, ANY, keep_dims=True), "y = Mean(a, 1)"),
        (op.AddN(x, z), "y = AddN(a, b, b)"),
        (op.Neg(op.Unique(x)), "u, i = Unique(h); y = Neg(i)"),
        (op.Neg(x.typed([dtypes.float16])), "y = Neg(a)"),
    ],
)
def test_does_not_match(pattern, text):
    assert matches(pattern, text) == []


def test_does_not_look_through_a_fed_value():
    assert matches(op.Abs(-x), "t = Neg(a); y = Abs(t)", fed=["t"]) == []


def test_a_rule_is_indexed_by_its_root_and_tries_each_match():
    @rule(op.Exp(x) + op.Exp(z) | op.Log(x), math=Math.EXACT)
    def keep_b(patch, node, x):
        return patch.op("Neg", x) if x.name == "b:0" and node.name == "y" else None

    assert step_of(keep_b).ops == ("Add", "AddV2", "Log")
    scope = scope_of("y = AddV2(Exp(a), Exp(b))", steps=[step_of(keep_b)])
    run_rules(scope)
    assert (-x).match(scope.job.module.result("y")).x.name == "b:0"


def test_a_rule_cannot_ask_for_what_its_pattern_lacks():
    with pytest.raises(AssertionError, match="does not fit"):
        rule(-x, math=Math.EXACT)(lambda patch, z: z)
