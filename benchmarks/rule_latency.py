"""What single rules do to the time of an answer: each pattern optimized with its rule, against without it.

Prints the ratios of the rules named, or of all, as JSON. TF_ENABLE_ONEDNN_OPTS chooses TensorFlow's kernels.
"""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
import tensorflow as tf
from rule_patterns import PATTERNS, Pattern

import tftrim

v1 = tf.compat.v1

COPIES = 8
"""Of the pattern in one graph, so that the Session's own time counts for little."""
TURNS = 25


def _graph(pattern: Pattern) -> tuple[tf.Graph, list[str], list[str]]:
    inputs, outputs = [], []
    shapes = [(None, *shape[1:]) if pattern.is_dynamic else shape for shape in pattern.shapes]
    with tf.Graph().as_default() as graph:
        for _ in range(COPIES):
            placeholders = [v1.placeholder(tf.float32, shape) for shape in shapes]
            inputs += [x.name for x in placeholders]
            outputs += [tf.identity(y).name for y in tf.nest.flatten(pattern.build(*placeholders))]
    return graph, inputs, outputs


def _seconds(call: Callable, feed: list[np.ndarray]) -> float:
    start = time.process_time()
    call(*feed)
    return time.process_time() - start


def latency_ratio(pattern: Pattern) -> float:
    graph, inputs, outputs = _graph(pattern)
    # Views of TensorFlow's own memory are aligned, so feeding them makes no copy.
    feed = [np.asarray(memoryview(tf.random.normal(shape))) for shape in pattern.shapes * COPIES]
    with ExitStack() as stack:
        calls = []
        for choice in ("enable", "skip"):
            model = tftrim.optimize(graph, inputs=inputs, outputs=outputs, math=pattern.math, **{choice: pattern.rule})
            assert choice == "skip" or pattern.rule in model.summary["rules"], f"{pattern.rule} did not fire"
            with tf.Graph().as_default():
                tf.import_graph_def(model.to_graph_def(), name="")
                session = v1.Session()
            stack.callback(session.close)
            calls.append(session.make_callable(outputs, inputs))
        return statistics.median(_seconds(calls[0], feed) / _seconds(calls[1], feed) for _ in range(TURNS))


if __name__ == "__main__":
    ratios = defaultdict(dict)
    for pattern in PATTERNS:
        if pattern.rule in sys.argv[1:] or len(sys.argv) == 1:
            ratios[pattern.rule][pattern.what] = round(latency_ratio(pattern), 2)
    print(json.dumps(ratios, indent=2))
