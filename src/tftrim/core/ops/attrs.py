"""Attrs as plain Python values, to and from AttrValue without loss.

| kind | value | kind | value |
|---|---|---|---|
| string | `str` (other bytes as surrogates) | shape | `Shape` |
| int, float, bool | the same | tensor | `Tensor` |
| type | `DType` | func | `FunctionRef` |
| list(...) | `tuple` | anything else | `Placeholder` or `RawAttr` |
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.tensors import DType, Tensor, decode_tensor, dtypes, encode_tensor


class Attrs(Mapping[str, Any]):
    """An immutable attr map. Nodes with equal attrs share one."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)
        self._key = tuple([(name, _exact(self._values[name])) for name in sorted(self._values)])
        self._hash = hash(self._key)

    @classmethod
    def decode(cls, attr_map: Mapping[str, proto.AttrValue]) -> Attrs:
        return cls({name: decode_attr(attr_map[name]) for name in sorted(attr_map)})

    def encode(self, attr_map: Mapping[str, proto.AttrValue]) -> None:
        for name, value in self._values.items():
            encode_attr(value, attr_map[name])

    @cached_property
    def encoded(self) -> bytes:
        """A serialized NodeDef that holds only these attrs."""
        node = proto.NodeDef()
        self.encode(node.attr)
        return node.SerializeToString()

    def updated(self, **changes: Any) -> Attrs:
        return Attrs(self._values | changes)

    def without(self, *names: str) -> Attrs:
        return Attrs({name: value for name, value in self._values.items() if name not in names})

    def bound(self, bindings: Mapping[str, Any]) -> Attrs:
        """With placeholders replaced by the attrs of a call."""
        return Attrs({name: _bind(value, bindings) for name, value in self._values.items()})

    @cached_property
    def functions(self) -> tuple[FunctionRef, ...]:
        """The function references among the values, in the order of the attrs' names."""
        values = [self._values[name] for name, _ in self._key]
        items = [item for value in values for item in (value if isinstance(value, tuple) else (value,))]
        return tuple(item for item in items if isinstance(item, FunctionRef))

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attrs) and self._key == other._key

    def __repr__(self) -> str:
        return repr(self._values)


class _Record:
    """A value object that, unlike a NamedTuple, cannot be mistaken for a list attr."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class FunctionRef(_Record):
    def __init__(self, name: str, attrs: Attrs | None = None) -> None:
        self.name = name
        self.attrs = attrs or NO_ATTRS


class Placeholder(_Record):
    """In a function body, the value of the function's own attr of this name."""

    def __init__(self, name: str) -> None:
        self.name = name


class RawAttr(_Record):
    """A serialized AttrValue that is empty, malformed or of a kind that tftrim does not know."""

    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded


def _exact(value: Any) -> Hashable:
    """Python holds 1, 1.0 and True equal, and 0.0 and -0.0; attrs do not."""
    if isinstance(value, tuple):
        return tuple(map(_exact, value))
    if isinstance(value, float | bool):
        return type(value).__name__, repr(value)
    hashable: Hashable = value
    return hashable


def _bind(value: Any, bindings: Mapping[str, Any]) -> Any:
    if isinstance(value, Placeholder):
        return bindings.get(value.name, value)
    if isinstance(value, FunctionRef):
        return FunctionRef(value.name, value.attrs.bound(bindings))
    if isinstance(value, tuple):
        return tuple(_bind(item, bindings) for item in value)
    return value


NO_ATTRS = Attrs({})


def decode_shape(message: proto.TensorShapeProto) -> Shape:
    """Raises ValueError for a shape that TensorFlow refuses."""
    sizes = [dim.size for dim in message.dim]
    if min(sizes, default=0) < -1 or (message.unknown_rank and sizes):
        raise ValueError(f"invalid shape {sizes}")
    return Shape.UNKNOWN if message.unknown_rank else Shape([None if size < 0 else size for size in sizes])


def encode_shape(shape: Shape, message: proto.TensorShapeProto) -> None:
    """Symbolic sizes are written as unknown."""
    message.SetInParent()
    message.unknown_rank = shape.dims is None
    for size in shape.dims or ():
        message.dim.add(size=size if isinstance(size, int) else -1)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda text: text.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": dtypes.from_number,
    "shape": decode_shape,
    "tensor": decode_tensor,
    "func": lambda function: FunctionRef(function.name, Attrs.decode(function.attr)),
    "placeholder": Placeholder,
}


def decode_attr(message: proto.AttrValue) -> Any:
    field = message.WhichOneof("value")
    try:
        if field == "list":
            lists = message.list.ListFields()
            if len(lists) <= 1:
                return tuple([_DECODERS[kind.name](item) for kind, items in lists for item in items])
        elif field is not None:
            return _DECODERS[field](getattr(message, field))
    except ValueError:
        pass
    return RawAttr(message.SerializeToString(deterministic=True))


_KINDS: dict[type, str] = {str: "string", int: "int", float: "float", bool: "bool", DType: "type", Shape: "shape"}
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


def kind_of(value: Any) -> str:
    """The value's kind as an OpDef spells it. An empty list, which fits every list kind, is `list()`."""
    if isinstance(value, tuple):
        return f"list({kind_of(value[0]) if value else ''})"
    if isinstance(value, Tensor):
        return "tensor"
    return "func" if isinstance(value, FunctionRef) else _KINDS.get(type(value), "no valid value")


def encode_attr(value: Any, message: proto.AttrValue) -> None:
    if isinstance(value, RawAttr):
        message.ParseFromString(value.encoded)
    elif isinstance(value, Placeholder):
        message.placeholder = value.name
    elif isinstance(value, tuple):
        message.list.SetInParent()
        for item in value:
            items = getattr(message.list, _field_of(item))
            if isinstance(item, Shape | Tensor | FunctionRef):
                _fill(item, items.add())
            else:
                items.append(_scalar(item))
    elif isinstance(value, Shape | Tensor | FunctionRef):
        _fill(value, getattr(message, _field_of(value)))
    else:
        setattr(message, _field_of(value), _scalar(value))


def _field_of(value: Any) -> str:
    kind = kind_of(value)
    return _FIELDS.get(kind, kind)


def _scalar(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    return value.number if isinstance(value, DType) else value


def _fill(value: Shape | Tensor | FunctionRef, message: Any) -> None:
    if isinstance(value, Shape):
        encode_shape(value, message)
    elif isinstance(value, Tensor):
        encode_tensor(value, message)
    else:
        message.name = value.name
        value.attrs.encode(message.attr)
