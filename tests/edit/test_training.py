"""`--inference`, `--ema`, and the repair of graphs that an old freezer broke."""

import sys

import keras
import numpy as np
import pytest
import tf_keras

import tftrim
from support.oracle import run, tf, v1
from support.saved_models import object_loader, ops_in, v1_session

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 3, 3, 2)).astype("float32")
MEAN, VARIANCE = np.float32([0.5, -1]), np.float32([4, 0.25])
NORMALIZED = (X - MEAN) / np.sqrt(VARIANCE + 1e-3)


def assert_close(expected, actual):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def assert_frozen_gives(expected, model, **feeds):
    graph_def = model.to_graph_def()
    ops = [node.op for node in (*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def))]
    assert not [op for op in ops if "Random" in op or "Assign" in op or op.startswith("Ref")]
    assert list(model.signatures["serving_default"]["inputs"]) == ["x", *feeds]
    with v1_session() as session:
        tf.import_graph_def(graph_def, name="")
        assert_close(expected, session.run("y:0", {f"{name}:0": each for name, each in {"x": X, **feeds}.items()}))


def checkpoint(build, folder):
    with v1_session() as session:
        tf.identity(build(v1.placeholder(tf.float32, [None, 3, 3, 2], "x")), "y")
        v1.train.create_global_step()
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model"))
    return folder / "model.meta"


def batch_norm(x, *, fused=False, awaited=False, flag=None, resource=False, averaged=True):
    mean, variance = (
        v1.get_variable(f"bn/moving_{name}", initializer=value, use_resource=resource)
        for name, value in (("mean", MEAN), ("variance", VARIANCE))
    )
    beta = v1.get_variable("bn/beta", initializer=tf.zeros(2))

    def normalize(*stored):
        if fused:
            return v1.nn.fused_batch_norm(x, [1.0, 1.0], beta, *stored, is_training=not stored)
        moments = stored or tf.nn.moments(x, [0, 1, 2], name="bn/moments")
        return tf.nn.batch_normalization(x, *moments, beta, None, 1e-3), *moments

    def train():
        y, *moments = normalize()
        updates = [v1.assign_sub(old, (old - new) * 0.1) for old, new in zip((mean, variance), moments) if averaged]
        with tf.control_dependencies(updates * awaited):
            return tf.identity(y)

    return train() if flag is None else tf.cond(flag, train, lambda: normalize(mean, variance)[0])


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("awaited", "resource"), [(False, False), (True, False), (True, True)])
def test_a_batch_norm_of_tensorflow_1_takes_its_moving_statistics(fused, awaited, resource, tmp_path):
    path = checkpoint(lambda x: batch_norm(x, fused=fused, awaited=awaited, resource=resource), tmp_path)
    assert_frozen_gives(NORMALIZED, tftrim.optimize(path, outputs="y", inference=True))


def test_a_fused_batch_norm_without_updates_finds_its_statistics_by_name(tmp_path):
    path = checkpoint(lambda x: batch_norm(x, fused=True, averaged=False), tmp_path)
    assert_frozen_gives(NORMALIZED, tftrim.optimize(path, outputs="y", inference=True))


def test_batch_statistics_without_moving_ones_are_refused_by_name(tmp_path):
    with pytest.raises(tftrim.InputError, match=r"Mean node bn/moments/.* normalizes by the batch"):
        tftrim.optimize(checkpoint(lambda x: batch_norm(x, averaged=False), tmp_path), outputs="y", inference=True)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("name", ["is_training", "Placeholder_3"])
def test_a_training_flag_is_turned_off(fused, name, tmp_path):
    path = checkpoint(
        lambda x: batch_norm(x, fused=fused, awaited=True, flag=v1.placeholder(tf.bool, [], name)), tmp_path
    )
    model = tftrim.optimize(path, outputs="y", inference=True)
    assert_frozen_gives(NORMALIZED, model)
    assert any(f"{name} is false" in note for note in model.notes)


