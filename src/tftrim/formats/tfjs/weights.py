"""The weights of a TensorFlow.js model: a manifest that cuts a run of shard files into named tensors."""

from __future__ import annotations

import bisect
import io
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from tftrim.core.errors import InputError
from tftrim.core.tensors import (
    LARGE_BYTES,
    Array,
    ArrayTensor,
    ComputedTensor,
    DType,
    OpenFile,
    Region,
    StoredTensor,
    Tensor,
    dtypes,
    fits_array,
)
from tftrim.formats.foreign import refuse_failed_download
from tftrim.formats.opening import open_file
from tftrim.formats.paths import inside

SHARD_BYTES = 4 << 20
"""Browsers cache files up to this size."""

_TYPES = {each.name: each for each in (dtypes.float32, dtypes.int32, dtypes.bool_, dtypes.complex64, dtypes.string)}
_QUANTIZED_TYPES = {each.name: each for each in (dtypes.uint8, dtypes.uint16, dtypes.float16)}
_LENGTH_BYTES = 4


class Weight(NamedTuple):
    """`stored` holds the bytes as they lie in the shards, and `dtype` is what TensorFlow.js makes of them."""

    stored: Tensor
    dtype: DType
    quantization: Mapping[str, Any] | None = None


class QuantizedTensor(ComputedTensor):
    """Remembers its stored form, so that a weight that no rewrite changes stays as small as it was."""

    def __init__(self, weight: Weight, dtype: DType) -> None:
        assert weight.quantization is not None
        scale, minimum = weight.quantization.get("scale", 1), weight.quantization.get("min", 0)

        def dequantize(stored: Array) -> Array:
            if weight.stored.dtype is dtypes.float16:
                return stored
            values: Array = stored.astype(np.float64) * scale + minimum
            return np.floor(values + 0.5) if weight.dtype is dtypes.int32 else values.astype(np.float32)

        super().__init__(dtype, weight.stored.shape, dequantize, (weight.stored,), (weight.dtype, scale, minimum))
        self.weight = weight


