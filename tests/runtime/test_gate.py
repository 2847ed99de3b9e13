"""`verify` as a gate for CI: metrics, speed, kinds of feeds, and what it says of a difference."""

import base64
import json

import numpy as np
import pytest

import tftrim
from support.graphs import function, graph
from tftrim.runtime.racing import Race, race
from tftrim.runtime.session import Stopwatch
from tftrim.runtime.verification import verifier

ROWS = np.array([[3.0, 4.0], [1.0, 0.9], [0.0, 2.0], [5.0, 1.0]], "float32")
PLAIN = graph("x: f32[n,2]", "y = Identity(x)")


def saved(tmp_path, **models):
    for name, model in models.items():
        (tmp_path / f"{name}.pb").write_bytes(model.SerializeToString())
    return [tmp_path / f"{name}.pb" for name in models]


@pytest.mark.parametrize(
    ("metric", "error"),
    [("norm", 0.2 * np.sqrt(21.81 / 56.81)), ("cosine", 1 - 1.972 / np.sqrt(1.81 * 2.1664)), ("top1", 0.25)],
)
def test_metrics(metric, error):
    other = graph("x: f32[n,2]", "y = Mul(x, [1.0, 1.2])")
    for limit, verdict in ((error * 1.01, "approximate"), (error * 0.99, "different")):
        bound = {"tolerance": limit} if metric == "norm" else {"minimum": 1 - limit}
        result = tftrim.verify(PLAIN, other, feeds={"x": ROWS}, metric=metric, **bound)
        assert result.verdict == verdict
        assert result.outputs[0].relative_error == pytest.approx(error, rel=1e-4)


def test_a_single_score_has_no_direction_to_hide_behind():
    before, after = (graph("x: f32[n,1]", f"y = Mul(x, {scale})") for scale in (1.0, 2.0))
    assert not tftrim.verify(before, after, metric="top1")


@pytest.mark.parametrize(
    "options", [{"minimum": 0.9}, {"metric": "cosine", "tolerance": 1}, {"metric": "l2"}, {"max_slowdown": 0}]
)
def test_options_that_make_no_sense(options):
    with pytest.raises(tftrim.InputError):
        tftrim.verify(PLAIN, PLAIN, **options)


def test_names_the_first_tensor_that_differs_within_a_call():
    def model(scale):
        body = function("f", "a: f32", f"first = Sin(a); second = Mul(first, {scale}); third = Tanh(second)", "third")
        return graph("x: f32[n,4]", "y = Neg(PartitionedCall(x, f=fn('f'), Tout=[f32]))", functions=[body])

    found = tftrim.verify(model(2.0), model(2.1)).as_json()["first_difference"]
    assert (found["tensor"].rpartition("/")[2], found["op"]) == ("second:0", "Mul")


def test_single_outputs_pair_up_and_changed_signatures_are_told():
    result = tftrim.verify(PLAIN, graph("x: f32[4,2]", "z = Identity(x)"))
    assert result
    assert result.signature_changes == [
        "output y of serving_default is gone",
        "output z of serving_default is new",
        "input x of serving_default is float32[4, 2] instead of float32[?, 2]",
    ]


def test_one_slow_feed_fails_the_gate(tmp_path, run, monkeypatch):
    ratios = iter([0.5, 1.3])
    monkeypatch.setattr(verifier, "race", lambda *_: Race(1e-3, next(ratios), 1.0))
    np.save(feed := tmp_path / "x.npy", ROWS)
    status, text = run(
        "verify", *saved(tmp_path, a=PLAIN, b=PLAIN), "--feed", feed, "--feed", feed, "--max-slowdown", 1.1
    )
    assert status == 1
    assert text.count("Too slow") == 1
    assert "feed 2, later calls take 1.30 times as long" in text


def test_a_race_is_fair_while_the_machine_slows_down():
    clock = iter(np.linspace(1, 3, 100))
    first, second = (Stopwatch(0, lambda _, cost=cost: cost * next(clock)) for cost in (0.01, 0.008))
    assert race(first, second).ratio == pytest.approx(0.8, rel=0.02)


TWO = "x: f32[n,2]; s: string[n]"
HALVES = "y = AddV2(Sum({}, 1), StringToNumber(s))"


@pytest.mark.parametrize(
    "body",
    [
        {"instances": [{"x": [1, 2e6], "s": "1"}, {"x": [3, 4], "s": {"b64": base64.b64encode(b"2").decode()}}]},
        {"signature_name": "serving_default", "inputs": {"x": [[1, 2e6]], "s": ["1"]}},
        None,
    ],
)
def test_kinds_of_feeds(tmp_path, body):
    before, after = (graph(TWO, HALVES.format(text)) for text in ("x", "Minimum(x, 1e6)"))
    (tmp_path / "request.json").write_text(json.dumps(body))
    np.save(tmp_path / "x.npy", [[1, 2e6]])
    np.save(tmp_path / "s.npy", ["1"])
    feed = tmp_path / "request.json" if body else f"x={tmp_path}/x.npy,s={tmp_path}/s.npy"
    assert tftrim.verify(before, after, feeds=feed).outputs[0].absolute_error == 1e6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "as a request to TF Serving"),
        ("[]", '"instances"'),
        ('{"instances": [{"x": [1, 2]}, {}]}', "the same keys"),
        ('{"instances": [[1, 2], [3]]}', "values of type float32"),
        ('{"instances": [[1, null]]}', "values of type float32"),
        ('{"inputs": [[1, 2]], "signature_name": "other"}', "signature other"),
    ],
)
def test_bad_requests(tmp_path, text, message):
    (tmp_path / "request.json").write_text(text)
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.verify(PLAIN, PLAIN, feeds=tmp_path / "request.json")
