"""Read the checkpoint format from before bundles: in each shard, one table of slices as TensorProtos."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path

import numpy as np

from tftrim.core import proto
from tftrim.core.tensors import Array, ArrayTensor, ComputedTensor, DType, decode_tensor, dtypes
from tftrim.formats.checkpoint.base import Checkpoint, decode_shape, existing_shard
from tftrim.formats.checkpoint.slices import Part, box_shape, decode_box, slice_key
from tftrim.formats.checkpoint.table import Table, decoding

_META_KEY = b""


class V1Checkpoint(Checkpoint):
    def __init__(self, prefix: Path, shards: list[Path]) -> None:
        self._slices: dict[str, list[tuple[Table, proto.TensorSliceProto]]] = {}
        self._dtypes: dict[str, DType] = {}
        super().__init__(prefix, shards, {})
        for shard in shards:
            with decoding(shard):
                self._list_slices(Table(existing_shard(shard)))

    def _list_slices(self, table: Table) -> None:
        listing = proto.SavedTensorSlices.FromString(table.get(_META_KEY) or b"")
        if not listing.HasField("meta"):
            raise ValueError("it has no list of tensors")
        for tensor in listing.meta.tensor:
            name, shape, dtype = tensor.name, decode_shape(tensor.shape), dtypes.from_number(tensor.type)
            if (self._shapes.setdefault(name, shape), self._dtypes.setdefault(name, dtype)) != (shape, dtype):
                raise ValueError(f"the shards disagree about the type or shape of {name}")
            self._slices.setdefault(name, []).extend((table, each) for each in tensor.slice)

    def _read_parts(self, key: str, shape: tuple[int, ...]) -> list[Part]:
        dtype = self._dtypes[key]
        if not dtype.has_values:
            raise ValueError(f"this format cannot hold its type, {dtype}")
        parts = []
        for table, each in self._slices[key]:
            box = decode_box(each, shape)
            stored_key, part_shape = slice_key(key.encode(), each), box_shape(box)
            if math.prod(part_shape) > table.max_content_bytes:
                raise ValueError("its shape is larger than its file")
            read = partial(_read_values, table, stored_key, dtype, part_shape)
            if dtype is dtypes.string:
                parts.append(Part(box, ArrayTensor(read(), dtype)))
            else:
                parts.append(Part(box, ComputedTensor(dtype, part_shape, read, (), (table.name, stored_key))))
        return parts

    def _verify(self, key: str, shape: tuple[int, ...]) -> None:
        """Only the table's blocks have checksums, and reading checks those."""
        for part in self._read_parts(key, shape):
            part.tensor.array()


def _read_values(table: Table, key: bytes, dtype: DType, shape: tuple[int, ...]) -> Array:
    with decoding(table.name):
        stored = proto.SavedTensorSlices.FromString(table.get(key) or b"").data
        size, message = math.prod(shape), stored.data
        listed = len(getattr(message, dtype.field))
        if listed != size * (2 if dtype.is_complex else 1):
            raise ValueError(f"{stored.name or 'a tensor'} lacks values, or has too many")
    if size and dtype in (dtypes.float32, dtypes.float64):
        return _packed_floats(message, dtype, size).reshape(shape)
    message.dtype = dtype.number  # type: ignore[assignment]
    message.ClearField("tensor_content")
    message.tensor_shape.Clear()
    message.tensor_shape.dim.add(size=size)
    return decode_tensor(message).array().reshape(shape)


def _packed_floats(message: proto.TensorProto, dtype: DType, size: int) -> Array:
    """A serialized list of floats ends with their raw bytes, which spares a Python object for each."""
    message.DiscardUnknownFields()
    for field, _ in message.ListFields():
        if field.name != dtype.field:
            message.ClearField(field.name)  # type: ignore[arg-type]
    data = message.SerializeToString()
    return np.frombuffer(data[-size * dtype.itemsize :], dtype.numpy)
