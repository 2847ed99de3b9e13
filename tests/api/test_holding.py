"""A Model is safe to hold, whatever happens to the files that it came from."""

import gc
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support.graphs import function, graph
from tftrim import formats
from tftrim.formats import holding

WEIGHTS = np.random.default_rng(0).standard_normal((300, 300)).astype("float32")
DENSE = graph("x: f32[n,300]", "y = MatMul(Sin(MatMul(x, a)), b)", a=WEIGHTS, b=WEIGHTS.T)
DATA = "variables/variables.data-00000-of-00001"


@pytest.fixture(autouse=True, params=["in memory", "on disk"])
def copies(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "on disk":
        monkeypatch.setattr(holding, "_MAX_BYTES_IN_MEMORY", 0)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    root, folder = tf.Module(), tmp_path_factory.mktemp("exported")
    root.w = tf.Variable(WEIGHTS)
    root.serve = tf.function(lambda x: x @ root.w, [tf.TensorSpec([None, 300])], autograph=False)
    tf.saved_model.save(root, str(folder), root.serve)
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra/notes").write_text("kept")
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("opened", [tftrim.load, tftrim.optimize])
def test_a_model_can_be_written_back_over_its_source(opened):
    Path("m.pb").write_bytes(DENSE.SerializeToString())
    expected, model = opened("m.pb").to_bytes(), opened("m.pb")
    with Path("m.pb").open("wb") as file:
        file.write(model.to_bytes())
    assert Path("m.pb").read_bytes() == expected


@pytest.mark.parametrize("keep_objects", [False, True])
def test_a_saved_model_outlives_its_folder_and_a_chdir(exported, keep_objects, monkeypatch, tmp_path):
    tftrim.optimize(exported, keep_objects=keep_objects, output="expected/")
    shutil.copytree(exported, "model")
    models = [tftrim.load("model"), tftrim.optimize("model", keep_objects=keep_objects)]
    with Path("model", DATA).open("r+b") as file:
        file.write(bytes(4000))
    shutil.rmtree("model")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    tftrim.optimize(models[0], keep_objects=keep_objects).save("first/"), models[1].save("second/")
    assert contents("first") == contents("second") == contents(tmp_path / "expected")
    assert Path("first/assets.extra/notes").read_text() == "kept"


def test_the_input_is_still_known_after_a_chdir(monkeypatch, tmp_path):
    Path("m.pb").write_bytes(DENSE.SerializeToString())
    model = tftrim.load("m.pb")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(tftrim.InputError, match="is the input"):
        model.save(tmp_path / "m.pb")


def test_a_web_model_outlives_its_shards():
    tftrim.load(DENSE).save("web/model.json")
    expected, model = tftrim.load("web").to_bytes(), tftrim.load("web")
    shutil.rmtree("web")
    assert model.to_bytes() == expected


def test_the_copies_go_with_the_model(exported, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = tftrim.load(exported)
    assert list(tmp_path.iterdir())
    del model
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_threads_share_a_model():
    body = function("f", "a: f32", f"b = {'Sin(' * 40}a{')' * 40}", "b")
    text = "y = f(MatMul(Sin(MatMul(x, a)), b))"
    Path("m.pb").write_bytes(graph("x: f32[n,300]", text, functions=[body], a=WEIGHTS, b=WEIGHTS.T).SerializeToString())
    expected, interval = tftrim.load("m.pb").to_bytes(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            for model in [tftrim.load("m.pb") for _ in range(5)]:
                assert set(pool.map(tftrim.Model.to_bytes, [model] * 4)) == {expected}
    finally:
        sys.setswitchinterval(interval)


def test_the_command_notices_weights_that_change_while_it_streams_them(exported):
    shutil.copytree(exported, "model")
    package = formats.read("model")
    package.verify_weights()
    with Path("model", DATA).open("r+b") as file:
        file.write(bytes(4000))
    with pytest.raises(tftrim.InputError, match="changed while it was read"):
        formats.write(package, "out/")
    assert not Path("out").exists()
