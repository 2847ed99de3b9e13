"""Read and write a tensor bundle: PREFIX.index and its PREFIX.data-N-of-M shards."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.tensors import ArrayTensor, OpenFile, Region, StoredTensor, Tensor, dtypes
from tftrim.formats.atomic import atomic_file
from tftrim.formats.checkpoint.base import Checkpoint, decode_shape, existing_shard
from tftrim.formats.checkpoint.checksum import Checksum
from tftrim.formats.checkpoint.encodings import OpaqueTensor, decode_strings, encode_strings, variants_checksum
from tftrim.formats.checkpoint.slices import Box, Part, box_shape, decode_box, slice_key, whole
from tftrim.formats.checkpoint.table import Table, decoding, encode_table
from tftrim.formats.foreign import refuse_failed_download
from tftrim.formats.opening import open_file

_HEADER_KEY = b""
_SLICE_KEY_START = b"\0"
_BUNDLE_VERSION = 1


def index_path(prefix: Path) -> Path:
    return Path(f"{prefix}.index")


def _shard_path(prefix: Path, number: int, count: int) -> Path:
    return Path(f"{prefix}.data-{number:05}-of-{count:05}")


class Bundle(Checkpoint):
    def __init__(self, prefix: Path) -> None:
        index = index_path(prefix)
        stored = dict(Table(index).items())
        with decoding(index):
            header = proto.BundleHeaderProto.FromString(stored.pop(_HEADER_KEY, b""))
            if header.num_shards < 1 and stored:
                raise ValueError("it has no header")
            self._entries = {key: proto.BundleEntryProto.FromString(value) for key, value in stored.items()}
            named = {key.decode(): entry for key, entry in self._entries.items() if key[:1] != _SLICE_KEY_START}
            shapes = {key: decode_shape(entry.shape) for key, entry in named.items()}
        if header.endianness != header.LITTLE:
            raise InputError(f"{index} was saved on a big-endian machine; save it again on a little-endian one")
        self._shard_count = header.num_shards
        self._shards: dict[int, OpenFile] = {}
        numbers = sorted({entry.shard_id for entry in self._entries.values()})
        shards = [_shard_path(prefix, number, header.num_shards) for number in numbers]
        super().__init__(prefix, [index, *filter(Path.is_file, shards)], shapes)

    def _read_parts(self, key: str, shape: tuple[int, ...]) -> list[Part]:
        return [Part(box, self._tensor(entry, box_shape(box))) for box, entry in self._stored_parts(key, shape)]

    def _verify(self, key: str, shape: tuple[int, ...]) -> None:
        for box, entry in self._stored_parts(key, shape):
            tensor, region = self._tensor(entry, box_shape(box)), self._region(entry)
            if tensor.dtype is dtypes.variant:
                _compare_checksum(variants_checksum(region, tensor.size), entry, region)
            elif tensor.dtype is not dtypes.string:  # strings are checked as they are read
                _compare_checksum(Checksum(region.chunks()).masked, entry, region)

    def _stored_parts(self, key: str, shape: tuple[int, ...]) -> list[tuple[Box, proto.BundleEntryProto]]:
        entry = self._entries[key.encode()]
        parts = []
        for each in entry.slices:
            box = decode_box(each, shape)
            part = self._entries.get(slice_key(key.encode(), each))
            if part is None or part.dtype != entry.dtype:
                raise ValueError("one of its slices is missing")
            parts.append((box, part))
        return parts or [(whole(shape), entry)]

    def _tensor(self, entry: proto.BundleEntryProto, shape: tuple[int, ...]) -> Tensor:
        dtype, region = dtypes.from_number(entry.dtype), self._region(entry)
        if dtype is dtypes.string:
            strings, checksum = decode_strings(region.read(), math.prod(shape))
            _compare_checksum(checksum, entry, region)
            return ArrayTensor(np.array(strings, object).reshape(shape), dtype)
        if not dtype.itemsize:
            return OpaqueTensor(dtype, shape, region, entry.crc32c)
        tensor = StoredTensor(dtype, shape, region)
        if tensor.fault:
            raise ValueError(tensor.fault)
        return tensor

    def _region(self, entry: proto.BundleEntryProto) -> Region:
        if not 0 <= entry.shard_id < self._shard_count or min(entry.offset, entry.size) < 0:
            raise ValueError("its place in the shards is impossible")
        if entry.shard_id not in self._shards:
            path = _shard_path(self.prefix, entry.shard_id, self._shard_count)
            self._shards[entry.shard_id] = open_file(existing_shard(path))
        shard, end = self._shards[entry.shard_id], entry.offset + entry.size
        if end > shard.size:
            refuse_failed_download(shard)
            raise InputError(f"{shard.name} is cut off: it has {shard.size:,} of {end:,} bytes; download it again")
        return Region(shard, entry.offset, entry.size)


def _compare_checksum(actual: int, entry: proto.BundleEntryProto, region: Region) -> None:
    if actual != entry.crc32c:
        refuse_failed_download(region.file)
        raise ValueError(f"its bytes in {region.file.name} have a wrong checksum")


def write_checkpoint(prefix: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write a bundle of one shard. Each tensor is read once, and only one is in memory at a time."""
    header = proto.BundleHeaderProto(num_shards=1)
    header.version.producer = _BUNDLE_VERSION
    entries = {_HEADER_KEY: header.SerializeToString()}
    with atomic_file(_shard_path(prefix, 0, 1)) as shard:
        for key in sorted(tensors):
            entries[key.encode()] = _write_tensor(tensors[key], shard).SerializeToString()
    with atomic_file(index_path(prefix)) as index:
        index.write(encode_table(entries))


def _write_tensor(tensor: Tensor, shard: BinaryIO) -> proto.BundleEntryProto:
    entry = proto.BundleEntryProto(offset=shard.tell())
    entry.dtype = tensor.dtype.number  # type: ignore[assignment]
    entry.shape.SetInParent()
    for size in tensor.shape:
        entry.shape.dim.add(size=size)
    entry.crc32c = _write_content(tensor, shard)
    entry.size = shard.tell() - entry.offset
    return entry


def _write_content(tensor: Tensor, shard: BinaryIO) -> int:
    """Returns the checksum."""
    if isinstance(tensor, OpaqueTensor):
        shard.writelines(tensor.region.chunks())
        return tensor.checksum
    if tensor.dtype is dtypes.string:
        data, masked = encode_strings(list(tensor.array().flat))
        shard.write(data)
        return masked
    checksum = Checksum()
    for chunk in tensor.chunks():
        checksum.add(chunk)
        shard.write(chunk)
    return checksum.masked
