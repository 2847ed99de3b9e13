"""Remove the plumbing that a loop of Enter, Merge and Switch nodes does not need."""

from __future__ import annotations

from tftrim.analysis import Guards
from tftrim.core.tensors import LARGE_BYTES
from tftrim.ir import Effect, Node, Value
from tftrim.ir.graph import clone
from tftrim.ir.node import MERGE_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.transforms.control_flow.loop_forms import FrameLoop, Variable, find_frames


@graph_pass(Stage.FACTS)
def enter_invariants_once(scope: Scope) -> None:
    """A loop variable that never changes -> a constant Enter."""
    for loop in find_frames(scope):
        invariants = [each for each in loop.variables if _is_invariant(loop, each)]
        if invariants and loop.driver not in (None, *invariants) and loop.claim():
            for variable in invariants:
                head = variable.in_test.node
                enter = head.inputs[0].node
                constant = loop.enter(variable.initial, enter)
                constant.name = enter.name
                scope.graph.add_controls(constant, enter.controls)
                scope.graph.replace_uses(head.output, constant.output)
                scope.graph.replace_control_uses(head, [constant])


def _is_invariant(loop: FrameLoop, variable: Variable) -> bool:
    head = variable.in_test
    if head.node.inputs[1].guards & ~variable.in_body.guards & ~loop.scope.guards.optional:
        return False  # it keeps the turns in order
    is_known = head.tensor is not None or None not in (head.elements or [None])
    return variable.update is variable.in_body or is_known


@graph_pass(Stage.FACTS)
def move_constants_into_loops(scope: Scope) -> None:
    """A constant Enter of a Const -> a Const in the loop, unless that would copy weights."""
    for loop in find_frames(scope):
        enters = [node for node in loop.nodes() if _enters_movable_constant(loop, node)]
        if enters and loop.claim():
            for enter in enters:
                _move_in(loop, enter)


def _enters_movable_constant(loop: FrameLoop, enter: Node) -> bool:
    source = loop.outside(enter.output) if enter.op == "Enter" else None
    if source is None or source.tensor is None or source.node.op != "Const" or not enter.output.uses:
        return False
    if loop.driver is None or enter.guards & ~loop.driver.in_test.guards & ~loop.scope.guards.optional:
        return False
    places = {loop.is_in_body(user) for user in enter.output.consumers}
    return source.tensor.stored_bytes < LARGE_BYTES or (source.has_one_use and len(places) == 1)


def _move_in(loop: FrameLoop, enter: Node) -> None:
    source = enter.inputs[0].node
    copies: dict[Node, Value] = {}
    for user, index in list(enter.output.uses):
        anchor = _anchor(loop, in_body=loop.is_in_body(user))
        if anchor not in copies:
            copy = loop.graph.add(clone(source, f"{source.name}/value"))
            loop.graph.add_controls(copy, [anchor])
            copy.effect, copy.output.fact = Effect.NONE, source.output.fact
            Guards.inherit(copy)
            copies[anchor] = copy.output
        loop.graph.set_input(user, index, copies[anchor])


def _anchor(loop: FrameLoop, *, in_body: bool) -> Node:
    assert loop.driver is not None
    return loop.pivot() if in_body else loop.driver.in_test.node


@graph_pass(Stage.FACTS)
def share_loop_anchors(scope: Scope) -> None:
    """Let all control edges that only place a node in a loop come from the same variable."""
    for loop in find_frames(scope):
        strays = [(node, found) for node in loop.nodes() if node.controls and (found := _stray_anchors(loop, node))]
        if not strays or not loop.claim():
            continue
        for node, anchors in strays:
            in_body = _belongs_in_body(loop, node)
            kept = [control for control in node.controls if control not in anchors]
            scope.graph.set_controls(node, [*kept, _anchor(loop, in_body=in_body)])


def _belongs_in_body(loop: FrameLoop, node: Node) -> bool:
    users = node.successors if node.op == "Const" else []
    return loop.is_in_body(node) or (bool(users) and all(map(loop.is_in_body, users)))


def _stray_anchors(loop: FrameLoop, node: Node) -> list[Node]:
    driver = loop.driver
    if driver is None or node.op in MERGE_OPS or node.op in ("Enter", "RefEnter", "ControlTrigger"):
        return []
    place = driver.in_body if _belongs_in_body(loop, node) else driver.in_test
    allowed = place.guards | loop.scope.guards.optional
    return [
        control
        for control in node.controls
        if not control.guards & ~allowed and _runs_every_turn(control) and not _stands_for(control, place)
    ]


def _runs_every_turn(node: Node) -> bool:
    return node.op not in ("Enter", "RefEnter") or node.attr("is_constant")


def _stands_for(anchor: Node, value: Value) -> bool:
    if value.node.op == "Merge":
        return anchor is value.node
    return anchor.op == "Identity" and anchor.inputs[0] is value and not anchor.controls
