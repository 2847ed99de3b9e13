"""The child process that runs models in TensorFlow.

It must work on Python 3.7 with TensorFlow 1.15, where tftrim is not installed, so it imports nothing of tftrim's.
Each request and each reply is one line of JSON, in which a protobuf message is in base64.
"""

from __future__ import annotations

import base64
import gc
import importlib
import itertools
import json
import os
import runpy
import sys
import time
from pathlib import Path
from typing import Any, TextIO


class Runner:
    """Each public method is a request. `session` is a number that `load` gave."""

    def __init__(self) -> None:
        self._tf = importlib.import_module("tensorflow").compat.v1
        self._config = importlib.import_module("tensorflow.core.protobuf.config_pb2")
        self._tensor_proto = importlib.import_module("tensorflow.core.framework.tensor_pb2").TensorProto
        self._sessions: dict[int, Any] = {}
        self._prepared: dict[int, list[tuple[Any, list[Any]]]] = {}
        self._numbers = itertools.count()
        self._threads = 0
        gc.freeze()  # spares each collection a walk over TensorFlow itself

    def start(self, threads: int) -> tuple[str, bool]:
        """Gives the version, and whether oneDNN is on."""
        self._threads = threads
        has_onednn = importlib.import_module("tensorflow.python.framework.test_util").IsMklEnabled()
        return str(importlib.import_module("tensorflow").__version__), bool(has_onednn)

    def load(
        self, path: str, tags: list[str] | None, initializers: list[str], optimizers: bool, gpu: bool
    ) -> tuple[int, float]:
        """Open a SavedModel, or without `tags` a GraphDef. Gives a session, and the seconds that it took."""
        session = self._tf.Session(graph=self._tf.Graph(), config=self._configured(optimizers, gpu))
        start = time.perf_counter()
        with session.graph.as_default():
            if tags is None:
                self._import_graph(Path(path).read_bytes())
            is_ready = tags is not None and self._load_saved_model(session, path, tags)
            if initializers and not is_ready:
                session.run([op for op in session.graph.get_operations() if op.name in initializers])
        number = next(self._numbers)
        self._sessions[number], self._prepared[number] = session, []
        return number, time.perf_counter() - start

    def close(self, session: int) -> None:
        del self._prepared[session]
        self._sessions.pop(session).close()
        gc.collect()  # a graph is full of cycles, and holds its constants

    def run(self, session: int, feed: dict[str, str], fetches: list[str], targets: list[str]) -> list[str]:
        opened = self._sessions[session]
        arrays, _ = opened.run([fetches, targets], self._decoded(feed))
        dtypes = [opened.graph.get_tensor_by_name(name).dtype.base_dtype for name in fetches]
        return [_text(self._tf.make_tensor_proto(a, None if t.is_quantized else t)) for a, t in zip(arrays, dtypes)]

    def prepare(self, session: int, feed: dict[str, str], fetches: list[str], targets: list[str]) -> tuple[int, float]:
        """Make a call once. Gives a number by which `repeat` makes it again, and the seconds that it took."""
        find = self._sessions[session].graph.get_tensor_by_name
        arrays = {name: a.astype(find(name).dtype.as_numpy_dtype) for name, a in self._decoded(feed).items()}
        start = time.perf_counter()
        computed = [name for name in dict.fromkeys(fetches) if name not in feed]
        options = self._config.CallableOptions(feed=list(arrays), fetch=computed, target=targets)
        function = self._sessions[session]._make_callable_from_options(options)  # no work in Python, as in a server
        function(*arrays.values())
        self._prepared[session].append((function, list(arrays.values())))
        return len(self._prepared[session]) - 1, time.perf_counter() - start

    def repeat(self, session: int, call: int, times: int) -> float:
        """The seconds of one call. With one thread those are CPU seconds, which other programs do not add to."""
        function, arrays = self._prepared[session][call]
        clock = time.process_time if self._threads == 1 else time.perf_counter
        start = clock()
        for _ in range(times):
            function(*arrays)
        return (clock() - start) / times

    def trace(
        self, session: int, feed: dict[str, str], fetches: list[str], targets: list[str], nodes: bool, runs: int
    ) -> Any:
        """Gives the nodes that TensorFlow made of the graph, if asked, and an event for each time that one ran.

        Only the last of the `runs` counts. Those before it fill the caches.
        """
        options = self._config.RunOptions(trace_level="SOFTWARE_TRACE", output_partition_graphs=nodes)
        arrays = self._decoded(feed)
        for _ in range(runs):
            record = self._config.RunMetadata()
            self._sessions[session].run([fetches, targets], arrays, options, record)
        definitions = [_text(node) for graph in record.partition_graphs for node in graph.node if node.op != "Const"]
        return definitions, [_event(stats) for device in record.step_stats.dev_stats for stats in device.node_stats]

    def export_keras(self, **arguments: Any) -> Any:
        return runpy.run_path(str(Path(__file__).with_name("keras_export.py")))["convert"](**arguments)

    def _configured(self, optimizers: bool, gpu: bool) -> Any:
        # A thread remembers oneDNN's kernels by their sizes alone, and would hand one model's slow kernel to the next.
        config = self._tf.ConfigProto(allow_soft_placement=True, use_per_session_threads=True)
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = self._threads
        if not gpu:
            config.device_count["GPU"] = 0
        if not optimizers:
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

    def _load_saved_model(self, session: Any, path: str, tags: list[str]) -> bool:
        """Whether it has an init op, which has then run."""
        meta_graph = self._tf.saved_model.load(session, tags, path, clear_devices=True)
        parts = {*meta_graph.signature_def, *meta_graph.collection_def}
        return not parts.isdisjoint(["__saved_model_init_op", "saved_model_main_op", "legacy_init_op"])

    def _decoded(self, feed: dict[str, str]) -> dict[str, Any]:
        return {
            name: self._tf.make_ndarray(self._tensor_proto.FromString(base64.b64decode(text)))
            for name, text in feed.items()
        }


def _text(message: Any) -> str:
    return base64.b64encode(message.SerializeToString()).decode()


def _event(stats: Any) -> Any:
    outputs = [(each.slot, [dim.size for dim in each.tensor_description.shape.dim]) for each in stats.output]
    start, length = stats.all_start_nanos + stats.op_start_rel_nanos, stats.op_end_rel_nanos - stats.op_start_rel_nanos
    return stats.node_name, stats.timeline_label, start, max(length, 0), outputs


def serve(replies: TextIO) -> None:
    runner, failure = None, ""
    try:
        runner = Runner()  # before the first request, so that the parent can work meanwhile
    except Exception as error:
        failure = _described(error)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = {"error": failure} if failure else {"result": getattr(runner, request["method"])(**request["with"])}
        except Exception as error:
            reply = {"error": _described(error)}
        print(json.dumps(reply), file=replies, flush=True)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {getattr(error, 'message', error)}"


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).resolve().parent)]
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a model prints must not pass for a reply
    serve(channel)
