"""The ways to name a model and its checkpoint, and what is said when a part is missing or damaged."""

import shutil

import numpy as np
import pytest
from tensorflow.core.protobuf import saved_model_pb2

import tftrim
from support.oracle import assert_same, run, tf, v1
from support.saved_models import save_v1, v1_session

X = np.float32([1, 2, 3])
SHARD = "variables/variables.data-00000-of-00001"


def build(weights=X, name="w"):
    x = v1.placeholder(tf.float32, [3], name="x")
    return x, tf.multiply(x, v1.Variable(weights, name=name), name="y")


def export(folder, weights=X, name="w"):
    with v1_session() as session:
        x, y = build(weights, name)
        return save_v1(session, folder, {"serving_default": ({"x": x}, {"y": y})})


def answer(source, **options):
    return run(tftrim.optimize(tftrim.load(source, **options)).to_bytes(), ["y"], {"x": X})[0][0]


@pytest.fixture
def model(tmp_path):
    return export(tmp_path / "model")


def test_a_path_to_the_file_means_the_folder(model):
    assert_same(X * X, answer(model / "saved_model.pb"))


def test_text_saved_model(model):
    message = saved_model_pb2.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    (model / "saved_model.pb").rename(model / "saved_model.pbtxt").write_text(str(message))
    assert_same(X * X, answer(model))


def test_a_serving_folder_means_its_newest_version(tmp_path):
    export(tmp_path / "9", X)
    export(tmp_path / "10", -X)
    (tmp_path / "11").mkdir()
    assert_same(-X * X, answer(tmp_path))
    tftrim.optimize(tmp_path).save(tmp_path / "12")
    assert_same(-X * X, answer(tmp_path / "12"))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("source", ["model.meta", "graph.pb"])
def test_graph_with_checkpoint(source, version, tmp_path):
    with v1_session() as session:
        build()
        session.run(v1.global_variables_initializer())
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
        v1.train.Saver(write_version=version).save(session, str(tmp_path / "model"))
    assert_same(X * X, answer(tmp_path / source, checkpoint=tmp_path if source == "graph.pb" else None))


def test_a_checkpoint_may_lack_what_the_outputs_do_not_need(tmp_path):
    with v1_session() as session:
        _, y = build()
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
        tf.add(y, v1.Variable(X, name="bias"), name="z")
        v1.train.Saver().export_meta_graph(str(tmp_path / "model.meta"))
    assert_same(X * X, answer(tmp_path / "model.meta", outputs="y"))
    with pytest.raises(tftrim.InputError, match="has no tensor bias"):
        answer(tmp_path / "model.meta", outputs="z")
    (tmp_path / "model.meta").rename(tmp_path / "alone.meta")
    with pytest.raises(tftrim.InputError, match="--checkpoint"):
        answer(tmp_path / "alone.meta", outputs="y")


def swap_checkpoint(model, weights=X, name="w"):
    shutil.rmtree(model / "variables")
    (export(model.with_name("other"), weights, name) / "variables").rename(model / "variables")


def corrupt(model):
    (model / SHARD).write_bytes((model / SHARD).read_bytes()[::-1])


DAMAGE = {
    r"shard .*data-00000-of-00001 is missing": lambda model: (model / SHARD).unlink(),
    r"variables\.index is missing": lambda model: shutil.rmtree(model / "variables"),
    r"w in .* wrong checksum": corrupt,
    r"has no tensor w": lambda model: swap_checkpoint(model, name="other"),
    r"holds no saved_model\.pb": lambda model: (model / "saved_model.pb").unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named_and_nothing_is_written(message, model, tmp_path):
    DAMAGE[message](model)
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.optimize(model).save(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("weights", "message"), [(X[:1], r"shape \[1\]"), (np.float64(X), "w is float64")])
def test_a_checkpoint_of_another_model(weights, message, tmp_path):
    with v1_session() as session:
        build()
        graph_def = session.graph_def
    with v1_session() as session:
        session.run(v1.Variable(weights, name="w").initializer)
        v1.train.Saver().save(session, str(tmp_path / "model"))
    with pytest.raises(tftrim.InputError, match=message):
        answer(graph_def, checkpoint=tmp_path / "model")


def test_loading_reads_no_weights_but_saving_checks_them(model, tmp_path):
    corrupt(model)
    loaded = tftrim.load(model)
    with pytest.raises(tftrim.InputError, match="wrong checksum"):
        loaded.save(tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tags": "gpu"}, "tag set 'gpu'; it has 'serve'"), ({"signatures": "serving"}, "no signature serving.*default")],
)
def test_unknown_choices_are_named(options, message, model):
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.load(model, **options)


def test_an_existing_folder_needs_force_and_the_input_is_never_touched(model, tmp_path):
    optimized = tftrim.optimize(model)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/saved_model.pbtxt").touch()
    with pytest.raises(tftrim.InputError, match="--force"):
        optimized.save(tmp_path / "out")
    optimized.save(tmp_path / "out", force=True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["saved_model.pb"]
    for path in (model, model / "inner", tmp_path):
        with pytest.raises(tftrim.InputError, match="the input"):
            optimized.save(path, force=True)


def test_check_names_a_missing_checkpoint_or_tensor(model, tmp_path):
    shutil.rmtree(model / "variables")
    assert [problem.code for problem in tftrim.check(model)] == ["missing-weight"]
    with v1_session():
        build(name="other")
        graph_def = v1.get_default_graph().as_graph_def()
    (problem,) = tftrim.check(tftrim.load(graph_def, checkpoint=export(tmp_path / "whole") / "variables"))
    assert "has no tensor other" in problem.message


def test_check_reads_the_checksums(model):
    assert not tftrim.check(model)
    (shard,) = (model / "variables").glob("*.data-*")
    shard.write_bytes(bytes(shard.stat().st_size))
    assert "checksum" in tftrim.check(model)[0].message


def test_a_forgotten_checkpoint_is_noted(model):
    with v1_session() as session:
        build()
        graph_def = session.graph_def
    assert "variables without a saved value: w;" in tftrim.optimize(graph_def, outputs="y").notes[-1]
    assert tftrim.optimize(model).notes == []


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        (["ckpt.index", "ckpt.meta"], "ckpt", r"is a checkpoint.*did you mean .*ckpt\.meta"),
        (["a.pbtxt", "ckpt.meta"], ".", r"did you mean .*ckpt\.meta"),
        (["ckpt.index"], ".", "weights but no graph"),
        (["config.json", "model.weights.h5"], ".", "Keras model"),
        (["../saved_model.pb"], ".", r"did you mean .*saved_model\.pb"),
    ],
)
def test_a_near_miss_gets_the_next_step(files, given, message, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    for name in files:
        (folder / name).touch()
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.load(folder / given)


def test_a_loaded_model_cannot_be_read_again_with_other_choices(model):
    with pytest.raises(tftrim.InputError, match="when a file is read"):
        tftrim.load(tftrim.load(model), signatures="serving_default")


@pytest.mark.parametrize("verb", [tftrim.optimize, tftrim.infer_shapes, lambda path: tftrim.verify(path, path)])
def test_a_model_without_signatures_is_refused_as_such(verb, tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path))
    with pytest.raises(tftrim.InputError, match="no signature"):
        verb(tmp_path)
