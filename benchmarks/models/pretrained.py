"""Hugging Face models with their trained weights. The requests are one sentence, and four padded to 64 tokens."""

from collections.abc import Callable

import tensorflow as tf

from models.servable import Servable

TEXTS = [
    "Which trains leave for the coast before nine?",
    "The soup was cold and nobody came to take it back.",
    "After a slow first hour the story finds its feet, and the last act is as good as anything made this year.",
    "Please cancel my order, since the same lamp costs half as much in the shop around the corner.",
]


def _load(kind: str, name: str, answer: Callable, padding_side: str = "right") -> Servable:
    import safetensors
    import transformers

    # The loader of PyTorch weights for TensorFlow takes an archive for an iterable of its keys, which it no longer is.
    safetensors.safe_open.__iter__ = lambda self: iter(self.keys())
    network = getattr(transformers, f"TFAutoModel{kind}").from_pretrained(name)
    tokenize = transformers.AutoTokenizer.from_pretrained(name, padding_side=padding_side)
    if tokenize.pad_token is None:
        tokenize.pad_token = tokenize.eos_token
    encoded = [tokenize(TEXTS[:1]), tokenize(TEXTS, padding="max_length", max_length=64)]
    requests = [
        {"ids": tf.constant(e.input_ids).numpy(), "mask": tf.constant(e.attention_mask).numpy()} for e in encoded
    ]
    return Servable(network, lambda ids, mask: answer(network(ids, attention_mask=mask), mask), requests)


def _pooled(result, mask: tf.Tensor) -> tf.Tensor:
    is_word = tf.expand_dims(tf.cast(mask, tf.float32), -1)
    return tf.reduce_sum(result.last_hidden_state * is_word, 1) / tf.reduce_sum(is_word, 1)


MAKERS = {
    "minilm-embedding": lambda: _load("", "sentence-transformers/all-MiniLM-L6-v2", _pooled),
    "distilbert-sentiment": lambda: _load(
        "ForSequenceClassification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        lambda result, _: result.logits,
    ),
    "distilgpt2-next-token": lambda: _load(
        "ForCausalLM", "distilbert/distilgpt2", lambda result, _: result.logits[:, -1], padding_side="left"
    ),
}
