"""However many TensorFlow 1 loops run once, a few rounds remove them all."""

import tensorflow as tf

from support import oracle
from support.rewrites import op_types, optimized
from tftrim.transforms import rounds


def once(body, x):
    return tf.while_loop(lambda i, a: i < 1, lambda i, a: (i + 1, body(a)), (0, x))[1]


def test_loops_in_a_row_and_nested(monkeypatch):
    monkeypatch.setattr(rounds, "MAX_ROUNDS", 10)
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as built:
            x = tf.compat.v1.placeholder("float32", [None, 4], "x")
            for _ in range(12):
                x = once(lambda a: once(tf.sin, a) + once(tf.cos, a), x)
            tf.identity(x, "y")
    finally:
        tf.compat.v1.enable_control_flow_v2()
    result, _ = optimized(built.as_graph_def(), ["x"], ["y"])
    assert set(op_types(result)) == {"AddV2", "Cos", "Sin"}
    oracle.assert_same_answers(built.as_graph_def(), result, ["y"], oracle.sample_feeds("x: f32[n,4]", (2,)))
