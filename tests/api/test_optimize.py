"""`tftrim.optimize` as a program calls it: ends, names, options and refusals."""

import numpy as np
import pytest

import tftrim
from support import oracle
from support.graphs import graph
from support.rewrites import op_types
from tftrim.core import proto

X = np.float32([[1, 2, 3, 4]])


def optimized(graph_def, **options):
    return proto.GraphDef.FromString(tftrim.optimize(graph_def, **options).to_bytes())


def nodes(graph_def):
    return {node.name: node for node in graph_def.node}


def test_a_path_bytes_and_either_message_give_the_same_bytes(tmp_path):
    original = graph("x: f32[n,4]", "y = Sin(Mul(Identity(x), 1.0))")
    data = original.SerializeToString()
    (tmp_path / "m.pb").write_bytes(data)
    sources = [tmp_path / "m.pb", str(tmp_path / "m.pb"), data, original, oracle.v1.GraphDef.FromString(data)]
    assert len({tftrim.optimize(source).to_bytes() for source in sources}) == 1


def test_a_loaded_model_is_not_changed():
    model = tftrim.load(graph("x: f32[n,4]", "y = Sin(Identity(x))"))
    before = model.to_bytes()
    assert tftrim.optimize(model).summary["after"] == {"ops": 1, "by_type": {"Sin": 1}}
    assert model.to_bytes() == before
    assert model.signatures == {"serving_default": {"inputs": {"x": "x:0"}, "outputs": {"y": "y:0"}}}


def test_fetched_tensors_keep_their_names_and_ports():
    text = "same = Identity(x); a = Sin(x); b = Sin(x); p, q = Split(0, f32([1, 2]), num_split=2); c = Rank(x)"
    original, outputs = graph("x: f32[n,4]", text), ["x", "same", "a", "b", "p:1", "c"]
    oracle.assert_same_answers(original, optimized(original, outputs=outputs), outputs, [{"x": X}])


def test_an_inner_input_becomes_a_placeholder():
    original = graph("x: f32[n,4]", "h = Sin(x); y = Cos(h)")
    result = optimized(original, inputs="h", outputs="y")
    assert [node.op for node in result.node] == ["Placeholder", "Cos"]
    assert [dim.size for dim in nodes(result)["h"].attr["shape"].shape.dim] == [-1, 4]
    oracle.assert_same_answers(original, result, ["y"], [{"h": X}])


def test_one_port_can_be_fed_while_another_is_computed():
    original = graph("x: f32[n,4]", "a, b = Split(1, x, num_split=2); y = Sub(a, b)")
    result = optimized(original, inputs=["x", "a:1"], outputs=["y"])
    oracle.assert_same_answers(original, result, ["y"], [{"x": X, "a:1": X[:, :2] * 9}])


def test_a_placeholder_with_default_stays_feedable_unless_the_inputs_leave_it_out():
    original = graph("x: f32[n,4]", "k = PlaceholderWithDefault(f32(2), shape=[]); y = Mul(x, k)")
    oracle.assert_same_answers(original, optimized(original), ["y"], [{"x": X}, {"x": X, "k": 5.0}])
    assert op_types(optimized(original, inputs="x")) == ["Mul"]


def test_shapes_specialize_the_model():
    result = optimized(graph("x: f32[n,m]", "y = Shape(x)"), inputs="x", shapes={"x": "1,4"})
    assert op_types(result) == []
    assert oracle.run(result, ["y"], {"x": X})[0][0].tolist() == [1, 4]


def test_a_fixed_input_decides_its_branch():
    original = graph(
        "x: f32[n,4]; training: bool[]", "f, t = Switch(x, training); m, i = Merge(Sin(f), Cos(t)); y = Neg(m)"
    )
    model = tftrim.optimize(original, values={"training": "false"})
    assert list(model.signatures["serving_default"]["inputs"]) == ["x"]
    assert model.summary["after"]["by_type"] == {"Neg": 1, "Sin": 1}


def test_a_kept_tensor_survives():
    original = graph("x: f32[n,4]", "h = Mul(Sin(x), 1.0); y = Cos(h)")
    oracle.assert_same_answers(original, optimized(original, keep="h"), ["h", "y"], [{"x": X}])


@pytest.mark.parametrize(
    ("options", "ops"),
    [
        ({"skip": "constants"}, ["Abs", "Mul"]),
        ({"only": "fold-constants"}, ["Identity", "Mul"]),
        ({"skip": "fold-constants, bypass-identities", "only": ["constants"]}, ["Abs", "Identity", "Mul"]),
    ],
)
def test_rules_are_chosen_by_name_or_group(options, ops):
    assert op_types(optimized(graph("x: f32[n]", "y = Mul(Identity(x), Abs(f32(-2)))"), **options)) == ops


def test_unknown_ops_and_attrs_pass_through_with_a_warning():
    original = graph("x: f32[n]", "a = Sin(Identity(x)); b = Cos(a); y = Neg(b)")
    nodes(original)["a"].op = "Frobnicate"
    nodes(original)["b"].attr["from_the_future"].i = 1
    model = tftrim.optimize(original, outputs="y")
    result = nodes(proto.GraphDef.FromString(model.to_bytes()))
    assert (result["a"].op, list(result["a"].input), result["b"]) == ("Frobnicate", ["x"], nodes(original)["b"])
    assert [warning["node"] for warning in model.summary["warnings"]] == ["a", "b"]


def test_colocation_never_names_a_node_that_is_gone():
    original = graph("x: f32[n,4]", "i = Identity(x); s = Sin(i); y = Cos(s, _class=['loc:@i', 'loc:@s'])")
    result = optimized(original)
    assert nodes(result)["y"].attr["_class"].list.s == [b"loc:@s"]
    oracle.assert_same_answers(original, result, ["y"], [{"x": X}])


def test_stale_output_shapes_are_not_believed():
    original = graph("x: f32[n,4]", "s = Sin(x); y = Shape(s)")
    nodes(original)["s"].attr["_output_shapes"].list.shape.add(dim=[{"size": 7}, {"size": 4}])
    assert oracle.run(optimized(original), ["y"], {"x": X})[0][0].tolist() == [1, 4]


def test_only_errors_in_the_needed_part_stop_it():
    original = graph("x: f32[3]", "bad = AddV2(x, [1.0, 2.0]); y = Sin(x)")
    assert op_types(optimized(original, outputs="y")) == ["Sin"]
    with pytest.raises(tftrim.ModelError) as refusal:
        tftrim.optimize(original, outputs="bad")
    assert [problem.node for problem in refusal.value.problems] == ["bad"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "logit"}, "did you mean logits?"),
        ({"outputs": "logits:1"}, "has 1 output"),
        ({"skip": "fold-constant"}, "did you mean fold-constants?"),
        ({"math": "quick"}, "exact, safe or fast"),
        ({"shapes": {"x": "1,5"}}, "does not allow"),
        ({"shapes": {"x": "1.5,4"}}, "is not a size"),
        ({"shapes": {"z": "1"}}, "the inputs are x"),
        ({"values": {"x": "maybe"}}, "is not a value"),
        ({"values": {"x": "1e99"}}, "is not a value"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises(tftrim.InputError, match=message.replace("?", r"\?")):
        tftrim.optimize(graph("x: f32[n,4]", "logits = Sin(x)"), **options)
