"""The transforms that round float32 constants, with the arithmetic of the originals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from tftrim.core.tensors import Array, ComputedTensor, Tensor, as_tensor, dtypes
from tftrim.ir import Graph, Node
from tftrim.old_tools.draft import Draft
from tftrim.old_tools.grammar import Call
from tftrim.transforms.quantize.storage import add_part

_MIN_ROUNDED_ELEMENTS = 16
_QUINT8_PEAK = 255
_MAX_MAGNITUDE, _MIN_RANGE = 1e38, 1e-18
"""Beyond these, the steps cannot be computed in float32."""


def round_weights(draft: Draft, call: Call) -> None:
    steps = call.integer("num_steps", 256, minimum=1)
    for node, tensor, low, high in _weights(draft.graph, _MIN_ROUNDED_ELEMENTS):
        rounded = partial(_bucket_centres, low=low, width=(high - low) / np.float32(steps))
        node.tensor = ComputedTensor(tensor.dtype, tensor.shape, rounded, (tensor,), ("round", low, high, steps))


def _bucket_centres(weights: Array, low: np.float32, width: np.float32) -> Array:
    centres: Array = low + width * (np.floor((weights - low) / width) + np.float32(0.5))
    return centres


def quantize_weights(draft: Draft, call: Call) -> None:
    graph = draft.graph
    for node, tensor, least, most in _weights(graph, call.integer("minimum_size", 1024)):
        low, high = min(least, np.float32(0)), max(most, np.float32(0))
        steps = partial(_min_first, low=float(low), high=float(high))
        parts = {
            "const": ComputedTensor(dtypes.quint8, tensor.shape, steps, (tensor,), ("min-first", low, high)),
            "min": as_tensor(low),
            "max": as_tensor(high),
        }
        inputs = [add_part(graph, node, f"_quantized_{name}", part) for name, part in parts.items()]
        graph.recast(node, "Dequantize", inputs, mode="MIN_FIRST")


def _min_first(weights: Array, low: float, high: float) -> Array:
    scale = _QUINT8_PEAK / (high - low)
    steps: Array = np.clip(np.rint(weights * scale) - round(low * scale), 0, _QUINT8_PEAK)
    return steps


def _weights(graph: Graph, minimum_size: int) -> Iterator[tuple[Node, Tensor, np.float32, np.float32]]:
    """Each with its least and greatest value. Rounding would only harm one that is uniform or holds an infinity."""
    for node in graph:
        tensor = node.tensor
        if tensor is None or tensor.dtype is not dtypes.float32 or node.output.is_fed or not tensor.is_readable:
            continue
        if tensor.size >= max(minimum_size, 1) and tensor.uniform is None:
            values = tensor.array()
            low, high = values.min(), values.max()
            if low > -_MAX_MAGNITUDE and high < _MAX_MAGNITUDE and high - low > _MIN_RANGE:
                yield node, tensor, low, high
