"""A graph of a realistic size for each rule that puts another kernel in a node's place, and so might slow it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

IMAGE, TOKENS, ROWS, HEADS = (1, 56, 56, 64), (1, 128, 768), (128, 768), (12, 128, 64)


class Pattern(NamedTuple):
    rule: str
    what: str
    shapes: list[tuple[int, ...]]
    """Of its float inputs."""
    build: Callable[..., tf.Tensor | list[tf.Tensor]]
    math: str = "safe"
    is_dynamic: bool = False
    """Whether the graph leaves the inputs' first size open."""


def weights(*shape: int) -> tf.Tensor:
    return tf.constant(np.random.normal(0, 0.05, shape), tf.float32)


def dense(x: tf.Tensor, width: int) -> tf.Tensor:
    return biased(x @ weights(x.shape[-1], width))


def tensordot(x: tf.Tensor, width: int) -> tf.Tensor:
    return tf.tensordot(x, weights(x.shape[-1], width), 1)


def convolve(x: tf.Tensor, size: int = 3, **options) -> tf.Tensor:
    return tf.nn.conv2d(x, weights(size, size, x.shape[-1], 64), **{"strides": 1, "padding": "SAME"} | options)


def pad(x: tf.Tensor, before: int = 1, after: int = 1) -> tf.Tensor:
    return tf.pad(x, [[0, 0], [before, after], [before, after], [0, 0]])


def heads(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(tf.reshape(x, [1, -1, 12, 64]), [0, 2, 1, 3])


def attend(*layers: tf.Tensor) -> tf.Tensor:
    queries, keys, values = map(heads, layers)
    return tf.matmul(tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) / 8.0), values)


def feed_forward(x: tf.Tensor) -> tf.Tensor:
    width = x.shape[-1]
    return biased(tensordot(tf.nn.relu(biased(tensordot(x, 4 * width))), width)) + x


def swapped(x: tf.Tensor) -> tf.Tensor:
    return tf.linalg.matrix_transpose(x)


