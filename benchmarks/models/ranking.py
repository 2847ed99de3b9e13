"""Ranking and tabular models with their feature code and seeded weights. The requests have 1 and 128 rows."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from models.servable import Request, Servable, as_if_trained

WORDS = [f"word{index}" for index in range(40)]


def _requests(words: int = 0, ids: int = 0, numbers: int = 0) -> list[Request]:
    """So many features of each kind. Some words are unknown."""
    rng = np.random.default_rng(0)
    spoken = np.array([word.encode() for word in (*WORDS, "other", "")], object)
    return [
        {f"word{i}": rng.choice(spoken, (rows, 1)) for i in range(words)}
        | {f"id{i}": rng.integers(0, 10**6, (rows, 1)) for i in range(ids)}
        | {f"number{i}": rng.gamma(2, size=(rows, 1)).astype("float32") for i in range(numbers)}
        for rows in (1, 128)
    ]


def _from_features(library, requests: list[Request], score) -> Servable:
    library.utils.set_random_seed(0)
    inputs = {name: library.Input([1], dtype=tf.as_dtype(a.dtype).name, name=name) for name, a in requests[0].items()}
    kinds = ([each for name, each in inputs.items() if name.startswith(kind)] for kind in ("word", "id", "number"))
    network = as_if_trained(library.Model(inputs, score(library.layers, *kinds)))
    return Servable(network, lambda **features: network(features, training=False), requests)


def _tower(layers, parts: list):
    hidden = layers.Concatenate()(parts)
    for width in (128, 64):
        hidden = layers.Dense(width, "relu")(hidden)
    return layers.Dense(1)(hidden)


def _one_hots(layers, words, ids, numbers):
    codes = [layers.StringLookup(vocabulary=WORDS[i:])(word) for i, word in enumerate(words)]
    codes += [layers.Hashing(len(WORDS))(each) for each in ids]
    hot = [layers.CategoryEncoding(len(WORDS) + 1, "one_hot")(code) for code in codes]
    return _tower(layers, hot + [layers.Normalization(mean=2.0, variance=1.0 + i)(x) for i, x in enumerate(numbers)])


def _factorization(layers, words, ids, numbers):
    codes = [layers.StringLookup(vocabulary=WORDS)(word) for word in words] + [layers.Hashing(5000)(x) for x in ids]
    sizes = [len(WORDS) + 1] * len(words) + [5000] * len(ids)
    fields = layers.Concatenate(1)([layers.Embedding(size, 8)(code) for size, code in zip(sizes, codes)])
    pairs = keras.ops.square(keras.ops.sum(fields, 1)) - keras.ops.sum(keras.ops.square(fields), 1)
    return _tower(layers, [layers.Flatten()(fields), *numbers]) + keras.ops.sum(pairs, 1, keepdims=True) / 2


def feature_columns() -> Servable:
    """Takes serialized tf.Examples, as an Estimator's export does."""
    tf_keras.utils.set_random_seed(0)
    column, requests = tf.compat.v1.feature_column, _requests(words=6, ids=6, numbers=4)
    words = [column.categorical_column_with_vocabulary_list(f"word{i}", WORDS) for i in range(6)]
    ids = [column.categorical_column_with_hash_bucket(f"id{i}", 5000, tf.int64) for i in range(6)]
    columns = [*map(column.indicator_column, words), *(column.embedding_column(each, 8) for each in ids)]
    columns += [column.numeric_column(f"number{i}") for i in range(4)]
    dense = [tf_keras.layers.Dense(128, "relu"), tf_keras.layers.Dense(1)]
    network, spec = (
        tf_keras.Sequential([tf_keras.layers.DenseFeatures(columns), *dense]),
        column.make_parse_example_spec(columns),
    )

    def answer(examples):
        return network(tf.io.parse_example(examples, spec))

    serialized = [{"examples": _as_examples(request)} for request in requests]
    answer(**serialized[0])
    return Servable(as_if_trained(network), answer, serialized)


def _as_examples(request: Request) -> np.ndarray:
    lists = {"word": "bytes_list", "id": "int64_list", "number": "float_list"}
    rows = [
        {name: {lists[name.rstrip("0123456789")]: {"value": value.tolist()}} for name, value in zip(request, row)}
        for row in zip(*request.values())
    ]
    return np.array([tf.train.Example(features={"feature": row}).SerializeToString() for row in rows], object)


MAKERS = {
    "tabular-one-hots": lambda: _from_features(tf_keras, _requests(words=8, ids=4, numbers=8), _one_hots),
    "deepfm": lambda: _from_features(keras, _requests(words=10, ids=16, numbers=13), _factorization),
    "feature-columns": feature_columns,
}
