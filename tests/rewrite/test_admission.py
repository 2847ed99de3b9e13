"""What the commit admits, and the reasons that it gives for the rest."""

import numpy as np
import pytest

import tftrim
from support import oracle
from support.graphs import graph
from support.rewrites import op_types
from tftrim.api.optimize import Optimization
from tftrim.api.request import Request
from tftrim.rewrite.admission import Refusal
from tftrim.rewrite.commit import Commit

PAIR = "a: f32[3]; b: f32[3]"
TABLE = """
    table = HashTableV2(key_dtype=i64, value_dtype=f32, shared_name="t")
    init = LookupTableImportV2(table, i64([1, 2, 3]), [0.5, 1.5, 2.5])
"""


@pytest.fixture
def merging():
    @tftrim.register_rule("Tanh", "LookupTableFindV2", math="exact")
    def merge_pairs(node, patch):
        """f(a), f(b) -> Unpack(f(Pack(a, b)))."""
        port = int(node.op != "Tanh")
        pair = [each for each in patch.scope.graph if each.op == node.op and each.inputs[port].shape.rank == 1]
        if len(pair) != 2 or node is not pair[0]:
            return None
        inputs = list(node.inputs)
        inputs[port] = patch.op("Pack", *(each.inputs[port] for each in pair))
        parts = patch.node("Unpack", patch.like(node, *inputs), num=2).outputs
        return patch.replace(pair[0], parts[0]).replace(pair[1], parts[1])


def optimize(model, outputs, **options):
    run = Optimization(model, Request(outputs=outputs, **options))
    run.simplify()
    run.finish()
    return tftrim.Model(run.package).to_graph_def(), {Refusal(reason) for _, reason in run.journal.refusals}


@pytest.mark.parametrize(
    "text",
    [
        "y = Mul(Sin(Tanh(a)), Tanh(b))",
        "y = Mul(Sin(Tanh(a)), Tanh(Cos(Exp(Abs(b)))))",
        "c = Assert(All(Less(b, 9.0), 0), b); y = Mul(Tanh(a), Tanh(Identity(b, after=[c])))",
    ],
)
def test_independent_chains_merge(merging, text):
    model = graph(PAIR, text)
    result, _ = optimize(model, "y")
    assert op_types(result).count("Tanh") == 1
    oracle.assert_same_answers(model, result, ["y"], oracle.sample_feeds(PAIR))


@pytest.mark.parametrize("other", ["z = Tanh(b)", "z = Mul(y, Tanh(b))"])
def test_an_output_still_needs_only_its_own_inputs(merging, other):
    result, refusals = optimize(graph(PAIR, f"y = Sin(Tanh(a)); {other}"), "y,z")
    assert refusals == {Refusal.NEEDS_MORE}
    a = np.float32([1, 2, 3])
    oracle.assert_same(np.sin(np.tanh(a)), oracle.run(result, ["y"], {"a": a})[0][0])


def test_a_merge_spares_an_output_that_it_does_not_reach(merging):
    result, _ = optimize(graph(PAIR, "y = Mul(Tanh(a), Tanh(b)); z = Sin(a)"), "y,z")
    assert op_types(result).count("Tanh") == 1
    oracle.assert_same(np.float32([0, 0, 0]), oracle.run(result, ["z"], {"a": [0, 0, 0]})[0][0])


@pytest.mark.parametrize(("outputs", "lookups"), [("y,init", 1), ("y,first,init", 2)])
def test_lookups_in_a_frozen_table_merge(merging, outputs, lookups):
    text = "first = LookupTableFindV2(table, a, -1.0); y = Sub(first, LookupTableFindV2(table, b, -1.0))"
    result, _ = optimize(graph("a: i64[2]; b: i64[2]", TABLE + text), outputs)
    assert op_types(result).count("LookupTableFindV2") == lookups
    with oracle.session(result) as session:
        session.run("init")
        assert session.run("y:0", {"a:0": [3, 7], "b:0": [1, 2]}).tolist() == [2.0, -2.5]
        assert lookups == 1 or session.run("first:0", {"a:0": [3, 7]}).tolist() == [2.5, -1.0]


def test_lookups_in_a_table_that_changes_stay_apart(merging):
    text = TABLE.replace("HashTableV2", "MutableHashTableV2")
    text += "y = Sub(LookupTableFindV2(table, a, -1.0), LookupTableFindV2(table, b, -1.0))"
    assert op_types(optimize(graph("a: i64[2]; b: i64[2]", text), "y,init")[0]).count("LookupTableFindV2") == 2


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("y = Tanh(Mul(Tanh(a), b))", Refusal.CYCLE),
        ("f, t = Switch(b, Greater(Sum(b, 0), 0.0)); y = Mul(Tanh(a), Merge(f, Tanh(t)))", Refusal.BRANCH),
    ],
)
def test_an_unsound_merge_is_refused(merging, text, refusal):
    model = graph(PAIR, text)
    result, refusals = optimize(model, "y")
    assert refusal in refusals
    oracle.assert_same_answers(model, result, ["y"], oracle.sample_feeds(PAIR))


@pytest.mark.parametrize(("device", "ops"), [("", "Split"), ("/GPU:0", "Slice")])
def test_a_new_node_has_a_kernel_on_its_device(device, ops):
    halves = (f"Slice(x, [{start}], [2], device='{device}')" for start in (0, 2))
    result, refusals = optimize(graph("x: i64[4]", "y = Mul({}, {})".format(*halves)), "y")
    assert set(op_types(result)) == {"Mul", ops}
    assert (Refusal.NO_KERNEL in refusals) == bool(device)


@pytest.mark.parametrize("narrow", ["float8_e5m2", "int4"])
def test_casts_do_not_merge_into_one_that_the_cpu_lacks(narrow):
    through = "f32" if "float" in narrow else "i32"
    model = graph("x: bool[n]", f"y = Cast(Cast(Cast(x, DstT={through}), DstT={narrow}), DstT={through})")
    oracle.assert_same_answers(model, optimize(model, "y")[0], ["y"], oracle.sample_feeds("x: bool[n]"))


def test_an_error_in_the_middle_of_a_commit_stops_the_run(monkeypatch):
    monkeypatch.setattr(Commit, "_remove_unused", lambda self: 1 / 0)
    with pytest.raises(tftrim.TftrimError, match="bypass-identities stopped halfway"):
        tftrim.optimize(graph("x: f32[n]", "y = Sin(Identity(x))"))


def test_running_out_of_rounds_is_said(monkeypatch):
    monkeypatch.setattr("tftrim.transforms.rounds.MAX_ROUNDS", 1)
    model = tftrim.optimize(graph("x: f32[n]", "y = Sin(Identity(x))"))
    assert any("stopped after 1 rounds" in note for note in model.notes)
