"""The shapes and values that a user gives for a model's inputs."""

from __future__ import annotations

import keyword
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from tftrim.analysis.input_sizes import placeholder_shape
from tftrim.api.literals import tensor_from
from tftrim.core.dims import Dim, Expr, Shape, symbol
from tftrim.core.errors import InputError, nearest
from tftrim.core.tensors import Tensor
from tftrim.ir import Module, Value
from tftrim.ir.lookup import canonical_name, find_value

Shapes: TypeAlias = Mapping[str, str | Sequence[int | str | None]]
"""By input: `[1, "seq", None]`, or the same as text, `"1,seq,?"`."""

_UNKNOWN_SIZES = ("?", "-1", "None", "none", "null")
_MAX_SIZE = (1 << 63) - 1


class RefusedShapeError(InputError):
    """The placeholder `node` does not accept the shape that the user gave."""

    def __init__(self, message: str, node: str) -> None:
        super().__init__(message)
        self.node = node


def declared_shapes(module: Module, shapes: Shapes | None) -> dict[Value, Shape]:
    """Each input's given shape, completed by what its placeholder fixes. The same name twice is the same size."""
    symbols: dict[str, Expr] = {}
    declared = {}
    for name, sizes in (shapes or {}).items():
        given = Shape([_dim(size, name, symbols) for size in _split(sizes)])
        for value in find_inputs(module, name):
            declared[value] = _completed(given, placeholder_shape(module, value), name, value)
    return declared


def idle_shapes(module: Module, shapes: Shapes | None) -> Iterator[str]:
    """A note for each input where the user leaves open a size that the model fixes."""
    for name, sizes in (shapes or {}).items():
        given = [_dim(size, name, {}) for size in _split(sizes)]
        for own in (placeholder_shape(module, value) for value in find_inputs(module, name)):
            if any(isinstance(fixed, int) and not isinstance(dim, int) for dim, fixed in zip(given, own.dims or ())):
                yield f"--shape cannot free a size, and {name} is {own}; --batch any frees the first"


def fixed_values(module: Module, values: Mapping[str, Any] | None) -> dict[Value, Tensor]:
    fixed = {}
    for name, given in (values or {}).items():
        is_input = any(name in signature.inputs for signature in module.served.values())
        for value in find_inputs(module, name) if is_input else [find_value(module.graph.by_name(), name)]:
            shape = placeholder_shape(module, value)
            fixed[value] = tensor_from(given, value.dtype and value.dtype.base, shape, name)
            if Shape(fixed[value].shape).conflicts_with(shape):
                raise InputError(f"{name} has shape {shape}, but its value has shape {list(fixed[value].shape)}")
    return fixed


def find_inputs(module: Module, name: str) -> list[Value]:
    """The fed values with this signature key or tensor name; signatures may use one key for different tensors."""
    pairs = [pair for signature in module.served.values() for pair in signature.inputs.items()]
    tensors = [tensor for key, tensor in pairs if key == name]
    tensors = tensors or [tensor for _, tensor in pairs if canonical_name(tensor) == canonical_name(name)]
    if not tensors:
        keys = list(dict.fromkeys(key for key, _ in pairs))
        known = f"; the inputs are {', '.join(keys)}" if keys else "; the model has none"
        raise InputError(f"{name} is not an input{nearest(name, keys) or known}")
    nodes = module.graph.by_name()
    return list(dict.fromkeys(find_value(nodes, tensor) for tensor in tensors))


def _split(sizes: str | Sequence[int | str | None]) -> Sequence[int | str | None]:
    if not isinstance(sizes, str):
        return sizes
    text = sizes.strip().strip("[]()").strip().removesuffix(",")
    return [size.strip() for size in text.split(",")] if text else []


def _dim(size: int | str | None, name: str, symbols: dict[str, Expr]) -> Dim | None:
    if size is None or str(size) in _UNKNOWN_SIZES:
        return None
    text = str(size)
    if text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= _MAX_SIZE:
        return int(text)
    is_name = not isinstance(size, Integral) and text.isascii() and text.isidentifier()
    if not is_name or keyword.iskeyword(text) or text in ("min", "max"):
        raise InputError(f"{text!r} in the shape of {name} is not a size; use a number, a name such as batch, or ?")
    return symbols.setdefault(text, symbol(text))


def _completed(given: Shape, own: Shape, name: str, value: Value) -> Shape:
    if given.conflicts_with(own):
        raise RefusedShapeError(f"input {name} has shape {own}, which does not allow {given}", value.node.name)
    return given if own.dims is None else Shape([a if b is None else b for a, b in zip(given, own)])
