"""Connected ops that a rule restates together: in another layout, on fewer elements, or on scaled ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tftrim.ir import Node, Value
from tftrim.ir.traversal import in_order
from tftrim.rewrite.operands import is_replaceable, small_const
from tftrim.rewrite.patch import Patch
from tftrim.semantics import axes_of

Restate = Callable[[Node, list[Value]], Node]
"""Stages the counterpart of a node, given its inputs with the operands already exchanged."""


class Region:
    """`ports` holds, for each op, the inputs that change with the region: its operands."""

    def __init__(self, ports: Mapping[Node, Sequence[int]]) -> None:
        self.ports = ports

    @classmethod
    def grown(
        cls, seeds: Iterable[Node], ports_of: Callable[[Node], Sequence[int] | None], *, by_siblings: bool = False
    ) -> Region:
        """All ops with operands that the seeds lead to, and on request those that merely share an operand."""
        ports: dict[Node, Sequence[int]] = {}
        pending, seen = list(seeds), set[Node | Value]()
        while pending:
            node = pending.pop()
            if node not in seen and node.outputs and is_replaceable(node) and (found := ports_of(node)):
                ports[node] = found
                operands = [node.inputs[port] for port in found]
                fresh = [value for value in (*node.outputs, *(operands if by_siblings else ())) if value not in seen]
                seen.update(fresh)
                pending += [*(value.node for value in operands), *(user for value in fresh for user, _ in value.uses)]
            seen.add(node)
        return cls(ports)

    def __contains__(self, node: Node) -> bool:
        return node in self.ports

    def operands(self, node: Node) -> list[Value]:
        return [node.inputs[port] for port in self.ports.get(node, ())]

    @cached_property
    def inputs(self) -> list[Value]:
        """The operands that come from outside."""
        return list({value: None for node in self.ports for value in self.operands(node) if value.node not in self})

    @cached_property
    def values(self) -> list[Value]:
        """What the ops give, in order."""
        order = in_order(self.ports, lambda node: [value.node for value in self.operands(node)])
        return [value for node in order for value in node.outputs]

    def readers(self, value: Value) -> list[Node]:
        """The nodes that go on needing the value as it is."""
        return list({user: None for user, port in value.uses if port not in self.ports.get(user, ())})

    def copy(self, entered: Callable[[Value], Value], restate: Restate) -> dict[Value, Value]:
        """Stage the counterpart of each input and value. What replaces what is left to the rule."""
        new = {value: entered(value) for value in self.inputs}
        for node in dict.fromkeys(value.node for value in self.values):
            inputs = [new[value] if port in self.ports[node] else value for port, value in enumerate(node.inputs)]
            new.update(zip(node.outputs, restate(node, inputs).outputs))
        return new


class Layout(NamedTuple):
    """The new place of each axis. Axes that share a place are merged."""

    places: tuple[int, ...]

    @classmethod
    def transposing(cls, order: Sequence[int]) -> Layout:
        return cls(tuple(map(order.index, range(len(order)))))

    @classmethod
    def merging(cls, count: int, rank: int) -> Layout:
        """The first `count` axes become one."""
        return cls(tuple(max(axis - count + 1, 0) for axis in range(rank)))

    @property
    def _changed(self) -> int:
        """How many leading axes come before those that stay as they are, counted from the last."""
        shift = len(self.places) - len(set(self.places))
        moved = [axis for axis, place in enumerate(self.places) if place != axis - shift or self._is_shared(place)]
        return max(moved, default=-1) + 1

    def _is_shared(self, place: int) -> bool:
        return self.places.count(place) > 1

    def operand_ports(self, node: Node) -> list[int] | None:
        """The inputs that need the layout for the op to give it, if it can. `restated` sees to small constants."""
        rank = len(self.places)
        axes = axes_of(node) if node.output.shape.rank == rank else None
        if axes is None or axes.loose < self._changed or any(self._is_shared(self.places[each]) for each in axes.mixed):
            return None
        ports = [port for port, run in enumerate(axes.inputs) if run and len(run) > rank - self._changed]
        ports = [port for port in ports if not self._is_carried(node.inputs[port])]
        return ports if all(node.inputs[port].shape.rank == rank for port in ports) else None

    def _is_carried(self, value: Value) -> bool:
        """Whether it is a small constant that does not vary along merged axes."""
        sizes = zip(self.places[::-1], [*value.shape][::-1])
        return small_const(value) is not None and all(size == 1 for place, size in sizes if self._is_shared(place))

    def restated(self, patch: Patch, node: Node, inputs: Sequence[Value]) -> Node:
        """The op on operands in this layout, with its constants and arguments to match."""
        axes, inputs = axes_of(node), list(inputs)
        assert axes is not None
        order = np.argsort(self.places, kind="stable")
        for port, (old, run) in enumerate(zip(node.inputs, axes.inputs)):
            if port == axes.naming:
                inputs[port] = patch.const(np.take(self.places, np.asarray(old.const)), old.dtype)
            elif port == axes.listing:
                rows = [self.places.index(place) for place in sorted(set(self.places))]
                inputs[port] = patch.const(np.asarray(old.const)[rows], old.dtype)
            elif run and len(run) > len(order) - self._changed and self._is_carried(old):
                array = np.array(old.const, ndmin=len(order)).transpose(order)
                merged = len(order) - len(set(self.places))
                inputs[port] = patch.const(array.reshape(array.shape[merged:]).copy(), old.dtype)
        return patch.like(node, *inputs).node
