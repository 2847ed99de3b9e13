"""Names that survive, compiled clusters, and effects that nothing waits for."""

import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support import oracle
from support.graphs import function, graph

RNG = np.random.default_rng(0)
WEIGHTS = {name: RNG.normal(size=shape).astype(np.float32) for name, shape in {"w": (4, 4), "b": 4, "s": 4}.items()}
SWAP = function("swap", "p: f32; q: f32", "r = Sin(p); t = Cos(q)", "r, t")
OTHER = function("other", "p: f32; q: f32", "r = Exp(p); t = Tanh(q)", "r, t")


@pytest.mark.parametrize(
    "text",
    [
        "layer = MatMul(x, w); biased = BiasAdd(layer, b); scaled = Mul(biased, s); y = Relu(AddV2(scaled, b))",
        "layer = MatMul(x, w); layer_1 = Mul(layer, s); y = Relu(Mul(layer_1, s))",
        "parts, second = Split(1, BiasAdd(MatMul(x, w), b), num_split=2); y = Mul(parts, AddV2(second, 1.0))",
        "t = Transpose(x, [1,0]); e = Exp(t); y = Transpose(e, [1,0])",
        "c, d = StatelessIf(Less(Sum(x, [0,1]), 0.0), x, x, then_branch=fn('swap'), else_branch=fn('other'), "
        "Tout=[f32, f32]); y = Abs(d)",
    ],
)
def test_a_name_that_survives_means_the_same_values(text):
    model = graph("x: f32[n,4]", text, functions=[SWAP, OTHER], **WEIGHTS)
    result = tftrim.optimize(model, outputs="y")
    assert result.summary["rules"]
    with oracle.session(result.to_bytes()) as session:
        known = {node.name for node in model.node}
        names = [each.name for op in session.graph.get_operations() if op.name in known for each in op.outputs]
    oracle.assert_same_answers(model, result.to_bytes(), names, oracle.sample_feeds("x: f32[n,4]", sizes=(3,)))


@pytest.mark.parametrize(
    "use",
    [
        "PartitionedCall = PartitionedCall(v, f=fn('named'), Tout=[f32]); y = Cos(PartitionedCall)",
        "y = StatelessWhile(0, v, v, cond=fn('few'), body=fn('turn'))[1]",
    ],
)
def test_a_node_that_leaves_its_function_takes_no_name_that_was_known_outside(use):
    state = "i: i32; a: f32; b: f32"
    functions = [
        function("named", "a: f32", "known = Square(a); r = Sin(known)", "r"),
        function("few", state, "go = Less(i, 9)", "go"),
        function("turn", state, "j = AddV2(i, 1); known = Square(b); r = Sin(AddV2(a, known))", "j r b"),
    ]
    model = graph("x: f32[4]", f"known = Neg(x); v = Neg(known); {use}", functions=functions)
    nodes = tftrim.optimize(model, outputs="y").to_graph_def().node
    assert [node.name for node in nodes if node.op == "Square"] == ["known_1"]


@pytest.mark.parametrize("mark", ["_xla_compile_id", "_tpu_replicate"])
def test_a_compiled_cluster_stays_as_it_is(mark):
    inside = f"{mark}='cluster'"
    text = f"y = Identity(Identity(Maximum(Identity(Identity(x), {inside}), 0.0, {inside}), {inside}))"
    result = tftrim.optimize(graph("x: f32[n]", text)).to_graph_def()
    assert sorted(node.op for node in result.node if mark in node.attr) == ["Identity", "Identity", "Maximum"]
    assert next(node for node in result.node if node.name == "y").op == "Identity"


def test_a_cluster_that_tensorflow_marked_still_compiles():
    with tf.Graph().as_default() as built:
        x = tf.compat.v1.placeholder("float32", [2], "x")
        (y,) = tf.xla.experimental.compile(lambda v: tf.tanh(tf.maximum(v * 1.0, 0.0)), [x])
        tf.identity(y, "y")
    result = tftrim.optimize(built.as_graph_def(), outputs="y").to_bytes()
    oracle.assert_same_answers(built.as_graph_def(), result, ["y"], oracle.sample_feeds("x: f32[2]"))


def test_a_new_node_stays_in_its_jit_scope():
    result = tftrim.optimize(graph("x: f32[n]", "y = Mul(x, x, _XlaCompile=True, _XlaScope='scope')")).to_graph_def()
    assert [node.op for node in result.node if node.attr["_XlaScope"].s == b"scope"] == ["Square"]


LOOSE = function("loose", "v: f32", "check = Assert(False, v); r = Sin(Identity(v))", "r")
AWAITED = function("loose", "v: f32", "check = Assert(Less(v, 9.0), v); r = Sin(Identity(v))", "r", runs=["check"])
OUTER = function("outer", "v: f32", "r = StatefulPartitionedCall(v, f=fn('loose'), Tout=[f32])", "r")
CALLS = [
    "y = StatefulPartitionedCall(x, f=fn('loose'), Tout=[f32])",
    "y = StatefulPartitionedCall(x, f=fn('outer'), Tout=[f32])",
    "y = If(True, x, then_branch=fn('loose'), else_branch=fn('outer'), Tout=[f32], _lower_using_switch_merge=True)",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_with_an_effect_that_nothing_waits_for_is_left_alone(call):
    def rules(inner):
        return tftrim.optimize(graph("x: f32[]", f"{call}; z = Cos(y)", functions=[inner, OUTER])).summary["rules"]

    assert not rules(LOOSE)
    assert rules(AWAITED)


def test_the_border_of_a_cluster_keeps_its_control_edge():
    inside = "_xla_compile_id='cluster'"
    model = graph("x: f32[n]", f"done = NoOp({inside}); border = Identity(Sin(x), after=[done]); y = Cos(border)")
    nodes = {node.name: node for node in tftrim.optimize(model, outputs="y").to_graph_def().node}
    assert "^done" in nodes["border"].input
