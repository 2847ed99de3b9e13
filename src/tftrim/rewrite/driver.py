"""Offer each node to its rules, and look again only at what a change has touched."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence

from tftrim.core.errors import TftrimError, report_internal_error
from tftrim.ir import Effect, Node
from tftrim.rewrite.commit import Commit
from tftrim.rewrite.patch import Patch
from tftrim.rewrite.scope import Scope
from tftrim.rewrite.step import ANY_OP, Stage, Step

_MAX_CHANGES_PER_NODE = 50
"""Far more than rules need; only two that undo each other get here."""


def run_rules(scope: Scope) -> None:
    before = scope.job.journal.total
    _drain(scope, deque([*scope.sweep.order, scope.graph.sink]), lambda op: scope.job.rules(op, Stage.RULE))
    late_ops = {op for step in scope.job.passes(Stage.LATE_RULE) for op in step.ops}
    if any(node.op in late_ops for node in scope.graph.nodes):
        order = scope.renumber() if scope.job.journal.total > before else scope.sweep.order
        _drain(
            scope, deque(node for node in order if node.op in late_ops), lambda op: scope.job.rules(op, Stage.LATE_RULE)
        )


def run_once(scope: Scope, step: Step) -> bool:
    """Offer one rule each node of its ops, but none of those that it makes. Whether it changed the graph."""
    journal, nodes = scope.job.journal, scope.graph.nodes
    before = journal.total
    with journal.phase("lowering"):
        for node in scope.sweep.order:
            if (node.op in step.ops or ANY_OP in step.ops) and node in nodes and not journal.is_full:
                _rewrite(scope, node, [step])
    return journal.total > before


def run_pass(scope: Scope, step: Step) -> bool:
    """Whether it changed the graph."""
    journal = scope.job.journal
    scope.step, before = step.name, journal.total
    with journal.phase(step.name):
        try:
            step.function(scope)
        except TftrimError:
            raise
        except Exception as error:
            if journal.total > before or step.is_required:  # the graph cannot be trusted
                raise _stopped_halfway(step, error) from error
            report_internal_error(f"pass {step.name}", error)
    return journal.total > before


def commit_patch(patch: Patch, step: Step) -> bool:
    """For a pass that proposes a patch, as a rule would. Whether it changed the graph."""
    commit = None if patch.scope.job.journal.is_full else _admitted(patch, step)
    return commit is not None and _apply(commit, step)


def _drain(scope: Scope, queue: deque[Node], rules_for: Callable[[str], Sequence[Step]]) -> None:
    nodes, journal = scope.graph.nodes, scope.job.journal
    queued = set(queue)
    budget = _MAX_CHANGES_PER_NODE * (len(nodes) + 10)
    while queue and not journal.is_full:
        node = queue.popleft()
        queued.discard(node)
        if node not in nodes and node is not scope.graph.sink:
            continue
        commit = _rewrite(scope, node, rules_for(node.op))
        if commit is None:
            continue
        if (budget := budget - 1) < 0:
            report_internal_error(f"the rules after {scope.step} at {node.name}", RuntimeError("they never settle"))
            return
        # New nodes go first, so that their consumers find them in their final form.
        queue.extendleft(reversed(commit.created))
        queued.update(commit.created)
        for touched in commit.touched:
            if touched not in queued:
                queued.add(touched)
                queue.append(touched)


def _rewrite(scope: Scope, node: Node, steps: Sequence[Step]) -> Commit | None:
    is_plain = (
        node.effect is Effect.NONE and not node.is_pinned and node.has_data_users and node not in scope.sweep.dead
    )
    patch, seconds = Patch(scope, node), scope.job.journal.rule_seconds
    for step in steps:
        if not (is_plain or step.impure) or (step.floats and _gives_floats(node) and not patch.allows(step.floats)):
            continue
        start = 0.0 if seconds is None else time.perf_counter()
        commit = None
        try:
            proposed = step.function(node, patch)
            if proposed is not None:
                commit = _admitted(proposed, step)
        except Exception as error:
            proposed = patch
            report_internal_error(f"rule {step.name} at {node.name}", error)
        has_changed = commit is not None and _apply(commit, step)
        if seconds is not None:
            seconds[step.name] += time.perf_counter() - start
        if has_changed:
            return commit
        if proposed is not None or patch.staged or patch.replacements:
            patch = Patch(scope, node)
    return None


def _gives_floats(node: Node) -> bool:
    dtype = node.output.dtype
    return dtype is None or dtype.is_float or dtype.is_complex


def _admitted(patch: Patch, step: Step) -> Commit | None:
    commit = Commit(patch)
    if (refusal := commit.find_refusal(step)) is None:
        return commit
    patch.scope.job.journal.refusals[step.name, refusal.value] += 1
    return None


def _apply(commit: Commit, step: Step) -> bool:
    scope, node = commit.scope, commit.patch.root
    scope.step = step.name
    try:
        has_changed = commit.apply()
    except Exception as error:
        raise _stopped_halfway(step, error) from error
    if has_changed:
        scope.job.journal.record(step.name, node)
    return has_changed


def _stopped_halfway(step: Step, error: Exception) -> TftrimError:
    cause = f"{step.name} stopped halfway after an internal error ({type(error).__name__}: {error})"
    return TftrimError(f"{cause}, so nothing was written; please report it, and go on with --skip {step.name}")