@pytest.mark.parametrize("name", ["training", "Placeholder_3"])
def test_statistics_that_a_select_chooses_become_the_moving_ones(name, tmp_path):
    def build(x):
        flag = tf.reshape(v1.placeholder(tf.bool, [], name), [1])
        stored = [v1.get_variable(key, initializer=value) for key, value in (("m", MEAN), ("v", VARIANCE))]
        moments = zip(tf.nn.moments(x, [0, 1, 2], name="bn/moments"), stored)
        chosen = [tf.squeeze(v1.where(flag, tf.expand_dims(new, 0), tf.expand_dims(old, 0)), 0) for new, old in moments]
        for old, new in zip(stored, chosen):
            v1.assign_sub(old, (old - new) * 0.1)
        return tf.nn.batch_normalization(x, *chosen, None, None, 1e-3)

    assert_frozen_gives(NORMALIZED, tftrim.optimize(checkpoint(build, tmp_path), outputs="y", inference=True))


def test_another_flag_stays_an_input(tmp_path):
    path = checkpoint(
        lambda x: tf.cond(v1.placeholder(tf.bool, [], "flip"), lambda: -tf.nn.dropout(x, 0.5), lambda: x), tmp_path
    )
    assert_frozen_gives(-X, tftrim.optimize(path, outputs="y", inference=True), flip=True)


def old_dropout(x, keep):
    return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x)))


DROPOUTS = {
    "select": lambda x, keep: tf.nn.dropout(x, 1 - keep),
    "floor": old_dropout,
    "cast": lambda x, keep: x * (1 / keep) * tf.cast(tf.random.uniform(tf.shape(x)) >= 1 - keep, tf.float32),
    "path": lambda x, keep: x * (tf.cast(tf.random.uniform([4, 1, 1, 1]) < keep, tf.float32) / keep),
    "stateless": lambda x, keep: tf.nn.experimental.stateless_dropout(x, 1 - keep, [1, 2]),
    "loop": lambda x, keep: tf.while_loop(lambda i, a: i < 2, lambda i, a: (i + 1, old_dropout(a, keep)), (0, x))[1],
}


@pytest.mark.parametrize("spelling", DROPOUTS)
def test_dropout_goes_for_inference_and_at_rate_0(spelling, tmp_path):
    with v1_session() as session:
        x, keep = v1.placeholder(tf.float32, [None, 3, 3, 2], "x"), v1.placeholder(tf.float32, [], "keep")
        tf.identity(DROPOUTS[spelling](x, keep), "y")
        tf.identity(DROPOUTS[spelling](x, 0.75), "fixed")
    for options in ({"inference": True}, {"values": {"keep": 1}}, {"values": {"keep": 0.5}, "inference": True}):
        assert_frozen_gives(X, tftrim.optimize(session.graph_def, outputs="y", **options))
    assert_frozen_gives(X, tftrim.optimize(session.graph_def, outputs="y=fixed", inference=True))
    kept = tftrim.optimize(session.graph_def, outputs="y", values={"keep": 0.99}).to_graph_def()
    assert any("RandomUniform" in node.op for node in kept.node)


def test_randomness_that_is_no_dropout_stays_and_is_named():
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [4], "x")
        tf.multiply(x * 3, tf.cast(tf.random.uniform([4], name="coin") < 0.5, tf.float32), "y")
    model = tftrim.optimize(session.graph_def, inference=True)
    assert any("still random" in note and "coin" in note for note in model.notes)


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize("place", ["plain", "loop"])
def test_a_keras_model_that_was_exported_in_training_answers_as_in_inference(library, place, tmp_path):
    layers = library.layers
    stack = [
        *(layers.BatchNormalization(), layers.SpatialDropout2D(0.3), layers.Reshape((9, 2)), layers.GaussianNoise(1.0)),
        *(layers.LSTM(2, dropout=0.2, recurrent_dropout=0.2), layers.BatchNormalization(), layers.GaussianDropout(0.2)),
        *(layers.LayerNormalization(), layers.Dense(18), layers.Dropout(0.5), layers.Reshape((3, 3, 2))),
    ]
    network = library.Sequential([library.Input([3, 3, 2]), *(stack if place == "plain" else stack[:2])])
    network.set_weights([RNG.uniform(0.5, 1, each.shape) for each in network.get_weights()])

    def call(x, training):
        if place == "plain":
            return network(x, training=training)
        return tf.while_loop(lambda i, a: i < 2, lambda i, a: (i + 1, network(a, training=training)), (0, x))[1]

    root = tf.Module()
    root.state = [getattr(each, "_value", each) for each in network.variables]
    root.call = tf.function(lambda x: {"y": call(x, True)}, [tf.TensorSpec([None, 3, 3, 2], name="x")], autograph=False)
    expected = call(tf.constant(X), False)
    tf.saved_model.save(root, str(tmp_path / "in"), root.call)
    tftrim.optimize(tmp_path / "in", inference=True, output=f"{tmp_path}/out/")
    assert not [op for op in ops_in(tmp_path / "out") if "Random" in op or "Assign" in op]
    with object_loader(tmp_path / "out") as answer:
        assert_close(expected, answer("serving_default", {"x": X})["y"])


