"""What the report says became of each node, and where it may be written."""

import json
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
from click.testing import CliRunner

from support.graphs import function, graph
from support.oracle import tf
from tftrim.api.report import short_name
from tftrim.cli import tftrim

SCALE = function("scale", "a: f32; k: f32", "product = Mul(a, k); r = Tanh(product)", "r")
NEGATE = function("negate", "a: f32; k: f32", "r = Neg(a)", "r")


def signatures_in(page):
    signatures = json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])["signatures"]
    return [{side: drawing["nodes"] for side, drawing in each.items()} for each in signatures]


def fates_in(page, signature=0):
    """By name: the outcome, the steps, and the op that does the node's work now."""
    before, after = signatures_in(page)[signature].values()
    return {n["name"]: (n["outcome"], n["steps"], n["heir"] is not None and after[n["heir"]]["op"]) for n in before}


def test_chains_of_successors_are_followed(report):
    text = "a = Relu(x); b = Relu(x); c = Identity(b); y = Sub(Exp(a), c); unused = Sin(x)"
    fates = fates_in(report(graph("x: f32[n]", text), "--outputs", "y"))
    assert fates["y"] == ("kept", [], "Sub")
    assert fates["unused"] == ("removed", ["prune"], False)
    assert sorted(fates[name] for name in "ab") == [("kept", [], "Relu"), ("replaced", ["merge-duplicates"], "Relu")]
    assert (fates["c"][0], fates["c"][1][0], fates["c"][2]) == ("replaced", "bypass-identities", "Relu")


def test_an_edited_node_is_not_gone(report):
    fates = fates_in(report(graph("x: f32[n]", "y = Relu(x, device='/cpu:0')"), "--strip-devices"))
    assert fates["y"] == ("edited", ["strip-devices"], "Relu")


def test_a_node_of_a_function_has_a_fate_at_each_call(report):
    text = "one = scale(x, f32(1.0)); two = scale(one, f32(2.0)); y = Exp(two)"
    fates = fates_in(report(graph("x: f32[n]", text, functions=[SCALE])))
    assert fates["one"] == ("inlined", ["inline-calls"], False)
    assert fates["one/product"][::2] == ("replaced", "Placeholder")
    assert fates["two/product"] == ("kept", [], "Mul")


def test_only_the_taken_branch_lives_on(report):
    choice = "If({}, x, f32(3.0), then_branch=fn('scale'), else_branch=fn('negate'), Tout=[f32])"
    text = f"sure = {choice.format(False)}; open = {choice.format('p')}; y = Sub(sure, open)"
    fates = fates_in(report(graph("x: f32[n]; p: bool[]", text, functions=[SCALE, NEGATE])))
    outcomes = {name: outcome for name, (outcome, _, _) in fates.items() if name.endswith("/r")}
    assert outcomes == {
        "sure/scale/r": "removed",
        "sure/negate/r": "kept",
        "open/scale/r": "kept",
        "open/negate/r": "kept",
    }


@pytest.mark.parametrize("more", [(), ("--keep-objects",)])
def test_a_saved_model_shows_the_insides_of_each_signature(report, tmp_path, more):
    module = tf.Module()
    module.w = tf.Variable([[1.0, 2.0]], name="w")
    spec = tf.TensorSpec([None, 1])
    bodies = {"other": lambda x: tf.sin(x), "serving_default": lambda x: tf.nn.relu(x @ module.w)}
    tf.saved_model.save(module, tmp_path / "saved", {k: tf.function(f, [spec]) for k, f in bodies.items()})
    page = report(tmp_path / "saved", *more, output="small/")
    for index, op in enumerate(["Relu", "Sin"]):
        assert [fate for name, fate in fates_in(page, index).items() if name.endswith(f"/{op}")] == [("kept", [], op)]
    assert fates_in(page)["w"] == (("kept", [], "VarHandleOp") if more else ("edited", ["freeze-variables"], "Const"))


def test_given_shapes_and_values_show(report):
    page = report(graph("x: f32[n,m]; k: f32[]", "y = Mul(x, k)"), "--shape", "x=rows,4", "--set", "k=2")
    for nodes in signatures_in(page)[0].values():
        assert [node["tensors"] for node in nodes if node["name"] == "y"] == [[["float32", "[rows, 4]"]]]
    assert "now a constant" in page.read_text()


def test_the_report_changes_nothing_and_repeats(report, tmp_path):
    model = graph("x: f32[n]", "y = Exp(scale(x, f32(1.0)))", functions=[SCALE])
    assert report(model).read_bytes() == report(model).read_bytes()
    CliRunner().invoke(tftrim, ["optimize", f"{tmp_path}/model.pb", "-o", f"{tmp_path}/plain.pb"])
    assert (tmp_path / "plain.pb").read_bytes() == (tmp_path / "small.pb").read_bytes()


