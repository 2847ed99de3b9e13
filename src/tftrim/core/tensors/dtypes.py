"""TensorFlow's element types. Each exists once, so compare them with `is`."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from tftrim.core.tensors.bounds import Bounds

_REF_OFFSET = 100
_BY_NUMBER: dict[int, DType] = {}
_BY_NAME: dict[str, DType] = {}


class DType:
    """`storage` names the NumPy type that holds an element, and `field` the TensorProto value list."""

    def __init__(
        self, number: int, name: str, kind: str, storage: str = "", itemsize: int = 0, field: str = ""
    ) -> None:
        self.number = number
        self.name = name
        self.itemsize = itemsize
        self.field = field
        self.has_values = bool(storage)
        self.is_float = kind == "float"
        self.is_complex = kind == "complex"
        self.is_integer = kind in ("signed", "unsigned")
        self.is_unsigned = kind == "unsigned"
        self.is_quantized = kind == "quantized"
        self.is_ref = kind == "ref"
        self.is_known = kind != "unknown"
        self.base = self
        self._storage = storage

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self._storage.startswith(("bfloat", "float8")):
            import ml_dtypes  # slow to import, and few models need it

            scalar: type[np.generic] = getattr(ml_dtypes, self._storage)
            return np.dtype(scalar)
        return np.dtype(self._storage)

    @cached_property
    def bounds(self) -> Bounds | None:
        """Of the integers and booleans."""
        if not self.is_integer or not self.has_values:
            return Bounds(0, 1) if self.name == "bool" else None
        limits = np.iinfo(self.numpy)
        return Bounds(int(limits.min), int(limits.max))

    @property
    def ref(self) -> DType:
        return from_number(self.base.number + _REF_OFFSET)

    def __repr__(self) -> str:
        return self.name


def _define(number: int, name: str, kind: str, storage: str = "", itemsize: int = 0, field: str = "") -> DType:
    dtype = DType(number, name, kind, storage, itemsize, field)
    reference = DType(number + _REF_OFFSET, f"{name}_ref", "ref")
    reference.base = dtype
    for each in (dtype, reference):
        _BY_NUMBER[each.number] = _BY_NAME[each.name] = each
    return dtype


float32 = _define(1, "float32", "float", "float32", 4, "float_val")
float64 = _define(2, "float64", "float", "float64", 8, "double_val")
int32 = _define(3, "int32", "signed", "int32", 4, "int_val")
uint8 = _define(4, "uint8", "unsigned", "uint8", 1, "int_val")
int16 = _define(5, "int16", "signed", "int16", 2, "int_val")
int8 = _define(6, "int8", "signed", "int8", 1, "int_val")
string = _define(7, "string", "string", "object", 0, "string_val")
complex64 = _define(8, "complex64", "complex", "complex64", 8, "scomplex_val")
int64 = _define(9, "int64", "signed", "int64", 8, "int64_val")
bool_ = _define(10, "bool", "bool", "bool", 1, "bool_val")
qint8 = _define(11, "qint8", "quantized", "int8", 1, "int_val")
quint8 = _define(12, "quint8", "quantized", "uint8", 1, "int_val")
qint32 = _define(13, "qint32", "quantized", "int32", 4, "int_val")
bfloat16 = _define(14, "bfloat16", "float", "bfloat16", 2, "half_val")
qint16 = _define(15, "qint16", "quantized", "int16", 2, "int_val")
quint16 = _define(16, "quint16", "quantized", "uint16", 2, "int_val")
uint16 = _define(17, "uint16", "unsigned", "uint16", 2, "int_val")
complex128 = _define(18, "complex128", "complex", "complex128", 16, "dcomplex_val")
float16 = _define(19, "float16", "float", "float16", 2, "half_val")
resource = _define(20, "resource", "handle")
variant = _define(21, "variant", "handle")
uint32 = _define(22, "uint32", "unsigned", "uint32", 4, "uint32_val")
uint64 = _define(23, "uint64", "unsigned", "uint64", 8, "uint64_val")
for _number, _name in enumerate(("e5m2", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz"), start=24):
    _define(_number, f"float8_{_name}", "narrow", f"float8_{_name}", 1, "float8_val")
for _number, _name in enumerate(("int4", "uint4", "int2", "uint2", "float4_e2m1fn"), start=29):
    _define(_number, _name, "narrow")

INDEX_TYPES = (int32, int64)


def from_number(number: int) -> DType:
    """The type with this DataType number. A number from a newer release passes through as an opaque type."""
    if number not in _BY_NUMBER:
        _BY_NUMBER[number] = DType(number, f"dtype({number})" if number else "invalid", "unknown")
    return _BY_NUMBER[number]


def from_name(name: str) -> DType | None:
    return _BY_NAME.get(name)


def from_numpy(dtype: np.dtype[Any]) -> DType:
    return string if dtype.kind in "OSU" else _BY_NAME[dtype.name]
