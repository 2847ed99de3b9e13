"""`--channels-last`. The reference is the same network, built with each NHWC op between two Transposes."""

import re

import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support import oracle
from support.graphs import graph
from support.rewrites import op_types

v1 = tf.compat.v1
IMAGE = np.random.default_rng(0).normal(size=(2, 4, 6, 8)).astype("f")


def weights(*shape):
    return np.random.default_rng(shape).normal(0, 0.3, shape).astype("f")


class Layers:
    """Ops on NCHW images, in that layout or by way of NHWC."""

    def __init__(self, is_first):
        self.is_first = is_first

    def __call__(self, op, x, *arguments, **options):
        rank = x.shape.rank
        last = [0, *range(2, rank), 1]
        if self.is_first:
            return op(x, *arguments, data_format=f"NC{'DHW'[5 - rank :]}", **options)
        lists = {name: [value[axis] for axis in last] for name, value in options.items() if isinstance(value, list)}
        return tf.transpose(op(tf.transpose(x, last), *arguments, **options | lists), np.argsort(last))

    def conv(self, x, units=4, **options):
        options = {"strides": [1, 1, 1, 1], "padding": "SAME"} | options
        return self(tf.nn.conv2d, x, weights(3, 2, x.shape[1], units), **options)

    def deconv(self, x):
        sizes = tf.stack([tf.shape(x)[0], 4, 12, 16])
        sizes = sizes if self.is_first else tf.gather(sizes, [0, 2, 3, 1])
        y = self(tf.nn.conv2d_transpose, x, weights(3, 3, 4, 4), sizes, strides=[1, 1, 2, 2])
        y.set_shape([None, 4, 12, 16])
        return y

    def norm(self, x):
        def fused(x, **layout):
            return v1.nn.fused_batch_norm(x, *[weights(4) + 1 + i for i in range(4)], is_training=False, **layout)[0]

        return self(fused, x)


def shuffled(x):
    return tf.reshape(tf.transpose(tf.reshape(x, [-1, 2, 2, 6, 8]), [0, 2, 1, 3, 4]), [-1, 4, 6, 8])


def group_norm(x):
    groups = tf.reshape(x, [-1, 2, 2, 6, 8])
    return tf.reshape(groups - tf.reduce_mean(groups, [2, 3, 4], keepdims=True), tf.shape(x))


def excited(x):
    return x * tf.reshape(tf.sigmoid(tf.reduce_mean(x, [2, 3]) @ weights(4, 4)), [-1, 4, 1, 1])


def dilated(nn, x):
    blocks, margins = [1, 2, 2], [[0, 0], [2, 2], [0, 0]]
    return tf.batch_to_space(nn.conv(tf.space_to_batch(x, blocks, margins)), blocks, margins)


def turns(x):
    return tf.shape(x)[0] + 1


BETWEEN = {
    "bias and batch norm": lambda nn, x: tf.nn.relu(nn.norm(nn(tf.nn.bias_add, x, weights(4)))) + x,
    "pools": lambda nn, x: nn(
        tf.nn.avg_pool2d,
        nn(tf.nn.max_pool2d, x, ksize=[1, 1, 2, 3], strides=[1, 1, 1, 2], padding="SAME"),
        ksize=[1, 1, 3, 1],
        strides=[1, 1, 2, 1],
        padding="VALID",
    ),
    "explicit padding": lambda nn, x: nn.conv(x, padding=[[0, 0], [0, 0], [1, 2], [0, 3]], dilations=[1, 1, 2, 1]),
    "depthwise": lambda nn, x: nn(
        lambda x, **k: tf.raw_ops.DepthwiseConv2dNative(input=x, filter=weights(3, 3, 4, 2), **k),
        x,
        strides=[1, 1, 2, 2],
        padding="SAME",
    ),
    "transposed convolution": lambda nn, x: nn.deconv(x),
    "depth to space": lambda nn, x: nn(tf.nn.space_to_depth, nn(tf.nn.depth_to_space, x, 2) * 2, 2),
    "join, pad and crop": lambda nn, x: tf.pad(tf.concat([x, -x], 1), [[0, 0], [0, 0], [1, 2], [3, 0]])[
        :, 2:6, 1:, :-1
    ],
    "crop to a size": lambda nn, x: x[:, :, : turns(x), 1:] + tf.slice(x, [0, 0, 0, 0], [-1, -1, turns(x), 7]),
    "PReLU": lambda nn, x: tf.nn.relu(x) - weights(4, 6, 8) * tf.nn.relu(-x),
    "squeeze and excite": lambda nn, x: excited(x),
    "group norm": lambda nn, x: group_norm(x),
    "repeat": lambda nn, x: tf.repeat(tf.repeat(x, 2, 2), 2, 3),
    "gather": lambda nn, x: tf.gather(x, [3, 0, 1, 1], axis=1),
    "dilation by blocks": dilated,
    "3D": lambda nn, x: tf.reduce_max(
        nn(
            tf.nn.conv3d,
            tf.tile(x[:, :, None], [1, 1, 2, 1, 1]),
            weights(2, 2, 2, 4, 4),
            strides=[1] * 5,
            padding="SAME",
        ),
        2,
    ),
    "branch": lambda nn, x: tf.cond(turns(x) > 2, lambda: nn.conv(x), lambda: x * 2),
    "loop": lambda nn, x: tf.while_loop(lambda i, a: i < turns(x), lambda i, a: (i + 1, nn.conv(a + x)), (0, x))[1],
    "branch in a loop": lambda nn, x: tf.while_loop(
        lambda i, a: i < turns(x), lambda i, a: (i + 1, tf.cond(i > 0, lambda: nn.conv(a), lambda: -a)), (0, x)
    )[1],
    "function": lambda nn, x: tf.function(nn.conv, autograph=False)(x),
}


