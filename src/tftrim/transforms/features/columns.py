"""Gather copies one slice at a time, which is slow where a slice is one number."""

from __future__ import annotations

from tftrim.ir import Node
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import COMMON_FLOATS
from tftrim.targets.cpu import may_run_on_cpu
from tftrim.transforms.simplify.joins import gather_axis

_MIN_COLUMNS = 128
_MIN_SHARE = 0.25
"""The columns that are not taken are transposed too."""


@rule("GatherV2", math=Math.EXACT, stage=Stage.LOWER, when=may_run_on_cpu, choice=True)
def gather_columns_as_rows(node: Node, patch: Patch) -> Patch | None:
    """A Gather of many columns, as of the pairs in a feature interaction -> one of rows, between two Transposes."""
    x, chosen = node.inputs[0], node.inputs[1].tensor
    if chosen is None or len(chosen.shape) != 1 or x.shape.rank != 2 or gather_axis(node) != 1:
        return None
    rows, width = x.shape
    if rows == 1 or not isinstance(width, int) or chosen.size < max(_MIN_COLUMNS, _MIN_SHARE * width):
        return None
    if x.dtype not in COMMON_FLOATS:
        return None
    taken = patch.op("GatherV2", patch.op("Transpose", x, [1, 0]), node.inputs[1], 0)
    return patch.replace(node, patch.op("Transpose", taken, [1, 0]))
