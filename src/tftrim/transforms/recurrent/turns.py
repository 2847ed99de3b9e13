"""Cheaper turns for the recurrent loops that remain. A turn's time goes to starting its ops, not to arithmetic."""

from __future__ import annotations

from tftrim.ir import Effect, Node
from tftrim.ir.node import WHILE_OPS
from tftrim.rewrite import Math, Patch, Scope, Stage, graph_pass, rule
from tftrim.targets import Runtime, Target
from tftrim.transforms.recurrent.scan import find_scans

_LOWERS = "_lower_using_switch_merge"


def may_suit_cpu(target: Target) -> bool:
    """Without a target, such a step only says that `--target cpu` would help."""
    return target.is_tensorflow_cpu or target.runtime is Runtime.ANY


def _is_for_tensorflow(target: Target) -> bool:
    return target.importer is None


@rule("SelectV2", math=Math.EXACT, stage=Stage.LOWER, when=_is_for_tensorflow)
def select_whole_rows(node: Node, patch: Patch) -> Patch | None:
    """In a body, several SelectV2 by one mask of whole rows or of their own shape -> Select, which is faster."""
    mask = node.inputs[0]
    selects = [user for user in mask.consumers if _needs_no_broadcast(user) and user.inputs[0] is mask]
    if not patch.scope.graph.is_body or node not in selects or len(selects) < 2:
        return None
    if not all(mask.shape.same_as(select.inputs[1].shape) for select in selects):
        mask = patch.op("Squeeze", mask, squeeze_dims=[1])
    for select in selects:
        patch.replace(select, patch.op("Select", mask, *select.inputs[1:]))
    return patch


def _needs_no_broadcast(node: Node) -> bool:
    if node.op != "SelectV2" or node.controls or node.is_pinned:
        return False
    mask, x, y = (value.shape for value in node.inputs)
    is_column = mask.rank == x.rank == 2 and mask[1] == 1 and mask[:1].same_as(x[:1])
    return (is_column or mask.same_as(x)) and x.same_as(y)


@graph_pass(Stage.LOWER, ops=tuple(WHILE_OPS), when=may_suit_cpu, choice=True)
def keep_loops_whole(scope: Scope) -> None:
    """With --target cpu, a recurrent While runs as one op, not as a Merge and a Switch for each variable."""
    for node in (scan.loop.head for scan in find_scans(scope)):
        if not node.attr(_LOWERS) or node.effect is not Effect.NONE:
            continue
        if not scope.job.target.is_tensorflow_cpu:
            scope.job.suggest_cpu("make each turn of a recurrent layer cheaper")
        elif scope.record(node, node):
            scope.graph.set_attrs(node, node.attrs.updated(**{_LOWERS: False}))
