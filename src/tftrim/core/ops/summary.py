"""Attr values in one line, spelled as in TensorFlow's own error messages."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.text_encoding import CEscape

from tftrim.core import proto
from tftrim.core.ops.attrs import FunctionRef, Placeholder, RawAttr, decode_attr
from tftrim.core.tensors import DType, Tensor, dtypes

_MAX_STRING_LENGTH = 80
_MAX_LIST_LENGTH = 30
_MAX_TENSOR_ELEMENTS = 3


def describe_attrs(attrs: Mapping[str, proto.AttrValue]) -> list[str]:
    return [f"{name}={_describe(decode_attr(attrs[name]))}" for name in sorted(attrs)]


def _describe(value: Any) -> str:
    match value:
        case str():
            text = CEscape(value.encode(errors="surrogateescape"), as_utf8=False)
            return f'"{text}"' if len(text) < _MAX_STRING_LENGTH else f'"{text[:10]}...{text[-10:]}"'
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case float():
            return f"{value:g}"
        case tuple():
            items = list(map(_describe, value))
            return f"[{', '.join(items if len(items) < _MAX_LIST_LENGTH else [*items[:5], '...', *items[-5:]])}]"
        case DType():
            return _enum_name(value)
        case Tensor():
            return _describe_tensor(value)
        case FunctionRef():
            return f"{value.name}[{', '.join(f'{n}={_describe(value.attrs[n])}' for n in sorted(value.attrs))}]"
        case Placeholder():
            return f"${value.name}"
        case RawAttr():
            return "<invalid>"
    return describe_dims(value.dims)


def describe_dims(dims: Any) -> str:
    return "<unknown>" if dims is None else f"[{','.join('?' if size is None else str(size) for size in dims)}]"


def _enum_name(dtype: DType) -> str:
    enum = proto.AttrValue.DESCRIPTOR.fields_by_name["type"].enum_type
    assert enum is not None
    return str(enum.values_by_number[dtype.number].name if dtype.is_known else dtype.number)


def _describe_tensor(tensor: Tensor) -> str:
    kind = _enum_name(tensor.dtype).removeprefix("DT_").lower()
    values = "?"
    if tensor.is_readable:
        elements = tensor.array().flat[:_MAX_TENSOR_ELEMENTS].tolist()
        if tensor.dtype is dtypes.string:
            elements = [element.decode(errors="surrogateescape") for element in elements]
        values = " ".join(str(e) if isinstance(e, complex) else _describe(e) for e in elements)
        values += "..." * (tensor.size > _MAX_TENSOR_ELEMENTS)
    return f"Tensor<type: {kind} shape: {describe_dims(tensor.shape)} values: {values}>"
