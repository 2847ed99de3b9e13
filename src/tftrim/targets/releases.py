"""The TensorFlow releases that a model can be made for, and what each of them can run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tftrim.core.errors import InputError
from tftrim.core.ops.attrs import Attrs
from tftrim.core.ops.definition import Definition
from tftrim.core.ops.operator import Operator, attr_fault
from tftrim.core.ops.registry import builtin_ops
from tftrim.core.tensors import DType

_IDLE_ATTRS = frozenset(
    {"debug_name", "allowed_devices", "validate_shape", "grad_a", "grad_b", "grad_x", "grad_y", "sparse_gradient"}
)
"""Labels, checks, and hints for placement and gradients. No answer depends on them."""


class Release(NamedTuple):
    """Custom ops and functions are no part of any release, so nothing is held against them."""

    name: str
    graph_version: int
    last_dtype: int
    """The highest DataType number that it knows."""

    def __str__(self) -> str:
        return f"TensorFlow {self.name}"

    def definition(self, op: str) -> Definition | None:
        return _definition("current" if self is CURRENT else self.name, op)

    def fitted(self, operator: Operator) -> Operator:
        """Without the attrs that this release lacks and that change nothing, and with those that it needs spelt out."""
        definition = self.definition(operator.op)
        if definition is None or operator.definition is None:
            return operator
        needed = {
            name: value
            for name, value in operator.settings.items()
            if (name in operator.attrs and (name in definition.attrs or not _is_idle(operator, name)))
            or (name in definition.attrs and name not in definition.defaults)
        }
        attrs = Attrs(needed)
        return operator if attrs == operator.attrs else Operator(operator.op, attrs, operator.definition)

    def objections(self, operator: Operator) -> Iterator[str]:
        """Why this release refuses the operator as it is written. Each is a sentence without its subject."""
        if operator.op not in builtin_ops() or operator.definition is None:
            return
        definition = self.definition(operator.op)
        if definition is None:
            yield f"has no op {operator.op}"
            return
        if _arg_names(definition) != _arg_names(operator.definition):
            yield f"has an op {operator.op} with other inputs or outputs"
        if unknown := [name for name in operator.attrs if name not in definition.attrs and not name.startswith("_")]:
            yield f"has no attr {', '.join(unknown)} in op {operator.op}"
        for name, spec in definition.attrs.items():
            if name in operator.attrs:
                value = operator.attrs[name]
                if attr_fault(value, spec) or self._has_newer_dtype(value):
                    yield f"does not allow {name}={value!r} in op {operator.op}"
            elif name not in definition.defaults and operator.op != "Const":
                yield f"needs attr {name} in op {operator.op}"

    def accepts(self, operator: Operator) -> bool:
        return not any(self.objections(operator))

    def can_run(self, operator: Operator) -> bool:
        """Whether it accepts the operator once that is fitted."""
        return self.accepts(self.fitted(operator))

    def _has_newer_dtype(self, value: object) -> bool:
        items = value if isinstance(value, tuple) else (value,)
        return any(isinstance(item, DType) and item.base.number > self.last_dtype for item in items)


RELEASES = (
    Release("1.15", graph_version=134, last_dtype=23),
    Release("2.4", graph_version=561, last_dtype=23),
    Release("2.8", graph_version=987, last_dtype=23),
    Release("2.12", graph_version=1395, last_dtype=25),
    Release("2.15", graph_version=1645, last_dtype=30),
    Release("2.22", graph_version=2474, last_dtype=33),
)
"""The oldest first."""

CURRENT = RELEASES[-1]


def find_release(version: str, notes: list[str]) -> Release:
    """The newest listed release that is no newer than `version`. A choice that is not that very one is noted."""
    wanted = _numbers(version)
    older = [release for release in RELEASES if wanted and _numbers(release.name) <= wanted]
    if not older:
        names = ", ".join(release.name for release in RELEASES)
        cause = "it is older than any that tftrim knows" if wanted else "that is not a version, spelt as text"
        raise InputError(f"cannot target TensorFlow {version!r}, since {cause}; the listed releases are {names}")
    if _numbers(older[-1].name) != wanted:
        notes.append(f"target {version} is taken as {older[-1].name}, the nearest older release that tftrim knows")
    return older[-1]


def _numbers(version: str) -> tuple[int, ...]:
    """A float is refused, since it cannot tell 2.1 from 2.10."""
    match = isinstance(version, str) and re.fullmatch(r"v?(\d{1,4})\.(\d{1,4})(?:\.\d[\w.-]*)?", version.strip())
    return (int(match[1]), int(match[2])) if match else ()


@cache
def _definition(data: str, op: str) -> Definition | None:
    ops = builtin_ops() if data == "current" else builtin_ops(data)
    return Definition(ops[op]) if op in ops else None


def _arg_names(definition: Definition) -> list[str]:
    return [arg.name for arg in (*definition.inputs, *definition.outputs)]


def _is_idle(operator: Operator, name: str) -> bool:
    assert operator.definition is not None
    if name not in operator.definition.defaults:
        return False
    if name == "exponential_avg_factor" and operator.settings.get("is_training") is False:
        return True
    return name in _IDLE_ATTRS or operator.attrs[name] == operator.definition.defaults[name]
