"""One graph during one round of rewriting, with what analysis found in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from tftrim.analysis import Effects, Guards, Inference
from tftrim.analysis.buffers import shared_buffers
from tftrim.analysis.inference import Sweep
from tftrim.analysis.ties import Ties
from tftrim.ir import Effect, Fact, Graph, Node, Value, topological_order
from tftrim.ir.lookup import split_name
from tftrim.ir.module import LOADING
from tftrim.ir.node import BRANCH_OPS, CALL_OPS, SWITCH_OPS
from tftrim.rewrite.job import Job, Memo
from tftrim.rewrite.step import Math


class Scope:
    """`arguments` are what is known of a body's parameters."""

    sweep: Sweep
    guards: Guards

    def __init__(self, job: Job, graph: Graph, arguments: Sequence[Fact] | None = None) -> None:
        self.job = job
        self.graph = graph
        self.library = job.library
        self.arguments = arguments
        self.effects = Effects(job.library)
        self.step = ""
        """The name of the step that is running."""
        self._memos: dict[Callable[[], Any], Any] = {}

    def analyze(self) -> None:
        with self.job.journal.phase("shape inference"):
            inference = Inference(self.job.module, for_rewriting=True, declared=self.job.declared)
            self.sweep = inference.run(self.graph, self.arguments)
            self.guards = Guards(self.graph, self.sweep.order, self.is_early)

    def is_early(self, value: Value) -> bool:
        """See `Effects.is_early`. A node that is fetched by its own name runs whole."""
        if not self.effects.is_early(value):
            return False
        return self.graph.is_body or all(split_name(name)[0] != value.node.name for name in self.graph.result_names)

    def renumber(self) -> list[Node]:
        """New nodes share their positions with old ones. Give each its own, and forget what rules had noted."""
        order = topological_order(self.graph)
        Guards.number(self.graph, order)
        self._memos.clear()
        return order

    def record(self, node: Node, successor: Node | None = None) -> bool:
        """A pass asks before it changes or replaces a node, and leaves the node alone on False."""
        journal = self.job.journal
        if journal.is_full:
            return False
        journal.record(self.step, node)
        journal.note_fate(self.step, node, successor)
        return True

    def anchor(self, source: Node | Value) -> Node:
        """A node whose control edge stands for `source`.

        A control edge names no port, and runs a fed value's producer and all of a branch's effects, so those values
        need an Identity.
        """
        if isinstance(source, Node):
            return source
        if source.node.op not in SWITCH_OPS and not source.is_fed and not self.is_early(source):
            return source.node
        for user, _ in source.uses:
            if user.op == "Identity" and not user.controls and not user.is_pinned:
                user.order = source.node.order
                return user
        identity = self.graph.add(self.graph.make(f"{source.node.name}/anchor", "Identity", [source]))
        identity.effect = self.effects.of(identity)
        identity.output.fact = source.fact
        Guards.inherit(identity)
        return identity

    @property
    def init_op(self) -> Node | None:
        """A NoOp of this graph that loading runs."""
        loading = self.job.module.signatures.get(LOADING) if self.graph is self.job.module.graph else None
        targets = loading.targets if loading else ()
        return next((node for node in self.graph.sink.controls if node.op == "NoOp" and node.name in targets), None)

    @cached_property
    def shared_buffers(self) -> set[Value]:
        return shared_buffers(self.graph, across_functions=self.job.updates_in_place)

    @cached_property
    def ties(self) -> Ties:
        asked = self.job.tied_results.get(self.graph)
        are_tied = asked() if asked else self.graph.is_body and self.job.has_ties
        return Ties(self.graph, self.library, results_are_tied=are_tied)

    def may_round(self, node: Node) -> bool:
        return self.job.settings.math is not Math.EXACT and not any(value in self.ties for value in node.outputs)

    def pass_on_ties(self, replacements: Iterable[tuple[Value, Value]], created: Iterable[Node]) -> None:
        if "ties" in vars(self):
            self.ties.spread(new for old, new in replacements if old in self.ties)
            self.ties.notice(created)

    def note_call(self, node: Node, body: Graph) -> None:
        """This node alone runs the body that is about to be rewritten."""
        # Through a loop, what reaches the arguments comes back to the results.
        ends = node.outputs if node.op in BRANCH_OPS or node.op in CALL_OPS else [*node.inputs, *node.outputs]
        self.job.tied_results[body] = lambda: any(value in self.ties for value in ends)

    def is_removable(self, node: Node) -> bool:
        """Whether the node may go once nothing uses it. In a function, effects happen even if nothing does."""
        return not node.is_pinned and not (self.graph.is_body and node.effect is Effect.WRITE)

    def memo(self, factory: Callable[[], Memo]) -> Memo:
        """State that a rule keeps for this round."""
        if factory not in self._memos:
            self._memos[factory] = factory()
        state: Memo = self._memos[factory]
        return state
