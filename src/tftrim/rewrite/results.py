"""Results that many rules build."""

from __future__ import annotations

from typing import Any

import numpy as np

from tftrim.core.dims import Shape, equal
from tftrim.core.tensors import ArrayTensor
from tftrim.ir import Node, Value
from tftrim.rewrite.patch import Patch
from tftrim.rewrite.sizes import constant_target


def forward(node: Node, value: Value, patch: Patch) -> Patch:
    """Replace an op that made a copy by its operand; by a Snapshot of it, if either may be overwritten in place."""
    shared = patch.scope.shared_buffers
    return patch.replace(node, patch.op("Snapshot", value) if value in shared or node.output in shared else value)


def with_input(node: Node, index: int, value: Value, patch: Patch, **changes: Any) -> Value:
    """The node's result with one input replaced."""
    return patch.like(node, *node.inputs[:index], value, *node.inputs[index + 1 :], **changes)


def full(number: Any, like: Value, patch: Patch) -> Value | None:
    """A constant with the dtype and shape of `like`, if that shape is static."""
    if like.shape.static is None or like.dtype is None:
        return None
    return patch.const(ArrayTensor(np.broadcast_to(np.array(number, like.dtype.numpy), like.shape.static), like.dtype))


def reshaped(x: Value, shape: Shape, patch: Patch) -> Value | None:
    """`x` in a shape that has as many elements, if at most one op with constant arguments gives that."""
    if x.shape.same_as(shape):
        return x
    if axes := unit_axes_dropped(x.shape, shape):
        return patch.op("Squeeze", x, squeeze_dims=axes)
    if (axes := unit_axes_dropped(shape, x.shape)) and len(axes) == 1:
        return patch.op("ExpandDims", x, patch.const(axes[0]))
    target = constant_target(shape)
    if target is None or max(target, default=0) >= 1 << 31:
        return None
    return patch.op("Reshape", x, patch.const(target))


def unit_axes_dropped(long: Shape, short: Shape) -> list[int] | None:
    """The axes of size 1 without which `long` is `short`."""
    if long.dims is None or short.dims is None or len(long.dims) <= len(short.dims):
        return None
    dropped: list[int] = []
    for axis, dim in enumerate(long.dims):
        position = axis - len(dropped)
        if position >= len(short.dims) or not equal(dim, short.dims[position]):
            if dim != 1:
                return None
            dropped.append(axis)
    return dropped if len(long.dims) - len(dropped) == len(short.dims) else None