@pytest.mark.parametrize(
    ("output", "page", "message"),
    [
        ("out.pb", "model.pb", "is the input"),
        ("out.pb", "link.html", "is the input"),
        ("out.html", "./out.html", "overlap"),
        ("out/", "out/report.html", "overlap"),
        ("out/model.json", "out/report.html", "overlap"),
        ("out.pb", "other.pb", "does not end in .html"),
        ("out.pb", ".", "must be a file"),
        ("out.pb", "", "must be a file"),
        ("out.pb", "notes/report.html", "not a writable folder"),
    ],
)
def test_a_bad_path_is_refused_before_the_work(tmp_path, monkeypatch, output, page, message):
    monkeypatch.chdir(tmp_path)
    Path("model.pb").write_bytes(graph("x: f32[n]", "y = Relu(x)").SerializeToString())
    Path("link.html").symlink_to("model.pb")
    Path("notes").touch()
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = CliRunner().invoke(tftrim, ["optimize", "model.pb", "-o", output, "--report", page])
    assert result.exit_code == 2
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def weights(*shapes):
    return [np.random.default_rng(seed).standard_normal(shape).astype("float32") for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("output", ["small.pb", "served/"])
def test_a_convolution_and_the_weights_around_it_live_on(report, output):
    text = """filter = Const(f); scale = Const(s); shift = Const(b)
conv = Conv2D(x, filter, strides=[1, 1, 1, 1], padding='SAME'); y = Relu(AddV2(Mul(conv, scale), shift))"""
    model = graph("x: f32[n,4,4,64]", text, **dict(zip("fsb", weights((3, 3, 64, 64), 64, 64))))
    fates = fates_in(report(model, output=output))
    assert fates["conv"][::2] == ("edited", "Conv2D")
    for name in ("filter", "scale", "shift"):
        assert fates[name][0] == "folded" and fates[name][2] in ("Const", "ReadVariableOp")


def test_merged_products_lead_to_the_product_and_not_to_the_split(report):
    layer = "{0} = MatMul(x, w{0}); {0}_heads = Reshape(BiasAdd({0}, b{0}), [-1, 4, 4])\n"
    text = "".join(map(layer.format, "qkv"))
    text += "scores = BatchMatMulV2(q_heads, k_heads, adj_y=True); y = BatchMatMulV2(Softmax(scores), v_heads)"
    arrays = dict(zip(["wq", "wk", "wv", "bq", "bk", "bv"], weights(*[(16, 16)] * 3, *[16] * 3)))
    page = report(graph("x: f32[n,16]", text, **arrays))
    before, after = signatures_in(page)[0].values()
    heirs = {node["name"]: node["heir"] for node in before}
    assert heirs["q"] == heirs["k"] == heirs["v"] != heirs["scores"]
    assert [after[heirs[name]]["op"] for name in ("q", "scores")] == ["MatMul", "BatchMatMulV2"]


def test_equal_signatures_both_keep_their_nodes_and_may_be_renamed(report, tmp_path):
    module = tf.Module()
    module.w = tf.Variable([[1.0, 2.0]], name="w")
    module.serve = tf.function(lambda x: {"y": tf.nn.relu(x @ module.w)}, [tf.TensorSpec([None, 1])], autograph=False)
    tf.saved_model.save(module, tmp_path / "saved", dict.fromkeys(["serving_default", "serve"], module.serve))
    page = report(tmp_path / "saved", "--rename", "serve=other", "--rename", "y=z", output="small/")
    for index in range(2):
        assert [fate[::2] for name, fate in fates_in(page, index).items() if name.endswith("/Relu")] == [
            ("kept", "Relu")
        ]
    assert all(text in page.read_text() for text in ("Ops of all 2 signatures", "serve → other", "y → z"))


@pytest.mark.parametrize("seed", range(8))
def test_closed_scopes_draw_no_cycle(report, seed):
    """The fixture looks for one."""
    random, names, model = Random(seed), ["x"], graph("x: f32[n]", "y = Neg(x)")
    for count in range(30):
        name = "/".join([*random.choices("abc", k=random.randrange(3)), f"n{count}"])
        node = model.node.add(name=name, op="Atan2", input=random.choices(names[-4:], k=2))
        node.attr["T"].type = 1
        names.append(name)
    assert {node["name"] for node in signatures_in(report(model))[0]["before"]} >= set(names)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/a/bert/saved_model", "bert/saved_model"),
        ("/a/bert/3/saved_model.pb", "bert/3/saved_model.pb"),
        ("/a/b.pb", "b.pb"),
    ],
)
def test_the_title_tells_the_model_and_no_more_of_its_path(path, name):
    assert short_name(Path(path)) == name
