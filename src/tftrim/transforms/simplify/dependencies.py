"""Remove nodes that only hand a value on, and control edges that order nothing."""

from tftrim.ir import Effect, Node
from tftrim.ir.node import MERGE_OPS
from tftrim.rewrite import ANY_OP, Math, Patch, rule


@rule(
    "Identity",
    "IdentityN",
    "StopGradient",
    "PreventGradient",
    "Snapshot",
    "PlaceholderWithDefault",
    "AddN",
    math=Math.EXACT,
)
def bypass_identities(node: Node, patch: Patch) -> Patch | None:
    """Identity, IdentityN, StopGradient, a one-input AddN and an unfed PlaceholderWithDefault -> their input."""
    if len(node.inputs) != len(node.outputs):
        return None
    return patch.replace(node, node.inputs)


@rule("EnsureShape", math=Math.EXACT)
def drop_proven_shape_checks(node: Node, patch: Patch) -> Patch | None:
    """EnsureShape -> its input, whose shape is already known to fit."""
    wanted, actual = node.attr("shape"), node.inputs[0].shape
    if wanted.rank is not None and (
        wanted.rank != actual.rank or any(size is not None and size != known for size, known in zip(wanted, actual))
    ):
        return None
    return patch.replace(node, node.inputs)


@rule(ANY_OP, math=Math.EXACT, impure=True)
def dissolve_control_nodes(node: Node, patch: Patch) -> Patch | None:
    """Remove a NoOp, or any node that is only waited for and has no effect."""
    if not node.control_users or node.effect is Effect.WRITE or node.is_pinned or node.has_data_users:
        return None
    return patch.waive(node) if node.effect is Effect.READ else patch.dissolve(node)


@rule(ANY_OP, math=Math.EXACT, impure=True)
def drop_implied_controls(node: Node, patch: Patch) -> Patch | None:
    """Drop a control edge that waits for nothing, or for what the node waits for anyway."""
    if not node.controls:
        return None
    guards, graph = patch.scope.guards, patch.scope.graph
    if node is graph.sink and not graph.is_body:
        return None
    runs_on_any_input = node.op in MERGE_OPS or node.op == "ControlTrigger"
    covered = guards.optional | (0 if runs_on_any_input else guards.of_edges(guards.awaited_inputs(node)))
    kept = set()
    # Later nodes have higher bits, and are the ones that can imply the others.
    for control in sorted(node.controls, key=lambda control: -(control.guards & ~guards.optional)):
        is_a_border = control.operator.is_clustered or (node is graph.sink and control.effect is Effect.WRITE)
        if control.guards & ~covered or is_a_border:
            kept.add(control)
            covered |= 0 if runs_on_any_input else control.guards
    if len(kept) == len(node.controls):
        return None
    return patch.keep_controls(node, [control for control in node.controls if control in kept])


@rule("Assert", math=Math.EXACT, impure=True)
def drop_proven_asserts(node: Node, patch: Patch) -> Patch | None:
    """Remove an Assert whose condition is always true."""
    return patch.waive(node) if node.operator.is_understood and node.inputs[0].ints == (1,) else None


@rule("Assert", "PrintV2", "Print", "CheckNumerics", "CheckNumericsV2", math=Math.EXACT, impure=True, by_default=False)
def strip_asserts(node: Node, patch: Patch) -> Patch | None:
    """Remove Assert, CheckNumerics and printing, so that the model no longer fails or prints there."""
    return patch.replace(node, node.inputs[:1]).waive(node) if node.operator.is_understood else None
