"""Lay a model open for the edits that follow its values through every op."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tftrim.analysis.expansion import Expansion
from tftrim.analysis.input_sizes import declared_sizes
from tftrim.core.dims import Shape
from tftrim.core.ops import FunctionRef, Operator
from tftrim.core.tensors import dtypes
from tftrim.ir import Graph, Module, Node
from tftrim.ir.naming import settle_names
from tftrim.ir.node import BRANCH_OPS, CALLER_OPS, WHILE_OPS
from tftrim.rewrite import Job, Scope
from tftrim.rewrite.prune import prune_functions, tidy
from tftrim.targets.hazards import survey
from tftrim.transforms.control_flow.bodies import redirect
from tftrim.transforms.control_flow.inline import MAX_INLINED_NODES
from tftrim.transforms.rounds import optimize_graph

_GROUPS = ("inline", "freeze", "dead-branches", "branches")
"""They leave each op that computes as it is."""


class Site(NamedTuple):
    """A node that runs functions, with bodies that no other node runs."""

    node: Node
    bodies: list[Graph]

    @property
    def is_loop(self) -> bool:
        return self.node.op in WHILE_OPS

    @property
    def first_argument(self) -> int:
        return int(self.node.op in BRANCH_OPS)

    @property
    def producers(self) -> list[Graph]:
        """The bodies whose results are the node's outputs."""
        return self.bodies[:1] if self.is_loop else self.bodies


class Opened:
    """Calls are inlined and weights are constants, as far as the job allows. Each remaining body may be changed."""

    def __init__(self, job: Job, folds: bool = True) -> None:
        self.module = module = job.module
        steps = job.settings.steps.where(lambda step: step.group in _GROUPS or (folds and step.group == "constants"))
        survey(module)
        assumed = module.assumed_shapes  # no caller is held to the other declared sizes, so nothing may rely on them
        module.assumed_shapes = {
            name: Shape.of_rank(shape.rank) for name, shape in declared_sizes(module).items()
        } | assumed
        with job.journal.unlimited():
            optimize_graph(Job(module, job.settings._replace(steps=steps), job.journal), module.graph)
        module.assumed_shapes = assumed
        self.graphs = [module.graph]
        self.sites: dict[Node, Site] = {}
        """By their nodes, and by the sinks of their bodies."""
        expansion = Expansion(module.library)
        for graph in self.graphs:
            tidy(Scope(job, graph))
            for node in graph.nodes:
                if references := _references(module, node, expansion):
                    site = Site(node, list(_own_bodies(module, graph, node, references)))
                    self.sites |= dict.fromkeys([node, *(body.sink for body in site.bodies)], site)
                    self.graphs += site.bodies
        prune_functions(module)
        settle_names(module.graph)

    def nodes(self) -> list[tuple[Graph, Node]]:
        return [(graph, node) for graph in self.graphs for node in graph.nodes]

    def declare_types(self) -> None:
        """Let each function's signature say what its body now takes and gives."""
        for function in self.module.library:
            if not function.is_polymorphic and (body := function.body) in self.graphs:
                signature, values = function.source.signature, [each.output for each in body.parameters] + body.results
                names = [each.name for each in body.parameters] + body.result_names
                types = {name: value.dtype for name, value in zip(names, values)}
                for arg in (*signature.input_arg, *signature.output_arg):
                    if dtype := types.get(arg.name):
                        arg.type = dtype.base.number  # type: ignore[assignment]


def _references(module: Module, node: Node, expansion: Expansion) -> list[FunctionRef]:
    """None for a node that is malformed, or whose function a runtime may swap for another of the same signature."""
    if node.op not in CALLER_OPS or not node.operator.is_understood:
        return []
    is_loop, taken = node.op in WHILE_OPS, len(node.inputs) - (node.op in BRANCH_OPS)
    references = [node.attr("body"), node.attr("cond")] if is_loop else list(dict.fromkeys(node.attrs.functions))
    for index, reference in enumerate(references):
        body = module.library.body(reference)
        if body is None or expansion.of(reference) > MAX_INLINED_NODES or body.defects:
            return []
        marks = module.library.functions[reference.name].source.attr
        given = 1 if is_loop and index else len(node.outputs)
        if (len(body.parameters), len(body.results)) != (taken, given) or "api_implements" in marks:
            return []
    return references if len(set(references)) == len(references) else []


def _own_bodies(module: Module, graph: Graph, node: Node, references: list[FunctionRef]) -> Iterator[Graph]:
    """Without the hints at shapes and element types, which an edit may make untrue."""
    for reference in references:
        function = module.library.fork(reference)
        redirect(graph, node, reference, FunctionRef(function.name))
        if "_input_shapes" in function.source.attr:
            del function.source.attr["_input_shapes"]
        for arg in (*function.source.signature.input_arg, *function.source.signature.output_arg):
            if arg.type == dtypes.variant.number:
                arg.ClearField("handle_data")
                arg.ClearField("experimental_full_type")
        for parameter in function.body.parameters:
            parameter.operator = Operator(parameter.op, parameter.attrs.without("_output_shapes"), None)
        yield function.body
