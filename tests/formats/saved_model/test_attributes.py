"""What Python callers still have of a SavedModel: its function attributes, and state that survives another export."""

from collections import Counter, namedtuple

import keras
import numpy as np
import pytest

import tftrim
from support.oracle import assert_same, tf
from support.saved_models import assert_answers, assert_serves_alike, meta_graph, ops_in, saved_shapes

X = np.float32([[1, -2, 3], [0.5, 0, -1]])
SPEC = tf.TensorSpec([None, 3], name="x")
Pair = namedtuple("Pair", ["low", "high"])


def traced(function, *specs):
    return tf.function(function, input_signature=specs or [SPEC], autograph=False)


def save(root, folder, signatures):
    tf.saved_model.save(root, str(folder), signatures)
    return folder


def optimized(original, **options):
    tftrim.optimize(original, output=f"{original.with_name('out')}/", force=True, **options)
    return original.with_name("out")


def assert_alike(expected, actual):
    tf.nest.assert_same_structure(expected, actual)
    for wanted, got in zip(*(tf.nest.flatten(each, expand_composites=True) for each in (expected, actual))):
        assert_same(wanted.numpy(), got.numpy())


def served(folder):
    loaded = tf.saved_model.load(str(folder))
    return loaded.serve(X)


def wrapped(folder, spec):
    """As one adds preprocessing."""
    root = tf.Module()
    root.inner = tf.saved_model.load(str(folder))
    call = traced(lambda x: root.inner.signatures["serving_default"](x=x), spec)
    return save(root, folder.with_name(f"wrapped-{folder.name}"), call)


@pytest.fixture(scope="module")
def keras_export(tmp_path_factory):
    layers = [
        keras.layers.Dense(300),
        keras.layers.BatchNormalization(),
        keras.layers.ReLU(name="re_lu"),
        keras.layers.Dense(300),
    ]
    folder = tmp_path_factory.mktemp("keras") / "in"
    keras.Sequential([keras.Input([3], name="x"), *layers], name="sequential").export(str(folder), verbose=False)
    return folder


def test_a_keras_export_keeps_serve_with_one_network_and_one_copy_of_the_weights(keras_export):
    output = optimized(keras_export)
    assert_serves_alike(keras_export, output, [(key, {"x": X}) for key in ("serve", "serving_default")])
    before, after = (tf.saved_model.load(str(each)) for each in (keras_export, output))
    assert_alike(before.serve(X), after.serve(X))
    assert_alike(*(keras.layers.TFSMLayer(str(each))(X) for each in (keras_export, output)))
    assert ops_in(output).count("MatMul") == 2
    assert saved_shapes(output).count([300, 300]) == 1
    assert (output / "saved_model.pb").stat().st_size < 20_000


def test_a_second_run_keeps_serve_and_changes_nothing(keras_export, tmp_path):
    output = optimized(keras_export)
    tftrim.optimize(output).save(tmp_path / "again")
    assert Counter(ops_in(tmp_path / "again")) == Counter(ops_in(output))
    assert_alike(served(keras_export), served(tmp_path / "again"))


def test_a_frozen_keras_export_holds_the_network_once(keras_export):
    ops = Counter(node.op for node in tftrim.optimize(keras_export).to_graph_def().node)
    assert (ops["MatMul"], ops["Placeholder"]) == (2, 1)


@pytest.mark.parametrize(
    "options", [{"signatures": "serving_default"}, {"shapes": {"x": [2, 3]}}, {"rename": {"x": "a", "output_0": "b"}}]
)
def test_serve_outlasts_edits(keras_export, options):
    assert_alike(served(keras_export), served(optimized(keras_export, **options)))


@pytest.mark.parametrize("options", [{"keep": "sequential/re_lu/Relu"}, {"target": "cpu,2.8"}, {"batch": 2}])
def test_serve_outlasts_other_flags(keras_export, options):
    assert_alike(served(keras_export), served(optimized(keras_export, **options)))


@pytest.mark.parametrize("weights", ["float16", "int8"])
def test_serve_widens_smaller_weights_as_it_loads(keras_export, weights):
    output, expected = optimized(keras_export, weights=weights), served(keras_export).numpy()
    np.testing.assert_allclose(served(output), expected, atol=0.02)
    assert_answers(wrapped(output, SPEC), [("serving_default", {"x": X})], [{"output_0": served(output).numpy()}])
    assert sum(each.stat().st_size for each in (output / "variables").iterdir()) < 200_000


def test_a_keras_result_can_be_wrapped_and_converted(keras_export):
    output = optimized(keras_export)
    expected = served(keras_export).numpy()
    assert_answers(wrapped(output, SPEC), [("serving_default", {"x": X})], [{"output_0": expected}])
    interpreter = tf.lite.Interpreter(model_content=tf.lite.TFLiteConverter.from_saved_model(str(output)).convert())
    np.testing.assert_allclose(
        interpreter.get_signature_runner("serving_default")(x=X)["output_0"], expected, atol=1e-5
    )


def test_attributes_keep_their_arguments_and_results_and_share_state(tmp_path):
    root = tf.Module()
    root.total, root.part = tf.Variable(1.0), tf.Module()
    root.part.bounds = traced(lambda z, a: Pair(z - a * root.total, z + a), SPEC, tf.TensorSpec([], name="a"))
    root.add = traced(lambda x: {"total": root.total.assign_add(tf.reduce_sum(x)) + 0.5})
    root.unserved = traced(lambda x: x * 2)
    original = save(root, tmp_path / "in", {"bounds": root.part.bounds, "add": root.add})
    model = tftrim.optimize(original, output=f"{tmp_path}/out/")
    before, after = (tf.saved_model.load(str(each)) for each in (original, tmp_path / "out"))
    assert_alike(before.add(X), after.add(x=X))
    assert_alike(before.part.bounds(X, 2.0), after.part.bounds(a=2.0, z=X))
    assert_alike(*(each.signatures["bounds"](x=X, a=tf.ones([])) for each in (before, after)))
    assert any("loaded.part.bounds" in note and "unserved" not in note for note in model.notes)


