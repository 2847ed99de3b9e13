"""`verify` on GraphDefs: what it catches, what it lets pass, and what it refuses to call a pass."""

import math

import numpy as np
import pytest

import tftrim
from support.graphs import function, graph
from tftrim.transforms.pipeline import REGISTERED

RNG = np.random.default_rng(0)
WEIGHTS = {
    name: RNG.normal(0, 0.4, shape).astype("float32")
    for name, shape in {"w1": (8, 16), "b1": (16,), "w2": (16, 16), "scale": (16,), "w3": (16, 4)}.items()
}
NETWORK = """
    h = Tanh(BiasAdd(MatMul(x, w1), b1))
    g = Relu(Mul(MatMul(h, w2), scale))
    y = Softmax(MatMul(g, w3))
"""
ARRAYS = {
    "table": RNG.normal(size=(3, 4)).astype("float32"),
    "kernel": RNG.normal(size=(20, 20, 3, 2)).astype("float32"),
}


def network(**changes):
    return graph("x: f32[n,8]", NETWORK, **WEIGHTS | changes)


def saved(tmp_path, model, name="model.pb"):
    (tmp_path / name).write_bytes(model.SerializeToString())
    return tmp_path / name


@pytest.mark.parametrize("name", WEIGHTS)
def test_catches_a_weight_that_is_off_by_one_percent(name):
    result = tftrim.verify(network(), network(**{name: WEIGHTS[name] * np.float32(1.01)}))
    assert not result
    assert result.verdict == "different"


def test_passes_honest_rounding():
    folded = network(w2=WEIGHTS["w2"] * WEIGHTS["scale"], scale=np.ones(16, "float32"))
    result = tftrim.verify(network(), folded)
    assert result.verdict == "same"
    assert 0 < result.outputs[0].relative_error < 1e-5


def test_passes_rounding_that_the_model_magnifies():
    before, after = (
        graph("x: f32[n,64]", f"y = Sin({product})")
        for product in ("Mul(Abs(Mul(x, 0.7)), 1000.0)", "Mul(Abs(x), 700.0)")
    )
    assert tftrim.verify(before, after)
    assert not tftrim.verify(before, after, tolerance=1e-4)


def test_an_unlimited_tolerance_reports_the_error_and_passes():
    result = tftrim.verify(network(), network(w3=WEIGHTS["w3"] * np.float32(1.1)), tolerance=math.inf)
    assert result
    assert result.verdict == "approximate"
    assert result.outputs[0].absolute_error > 1e-3


@pytest.mark.parametrize(
    ("before", "after", "remark"),
    [
        ("y = Neg(x)", "y = Cast(Neg(x), DstT=f64)", "float64"),
        ("y = Neg(x)", "y = Reshape(Neg(x), [-1])", "instead of"),
        ("y = Abs(x)", "y = Square(Sqrt(x))", "NaN"),
        ("y = ArgMax(x, 1)", "y = ArgMin(x, 1)", "elements differ"),
        ("y = Neg(x)", "y = Reshape(Neg(x), [2, 4])", "the second model fails"),
        ("y = ConcatV2(x, Fill([1, 4], -1e9), 0)", "y = ConcatV2(Mul(x, 1.01), Fill([1, 4], -1e9), 0)", "exceeds"),
        ("y = RandomUniform([3], dtype=f32)", "y = RandomUniform([4], dtype=f32)", "instead of"),
    ],
)
def test_differences(before, after, remark):
    result = tftrim.verify(graph("x: f32[n,4]", before), graph("x: f32[n,4]", after))
    assert result.verdict == "different"
    assert remark in result.outputs[0].remark


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("y = AddV2(x, RandomUniform([4], dtype=f32))", "random"),
        ("y = Sqrt(Sub(-1.0, Abs(x)))", "only NaN"),
        ("y = Relu(Sub(-1.0, Abs(x)))", "constant"),
        ("y = AddV2(Mul(x, 0.0), [1.0, 2.0, 3.0, 4.0])", "constant"),
        ("y = Slice(x, [0, 0], [0, 4])", "empty"),
        ("y = Neg(x, after=[Assert(Less(Max(x, [0, 1]), -9.0), 0)])", "the original fails"),
    ],
)
def test_never_passes_what_showed_nothing(text, remark):
    model = graph("x: f32[n,4]", text)
    result = tftrim.verify(model, model)
    assert not result
    assert result.verdict == "unproven"
    assert remark in result.outputs[0].remark


