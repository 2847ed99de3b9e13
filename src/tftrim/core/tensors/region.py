"""Stretches of an open file. Reading, unlike mapping, leaves no pages of a large model resident."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import UnsupportedOperation
from typing import BinaryIO, NamedTuple

from tftrim.core.errors import InputError

CHUNK_BYTES = 1 << 20

_opened: ContextVar[weakref.WeakSet[OpenFile]] = ContextVar("opened")


class OpenFile:
    """A file that stays open for as long as a region of it is in use."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name = name
        self.size = stream.seek(0, os.SEEK_END)
        self._stream = stream
        self._stamp = self._current_stamp()
        self._copy: bytes | mmap.mmap | None = None
        self._close = weakref.finalize(self, stream.close)
        if (opened := _opened.get(None)) is not None:
            opened.add(self)

    def read(self, offset: int, length: int) -> bytes:
        if self._copy is None:
            self._stream.seek(offset)
            data = self._stream.read(length)
        else:
            data = self._copy[offset : offset + length]
        if len(data) != length:
            raise InputError(f"{self.name} is cut off: it ends before byte {offset + length}")
        return data

    def refuse_change(self) -> None:
        """Bytes from before and after a change would make a model that never existed."""
        if self._copy is None and self._current_stamp() != self._stamp:
            raise InputError(f"{self.name} changed while it was read; try again once it is complete")

    def switch_to(self, copy: bytes | mmap.mmap) -> None:
        """Read a private copy from now on. That has no position, so threads and forked processes can share it."""
        self.refuse_change()
        self._copy = copy
        self._close()

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = os.fstat(self._stream.fileno())
        except UnsupportedOperation:  # it is no single file
            return None
        return status.st_size, status.st_mtime_ns


@contextmanager
def noting_open_files() -> Iterator[weakref.WeakSet[OpenFile]]:
    """Gives the files that are opened inside, for as long as each is in use."""
    token = _opened.set(opened := weakref.WeakSet[OpenFile]())
    try:
        yield opened
    finally:
        _opened.reset(token)


class Region(NamedTuple):
    file: OpenFile
    offset: int
    length: int

    def read(self) -> bytes:
        data = self.file.read(self.offset, self.length)
        self.file.refuse_change()
        return data

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.length, CHUNK_BYTES):
            yield self.file.read(self.offset + start, min(CHUNK_BYTES, self.length - start))
        self.file.refuse_change()
