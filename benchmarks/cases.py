"""A case (a model, its ends and some feeds), and how TensorFlow runs it."""

import json
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1
v1.logging.set_verbosity(v1.logging.ERROR)

FREE_OPS = {"Const", "Placeholder", "Variable", "VariableV2", "VarHandleOp", "ReadVariableOp"}
TOLERANCE = 1e-3

Arrays = list[np.ndarray]


class Case(NamedTuple):
    """For a SavedModel, `inputs` and `outputs` are keys of its signature."""

    model: Path
    inputs: list[str]
    outputs: list[str]
    feeds: list[Arrays]
    signature: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "Case":
        facts = json.loads((folder / "case.json").read_text())
        feeds = [list(np.load(path, allow_pickle=True).values()) for path in sorted(folder.glob("feed*.npz"))]
        return cls(folder / facts["model"], facts["inputs"], facts["outputs"], feeds, facts.get("signature"))

    @staticmethod
    def is_complete(folder: Path) -> bool:
        return (folder / "case.json").exists()

    def describe(self) -> None:
        """Write the files beside the model that `read` needs. case.json comes last, and marks the folder complete."""
        for index, feed in enumerate(self.feeds):
            np.savez_compressed(self.model.with_name(f"feed{index}.npz"), *feed)
        facts = {"model": self.model.name, "inputs": self.inputs, "outputs": self.outputs, "signature": self.signature}
        self.model.with_name("case.json").write_text(json.dumps(facts))


def in_child(function: Callable, *arguments: Any) -> Any:
    """Call in a forked process: TensorFlow may abort, and the parent must never start its threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def _meta_graph(folder: Path):
    return saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


def read_graph(model: Path):
    return _meta_graph(model).graph_def if model.is_dir() else v1.GraphDef.FromString(model.read_bytes())


def tensor_names(case: Case) -> tuple[list[str], list[str]]:
    if case.signature is None:
        return case.inputs, case.outputs
    signature = _meta_graph(case.model).signature_def[case.signature]
    return [signature.inputs[key].name for key in case.inputs], [signature.outputs[key].name for key in case.outputs]


@contextmanager
def session(model: Path, optimizers: bool = False, threads: int = 0) -> Iterator[Any]:
    config = v1.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads)
    config.use_per_session_threads = True  # or a model gets the oneDNN kernels that were chosen for the one before it
    if not optimizers:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with v1.Session(graph=tf.Graph(), config=config) as opened:
        if model.is_dir():
            v1.saved_model.loader.load(opened, ["serve"], str(model))
        else:
            tf.import_graph_def(read_graph(model), name="")
        yield opened


def answers(case: Case) -> Arrays:
    """Every output for every feed, with TensorFlow's optimizers off."""
    inputs, outputs = tensor_names(case)
    with session(case.model) as opened:
        return [array for feed in case.feeds for array in opened.run(outputs, dict(zip(inputs, feed)))]


def agree(expected: Arrays, actual: Arrays) -> bool:
    return all(
        a.shape == b.shape and np.allclose(b, a, rtol=TOLERANCE, atol=TOLERANCE * np.median(np.abs(a)))
        for a, b in zip(expected, actual, strict=True)
    )


def count_ops(case: Case) -> int:
    """The nodes that the outputs depend on, less weights and placeholders. A function counts at each call."""
    graph = read_graph(case.model)
    functions = {function.signature.name: function for function in graph.library.function}

    def cost(node) -> int:
        called = [node.op] + [f.name for attr in node.attr.values() for f in (attr.func, *attr.list.func)]
        inner = sum(cost(each) for name in called if name in functions for each in functions[name].node_def)
        return inner + (node.op not in FREE_OPS)

    nodes = {node.name: node for node in graph.node}
    needed, pending = set(), list(tensor_names(case)[1])
    while pending:
        name = pending.pop().lstrip("^").split(":")[0]
        if name not in needed:
            needed.add(name)
            pending.extend(nodes[name].input)
    return sum(cost(nodes[name]) for name in needed)
