"""Find the fastest spelling of a model on this machine, by trying one choice at a time against the best so far."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

from tftrim.core.errors import ModelError
from tftrim.core.tensors import Tensor
from tftrim.ir.node import WHILE_OPS
from tftrim.runtime.bench import Subject
from tftrim.runtime.child import Child, RunError
from tftrim.runtime.racing import Race, race
from tftrim.runtime.session import Query, Session, Stopwatch
from tftrim.runtime.tracing import trace
from tftrim.runtime.tuning.result import Choice, Outcome, Tuning, Verdict
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.metrics import measure
from tftrim.runtime.verification.trial import Trial
from tftrim.runtime.workload import Sample, Workload
from tftrim.targets import Runtime

_RESOLUTION = 1.02
"""Two loads of one model differ by about this much, by where their weights come to lie."""
_HOPELESS = 1.3

Spelling = Callable[[Sequence[Choice]], AbstractContextManager[Subject] | None]
"""Writes the model with these choices made, for a `with` block. None if the last of them changes nothing."""


class _Call(NamedTuple):
    """`graph` is the number of the MetaGraph."""

    graph: int
    query: Query
    sample: Sample


class _OutOfTimeError(Exception):
    pass


class _Entrant(ExitStack):
    """A model in its sessions."""

    def __init__(self, child: Child, subject: Subject, gpu: bool) -> None:
        super().__init__()
        self.watches: dict[int, Stopwatch] = {}
        with ExitStack() as loading:
            files = map(subject.file, subject.package.modules)
            self.sessions = [loading.enter_context(Session(child, file, gpu=gpu)) for file in files]
            self.push(loading.pop_all())

    def watch(self, calls: Sequence[_Call], index: int) -> Stopwatch:
        if index not in self.watches:
            self.watches[index] = self.sessions[calls[index].graph].time(calls[index].query)
        return self.watches[index]

    def answer(self, call: _Call) -> list[Tensor]:
        return self.sessions[call.graph].run(call.query)


class Tuner(ExitStack):
    """For a `with` block. `baseline` is the model without any choice, and `trials` say how to call its graphs."""

    def __init__(
        self, child: Child, checks: Checks, baseline: Subject, trials: Sequence[Trial], deadline: float
    ) -> None:
        super().__init__()
        self.notes: list[str] = []
        self._child = child
        self._checks = checks
        self._trials = trials
        self._deadline = deadline
        self._best = baseline
        self._best_files = self.enter_context(ExitStack())
        self._loaded: _Entrant | None = None
        self.callback(self._unload)
        self._calls: list[_Call] = []
        self._answers: dict[int, list[Tensor]] = {}
        """For each call whose answer does not vary by itself, that of the baseline."""

    def tune(self, choices: Sequence[Choice], spell: Spelling, on_choice: Callable[[Choice], None]) -> Tuning:
        try:
            self._choose_calls()
            pending = self._ranked(choices)
        except RunError as error:
            raise ModelError(f"the model cannot be tuned, since it does not run: {error}") from None
        outcomes: list[Outcome] = []
        kept: list[Choice] = []
        idle: list[Choice] = []
        while pending:
            on_choice(choice := pending.pop(0))
            if (outcome := self._try(choice, spell, kept)) is None:
                idle.append(choice)
                continue
            outcomes.append(outcome)
            if outcome.verdict == "kept":
                kept.append(choice)
                if choice.is_on:  # what it took is now there for others
                    pending, idle = pending + idle, []
        return Tuning(outcomes, [call.sample for call in self._calls], self._child.start())

    def _choose_calls(self) -> None:
        best = self._incumbent()
        for graph, (trial, session) in enumerate(zip(self._trials, best.sessions)):
            for sample, watch in Workload(session, trial.after).choose(trial.plans, self.notes, is_broad=True):
                best.watches[len(self._calls)] = watch
                self._calls.append(_Call(graph, sample.query(trial.after), sample))

    def _ranked(self, choices: Sequence[Choice]) -> list[Choice]:
        """By the share of the time that their ops take in the first call. A trace does not show a loop as one op."""
        if len(choices) < 2:
            return list(choices)
        best, (graph, query, _), shares = self._incumbent(), self._calls[0], Counter[str]()
        for node in trace(best.sessions[graph], query, best.watch(self._calls, 0).lap(1) + 1e-9):
            shares[node.op] += round(node.seconds * 1e9)

        def share(ops: Collection[str]) -> float:
            return math.inf if not ops or not set(WHILE_OPS).isdisjoint(ops) else sum(shares[op] for op in ops)

        return sorted(choices, key=lambda choice: -share(choice.ops))

    def _try(self, choice: Choice, spell: Spelling, kept: Sequence[Choice]) -> Outcome | None:
        races: list[Race] = []
        with ExitStack() as files:
            try:
                self._mind_the_time()
                if (writing := spell([*kept, choice])) is None:
                    return None
                rival = files.enter_context(writing)
                verdict = self._judge(rival, races)
            except _OutOfTimeError:
                return Outcome(choice, "out of time")
            except ModelError as error:
                self._unload()  # a crash takes all sessions with it
                return Outcome(choice, "fails", remark=str(error))
            if verdict == "kept":
                self._best_files.close()
                self._best = rival
                self._best_files.push(files.pop_all())
        return Outcome(choice, verdict, tuple(each.ratio for each in races))

    def _judge(self, rival: Subject, races: list[Race]) -> Verdict:
        """A gain must show again in fresh sessions, which meet the calls in the other order.

        That also catches what oneDNN loses by laying weights out for the first call that it sees.
        """
        best, order = self._incumbent(), range(len(self._calls))
        with self._load(rival) as entrant:
            races += self._races(best, entrant, order, None)
            if (verdict := _verdict(races)) != "kept":
                return verdict
            if not self._agrees(entrant):
                return "other answers"
        self._unload()
        try:
            with self._load(self._best) as best, self._load(rival) as entrant:
                again = list(self._races(best, entrant, order[::-1], _RESOLUTION))
        except _OutOfTimeError:
            return "kept"
        races[len(races) - len(again) :] = again[::-1]
        return _verdict(again)

    def _races(self, best: _Entrant, rival: _Entrant, order: range, threshold: float | None) -> Iterator[Race]:
        """Until one call is slower."""
        for index in order:
            self._mind_the_time()
            watches = best.watch(self._calls, index), rival.watch(self._calls, index)
            yield (result := race(*watches, threshold, hopeless=_HOPELESS))
            if _is_slower(result):
                return

    def _agrees(self, rival: _Entrant) -> bool:
        """A quick look, which saves the other choices from failing the verification with this one."""
        if not self._answers:  # no choice is kept before this has run
            twice = [(self._incumbent().answer(call), self._incumbent().answer(call)) for call in self._calls]
            self._answers = {index: both[0] for index, both in enumerate(twice) if self._are_alike(index, *both)}
        return all(self._are_alike(i, answer, rival.answer(self._calls[i])) for i, answer in self._answers.items())

    def _are_alike(self, index: int, expected: Sequence[Tensor], actual: Sequence[Tensor]) -> bool:
        checks, rounding = self._checks, self._trials[self._calls[index].graph].rounding
        return all(
            measure(checks.measure, [both]).relative <= checks.limit(rounding, both[:1])
            for both in zip(expected, actual)
        )

    def _incumbent(self) -> _Entrant:
        if self._loaded is None:
            self._loaded = _Entrant(self._child, self._best, self._checks.runtime is Runtime.GPU)
        return self._loaded

    def _load(self, subject: Subject) -> _Entrant:
        self._mind_the_time()
        return _Entrant(self._child, subject, self._checks.runtime is Runtime.GPU)

    def _unload(self) -> None:
        if self._loaded is not None:
            self._loaded.close()
            self._loaded = None

    def _mind_the_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTimeError


def _is_slower(result: Race) -> bool:
    return result.ratio > max(_RESOLUTION, min(result.noise, _HOPELESS))


def _verdict(races: Sequence[Race]) -> Verdict:
    if any(map(_is_slower, races)):
        return "slower"
    gain = -sum(math.log(each.ratio) for each in races) / len(races)
    noise = math.hypot(*(math.log(each.noise) for each in races)) / len(races)
    return "kept" if gain > noise + math.log(_RESOLUTION) else "no gain"
