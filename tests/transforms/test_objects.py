"""With `keep_objects`, a model stays callable and trainable in Python."""

import numpy as np
import pytest

import tftrim
from support.graphs import graph
from support.oracle import assert_same, tf
from support.saved_models import assert_serves_alike, ops_in

X = np.float32([[1, -2], [3, 4]])


@tf.custom_gradient
def tripled_gradient(x):
    return tf.identity(x), lambda dy: 3 * dy


class Model(tf.Module):
    def __init__(self):
        self.weight = tf.Variable([[1.0, 0.5], [-1.0, 2.0]])
        self.steps = tf.Variable(7)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
    def __call__(self, x):
        y = x @ self.weight * tf.sin(x) + tf.sin(x)
        y = tripled_gradient(y) + tf.stop_gradient(y * y) - y * y
        for _ in tf.range(2):
            y = tf.tanh(y @ self.weight)
        return tf.cond(tf.reduce_sum(x) > 0, lambda: y @ self.weight, lambda: -y)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("objects"), Model()
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=True)
    tf.saved_model.save(model, str(folder), model.__call__, options)
    return folder


def answer_and_gradient(loaded):
    with tf.GradientTape() as tape:
        y = loaded(X)
    return y, tape.gradient(y, loaded.weight)


def test_calls_attributes_and_gradients_survive(original, tmp_path):
    tftrim.optimize(original, keep_objects=True).save(tmp_path / "out")
    assert ops_in(tmp_path / "out").count("Sin") < ops_in(original).count("Sin")
    before, after = (tf.saved_model.load(str(folder)) for folder in (original, tmp_path / "out"))
    assert after.steps.numpy() == 7
    for expected, actual in zip(answer_and_gradient(before), answer_and_gradient(after)):
        assert_same(expected, actual)
    assert after.__call__.get_concrete_function().output_shapes.as_list() == [None, 2]
    assert_serves_alike(original, tmp_path / "out", [("serving_default", {"x": X})])


def test_a_model_without_signatures_has_only_its_objects(tmp_path):
    model = Model()
    model.other = tf.function(tf.negative, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(model, str(tmp_path / "in"), signatures={})
    with pytest.raises(tftrim.InputError, match=r"no signature.*--keep-objects"):
        tftrim.optimize(tmp_path / "in")
    tftrim.optimize(tmp_path / "in", keep_objects=True).save(tmp_path / "out")
    assert_same(model(X), tf.saved_model.load(str(tmp_path / "out"))(X))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda path: tftrim.optimize(graph("x: f32", "y = Neg(x)"), keep_objects=True), "only a SavedModel"),
        (lambda path: tftrim.optimize(tftrim.optimize(path), keep_objects=True), "start from the original"),
        (lambda path: tftrim.optimize(path, shapes={"x": [1, 2]}, keep_objects=True), "drop --shape"),
        (lambda path: tftrim.optimize(path, outputs="serving_default_x", keep_objects=True), "every signature"),
        (lambda path: tftrim.optimize(path, keep_objects=True).to_bytes(), "a GraphDef has no objects"),
    ],
)
def test_what_cannot_be_kept_is_refused(attempt, message, original):
    with pytest.raises(tftrim.InputError, match=message):
        attempt(original)
