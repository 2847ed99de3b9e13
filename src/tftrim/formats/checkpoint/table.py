"""The sorted key-value file, in LevelDB's table layout, that indexes a bundle or holds a V1 checkpoint."""

import bisect
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from google.protobuf.message import DecodeError

from tftrim.core.errors import InputError
from tftrim.core.tensors.varint import read_varint, varint
from tftrim.formats.checkpoint.checksum import Checksum
from tftrim.formats.foreign import TABLE_MAGIC, is_table, refuse_failed_download
from tftrim.formats.opening import open_file

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_PLAIN, _SNAPPY = 0, 1
_MAX_GROWTH = 64
"""Snappy and shared key prefixes each expand real blocks less than 32 times."""


@contextmanager
def decoding(name: str | Path) -> Iterator[None]:
    """Inside, a ValueError says what is wrong with the file."""
    try:
        yield
    except (ValueError, DecodeError) as error:
        raise InputError(f"{name} is damaged: {error}; download or save the checkpoint again") from None


class Table:
    """Blocks are read, and checked, each time that they are needed."""

    def __init__(self, path: Path) -> None:
        self._file = open_file(path)
        self.name = self._file.name
        self.max_content_bytes = _MAX_GROWTH * self._file.size
        if self._file.size < _FOOTER_BYTES or not is_table(self._file):
            refuse_failed_download(self._file)
            raise InputError(f"{path} is cut off, or is not a checkpoint; check the path, or download it again")
        footer = self._file.read(self._file.size - _FOOTER_BYTES, _FOOTER_BYTES)
        with decoding(self.name):
            index_handle = footer[_read_handle(footer)[2] :]
            index = _entries(self._block(*_read_handle(index_handle)[:2]))
            self._last_keys = [key for key, _ in index]
            self._blocks = [_read_handle(handle)[:2] for _, handle in index]
            if any(start + size > after for (start, size), (after, _) in zip(self._blocks, self._blocks[1:])):
                raise ValueError("its blocks overlap")

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for position in range(len(self._blocks)):
            yield from self._entries_at(position)

    def get(self, key: bytes) -> bytes | None:
        position = bisect.bisect_left(self._last_keys, key)
        return dict(self._entries_at(position)).get(key) if position < len(self._blocks) else None

    def _entries_at(self, position: int) -> list[tuple[bytes, bytes]]:
        with decoding(self.name):
            return _entries(self._block(*self._blocks[position]))

    def _block(self, offset: int, size: int) -> bytes:
        if offset + size + _TRAILER_BYTES > self._file.size:
            raise ValueError("a block lies past its end")
        data, trailer = self._file.read(offset, size), self._file.read(offset + size, _TRAILER_BYTES)
        if Checksum([data, trailer[:1]]).stored != trailer[1:]:
            raise ValueError(f"the block at byte {offset} has a wrong checksum")
        if trailer[0] not in (_PLAIN, _SNAPPY):
            raise ValueError(f"the block at byte {offset} has an unknown compression")
        return _decompress(data) if trailer[0] == _SNAPPY else data


def _read_handle(data: bytes) -> tuple[int, int, int]:
    """A block's offset and size, and the length of the handle."""
    offset, position = read_varint(data, 0)
    return offset, *read_varint(data, position)


def _decompress(data: bytes) -> bytes:
    import cramjam

    if read_varint(data, 0)[0] > _MAX_GROWTH * len(data):
        raise ValueError("a compressed block declares an impossible size")
    try:
        return bytes(cramjam.snappy.decompress_raw(data))
    except cramjam.DecompressionError:
        raise ValueError("a block cannot be decompressed") from None


def _entries(block: bytes) -> list[tuple[bytes, bytes]]:
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    entries = []
    key, position, key_bytes = b"", 0, 0
    while position < end:
        shared, position = read_varint(block, position)
        added, position = read_varint(block, position)
        size, position = read_varint(block, position)
        key_bytes += shared + added
        if shared > len(key) or key_bytes > _MAX_GROWTH * len(block):
            raise ValueError("a key is malformed")
        key = key[:shared] + block[position : position + added]
        position += added + size
        entries.append((key, block[position - size : position]))
    if position != end:
        raise ValueError("a block is cut off")
    return entries


def encode_table(entries: Mapping[bytes, bytes]) -> bytes:
    """A table of one data block."""
    table = bytearray()

    def append(block: bytes) -> bytes:
        handle = varint(len(table)) + varint(len(block))
        stored = block + bytes([_PLAIN])
        table.extend(stored + Checksum([stored]).stored)
        return handle

    data_handle = append(_encode_block(entries))
    handles = append(_encode_block({})) + append(_encode_block({max(entries): data_handle}))
    return bytes(table) + handles.ljust(_FOOTER_BYTES - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC


def _encode_block(entries: Mapping[bytes, bytes]) -> bytes:
    """No key shares a prefix, so every entry is a restart point."""
    block, restarts = bytearray(), []
    for key, value in sorted(entries.items()):
        restarts.append(len(block))
        block += varint(0) + varint(len(key)) + varint(len(value)) + key + value
    restarts = restarts or [0]
    return bytes(block) + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
