"""`--target`, judged by the recorded signatures and by the answers on the installed TensorFlow."""

import pytest

import tftrim
from support.graphs import function, graph
from support.newer_graphs import NEWER_GRAPHS, newer_graph
from tftrim.core import proto
from tftrim.targets.releases import RELEASES, find_release
from tftrim.transforms.pipeline import REGISTERED


def target_errors(model, target):
    return [problem for problem in tftrim.check(model, target=target) if problem.code == "target"]


@pytest.mark.parametrize("name", NEWER_GRAPHS)
def test_older_spellings_give_the_same_answers(name):
    model = newer_graph(name)
    assert target_errors(model, "1.15")
    assert not target_errors(tftrim.optimize(model, target="1.15", verify=True).to_bytes(), "1.15")


def test_what_the_target_knows_stays():
    optimized = proto.GraphDef.FromString(tftrim.optimize(newer_graph("batch matmul"), target="2.8").to_bytes())
    assert "BatchMatMulV3" in [node.op for node in optimized.node]


def test_all_that_remains_is_listed_with_its_first_release(tmp_path, run):
    text = """
        op = Xlog1py(x, x)
        attr = TopKV2(x, 2, index_type=i64)
        value = MaxPool(m, ksize=[1,2,2,1], strides=[1,1,1,1], padding='EXPLICIT', explicit_paddings=[0,0,1,0,0,0,0,0])
        dtype = Cast(x, DstT=float8_e5m2)
        call = If(c, x, then_branch=fn('f'), else_branch=fn('f'), Tout=[f32])
    """
    model = graph(
        "x: f32[n]; m: f32[1,4,4,1]; c: bool[]", text, functions=[function("f", "a: f32", "r = Ndtri(a)", "r")]
    )
    (tmp_path / "model.pb").write_bytes(model.SerializeToString())
    arguments = ("optimize", tmp_path / "model.pb", "-o", tmp_path / "out.pb", "--only", "constants")
    status, data = run(*arguments, "--target", "1.15", "--json")
    assert status == 1
    assert not (tmp_path / "out.pb").exists()
    releases = {problem["node"]: problem["message"].rpartition(" ")[2] for problem in data["problems"]}
    assert releases == {"op": "2.4", "attr": "2.15", "value": "2.4", "dtype": "2.12", "r": "2.4"}
    assert run(*arguments, "--target", "2.15")[0] == 0


def test_versions_can_rule_a_release_out():
    model = graph("x: f32[n]", "y = Neg(x)")
    model.versions.min_consumer = 900
    assert target_errors(model, "2.4")[0].message.endswith("2.8")
    assert not target_errors(model, "2.8")


def test_no_rule_brings_in_an_op_that_the_target_lacks():
    @tftrim.register_rule("Log1p", math="exact")
    def use_newer_op(node, patch):
        return patch.replace(node, patch.op("Xlog1py", node.inputs[0], node.inputs[0]))

    try:
        model = graph("x: f32[n]", "y = Log1p(x)")
        fired = [tftrim.optimize(model, target=target).summary["rules"] for target in ("1.15", "2.4")]
    finally:
        del REGISTERED["use-newer-op"]
    assert ["use-newer-op" in rules for rules in fired] == [False, True]


def test_check_and_info(tmp_path, run):
    path = tmp_path / "model.pb"
    path.write_bytes(newer_graph("default attrs").SerializeToString())
    status, text = run("check", path, "--target", "2.10")
    assert status == 1
    assert "no attr grad_a, grad_b" in text and "optimize --target 2.8" in text and "taken as 2.8" in text
    assert run("info", path, "--json")[1]["oldest_release"] == "2.22"
    tftrim.optimize(path, target="1.15").save(tmp_path / "old.pb")
    assert run("info", tmp_path / "old.pb", "--json")[1]["oldest_release"] == "1.15"


@pytest.mark.parametrize(
    ("version", "name", "is_noted"),
    [
        ("1.15", "1.15", False),
        ("2.4.4", "2.4", False),
        ("2.10", "2.8", True),
        ("2.0", "1.15", True),
        ("9.0", None, True),
    ],
)
def test_a_version_means_the_nearest_older_release(version, name, is_noted):
    notes = []
    assert find_release(version, notes).name == (name or RELEASES[-1].name)
    assert bool(notes) == is_noted


@pytest.mark.parametrize("version", ["1.14", "two", "", "2", 2.1])
def test_bad_versions(version):
    with pytest.raises(tftrim.InputError, match=r"1\.15, 2\.4"):
        find_release(version, [])
