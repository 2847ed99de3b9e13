"""What TensorFlow.js can run. It ignores the attrs that it does not know, so those are checked too."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tftrim.core.errors import ModelError, Problem
from tftrim.core.tensors import Tensor, dtypes
from tftrim.ir import Graph, Node
from tftrim.ir.node import PARAMETER

INT32 = np.iinfo(np.int32)

_IGNORED_OPS = {"FakeQuantWithMinMaxVars"}  # run as an Identity
_TYPE_ATTRS = {"Placeholder": "dtype", "PlaceholderWithDefault": "dtype", "Cast": "DstT"}
_TYPE_NAMES = "float16 float32 float64 int8 uint8 int32 int64 bool string complex64 complex128"
_ASSUMED = {
    "data_format": ("NHWC", "NDHWC"),
    "is_training": (False,),
    ("OneHot", "axis"): (-1,),
    ("MaxPool", "padding"): ("SAME", "VALID"),
    ("Conv2DBackpropInput", "dilations"): ((1, 1, 1, 1),),
}


def refuse_unsupported(graphs: Iterable[tuple[str | None, Graph]]) -> None:
    """`graphs` come with their function's name."""
    listing = json.loads(Path(__file__).with_name("ops.json").read_bytes())
    ops = {*listing["ops"], PARAMETER} - _IGNORED_OPS
    lacking: dict[str, Problem] = {}
    for function, graph in graphs:
        for node in graph.nodes:
            if what := _unsupported_use(node) if node.op in ops else node.op:
                message = f"TensorFlow.js lacks {what}"
                lacking.setdefault(what, Problem("error", node.name, message, "unsupported-op", function))
    if lacking:
        raise ModelError(
            f"TensorFlow.js {listing['version']} lacks {', '.join(sorted(lacking))}; "
            "cut those nodes off with --inputs or --outputs, or write another format",
            list(lacking.values()),
        )


def _unsupported_use(node: Node) -> str | None:
    if node.tensor is not None:
        return _unsupported_constant(node.tensor)
    if node.op in _TYPE_ATTRS and str(dtype := node.attr(_TYPE_ATTRS[node.op])) not in _TYPE_NAMES.split():
        return f"the type {dtype}"
    for name, value in node.operator.settings.items():
        assumed = _ASSUMED.get((node.op, name)) or _ASSUMED.get(name)
        if assumed and value not in assumed:
            return f"{node.op} with {name}={value}"
    return None


def _unsupported_constant(tensor: Tensor) -> str | None:
    dtype = tensor.dtype
    is_plain = dtype.is_float or dtype.is_integer or dtype.is_complex or dtype in (dtypes.bool_, dtypes.string)
    if not is_plain or not tensor.is_readable:
        return f"constants such as {tensor}"
    return "integers beyond 32 bits" if exceeds_int32(tensor) else None


def exceeds_int32(tensor: Tensor) -> bool:
    if tensor.dtype not in (dtypes.int64, dtypes.uint32, dtypes.uint64) or not tensor.size or not tensor.is_readable:
        return False
    values = tensor.array()
    return int(values.min()) < INT32.min or int(values.max()) > INT32.max
