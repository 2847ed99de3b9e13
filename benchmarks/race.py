"""Race the original of a case against other models, in alternating laps on one thread, and print JSON.

python benchmarks/race.py CASE NAME=MODEL...

A model is a SavedModel, a GraphDef or an .onnx file. TF_ENABLE_ONEDNN_OPTS chooses TensorFlow's kernels.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from cases import Arrays, Case, session, tensor_names
from tensorflow.core.protobuf.config_pb2 import CallableOptions

ROUNDS, LAP_SECONDS = 7, 0.03
TIMED_ONCE_SECONDS = 10
"""Such a call, as on oneDNN's reference kernels, is not repeated: loading and noise count for little beside it."""

Runner = Callable[..., Arrays]


def _runner(case: Case, stack: ExitStack) -> Runner:
    if case.model.suffix != ".onnx":
        inputs, outputs = tensor_names(case)
        opened = stack.enter_context(session(case.model, optimizers=True, threads=1))
        # Session.run would add the time that Python takes for each input.
        return opened._make_callable_from_options(CallableOptions(feed=inputs, fetch=outputs))
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    peer = onnxruntime.InferenceSession(case.model, options, providers=["CPUExecutionProvider"])
    return lambda *feed: peer.run(case.outputs, dict(zip(case.inputs, feed)))


def _seconds(run: Runner, feed: Arrays, calls: int) -> float:
    start = time.process_time()
    for _ in range(calls):
        run(*feed)
    return (time.process_time() - start) / calls


def _error(expected: Arrays, actual: Arrays) -> float:
    """The norm of the difference over that of the answer."""
    a, b = (np.concatenate([np.ravel(each).astype(float) for each in side]) for side in (expected, actual))
    return float(np.linalg.norm(a - b) / np.linalg.norm(a)) if a.shape == b.shape else np.inf


def _race_on(feed: Arrays, runners: dict[str, Runner]) -> dict[str, dict[str, float]]:
    answers, laps = {}, {}
    for name, run in runners.items():
        start = time.process_time()
        answers[name] = run(*feed)
        first = time.process_time() - start
        if first > TIMED_ONCE_SECONDS and name == "original":
            laps[name] = partial(float, first)
        else:
            laps[name] = partial(_seconds, run, feed, max(1, int(LAP_SECONDS / _seconds(run, feed, 1))))
    rounds = [{name: lap() for name, lap in laps.items()} for _ in range(ROUNDS)]
    return {
        name: {
            "seconds": statistics.median(each[name] for each in rounds),
            "ratio": statistics.median(each[name] / each["original"] for each in rounds),
            "error": _error(answers["original"], answers[name]),
        }
        for name in runners
    }


def race(case: Case, rivals: dict[str, Path]) -> dict[str, list[dict[str, float]]]:
    """For each model and feed its CPU `seconds`, their `ratio` to the original's in the same round, and the `error`."""
    models = {"original": case.model} | rivals
    results = {name: [] for name in models}
    with ExitStack() as stack:
        runners = {name: _runner(case._replace(model=model), stack) for name, model in models.items()}
        for feed in case.feeds:
            for name, figures in _race_on(feed, runners).items():
                results[name].append(figures)
        runners.clear()  # before their sessions close
    return results


if __name__ == "__main__":
    folder, *named = sys.argv[1:]
    print(json.dumps(race(Case.read(Path(folder)), {name: Path(at) for name, at in (e.rsplit("=", 1) for e in named)})))
