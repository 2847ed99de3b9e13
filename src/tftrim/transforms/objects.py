"""Optimize inside the functions that a SavedModel's Python objects call, so that they can still be trained."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tftrim.ir import Graph, Node
from tftrim.rewrite import Job, Settings, Stage, Step
from tftrim.targets.hazards import survey
from tftrim.transforms.lower.failing_nodes import hide_failures
from tftrim.transforms.lower.stage import fit_module, lower_graph
from tftrim.transforms.rounds import optimize_graph

_GRADIENT_OPS = ("StopGradient", "PreventGradient", "IdentityN")
"""They do nothing going forward, and are there for the gradient."""
_STRUCTURAL_GROUPS = ("control-flow", "state", "checkpoint", "attributes")


def within_functions(settings: Settings) -> Settings:
    """Without the steps that reshape calls, branches and loops: TensorFlow differentiates only those that it wrote."""

    def is_wanted(step: Step) -> bool:
        is_local = step.stage is Stage.RULE or step.is_required or not step.by_default
        return is_local and step.group not in _STRUCTURAL_GROUPS

    return settings._replace(steps=settings.steps.where(is_wanted))


def optimize_exported_functions(job: Job) -> None:
    """Each keeps its arguments and results, and works for any arguments."""
    survey(job.module)
    for body in _exported_bodies(job):
        with _kept_shape_hints(body):
            _protect(body)
            hide_failures([body], optimize_graph(job, body))


def lower_exported_functions(job: Job) -> None:
    """The top-level graph stays whole, with its saver."""
    for body in _exported_bodies(job):
        with _kept_shape_hints(body):
            lower_graph(job, body, None)
    fit_module(job)


def _exported_bodies(job: Job) -> list[Graph]:
    functions = (job.library.functions[name] for name in job.module.exported_functions)
    return [each.body for each in functions if not each.is_polymorphic and not each.body.defects]


def _protect(body: Graph) -> None:
    for value in body.results:
        value.node.is_pinned = True
    for node in body.nodes:
        if node.attrs.functions:
            node.is_pinned = True
        elif node.op in _GRADIENT_OPS or "_gradient_op_type" in node.attrs:
            node.seal()


@contextmanager
def _kept_shape_hints(body: Graph) -> Iterator[None]:
    """Python callers see the static shapes that these hints give. A node that survives still has its old values."""
    hints: dict[Node, object] = {node: node.attrs.get("_output_shapes") for node in body.nodes}
    yield
    for node, shapes in hints.items():
        if shapes is not None and node in body and "_output_shapes" not in node.attrs:
            body.set_attrs(node, node.attrs.updated(_output_shapes=shapes))
