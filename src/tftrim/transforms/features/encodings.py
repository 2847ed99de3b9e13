"""CategoryEncoding and HashedCrossing without their detours."""

from __future__ import annotations

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.results import with_input
from tftrim.views.features import unshaped, width_of, with_tail
from tftrim.views.one_hots import encoding_of
from tftrim.views.sparse import full_cross


@rule("Reshape", "DenseBincount", math=Math.EXACT)
def keep_crosses_dense(node: Node, patch: Patch) -> Patch | None:
    """SparseToDense of a cross of dense features, which has no gaps -> its values."""
    cast = node.inputs[0].produced_by("Cast")
    if not (found := full_cross((cast or node).inputs[0])):
        return None
    if node.op == "Reshape" and (not node.inputs[1].ints or 0 in node.inputs[1].ints):
        return None  # without rows, the dense form has no columns either
    values: Value = patch.like(cast, found[0]) if cast else found[0]
    if node.op == "DenseBincount":
        values = patch.op("Reshape", values, [-1, found[1]])
    return patch.replace(node, with_input(node, 0, values, patch))


@rule("DenseBincount", math=Math.EXACT, stage=Stage.LATE_RULE)
def use_one_hot(node: Node, patch: Patch) -> Patch | None:
    """A count of one id in each row, which cannot be negative -> OneHot."""
    found = encoding_of(node.output)
    if found is None or width_of(found.ids) != 1 or found.bounds.low < 0 or found.depth < 2:
        return None
    on, off = (patch.const(number, node.output.dtype) for number in (1, 0))
    return patch.replace(node, patch.op("OneHot", with_tail(patch, unshaped(found.ids)), found.depth, on, off))
