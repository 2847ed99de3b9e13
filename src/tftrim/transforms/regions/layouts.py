"""Run the ops between Transposes in the layout of their neighbours, so that the Transposes cancel."""

from __future__ import annotations

from functools import partial

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import is_replaceable, may_move
from tftrim.rewrite.region import Layout, Region
from tftrim.transforms.simplify.transposes import permutation

MAX_BROADCAST_RANK = 5
"""Above it, whether the kernels can broadcast depends on the order of the axes."""


class _Examined(set[tuple[Node, Layout]]):
    """The nodes whose region was already weighed in this round."""


@rule("Transpose", math=Math.EXACT, stage=Stage.LATE_RULE)
def cancel_transposes(node: Node, patch: Patch) -> Patch | None:
    """Move elementwise ops, Pad, Concat and Split to the other side of a Transpose, where that leaves fewer."""
    order, seed, examined = permutation(node), node.inputs[0].node, patch.scope.memo(_Examined)
    if order is None or len(order) > MAX_BROADCAST_RANK or (seed, layout := Layout.transposing(order)) in examined:
        return None
    region = Region.grown([seed], lambda each: layout.operand_ports(each) if may_move(each, patch) else None)
    examined.update((member, layout) for member in region.ports)
    if _transposes_saved(region, order) <= 0:
        return None
    moved = region.copy(
        lambda value: _untransposed(value, order) or patch.op("Transpose", value, order),
        partial(layout.restated, patch),
    )
    for value in region.values:
        needless = _needless(region, value, order)
        for transpose in needless:
            patch.replace(transpose, moved[value])
        if len(needless) < len(region.readers(value)):
            patch.replace(value, patch.op("Transpose", moved[value], list(layout.places)))
    return patch


def _needless(region: Region, value: Value, order: list[int]) -> list[Node]:
    """The Transposes that give the value the new layout."""
    return [u for u in region.readers(value) if u.op == "Transpose" and is_replaceable(u) and permutation(u) == order]


def _untransposed(value: Value, order: list[int]) -> Value | None:
    """The value that `value` is a Transpose of, if that has the new layout."""
    transpose = value.produced_by("Transpose")
    is_inverse = transpose is not None and permutation(transpose) == list(Layout.transposing(order).places)
    return value.node.inputs[0] if is_inverse else None


def _transposes_saved(region: Region, order: list[int]) -> int:
    saved = 0
    for value in region.inputs:
        if value.produced_by("Transpose") and value.node.inputs[0].node in region:
            return 0  # the region is needed in both layouts
        saved += (is_replaceable(value.node) and not region.readers(value)) if _untransposed(value, order) else -1
    for value in region.values:
        needless = len(_needless(region, value, order))
        saved += needless - (needless < len(region.readers(value)))
    return saved