LOOKUP = function("lookup", "i: i32", "r = GatherV2(table, i, 0)", "r", **ARRAYS)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        ("i: i32[n,m]", "y = GatherV2(table, i, 0)"),
        ("i: f32[n,m]", "y = GatherV2(table, Cast(i, DstT=i32), 0)"),
        ("i: i32[n,m]", "y = PartitionedCall(i, f=fn('lookup'), Tout=[f32])"),
        ("a: f32[n,k]; b: f32[j,m]", "y = MatMul(a, b)"),
        ("a: f32[n,k]", "y = MatMul(a, table)"),
        ("a: f32[n,k]", "y = Reshape(a, [-1, 7, 11])"),
        ("x: f32[n,h,w,3]", "y = Conv2D(x, kernel, strides=[1,1,1,1], padding='VALID')"),
        ("x: f32; keep_prob: f32", "y = Mul(MatMul(x, table), Floor(AddV2(keep_prob, RandomUniform([4], dtype=f32))))"),
        ("s: string[n]", "y = StringToNumber(s)"),
        ("s: string[]", "y = DecodeJpeg(s, channels=3)"),
        ("s: string[]", "y = Neg(DecodeWav(s))"),
        ("x: f16[n,3]; b: bool[n,3]; z: c64[n]", "y = Select(b, x, Neg(x)); y2 = Conj(z)"),
        ("x: bf16[n,3]; u: u8[n,3]", "y = Neg(x); y2 = Bitcast(u, type=quint8)"),
    ],
)
def test_generated_inputs_suit_the_model(inputs, text):
    model = graph(inputs, text, functions=[LOOKUP], **ARRAYS)
    result = tftrim.verify(model, model)
    assert {output.status for output in result.outputs} == {"same"}
    assert not [note for note in result.notes if "fails" in note]


def test_huge_inputs_are_not_generated():
    model = graph("x: f32[1000000,1000000]", "y = Neg(x)")
    with pytest.raises(tftrim.InputError, match="too many to generate"):
        tftrim.verify(model, model)


def test_the_seed_decides_the_inputs():
    other = network(w3=WEIGHTS["w3"] * np.float32(2))
    first, again, reseeded = (tftrim.verify(network(), other, seed=seed).outputs for seed in (1, 1, 2))
    assert first == again != reseeded


def test_feeds_find_what_generated_inputs_miss(tmp_path, run):
    before = saved(tmp_path, graph("x: f32[n]", "y = Neg(x)"))
    after = saved(tmp_path, graph("x: f32[n]", "y = Neg(Minimum(x, 1e6))"), "after.pb")
    np.savez(tmp_path / "feed.npz", x=[1.0, 2e6])
    status, text = run("verify", before, after, "--time")
    assert status == 0
    assert "The answers are the same" in text and "later calls" in text
    status, data = run("verify", before, after, "--feed", tmp_path / "feed.npz", "--json")
    assert (status, data["verdict"], data["outputs"][0]["absolute_error"]) == (1, "different", 1e6)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"z": [1]}, "z, which is not an input"),
        ({"x": [1.5]}, "values of type int32"),
        ({"x": ["a"]}, "values of type int32"),
        ({"x": np.array([{}], object)}, "rather than objects"),
        (None, "cannot read the feed"),
    ],
)
def test_bad_feeds(tmp_path, arrays, message):
    model, path = graph("x: i32[n]", "y = Neg(x)"), tmp_path / "feed.npz"
    if arrays is None:
        path.write_text("no archive")
    else:
        np.savez(path, **arrays)
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.verify(model, model, feeds=path)


def test_unnamed_arrays_are_said_to_go_by_position(tmp_path):
    model = graph("a: f32[n]; b: f32[n]", "y = Sub(a, b)")
    np.savez(tmp_path / "feed.npz", [1.0], [2.0])
    notes = tftrim.verify(model, model, feeds=[tmp_path / "feed.npz"] * 2).notes
    assert notes.count("the feed's arrays have no names, so they are taken as a, b") == 1


def test_fixed_shapes_and_values():
    model = graph("x: f32[n,m]; flip: bool[]", "y = SelectV2(flip, Neg(x), x)")
    optimized = tftrim.optimize(model, shapes={"x": [5, 7]}, values={"flip": True}, verify=True)
    assert optimized.summary["verification"]["verdict"] == "same"
    assert tftrim.verify(model, optimized, values={"flip": True})
    assert not tftrim.verify(model, optimized, values={"flip": False})


