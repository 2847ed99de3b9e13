"""`--tune`: lower one simplified model in several ways, and let them race."""

from __future__ import annotations

import dataclasses
import gc
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial

from tftrim import formats
from tftrim.api.lowering import lower
from tftrim.api.model import Source, copy_package, name_list
from tftrim.api.request import Request
from tftrim.api.running import narrowing, subject_of
from tftrim.api.verify import checks_of, write_comparable
from tftrim.formats import Package
from tftrim.rewrite import Journal
from tftrim.runtime.bench import Bench, Subject
from tftrim.runtime.tuning.result import Choice, Tuning
from tftrim.runtime.tuning.tuner import Tuner
from tftrim.runtime.verification.verifier import Verifier
from tftrim.targets import Container, Runtime
from tftrim.transforms.pipeline import all_steps


def tune(
    source: Source, original: Package, simplified: Package, kind: formats.Format, request: Request, journal: Journal
) -> Tuning:
    """For a model that is to be written as `kind`. Neither package changes."""
    deadline, checks = time.monotonic() + request.tuning_seconds, checks_of(request)
    with Bench(request.timeout) as bench, journal.phase("tuning"):
        child = bench.child(checks.timing_setup(request.threads or int(checks.runtime is not Runtime.GPU)))
        spellings = _Spellings(simplified, kind, request, bench)
        if not (choices := spellings.that_matter(open_choices(request, kind.container))):
            return Tuning([], [], None)
        baseline = write_comparable(bench, spellings.lowered([])[0], kind, original, request)
        narrow = partial(narrowing, shapes=request.shapes, values=request.values)
        planned = Verifier(bench, checks).plan(subject_of(bench, source, original), baseline, narrow)

        def announce(choice: Choice) -> None:
            journal.announce(f"tuning: {choice.name}, with {max(0, deadline - time.monotonic()):.0f} seconds left")

        with Tuner(child, checks, baseline, [trial for trial, _ in planned], deadline) as tuner:
            result = tuner.tune(choices, spellings.write, announce)
    simplified.notes += tuner.notes
    return result


def open_choices(request: Request, container: Container) -> list[Choice]:
    """Those that suit the math level and the target, and that the user has not made."""
    settings = request.settings([])
    target = settings.target._replace(container=container)
    named = {name for names in (request.skip, request.enable, request.only) for name in name_list(names) or ()}
    return [
        Choice(step.name, step in settings.steps, step.ops)
        for step in all_steps()
        if step.is_choice and step.math <= settings.math and step.when(target)
        if named.isdisjoint([step.name, step.group]) and (request.only is None or step in settings.steps)
    ]


def with_choices(request: Request, choices: Sequence[Choice]) -> Request:
    skip = [*(name_list(request.skip) or ()), *(choice.name for choice in choices if choice.is_on)]
    enable = [*(name_list(request.enable) or ()), *(choice.name for choice in choices if not choice.is_on)]
    return dataclasses.replace(request, skip=skip, enable=enable)


class _Spellings:
    """Lowering takes a while, so the latest results are kept."""

    def __init__(self, simplified: Package, kind: formats.Format, request: Request, bench: Bench) -> None:
        self._simplified = simplified
        self._kind = kind
        self._request = request
        self._bench = bench
        self._counts: dict[tuple[Choice, ...], Counter[str]] = {}
        self._latest: tuple[tuple[Choice, ...], Package] | None = None

    def lowered(self, choices: Sequence[Choice]) -> tuple[Package, Counter[str]]:
        """With how often each step applied."""
        key = tuple(choices)
        if self._latest is None or self._latest[0] != key:
            self._latest = None
            gc.collect()  # the collector is paused, and each spelling leaves a whole graph behind
            package, journal = copy_package(self._simplified), Journal()
            lower(package, self._kind.container, with_choices(self._request, choices).settings([]), journal)
            self._latest, self._counts[key] = (key, package), journal.counts
        return self._latest[1], self._counts[key]

    def that_matter(self, choices: Sequence[Choice]) -> list[Choice]:
        """All, since one may make room for another; or none, if none of them changes the model."""
        applied = self.lowered([])[1]
        if any(applied[choice.name] for choice in choices):
            return list(choices)
        return [choice for choice in choices if not choice.is_on and self.lowered([choice])[1][choice.name]]

    def write(self, choices: Sequence[Choice]) -> AbstractContextManager[Subject] | None:
        *made, choice = choices
        applied = self._counts[tuple(made)] if choice.is_on else self.lowered(choices)[1]
        return self._bench.borrowed(self.lowered(choices)[0], self._kind) if applied[choice.name] else None
