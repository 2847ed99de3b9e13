"""`--serve`, `--function` and `--warmup`."""

import sys

import numpy as np
import pytest
import tf_keras

import tftrim
from support.oracle import assert_same, tf, v1
from support.saved_models import assert_answers, meta_graph, meta_graphs, save_v1, v1_session
from tftrim.formats.saved_model.warmup import warmup_requests

X = np.float32([[1, -2], [3, 4]])


def written(source, tmp_path, **options):
    tftrim.optimize(source, output=f"{tmp_path}/out/", force=True, **options)
    return tmp_path / "out"


@pytest.fixture
def hub_module(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path / "in"))
    for tags in (["train"], []):
        with v1_session() as session:
            x, gain = v1.placeholder(tf.float32, [None, 2]), v1.placeholder(tf.float32, [])
            y = x * v1.get_variable("w", initializer=2.0) + len(tags)
            ends = {"default": ({"x": x}, {"y": y}), "scaled": ({"x": x, "gain": gain}, {"y": y * gain})}
            signatures = {key: v1.saved_model.predict_signature_def(*each) for key, each in ends.items()}
            signatures["default"].ClearField("method_name")
            session.run(v1.global_variables_initializer())
            if tags:
                builder.add_meta_graph_and_variables(session, tags, signatures)
            else:
                builder.add_meta_graph(tags, signatures)
    builder.save()
    (tmp_path / "in/tfhub_module.pb").write_bytes(b"\x08\x03")
    return tmp_path / "in"


def test_a_hub_module_gets_a_default_signature_under_the_tag_serve(hub_module, tmp_path):
    output = written(hub_module, tmp_path, serve="default", verify=True, python=sys.executable)
    assert len(meta_graphs(output)) == 1
    assert meta_graph(output).signature_def["serving_default"].method_name == "tensorflow/serving/predict"
    assert not (output / "tfhub_module.pb").exists()
    assert_answers(output, [("serving_default", {"x": X}), ("default", {"x": X})], [{"y": X * 2}] * 2)
    output = written(hub_module, tmp_path, serve="default", tags="train")
    assert_answers(output, [("serving_default", {"x": X})], [{"y": X * 2 + 1}])


def test_another_signature_replaces_the_default(tmp_path):
    with v1_session() as session:
        x, z = v1.placeholder(tf.float32, [7]), v1.placeholder(tf.float32, [None, 2])
        save_v1(session, tmp_path / "in", {"serving_default": ({"x": x}, {"y": x + 1}), "b": ({"x": z}, {"y": -z})})
    assert_answers(written(tmp_path / "in", tmp_path, serve="b"), [("serving_default", {"x": X})], [{"y": -X}])
    with pytest.raises(tftrim.InputError, match="no signature c; it has b, serving_default"):
        tftrim.optimize(tmp_path / "in", serve="c")


@pytest.fixture(scope="module")
def unsigned(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("unsigned"), tf.Module()
    (folder / "words").write_text("7\n5\n")
    root.a, root.b, offset = tf.Variable(2.0, name="same"), tf.Variable(3.0, name="same"), tf.constant([10.0, 20.0])
    root.asset, root.part = tf.saved_model.Asset(str(folder / "words")), tf.Module()
    root.table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(root.asset, tf.int64, -2, tf.int64, -1), -1)
    root.cache = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    root.cache.insert(np.int64([5]), np.int64([100]))

    def find(ids):
        size = tf.cast(tf.strings.length(tf.io.read_file(root.asset)), tf.int64)
        return root.table.lookup(ids) + root.cache.lookup(ids), ids + size

    root.__call__ = tf.function(lambda x: {"y": x * root.b + offset - root.a}, autograph=False)
    root.part.find, root.several = tf.function(find, autograph=False), tf.function(lambda x: -x, autograph=False)
    root.__call__.get_concrete_function(tf.TensorSpec([None, 2]))
    root.part.find.get_concrete_function(tf.TensorSpec([None], tf.int64))
    for dtype in (tf.int64, tf.float32):
        root.several.get_concrete_function(tf.TensorSpec([2, 2], dtype))
    tf.saved_model.save(root, str(folder / "in"), signatures={})
    return folder / "in"


def test_a_saved_function_is_served_and_stays_callable(unsigned, tmp_path):
    output = written(unsigned, tmp_path, function="__call__", verify=True, python=sys.executable)
    expected = X * 3 + np.float32([8, 18])
    assert_answers(output, [("serving_default", {"x": X})], [{"y": expected}])
    loaded = tf.saved_model.load(str(output))
    assert_same(expected, loaded(X)["y"].numpy())


def test_a_served_function_finds_its_tables_and_assets(unsigned, tmp_path):
    output = written(unsigned, tmp_path, function="part.find", rename={"output_1": "more"})
    expected = {"output_0": np.int64([101, -1]), "more": np.int64([9, 10])}
    assert_answers(output, [("serving_default", {"ids": np.int64([5, 6])})], [expected])


def test_one_of_several_traces_is_chosen_by_number(unsigned, tmp_path):
    with pytest.raises(tftrim.InputError, match=r"several:2 takes \(float32\[2, 2\]\)"):
        tftrim.optimize(unsigned, function="several")
    output = written(unsigned, tmp_path, function="several:2")
    assert_answers(output, [("serving_default", {"x": X})], [{"output_0": -X}])


@pytest.mark.parametrize(("function", "message"), [(None, r"__call__.*--function"), ("part.fond", r"mean part\.find")])
def test_the_functions_are_offered(unsigned, function, message):
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.optimize(unsigned, function=function)


def test_a_keras_2_model_is_served_by_its_trace_for_inference(tmp_path):
    root = tf.Module()
    root.net = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=[2], name="d"), tf_keras.layers.Dropout(0.9)])
    tf.saved_model.save(root, str(tmp_path / "in"))
    output = written(tmp_path / "in", tmp_path, function="net")
    (key,) = meta_graph(output).signature_def["serving_default"].inputs
    assert_answers(output, [("serving_default", {key: X})], [{"output_0": root.net(X).numpy()}])


def test_warm_up_requests_go_to_each_signature_that_the_feed_suits(hub_module, tmp_path):
    np.savez(tmp_path / "feed.npz", x=X.astype("float64"), gain=3)
    options = {"serve": "default", "rename": {"x": "image"}, "warmup": [tmp_path / "feed.npz", {"image": X[:1]}]}
    requests = warmup_requests(written(hub_module, tmp_path, **options), [])
    assert sorted((key, feed["image"].shape[0], len(feed)) for key, feed in requests) == [
        *(("default", 1, 1), ("default", 2, 1), ("scaled", 2, 2), ("serving_default", 1, 1), ("serving_default", 2, 1))
    ]
    assert_same(X, requests[0][1]["image"].array())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"warmup": {"gain": 1.0}}, "lacks x, an input of scaled"),
        ({"warmup": {"x": np.zeros([1, 3])}}, r"shape \[1, 3\] for x"),
        ({"warmup": {"x": X}, "output": "out.pb"}, "only a SavedModel"),
    ],
)
def test_a_warm_up_that_would_fail_is_refused(hub_module, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.optimize(hub_module, serve="default", **options)
