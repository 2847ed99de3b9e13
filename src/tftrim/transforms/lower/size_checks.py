"""Refuse a request whose sizes are not those that rewriting relied on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tftrim.analysis import Inference
from tftrim.analysis.input_sizes import Axis, Demand, unenforced_sizes
from tftrim.core.dims import Dim, Shape
from tftrim.core.tensors import as_tensor
from tftrim.ir import Effect, Graph, Module, Node, Value, ancestors
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.rewrite.operands import RESHAPING_OPS
from tftrim.semantics import is_elementwise
from tftrim.targets import Container, Runtime, Target


def _runs_on_tensorflow(target: Target) -> bool:
    return target.container in (Container.SAVED_MODEL, Container.GRAPH_DEF) and target.runtime.value != "opencv"


@graph_pass(Stage.FIT, when=_runs_on_tensorflow, required=True)
def check_input_sizes(scope: Scope) -> None:
    """Check each input size that the result relies on, unless it fails on another size anyway."""
    module, target = scope.job.module, scope.job.target
    if not (assumed := module.assumed_shapes):
        return
    # Session.run and the importers hold a frozen graph to its Placeholders, and not every importer knows a check.
    has_fixed_sizes = target.container is Container.GRAPH_DEF and target.runtime is Runtime.ANY
    if has_fixed_sizes:
        assumed = {
            name: Shape([None if isinstance(size, int) else size for size in shape]) for name, shape in assumed.items()
        }
    groups: dict[tuple[Value, Value | None], list[Demand]] = {}
    for axis, wanted in remaining_demands(module, assumed):
        groups.setdefault((axis.value, wanted.value if isinstance(wanted, Axis) else None), []).append((axis, wanted))
    for (value, other), demands in groups.items():
        if scope.record(value.node, value.node) and not (other is None and _ensure_shape(scope, value)):
            _await(module, _assert_sizes(scope.graph, demands), {value, other or value})
    if not has_fixed_sizes or module.input_shapes:
        Inference(module).run()  # writers describe the inputs and outputs by their facts


def remaining_demands(module: Module, assumed: Mapping[str, Shape]) -> list[Demand]:
    """What must still be checked, after one check has been made to serve each Concat of columns."""
    demands = unenforced_sizes(module, assumed)
    nodes, unchecked = module.graph.by_name(), {axis.value.shape[axis.number] for axis, _ in demands}
    sizes = (zip(shape.dims or (), find_value(nodes, name).shape.dims or ()) for name, shape in assumed.items())
    ones = {forced for pairs in sizes for wanted, forced in pairs if wanted == 1} if demands else set()
    stacked = [node for node in module.graph.nodes if node.op == "ConcatV2" and _joins_columns(node, ones, unchecked)]
    for join in stacked:  # Pack wants all alike, and Squeeze wants one element; Concat takes any widths
        if unit := _unit_axis_of(join):
            module.graph.recast(unit, "Pack", join.inputs[:-1], axis=1)
            module.graph.remove(join)
            continue
        stack = module.graph.add(module.graph.make(f"{join.name}/stacked", "Pack", join.inputs[:-1], axis=1))
        stack.effect, stack.device = Effect.NONE, join.device
        module.graph.recast(join, "Squeeze", stack.outputs, squeeze_dims=(2,))
    return unenforced_sizes(module, assumed) if stacked else demands


def _joins_columns(join: Node, ones: set[Dim | None], unchecked: set[Dim | None]) -> bool:
    """`ones` are the sizes that are assumed to be 1."""
    *parts, axis = join.inputs
    if len(parts) < 3 or axis.ints not in ((1,), (-1,)) or join.is_pinned or join.operator.is_clustered:
        return False
    given = {part.shape[1] if part.shape.rank == 2 else None for part in parts} - {1}
    if None in given or not given <= ones or given.isdisjoint(unchecked):
        return False
    return bool(_unit_axis_of(join)) or not _is_reshaped(join.output)


def _unit_axis_of(join: Node) -> Node | None:
    """The ExpandDims that alone reads the join, and gives it the shape of the stack."""
    user = join.output.consumers[0] if join.output.has_one_use and not (join.controls or join.control_users) else None
    return user if user and user.op == "ExpandDims" and user.inputs[1].ints in ((2,), (-1,)) else None


def _is_reshaped(value: Value) -> bool:
    """Then optimizing the result again would merge the Squeeze into that Reshape."""
    while value.has_one_use and is_elementwise(user := value.consumers[0]):
        if any(each is not value and each.shape.rank != 0 for each in user.inputs):
            break
        value = user.output
    return any(user.op in RESHAPING_OPS for user in value.consumers)


def _ensure_shape(scope: Scope, value: Value) -> bool:
    """One op on the way of the data, if there is such a way."""
    graph, shape = scope.graph, scope.job.module.assumed_shapes[value.name]
    fixed = Shape([size if isinstance(size, int) else None for size in shape])
    check = graph.make(f"{value.node.name}/checked", "EnsureShape", [value], shape=fixed)
    uses = [(user, index) for user, index in value.uses if user is not graph.sink]
    if not uses or not scope.job.can_run(check.operator):
        return False
    graph.add(check).effect = Effect.NONE
    check.output.fact = value.fact
    for user, index in uses:
        graph.set_input(user, index, check.output)
    return True


def _assert_sizes(graph: Graph, demands: Sequence[Demand]) -> Node:
    """The demands are on one input, and all name numbers or all name one other input."""
    axes, wanted = [axis for axis, _ in demands], [each for _, each in demands]
    name = axes[0].value.node.name

    def add(op: str, *inputs: object) -> Node:
        values = [each if isinstance(each, Value) else constant(each) for each in inputs]
        return graph.add(graph.make(f"{name}/check/{op}", op, values))

    def constant(value: object) -> Value:
        return graph.add(graph.make_const(f"{name}/check/const", as_tensor(value))).output

    def sizes(chosen: Sequence[Axis]) -> Value:
        value, numbers = chosen[0].value, [axis.number for axis in chosen]
        shape = add("Shape", value).output
        return shape if numbers == list(range(value.shape.rank or 0)) else add("GatherV2", shape, numbers, 0).output

    others = [each for each in wanted if isinstance(each, Axis)]
    actual, expected = sizes(axes), sizes(others) if others else constant(wanted)
    message = f"the model needs other sizes on the axes {[axis.number for axis in axes]} of {name}; given and needed:"
    return add("Assert", add("All", add("Equal", actual, expected).output, 0).output, message, actual, expected)


def _await(module: Module, check: Node, inputs: set[Value]) -> None:
    """Let the outputs wait for the check, but for those that could be fetched without feeding these inputs."""
    graph, names = module.graph, {value.name for value in inputs}
    checking = ancestors([check])
    users = [[node for node in value.consumers if node not in checking] for value in inputs]
    reached = [ancestors(nodes, lambda node: node.successors) for nodes in users if nodes]
    unfed = {
        canonical_name(output)
        for signature in module.served.values()
        if not names <= set(map(canonical_name, signature.inputs.values()))
        for output in signature.outputs.values()
    }
    for index, (name, value) in enumerate(zip(graph.result_names, graph.results)):
        if name not in unfed and not value.is_fed and all(value.node in nodes for nodes in reached):
            held = graph.add(graph.make(value.node.name, "Identity", [value]))
            held.effect, held.output.fact = Effect.NONE, value.fact
            graph.add_controls(held, [check])
            graph.set_input(graph.sink, index, held.output)
