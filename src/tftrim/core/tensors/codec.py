"""Tensors to and from TensorProto, by TensorFlow's rules for short value lists and raw content."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from tftrim.core import proto
from tftrim.core.tensors import dtypes
from tftrim.core.tensors.region import Region
from tftrim.core.tensors.tensor import Array, StoredTensor, Tensor, TensorError, fits_array, size_fault
from tftrim.core.tensors.varint import read_varint

_MAX_PADDED_ELEMENTS = 1 << 26
_WIDE_LIST_TYPES = {"int_val": "int64", "half_val": "int64", "uint64_val": "uint64"}
"""Left to guess, NumPy would take float64 for numbers on both sides of 2**63."""
_LIST_TYPES = {"half_val": "uint16", "scomplex_val": "float32", "dcomplex_val": "float64"}


class ProtoTensor(Tensor):
    """A tensor that is decoded on first use and written back as it came."""

    def __init__(self, message: proto.TensorProto) -> None:
        shape = tuple([dim.size for dim in message.tensor_shape.dim])
        super().__init__(dtypes.from_number(message.dtype), shape)
        self.message = message

    @cached_property
    def fault(self) -> str | None:
        if self.message.tensor_shape.unknown_rank or min(self.shape, default=0) < 0 or self.size >= 1 << 63:
            return f"its shape {list(self.shape)} is not a valid, fully known shape"
        if self.dtype.number == 0 or self.dtype.is_ref:
            return f"its dtype is {self.dtype}"
        if self.dtype.has_values and self.size and self.message.tensor_content:
            if self.dtype is not dtypes.string:
                return size_fault(self, len(self.message.tensor_content))
            if split_strings(self.message.tensor_content, self.size) is None:
                return f"its content is not {self.size} strings"
        return None

    @cached_property
    def is_readable(self) -> bool:
        if not self.dtype.has_values or self.fault is not None or not fits_array(self.shape):
            return False
        # A few listed values can declare terabytes.
        return self.size <= _MAX_PADDED_ELEMENTS or len(self._listed) == self.size

    @property
    def stored_bytes(self) -> int:
        if self.dtype.itemsize and self.is_readable:
            return max(len(self._listed), 1) * self.dtype.itemsize
        return self.message.ByteSize()

    def array(self) -> Array:
        if not self.is_readable:
            raise TensorError(f"cannot decode a tensor: {self.fault or f'{self} has no readable values'}")
        listed = self._listed
        if len(listed) == self.size:
            return listed.reshape(self.shape)
        if len(listed) > 1:
            return np.pad(listed, (0, self.size - len(listed)), "edge").reshape(self.shape)
        blank = np.full((), b"" if self.dtype is dtypes.string else 0, self.dtype.numpy)
        return np.broadcast_to(listed.reshape(()) if len(listed) else blank, self.shape)

    @cached_property
    def _listed(self) -> Array:
        """The elements that the message spells out, which may be fewer than the shape holds."""
        dtype, content = self.dtype, self.message.tensor_content
        if self.size == 0:
            return np.empty(0, dtype.numpy)
        if dtype is dtypes.string:
            strings = split_strings(content, self.size) if content else self.message.string_val[: self.size]
            return np.array(strings, object)
        values = content or getattr(self.message, dtype.field)
        if isinstance(values, bytes):
            return np.frombuffer(values, dtype.numpy)[: self.size]
        listed = np.array(values[:], _WIDE_LIST_TYPES.get(dtype.field))
        listed = listed[: len(listed) // 2 * 2] if dtype.is_complex else listed
        return listed.astype(_LIST_TYPES.get(dtype.field, dtype.numpy)).view(dtype.numpy)[: self.size]


def split_strings(content: bytes, count: int, gap: int = 0) -> list[bytes] | None:
    """From all lengths as varints, `gap` other bytes, and all bytes. None if the sizes do not add up."""
    lengths, position = [], 0
    try:
        for _ in range(count):
            length, position = read_varint(content, position)
            lengths.append(length)
    except ValueError:
        return None
    if position + gap + sum(lengths) != len(content):
        return None
    ends = np.cumsum([position + gap, *lengths]).tolist()
    return [content[start:end] for start, end in pairwise(ends)]


def decode_tensor(message: proto.TensorProto, content: Region | None = None) -> Tensor:
    """`content` stands in for a `tensor_content` that was left in the file."""
    tensor = ProtoTensor(message)
    if content is None:
        return tensor
    if tensor.dtype.itemsize and tensor.size > 0 and fits_array(tensor.shape):
        return StoredTensor(tensor.dtype, tensor.shape, content)
    message.tensor_content = content.read()
    return tensor


def encode_tensor(tensor: Tensor, message: proto.TensorProto, content: bytes | None = None) -> None:
    """Fill `message`. `content` stands in for a `tensor_content` that is streamed later."""
    if isinstance(tensor, ProtoTensor) and content is None:
        message.CopyFrom(tensor.message)
        return
    message.dtype = tensor.dtype.number  # type: ignore[assignment]
    message.tensor_shape.SetInParent()
    for size in tensor.shape:
        message.tensor_shape.dim.add(size=size)
    if content is not None:
        message.tensor_content = content
    elif tensor.dtype is dtypes.string:
        message.string_val.extend(tensor.array().flat)
    elif tensor.dtype.field != "float8_val" and tensor.uniform is not None:
        getattr(message, tensor.dtype.field).extend(_as_listed(tensor.uniform, tensor.dtype.field))
    else:
        message.tensor_content = b"".join(tensor.chunks())


def _as_listed(element: Any, field: str) -> list[Any]:
    array = np.array([element])
    listed: list[Any] = array.view(_LIST_TYPES.get(field, array.dtype)).tolist()
    return listed
