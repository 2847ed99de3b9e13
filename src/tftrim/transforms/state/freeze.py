"""Turn the variables that nothing writes into constants."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from tftrim.core.dims import Shape
from tftrim.core.ops import Attrs, FunctionRef
from tftrim.core.tensors import DType, as_tensor
from tftrim.ir import Graph, Library, Node, Value, ancestors
from tftrim.ir.module import needed_resources
from tftrim.ir.node import CALLER_OPS, ENTER_OPS
from tftrim.ir.resources import VARIABLE_OPS, Resource, is_plain_assignment, resource_of, takes_handle
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.transforms.state.handle_flow import PROBE_OPS, RELAY_OPS, HandleFlow, first_argument
from tftrim.views.stored_weights import Weight, weight_of

_HANDLE_ATTRS = ("_output_shapes", "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs")


@graph_pass(Stage.STRUCTURE)
def freeze_variables(scope: Scope) -> None:
    """Replace a variable that no signature writes by its saved value."""
    module = scope.job.module
    if scope.graph is not module.graph or not module.restorers:
        return
    flow, needed = HandleFlow(module.library), needed_resources(module)
    # These bodies are written back as they came, so a change to one would be lost.
    fixed = [
        body
        for reference, body in module.library.reachable(module.graph.nodes).items()
        if module.library.functions[reference.name].is_polymorphic
    ]
    frozen: dict[Resource, Weight] = {}
    for resource, places in needed.items():
        restorer = module.restorers.get(resource) if resource.op in VARIABLE_OPS else None
        weight = weight_of(restorer.inputs[1].node) if restorer and is_plain_assignment(restorer) else None
        if weight is None:
            continue
        is_constant = all(
            graph not in fixed and node.attr("dtype") is weight.dtype and flow.is_only_read(node.output, weight.dtype)
            for graph, node in places
        )
        if is_constant and all(scope.record(node, node) for _, node in places):
            frozen[resource] = weight
    freezer = _Freezer(module.library, flow, frozen)
    for graph in dict.fromkeys(graph for resource in frozen for graph, _ in needed[resource]):
        freezer.freeze(graph, {})
    module.restorers = {key: node for key, node in module.restorers.items() if key in needed and key not in frozen}


class _Freezer:
    """Wherever a frozen variable's handle went, its value goes instead."""

    def __init__(self, library: Library, flow: HandleFlow, frozen: Mapping[Resource, Weight]) -> None:
        self._library = library
        self._flow = flow
        self._frozen = frozen
        self._forks: dict[Hashable, FunctionRef] = {}

    def freeze(self, graph: Graph, arguments: Mapping[int, DType]) -> None:
        """`arguments` are the parameters that now receive a value, with its type."""
        resources = {node: resource for node in graph.nodes if (resource := resource_of(node))}
        variables = {node: self._frozen[resource] for node, resource in resources.items() if resource in self._frozen}
        sources = {node.output: weight.dtype for node, weight in variables.items()}
        sources |= {graph.parameters[index].output: dtype for index, dtype in arguments.items()}
        carriers = {
            value: dtype for source, dtype in sources.items() for value in self._flow.carriers(source, dtype) or ()
        }
        users = {user: None for value in carriers for user, index in value.uses if takes_handle(user, index)}
        users.pop(graph.sink, None)
        for value, dtype in carriers.items():
            value.dtype = dtype
        for node, weight in variables.items():
            _become(graph, node, weight)
        for parameter in (graph.parameters[index] for index in arguments):
            parameter.operator = graph.ops.operator(parameter.op, parameter.attrs.without(*_HANDLE_ATTRS))
        has_frames = any(node.op in ENTER_OPS for node in graph.nodes)
        for user in users:
            if user.op in CALLER_OPS:
                self._retype_caller(graph, user, carriers)
            elif user.op in RELAY_OPS:
                _retype_relay(graph, user)
            elif user.op in PROBE_OPS:
                _answer_probe(graph, user)
            else:
                read_value(graph, user, has_frames)

    def _retype_caller(self, graph: Graph, node: Node, carriers: Mapping[Value, DType]) -> None:
        inputs = node.inputs[first_argument(node) :]
        arguments = {index: carriers[value] for index, value in enumerate(inputs) if value in carriers}
        attrs = {
            name: self._forked(value, arguments) for name, value in node.attrs.items() if name not in _HANDLE_ATTRS
        }
        attrs["Tout" if "Tout" in attrs else "T"] = tuple([value.dtype for value in node.outputs])
        if "Tin" in attrs:
            attrs["Tin"] = tuple([arguments.get(index, dtype) for index, dtype in enumerate(attrs["Tin"])])
        if shapes := attrs.get("output_shapes"):
            pairs = zip(node.outputs, shapes)
            attrs["output_shapes"] = tuple([Shape.UNKNOWN if value in carriers else shape for value, shape in pairs])
        node.extra = b""
        graph.set_attrs(node, Attrs(attrs))

    def _forked(self, attr: Any, arguments: Mapping[int, DType]) -> Any:
        """The attr, with each function in it replaced by one that takes these arguments as values."""
        if isinstance(attr, tuple):
            return tuple([self._forked(item, arguments) for item in attr])
        if not isinstance(attr, FunctionRef):
            return attr
        key = attr, tuple(arguments.items())
        if key not in self._forks:
            function = self._library.fork(attr)
            self._forks[key] = FunctionRef(function.name)
            self.freeze(function.body, arguments)
        return self._forks[key]


