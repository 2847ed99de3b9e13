"""The checks that every patch must pass, so that no rule has to repeat them."""

from tftrim.ir import Effect, Node, Value
from tftrim.ir.node import ENTER_OPS, PARAMETER
from tftrim.rewrite.patch import Patch


def used_nodes(patch: Patch) -> list[Node]:
    """The staged nodes that a replacement needs, each after its inputs."""
    if not patch.staged:
        return []
    needed = {new.node for _, new in patch.replacements}
    for node in reversed(patch.staged):
        if node in needed:
            needed.update(value.node for value in node.inputs)
    return [node for node in patch.staged if node in needed]


def is_admissible(patch: Patch, staged: list[Node]) -> bool:
    """Raises AssertionError for what can only be a mistake in the rule."""
    can_run = patch.scope.job.can_run
    inside = set(staged)
    borrowed = [value for node in staged for value in node.inputs if value.node not in inside]
    borrowed += [new for _, new in patch.replacements if new.node not in inside]
    if not patch.is_sound or not all(_can_borrow(value, patch.root) for value in borrowed):
        return False
    for node in staged:
        # A kernel may lack a type that the op it replaces has.
        if not node.operator.is_understood or node.effect is not Effect.NONE or not can_run(node.operator):
            return False
        given = tuple([value.dtype for value in node.inputs])
        assert given == node.operator.input_types, f"{node.op} was given {given}"
    if any(node.is_pinned for node in patch.waived):
        return False
    return all(_can_replace(old, new, patch, borrowed) for old, new in patch.replacements)


def _can_borrow(value: Value, root: Node) -> bool:
    """A reference is read when its consumer runs, so a new consumer would move the read."""
    if value.node.op in ENTER_OPS and not value.node.attr("is_constant"):  # it is there in a loop's first turn only
        return False
    return value.dtype is not None and not value.dtype.is_ref and value.node.frame == root.frame


def _can_replace(old: Value, new: Value, patch: Patch, borrowed: list[Value]) -> bool:
    if old.is_opaque or old.dtype is None or old.dtype.is_ref or (old.node.is_pinned and old.node.op != PARAMETER):
        return False
    assert new.dtype is old.dtype, f"{new.dtype} cannot replace {old.dtype}"
    if old.shape != new.shape and old.shape.conflicts_with(new.shape):
        return False
    # The new value must not wait for more than the old one did, nor come after it.
    if new.guards & ~old.guards or new.node.order > old.node.order or old.node.frame != patch.root.frame:
        return False
    shared = patch.scope.shared_buffers
    if shared and not (new.node.op == "Snapshot" and new.node in patch.staged):
        return shared.isdisjoint([old, *old.node.inputs, *borrowed])
    return True
