"""Work out the attrs of a new node from its inputs, as TensorFlow's op wrappers do."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tftrim.core.ops.attrs import NO_ATTRS, Attrs
from tftrim.core.ops.definition import Arg, Definition
from tftrim.core.tensors import DType

_COERCIONS: dict[str, Callable[[Any], Any]] = {"int": int, "bool": bool, "float": lambda x: float(np.float32(x))}


def bind_attrs(definition: Definition, input_types: Sequence[DType | None], given: Mapping[str, Any]) -> Attrs:
    """`given`, with the types and list lengths that the inputs imply.

    Other defaults are left out: an older runtime refuses an attr that it does not know.
    """
    attrs = {
        name: _coerce(value, definition.attrs[name].kind) if name in definition.attrs else value
        for name, value in given.items()
    }
    for arg, ports in zip(definition.inputs, split_inputs(definition, len(input_types), attrs)):
        types = [dtype.base for dtype in input_types[ports.start : ports.stop] if dtype is not None]
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = tuple(types)
        if arg.number_attr:
            attrs[arg.number_attr] = len(ports)
        if arg.type_attr and types:
            attrs[arg.type_attr] = types[0]
    return Attrs(attrs)


def split_inputs(definition: Definition, count: int, attrs: Mapping[str, Any] = NO_ATTRS) -> list[range]:
    """The ports of each input arg. All list args have the same length, unless `attrs` give lengths that add up."""
    lists = sum(arg.is_list for arg in definition.inputs)
    list_length = (count - len(definition.inputs) + lists) // lists if lists else 0
    lengths = [list_length if arg.is_list else 1 for arg in definition.inputs]
    if lists > 1 and sum(stated := [len(arg.expand(attrs) or ()) for arg in definition.inputs]) == count:
        lengths = stated
    ranges, start = [], 0
    for length in lengths:
        ranges.append(range(start, start + length))
        start = ranges[-1].stop
    return ranges


def args_by_port(definition: Definition, count: int) -> list[Arg]:
    return [arg for arg, ports in zip(definition.inputs, split_inputs(definition, count)) for _ in ports]


def _coerce(value: Any, kind: str) -> Any:
    if kind.startswith("list("):
        return tuple(_coerce(item, kind[5:-1]) for item in value)
    return _COERCIONS[kind](value) if kind in _COERCIONS else value
