"""How an array that broadcasts against a value, such as a scale, follows it across the ops that move its elements."""

from __future__ import annotations

from itertools import product
from math import prod

import numpy as np

from tftrim.core.dims import Shape, equal
from tftrim.core.tensors import Array
from tftrim.ir import Node, Value
from tftrim.semantics.axes import rank_of
from tftrim.semantics.node_axes import axes_of, moved_inputs

MOVES = ("Transpose", "Reshape", "Split")
"""What lies between a dense layer and the heads of attention."""

_MAX_MOVES = 8
_MAX_ELEMENTS = 1 << 20


def along(vector: Array, axis: int) -> Array:
    return vector.reshape(-1, *[1] * (-1 - axis))


def varying_axes(array: Array) -> list[int]:
    return [axis for axis in range(-array.ndim, 0) if array.shape[axis] != 1]


def moved_across(array: Array, node: Node, *, downstream: bool) -> Array | None:
    """The array that does on the other side of a node that moves elements what `array` does on this side."""
    varying = varying_axes(array)
    if not varying:
        return array.reshape(())
    if (axes := axes_of(node)) is None:
        return None
    port, run = next((port, run) for port, run in enumerate(axes.inputs) if run is not None)
    here, there = (node.inputs[port].shape, node.output.shape)[:: 1 if downstream else -1]
    pairs = [(axis, place) for axis, place in enumerate(run) if place is not None and axes.keeps_apart(place)]
    across = {a - rank_of(here): b - rank_of(there) for a, b in (pair[:: 1 if downstream else -1] for pair in pairs)}
    if not across.keys() >= set(varying):
        return _regrouped(array, here, there) if node.op == "Reshape" else None
    places = [across[axis] for axis in varying]
    in_front = array.reshape([array.shape[axis] for axis in varying] + [1] * (-min(places) - len(places)))
    return np.moveaxis(in_front, range(len(places)), places)


def _regrouped(array: Array, here: Shape, there: Shape) -> Array | None:
    """The array along one axis of `there` that holds whole turns of it, and has as many elements behind it."""
    first, last = varying_axes(array)[0], varying_axes(array)[-1]
    for end, axis in product((last, -1), range(-1, -1 - rank_of(there), -1)):
        block, size, behind = here[first : end + 1 or None].static, there[axis], here[end:][1:].size
        if not block or not isinstance(size, int) or not 0 < size <= _MAX_ELEMENTS or size % max(prod(block), 1):
            continue
        if 0 not in block and equal(there[axis:][1:].size, behind):
            turn = np.broadcast_to(array.reshape(array.shape[first : end + 1 or None]), block)
            return along(np.resize(turn, size), axis)
    return None


def traced_back(value: Value, array: Array, fill: float) -> list[tuple[Value, Array]]:
    """The value and each that it is moved from, with the array there. The other parts of a Split get `fill`."""
    trace = [(value, array)]
    while len(trace) <= _MAX_MOVES and (node := value.produced_by(*MOVES)):
        moved = _joined(array, value, fill) if node.op == "Split" else moved_across(array, node, downstream=False)
        if moved is None:
            break
        value, array = moved_inputs(node)[0], moved
        trace.append((value, array))
    return trace


def _joined(array: Array, part: Value, fill: float) -> Array | None:
    axes = axes_of(part.node)
    axis = None if axes is None else min(axes.mixed) - rank_of(part.shape)
    if axis is None or not isinstance(size := part.shape[axis], int):
        return None
    array = array * along(np.ones(size), axis)
    return np.concatenate([array if each is part else np.full_like(array, fill) for each in part.node.outputs], axis)
