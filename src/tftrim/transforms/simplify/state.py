"""Remove the reads and updates of arrays, stacks and variables that change nothing."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.pattern import ANY, op, var

_PUSHES = ("StackPush", "StackPushV2")
_CARRIERS = ("Identity", "Enter", "RefEnter", "Switch", "RefSwitch")


@rule(op.TensorArraySizeV3(op.TensorArrayV3(var.size, dynamic_size=False), ANY), math=Math.EXACT, impure=True)
def fold_array_sizes(patch: Patch, node: Node, size: Value) -> Patch | None:
    """The size of a TensorArray that cannot grow -> the size it was made with."""
    # A size of 0 would trip static checks of later nodes.
    if size.dtype is not dtypes.int32 or size.shape.rank != 0 or size.ints == (0,) or not node.has_data_users:
        return None
    return patch.replace(node, size if size.tensor is None else patch.const(size.tensor)).waive(node)


@rule(*_PUSHES, math=Math.EXACT, impure=True)
def drop_unpopped_pushes(node: Node, patch: Patch) -> Patch | None:
    """A push onto a stack that nothing pops, as training leaves in a loop -> the pushed value."""
    if not node.operator.is_understood or node.inputs[1].dtype is not node.output.dtype:
        return None
    handle = node.inputs[0]
    while carrier := handle.produced_by(*_CARRIERS):
        handle = carrier.inputs[0]
    if not handle.produced_by("Stack", "StackV2") or not _is_only_pushed(handle):
        return None
    return patch.replace(node, node.inputs[1]).waive(node)


def _is_only_pushed(handle: Value) -> bool:
    """An old stack can also be reached by its name."""
    if handle.node.op == "Stack" and handle.node.attr("stack_name"):
        return False
    pending = [handle]
    while pending:
        for user, index in pending.pop().uses:
            if user.op in _CARRIERS:
                pending += user.outputs
            elif user.op not in _PUSHES or index != 0:
                return False
    return True


@rule(
    *("AssignAdd", "AssignSub", "ScatterAdd", "ScatterSub"),
    *("AssignAddVariableOp", "AssignSubVariableOp", "ResourceScatterAdd", "ResourceScatterSub"),
    math=Math.EXACT,
    impure=True,
)
def drop_updates_by_zero(node: Node, patch: Patch) -> Patch | None:
    """Remove the addition of zeros to a variable, or their subtraction, if its result is unused."""
    if not node.operator.is_understood or node.has_data_users:
        return None
    amount = node.inputs[-1]
    if amount.dtype is None or amount.uniform is None or amount.uniform != 0:
        return None
    return patch.waive(node) if amount.dtype.is_integer or patch.allows(Math.SAFE) else None