def test_a_missing_output_is_an_error():
    with pytest.raises(tftrim.ModelError, match="lacks"):
        tftrim.verify(graph("x: f32[n]", "y = Neg(x); z = Abs(x)"), graph("x: f32[n]", "y = Neg(x)"))


def test_a_model_that_touches_files_runs_only_if_trusted(tmp_path):
    written = tmp_path / "written"
    plain = graph("x: f32[n]", "y = Neg(x)")
    writing = graph("x: f32[n]", f"y = Neg(x, after=[WriteFile({str(written)!r}, 'text')])")
    for pair in ((plain, writing), (writing, plain)):
        with pytest.raises(tftrim.InputError, match=r"WriteFile.*--trust"):
            tftrim.verify(*pair)
    assert not written.exists()
    assert tftrim.verify(plain, writing, trust=True)
    assert written.exists()


def test_what_no_output_needs_does_not_write_either(tmp_path):
    """TensorFlow evaluates the sizes of a Reshape while it imports the graph."""
    dump = f"DebugIdentity([2, 2], tensor_name='sizes:0', debug_urls=['file://{tmp_path}/dump'])"
    model = graph("x: f32[4]", f"y = Neg(x); z = Reshape(x, {dump})")
    with pytest.raises(tftrim.InputError, match=r"DebugIdentity.*no output needs that.*--trust"):
        tftrim.verify(model, model, outputs="y")
    idle = graph("x: f32[4]", f"y = Neg(x); z = Reshape(x, Identity([2, 2], after=[WriteFile('{tmp_path}/w', 'a')]))")
    assert tftrim.verify(idle, idle, outputs="y")
    assert not list(tmp_path.iterdir())


def test_a_compiled_module_counts_as_code():
    model = graph("x: f32[4]", "y = XlaCallModule(x, version=9, module='', Sout=[[4]], Tout=[f32])")
    with pytest.raises(tftrim.InputError, match=r"XlaCallModule.*--trust"):
        tftrim.verify(model, model)


@pytest.fixture
def wrong_rule():
    @tftrim.register_rule("Relu", math="exact")
    def relu_is_abs(node, patch):
        return patch.replace(node, patch.op("Abs", node.inputs[0]))

    yield
    del REGISTERED["relu-is-abs"]


def test_names_a_wrong_rule_and_writes_nothing(tmp_path, run, wrong_rule):
    text = "a = Identity(AddV2(x, Mul(2.0, 0.1))); bad = Relu(a); y = Tanh(Identity(Mul(bad, Sub(3.0, 1.0))))"
    command = ("optimize", saved(tmp_path, graph("x: f32[n,4]", text)), "-o", tmp_path / "out.pb", "--verify")
    status, data = run(*command, "--json")
    assert status == 1
    assert data["problems"][-1]["node"] == "bad"
    assert "--skip relu-is-abs" in data["problems"][-1]["message"]
    assert not (tmp_path / "out.pb").exists()
    assert run(*command, "--skip", "relu-is-abs")[0] == 0
    assert (tmp_path / "out.pb").exists()


@pytest.mark.parametrize("rounds", [False, True])  # a tie in the condition does not hold back the branches
def test_sees_a_wrong_rule_in_a_branch(wrong_rule, rounds):
    REGISTERED["relu-is-abs"] = REGISTERED["relu-is-abs"]._replace(rounds=rounds)
    arms = [function("f", "a: f32", "r = Relu(a)", "r"), function("g", "a: f32", "r = Relu(Sin(a))", "r")]
    text = "y = StatelessIf(Greater(Sum(x, [0]), 0.0), x, then_branch=fn('f'), else_branch=fn('g'), Tout=[f32])"
    with pytest.raises(tftrim.ModelError, match="other answers"):
        tftrim.optimize(graph("x: f32[4]", text, functions=arms), verify=True)


def test_optimize_writes_nothing_that_is_unproven(tmp_path, run):
    model = saved(tmp_path, graph("x: f32[n]", "y = AddV2(x, RandomUniform([], dtype=f32))"))
    status, text = run("optimize", model, "-o", tmp_path / "out.pb", "--verify")
    assert status == 1
    assert "random" in text
    assert not (tmp_path / "out.pb").exists()
