"""Write TensorFlow.js models as its converter does, and run them in the real library under Node."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import json_format

from support import oracle
from tftrim.core.tensors import decode_tensor

VERSION = json.loads((files("tftrim.targets") / "tfjs_ops.json").read_bytes())["version"]
DTYPES = {"f": "float32", "i": "int32", "u": "int32", "b": "bool", "O": "string", "U": "string"}


def topology(graph_def, weights):
    """The graph as JSON. Its constants move into `weights`, a list of (spec, bytes)."""
    for node in graph_def.node:
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            array = decode_tensor(tensor).array()
            dtype = DTYPES[array.dtype.kind]
            strings = (len(item).to_bytes(4, "little") + item for item in array.flat)
            data = b"".join(strings) if dtype == "string" else array.astype(dtype).tobytes()
            weights.append(({"name": node.name, "shape": list(array.shape), "dtype": dtype}, data))
            tensor.CopyFrom(type(tensor)(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
    return json_format.MessageToDict(graph_def)


def save(folder, model, weights, shard_bytes=50):
    """Small shards, so that weights straddle them."""
    folder.mkdir(exist_ok=True)
    data = b"".join(data for _, data in weights)
    shards = {f"shard{start}.bin": data[start : start + shard_bytes] for start in range(0, len(data), shard_bytes)}
    for name, content in shards.items():
        (folder / name).write_bytes(content)
    manifest = [{"paths": list(shards), "weights": [spec for spec, _ in weights]}]
    (folder / "model.json").write_text(json.dumps({"format": "graph-model", "weightsManifest": manifest} | model))
    return folder / "model.json"


def signature(inputs, outputs):
    sides = {"inputs": inputs, "outputs": outputs}
    return {side: {name: {"name": f"{name}:0"} for name in names.split()} for side, names in sides.items()}


@functools.cache
def _node_modules():
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("running TensorFlow.js needs node and npm on the PATH")
    folder = Path.home() / ".cache" / f"tftrim-tfjs-{VERSION}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        install = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", f"@tensorflow/tfjs@{VERSION}"]
        subprocess.run([*install, "--prefix", draft], check=True, capture_output=True)
        with suppress(OSError):  # another test process was first
            draft.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
    return folder / "node_modules"


@functools.cache
def _node():
    """One process serves all tests, and ends when its input closes."""
    script, environment = Path(__file__).with_name("run_tfjs.js"), os.environ | {"NODE_PATH": str(_node_modules())}
    return subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True)


def run(path, /, **feed):
    """The outputs by key."""
    arrays = {key: np.asarray(value) for key, value in feed.items()}
    described = {
        key: {"dtype": DTYPES[array.dtype.kind], "shape": array.shape, "values": list(map(_text, array.flat))}
        for key, array in arrays.items()
    }
    print(json.dumps([str(path), described]), file=_node().stdin, flush=True)
    answer = json.loads(_node().stdout.readline())
    assert isinstance(answer, dict), answer
    return {key: _array(**y) for key, y in answer.items()}


def _text(value):
    """JSON has no NaN or infinity."""
    if isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode()
    return json.dumps(float(value))


def _array(dtype, shape, values):
    if dtype == "string":
        return np.array([value.encode() for value in values], object).reshape(shape)
    return np.array(values, "float64").astype(dtype).reshape(shape)


def assert_same_outputs(expected, actual):
    assert expected.keys() == actual.keys()
    for key, value in expected.items():
        value = np.asarray(value)
        value = value.astype(object if value.dtype.kind in "OS" else DTYPES[value.dtype.kind])
        oracle.assert_same(value, actual[key])