@pytest.mark.parametrize("key", ["training", "flag"])
def test_a_signature_that_takes_the_training_flag_loses_it(key, tmp_path):
    root = tf.Module()
    root.norms = [tf_keras.layers.BatchNormalization(fused=fused) for fused in (True, False)]
    root.dropout = tf_keras.layers.Dropout(0.5)

    def call(x, training):
        return {"y": root.dropout(root.norms[1](root.norms[0](x, training), training), training)}

    expected = call(X, False)["y"]
    specs = [tf.TensorSpec([None, 3, 3, 2], name="x"), tf.TensorSpec([], tf.bool, key)]
    tf.saved_model.save(root, str(tmp_path / "in"), tf.function(call, specs, autograph=False))
    tftrim.optimize(
        tmp_path / "in", inference=True, output=f"{tmp_path}/out/", verify=key == "flag", python=sys.executable
    )
    assert not [op for op in ops_in(tmp_path / "out") if "Random" in op or "Assign" in op or "If" in op]
    with object_loader(tmp_path / "out") as answer:
        assert_close(expected, answer("serving_default", {"x": X})["y"])


def test_state_that_is_no_average_goes_on_changing(tmp_path):
    path = checkpoint(lambda x: x + v1.assign_add(v1.get_variable("calls", initializer=0.0), 1.0), tmp_path)
    tftrim.optimize(path, outputs="y", inference=True, output=f"{tmp_path}/out/")
    assert "AssignAddVariableOp" in ops_in(tmp_path / "out")


@pytest.mark.parametrize("partitioner", [None, v1.fixed_size_partitioner(2)])
def test_moving_averages_of_weights_are_taken_or_mentioned(partitioner, tmp_path):
    with v1_session() as session:
        w = v1.get_variable("w", [2], initializer=v1.constant_initializer(2.0), partitioner=partitioner)
        b = v1.get_variable("b", initializer=1.0, trainable=False)
        tf.add(v1.placeholder(tf.float32, [None, 3, 3, 2], "x") * w, b, "y")
        v1.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
        session.run(v1.global_variables_initializer())
        session.run([v1.assign(each, each * 0 + 5) for each in v1.trainable_variables()])
        v1.train.Saver().save(session, str(tmp_path / "model"))
    plain = tftrim.optimize(tmp_path / "model.meta", outputs="y")
    assert any("--ema" in note for note in plain.notes)
    assert_frozen_gives(X * 5 + 1, plain)
    assert_frozen_gives(X * 2 + 1, tftrim.optimize(tftrim.load(tmp_path / "model.meta", outputs="y"), ema=True))
    assert_frozen_gives(X * 5 + 1, tftrim.optimize(tmp_path / "model.meta", outputs="y", inference=True))


def test_moving_averages_in_a_saved_model_are_found_by_the_names_of_variables(tmp_path):
    root = tf.Module()
    root.w, root.shadow = tf.Variable(5.0, name="w"), tf.Variable(2.0, name="w/ExponentialMovingAverage")
    call = tf.function(lambda x: {"y": x * root.w}, [tf.TensorSpec(X.shape, name="x")], autograph=False)
    tf.saved_model.save(root, str(tmp_path / "in"), call)
    tftrim.optimize(tmp_path / "in", ema=True, output=f"{tmp_path}/out/", verify=True, python=sys.executable)
    with object_loader(tmp_path / "out") as answer:
        assert_close(X * 2, answer("serving_default", {"x": X})["y"])


