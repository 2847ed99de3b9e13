"""The order of the steps: rounds of passes and rules until one round changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tftrim.analysis import Conflict, Effects
from tftrim.ir import Fact, Graph
from tftrim.rewrite import Job, Scope, Stage, run_rules
from tftrim.rewrite.driver import run_pass
from tftrim.rewrite.prune import prune_functions, prune_nodes, tidy
from tftrim.targets.hazards import survey
from tftrim.transforms.control_flow.bodies import optimize_bodies, unsettle_bodies
from tftrim.transforms.lower.failing_nodes import hide_failures

MAX_ROUNDS = 200
"""A model needs a handful, and one more for each level of nested branches that constants decide."""


def optimize_module(job: Job, on_conflicts: Callable[[Sequence[Conflict]], None] | None = None) -> None:
    """`on_conflicts` hears what the first inference finds, before any rule has run, and may refuse the model."""
    graph = job.module.graph
    survey(job.module)
    conflicts = optimize_graph(job, graph, on_conflicts=on_conflicts)
    for _ in range(MAX_ROUNDS):
        if not _run_passes(Scope(job, graph), Stage.FINISH):
            break
        unsettle_bodies(job)
        conflicts = optimize_graph(job, graph)  # calls of functions that merged may now be duplicates
    prune_functions(job.module)
    if conflicts and job.journal.total:
        hide_failures([graph, *job.library.reachable(graph.nodes).values()], conflicts)


def optimize_graph(
    job: Job,
    graph: Graph,
    arguments: Sequence[Fact] | None = None,
    on_conflicts: Callable[[Sequence[Conflict]], None] | None = None,
) -> Sequence[Conflict]:
    """Optimize the top-level graph, or a body for `arguments` (for any, without them), and the bodies that it runs.

    Gives the conflicts that remain.
    """
    journal = job.journal
    for _ in range(MAX_ROUNDS):
        scope = Scope(job, graph, arguments)
        tidy(scope)
        _run_passes(scope, Stage.STRUCTURE)
        scope.analyze()
        if on_conflicts is not None:
            on_conflicts(scope.sweep.conflicts)
            on_conflicts = None
        before = journal.total
        if _run_passes(scope, Stage.FACTS):
            continue
        with journal.phase("rules"):
            run_rules(scope)
        if journal.total == before and job.target.container is not None:
            _run_passes(scope, Stage.SPECIALIZE)
        if journal.total == before and not job.module.exported_functions:  # their callees must stay as they are
            optimize_bodies(scope, optimize_graph)
        if journal.total == before:
            return scope.sweep.conflicts
    journal.say(f"stopped after {MAX_ROUNDS} rounds of rewriting; optimizing the result again may remove more")
    prune_nodes(Scope(job, graph))
    return scope.sweep.conflicts


def _run_passes(scope: Scope, stage: Stage) -> bool:
    """Whether any changed the graph. A change outdates the facts, so the first one ends that stage."""
    journal = scope.job.journal
    before = journal.total
    for step in scope.job.passes(stage):
        if not run_pass(scope, step):
            continue
        if stage in (Stage.FACTS, Stage.SPECIALIZE):
            break
        if stage is Stage.STRUCTURE:
            scope.effects = Effects(scope.library)
            tidy(scope)
    return journal.total > before
