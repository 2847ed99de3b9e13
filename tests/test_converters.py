"""An optimized model still goes through the TFLite converter and tf2onnx, and gives the same answers there."""

import converters
import numpy as np
import pytest
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tftrim
from support.oracle import assert_same, tf

RANDOM = np.random.default_rng(0)


class Network(tf.Module):
    """A convolution with a batch norm, then attention over its pixels."""

    def __init__(self):
        shapes = [(3, 3, 2, 4), (4,), (4,), (4, 4), (4, 4)]
        self.weights = [tf.Variable(RANDOM.uniform(0.1, 0.5, shape).astype("f")) for shape in shapes]

    @tf.function(input_signature=[tf.TensorSpec([None, 6, 6, 2], name="image")])
    def __call__(self, image):
        kernel, mean, variance, query, key = self.weights
        x = tf.nn.conv2d(tf.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]]), kernel, 1, "VALID")
        x = tf.nn.relu6(tf.nn.batch_normalization(x, mean, variance, None, None, 1e-3))
        x = tf.reshape(x, [tf.shape(x)[0], 36, 4])
        scores = tf.tensordot(x, query, 1) @ tf.transpose(tf.tensordot(x, key, 1), [0, 2, 1])
        return {"pooled": tf.reduce_mean(tf.nn.softmax(scores / 8) @ x, 1)}


@pytest.fixture(scope="module")
def network():
    return Network()


@pytest.fixture(scope="module", params=["GraphDef", "SavedModel"])
def case(request, network, tmp_path_factory):
    folder, function = tmp_path_factory.mktemp("original"), network.__call__.get_concrete_function()
    feeds = [[RANDOM.normal(size=(batch, 6, 6, 2)).astype("f")] for batch in (1, 3)]
    if request.param == "SavedModel":
        tf.saved_model.save(network, folder, function)
        return converters.Case(folder, ["image"], ["pooled"], feeds, "serving_default")
    frozen = convert_variables_to_constants_v2(function).graph.as_graph_def()
    (folder / "model.pb").write_bytes(frozen.SerializeToString())
    return converters.Case(folder / "model.pb", ["image:0"], ["Identity:0"], feeds)


@pytest.mark.parametrize("converter", [converters.litert, converters.onnx])
def test_the_converted_model_gives_the_same_answers(converter, case, network, tmp_path):
    results = converter(converters.optimized(case, tmp_path))
    assert results
    for feed, (actual,) in zip(case.feeds, results):
        assert_same(network(*feed)["pooled"], actual)


@pytest.mark.parametrize("converter", [converters.litert, converters.onnx])
def test_a_masked_recurrent_layer_still_converts(converter, tmp_path):
    w, u = (RANDOM.normal(size=(3, 3)).astype("f") for _ in range(2))

    @tf.function(input_signature=[tf.TensorSpec([5, 2, 3], name="x")])
    def states(x):
        def turn(state, step):
            row, is_real = step
            return tf.where(is_real, tf.tanh(row @ w + state @ u), state)

        return {"y": tf.scan(turn, (x, x[..., :1] > 0), tf.zeros([2, 3]))}

    tf.saved_model.save(tf.Module(), tmp_path / "original", states)
    feed = RANDOM.normal(size=(5, 2, 3)).astype("f")
    case = converters.Case(tmp_path / "original", ["x"], ["y"], [[feed]], "serving_default")
    assert "hoist-input-projections" in tftrim.optimize(case.model).summary["rules"]
    assert_same(states(feed)["y"], converter(converters.optimized(case, tmp_path))[0][0])


@pytest.mark.parametrize("converter", [converters.litert, converters.onnx])
def test_a_model_that_skips_masked_tokens_still_converts(converter, tmp_path):
    table, up, down = (RANDOM.normal(0, 0.1, shape).astype("f") for shape in [(9, 256), (256, 768), (768, 256)])

    @tf.function(input_signature=[tf.TensorSpec([None, 128], "int32", name="ids")])
    def embed(ids):
        x, real = tf.gather(table, ids), tf.cast(ids > 0, "float32")
        x = tf.nn.softmax(tf.matmul(x, x, transpose_b=True) - 1e4 * (1 - real[:, None])) @ x
        x = tf.tensordot(tf.nn.relu(tf.tensordot(x, up, 1)), down, 1)
        return {"y": tf.reduce_sum(x * real[..., None], 1)}

    tf.saved_model.save(tf.Module(), tmp_path / "original", embed)
    feed = (RANDOM.integers(1, 9, (2, 128)) * (np.arange(128) < [[5], [40]])).astype("int32")
    case = converters.Case(tmp_path / "original", ["ids"], ["y"], [[feed]], "serving_default")
    assert "skip-masked-tokens" in tftrim.optimize(case.model).summary["rules"]
    assert_same(embed(feed)["y"], converter(converters.optimized(case, tmp_path))[0][0])


@pytest.mark.parametrize("converter", [converters.litert, converters.onnx])
def test_a_respelled_transformer_still_converts(converter, tmp_path):
    table, heads, out = (
        RANDOM.normal(0, 0.06, shape).astype("f") for shape in [(8192, 256), (6, 256, 4, 64), (4, 64, 256)]
    )

    @tf.function(input_signature=[tf.TensorSpec([None, 6], tf.int32, "ids")])
    def next_logits(ids):
        x = tf.gather(embedding := tf.constant(table), ids)
        for layer in np.split(heads, 2):
            mean, variance = tf.nn.moments(x, [2], keepdims=True)
            x = tf.nn.batch_normalization(x, mean, variance, None, None, 1e-5)
            q, k, v = (tf.einsum("abc,cde->abde", x, each) for each in layer)
            scores = tf.where(np.tri(6, dtype=bool), tf.einsum("btnh,bsnh->bnts", q, k) / 8, -1e9)
            x += tf.einsum("btnh,nhd->btd", tf.nn.gelu(tf.einsum("bnts,bsnh->btnh", tf.nn.softmax(scores), v)), out)
        return tf.matmul(x, embedding, transpose_b=True)[:, -1]

    (tmp_path / "model.pb").write_bytes(next_logits.get_concrete_function().graph.as_graph_def().SerializeToString())
    feeds = [[RANDOM.integers(0, 8192, (batch, 6), np.int32)] for batch in (1, 3)]
    case = converters.Case(tmp_path / "model.pb", ["ids:0"], ["Identity:0"], feeds)
    assert {"add-masks", "untranspose-shared-weights", "attend-without-keys"} <= {
        *tftrim.optimize(case.model).summary["rules"]
    }
    (folder := tmp_path / "optimized").mkdir()
    results = converter(converters.optimized(case, folder))
    assert results
    for feed, (actual,) in zip(feeds, results):
        np.testing.assert_allclose(actual, next_logits(*feed), atol=1e-4)
