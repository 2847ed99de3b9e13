"""Let values go around the branches and loops that do nothing to them."""

from __future__ import annotations

from tftrim.core.tensors import LARGE_BYTES
from tftrim.ir import Effect, Graph, Node, Value
from tftrim.ir.node import BRANCH_OPS, CALLER_OPS, WHILE_OPS
from tftrim.rewrite import Math, Patch, rule
from tftrim.semantics.control_flow import is_false


@rule(*sorted(CALLER_OPS), math=Math.EXACT)
def forward_unchanged_arguments(node: Node, patch: Patch) -> Patch | None:
    """An output of a loop, branch or call that is always one of its inputs -> that input."""
    is_loop = node.op in WHILE_OPS
    arguments = node.inputs[node.op in BRANCH_OPS :]
    bodies = [patch.scope.library.body(each) for each in ([node.attr("body")] if is_loop else node.attrs.functions)]
    forwarded = [_returned_arguments(body, arguments, len(node.outputs)) for body in bodies]
    for output, positions in zip(node.outputs, zip(*forwarded)):
        sources = {None if position is None else arguments[position] for position in positions}
        source = sources.pop() if len(sources) == 1 else None
        if source is not None and source.dtype is output.dtype and (not is_loop or positions == (output.port,)):
            patch.replace(output, source)
    return patch if patch.replacements else None


def _returned_arguments(body: Graph | None, arguments: list[Value], count: int) -> list[int | None]:
    """For each result, the position of the argument that it is."""
    if body is None or len(body.parameters) != len(arguments) or len(body.results) != count:
        return [None] * count
    positions = {parameter.output: position for position, parameter in enumerate(body.parameters)}
    return [positions.get(result) for result in body.results]


@rule(*WHILE_OPS, math=Math.EXACT, impure=True)
def skip_loops_that_never_run(node: Node, patch: Patch) -> Patch | None:
    """A While whose test is false from the start -> its inputs."""
    scope, test = patch.scope, node.attr("cond")
    if not node.operator.is_understood or scope.effects.of_function(test) > Effect.READ:
        return None
    # Inference visits the body unless the test fails on the inputs.
    if (node, node.attr("body")) in scope.sweep.arguments or any(
        a.dtype is not b.dtype for a, b in zip(node.inputs, node.outputs)
    ):
        return None
    call = scope.sweep.inference.call(test, [value.fact for value in node.inputs], is_sure=False)
    return patch.replace(node, node.inputs).waive(node) if call and is_false(call.results) else None


@rule("Switch", math=Math.EXACT)
def bypass_needless_switches(node: Node, patch: Patch) -> Patch | None:
    """Switch of a constant or a loop invariant -> that value, and Switch(p, p) -> false and true."""
    data = node.inputs[0]
    if node.inputs[1].node.op == "LoopCond":  # a loop variable's Merge and Switch go together or not at all
        is_invariant = data.node.op == "Const" or data.node.attr("is_constant")
        return patch.replace(node.outputs[1], data) if is_invariant else None
    for port in node.outputs:
        if port.tensor is None or not port.uses:
            continue
        if data.tensor is not None and not _needs_anchor(port, data, patch):
            patch.replace(port, data)
        elif port.tensor.stored_bytes < LARGE_BYTES:
            constant = patch.const(port.tensor)
            if not _needs_anchor(port, constant, patch) or _has_pivot(port, patch):
                patch.replace(port, constant)
    return patch if patch.replacements else None


def _needs_anchor(old: Value, new: Value, patch: Patch) -> bool:
    return any(patch.scope.guards.unmet(user, old.guards & ~new.guards, old) for user in old.consumers)


def _has_pivot(port: Value, patch: Patch) -> bool:
    """Whether a node that a constant can wait for, to be in the port's branch, exists already."""
    guards = patch.scope.guards
    anchors = guards.anchors(port, port.guards & ~guards.optional)
    return all(isinstance(each, Node) for each in anchors) and any(user not in anchors for user in port.consumers)


@rule("Merge", math=Math.EXACT)
def bypass_empty_branches(node: Node, patch: Patch) -> Patch | None:
    """Merge of the two ports of one Switch -> the Switch's input."""
    switch = node.inputs[0].produced_by("Switch")
    if switch is None or switch.is_pinned or set(node.inputs) != set(switch.outputs) or node.outputs[1].uses:
        return None
    data = switch.inputs[0]
    is_idle = data.dtype is node.output.dtype and not _needs_anchor(node.output, data, patch)
    return patch.replace(node.output, data) if is_idle else None


@rule("Exit", math=Math.EXACT)
def bypass_frames(node: Node, patch: Patch) -> Patch | None:
    """Exit of a value that the loop leaves unchanged, or of a frame without a loop -> the value that entered."""
    value = node.inputs[0]
    switch = value.produced_by("Switch")
    if switch is not None and value.port == 0 and switch.inputs[1].produced_by("LoopCond"):
        value = switch.inputs[0]
    while identity := value.produced_by("Identity"):
        value = identity.inputs[0]
    enter = value.produced_by("Enter")
    if enter is None or enter.inputs[0].dtype is not node.output.dtype:
        return None
    return None if _needs_anchor(node.output, enter.inputs[0], patch) else patch.replace(node, enter.inputs)
