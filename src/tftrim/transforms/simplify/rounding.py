"""Where a result may be rounded differently without that showing."""

from itertools import islice

from tftrim.ir import Node, Value
from tftrim.rewrite.operands import is_discrete
from tftrim.views.affine import AFFINE_OPS, REARRANGING_OPS

_STEP_OPS = frozenset({"Floor", "Ceil", "Round", "Rint", "FloorDiv", "FloorMod", "Equal", "NotEqual"})
"""These turn a change in the last bit into a whole step, and whole numbers lie right on the edge of one."""
_PASSING_OPS = frozenset(
    {*AFFINE_OPS, *REARRANGING_OPS, "Identity", "Cast", "Maximum", "Minimum", "ClipByValue", "Relu", "Relu6"}
)
_MAX_VISITED = 16


def _feeds_a_step(value: Value) -> bool:
    """Whether it is made a whole number or tested for equality, with only scales, shifts and bounds on the way."""
    users = value.consumers
    for user in islice(users, _MAX_VISITED):
        if _is_step(user):
            return True
        if user.op in _PASSING_OPS and user.outputs and not _joins_two_values(user):
            users += user.output.consumers
    return False


def _is_step(node: Node) -> bool:
    return node.op in _STEP_OPS or (node.op == "Cast" and any(map(is_discrete, node.outputs)))


def _joins_two_values(node: Node) -> bool:
    return node.op not in REARRANGING_OPS and sum(value.tensor is None for value in node.inputs) > 1
