"""The encoded strings that models parse: Examples, images and sound."""

from __future__ import annotations

import io
import struct
import wave
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.tensors import Array
from tftrim.ir import Node, Value

EXAMPLE_PARSERS = frozenset({"ParseExample", "ParseExampleV2", "ParseSingleExample"})
IMAGE_DECODERS = frozenset({"DecodeImage", "DecodeJpeg", "DecodePng", "DecodeAndCropJpeg"})
SAMPLE_RATE = 16000


class Feature(NamedTuple):
    """`parsed` is the output of the parser that holds its values, and `length` their number in one Example."""

    key: bytes
    parsed: Value
    length: int


def features_of(parser: Node, open_length: int) -> Iterator[Feature]:
    if not parser.operator.is_understood:
        return
    ports = parser.operator.output_ranges
    for kind in ("dense", "sparse", "ragged"):
        for index, (key, port) in enumerate(zip(_keys(parser, f"{kind}_keys"), ports.get(f"{kind}_values", ()))):
            shapes: Sequence[Shape] = parser.attr("dense_shapes")[index:] if kind == "dense" else ()
            length = 1
            for size in (shapes[0].dims or ()) if shapes else [None]:
                length *= size if isinstance(size, int) else open_length
            yield Feature(key, parser.outputs[port], length)


def _keys(parser: Node, name: str) -> list[bytes]:
    if name in parser.attrs:
        return [key.encode(errors="surrogateescape") for key in parser.attrs[name]]
    arrays = [parser.inputs[port].const for port in parser.operator.input_ranges.get(name, ())]
    return [key for array in arrays if array is not None for key in array.flat]


def encode_example(features: Mapping[bytes, Array]) -> bytes:
    example = proto.Example()
    for key, values in features.items():
        feature = example.features.feature[key.decode(errors="replace")]
        lists = {"f": feature.float_list, "i": feature.int64_list, "O": feature.bytes_list}
        lists[values.dtype.kind].value.extend(values.tolist())  # type: ignore[attr-defined]
    return example.SerializeToString(deterministic=True)


def encode_png(pixels: Array) -> bytes:
    """From uint8 [height, width, 3]. TensorFlow's JPEG decoder reads PNG too."""
    height, width, _ = pixels.shape
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def encode_wav(samples: Array) -> bytes:
    """From the int16 samples of one channel."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    return buffer.getvalue()
