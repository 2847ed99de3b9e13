"""The floating-point operations of one node."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tftrim.core.dims import Dim, Shape, ShapeError
from tftrim.ir import Fact, Node
from tftrim.semantics import SEMANTICS, OpView


def flops_of(node: Node, facts: Sequence[Fact], shapes: Sequence[Shape]) -> Dim | None:
    """`facts` are those of the inputs, and `shapes` those of the first output and the inputs."""
    semantics = SEMANTICS.get(node.op)
    if semantics and semantics.flops and all(shape.rank is not None for shape in shapes):
        with suppress(ShapeError, ZeroDivisionError):
            return semantics.flops(OpView(node, facts), *shapes)
    return None
