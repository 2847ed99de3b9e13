"""Split a graph at its loops, so that each loop can be settled before what follows it is looked at."""

from __future__ import annotations

from itertools import groupby

from tftrim.ir import Node
from tftrim.ir.node import ENTER_OPS, EXIT_OPS
from tftrim.ir.traversal import in_order

_Unit = Node | str
"""A node outside all loops, or the name of an outermost frame."""


def split_at_loops(order: list[Node]) -> list[list[Node]]:
    """The nodes of a topological order, in lists that hold either one outermost frame or none, still in order."""
    if not any(node.op in ENTER_OPS for node in order):
        return [order]
    units = _units(order)
    members: dict[_Unit, list[Node]] = {}
    for node, unit in units.items():
        members.setdefault(unit, []).append(node)
    ordered = in_order(
        members, lambda unit: [units[each] for node in members[unit] for each in node.predecessors if each in units]
    )
    runs = groupby(ordered, lambda unit: unit if isinstance(unit, str) else None)
    return [[node for unit in run for node in members[unit]] for _, run in runs]


def _units(order: list[Node]) -> dict[Node, _Unit]:
    units: dict[Node, _Unit] = {}
    depths: dict[Node, int] = {}
    for node in order:
        inside = next((each for each in node.predecessors if depths.get(each)), None)
        if inside is not None:
            units[node] = units[inside]
        else:
            units[node] = str(node.attr("frame_name")) if node.op in ENTER_OPS else node
        depths[node] = max((depths[inside] if inside else 0) + (node.op in ENTER_OPS) - (node.op in EXIT_OPS), 0)
    return units
