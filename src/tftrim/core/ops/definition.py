"""An OpDef decoded once into the form that the rest of tftrim reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tftrim.core import proto
from tftrim.core.ops.attrs import decode_attr
from tftrim.core.tensors import DType, dtypes

MAX_ARG_LENGTH = 1 << 20
"""No graph that fits in a GraphDef connects a longer list, and a forged count must not exhaust memory."""


class Arg(NamedTuple):
    """An input or output of an op: one tensor, or a list whose length an attr gives."""

    name: str
    dtype: DType | None
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_ref: bool

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def expand(self, settings: Mapping[str, Any]) -> tuple[DType | None, ...] | None:
        """The dtype of each port, None where the attrs do not tell; None if they do not even tell the length."""
        if self.type_list_attr:
            listed = settings.get(self.type_list_attr)
            return tuple(map(self._port_type, listed)) if isinstance(listed, tuple) else None
        count = settings.get(self.number_attr) if self.number_attr else 1
        if type(count) is not int or not 0 <= count <= MAX_ARG_LENGTH:
            return None
        return (self._port_type(settings.get(self.type_attr) if self.type_attr else self.dtype),) * count

    def _port_type(self, dtype: Any) -> DType | None:
        if not isinstance(dtype, DType):
            return None
        return dtype.ref if self.is_ref else dtype


class AttrSpec(NamedTuple):
    kind: str
    minimum: int | None
    allowed: tuple[Any, ...]


class Definition:
    """The signature of an op or of a function."""

    def __init__(self, message: proto.OpDef, *, is_function: bool = False) -> None:
        self.message = message
        self.name = message.name
        self.is_function = is_function
        self.is_stateful = message.is_stateful
        self.inputs = tuple(map(_decode_arg, message.input_arg))
        self.outputs = tuple(map(_decode_arg, message.output_arg))
        self.attrs = {attr.name: _decode_spec(attr) for attr in message.attr}
        self.defaults = {
            attr.name: decode_attr(attr.default_value) for attr in message.attr if attr.HasField("default_value")
        }


def _decode_arg(arg: proto.OpDef.ArgDef) -> Arg:
    dtype = dtypes.from_number(arg.type) if arg.type else None
    return Arg(arg.name, dtype, arg.type_attr, arg.number_attr, arg.type_list_attr, arg.is_ref)


def _decode_spec(attr: proto.OpDef.AttrDef) -> AttrSpec:
    allowed = decode_attr(attr.allowed_values) if attr.HasField("allowed_values") else ()
    return AttrSpec(
        attr.type, attr.minimum if attr.has_minimum else None, allowed if isinstance(allowed, tuple) else ()
    )
