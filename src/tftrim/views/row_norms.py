"""How long the vectors of queries and keys can be, from the weights between them and the last normalization."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array
from tftrim.ir import Node, Value
from tftrim.rewrite.operands import ADD_OPS, RESHAPING_OPS, reduced_axes
from tftrim.rewrite.pattern import ANY, op, scalar, var
from tftrim.semantics import axes_of, moved_inputs

_NORMALIZED = var.x * op.Rsqrt(op.Mean(op.Square(var.x), ANY, keep_dims=True).named("mean") + scalar.epsilon)
_MAX_DEPTH = 16


def normalized_norm(value: Value) -> float | None:
    """If the value is divided by its root mean square: the Euclidean norm that none of its rows passes."""
    found = _NORMALIZED.match(value)
    axes = reduced_axes(found.mean) if found and found.epsilon > 0 else None
    if not found or not axes or len(axes) != 1 or not isinstance(count := found.x.shape[axes[0]], int):
        return None
    return math.sqrt(count) if count and found.x.shape.rank == value.shape.rank else None


class _Image(NamedTuple):
    """The elements come from rows `u * scale @ matrix + offset`, where no `u` is longer than `radius`."""

    radius: float
    scale: Array
    matrix: Array | None
    offset: Array
    columns: Array
    """The column of each element. It has the value's rank, and the size 1 along the axes that tell rows apart."""


def vector_norms(value: Value, axis: int, peak: Callable[[Value], float]) -> Array:
    """Bounds on the Euclidean norms along an axis, which broadcast to the value. `peak` bounds elements."""
    with np.errstate(all="ignore"):
        image, width = _image(value, peak, _MAX_DEPTH), value.shape[axis]
        if image is None or image.columns.shape[axis] != width:
            return np.full([1] * len([*value.shape]), math.inf)
        columns = np.moveaxis(image.columns, axis, -1)
        if image.matrix is None:
            stretch = np.abs(image.scale[columns]).max(-1)
        else:
            picked = image.matrix.take(columns, 1) * image.scale.astype(np.float32).reshape(-1, *[1] * columns.ndim)
            blocks = np.moveaxis(picked, 0, -2)
            gram = blocks.swapaxes(-1, -2) @ blocks
            stretch = np.sqrt(np.linalg.eigvalsh(gram)[..., -1]) if np.isfinite(gram).all() else math.inf
        return np.expand_dims(image.radius * stretch + np.linalg.norm(image.offset[columns], axis=-1), axis)


def _image(value: Value, peak: Callable[[Value], float], depth: int) -> _Image | None:
    width = value.shape[-1] if value.shape.rank else None
    radius = normalized_norm(value)
    if radius is None and depth and value.produced_by(value.node.op):
        source = _source(value.node)
        image = _image(source, peak, depth - 1) if source else None
        if image and (image := _through(value, image)):
            return image
    if not isinstance(width, int) or not width:
        return None
    if radius is None or value.node.inputs[0].shape[-1] == value.node.inputs[1].shape[-1]:
        radius = peak(value) * math.sqrt(width)  # not normalized along its last axis
    return _Image(radius, np.ones(width), None, np.zeros(width), _in_order(width, value))


def _in_order(width: int, value: Value) -> Array:
    return np.arange(width).reshape([1] * len([*value.shape][1:]) + [width])


def _source(node: Node) -> Value | None:
    """The one input that is moved, or that meets a constant."""
    if node.op in (*ADD_OPS, "BiasAdd", "Mul", "MatMul"):
        varying = [each for each in node.inputs if each.tensor is None]
        is_readable = all(each.tensor.is_readable for each in node.inputs if each.tensor is not None)
        return varying[0] if len(varying) == 1 and is_readable else None
    moved = moved_inputs(node)
    return moved[0] if len(moved) == 1 and "Pad" not in node.op else None


def _through(value: Value, image: _Image) -> _Image | None:
    node = value.node
    if moved_inputs(node):
        columns = _moved_columns(value, image.columns)
        return None if columns is None else image._replace(columns=columns)
    (constant,) = (each.tensor for each in node.inputs if each.tensor is not None)
    if node.op == "Mul" and constant.size == 1 and len(constant.shape) <= image.columns.ndim:
        factor = float(constant.array().item())
        return image._replace(radius=image.radius * abs(factor), offset=image.offset * factor)
    if not np.array_equal(image.columns, _in_order(len(image.offset), value)):
        return None
    if node.op == "MatMul":
        if image.matrix is not None or node.inputs[1].tensor is None or node.attr("transpose_a"):
            return None
        matrix = constant.array().T if node.attr("transpose_b") else constant.array()
        offset = image.offset.astype(np.float32) @ matrix
        return _Image(image.radius, image.scale, matrix, offset, _in_order(matrix.shape[1], value))
    if constant.shape[-1:] != (constant.size,) or constant.size != len(image.offset):
        return None
    vector = constant.array().reshape(-1)
    if node.op != "Mul":
        return None if node.attr("data_format") == "NCHW" else image._replace(offset=image.offset + vector)
    return image._replace(scale=image.scale * vector, offset=image.offset * vector) if image.matrix is None else None


def _moved_columns(value: Value, columns: Array) -> Array | None:
    node, sizes = value.node, [*value.shape] if value.shape.rank else []
    if node.op in RESHAPING_OPS:
        first = next((axis for axis, size in enumerate(columns.shape) if size > 1), 0)
        if [*node.inputs[0].shape][first:] != [*columns.shape[first:]]:
            return None
        tails = (value.shape[axis:].static for axis in range(len(sizes)))
        tail = next((each for each in tails if each and math.prod(each) == columns.size), None)
        return None if tail is None else columns.reshape([1] * (len(sizes) - len(tail)) + [*tail])
    if node.op == "Split" and (axis := node.inputs[0].uniform) is not None:
        count, size = len(node.outputs), columns.shape[int(axis)]
        return np.split(columns, count, int(axis))[value.port] if size % count == 0 else None
    axes = axes_of(node)
    run = axes.inputs[node.inputs.index(moved_inputs(node)[0])] if axes else None
    if axes is None or run is None:
        return None
    places = [(to, size) for to, size in zip(run, columns.shape) if size > 1]
    if any(to is None or not axes.keeps_apart(to) or sizes[to] != size for to, size in places):
        return None
    return along_result(columns, run, len(sizes))


def along_result(array: Array, run: Sequence[int | None], rank: int) -> Array:
    """An array along an operand's axes, turned to those of the result. It has the size 1 along the axes that end."""
    places = {to: size for to, size in zip(run, array.shape) if size > 1}
    turned = array.squeeze().transpose(np.argsort([to or 0 for to in places]))
    return turned.reshape([places.get(axis, 1) for axis in range(rank)])
