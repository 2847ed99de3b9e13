"""`tftrim.profile`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tftrim.api.advice import advise
from tftrim.api.arguments import Shapes
from tftrim.api.model import Names, Source, open_package
from tftrim.api.report import check_report_path, short_name
from tftrim.api.request import FilePath, Request
from tftrim.api.running import narrowing, subject_of
from tftrim.api.verify import open_second
from tftrim.core.errors import ModelError
from tftrim.core.version import __version__
from tftrim.formats.atomic import atomic_file
from tftrim.formats.paths import local_name
from tftrim.report.html.profile import render_profile
from tftrim.report.profile import CallProfile, Measurement, Profile
from tftrim.runtime.bench import Bench
from tftrim.runtime.child import Child, RunError
from tftrim.runtime.inputs.feeds import FeedSource
from tftrim.runtime.racing import latency, race
from tftrim.runtime.session import ModelFile, Session
from tftrim.runtime.tracing import trace
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.trial import Trial
from tftrim.runtime.verification.verifier import Verifier
from tftrim.runtime.workload import Workload


def profile(
    source: Source,
    other: Source | None = None,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    checkpoint: FilePath | None = None,
    tags: Names | None = None,
    signatures: Names | None = None,
    shapes: Shapes | None = None,
    values: Mapping[str, Any] | None = None,
    feeds: FeedSource | Sequence[FeedSource] = (),
    seed: int = 0,
    threads: int = 1,
    target: str | None = None,
    python: FilePath | None = None,
    timeout: float = 600,
    trust: bool = False,
    report: FilePath | None = None,
) -> Profile:
    """Run a model as it is served, or two on the same calls, and tell where the time goes.

    The keyword arguments are the flags of `tftrim profile`, spelt as for `tftrim.verify`.
    """
    checks = Checks(feeds=feeds, seed=seed, threads=threads, target=target, python=python, timeout=timeout, trust=trust)
    choice: dict[str, Any] = {"checkpoint": checkpoint, "tags": tags, "signatures": signatures}
    sources = [source] if other is None else [source, other]
    packages = [open_package(source, inputs=inputs, outputs=outputs, python=python, trust=trust, **choice)]
    packages += [] if other is None else [open_second(other, inputs, outputs, checks)]
    for package in packages if report is not None else ():
        check_report_path(local_name(report or ""), package, None)
    notes = [note for package in packages for note in package.notes]
    with Bench(timeout) as bench:
        child = bench.child(checks.timing_setup(threads))
        subjects = [subject_of(bench, *each) for each in zip(sources, packages)]
        verifier = Verifier(bench, checks)
        planned = verifier.plan(subjects[0], subjects[-1], partial(narrowing, shapes=shapes, values=values))
        notes += verifier.notes
        calls = [
            call
            for trial, module in planned
            for call in _measure(child, trial, None if other is None else subjects[1].file(module), notes)
        ]
        build = child.start()
    asked = Request(target=target, shapes=shapes, values=values) if other is None else Request(target=target)
    advice = advise(packages[-1], asked, calls, has_onednn=build.has_onednn)
    result = Profile(calls, advice, build, notes)
    if report is not None:
        page = render_profile(result, [short_name(package.path or Path("model")) for package in packages], __version__)
        with atomic_file(Path(local_name(report))) as file:
            file.write(page.encode(errors="replace"))
    return result


def _measure(child: Child, trial: Trial, other: ModelFile | None, notes: list[str]) -> Iterator[CallProfile]:
    with ExitStack() as stack:
        which = "the model"
        try:
            first = stack.enter_context(Session(child, trial.original.file))
            timed = Workload(first, trial.before).choose(trial.plans, notes)
            which = "the second model" if other else which
            second = other and stack.enter_context(Session(child, other))
            for sample, watch in timed:
                if second is None:
                    seconds = latency(watch)
                else:
                    raced = race(watch, second.time(query := sample.query(trial.after)))
                    seconds = raced.seconds
                models = [Measurement.of(seconds, trace(first, sample.query(trial.before), seconds))]
                if second is not None:
                    models.append(Measurement.of(raced.after, trace(second, query, raced.after), models[0]))
                yield CallProfile(trial.original.prefix + sample.signature, sample.label, sample.shapes, models)
        except RunError as error:
            raise ModelError(f"{which} cannot be run: {error}") from None
