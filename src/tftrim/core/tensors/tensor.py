"""Immutable constant tensors: in memory, in a file, or computed when they are written."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tftrim.core.errors import ModelError
from tftrim.core.tensors import dtypes
from tftrim.core.tensors.bounds import Bounds
from tftrim.core.tensors.dtypes import DType
from tftrim.core.tensors.region import CHUNK_BYTES, Region

Array = np.ndarray[Any, np.dtype[Any]]

LARGE_BYTES = 1 << 14
"""From this size on, a tensor's bytes are streamed between files rather than held in a message."""

MAX_TRACKED_ELEMENTS = 64
"""Integer and boolean tensors up to this size are followed element by element."""

MAX_RANK = 32
"""NumPy 1's limit."""

_MAX_ELEMENTS = 1 << 56
_SAMPLE_BYTES = 256


def fits_array(shape: Sequence[int]) -> bool:
    """Whether NumPy can have this shape. It multiplies the other sizes even where one is 0."""
    return len(shape) <= MAX_RANK and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) <= _MAX_ELEMENTS


class TensorError(ModelError):
    """A tensor's stored form does not match its dtype and shape."""


class Tensor(ABC):
    """Equality is identity, since comparing weights is costly; `same_as` compares the values."""

    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = shape
        self.size = math.prod(shape)

    @abstractmethod
    def array(self) -> Array:
        """The values, not to be modified. Strings are bytes objects. Large arrays are not kept."""

    @property
    def fault(self) -> str | None:
        """Why TensorFlow could not decode this tensor."""
        return None

    @property
    def is_readable(self) -> bool:
        """Whether `array` works. Variants, broken tensors and absurdly large ones only pass through."""
        return self.fault is None

    @property
    def nbytes(self) -> int:
        """The size in memory."""
        if self.dtype is dtypes.string:
            return self.size if self.size > LARGE_BYTES else sum(len(item) + 1 for item in self.array().flat)
        return self.size * self.dtype.itemsize

    @property
    def stored_bytes(self) -> int:
        """About the size in a file, where a repeated value is listed once."""
        return self.nbytes

    def chunks(self) -> Iterator[bytes]:
        """The row-major bytes of a numeric tensor, piece by piece."""
        flat = self.array().reshape(-1)
        step = CHUNK_BYTES // self.dtype.itemsize
        for start in range(0, self.size, step):
            yield flat[start : start + step].tobytes()

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        if self.stored_bytes < LARGE_BYTES:
            return ArrayTensor(self.array().reshape(shape), self.dtype)
        return ComputedTensor(self.dtype, shape, lambda array: array.reshape(shape), (self,), "reshape")

    @cached_property
    def ints(self) -> tuple[int, ...] | None:
        """The flattened elements of a small integer or boolean tensor."""
        if self.size > MAX_TRACKED_ELEMENTS or not (self.dtype.is_integer or self.dtype is dtypes.bool_):
            return None
        return tuple(map(int, self.array().reshape(-1).tolist()))

    @cached_property
    def bounds(self) -> Bounds | None:
        """The least and the greatest element of an integer or boolean tensor that has any."""
        if self.size == 0 or self.dtype.bounds is None:
            return None
        if self.ints is not None:
            return Bounds(min(self.ints), max(self.ints))
        if self.uniform is not None:
            return Bounds(int(self.uniform), int(self.uniform))
        array = self.array()
        return Bounds(int(array.min()), int(array.max()))

    @cached_property
    def uniform(self) -> Any:
        """The NumPy scalar that every element equals bit for bit, or None. An empty tensor has none."""
        if self.size == 0 or self.dtype is dtypes.string:
            return None
        sample = self._sample()
        first = sample[: self.dtype.itemsize]
        if not _repeats(sample, first):
            return None
        is_listed_once = self.stored_bytes <= self.dtype.itemsize
        if len(sample) < self.nbytes and not is_listed_once and not all(_repeats(c, first) for c in self.chunks()):
            return None
        return np.frombuffer(first, self.dtype.numpy)[0]

    @cached_property
    def fingerprint(self) -> Hashable:
        """Cheap to get. Tensors with different fingerprints are treated as different."""
        if self.dtype is dtypes.string:
            return self.dtype, self.shape, tuple(self.array().flat[:_SAMPLE_BYTES])
        return self.dtype, self.shape, self._sample()

    def same_as(self, other: Tensor) -> bool:
        """Whether both hold the same bits, so that 0.0 differs from -0.0 and NaN equals itself."""
        if self is other:
            return True
        if self.fingerprint != other.fingerprint:
            return False
        if self.dtype is dtypes.string:
            return self.size <= _SAMPLE_BYTES or (
                self.size <= CHUNK_BYTES and np.array_equal(self.array(), other.array())
            )
        if self.nbytes <= _SAMPLE_BYTES:
            return True
        if self.uniform is not None or other.uniform is not None:
            return self.uniform is not None and other.uniform is not None
        return all(mine == theirs for mine, theirs in zip(self.chunks(), other.chunks()))

    def _sample(self) -> bytes:
        return self.array().flat[: _SAMPLE_BYTES // self.dtype.itemsize].tobytes()

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def _repeats(data: bytes, element: bytes) -> bool:
    return data == element * (len(data) // len(element))


class ArrayTensor(Tensor):
    def __init__(self, array: Array, dtype: DType) -> None:
        super().__init__(dtype, array.shape)
        self._array = array

    def array(self) -> Array:
        return self._array

    @property
    def stored_bytes(self) -> int:
        is_broadcast_scalar = self.size > 1 and not any(self._array.strides)
        return self.dtype.itemsize if is_broadcast_scalar and self.dtype.itemsize else self.nbytes


class StoredTensor(Tensor):
    """Numeric values that lie, row-major, in a file."""

    def __init__(self, dtype: DType, shape: tuple[int, ...], region: Region) -> None:
        super().__init__(dtype, shape)
        self.region = region

    @property
    def fault(self) -> str | None:
        return size_fault(self, self.region.length)

    def array(self) -> Array:
        return np.frombuffer(self.region.read(), self.dtype.numpy).reshape(self.shape)

    def chunks(self) -> Iterator[bytes]:
        return self.region.chunks()

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        return StoredTensor(self.dtype, shape, self.region)

    def _sample(self) -> bytes:
        return self.region.file.read(self.region.offset, min(self.region.length, _SAMPLE_BYTES))


class ComputedTensor(Tensor):
    """`compute(*operands)`, evaluated anew on each use so that only one changed weight is in memory at a time.

    `recipe` identifies `compute`: equal recipes on equal operands must give equal values.
    """

    _MAX_DEPTH = 12

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        compute: Callable[..., Array],
        operands: tuple[Tensor, ...],
        recipe: Hashable,
    ) -> None:
        super().__init__(dtype, shape)
        self._compute = compute
        self._recipe = recipe
        # A long chain of recipes would cost more to replay than its result costs to keep.
        self._operands = tuple(
            ArrayTensor(each.array(), each.dtype) if _depth(each) >= self._MAX_DEPTH else each for each in operands
        )
        self.depth: int = 1 + sum(map(_depth, self._operands))

    def array(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self._compute(*(operand.array() for operand in self._operands)), self.dtype.numpy)

    @cached_property
    def fingerprint(self) -> Hashable:
        return self.dtype, self.shape, self._recipe, tuple(operand.fingerprint for operand in self._operands)

    def same_as(self, other: Tensor) -> bool:
        if not isinstance(other, ComputedTensor) or self.fingerprint != other.fingerprint:
            return False
        return all(mine.same_as(theirs) for mine, theirs in zip(self._operands, other._operands))

    @cached_property
    def uniform(self) -> Any:
        """Large weights are not computed just to learn that they vary."""
        return super().uniform if self.nbytes < LARGE_BYTES else None


def _depth(tensor: Tensor) -> int:
    return tensor.depth if isinstance(tensor, ComputedTensor) else 0


def size_fault(tensor: Tensor, length: int) -> str | None:
    if length == tensor.nbytes:
        return None
    return f"its content has {length} bytes, but {tensor} needs {tensor.nbytes}"


def as_array(value: Any) -> Array:
    """Like `np.asarray`, which would round a list of integers on both sides of 2**63 to floats."""
    array = np.asarray(value)
    if array.dtype.kind != "f" or not isinstance(value, list | tuple) or array.max(initial=0) < 2.0**63:
        return array
    is_unsigned = all(isinstance(item, int) and item >= 0 for item in np.asarray(value, object).flat)
    return np.asarray(value, np.uint64) if is_unsigned else array


def as_tensor(value: Any, dtype: DType | None = None) -> Tensor:
    """Wrap an array, number or list. Python numbers become int32 and float32, as in TensorFlow."""
    if isinstance(value, Tensor):
        return value
    if dtype is None:
        dtype = dtypes.from_numpy(as_array(value).dtype)
        if not isinstance(value, np.ndarray | np.generic):
            is_empty = np.size(value) == 0
            dtype = dtypes.int32 if is_empty else _PYTHON_DEFAULTS.get(dtype, dtype)
    array = np.asarray(value, dtype.numpy)
    if dtype is dtypes.string:
        items = [item.encode() if isinstance(item, str) else item for item in array.ravel()]
        array = np.array(items, object).reshape(array.shape)
    return ArrayTensor(array, dtype)


_PYTHON_DEFAULTS = {dtypes.int64: dtypes.int32, dtypes.float64: dtypes.float32}