def _become(graph: Graph, variable: Node, weight: Weight) -> None:
    """A weight of fewer bits keeps the ops that widen it."""
    last = weight.detached().node
    for step in [step for step in ancestors([last]) if step is not last]:
        step.name, step.device = f"{variable.name}/{step.op}", variable.device
        graph.add_controls(graph.add(step), variable.controls)
    graph.recast(variable, last.op, last.inputs, **{k: v for k, v in last.attrs.items() if not k.startswith("_")})
    variable.tensor = last.tensor


def _retype_relay(graph: Graph, node: Node) -> None:
    types = tuple([value.dtype for value in node.outputs])
    node.op, node.extra = node.op.removeprefix("Ref"), b""
    graph.set_attrs(node, node.attrs.without(*_HANDLE_ATTRS).updated(T=types if node.op == "IdentityN" else types[0]))


def _answer_probe(graph: Graph, node: Node) -> None:
    """The node no longer needs the value, but still runs only where the value arrives."""
    graph.add_controls(node, [graph.add(graph.make(f"{node.name}/value", "Identity", node.inputs))])
    if node.outputs:
        answer = as_tensor(True)
        graph.recast(node, "Const", dtype=answer.dtype)
        node.tensor = answer
    else:
        graph.recast(node, "NoOp")


def read_value(graph: Graph, node: Node, has_frames: bool) -> None:
    """Let an op that reads a variable read the value that it is now given."""
    if node.op == "ResourceGather":
        batch_dims = node.attr("batch_dims")
        axis = graph.add(graph.make_const(f"{node.name}/axis", as_tensor(batch_dims), node.device))
        if has_frames and node.inputs[0].node.predecessors:  # a control edge puts a Const into a loop's frame
            graph.add_controls(axis, [node.inputs[0].node])
        graph.recast(
            node, "GatherV2", [*node.inputs, axis.output], **({"batch_dims": batch_dims} if batch_dims else {})
        )
    else:
        op = {"ReadVariableOp": "Identity", "ResourceGatherNd": "GatherNd", "VariableShape": "Shape"}[node.op]
        kept = {name: node.attrs[name] for name in ("out_type", "bad_indices_policy") if node.attrs.get(name)}
        graph.recast(node, op, node.inputs, **kept)
