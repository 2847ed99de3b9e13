"""Well-known architectures with seeded random weights. Each has a request of one row and a larger one."""

from functools import partial

import keras
import numpy as np
import tf_keras

from models.servable import Servable, as_if_trained

VOCABULARY = 2000


def image_classifier(library, name: str, side: int = 224, brightest: float = 1) -> Servable:
    library.utils.set_random_seed(0)
    build = getattr(library.applications, name)
    network = as_if_trained(build(weights=None, input_shape=(side, side, 3), classifier_activation=None))
    pictures = np.random.default_rng(0).uniform(0, brightest, (4, side, side, 3)).astype("float32")
    # With untouched moving statistics the activations die out, and any result would pass for the right one.
    for norm in (each for each in network.layers if isinstance(each, library.layers.BatchNormalization)):
        norm.momentum = 0.0
    network(pictures, training=True)
    return Servable(network, lambda image: network(image, training=False), [{"image": pictures[:n]} for n in (1, 2)])


def _over_tokens(network, answer) -> Servable:
    draw = np.random.default_rng(0).integers
    requests = [{"ids": draw(1, VOCABULARY, shape, "int32")} for shape in [(1, 16), (4, 64)]]
    answer(**requests[0])
    return Servable(as_if_trained(network), answer, requests)


def recurrent_tagger(library, cell: str) -> Servable:
    library.utils.set_random_seed(0)
    layers, ids = library.layers, library.Input([None], dtype="int32")
    states = layers.Embedding(VOCABULARY, 64, mask_zero=True)(ids)
    for _ in range(2):
        states = layers.Bidirectional(getattr(layers, cell)(64, return_sequences=True))(states)
    network = library.Model(ids, layers.Dense(9)(states))
    return _over_tokens(network, lambda ids: network(ids, training=False))


def text_classifier(width: int = 256, heads: int = 4, depth: int = 4) -> Servable:
    keras.utils.set_random_seed(0)
    layers, ids = keras.layers, keras.Input([None], dtype="int32")
    states = layers.Embedding(VOCABULARY, width, mask_zero=True)(ids)
    for _ in range(depth):
        for block in (
            lambda x: layers.MultiHeadAttention(heads, width // heads)(x, x),
            lambda x: layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)),
        ):
            states = layers.LayerNormalization()(layers.Add()([states, block(states)]))
    network = keras.Model(ids, layers.Dense(4)(layers.GlobalAveragePooling1D()(states)))
    return _over_tokens(network, lambda ids: network(ids, training=False))


def bert_base() -> Servable:
    from transformers import BertConfig, TFBertModel

    tf_keras.utils.set_random_seed(0)
    network = TFBertModel(BertConfig())
    return _over_tokens(network, lambda ids: network(ids).last_hidden_state)


MAKERS = {
    "mobilenet-v2": partial(image_classifier, keras, "MobileNetV2"),
    "efficientnet-b0": partial(image_classifier, keras, "EfficientNetB0", brightest=255),
    "resnet50": partial(image_classifier, tf_keras, "ResNet50"),
    "keras-transformer": text_classifier,
    "bert-base": bert_base,
    "lstm-tagger": partial(recurrent_tagger, tf_keras, "LSTM"),
    "gru-tagger": partial(recurrent_tagger, keras, "GRU"),
}
