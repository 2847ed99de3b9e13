"""A TFRecord file of TF Serving's PredictionLog messages."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tftrim.formats.checkpoint.checksum import Checksum

_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = 4

_SCHEMA = {
    "Log": "2 classify ExampleLog, 3 regress ExampleLog, 4 multi MultiLog, 6 predict PredictLog, 7 streamed PredictLog",
    "PredictLog": "1 requests Predict",
    "Predict": "1 spec Spec, 2 inputs Entry, 3 wanted bytes",
    "Entry": "1 key bytes, 2 tensor bytes",
    "ExampleLog": "1 requests ExampleRequest",
    "ExampleRequest": "1 spec Spec, 2 input Input",
    "MultiLog": "1 requests Multi",
    "Multi": "1 tasks Task, 2 input Input",
    "Task": "1 spec Spec",
    "Spec": "3 signature bytes",
    "Input": "1 plain Examples, 2 in_context Examples",
    "Examples": "1 examples bytes, 2 context bytes",
}
"""Serving's schemas are not part of TensorFlow. These fields matter here, and protobuf keeps the others."""
_REPEATED = ("requests", "inputs", "wanted", "tasks", "examples")


@cache
def log_type() -> Any:
    file, kinds = descriptor_pb2.FileDescriptorProto(name="serving_logs"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, field, kind in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if field in _REPEATED else kinds.LABEL_OPTIONAL
            typed: Any = {"type": kinds.TYPE_BYTES} if kind == "bytes" else {"type_name": f".{kind}"}
            message.field.add(name=field, number=int(number), label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Log"))


def read_logs(data: bytes) -> Iterator[Any]:
    """Raises ValueError or DecodeError if the file is damaged."""
    position = 0
    while position < len(data):
        start = position + _LENGTH.size + _CHECKSUM_BYTES
        end = start + (_LENGTH.unpack_from(data, position)[0] if start <= len(data) else 0)
        position = end + _CHECKSUM_BYTES
        if position > len(data):
            raise ValueError("a record is cut off")
        yield log_type().FromString(data[start:end])


def encode_logs(logs: Iterable[Any]) -> bytes:
    records = [log.SerializeToString() for log in logs]
    parts = [part for record in records for part in (_LENGTH.pack(len(record)), record)]
    return b"".join(part + Checksum([part]).stored for part in parts)
