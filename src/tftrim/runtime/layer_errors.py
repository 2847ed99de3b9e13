"""What each quantized layer adds to a model's error, measured on a model in which an input switches each one."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from tftrim.core.errors import InputError, ModelError
from tftrim.core.tensors import Tensor, as_tensor
from tftrim.ir import Module
from tftrim.runtime.bench import Subject
from tftrim.runtime.child import Child, RunError
from tftrim.runtime.session import Query, Session
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.metrics import measure
from tftrim.runtime.verification.trial import Trial

_MARGIN = 0.95
"""The final model rounds otherwise in its float layers, which moves the error a little."""

_Answers = dict[tuple[int, str, str], list[Tensor]]
"""By graph, signature and output: the answer to each feed."""


class LayerErrors(ExitStack):
    """`switches` names, for each layer, the input that leaves it in float if it is fed -1."""

    def __init__(
        self,
        child: Child,
        checks: Checks,
        model: Subject,
        graphs: Sequence[tuple[Trial, Module]],
        switches: Mapping[str, str],
    ) -> None:
        super().__init__()
        self._child, self._checks, self._model, self._graphs, self._switches = child, checks, model, graphs, switches

    def __enter__(self) -> Self:
        if not self._child.start().has_onednn:
            raise InputError("this TensorFlow lacks oneDNN, so it cannot run a quantized model; name one with --python")
        files = [self._model.file(module) for _, module in self._graphs]
        self._sessions = [self.enter_context(Session(self._child, file)) for file in files]
        return self

    def worst_layers(self) -> dict[str, float]:
        """The fewest of the worst layers without which the limit holds, each with the error that it alone gives."""
        expected = self._answers(())
        limits = {key: _MARGIN * self._checks.limit(0.0, answers) for key, answers in expected.items()}

        def errors(quantized: Collection[str]) -> dict[tuple[int, str, str], float]:
            pairs = {key: list(zip(expected[key], each)) for key, each in self._answers(quantized).items()}
            return {key: measure(self._checks.measure, each).relative for key, each in pairs.items()}

        def excesses(quantized: Collection[str]) -> list[tuple[int, str, str]]:
            return [key for key, error in errors(quantized).items() if error > limits[key]]

        if not (failing := excesses(self._switches)):
            return {}
        alone = {layer: max(map(errors([layer]).__getitem__, failing)) for layer in self._switches}
        ranking = sorted(alone, key=lambda layer: -alone[layer])
        count = bisect_left(range(len(ranking)), True, 1, key=lambda count: not excesses(ranking[count:]))
        return {layer: alone[layer] for layer in ranking[:count]}

    def _answers(self, quantized: Collection[str]) -> _Answers:
        answers: _Answers = defaultdict(list)
        for index, ((trial, module), session) in enumerate(zip(self._graphs, self._sessions)):
            nodes = module.graph.by_name()
            switches = {
                f"{name}:0": as_tensor(0 if layer in quantized else -1)
                for layer, name in self._switches.items()
                if name in nodes
            }
            for key, feed in [(key, feed) for key, plan in trial.plans.items() for feed in plan.given]:
                query = Query.of(trial.after[key], feed)
                try:
                    tensors = session.run(query._replace(feed={**query.feed, **switches}))
                except RunError as error:
                    raise ModelError(f"{key} fails on a feed, so its error cannot be measured: {error}") from None
                for output, tensor in zip(trial.after[key].outputs, tensors):
                    answers[index, key, output].append(tensor)
        return answers
