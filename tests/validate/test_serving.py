"""What keeps TF Serving from using a SavedModel whose graph is sound."""

import numpy as np
import pytest

import tftrim
from support.oracle import tf
from tftrim.core.tensors import as_tensor
from tftrim.formats.saved_model.layout import WARMUP_FILE
from tftrim.formats.saved_model.warmup import write_warmup

ROW = as_tensor(np.ones((1, 3), "f"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("model"), tf.Module()
    model.add = tf.function(lambda x, z: x + z, [tf.TensorSpec([None, 3], name=name) for name in "xz"])
    tf.saved_model.save(model, folder, model.add)
    return folder


@pytest.mark.parametrize(
    ("requests", "words"),
    [
        ([("predict", {"x": ROW, "z": ROW})], "request 2 calls the signature predict, which the model lacks"),
        ([("serving_default", {"x": ROW})] * 3, "request 2 lacks the input z (and 2 more do not fit)"),
        ([("serving_default", {"x": ROW, "y": ROW})], "feeds y, but serving_default takes x, z"),
        ([("serving_default", {"x": ROW, "z": as_tensor([[1, 2, 3]])})], "gives z as int32 [1, 3]"),
        ([("serving_default", {"x": ROW, "z": as_tensor([[1.0, 2.0]])})], "but the model takes float32 [?, 3]"),
        ([("serving_default", {"x": ROW, "z": ROW})] * 1000, "more than 1000"),
    ],
)
def test_warm_up_requests_that_do_not_fit(folder, requests, words):
    fitting = ("serving_default", {"x": ROW, "z": ROW})
    write_warmup(folder, [fitting])
    assert tftrim.check(folder) == []
    write_warmup(folder, [fitting, *requests])
    (problem,) = tftrim.check(folder)
    assert problem.code == "warm-up" and words in problem.message and "--warmup" in problem.message


def test_damaged_warm_up_requests(folder):
    write_warmup(folder, [])
    (folder / WARMUP_FILE).write_bytes(b"no records here")
    assert ["damaged" in problem.message for problem in tftrim.check(folder)] == [True]


def test_a_model_without_signatures(tmp_path):
    model = tf.Module()
    model.weight = tf.Variable(1.0)
    tf.saved_model.save(model, tmp_path)
    assert [(problem.code, "--function" in problem.message) for problem in tftrim.check(tmp_path)] == [
        ("no-signature", True)
    ]


def test_a_table_may_be_filled_from_the_models_own_asset(tmp_path):
    (tmp_path / "words.txt").write_text("a\nb\n")
    model, words = tf.Module(), tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    model.table = tf.lookup.StaticHashTable(words, -1)
    model.find = tf.function(model.table.lookup, [tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(model, tmp_path / "model", model.find)
    assert tftrim.check(tmp_path / "model") == []
