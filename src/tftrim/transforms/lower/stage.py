"""Run each lowering once. Nothing simplifies the model afterwards, so no rule undoes one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from tftrim.ir import Fact, Graph
from tftrim.rewrite import ANY_OP, Job, Scope, Stage, Step
from tftrim.rewrite.driver import run_once, run_pass
from tftrim.rewrite.prune import prune_functions, tidy
from tftrim.transforms.control_flow.bodies import count_callers
from tftrim.transforms.rounds import optimize_graph


def lower_graphs(job: Job, root: Graph) -> None:
    """Lower a graph and the bodies that it runs, each with what its one caller knows."""
    if not job.passes(Stage.LOWER):
        return
    pending: list[tuple[Graph, Sequence[Fact] | None]] = [(root, None)]
    seen, callers = {root}, count_callers(Scope(job, root))
    while pending:
        graph, arguments = pending.pop()
        scope = lower_graph(job, graph, arguments)
        for node in graph.nodes:
            for reference in job.library.references(node):
                function = job.library.functions.get(reference.name)
                if function is None or function.is_polymorphic or function.body in seen or function.body.defects:
                    continue
                seen.add(function.body)
                is_private = callers[reference.name] <= 1
                if is_private:
                    scope.note_call(node, function.body)
                pending.append((function.body, scope.sweep.arguments.get((node, reference)) if is_private else None))


def fit_module(job: Job) -> None:
    scope = Scope(job, job.module.graph)
    for step in job.passes(Stage.FIT):
        _run(scope, step)


def lower_module(job: Job) -> None:
    _specialize(job)
    lower_graphs(job, job.module.graph)
    prune_functions(job.module)
    fit_module(job)


def _specialize(job: Job) -> None:
    graph, wanted = job.module.graph, {op for step in job.passes(Stage.SPECIALIZE) for op in step.ops}
    graphs = graph, *job.library.reachable(graph.nodes).values()
    if any(node.op in wanted for each in graphs for node in each.nodes):
        optimize_graph(job, graph)


def lower_graph(job: Job, graph: Graph, arguments: Sequence[Fact] | None) -> Scope:
    """Gives a scope whose facts hold for the nodes that run functions."""
    scope: Scope | None = None
    ops = {ANY_OP, *(node.op for node in graph.nodes)}
    for step in job.passes(Stage.LOWER):
        if step.ops and ops.isdisjoint(step.ops):
            continue
        scope = scope or _analyzed(job, graph, arguments)
        if _run(scope, step):
            ops.update(node.op for node in graph.nodes)
            scope = None
    if scope is None and any(map(job.library.references, graph.nodes)):
        return _analyzed(job, graph, arguments)
    tidy(scope := scope or Scope(job, graph))
    return scope


def _analyzed(job: Job, graph: Graph, arguments: Sequence[Fact] | None) -> Scope:
    tidy(scope := Scope(job, graph, arguments))
    scope.analyze()
    return scope


def _run(scope: Scope, step: Step) -> bool:
    """A bisection stops the other steps halfway, but the model must still be one that the target can run."""
    if scope.job.target.is_for_opencv and not (step.is_rule or step.is_required):
        return False  # unlike a patch, what a pass makes is not checked against the importer's limits
    with scope.job.journal.unlimited() if step.is_required else nullcontext():
        return run_once(scope, step) if step.is_rule else run_pass(scope, step)
