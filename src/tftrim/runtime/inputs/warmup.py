"""Read the requests with which TF Serving warms a model up: a TFRecord file of PredictionLog messages."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from google.protobuf.message import DecodeError

from tftrim.core import proto
from tftrim.core.tensors import OpenFile, Tensor, as_tensor, decode_tensor, dtypes
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE
from tftrim.formats.wire import delimited_fields

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
_MAX_RECORDS = 20
_FRAME = struct.Struct("<QI")
_CHECKSUM_BYTES = 4

# Paths of field numbers. Serving's schemas are not part of TensorFlow, and only these few fields matter.
_PREDICT_REQUEST = (6, 1)
_CLASSIFY_REQUEST, _REGRESS_REQUEST, _MULTI_REQUEST = (2, 1), (3, 1), (4, 1)
_SIGNATURE_NAME = (1, 3)
_TASKS, _INPUTS = 1, 2
_KEY, _VALUE = 1, 2
_EXAMPLES, _EXAMPLES_IN_CONTEXT, _CONTEXT = (2, 1, 1), (2, 2, 1), (2, 2, 2)

Warmup = tuple[str, dict[str, Tensor]]
"""A signature's key, and its inputs by key."""


def warmup_requests(folder: Path | None, notes: list[str]) -> list[Warmup]:
    """A damaged file is only noted, since inputs can be generated instead."""
    if folder is None or not (path := folder / WARMUP_FILE).is_file():
        return []
    try:
        file = OpenFile(io.BytesIO(path.read_bytes()), path.name)
        return [request for log in islice(_records(file), _MAX_RECORDS) for request in _requests(log)]
    except (OSError, ValueError, DecodeError):
        notes.append(f"{path} is damaged, so its requests are not used")
        return []


def _records(file: OpenFile) -> Iterator[bytes]:
    position = 0
    while position < file.size:
        start = position + _FRAME.size
        length = _FRAME.unpack(file.read(position, _FRAME.size))[0] if start <= file.size else 0
        position = start + length + _CHECKSUM_BYTES
        if position > file.size:
            raise ValueError("a record is cut off")
        yield file.read(start, length)


def _requests(log: bytes) -> Iterator[Warmup]:
    for request in _fields(log, *_PREDICT_REQUEST):
        entries = _fields(request, _INPUTS)
        yield _signature(request), {_field(entry, _KEY).decode(): _tensor(_field(entry, _VALUE)) for entry in entries}
    for request in (*_fields(log, *_CLASSIFY_REQUEST), *_fields(log, *_REGRESS_REQUEST)):
        yield _signature(request), _examples(request)
    for request in _fields(log, *_MULTI_REQUEST):
        yield from ((_signature(task), _examples(request)) for task in _fields(request, _TASKS))


def _signature(request: bytes) -> str:
    return _field(request, *_SIGNATURE_NAME).decode() or DEFAULT_SIGNATURE


def _tensor(data: bytes) -> Tensor:
    tensor = decode_tensor(proto.TensorProto.FromString(data))
    if not tensor.is_readable:
        raise ValueError("a tensor cannot be read")
    return tensor


def _examples(request: bytes) -> dict[str, Tensor]:
    """Joining two serialized messages merges them."""
    shared = [_field(request, *_CONTEXT) + example for example in _fields(request, *_EXAMPLES_IN_CONTEXT)]
    return {"inputs": as_tensor([*_fields(request, *_EXAMPLES), *shared], dtypes.string)}


def _field(message: bytes, *path: int) -> bytes:
    return b"".join(_fields(message, *path))


def _fields(message: bytes, *path: int) -> list[bytes]:
    found = [message]
    for wanted in path:
        found = [
            data[start:end]
            for data in found
            for number, _, start, end in delimited_fields(OpenFile(io.BytesIO(data), WARMUP_FILE), 0, len(data))
            if number == wanted
        ]
    return found
