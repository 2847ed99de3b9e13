"""A model with its requests, and how it becomes a SavedModel."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from cases import Case

Request = dict[str, np.ndarray]


class Servable(NamedTuple):
    """`network` holds the variables and tables. `answer` takes a request's tensors by name and gives one tensor."""

    network: object
    answer: Callable[..., tf.Tensor]
    requests: list[Request]

    def save(self, folder: Path) -> None:
        names, path = list(self.requests[0]), str(folder / "saved_model")
        specs = [self._spec(name) for name in names]

        def serve(*tensors):
            return {"output": self.answer(**dict(zip(names, tensors)))}

        if isinstance(self.network, keras.Model):
            archive = keras.export.ExportArchive()
            archive.track(self.network)
            archive.add_endpoint("serve", serve, specs)
            archive.write_out(path, verbose=False)
        else:
            holder = tf.Module()
            holder.network = self.network
            tf.saved_model.save(holder, path, tf.function(serve, input_signature=specs))
        feeds = [[request[name] for name in names] for request in self.requests]
        Case(Path(path), names, ["output"], feeds, "serving_default").describe()

    def _spec(self, name: str) -> tf.TensorSpec:
        """The batch is open, and so is each size in which the requests differ."""
        examples = [request[name] for request in self.requests]
        sizes = [each[0] if len(set(each)) == 1 else None for each in zip(*(array.shape[1:] for array in examples))]
        return tf.TensorSpec([None, *sizes], tf.as_dtype(examples[0].dtype), name)


def as_if_trained(network):
    """Fresh biases and scales are all 0 or 1, which would let an optimizer drop them."""
    noise = np.random.default_rng(0)
    for vector in (weight for weight in network.trainable_weights if len(weight.shape) == 1):
        vector.assign_add(noise.normal(scale=0.1, size=vector.shape).astype("float32"))
    return network
