"""Choosing the ends by key or inside functions, and renaming them."""

import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support import oracle
from support.graphs import function, graph
from support.saved_models import meta_graph, ops_in, save_v1, v1_session

v1 = tf.compat.v1
W = np.random.default_rng(0).standard_normal((4, 4)).astype("float32")
IDS, SCALE = np.array([3, 0, 1], "int32"), np.float32(2)
FEATURES = np.tanh(W[IDS])
SCORES = FEATURES @ W * SCALE


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root, folder = tf.Module(), tmp_path_factory.mktemp("model")
    root.w = tf.Variable(W)

    @tf.function(autograph=False, experimental_attributes={"_noinline": True})
    def embed(ids):
        return tf.tanh(tf.gather(root.w, ids), name="features")

    def serve(ids, scale):
        scores = tf.matmul(embed(ids), root.w, name="head") * scale
        positive = tf.cond(scale > 0, lambda: tf.abs(scores, name="in_branch"), lambda: scores)
        return {"scores": scores, "positive": positive}

    specs = [tf.TensorSpec([None], "int32", "ids"), tf.TensorSpec([], "float32", "scale")]
    other = tf.function(lambda ids: {"count": tf.size(ids)}, specs[:1], autograph=False)
    tf.saved_model.save(
        root, str(folder), {"serving_default": tf.function(serve, specs, autograph=False), "other": other}
    )
    return folder


def served(model, folder, key="serving_default", **inputs):
    model.save(f"{folder}/out/")
    outputs = tf.saved_model.load(f"{folder}/out").signatures[key](**{k: tf.constant(x) for k, x in inputs.items()})
    return {key: value.numpy() for key, value in outputs.items()}


def assert_equal(actual, **expected):
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        oracle.assert_same(value, actual[key])


@pytest.mark.parametrize("opened", [tftrim.load, tftrim.optimize])
def test_an_output_inside_a_function_gets_its_key_and_the_other_keys_stay(model, tmp_path, opened):
    cut = opened(model, outputs="embedding=features,scores")
    assert_equal(served(cut, tmp_path, ids=IDS, scale=SCALE), embedding=FEATURES, scores=SCORES)
    assert cut.signatures["serving_default"]["outputs"]["embedding"] == "embedding:0"


def test_an_input_that_no_output_needs_goes(model, tmp_path):
    assert_equal(served(tftrim.optimize(model, outputs="features"), tmp_path, ids=IDS), features=FEATURES)


def test_an_input_inside_a_function_cuts_off_all_before_it(model, tmp_path):
    cut = tftrim.optimize(model, inputs="hidden=features")
    assert_equal(served(cut, tmp_path, hidden=FEATURES, scale=SCALE), scores=SCORES, positive=np.abs(SCORES))
    assert ops_in(tmp_path / "out").count("Placeholder") == 2


def test_a_key_chooses_its_signature(model, tmp_path):
    cut = tftrim.optimize(model, outputs="count")
    assert list(cut.signatures) == ["other"] and any("serving_default is left out" in note for note in cut.notes)
    assert_equal(served(cut, tmp_path, "other", ids=IDS), count=np.int32(3))


def test_a_kept_tensor_inside_a_function_has_its_name(model):
    kept = tftrim.optimize(model, keep="features,head")
    assert set(kept.signatures) == {"serving_default", "other"}
    ((features, head),) = oracle.run(kept.to_bytes(), ["features", "head"], {"serving_default_ids": IDS})
    oracle.assert_same(FEATURES, features), oracle.assert_same(FEATURES @ W, head)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ("cond/in_branch", "is not always computed by .*If node cond"),
        ("featurs", "did you mean features"),
        ("Identity", "names several tensors"),
        ("a=features,a=head", "key a is given twice"),
        ("=features", "KEY=TENSOR"),
    ],
)
def test_an_end_that_cannot_be_is_refused(model, outputs, message):
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.optimize(model, outputs=outputs)


def test_a_function_that_runs_twice_is_told_apart_by_its_call():
    source = graph(
        "x: f32[n]", "first = f(x); y = f(first)", functions=[function("f", "a: f32", "h = Sin(a); b = Neg(h)", "b")]
    )
    with pytest.raises(tftrim.InputError, match=r"as in .*first/h:0"):
        tftrim.load(source, outputs="h")
    cut = tftrim.optimize(source, outputs="one=first/h,two=y/h").to_bytes()
    oracle.assert_same([np.sin(W[0]), np.sin(-np.sin(W[0]))], oracle.run(cut, ["one", "two"], {"x": W[0]})[0])