def network(between, is_first):
    with tf.Graph().as_default() as built:
        nn = Layers(is_first)
        x = nn.conv(between(nn, nn.conv(v1.placeholder("float32", [None, 4, 6, 8], "x"))), 3)
        count = x.shape[1:].num_elements()
        tf.identity(tf.reshape(x, [-1, count]) @ weights(count, 5) if count else tf.reduce_mean(x, [2, 3]), "y")
    return built.as_graph_def()


def check(between, transposes=1):
    result = tftrim.optimize(network(between, True), outputs="y", channels_last=True).to_graph_def()
    assert not re.search("NCD?HW", str(result))
    assert op_types(result).count("Transpose") == transposes, "only the input needs one"
    oracle.assert_same_answers(network(between, False), result, ["y"], [{"x": IMAGE}, {"x": IMAGE[:1]}])


@pytest.mark.parametrize("name", BETWEEN)
def test_no_transposes_are_left_between_layers(name):
    check(BETWEEN[name])


def test_a_channel_shuffle_keeps_its_own_transpose():
    check(lambda nn, x: shuffled(x), transposes=2)


@pytest.mark.parametrize("name", ["branch", "loop", "branch in a loop"])
def test_tensorflow_1_control_flow(name):
    v1.disable_control_flow_v2()
    try:
        check(BETWEEN[name])
    finally:
        v1.enable_control_flow_v2()


def test_a_saved_model_is_verified_and_keeps_its_ends(tmp_path):
    root, nn = tf.Module(), Layers(True)
    root.kernel = tf.Variable(weights(3, 3, 4, 4))

    @tf.function(input_signature=[tf.TensorSpec([None, 4, 6, 8], name="x")], autograph=False)
    def serve(x):
        return {"y": nn.norm(tf.nn.conv2d(x, root.kernel, 1, "SAME", "NCHW"))}

    tf.saved_model.save(root, tmp_path / "model", serve)
    model = tftrim.optimize(tmp_path / "model", channels_last=True, verify=True, output=f"{tmp_path}/out/")
    assert any("between two Transposes" in note for note in model.notes)
    expected = Layers(False).norm(Layers(False)(tf.nn.conv2d, tf.constant(IMAGE), root.kernel, 1, "SAME"))
    oracle.assert_same(expected, tf.saved_model.load(tmp_path / "out").signatures["serving_default"](x=IMAGE)["y"])


def test_a_kept_tensor_has_its_old_layout():
    result = tftrim.optimize(
        network(BETWEEN["PReLU"], True), outputs="y", keep="Conv2D", channels_last=True
    ).to_graph_def()
    expected = Layers(False).conv(tf.constant(IMAGE))
    oracle.assert_same(expected, oracle.run(result, ["Conv2D"], {"x": IMAGE})[0][0])


@pytest.mark.parametrize(
    ("inputs", "text", "reason"),
    [
        ("x: f32", 'y = BiasAdd(x, [1.0], data_format="NCHW")', "BiasAdd node y last, since its rank is not known"),
        ("x: f32[n,1,2,2,4]", 'y = SpaceToDepth(x, block_size=2, data_format="NCHW_VECT_C")', "over two axes"),
    ],
)
def test_refusals_name_the_node(inputs, text, reason):
    with pytest.raises(tftrim.InputError, match=reason):
        tftrim.optimize(graph(inputs, text).SerializeToString(), outputs="y", channels_last=True)


def test_a_model_with_its_channels_last_gets_a_note():
    model = tftrim.optimize(network(BETWEEN["PReLU"], False), outputs="y", channels_last=True)
    assert any("--channels-last has no effect" in note for note in model.notes)
