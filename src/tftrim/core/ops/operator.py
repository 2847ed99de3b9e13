"""An op with its attrs bound: port types, port ranges, and whatever is wrong with the attrs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tftrim.core.ops.attrs import Attrs, Placeholder, kind_of
from tftrim.core.ops.definition import MAX_ARG_LENGTH, Arg, AttrSpec, Definition
from tftrim.core.tensors import DType, Tensor

PortTypes = tuple[DType | None, ...]

_HINTS = ("_output_shapes", "_class")
"""Attrs that say nothing about what a node computes."""
CLUSTER_ATTRS = ("_xla_compile_id", "_tpu_replicate", "_replication_info", "_pivot_for_cluster")
"""They put a node into a cluster that is compiled whole, and whose borders are marked by nodes of their own."""


class Fault(NamedTuple):
    """`code` is one of unknown-op, unknown-attr, missing-attr and bad-attr."""

    code: str
    message: str


class Operator:
    """Shared by all nodes with the same op and attrs, so that each combination is worked out once.

    `input_types` and `output_types` are None when the number of ports is unknown. A Const's `value` is
    not among the attrs: its node holds it.
    """

    def __init__(self, op: str, attrs: Attrs, definition: Definition | None) -> None:
        self.op = op
        self.attrs = attrs
        self.definition = definition
        self.settings: dict[str, Any] = {**(definition.defaults if definition else {}), **attrs}
        self.faults = tuple(self._find_faults())
        self.input_types = _port_types(definition.inputs, self.settings) if definition else None
        self.output_types = _port_types(definition.outputs, self.settings) if definition else None
        self.is_understood = not self.faults and self.input_types is not None and self.output_types is not None
        self.is_clustered = any(name in attrs for name in CLUSTER_ATTRS)

    @cached_property
    def input_ranges(self) -> dict[str, range]:
        return _port_ranges(self.definition.inputs, self.settings) if self.definition else {}

    @cached_property
    def output_ranges(self) -> dict[str, range]:
        return _port_ranges(self.definition.outputs, self.settings) if self.definition else {}

    @cached_property
    def meaning(self) -> Hashable:
        """Equal for operators that compute the same, whether or not they spell out their defaults."""
        return self.op, Attrs(self.settings).without(*_HINTS)

    def _find_faults(self) -> Iterator[Fault]:
        if self.definition is None:
            yield Fault("unknown-op", f"op {self.op} is not registered")
            return
        specs = self.definition.attrs
        for name, value in self.attrs.items():
            if name in specs:
                if why := attr_fault(value, specs[name], is_length=self._is_length(name)):
                    yield Fault("bad-attr", f"attr {name} {why}")
            elif not name.startswith("_"):
                yield Fault("unknown-attr", f"op {self.op} has no attr {name}; a newer TensorFlow may have written it")
        held_by_node = "value" if self.op == "Const" else None
        if missing := [name for name in specs if name not in self.settings and name != held_by_node]:
            yield Fault("missing-attr", f"op {self.op} needs attr {', '.join(missing)}")

    def _is_length(self, name: str) -> bool:
        assert self.definition is not None
        return any(arg.number_attr == name for arg in (*self.definition.inputs, *self.definition.outputs))

    def __repr__(self) -> str:
        return f"{self.op}{self.attrs}"


def attr_fault(value: Any, spec: AttrSpec, *, is_length: bool = False) -> str | None:
    """Why the value does not suit the attr, as the rest of a sentence that starts with its name."""
    if isinstance(value, Placeholder):
        return None
    kind = kind_of(value)
    if kind != spec.kind and not (kind == "list()" and spec.kind.startswith("list(")):
        return f"must be of kind {spec.kind}, but holds {kind}"
    items = value if isinstance(value, tuple) else (value,)
    for item in items:
        if isinstance(item, DType) and (item.is_ref or item.number == 0):
            return f"cannot be {item}"
        if isinstance(item, Tensor) and item.fault:
            return f"cannot be decoded: {item.fault}"
        if spec.allowed and item not in spec.allowed:
            return f"is {item!r}, but must be one of {', '.join(map(repr, spec.allowed))}"
    if spec.minimum is not None and isinstance(value, tuple) and len(value) < spec.minimum:
        return f"has {len(value)} items, but needs at least {spec.minimum}"
    if spec.minimum is not None and kind == "int" and value < spec.minimum:
        return f"is {value}, but must be at least {spec.minimum}"
    if is_length and kind == "int" and not 0 <= value <= MAX_ARG_LENGTH:
        return f"is {value}, but counts tensors and must be between 0 and {MAX_ARG_LENGTH}"
    return None


def _port_types(args: tuple[Arg, ...], settings: Mapping[str, Any]) -> PortTypes | None:
    types: list[DType | None] = []
    for arg in args:
        if (expanded := arg.expand(settings)) is None:
            return None
        types += expanded
    return tuple(types)


def _port_ranges(args: tuple[Arg, ...], settings: Mapping[str, Any]) -> dict[str, range]:
    """Stops at the first arg of unknown length."""
    ranges, start = {}, 0
    for arg in args:
        if (expanded := arg.expand(settings)) is None:
            break
        ranges[arg.name] = range(start, start + len(expanded))
        start += len(expanded)
    return ranges
