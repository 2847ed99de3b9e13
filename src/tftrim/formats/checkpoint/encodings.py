"""How strings and variants lie in a bundle's shard, and what their checksums cover."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import Array, DType, Region, Tensor, TensorError
from tftrim.core.tensors.codec import split_strings
from tftrim.core.tensors.varint import MAX_VARINT_BYTES, read_varint, varint
from tftrim.formats.checkpoint.checksum import Checksum

_CHECKSUM_BYTES = 4


class OpaqueTensor(Tensor):
    """A variant, or a type from a newer release. It can only be copied into another bundle."""

    def __init__(self, dtype: DType, shape: tuple[int, ...], region: Region, checksum: int) -> None:
        super().__init__(dtype, shape)
        self.region = region
        self.checksum = checksum

    @property
    def is_readable(self) -> bool:
        return False

    @property
    def nbytes(self) -> int:
        return self.region.length

    def array(self) -> Array:
        raise TensorError(f"cannot decode a tensor: {self} has no readable values")


def encode_strings(strings: list[bytes]) -> tuple[bytes, int]:
    """The stored bytes and their checksum."""
    lengths = list(map(len, strings))
    checksum = _lengths_checksum(lengths)
    body = checksum.stored + b"".join(strings)
    checksum.add(body)
    return b"".join(map(varint, lengths)) + body, checksum.masked


def decode_strings(data: bytes, count: int) -> tuple[list[bytes], int]:
    """The strings, and the checksum that they have."""
    strings = split_strings(data, count, _CHECKSUM_BYTES)
    if strings is None:
        raise ValueError("its strings do not have the stated size")
    lengths = list(map(len, strings))
    checksum = _lengths_checksum(lengths)
    checksum.add(data[-_CHECKSUM_BYTES - sum(lengths) :])
    return strings, checksum.masked


def _lengths_checksum(lengths: list[int]) -> Checksum:
    return Checksum([np.array(lengths, "<u4").tobytes()])


def variants_checksum(region: Region, count: int) -> int:
    checksum = Checksum()
    file, position, end = region.file, region.offset, region.offset + region.length
    for _ in range(count):
        length, width = read_varint(file.read(position, min(MAX_VARINT_BYTES, end - position)), 0)
        element = Region(file, position + width, length + _CHECKSUM_BYTES)
        position = element.offset + element.length
        if position > end:
            raise ValueError("its variants do not have the stated size")
        checksum.add(length.to_bytes(8, "little"))
        for chunk in element.chunks():
            checksum.add(chunk)
    return checksum.masked