def test_ema_without_averages_is_refused(tmp_path):
    with pytest.raises(tftrim.InputError, match="no NAME/ExponentialMovingAverage"):
        tftrim.optimize(checkpoint(batch_norm, tmp_path), outputs="y", ema=True)


def misfrozen(build):
    """As old freezers did: each variable becomes a Const, and a read right behind one an Identity."""
    with v1_session() as session:
        tf.identity(build(v1.placeholder(tf.float32, [None, 3, 3, 2], "x")), "y")
        session.run(v1.global_variables_initializer())
        values = session.run({each.op.name: each for each in v1.global_variables()})
        graph_def = v1.graph_util.extract_sub_graph(session.graph_def, ["y"])
    for node in graph_def.node:
        if node.name in values or (node.op == "ReadVariableOp" and node.input[0] in values):
            dtype = node.attr["dtype"].type
            node.ClearField("attr")
            node.op = "Const" if node.name in values else "Identity"
            node.attr["dtype" if node.op == "Const" else "T"].type = dtype
            if node.op == "Const":
                node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values[node.name]))
    with pytest.raises(ValueError, match="incompatible"):
        run(graph_def, ["y"])
    return graph_def


@pytest.mark.parametrize("resource", [False, True])
def test_updates_of_frozen_averages_are_repaired_with_or_without_the_flag(resource):
    graph_def = misfrozen(
        lambda x: batch_norm(x, awaited=True, resource=resource, flag=v1.placeholder(tf.bool, [], "on"))
    )
    assert_frozen_gives(NORMALIZED, tftrim.optimize(graph_def, values={"on": False}))
    assert_frozen_gives(NORMALIZED, tftrim.optimize(graph_def, inference=True))
    model = tftrim.optimize(graph_def)
    assert_frozen_gives(NORMALIZED, model, on=False)
    assert_frozen_gives((X - X.mean((0, 1, 2))) / np.sqrt(X.var((0, 1, 2)) + 1e-3), model, on=True)


def test_resource_reads_of_constants_are_repaired_and_verified():
    def build(x):
        table = v1.get_variable("table", initializer=np.float32([[1, 2], [3, 4]]), use_resource=True)
        turn = lambda i, a: (i + 1, a * table.sparse_read(i))  # noqa: E731
        return tf.while_loop(lambda i, a: i < 2, turn, (0, x))[1] + table.sparse_read(1)

    model = tftrim.optimize(misfrozen(build), verify=True, python=sys.executable)
    assert_frozen_gives(X * [3, 8] + [3, 4], model)
    assert any("after the repair" in note for note in model.notes)


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("gathers", [False, True])
def test_a_frozen_counter_is_a_variable_again(resource, gathers, tmp_path):
    def build(x):
        n = v1.get_variable("n", initializer=[0.0], use_resource=resource)
        slow_one = tf.reduce_max(tf.linalg.eye(300) @ tf.linalg.eye(300) + 0 * tf.reduce_sum(x))  # an early read wins
        with tf.control_dependencies([v1.assign_add(n, [slow_one])]):
            return x + (tf.gather(n, 0) if gathers else n.read_value())

    model = tftrim.optimize(misfrozen(build))
    with pytest.raises(tftrim.InputError, match="written by AssignAdd"):
        model.to_bytes()
    model.save(f"{tmp_path}/out/")
    with v1_session() as session:
        v1.saved_model.load(session, ["serve"], str(tmp_path / "out"))
        assert_close([X + 1, X + 2], [session.run("y:0", {"x:0": X}) for _ in range(2)])


def test_the_outputs_are_guessed_behind_awaited_updates(tmp_path):
    path = checkpoint(lambda x: batch_norm(x, awaited=True, flag=v1.placeholder(tf.bool, [], "on")), tmp_path)
    assert list(tftrim.load(path).signatures["serving_default"]["outputs"]) == ["y"]
