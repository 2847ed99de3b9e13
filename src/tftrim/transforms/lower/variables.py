"""Move large weights into a SavedModel's checkpoint, from which TensorFlow loads them without parsing or copying.

Each variable is made and read in the top-level graph, and its value is handed to the loop, branch or function that
uses it. XLA, the converters and a second export cannot cope with a variable that is made anywhere else.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from functools import partial

from tftrim.analysis.effects import MAX_CALL_DEPTH
from tftrim.core.dims import Shape
from tftrim.core.tensors import dtypes
from tftrim.ir import Fact, Graph, Node, Value
from tftrim.ir.graph import clone
from tftrim.ir.module import needed_resources
from tftrim.ir.node import ENTER_OPS
from tftrim.ir.resources import assignment, resource_of
from tftrim.rewrite import Job, Scope, Stage, graph_pass
from tftrim.rewrite.prune import prune_functions, tidy
from tftrim.targets import Container, Target
from tftrim.transforms.control_flow.callers import Caller, find_callers
from tftrim.views.stored_weights import Weight, final_weights, weight_of

MIN_VARIABLE_BYTES = 256 << 10
"""A smaller weight stays a Const. A lower limit costs latency; a higher one costs loading time and memory."""
MAX_CONST_BYTES = 256 << 20
"""If the weights that are better as constants together exceed this, the largest of them become variables too."""

Supply = Callable[[Weight], Value]
"""Gives a weight's value in one graph, outside all of its frames."""


class KeptConstants(set[Node]):
    """The large weights that are faster as constants. They are the last to become variables."""


def has_checkpoint(target: Target) -> bool:
    return target.container is Container.SAVED_MODEL


@graph_pass(Stage.FIT, when=has_checkpoint, required=True)
def store_large_constants(scope: Scope) -> None:
    """In a SavedModel, a large constant -> a variable. One that is stored in fewer bits is widened once, at load."""
    graphs = scope.library.writable_graphs(scope.graph)
    weights = [weight for graph in graphs for weight in final_weights(graph) if _can_be_variable(scope, weight)]
    store_in_variables(scope, _largest(weights, scope.job.memo(KeptConstants)))


def store_in_variables(scope: Scope, nodes: Collection[Node]) -> None:
    """Let these constants, of any graph of the module, be read from the checkpoint wherever that is possible."""
    if nodes:
        supply_from_top(scope, nodes, _Variables(scope.job).read)


def supply_from_top(scope: Scope, nodes: Collection[Node], supply: Supply) -> None:
    """Replace these constants, of any graph of the module, by values that the top-level graph hands down."""
    if nodes:
        _Mover(scope, set(nodes)).move(scope.graph, supply, 0)
        prune_functions(scope.job.module)


def _largest(weights: list[Weight], kept: KeptConstants) -> list[Node]:
    def is_better_constant(weight: Weight) -> bool:
        return weight.nbytes < MIN_VARIABLE_BYTES or weight.node in kept

    remaining, chosen = sum(weight.nbytes for weight in weights), []
    for weight in sorted(weights, key=lambda each: (is_better_constant(each), -each.nbytes)):
        if is_better_constant(weight) and remaining <= MAX_CONST_BYTES:
            break
        remaining -= weight.nbytes
        chosen.append(weight.node)
    return chosen


def _can_be_variable(scope: Scope, weight: Weight) -> bool:
    node, dtype, stored = weight
    is_plain = dtype.is_float or dtype.is_integer or dtype.is_complex or dtype is dtypes.bool_
    if not is_plain or node.operator.is_clustered or stored.size < 2 or stored.stored_bytes != stored.nbytes:
        return False
    return not node.device or scope.job.can_run(_handle(scope.graph, weight, node.name).operator, node.device)


def _handle(graph: Graph, weight: Weight, name: str) -> Node:
    """The LiteRT converter looks for a node of the variable's name."""
    attrs = {"shared_name": name, "dtype": weight.dtype, "shape": Shape(weight.stored.shape)}
    return graph.make(name, "VarHandleOp", (), weight.node.device, **attrs)