@pytest.mark.parametrize(("inputs", "names"), [("next:0,next:1", ["next:0", "next:1"]), ("a=next:0,b=next:1", "ab")])
def test_every_port_of_an_iterator_can_be_an_input(inputs, names):
    with v1_session() as session:
        a, b = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices((W, W))).get_next("next")
        tf.subtract(a, b, "y")
    cut = tftrim.optimize(session.graph.as_graph_def(), inputs=inputs, outputs="y")
    assert "Iterator" not in str(cut.to_graph_def())
    oracle.assert_same(W[0] - W[1], oracle.run(cut.to_bytes(), ["y"], dict(zip(names, W)))[0][0])


def test_keys_and_signatures_are_renamed_and_so_are_their_tensors(model, tmp_path):
    names = {"ids": "tokens", "scores": "positive", "positive": "class scores", "other": "counting"}
    renamed = tftrim.optimize(model, rename=names, values={"scale": 2})
    answers = served(renamed, tmp_path, tokens=IDS)
    assert_equal(answers, positive=SCORES, **{"class scores": np.abs(SCORES)})
    assert list(meta_graph(tmp_path / "out").signature_def["counting"].inputs) == ["tokens"]
    oracle.assert_same(SCORES, oracle.run(renamed.to_bytes(), ["positive"], {"tokens": IDS})[0][0])


def test_a_renamed_signature_keeps_its_method_and_its_sparse_input(tmp_path):
    with v1_session() as session:
        x = v1.sparse_placeholder("float32")
        save_v1(session, tmp_path / "model", {"old": ({"x": x}, {"y": tf.reduce_sum(x.values)})})
    tftrim.optimize(tmp_path / "model", rename={"old": "new", "x": "terms"}, output=f"{tmp_path}/out/")
    before, after = (
        meta_graph(tmp_path / "model").signature_def["old"],
        meta_graph(tmp_path / "out").signature_def["new"],
    )
    assert (after.method_name, dict(after.inputs)) == (before.method_name, {"terms": before.inputs["x"]})


def test_tensors_of_a_graph_def_are_renamed_whatever_their_port():
    source = graph("x: f32[4]", "h = Sin(x); a, b = Split(0, Neg(h), num_split=2)")
    names = {"x:0": "h", "a:1": "a", "a": "x", "h": "hidden"}
    renamed = tftrim.optimize(source, rename=names).to_bytes()
    ((hidden, *halves),) = oracle.run(renamed, ["hidden", "x", "a"], {"h": W[0]})
    oracle.assert_same(np.sin(W[0]), hidden), oracle.assert_same(-np.sin(W[0]), np.concatenate(halves))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"y": "z"}, "z is taken"),
        ({"y": "x"}, "x is taken"),
        ({"y": "a b"}, "use letters"),
        ({"Y": "a"}, "did you mean y"),
        ({"y": "a", "y:0": "b"}, "two names"),
    ],
)
def test_a_name_that_cannot_be_is_refused(names, message):
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.optimize(graph("x: f32[4]", "y = Sin(x); z = Cos(x)"), rename=names)


def test_verification_follows_the_edits(tmp_path):
    def serve(x, y):
        hidden = tf.sin(tf.cast(x, "float16") * tf.cast(y, "float16"), "hidden")
        return {"a": tf.reshape(hidden, [4, 1, 2]), "b": y + 1}

    specs = [tf.TensorSpec([4, 2], "uint8", "x"), tf.TensorSpec([4, 2], "float32", "y")]
    root = tf.Module()
    tf.saved_model.save(root, str(tmp_path), tf.function(serve, specs, autograph=False))
    edits = {"rename": {"x": "y", "y": "x", "b": "c"}, "dtypes": {"x": "float32", "y": "int8"}, "batch": "any"}
    model = tftrim.optimize(tmp_path, outputs="a,b,h=hidden", precision="float32", verify=True, **edits)
    statuses = {each["name"]: each["status"] for each in model.summary["verification"]["outputs"]}
    assert statuses.keys() == {"a", "b", "h"} and set(statuses.values()) <= {"same", "approximate"}
    assert "--verify compares batches of 4 only, since the original takes no others" in model.notes


def test_an_iterator_that_is_no_input_is_named():
    with v1_session() as session:
        features, _ = tf.compat.v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(([1.0], 0))).get_next()
        tf.negative(features, "y")
    notes = tftrim.optimize(session.graph_def, outputs="y").notes
    assert any(note.endswith("--inputs: IteratorGetNext:0") for note in notes)
