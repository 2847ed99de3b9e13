"""Run a frozen graph in OpenCV, and draw random image networks for it. `python -m support.opencv A B` tries more."""

import sys
from collections import Counter

import cv2
import numpy as np

import tftrim
from support import oracle
from support.oracle import tf, v1


def run(data, image):
    """The answer of the last layer, or None if OpenCV refuses. It takes and gives images with the channels first."""
    try:
        net = cv2.dnn.readNetFromTensorflow(np.frombuffer(data, np.uint8))
        net.setInput(np.ascontiguousarray(image.transpose(0, 3, 1, 2)))
        answer = net.forward()
    except cv2.error:
        return None
    return answer.transpose(0, 2, 3, 1) if answer.ndim == 4 else answer


def agrees(data, image, expected):
    answer = run(data, image)
    return answer is not None and answer.shape == expected.shape and np.allclose(answer, expected, 1e-3, 1e-3)


class Network:
    """Each method whose name starts with `layer_` maps an image to an image, and with `head_` to the output."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.steps = []
        shape = (self.pick(1, 2), self.pick(8, 9, 12), self.pick(8, 10), 3)
        self.image = rng.normal(size=shape).astype("f")
        with tf.Graph().as_default() as graph:
            x = v1.placeholder("float32", self.pick(shape, (None, *shape[1:]), (None, None, None, 3)), "x")
            for kind in [*["layer_"] * rng.integers(2), "layer_convolution", *["layer_"] * rng.integers(1, 4), "head_"]:
                self.steps.append(self.pick(*(name for name in dir(self) if name.startswith(kind))))
                x = getattr(self, self.steps[-1])(x)
            tf.identity(x, "y")
        self.data = v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["y"]).SerializeToString()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def weights(self, *shape):
        return tf.constant(self.rng.normal(size=shape).astype("f") / np.sqrt(np.prod(shape[:-1]), dtype="f"))

    def layer_convolution(self, x, channels=None, window=None):
        window, stride = (window, 1) if window else (self.pick(1, 3), self.pick(1, 1, 2))
        x = tf.nn.conv2d(x, self.weights(window, window, x.shape[3], channels or self.pick(4, 6)), stride, "SAME")
        return self.pick(tf.nn.bias_add, tf.add, lambda x, bias: x)(x, self.weights(x.shape[3]))

    def layer_padded(self, x):
        margins, stride = self.pick([1, 1], [0, 1], [1, 2]), self.pick(1, 2)
        x = tf.pad(x, [[0, 0], margins, margins, [0, 0]], self.pick("CONSTANT", "CONSTANT", "REFLECT"))
        if self.pick(True, False):
            return tf.nn.conv2d(x, self.weights(3, 3, x.shape[3], 4), stride, "VALID")
        if self.pick(True, False):
            return tf.nn.max_pool2d(tf.nn.relu(x), 3, stride, "VALID")
        return tf.nn.depthwise_conv2d(x, self.weights(3, 3, x.shape[3], 1), [1, stride, stride, 1], "VALID")

    def layer_dilated(self, x):
        convolve = self.pick(
            v1.nn.atrous_conv2d, lambda x, w, rate, padding: tf.nn.conv2d(x, w, 1, padding, dilations=2)
        )
        return convolve(x, self.weights(3, 3, x.shape[3], 4), 2, "SAME")

    def layer_depthwise(self, x):
        return tf.nn.depthwise_conv2d(x, self.weights(3, 3, x.shape[3], self.pick(1, 2)), [1] * 4, "SAME")

    def layer_transposed(self, x):
        sizes, window = tf.shape(x), self.pick(2, 3, 4)
        sizes = [sizes[0], sizes[1] * 2, sizes[2] * 2, 4]
        if x.shape.is_fully_defined():
            sizes = self.pick(sizes, [x.shape[0], x.shape[1] * 2, x.shape[2] * 2, 4])
        return tf.nn.conv2d_transpose(x, self.weights(window, window, 4, x.shape[3]), sizes, 2, "SAME")

    def layer_batch_norm(self, x):
        scale, offset, mean = (self.weights(x.shape[3]) for _ in range(3))
        variance = tf.constant(self.rng.uniform(0.5, 2, x.shape[3]).astype("f"))
        if self.pick(True, False):
            return tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3)
        return v1.nn.fused_batch_norm(x, scale, offset, mean, variance, 1e-3, is_training=False)[0]

    def layer_arithmetic(self, x):
        for _ in range(self.pick(1, 2)):
            constant = tf.constant(self.rng.uniform(0.5, 2, self.pick((), (x.shape[3],))).astype("f"))
            x = self.pick(tf.add, tf.subtract, tf.multiply, tf.realdiv, lambda x, c: c - x)(x, constant)
        return x

    def layer_activation(self, x):
        return self.pick(
            *(tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.leaky_relu, tf.sigmoid, tf.tanh, tf.abs, tf.square),
            lambda x: x * tf.sigmoid(x),
            lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
            lambda x: tf.maximum(0.2 * x, x),
            lambda x: tf.clip_by_value(x, -1, 1),
            lambda x: tf.nn.relu(x) + self.weights(x.shape[3]) * tf.nn.relu(-x),
            lambda x: tf.nn.l2_normalize(x, 3),
            lambda x: 0.5 * x * (1 + tf.math.erf(x * 0.70710678)),
        )(x)

    def layer_pooling(self, x):
        return self.pick(tf.nn.max_pool2d, tf.nn.avg_pool2d)(x, self.pick(1, 2, 3), self.pick(1, 2), "SAME")

    def layer_residual(self, x):
        return x + tf.nn.relu(self.layer_convolution(x, x.shape[3], 3))

    def layer_excitation(self, x):
        gate = self.layer_convolution(tf.reduce_mean(x, [1, 2], keepdims=True), x.shape[3], 1)
        return x * tf.sigmoid(gate)

    def layer_branches(self, x):
        branches = [self.layer_convolution(x, 2, self.pick(1, 1, 3)) for _ in range(2)]
        return tf.concat([*branches, x][: self.pick(2, 3)], self.pick(3, -1))

    def layer_split(self, x):
        a, b = tf.split(self.layer_convolution(x, 4, 1), self.pick(2, [2, 2]), 3)
        return a * tf.sigmoid(b)

    def layer_slice(self, x):
        return self.pick(
            lambda: x[:, 1:, 1:, :],
            lambda: x[:, ::2, ::2, :],
            lambda: x[..., :2],
            lambda: tf.slice(x, [0, 1, 0, 1], [-1] * 4),
        )()

    def layer_resize(self, x):
        resize = self.pick(v1.image.resize_nearest_neighbor, v1.image.resize_bilinear)
        sizes = self.pick(tf.shape(x)[1:3] * tf.constant([2, 2]), [10, 10], [6, 8])
        return resize(x, sizes, **self.pick({}, {"align_corners": True}, {"half_pixel_centers": True}))

    def layer_repeat(self, x):
        """As Keras 3 spells UpSampling2D."""
        return tf.repeat(tf.repeat(x, 2, 1), 2, 2)

    def head_image(self, x):
        return self.pick(tf.identity, tf.sigmoid, tf.nn.softmax)(x)

    def head_pooled(self, x):
        keeps = self.pick(True, False)
        x = self.pick(tf.reduce_mean, tf.reduce_mean, tf.reduce_max)(x, [1, 2], keepdims=keeps)
        return self.dense(self.pick(tf.squeeze(x, [1, 2]), tf.reshape(x, [-1, x.shape[3]])) if keeps else x)

    def head_flattened(self, x):
        if not x.shape[1:].is_fully_defined():
            return tf.reshape(x, [tf.shape(x)[0], -1])
        width = x.shape[1:].num_elements()
        flat = tf.reshape(x, self.pick([-1, width], [tf.shape(x)[0], -1]))
        flat.set_shape([None, width])
        return self.dense(flat)

    def dense(self, x):
        for _ in range(self.pick(1, 2)):
            x = self.pick(tf.nn.bias_add, tf.add)(x @ self.weights(x.shape[1], 5), self.weights(5))
            x = self.pick(tf.identity, tf.nn.relu, tf.nn.softmax, lambda x: x * self.weights(5))(x)
        return x


def check_seed(seed):
    """Whether OpenCV ran the original rightly, and whether `--target opencv` took it; None if it is no network."""
    try:
        network = Network(seed)
        ((expected,),) = oracle.run(network.data, ["y"], {"x": network.image})
    except (ValueError, tf.errors.InvalidArgumentError):
        return None
    ends, place = {"inputs": "x", "outputs": "y"}, f"seed {seed}: {' '.join(network.steps)}"
    if not expected.size:
        return None
    if was_right := agrees(network.data, network.image, expected):
        assert agrees(tftrim.optimize(network.data, **ends).to_bytes(), network.image, expected), f"spoilt, {place}"
    else:
        assert tftrim.check(network.data, target="opencv", **ends), f"check sees nothing, {place}"
    try:
        result = tftrim.optimize(network.data, target="opencv", **ends).to_bytes()
    except tftrim.ModelError:
        return was_right, False
    assert agrees(result, network.image, expected), f"wrong in OpenCV, {place}"
    np.testing.assert_allclose(
        oracle.run(result, ["y"], {"x": network.image})[0][0], expected, 1e-3, 1e-3, err_msg=place
    )
    return was_right, True


if __name__ == "__main__":
    print(Counter(map(check_seed, range(*map(int, sys.argv[1:])))))
