"""The reader of TF Serving's warm-up requests."""

import struct

from support.fuzzing import Target
from tftrim import InputError
from tftrim.core import proto
from tftrim.formats.saved_model.layout import WARMUP_FILE
from tftrim.formats.saved_model.warmup import warmup_requests


def field(number, *parts):
    body = b"".join(parts)
    return bytes([number << 3 | 2, len(body)]) + body


def seeds():
    tensor = proto.TensorProto(dtype=1, float_val=[1.0, 2.0], tensor_shape={"dim": [{"size": 2}]})
    spec = field(1, field(3, b"key"))
    predict = field(6, field(1, spec, field(2, field(1, b"x"), field(2, tensor.SerializeToString()))))
    classify = field(2, field(1, spec, field(2, field(1, field(1, b"example")))))
    return [b"".join(struct.pack("<QI", len(log), 0) + log + bytes(4) for log in (predict, classify))]


def read_requests(data, folder):
    (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
    (folder / WARMUP_FILE).write_bytes(data)
    notes = []
    warmup_requests(folder, notes)
    if notes:
        raise InputError(notes[0])


TARGETS = {"warmup": Target(read_requests, seeds)}
