"""One module being optimized, with the user's choices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

from tftrim.analysis.buffers import updates_in_place
from tftrim.analysis.ties import Ties
from tftrim.core.dims import Shape
from tftrim.ir import Graph, Module, Value
from tftrim.rewrite.journal import Journal
from tftrim.rewrite.pipeline import Pipeline
from tftrim.rewrite.step import ANY_OP, Math, Stage, Step
from tftrim.targets import Container, Target

Memo = TypeVar("Memo")


class Settings(NamedTuple):
    """The steps that run, and what they may assume."""

    steps: Pipeline = Pipeline()
    math: Math = Math.SAFE
    target: Target = Target()


class Job:
    def __init__(self, module: Module, settings: Settings, journal: Journal) -> None:
        self.module = module
        self.library = module.library
        self.settings = settings
        self.journal = journal
        self.target = settings.target
        self.can_run = cache(settings.target.can_run)
        self._steps = settings.steps.where(lambda step: step.when(settings.target))
        self.tied_results: dict[Graph, Callable[[], bool]] = {}
        """For a body with one caller, whether what it gives can reach a tie."""
        self._has_suggested_cpu = False
        self._rules: dict[tuple[str, bool], list[Step]] = {}
        self._memos: dict[Callable[[], Any], Any] = {}

    @cached_property
    def declared(self) -> Mapping[Value, Shape]:
        """The shapes that the user promises for fed values, or else those that rewriting assumes."""
        shapes = self.module.assumed_shapes | self.module.input_shapes
        fed = (value for node in (self.module.graph.nodes if shapes else ()) for value in node.outputs if value.is_fed)
        return {value: shapes[value.name] for value in fed if value.name in shapes}

    @cached_property
    def updates_in_place(self) -> bool:
        return updates_in_place(self.module)

    @cached_property
    def has_ties(self) -> bool:
        graphs = self.module.graph, *(function.body for function in self.library if not function.is_polymorphic)
        return any(Ties(graph, self.library, results_are_tied=False) for graph in graphs)

    def suggest_cpu(self, gain: str) -> None:
        """For a lowering that would apply, if the model were for TensorFlow's CPU runtime alone. Said once."""
        if self.target.container is not Container.TFJS and not self._has_suggested_cpu:
            self._has_suggested_cpu = True
            self.journal.say(f"if only TensorFlow on a CPU will run this model, --target cpu would {gain}")

    def passes(self, stage: Stage) -> list[Step]:
        return [step for step in self._steps if step.stage is stage]

    def rules(self, op: str, stage: Stage) -> list[Step]:
        """The rules for any op come first: there is no point in improving a node that folds or merges away."""
        key = op, stage is Stage.LATE_RULE
        if key not in self._rules:
            steps = [step for each in dict.fromkeys([Stage.RULE, stage]) for step in self.passes(each)]
            self._rules[key] = [step for wanted in (ANY_OP, op) for step in steps if wanted in step.ops]
        return self._rules[key]

    def memo(self, factory: Callable[[], Memo]) -> Memo:
        """State that a step keeps for the whole job."""
        if factory not in self._memos:
            self._memos[factory] = factory()
        state: Memo = self._memos[factory]
        return state