class _Variables:
    def __init__(self, job: Job) -> None:
        self._module = job.module
        self._names = {resource.name for resource in (*needed_resources(job.module), *job.module.restorers)}
        self._reads: dict[Hashable, tuple[Weight, Value]] = {}

    def read(self, weight: Weight) -> Value:
        """Equal weights share a variable."""
        known = self._reads.get(weight.stored.fingerprint)
        if known is None or not known[0].same_as(weight):
            source = weight.detached()
            known = self._reads[weight.stored.fingerprint] = (
                weight._replace(node=source.node),
                self._add(weight, source),
            )
        return known[1]

    def _add(self, weight: Weight, source: Value) -> Value:
        graph, name, device = self._module.graph, f"{weight.node.name}/variable", weight.node.device
        name += f"_{len(self._names)}" if name in self._names else ""
        while name in self._names:
            name += "_"
        self._names.add(name)
        variable = graph.add(_handle(graph, weight, name))
        resource = resource_of(variable)
        assert resource is not None
        self._module.restorers[resource] = assignment(graph, clone(variable, variable.name), source)
        value = graph.add(graph.make(weight.node.name, "ReadVariableOp", [variable.output], device, dtype=weight.dtype))
        value.output.fact = Fact(Shape(weight.stored.shape))
        return value.output


class _Mover:
    def __init__(self, scope: Scope, chosen: set[Node]) -> None:
        self._top = scope
        self._chosen = chosen

    def move(self, graph: Graph, supply: Supply, depth: int) -> None:
        scope = Scope(self._top.job, graph)
        scope.step = self._top.step
        has_inner = depth < MAX_CALL_DEPTH and self._is_used_below(graph.nodes, scope)
        enters = [node for node in graph.nodes if node.op in ENTER_OPS]
        if has_inner or enters:
            scope.effects.mark(graph)
            scope.analyze()
        frames = {node.frame: node for node in enters}
        for node in [node for node in graph.nodes if self._is_chosen(node)]:
            if (weight := weight_of(node)) and scope.record(node, node):
                _replace(graph, weight, supply(weight), frames)
        for caller in find_callers(scope) if has_inner else ():
            if self._is_used_below([caller.node], scope) and caller.claim():
                for index, body in enumerate(caller.bodies):
                    self.move(body, partial(_passed, caller, index, supply, frames), depth + 1)
        tidy(scope)

    def _is_chosen(self, node: Node) -> bool:
        """The nodes of a function that was copied for one caller count too."""
        return node in self._chosen or node.origin in self._chosen

    def _is_used_below(self, nodes: Collection[Node], scope: Scope) -> bool:
        return any(self._is_chosen(node) for body in scope.library.reachable(nodes).values() for node in body.nodes)


def _passed(caller: Caller, body: int, supply: Supply, frames: dict[str, Node], weight: Weight) -> Value:
    return caller.add_argument(_entered(caller.scope.graph, supply(weight), caller.node, frames))[body]


def _entered(graph: Graph, value: Value, user: Node, frames: dict[str, Node]) -> Value:
    """The value as the user's loop of TensorFlow 1 sees it. `frames` holds an Enter of each."""
    path = []
    while enter := frames.get(user.frame):
        path.append(enter)
        user = enter.inputs[0].node
    for enter in reversed(path):
        attrs = {name: enter.attr(name) for name in ("frame_name", "parallel_iterations")}
        inner = graph.add(graph.make(f"{value.node.name}/Enter", "Enter", [value], is_constant=True, **attrs)).output
        inner.fact, value = value.fact, inner
    return value


def _replace(graph: Graph, weight: Weight, value: Value, frames: dict[str, Node]) -> None:
    """A node with control edges stays, since they may be all that ties it to a branch or a loop."""
    node = weight.node
    graph.set_controls(node, [control for step in weight.steps for control in step.controls])
    if not (node.controls or node.control_users or node.is_pinned):
        graph.replace_uses(node.output, _entered(graph, value, node, frames))
    elif graph.is_body or value.node.op != "ReadVariableOp":
        graph.recast(node, "Identity", [_entered(graph, value, node, frames)])
    else:
        graph.recast(node, "ReadVariableOp", [_entered(graph, value.node.inputs[0], node, frames)], dtype=weight.dtype)
