"""`--tune`. The models run for real, but a script gives the results of the races."""

import numpy as np
import pytest

import tftrim
from support.graphs import graph
from tftrim.rewrite import Math, Stage, graph_pass
from tftrim.rewrite.step import step_of
from tftrim.runtime.racing import Race, race
from tftrim.runtime.session import Stopwatch
from tftrim.runtime.tuning import tuner
from tftrim.transforms.pipeline import REGISTERED

MODEL = graph("x: f32[n,m]", "a = Square(x); y = Tanh(a)")
FEEDS = [{"x": np.arange(6).reshape(2, 3) / 6}, {"x": np.ones((5, 1))}]


def respelling(name, old, new, *, math=Math.SAFE, by_default=False):
    def run(scope):
        for node in scope.graph:
            if node.op == old and scope.record(node, node):
                scope.graph.recast(node, new, node.inputs * (2 if new in ("Mul", "MatMul") else 1))

    run.__name__ = name
    return step_of(graph_pass(Stage.LOWER, ops=(old,), math=math, by_default=by_default, choice=True)(run))


AS_MUL = respelling("as-mul", "Square", "Mul")


@pytest.fixture
def stage(monkeypatch):
    """Registers choices, and scripts the ratio of each race in turn."""

    def prepare(steps, ratios, noise=1.0):
        for step in steps:
            monkeypatch.setitem(REGISTERED, step.name, step)
        script = list(ratios)
        monkeypatch.setattr(tuner, "race", lambda *_, **__: Race(1e-3, script.pop(0), noise))
        return script

    return prepare


def verdicts(model):
    return {choice["flags"]: choice["verdict"] for choice in model.summary["tuning"]["choices"]}


@pytest.mark.parametrize(
    ("ratios", "noise", "verdict"),
    [
        ([0.8, 1.0, 1.0, 0.8], 1.0, "kept"),
        ([0.5, 1.1], 1.0, "slower"),
        ([1.1], 1.0, "slower"),
        ([0.99, 0.99], 1.0, "no gain"),
        ([0.9, 0.9], 1.2, "no gain"),
        ([0.8, 0.8, 1.0, 1.0], 1.0, "no gain"),
        ([0.8, 0.8, 0.8, 6.0], 1.0, "slower"),
    ],
)
def test_a_choice_must_gain_twice_and_slow_no_feed(stage, ratios, noise, verdict):
    script = stage([AS_MUL], ratios, noise)
    model = tftrim.optimize(MODEL, tune=True, feeds=FEEDS)
    assert verdicts(model) == {"--enable as-mul": verdict} and not script
    assert model.summary["verification"]["verdict"] == "same"
    assert model.to_bytes() == tftrim.optimize(MODEL, enable="as-mul" if verdict == "kept" else ()).to_bytes()


def test_the_flags_give_the_same_model_again(stage, run, tmp_path):
    stage([respelling("as-mul", "Square", "Mul", by_default=True)], [0.7] * 6)
    tftrim.load(MODEL).save(path := tmp_path / "m.pb")
    status, text = run("optimize", path, "-o", tmp_path / "tuned.pb", "--tune")
    assert status == 0 and "takes 0.70 of the time" in text and "The answers are the same" in text
    assert "x [1, 32]" in text and "x [1, 6]" in text and "generated, a batch" in text
    flags = text.partition("without TensorFlow: ")[2].splitlines()[0].split()
    assert flags == ["--skip", "as-mul"]
    run("optimize", path, "-o", tmp_path / "again.pb", *flags)
    assert (tmp_path / "again.pb").read_bytes() == (tmp_path / "tuned.pb").read_bytes()


def test_a_choice_that_fails_or_changes_the_answers_is_dropped(stage):
    stage([respelling("wrong", "Tanh", "Sin"), respelling("broken", "Square", "MatMul")], [0.5] * 2)
    model = tftrim.optimize(MODEL, tune=True, feeds=FEEDS)
    assert verdicts(model) == {"--enable wrong": "other answers", "--enable broken": "fails"}
    assert model.to_bytes() == tftrim.optimize(MODEL).to_bytes()


def test_what_is_idle_too_loose_or_already_chosen_is_not_tried(stage):
    stage([AS_MUL, respelling("idle", "Exp", "Exp"), respelling("loose", "Tanh", "Tanh", math=Math.FAST)], [])
    assert verdicts(tftrim.optimize(MODEL, tune=True, skip="as-mul")) == {}


def test_the_budget_ends_the_search(stage):
    stage([AS_MUL], [])
    assert verdicts(tftrim.optimize(MODEL, tune=1e-9)) == {"--enable as-mul": "out of time"}


def test_an_interruption_leaves_nothing(stage, monkeypatch, tmp_path):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    stage([AS_MUL], [])
    monkeypatch.setattr(tuner, "race", interrupt)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        tftrim.optimize(MODEL, tune=True, output=f"{tmp_path}/served/")
    assert list(tmp_path.iterdir()) == []


def test_feeds_keep_the_names_of_the_original(stage):
    stage([AS_MUL], [0.8] * 4)
    model = tftrim.optimize(MODEL, tune=True, feeds=FEEDS, rename={"x": "image", "y": "scores"})
    assert verdicts(model) == {"--enable as-mul": "kept"}


def test_futile_tuning_is_refused(tmp_path):
    with pytest.raises(tftrim.InputError, match="another runtime"):
        tftrim.optimize(MODEL, tune=True, output=tmp_path / "web" / "model.json")
    with pytest.raises(tftrim.InputError, match="above 0"):
        tftrim.optimize(MODEL, tune=0.0)


def test_a_hopeless_race_ends_early():
    laps = []
    slow = Stopwatch(0, lambda _: laps.append(1) or 0.1)
    assert race(Stopwatch(0, lambda _: 0.01), slow, hopeless=1.3).ratio == pytest.approx(10)
    assert len(laps) == 3
