"""Models made for older releases, run on those releases: `TFTRIM_RELEASE_PYTHONS=PYTHON:PYTHON pytest -m releases`."""

import os
import sys

import numpy as np
import pytest

import tftrim
from support.newer_graphs import NEWER_GRAPHS, newer_graph
from support.oracle import tf
from tftrim.runtime.child import Setup

pytestmark = pytest.mark.releases


@pytest.fixture(params=[path for path in os.environ.get("TFTRIM_RELEASE_PYTHONS", "").split(os.pathsep) if path])
def python(request):
    return request.param


@pytest.fixture
def version(python, children):
    return children(Setup(python, onednn=False)).start().version


def assert_runs_there(before, after, python):
    result = tftrim.verify(before, after, python=python, before_python=sys.executable)
    assert result.verdict == "same", result.outputs


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
@pytest.mark.parametrize("name", NEWER_GRAPHS)
def test_graphs(name, suffix, python, version, tmp_path):
    model, path = newer_graph(name), tmp_path / f"model{suffix}"
    tftrim.optimize(model, target=version).save(path)
    assert_runs_there(model, path, python)


def test_the_release_refuses_what_check_says_it_does(python, version):
    model = newer_graph("default attrs")
    assert tftrim.check(model, target=version)
    with pytest.raises(tftrim.ModelError, match=r"mentions attr.*--before-python"):
        tftrim.verify(model, model, python=python)


@pytest.mark.parametrize("keep_objects", [False, True])
def test_a_saved_model_with_state_and_large_weights(keep_objects, python, version, tmp_path):
    module = tf.Module()
    module.total = tf.Variable(0.0)
    module.weights = tf.Variable(np.random.default_rng(0).normal(size=(4, 1 << 19)).astype("float32"))

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def serve(x):
        for _ in tf.range(tf.shape(x)[0]):
            module.total.assign_add(1.0)
        return {"y": tf.reduce_max(tf.matmul(x, module.weights), 1) + module.total}

    tf.saved_model.save(module, str(tmp_path / "model"), serve)
    tftrim.optimize(tmp_path / "model", target=version, keep_objects=keep_objects).save(tmp_path / "old")
    assert_runs_there(tmp_path / "model", tmp_path / "old", python)
