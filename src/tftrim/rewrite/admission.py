"""The checks that every patch must pass, so that no rule has to repeat them."""

from __future__ import annotations

from enum import Enum

from tftrim.ir import Effect, Node, Value
from tftrim.ir.lookup import split_name
from tftrim.ir.node import ENTER_OPS, PARAMETER
from tftrim.ir.traversal import forward_successors
from tftrim.rewrite.patch import Patch
from tftrim.rewrite.step import Step
from tftrim.targets import opencv

_MAX_SEARCHED_NODES = 10_000
"""A search that gets this far proves nothing, so its patch is refused."""


class Refusal(Enum):
    """Why a patch was dropped, as `--timings` words it."""

    FAILS = "a new node would fail"
    UNKNOWN_OP = "a new node is not understood"
    EFFECT = "a new node has an effect"
    NO_KERNEL = "the target lacks a kernel"
    OPENCV = "OpenCV would misread it"
    CLUSTER = "in a compiled cluster"
    PINNED = "fed or pinned"
    REFERENCE = "moves the read of a reference"
    FRAME = "crosses a loop's frame"
    SHAPE = "changes a shape"
    TIE = "rounding would reach a tie"
    IN_PLACE = "near an update in place"
    BRANCH = "would enter a branch"
    NEEDS_MORE = "a fetch would need more"
    CYCLE = "would close a cycle"


def used_nodes(patch: Patch) -> list[Node]:
    """The staged nodes that a replacement needs, each after its inputs."""
    if not patch.staged:
        return []
    needed = {new.node for _, new in patch.replacements}
    for node in reversed(patch.staged):
        if node in needed:
            needed.update(value.node for value in node.inputs)
    return [node for node in patch.staged if node in needed]


def find_refusal(patch: Patch, staged: list[Node], step: Step) -> Refusal | None:
    """Raises AssertionError for a mistake in the rule."""
    if not patch.is_sound:
        return Refusal.FAILS
    if patch.root.operator.is_clustered:
        return Refusal.CLUSTER
    inside = set(staged)
    borrowed = [value for node in staged for value in node.inputs if value.node not in inside]
    borrowed += [new for _, new in patch.replacements if new.node not in inside]
    for value in borrowed:
        if refusal := _against_borrowing(value, patch.root):
            return refusal
    for node in staged:
        if refusal := _against_adding(node, patch):
            return refusal
    is_for_opencv = patch.scope.job.target.is_for_opencv and not step.is_required
    if is_for_opencv and any(opencv.adds_obstacle(node, patch.root) for node in staged):
        return Refusal.OPENCV
    if any(node.is_pinned for node in patch.waived):
        return Refusal.PINNED
    for old, new in patch.replacements:
        if refusal := _against_replacing(old, new, patch, borrowed):
            return refusal
        if step.rounds and old in patch.scope.ties:
            return Refusal.TIE
    return Refusal.CYCLE if _closes_a_cycle(patch, staged) else None


def _against_borrowing(value: Value, root: Node) -> Refusal | None:
    node = value.node
    if value.dtype is None or value.dtype.is_ref:  # it is read when its consumer runs
        return Refusal.REFERENCE
    is_first_turn_only = node.op in ENTER_OPS and not node.attr("is_constant")
    if is_first_turn_only or node.frame != root.frame:
        return Refusal.FRAME
    return Refusal.CLUSTER if node.operator.is_clustered else None


def _against_adding(node: Node, patch: Patch) -> Refusal | None:
    if not node.operator.is_understood:
        return Refusal.UNKNOWN_OP
    given = tuple([value.dtype for value in node.inputs])
    assert given == node.operator.input_types, f"{node.op} was given {given}"
    if node.effect is not Effect.NONE and node not in patch.fills:
        return Refusal.EFFECT
    return None if patch.scope.job.can_run(node.operator, node.device) else Refusal.NO_KERNEL


def _against_replacing(old: Value, new: Value, patch: Patch, borrowed: list[Value]) -> Refusal | None:
    if old.is_opaque or (old.node.is_pinned and old.node.op != PARAMETER):
        return Refusal.PINNED
    if old.dtype is None or old.dtype.is_ref:
        return Refusal.REFERENCE
    assert new.dtype is old.dtype, f"{new.dtype} cannot replace {old.dtype}"
    if old.shape != new.shape and old.shape.conflicts_with(new.shape):
        return Refusal.SHAPE
    if old.node.frame != patch.root.frame:
        return Refusal.FRAME
    if gained := new.guards & ~old.guards:
        if gained & ~patch.scope.guards.needs:
            return Refusal.BRANCH
        if not _every_fetch_has(gained, old, patch):
            return Refusal.NEEDS_MORE
    shared = patch.scope.shared_buffers
    if shared and not (new.node.op == "Snapshot" and new.node in patch.staged):
        return None if shared.isdisjoint([old, *old.node.inputs, *borrowed]) else Refusal.IN_PLACE
    return None


def _every_fetch_has(guards: int, value: Value, patch: Patch) -> bool:
    """Whether whatever needs the value needs these inputs and effects anyway."""
    graph = patch.scope.graph
    pending, seen = [value], set[Node]()
    users: list[Node] = []
    while pending or users:
        if pending:
            for user, index in pending.pop().uses:
                if user is not graph.sink:
                    users.append(user)
                elif guards & ~_guards_of_fetch(index, patch):
                    return False
        elif (user := users.pop()) not in seen and guards & ~user.guards:
            seen.add(user)
            if len(seen) > _MAX_SEARCHED_NODES or graph.sink in user.control_users:
                return False
            pending += user.outputs
            users += user.control_users
    return True


def _guards_of_fetch(index: int, patch: Patch) -> int:
    """Results that are named as ports of one node, as those of a TensorFlow 2 signature are, are fetched together."""
    graph = patch.scope.graph
    name = split_name(graph.result_names[index])[0]
    results = zip(graph.result_names, graph.results)
    return patch.scope.guards.of_edges(value for other, value in results if split_name(other)[0] == name)


def _closes_a_cycle(patch: Patch, staged: list[Node]) -> bool:
    """Every edge leads to a node that is no earlier, so only a replacement that comes late can be part of one."""
    late = [
        new.node
        for old, new in patch.replacements
        if new.node.order
        and new.node.order >= old.node.order
        and any(user.order <= new.node.order for user, _ in old.uses)
    ]
    if not late:
        return False
    gained: dict[Node, list[Node]] = {}
    for node in staged:
        for value in node.inputs:
            gained.setdefault(value.node, []).append(node)
    for old, new in patch.replacements:
        gained.setdefault(new.node, []).extend(old.consumers)
    moved, last = {old for old, _ in patch.replacements}, max(node.order for node in late)
    finished: dict[Node, bool] = {}
    pending = [(node, False) for node in late]
    while pending:
        node, is_leaving = pending.pop()
        if is_leaving:
            finished[node] = True
        elif node not in finished:
            finished[node] = False
            after = [each for each in (*forward_successors(node, moved), *gained.get(node, ())) if each.order <= last]
            if len(finished) > _MAX_SEARCHED_NODES or any(finished.get(each) is False for each in after):
                return True
            pending += [(node, True), *((each, False) for each in after)]
    return False