class _JoinedFiles(io.RawIOBase):
    """Files read as one. Each is open only while it is read, since a model may have thousands."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._starts = [0, *itertools.accumulate(open_file(path).size for path in paths)]
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._starts[-1] if whence == io.SEEK_END else 0)
        return self._position

    def read(self, length: int = -1) -> bytes:
        pieces, end = [], min(self._position + length, self._starts[-1])
        while (offset := self._position) < end:
            index = bisect.bisect_right(self._starts, offset) - 1
            self._position = min(end, self._starts[index + 1])
            pieces.append(open_file(self._paths[index]).read(offset - self._starts[index], self._position - offset))
        return b"".join(pieces)


class _Shards(OpenFile):
    def __init__(self, paths: list[Path]) -> None:
        super().__init__(cast(BinaryIO, _JoinedFiles(paths)), str(paths[-1]) if paths else "the list of shards")
        self._paths = paths

    def require(self, end: int) -> None:
        if end > self.size:
            for path in self._paths:
                refuse_failed_download(open_file(path))
            raise InputError(f"{self.name} or a shard before it is cut off; download the model again")


def shard_paths(manifest: Any, folder: Path) -> list[Path]:
    return [inside(folder, name) for group in manifest for name in group["paths"]]


def read_weights(manifest: Any, folder: Path) -> dict[str, Weight]:
    """A manifest of the wrong form raises KeyError, TypeError or ValueError."""
    weights = {}
    for group in manifest:
        shards, offset = _Shards(shard_paths([group], folder)), 0
        for spec in group["weights"]:
            weights[spec["name"]], offset = _read_weight(spec, shards, offset)
    return weights


def _read_weight(spec: Any, shards: _Shards, offset: int) -> tuple[Weight, int]:
    shape, dtype, quantization = tuple(spec["shape"]), _TYPES.get(spec["dtype"]), spec.get("quantization")
    if dtype is None or not all(type(size) is int for size in shape) or not fits_array(shape):
        raise ValueError(f"weight {spec['name']} has an invalid dtype or shape")
    if dtype is dtypes.string:
        strings, end = _read_strings(shards, offset, math.prod(shape))
        return Weight(ArrayTensor(np.array(strings, object).reshape(shape), dtype), dtype), end
    stored = dtype
    if quantization is not None:
        stored = _QUANTIZED_TYPES[quantization["dtype"]]
        affine = () if stored is dtypes.float16 else ("scale", "min")
        quantization = {"dtype": stored.name} | {key: float(quantization[key]) for key in affine}
    region = Region(shards, offset, math.prod(shape) * stored.itemsize)
    shards.require(offset + region.length)
    return Weight(StoredTensor(stored, shape, region), dtype, quantization), offset + region.length


def _read_strings(shards: _Shards, offset: int, count: int) -> tuple[list[bytes], int]:
    """Their total size is stated nowhere, so they are read through a buffer that grows."""
    shards.require(offset + count * _LENGTH_BYTES)
    buffer, position, strings = bytearray(), 0, []

    def take(length: int) -> bytes:
        nonlocal position
        position += length
        if position > len(buffer):
            shards.require(offset + position)
            end = min(offset + 2 * position, shards.size)
            buffer.extend(shards.read(offset + len(buffer), end - offset - len(buffer)))
        return bytes(buffer[position - length : position])

    for _ in range(count):
        strings.append(take(int.from_bytes(take(_LENGTH_BYTES), "little")))
    return strings, offset + position


def as_constant(weight: Weight, dtype: DType) -> Tensor:
    """The value of a Const of this type. Raises ValueError if the weight cannot be one."""
    if not dtype.has_values or (dtype is dtypes.string) != (weight.dtype is dtypes.string):
        raise ValueError(f"a weight of type {weight.dtype} belongs to a Const of type {dtype}")
    if weight.dtype.is_complex and not dtype.is_complex:
        raise ValueError(f"a complex weight belongs to a Const of type {dtype}")
    if weight.quantization is not None:
        return QuantizedTensor(weight, dtype)
    tensor = _cast(weight.stored, dtype)
    return tensor if tensor.nbytes >= LARGE_BYTES else ArrayTensor(tensor.array(), dtype)


def as_weight(tensor: Tensor) -> Weight:
    """TensorFlow.js has one type of each kind. Narrower types are stored as they are, as quantized weights."""
    dtype = tensor.dtype
    if isinstance(tensor, QuantizedTensor):
        return tensor.weight
    if dtype is dtypes.float16:
        return Weight(tensor, dtypes.float32, {"dtype": dtype.name})
    if dtype.is_integer and dtype.itemsize < dtypes.int32.itemsize:
        stored, minimum = _QUANTIZED_TYPES[f"uint{8 * dtype.itemsize}"], int(np.iinfo(dtype.numpy).min)
        shifted = ComputedTensor(stored, tensor.shape, lambda a: a.astype(np.int32) - minimum, (tensor,), "shift")
        return Weight(shifted, dtypes.int32, {"dtype": stored.name, "scale": 1, "min": minimum})
    if dtype.is_integer:
        dtype = dtypes.int32
    elif dtype.is_float or dtype.is_complex:
        dtype = dtypes.float32 if dtype.is_float else dtypes.complex64
    return Weight(_cast(tensor, dtype), dtype)


def _cast(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype is dtype else ComputedTensor(dtype, tensor.shape, np.asarray, (tensor,), "cast")


def write_weights(weights: Mapping[str, Weight], folder: Path) -> list[dict[str, Any]]:
    """Write the shards, and return their manifest."""
    drafts: list[Path] = []
    for data in _in_shards(chunk for weight in weights.values() for chunk in _chunks(weight.stored)):
        drafts.append(folder / str(len(drafts)))
        drafts[-1].write_bytes(data)
    names = [f"group1-shard{number + 1}of{len(drafts)}.bin" for number in range(len(drafts))]
    for draft, name in zip(drafts, names):
        draft.rename(folder / name)
    return [{"paths": names, "weights": [_spec(name, weight) for name, weight in weights.items()]}]


def _spec(name: str, weight: Weight) -> dict[str, Any]:
    spec: dict[str, Any] = {"name": name, "shape": list(weight.stored.shape), "dtype": weight.dtype.name}
    return spec if weight.quantization is None else spec | {"quantization": weight.quantization}


def _chunks(tensor: Tensor) -> Iterator[bytes]:
    if tensor.dtype is not dtypes.string:
        return tensor.chunks()
    return (len(item).to_bytes(_LENGTH_BYTES, "little") + item for item in tensor.array().flat)


def _in_shards(chunks: Iterable[bytes]) -> Iterator[bytearray]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) > SHARD_BYTES:
            yield pending[:SHARD_BYTES]
            del pending[:SHARD_BYTES]
    yield pending