def test_an_attribute_goes_when_its_signature_means_something_else(tmp_path):
    root = tf.Module()
    root.call = traced(lambda x, gain: x * gain, SPEC, tf.TensorSpec([], name="gain"))
    output = optimized(save(root, tmp_path / "in", root.call), values={"gain": 2})
    assert not hasattr(tf.saved_model.load(str(output)), "call")


@pytest.mark.parametrize("kind", ["mutable", "dense", "asset"])
@pytest.mark.parametrize("has_attribute", [False, True])
def test_tables_survive_another_export(kind, has_attribute, tmp_path):
    root, spec, keys = tf.Module(), tf.TensorSpec([None], tf.int64, name="x"), np.int64([1, 2])
    if kind == "asset":
        (tmp_path / "words").write_text("7\n8\n9\n10\n1\n")
        lines = tf.lookup.TextFileInitializer(str(tmp_path / "words"), tf.int64, -2, tf.int64, -1)
        root.table = tf.lookup.StaticHashTable(lines, -1)
    else:
        tables = tf.lookup.experimental
        make, more = (tables.DenseHashTable, (-8, -9)) if kind == "dense" else (tables.MutableHashTable, ())
        root.table = make(tf.int64, tf.int64, -1, *more)
        root.table.insert(np.int64([1]), np.int64([4]))
    call = traced(lambda x: {"y": root.table.lookup(x)}, spec)
    if has_attribute:
        root.call = call
    output = optimized(save(root, tmp_path / "in", call))
    for folder in (output, wrapped(output, spec)):
        assert_answers(folder, [("serving_default", {"x": keys})], [{"y": np.int64([4, -1])}])


@pytest.mark.parametrize("has_attribute", [False, True])
def test_a_large_constant_in_a_branch_survives_another_export_and_freezing(has_attribute, tmp_path):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    root, weights = tf.Module(), np.random.default_rng(0).normal(size=(3, 30_000)).astype("float32")
    call = traced(lambda x: {"y": tf.cond(x[0, 0] < 9, lambda: tf.reduce_max(x @ weights, 1), lambda: x[:, 0])})
    if has_attribute:
        root.call = call
    output, expected = optimized(save(root, tmp_path / "in", call)), call(X)["y"].numpy()
    assert [3, 30_000] in saved_shapes(output)
    assert_answers(wrapped(output, SPEC), [("serving_default", {"x": X})], [{"y": expected}])
    loaded = tf.saved_model.load(str(output))
    (frozen,) = convert_variables_to_constants_v2(loaded.signatures["serving_default"])(tf.constant(X))
    assert_same(expected, frozen.numpy())


def test_sparse_and_ragged_results_keep_their_kind(tmp_path):
    root = tf.Module()
    root.call = traced(lambda x: {"s": tf.sparse.from_dense(x), "r": tf.RaggedTensor.from_tensor(x, padding=-1.0)})
    original = save(root, tmp_path / "in", root.call)
    before, after = (tf.saved_model.load(str(each)) for each in (original, optimized(original)))
    assert_alike(before.call(X), after.call(X))
    assert_alike(*(each.signatures["serving_default"](x=X) for each in (before, after)))


def test_an_aliased_function_stays_one(tmp_path):
    root = tf.Module()
    root.scale = tf.Variable(2.0)
    root.part = tf.function(lambda x: x * root.scale + 1, autograph=False)
    options = tf.saved_model.SaveOptions(function_aliases={"tpu_func": root.part})
    tf.saved_model.save(root, str(tmp_path / "in"), traced(lambda x: {"y": -root.part(x)}), options)
    output = optimized(tmp_path / "in")
    assert_serves_alike(tmp_path / "in", output, [("serving_default", {"x": X})])
    ((name, alias),) = meta_graph(output).meta_info_def.function_aliases.items()
    (function,) = (each for each in meta_graph(output).graph_def.library.function if each.signature.name == name)
    assert alias == "tpu_func"
    assert "Mul" in [node.op for node in function.node_def]


def test_an_lstm_keeps_its_cudnn_form_for_a_gpu_and_otherwise_that_is_said(tmp_path):
    import tf_keras

    root = tf.Module()
    root.layer = tf_keras.layers.LSTM(2)
    root.layer(X[None])
    root.call = traced(lambda x: {"y": root.layer(x)}, tf.TensorSpec([None, 2, 3], name="x"))
    original = save(root, tmp_path / "in", root.call)
    assert any("cuDNN" in note for note in tftrim.optimize(original).notes)
    output = optimized(original, target="gpu")
    assert_serves_alike(original, output, [("serving_default", {"x": X[None]})])
    functions = meta_graph(output).graph_def.library.function
    marked = [each for each in functions if "api_implements" in each.attr]
    assert {each.attr["api_preferred_device"].s for each in marked} == {b"CPU", b"GPU"}
    assert len({tuple(arg.type for arg in each.signature.input_arg) for each in marked}) == 1
    assert any(op.startswith("CudnnRNN") for op in ops_in(output))
