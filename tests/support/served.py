"""Run graphs as they are served: with TensorFlow's optimizers on, and with oneDNN or without."""

import atexit
import pickle
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from support import oracle
from support.variables import RESTORE
from tftrim.core import proto

_WORKER = "import support; support.use_onednn(); from support import served; served.work()"


@cache
def _onednn_process():
    """TensorFlow reads the setting once, so the other one needs a process of its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-c", _WORKER], cwd=Path(__file__).parents[1], **pipes)
    atexit.register(process.communicate)
    return process


def work():
    with suppress(EOFError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                outcome = function(*arguments)
            except Exception as error:
                outcome = RuntimeError(repr(error))
            pickle.dump(outcome, sys.stdout.buffer)
            sys.stdout.flush()


def with_onednn(function, *arguments):
    """Call a function of `support` in a process that has oneDNN. Raises EOFError if TensorFlow crashes."""
    process = _onednn_process()
    pickle.dump((function, arguments), process.stdin)
    process.stdin.flush()
    try:
        outcome = pickle.load(process.stdout)
    except BaseException:
        process.kill()
        _onednn_process.cache_clear()
        raise
    if isinstance(outcome, RuntimeError):
        raise outcome
    return outcome


def answers(graph_def, fetches, feeds, *, onednn):
    """For each feed the outputs, or the text of the error."""
    arguments = graph_def.SerializeToString(), fetches, feeds
    try:
        return with_onednn(_answers, *arguments) if onednn else _answers(*arguments)
    except EOFError:
        return ["TensorFlow crashed"] * len(feeds)


def _answers(data, fetches, feeds):
    found = []
    with oracle.session(data, served=True) as session:
        if RESTORE.encode() in data:
            session.run(RESTORE)
        for feed in feeds:
            try:
                found.append(session.run(fetches, feed))
            except oracle.tf.errors.OpError as error:
                found.append(error.message.strip()[-300:])
    return found


def with_known_shapes(graph_def):
    """Grappler trusts the shapes of a tf.function's arguments but not those of a Session's feeds, and does more."""
    result = proto.GraphDef.FromString(graph_def.SerializeToString())
    inputs = {node.name: node for node in result.node if node.op == "Placeholder"}
    for node in result.node:
        node.input[:] = [f"{name}/shaped" if name in inputs else name for name in node.input]
    for name, node in inputs.items():
        attrs = {"T": node.attr["dtype"], "shape": node.attr["shape"]}
        result.node.add(name=f"{name}/shaped", op="EnsureShape", input=[name], attr=attrs)
    return result


def assert_served_alike(before, after, fetches, trials, tests, *, onednn):
    """Wherever `before` as served passes one of the `tests`, so must `after`. Whether `after` passed them all.

    `trials` are pairs of a feed and the right outputs, and a test takes a right output and the actual one.
    An output keeps its bits only if it does so on every feed: under other kernels, a few numbers can agree by chance.
    """
    if onednn and any("Conv" in node.op for node in before.node):
        # oneDNN gives an empty image's own shape as that of its convolution, so a model runs only by luck.
        trials = [(feed, expected) for feed, expected in trials if all(map(np.size, feed.values()))]
    feeds, given = [feed for feed, _ in trials], None
    for turn, ((feed, expected), actual) in enumerate(zip(trials, answers(after, fetches, feeds, onednn=onednn))):
        for index, test in ((index, test) for index in range(len(fetches)) for test in tests):
            if isinstance(actual, str) or not test(expected[index], actual[index]):
                given = given or answers(before, fetches, feeds, onednn=onednn)
                turns = range(len(trials)) if test is oracle.has_same_bits else [turn]
                held = (not isinstance(given[i], str) and test(trials[i][1][index], given[i][index]) for i in turns)
                assert not all(held), (
                    f"as served {'with' if onednn else 'without'} oneDNN, {fetches[index]} is "
                    f"{actual if isinstance(actual, str) else actual[index]!r}, not {expected[index]!r}, on {feed}"
                )
    return given is None
