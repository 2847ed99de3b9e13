"""Stretches of an open file. Reading, unlike mapping, leaves no pages of a large model resident."""

import weakref
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from tftrim.core.errors import InputError

CHUNK_BYTES = 1 << 20


class OpenFile:
    """A file that stays open for as long as a region of it is in use."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name = name
        self.size = stream.seek(0, 2)
        self._stream = stream
        weakref.finalize(self, stream.close)

    def read(self, offset: int, length: int) -> bytes:
        self._stream.seek(offset)
        data = self._stream.read(length)
        if len(data) != length:
            raise InputError(f"{self.name} is cut off: it ends before byte {offset + length}")
        return data


class Region(NamedTuple):
    file: OpenFile
    offset: int
    length: int

    def read(self) -> bytes:
        return self.file.read(self.offset, self.length)

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.length, CHUNK_BYTES):
            yield self.file.read(self.offset + start, min(CHUNK_BYTES, self.length - start))
