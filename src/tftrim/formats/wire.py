"""Cut large tensors out of serialized protobuf, and splice them back, so that weights never enter a message.

In the message, a short token stands in for each `tensor_content` that was cut out.
"""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from google.protobuf.message import DecodeError, Message

from tftrim.core.tensors import LARGE_BYTES, OpenFile, Region, Tensor
from tftrim.core.tensors.varint import MAX_VARINT_BYTES, read_varint, varint

Route: TypeAlias = Mapping[int, "Route"]
"""The field numbers that lead to a `tensor_content`, which is an empty route."""

_CONST: Route = {5: {2: {8: {4: {}}}}}  # NodeDef.attr, the map entry's value, AttrValue.tensor, tensor_content
GRAPH_DEF: Route = {1: _CONST, 2: {1: {3: _CONST}}}
META_GRAPH: Route = {2: GRAPH_DEF}
SAVED_MODEL: Route = {2: META_GRAPH}

MAX_MESSAGE_BYTES = (1 << 31) - 1
"""TensorFlow cannot parse a longer message."""

_MAGIC = os.urandom(16)  # random, so that no file can forge a token
_VALUE_KEY = b"\x0a\x05value"
_FIXED_WIDTHS = {1: 8, 5: 4}

Piece: TypeAlias = bytes | Tensor


class Cutouts:
    """The contents that were left in the file, by token."""

    def __init__(self) -> None:
        self.regions: dict[bytes, Region] = {}

    def parse(self, file: OpenFile, message: Message, route: Route) -> None:
        """Fill `message` from the file. Raises DecodeError if the file holds something else."""

        def cut(start: int, end: int) -> Piece:
            token = _token(len(self.regions))
            self.regions[token] = Region(file, start, end - start)
            return token

        try:
            pieces = _rewrite(file, 0, file.size, route, lambda start, end: end - start >= LARGE_BYTES, cut)
        except ValueError as error:
            raise DecodeError(str(error)) from None
        message.ParseFromString(b"".join(piece for piece in pieces if isinstance(piece, bytes)))


class Splices:
    """The tensors whose contents are streamed into the file when the message is written."""

    def __init__(self) -> None:
        self._tensors: dict[bytes, Tensor] = {}

    def token(self, tensor: Tensor) -> bytes:
        token = _token(len(self._tensors))
        self._tensors[token] = tensor
        return token

    def serialize(self, message: Message, route: Route) -> Stream:
        data = message.SerializeToString(deterministic=True)
        if not self._tensors:
            return Stream([data])
        file = OpenFile(io.BytesIO(data), "message")

        def has_token(start: int, end: int) -> bool:
            return data.find(_MAGIC, start, end) >= 0

        return Stream(_rewrite(file, 0, len(data), route, has_token, lambda start, end: self._tensors[data[start:end]]))


class Stream:
    """A serialized message whose size is known before its weights are read."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self.size = _length(pieces)

    def __iter__(self) -> Iterator[bytes]:
        for piece in self._pieces:
            yield from (piece,) if isinstance(piece, bytes) else piece.chunks()


def _token(index: int) -> bytes:
    return _MAGIC + index.to_bytes(8, "little")


def _length(pieces: list[Piece]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


def _rewrite(
    file: OpenFile,
    start: int,
    end: int,
    route: Route,
    is_wanted: Callable[[int, int], bool],
    exchange: Callable[[int, int], Piece],
) -> list[Piece]:
    """The message in `file[start:end]`, with each wanted content exchanged and the lengths around it corrected."""
    if not route:
        return [exchange(start, end)]
    pieces: list[Piece] = []
    copied = start
    for number, length_start, body_start, body_end in delimited_fields(file, start, end):
        if number not in route or not is_wanted(body_start, body_end):
            continue
        if route is _CONST and file.read(body_start, min(len(_VALUE_KEY), body_end - body_start)) != _VALUE_KEY:
            continue
        body = _rewrite(file, body_start, body_end, route[number], is_wanted, exchange)
        pieces += [file.read(copied, length_start - copied), varint(_length(body)), *body]
        copied = body_end
    return [*pieces, file.read(copied, end - copied)]


def delimited_fields(file: OpenFile, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """For each length-delimited field: its number, where its length starts, and the bounds of its body."""
    while position < end:
        head = file.read(position, min(2 * MAX_VARINT_BYTES, end - position))
        tag, tag_end = read_varint(head, 0)
        wire_type = tag & 7
        if tag < 8:
            raise ValueError("not protobuf")
        if wire_type in _FIXED_WIDTHS:
            position += tag_end + _FIXED_WIDTHS[wire_type]
        elif wire_type == 0:
            position += read_varint(head, tag_end)[1]
        elif wire_type == 2:
            length, head_end = read_varint(head, tag_end)
            if position + head_end + length > end:
                raise ValueError("a field is cut off")
            yield tag >> 3, position + tag_end, position + head_end, position + head_end + length
            position += head_end + length
        else:
            raise ValueError("not protobuf")
