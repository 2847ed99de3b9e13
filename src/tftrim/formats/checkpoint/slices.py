"""Rectangular parts of a tensor: how a checkpoint spells them, and how stored parts make up a wanted one."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tftrim.core import proto
from tftrim.core.tensors import Array, ArrayTensor, ComputedTensor, Region, StoredTensor, Tensor, dtypes

Box: TypeAlias = tuple[range, ...]
"""The indices that a part covers in each dimension."""


class Part(NamedTuple):
    box: Box
    tensor: Tensor


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(map(range, shape))


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def decode_box(message: proto.TensorSliceProto, shape: tuple[int, ...]) -> Box:
    return _checked_box(_extents(message), shape)


def parse_box(shape_and_slice: str, shape: tuple[int, ...]) -> Box:
    """From RestoreV2's spelling, such as `9000 2 60,10:-`. Raises ValueError if it does not fit `shape`."""
    if not re.fullmatch(r"(\d+ +)+(-|\d+,\d+)(:(-|\d+,\d+))*", shape_and_slice.strip(), re.ASCII):
        raise ValueError("the slice is malformed")
    *sizes, listed = shape_and_slice.split()
    if tuple(map(int, sizes)) != shape:
        raise ValueError(f"the stored shape is {list(shape)}")
    pairs = [extent.partition(",") for extent in listed.split(":")]
    return _checked_box([(int(start), int(length)) if length else (0, -1) for start, _, length in pairs], shape)


def _extents(message: proto.TensorSliceProto) -> list[tuple[int, int]]:
    """Start and length in each dimension, where a length of -1 spans it."""
    return [(extent.start, extent.length if extent.HasField("length") else -1) for extent in message.extent]


def _checked_box(extents: list[tuple[int, int]], shape: tuple[int, ...]) -> Box:
    box = tuple(range(start, size if length == -1 else start + length) for (start, length), size in zip(extents, shape))
    if len(extents) != len(shape) or not all(0 <= span.start <= span.stop <= size for span, size in zip(box, shape)):
        raise ValueError(f"a slice lies outside the shape {list(shape)}")
    return box


def slice_key(name: bytes, message: proto.TensorSliceProto) -> bytes:
    """The table key of one stored part, in an encoding that sorts as its numbers do."""
    escaped = re.sub(rb"[\x00\xff]", lambda match: match[0] + bytes([match[0][0] ^ 0xFF]), name)
    rank = bytes([1, len(message.extent)]) if message.extent else b"\0"
    numbers = [_ordered(number) for extent in _extents(message) for number in extent]
    return b"\0" + escaped + b"\0\1" + rank + b"".join(numbers)


def _ordered(number: int) -> bytes:
    if number < 0:
        return b"\x7f"
    length = number.bit_length() // 7 + 1
    marker = ((1 << length) - 1) << 7 * length
    return (marker | number).to_bytes(length, "big")


def assemble(parts: Sequence[Part], wanted: Box, identity: Hashable) -> Tensor:
    """The values in `wanted`; `identity` names the full tensor. Raises ValueError unless the parts tile it."""
    shape = box_shape(wanted)
    for part in parts:
        if (rows := _as_rows(part, wanted)) is not None:
            return rows
    overlaps = [(part, _intersect(part.box, wanted)) for part in parts]
    overlaps = [(part, common) for part, common in overlaps if all(common)]
    boxes = [common for _, common in overlaps]
    if not parts or sum(math.prod(box_shape(box)) for box in boxes) != math.prod(shape) or _any_overlap(boxes):
        raise ValueError("its slices overlap or leave gaps")
    dtype = parts[0].tensor.dtype
    if not all(part.tensor.is_readable for part in parts):
        raise ValueError(f"a tensor of type {dtype} cannot be sliced")

    def compute() -> Array:
        result = np.empty(shape, dtype.numpy)
        for part, common in overlaps:
            result[_index(common, wanted)] = part.tensor.array()[_index(common, part.box)]
        return result

    if dtype is dtypes.string:
        return ArrayTensor(compute(), dtype)
    return ComputedTensor(dtype, shape, compute, (), (identity, wanted))


def _as_rows(part: Part, wanted: Box) -> Tensor | None:
    """`wanted` without a copy, if it is the part itself or a run of its rows in a file."""
    box, tensor = part
    if box == wanted:
        return tensor
    if not isinstance(tensor, StoredTensor) or not tensor.size or box[1:] != wanted[1:]:
        return None
    if not box[0].start <= wanted[0].start <= wanted[0].stop <= box[0].stop:
        return None
    row_bytes = tensor.nbytes // len(box[0])
    offset = tensor.region.offset + (wanted[0].start - box[0].start) * row_bytes
    return StoredTensor(tensor.dtype, box_shape(wanted), Region(tensor.region.file, offset, len(wanted[0]) * row_bytes))


def _intersect(first: Box, second: Box) -> Box:
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second))


def _any_overlap(boxes: Sequence[Box]) -> bool:
    starts = np.array([[span.start for span in box] for box in boxes])
    stops = np.array([[span.stop for span in box] for box in boxes])
    return any(((starts[:i] < stops[i]) & (starts[i] < stops[:i])).all(axis=1).any() for i in range(1, len(boxes)))


def _index(box: Box, within: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start - outer.start, span.stop - outer.start) for span, outer in zip(box, within))
