"""`verify` on SavedModels: signatures, state, sparse inputs, Examples, assets and warm-up requests."""

import numpy as np
import pytest

import tftrim
from support.graphs import graph
from support.oracle import tf, v1
from tftrim.formats.saved_model.warmup import warmup_requests

VECTOR = tf.TensorSpec([None], tf.float32, "x")


def export(path, module=None, **functions):
    """Each function comes with its input specs."""
    signatures = {key: tf.function(body).get_concrete_function(*specs) for key, (body, *specs) in functions.items()}
    tf.saved_model.save(module or tf.Module(), str(path), signatures)
    return path


def statuses(result):
    return {(output.signature, output.name): output.status for output in result.outputs}


def test_every_signature_is_compared(tmp_path):
    before = export(tmp_path / "a", first=(lambda x: {"y": -x}, VECTOR), second=(lambda x: {"y": x * 2}, VECTOR))
    after = export(tmp_path / "b", first=(lambda x: {"y": -x}, VECTOR), second=(lambda x: {"y": x * 3}, VECTOR))
    assert statuses(tftrim.verify(before, after)) == {("first", "y"): "same", ("second", "y"): "different"}
    with pytest.raises(tftrim.ModelError, match="lacks signature second"):
        tftrim.verify(before, export(tmp_path / "c", first=(lambda x: {"y": -x}, VECTOR)))


def test_state_is_compared_call_by_call(tmp_path):
    def counter(name, update):
        module = tf.Module()
        module.total = tf.Variable(0.0)
        add = (lambda x: {"y": x + 0 * update(module.total, tf.reduce_sum(x))}, VECTOR)
        return export(tmp_path / name, module, add=add, read=(lambda: {"total": module.total.read_value()},))

    adding = counter("a", lambda total, x: total.assign_add(x))
    assert tftrim.optimize(adding, verify=True).summary["verification"]["verdict"] == "same"
    forgetful = counter("b", lambda total, x: total.assign(x))
    assert statuses(tftrim.verify(adding, forgetful)) == {("add", "y"): "same", ("read", "total"): "different"}


def test_against_a_frozen_graph(tmp_path):
    module = tf.Module()
    module.scale = tf.Variable(3.0)
    before = export(tmp_path / "a", module, serving_default=(lambda x: {"y": x * module.scale}, VECTOR))
    tftrim.optimize(before).save(tmp_path / "frozen.pb")
    assert tftrim.verify(before, tmp_path / "frozen.pb")
    assert tftrim.verify(before, graph("x: f32[n]", "out = Mul(x, 3.0)"))
    assert tftrim.verify(before, graph("x: f32[n]", "out = Mul(x, 3.03)")).verdict == "different"


def test_examples_assets_and_split_sparse_inputs(tmp_path):
    (tmp_path / "words.txt").write_text("apple\npear\nplum\n")
    module = tf.Module()
    index = tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer(
        str(tmp_path / "words.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    module.table = tf.lookup.StaticHashTable(words, -1)
    features = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "pair": tf.io.FixedLenFeature([2], tf.float32),
        "words": tf.io.VarLenFeature(tf.string),
    }

    def parse(records):
        parsed = tf.io.parse_example(records, features)
        score = tf.gather([[1.0], [2.0], [3.0]], parsed["id"]) * parsed["pair"]
        return {"score": score, "ids": module.table.lookup(parsed["words"])}

    path = export(
        tmp_path / "model",
        module,
        parse=(parse, tf.TensorSpec([None], tf.string)),
        sparse=(lambda s: {"y": tf.sparse.to_dense(s)}, tf.SparseTensorSpec([None, None], tf.float32)),
        ragged=(lambda r: {"y": tf.reduce_sum(r, 1)}, tf.RaggedTensorSpec([None, None], tf.float32)),
    )
    result = tftrim.verify(path, tftrim.optimize(path))
    assert result.verdict == "same"
    assert statuses(result)["parse", "ids.values"] == "same"


def test_a_sparse_signature(tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        sparse = v1.sparse_placeholder(tf.float32, [None, 3])
        product = tf.sparse.sparse_dense_matmul(sparse, np.eye(3, dtype="float32"))
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"s": sparse}, {"y": product})
    result = tftrim.verify(tmp_path / "model", tmp_path / "model")
    assert (result.verdict, result.notes) == ("same", [])


def test_a_file_op_in_the_init_op_is_refused(tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        x, write = v1.placeholder(tf.float32, [None]), tf.io.write_file(str(tmp_path / "written"), "text")
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": -x}, legacy_init_op=write)
    with pytest.raises(tftrim.InputError, match="WriteFile"):
        tftrim.verify(tmp_path / "model", tmp_path / "model")
    assert not (tmp_path / "written").exists()


def field(number, *parts):
    body = b"".join(parts)
    assert len(body) < 128
    return bytes([number << 3 | 2, len(body)]) + body


def write_warmup(folder, *logs):
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra" / "tf_serving_warmup_requests")) as writer:
        for log in logs:
            writer.write(log)


def test_warmup_requests_are_replayed(tmp_path):
    before = export(tmp_path / "a", serving_default=(lambda x: {"y": -x}, VECTOR))
    after = export(tmp_path / "b", serving_default=(lambda x: {"y": -tf.minimum(x, 1e6)}, VECTOR))
    assert tftrim.verify(before, after)
    entry = field(2, field(1, b"x"), field(2, tf.make_tensor_proto([2e6]).SerializeToString()))
    write_warmup(before, field(6, field(1, entry)))
    assert tftrim.verify(before, after).verdict == "different"


def test_classify_requests_and_damaged_files(tmp_path):
    examples = field(2, field(1, field(1, b"one"), field(1, b"two")))
    write_warmup(tmp_path, field(2, field(1, field(1, field(3, b"classify")), examples)))
    ((signature, feed),) = warmup_requests(tmp_path, [])
    assert (signature, feed["inputs"].array().tolist()) == ("classify", [b"one", b"two"])
    path, notes = tmp_path / "assets.extra" / "tf_serving_warmup_requests", []
    path.write_bytes(path.read_bytes()[:-6])
    assert warmup_requests(tmp_path, notes) == []
    assert "damaged" in notes[0]