def filled(x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.broadcast_to(x, like.shape)


def channels_first(x: tf.Tensor, step: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    return tf.transpose(step(tf.transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])


def softmax(x: tf.Tensor) -> tf.Tensor:
    powers = tf.exp(x - tf.reduce_max(x, -1, keepdims=True))
    return powers / tf.reduce_sum(powers, -1, keepdims=True)


def look_up(x: tf.Tensor) -> tf.Tensor:
    ids, positions = tf.unique(tf.cast(tf.abs(x) * 20, tf.int32))
    return tf.gather(tf.gather(weights(1000, 64), ids), positions)


def attention(x: tf.Tensor) -> tf.Tensor:
    return attend(*(dense(x, 768) for _ in range(3)))


def joint_attention(x: tf.Tensor) -> tf.Tensor:
    return attend(*tf.split(dense(x, 3 * 768), 3, 1))


def tied_layers(x: tf.Tensor) -> tf.Tensor:
    shared = weights(256, 4096)
    return x @ shared @ swapped(shared)


def depthwise(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.depthwise_conv2d(x, weights(3, 3, 64, 1), [1] * 4, "VALID")


def atrous(x: tf.Tensor, rate: int) -> tf.Tensor:
    return tf.nn.atrous_conv2d(x, weights(3, 3, x.shape[-1], 64), rate, "SAME")


def biased(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x, weights(x.shape[-1]))


def scaled(x: tf.Tensor) -> tf.Tensor:
    return x * weights(x.shape[-1]) + weights(x.shape[-1])


P = Pattern
PATTERNS = [
    P("add-biases-before-reshaping", "dense layer", [TOKENS], lambda x: biased(tensordot(x, 768))),
    P("batch-flattened-matmuls", "768 wide", [TOKENS], lambda x: tensordot(x, 768)),
    P("batch-flattened-matmuls", "128 wide", [(1, 32, 128)], lambda x: tensordot(x, 128)),
    P("batch-flattened-matmuls", "batch of 32", [(32, 8, 256)], lambda x: tensordot(x, 256)),
    P("broadcast-implicitly", "rows", [TOKENS, (768,)], lambda x, row: x * filled(row, x)),
    P("broadcast-implicitly", "columns", [TOKENS, (1, 128, 1)], lambda x, column: x * filled(column, x)),
    P("broadcast-implicitly", "middle axis", [IMAGE, (1, 56, 1, 64)], lambda x, each: x + filled(each, x)),
    P("broadcast-implicitly", "mask", [TOKENS, (1, 128, 1)], lambda x, mask: tf.where(filled(mask > 0, x), x, -x)),
    P("broadcast-implicitly", "zeros", [TOKENS], lambda x: tf.where(x > 0.5, x, tf.zeros_like(x)), is_dynamic=True),
    P("cancel-transposes", "scale", [IMAGE], lambda x: channels_first(x, lambda t: tf.tanh(t * weights(64, 1, 1)))),
    P("cast-instead-of-selecting", "mask", [TOKENS], lambda x: tf.where(x > 0, 1.0, 0.0)),
    P("compute-on-rows", "768 wide", [TOKENS], lambda x: feed_forward(feed_forward(x))),
    P("compute-on-rows", "128 wide", [(1, 32, 128)], lambda x: feed_forward(feed_forward(x))),
    P("flatten-concats", "channels", [IMAGE] * 3, lambda a, b, c: tf.concat([tf.concat([a, b], -1), c], -1)),
    P("fold-dilations", "rate 2", [IMAGE], lambda x: atrous(x, 2)),
    P("fold-dilations", "rate 12", [(1, 33, 33, 256)], lambda x: atrous(x, 12)),
    P("fold-input-shifts", "dense layer", [ROWS], lambda x: dense(scaled(x), 768)),
    P("fold-padding", "stride 1", [IMAGE], lambda x: convolve(pad(x), padding="VALID")),
    P("fold-padding", "stride 2", [(1, 224, 224, 3)], lambda x: convolve(pad(x, 0), strides=2, padding="VALID")),
    P("fold-padding", "depthwise", [IMAGE], lambda x: depthwise(pad(x))),
    P("fold-scales", "convolution", [IMAGE], lambda x: tf.nn.relu(scaled(convolve(x)))),
    P("fold-scales", "dense layer", [ROWS], lambda x: tf.nn.relu(scaled(x @ weights(768, 768)))),
    P("fold-shifts", "convolution", [IMAGE], lambda x: tf.nn.relu(convolve(x) + weights(1, 1, 1, 64))),
    P("fuse-logarithms", "Log1p", [TOKENS], lambda x: tf.math.log(1.0 + tf.abs(x)), "fast"),
    P("fuse-logarithms", "LogSoftmax", [ROWS], lambda x: tf.math.log(tf.nn.softmax(x)), "fast"),
    P("hoist-activations", "Conv1D", [(1, 1, 1024, 64)], lambda x: tf.nn.relu(tf.squeeze(biased(convolve(x, 1)), 1))),
    P("join-before-mapping", "channels", [IMAGE] * 2, lambda a, b: tf.concat([tf.tanh(a), tf.tanh(b)], -1)),
    P("look-up-without-unique", "embedding", [(4096,)], look_up),
    P("merge-pads", "image", [IMAGE], lambda x: pad(pad(x))),
    P("merge-parallel-layers", "128 tokens", [ROWS], attention),
    P("merge-parallel-layers", "1 token", [(1, 768)], attention),
    P("merge-reductions", "pixels", [(1, 7, 7, 128)], lambda x: tf.reduce_sum(tf.reduce_sum(x, 1), 1), "fast"),
    P("merge-slices", "crop", [IMAGE], lambda x: x[:, 4:-4][:, :, 4:-4]),
    P("merge-slices", "every other row", [IMAGE], lambda x: x[:, ::2][:, :, 4:-4]),
    P("merge-transposes", "image", [IMAGE], lambda x: swapped(tf.transpose(x, [0, 3, 1, 2]))),
    P("multiply-by-reciprocals", "root", [TOKENS] * 2, lambda x, y: x / tf.sqrt(tf.abs(y)), "fast"),
    P("pack-instead-of-concatenating", "pairs", [ROWS] * 2, lambda a, b: tf.concat([a[..., None], b[..., None]], -1)),
    P("reduce-before-mapping", "tokens", [TOKENS], lambda x: tf.reduce_max(tf.tanh(x), -1), "fast"),
    P("reduce-without-flattening", "image", [IMAGE], lambda x: tf.reduce_max(tf.reshape(x, [-1]), 0)),
    P("reduce-without-transposing", "pixels", [IMAGE], lambda x: tf.reduce_mean(tf.transpose(x, [0, 3, 1, 2]), [2, 3])),
    P("reduce-without-transposing", "middle axis", [(8, 128, 256)], lambda x: tf.reduce_max(swapped(x), 2)),
    P("replace-powers", "root", [TOKENS], lambda x: tf.abs(x) ** 0.5, "fast"),
    P("scale-queries-early", "attention", [ROWS], joint_attention),
    P("slice-instead-of-gathering", "columns", [ROWS], lambda x: tf.gather(x, list(range(100, 116)), axis=1)),
    P("split-instead-of-slicing", "gates", [ROWS], lambda x: [x[:, at : at + 192] for at in range(0, 768, 192)]),
    P("split-instead-of-slicing", "columns", [(16384, 4)], lambda x: [x[:, at] for at in range(4)]),
    P("split-last", "attention", [ROWS], joint_attention),
    P("swap-transposed-products", "small weights", [(32, 64)], lambda x: swapped(x @ weights(64, 64))),
    P("swap-transposed-products", "large result", [(512, 16), (16, 512)], lambda a, b: swapped(a @ b)),
    P("transpose-by-flags", "left", [(768, 128), (768, 768)], lambda a, b: swapped(a) @ b),
    P("transpose-by-flags", "right", [ROWS, (768, 768)], lambda a, b: a @ swapped(b)),
    P("transpose-by-flags", "right, 1 row", [(1, 768), (768, 768)], lambda a, b: a @ swapped(b)),
    P("transpose-by-flags", "batched", [(12, 128, 64)] * 2, lambda a, b: a @ swapped(b)),
    P("transpose-by-flags", "tied weights, 1 row", [(1, 256)], tied_layers),
    P("transpose-by-flags", "tied weights, 32 rows", [(32, 256)], tied_layers),
    P("transpose-einsum-operands", "heads", [HEADS] * 2, lambda q, k: tf.einsum("hdq,hkd->hqk", swapped(q), k)),
    P(
        "transpose-einsum-results",
        "heads",
        [HEADS] * 2,
        lambda q, k: tf.transpose(tf.einsum("hqd,hkd->hqk", q, k), [1, 0, 2]),
    ),
    P("use-add-n", "four terms", [TOKENS] * 4, lambda a, b, c, d: a + b + c + d, "fast"),
    P("use-expm1", "tokens", [TOKENS], lambda x: tf.exp(x) - 1.0, "fast"),
    P("use-leaky-relu", "image", [IMAGE], lambda x: tf.maximum(x, 0.25 * x)),
    P("use-mean", "tokens", [TOKENS], lambda x: tf.reduce_sum(x, -1) / 768.0, "fast"),
    P("use-reciprocal", "tokens", [TOKENS], lambda x: 1.0 / x, "fast"),
    P("use-relu", "image", [IMAGE], lambda x: tf.maximum(x, 0.0)),
    P("use-relu6", "image", [IMAGE], lambda x: tf.minimum(tf.nn.relu(x), 6.0)),
    P("use-softmax", "scores", [(12, 128, 128)], softmax, "fast"),
    P("use-square", "tokens", [TOKENS], lambda x: x * x),
    P("use-squared-difference", "tokens", [TOKENS, (1, 128, 1)], lambda x, mean: tf.square(x - mean)),
]
