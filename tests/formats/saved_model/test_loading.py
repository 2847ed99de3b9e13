"""What a loader or a server does before the first request: tags, initializers, warm-up, and the files it looks for."""

import sys

import numpy as np
import pytest

import tftrim
from support.oracle import tf, v1
from support.saved_models import assert_answers, meta_graph, save_v1, v1_session
from tftrim.core.tensors import as_tensor
from tftrim.formats.saved_model.layout import WARMUP_FILE
from tftrim.formats.saved_model.warmup import warmup_requests, write_warmup

CALL = [("serving_default", {"ids": np.int64([5, 6])})]


def table_graph():
    table = v1.lookup.StaticHashTable(v1.lookup.KeyValueTensorInitializer(np.int64([5]), np.float32([2])), -1.0)
    y = tf.identity(table.lookup(v1.placeholder(tf.int64, [None], "ids")), "y")
    v1.tables_initializer()
    return y


@pytest.mark.parametrize("outputs", [None, "y", "y,init_all_tables"])
def test_a_frozen_graph_fills_its_table_as_a_saved_model_and_keeps_its_initializer_as_a_graph(outputs, tmp_path):
    with v1_session() as session:
        table_graph()
    model = tftrim.optimize(session.graph_def, outputs=outputs)
    model.save(f"{tmp_path}/out/")
    assert_answers(tmp_path / "out", CALL, [{"y": np.float32([2, -1])}])
    with v1_session() as session:
        tf.import_graph_def(model.to_graph_def(), name="")
        session.run("init_all_tables")
        assert session.run("y:0", {"ids:0": [5]}) == [2]


def test_verification_fills_the_tables_of_a_frozen_graph(tmp_path):
    with v1_session() as session:
        table_graph()
    (tmp_path / "in.pb").write_bytes(session.graph_def.SerializeToString())
    checks = {"verify": True, "python": sys.executable, "feeds": CALL[0][1]}
    model = tftrim.optimize(tmp_path / "in.pb", outputs="y", output=tmp_path / "out.pb", **checks)
    assert model.summary["verification"]["verdict"] == "same"
    assert "to fill the tables, run init_all_tables once" in model.notes


def test_a_checkpoint_becomes_a_model_with_the_tag_serve_its_tables_and_its_local_variables(tmp_path):
    with v1_session() as session:
        local = v1.get_local_variable("local", initializer=1.0)
        tf.add(table_graph() * v1.get_variable("w", initializer=3.0), local, "z")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
    tftrim.optimize(tmp_path / "model.meta", outputs="z", output=f"{tmp_path}/out/")
    assert_answers(tmp_path / "out", CALL, [{"z": np.float32([7, -2])}])


def test_local_variables_are_initialized_without_an_init_op(tmp_path):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [2])
        y = x * v1.get_local_variable("w", initializer=[2.0, 3.0])
        save_v1(session, tmp_path / "in", {"serving_default": ({"x": x}, {"y": y})})
    tftrim.optimize(tmp_path / "in", output=f"{tmp_path}/out/")
    assert_answers(tmp_path / "out", [("serving_default", {"x": np.float32([1, 1])})], [{"y": np.float32([2, 3])}])


@pytest.mark.parametrize("has_head", [True, False])
def test_a_training_checkpoint_gives_its_predictions(has_head, tmp_path):
    with v1_session() as session:
        x, labels = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.int64, [None], "labels")
        w, b = v1.get_variable("w", [3, 2]), v1.get_variable("b", [2])
        logits = tf.add(x @ w, b, "logits")
        if has_head:
            tf.nn.softmax(logits, name="probs")
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)) + tf.nn.l2_loss(w)
        v1.summary.scalar("accuracy", tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32)))
        v1.train.AdamOptimizer().minimize(loss)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
    (ends,) = tftrim.optimize(tmp_path / "model.meta").signatures.values()
    assert (list(ends["inputs"]), list(ends["outputs"])) == (["x"], ["probs" if has_head else "logits"])


@pytest.fixture
def model(tmp_path):
    with v1_session() as session:
        x, gain = v1.placeholder(tf.float32, [None, None], "x"), v1.placeholder(tf.float32, [], "gain")
        y = x * gain / v1.placeholder_with_default(2.0, [], "heat")
        signatures = {"serving_default": ({"x": x, "gain": gain}, {"y": y}), "other": ({"x": x}, {"y": -x})}
        folder = save_v1(session, tmp_path / "in", signatures)
    x, gain = as_tensor(np.float32([[1, 2], [3, 4]])), as_tensor(2.0)
    write_warmup(folder, [("serving_default", {"x": x, "gain": gain}), ("other", {"x": x})])
    return folder


def written(model, **options):
    return tftrim.optimize(model, output=f"{model.with_name('out')}/", **options).notes, model.with_name("out")


@pytest.mark.parametrize(
    ("options", "expected", "dropped"),
    [
        ({}, [("serving_default", {"x": (2, 2), "gain": ()}), ("other", {"x": (2, 2)})], 0),
        ({"signatures": "other"}, [("other", {"x": (2, 2)})], 1),
        ({"values": {"gain": 1}}, [("serving_default", {"x": (2, 2)}), ("other", {"x": (2, 2)})], 0),
        ({"shapes": {"x": [3, 2]}}, [("serving_default", {"x": (3, 2), "gain": ()}), ("other", {"x": (3, 2)})], 0),
        ({"shapes": {"x": [None, 5]}}, [], 2),
        ({"signatures": "other", "rename": {"other": "new", "x": "a"}}, [("new", {"a": (2, 2)})], 1),
    ],
)
def test_warm_up_requests_fit_the_signatures(model, options, expected, dropped):
    notes, output = written(model, **options)
    requests = [(key, {k: x.shape for k, x in inputs.items()}) for key, inputs in warmup_requests(output, [])]
    assert requests == expected
    assert any(f"dropped {dropped} of 2 warm-up" in note for note in notes) == bool(dropped)
    if expected:
        assert len(list(tf.data.TFRecordDataset(str(output / WARMUP_FILE)))) == len(expected)


def test_other_files_are_carried_over_and_stale_ones_are_named(model):
    (model / "batching_params.pbtxt").write_text("max_batch_size { value: 8 }")
    (model / "notes").mkdir()
    (model / "notes/card.md").write_text("A model")
    (model / "keras_metadata.pb").write_bytes(b"")
    notes, output = written(model)
    assert (output / "batching_params.pbtxt").read_text() == "max_batch_size { value: 8 }"
    assert (output / "notes/card.md").read_text() == "A model"
    assert not (output / "keras_metadata.pb").exists()
    assert any("left out" in note and "keras_metadata.pb" in note for note in notes)


def test_a_default_outside_the_signatures_is_named_and_can_become_an_input(model):
    assert any("heat" in note for note in tftrim.optimize(model).notes)
    notes, output = written(model, signatures="serving_default", inputs="x,gain,heat")
    assert not any("fixed at the default" in note for note in notes)
    assert "heat" in meta_graph(output).signature_def["serving_default"].inputs
