"""The child process that runs models in TensorFlow.

It must work on Python 3.7 with TensorFlow 1.15, where tftrim is not installed, so it imports nothing of tftrim's.
Each request and each reply is one line of JSON, in which a tensor is a TensorProto in base64.
"""

from __future__ import annotations

import base64
import importlib
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any, TextIO

TIMED_SECONDS = 2.0
MIN_TIMED_RUNS, MAX_TIMED_RUNS = 3, 50


class Runner:
    """Holds one model at a time. Each public method is a request."""

    def __init__(self) -> None:
        self._tf = importlib.import_module("tensorflow").compat.v1
        self._tensor_proto = importlib.import_module("tensorflow.core.framework.tensor_pb2").TensorProto
        self._tf.disable_eager_execution()
        self._session: Any = None

    def version(self) -> str:
        return str(importlib.import_module("tensorflow").__version__)

    def load(self, path: str, tags: list[str] | None, as_deployed: bool) -> float:
        """Open a SavedModel, or without `tags` a GraphDef. Gives the seconds that it took."""
        if self._session is not None:
            self._session.close()
        self._session = self._tf.Session(graph=self._tf.Graph(), config=self._config(as_deployed))
        start = time.perf_counter()
        with self._session.graph.as_default():
            if tags is None:
                self._import_graph(Path(path).read_bytes())
            else:
                self._load_saved_model(path, tags)
        return time.perf_counter() - start

    def run(self, feed: dict[str, str], fetches: list[str], targets: list[str]) -> list[str]:
        arrays, _ = self._session.run([fetches, targets], self._decoded(feed))
        return [self._encoded(array, name) for array, name in zip(arrays, fetches)]

    def time(self, feed: dict[str, str], fetches: list[str], targets: list[str]) -> list[float]:
        """The seconds of the first call, which prepares the graph, and the median of the later ones."""
        arrays = self._decoded(feed)
        seconds: list[float] = []
        while len(seconds) <= MIN_TIMED_RUNS or (sum(seconds[1:]) < TIMED_SECONDS and len(seconds) <= MAX_TIMED_RUNS):
            start = time.perf_counter()
            self._session.run([fetches, targets], arrays)
            seconds.append(time.perf_counter() - start)
        return [seconds[0], statistics.median(seconds[1:])]

    def _config(self, as_deployed: bool) -> Any:
        """Answers come from the graph as it is written: TensorFlow's optimizers and GPUs add their own errors."""
        config = self._tf.ConfigProto(allow_soft_placement=True)
        if not as_deployed:
            config.device_count["GPU"] = 0
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            config.graph_options.optimizer_options.opt_level = self._tf.OptimizerOptions.L0
        return config

    def _import_graph(self, data: bytes) -> None:
        from google.protobuf import message, text_format

        try:
            graph_def = self._tf.GraphDef.FromString(data)
        except message.DecodeError:
            graph_def = None
        if graph_def is None or not graph_def.node:
            graph_def = text_format.Merge(data.decode("utf-8-sig"), self._tf.GraphDef())
        for node in graph_def.node:
            node.device = ""
        self._tf.import_graph_def(graph_def, name="")

    def _load_saved_model(self, path: str, tags: list[str]) -> None:
        meta_graph = self._tf.saved_model.load(self._session, tags, path, clear_devices=True)
        parts = {*meta_graph.signature_def, *meta_graph.collection_def}
        if parts.isdisjoint(["__saved_model_init_op", "saved_model_main_op", "legacy_init_op"]):
            self._session.run(self._tf.get_collection("table_initializer"))

    def _decoded(self, feed: dict[str, str]) -> dict[str, Any]:
        return {
            name: self._tf.make_ndarray(self._tensor_proto.FromString(base64.b64decode(text)))
            for name, text in feed.items()
        }

    def _encoded(self, array: Any, name: str) -> str:
        dtype = self._session.graph.get_tensor_by_name(name).dtype.base_dtype
        is_plain = not dtype.is_quantized
        tensor = self._tf.make_tensor_proto(array, dtype) if is_plain else self._tf.make_tensor_proto(array)
        return base64.b64encode(tensor.SerializeToString()).decode()


def serve(replies: TextIO) -> None:
    runner = None
    for line in sys.stdin:
        request = json.loads(line)
        try:
            runner = runner or Runner()
            reply = {"result": getattr(runner, request["method"])(**request["arguments"])}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {getattr(error, 'message', error)}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).resolve().parent)]
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a model prints must not pass for a reply
    serve(channel)
