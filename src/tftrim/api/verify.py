"""`tftrim.verify`, and an optimization that checks its own result."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tftrim import formats
from tftrim.api.arguments import Shapes
from tftrim.api.model import Names, Source, copy_package, ends_of, given_keys, open_package
from tftrim.api.request import FilePath, Request
from tftrim.api.running import flattened, narrowing, runnable_on_cpus, subject_of
from tftrim.core.errors import InputError, ModelError, Problem, TftrimError
from tftrim.edit.renaming import with_former_keys
from tftrim.formats import Package
from tftrim.rewrite import Journal
from tftrim.runtime.bench import Bench, Subject, runnable_format
from tftrim.runtime.verification.bisection import find_culprit
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.result import Verification
from tftrim.runtime.verification.verifier import Verifier
from tftrim.targets import Container


def verify(
    before: Source,
    after: Source,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    checkpoint: FilePath | None = None,
    tags: Names | None = None,
    signatures: Names | None = None,
    shapes: Shapes | None = None,
    values: Mapping[str, Any] | None = None,
    **checks: Any,
) -> Verification:
    """Run both models as they are served, and compare every output of every signature. True if they pass.

    The keyword arguments are the flags of `tftrim verify`, with `shapes` for `--shape`, `values` for `--set`,
    `minimum` for `--min`, and `feeds`, which are dicts of arrays or files, for `--feed`. `checkpoint`, `tags` and
    `signatures` concern the first model alone; the second is matched to it.
    """
    asked = Checks(**checks)
    first = open_package(
        before,
        inputs=inputs,
        outputs=outputs,
        checkpoint=checkpoint,
        tags=tags,
        signatures=signatures,
        python=asked.before_python or asked.python,
        trust=asked.trust,
    )
    second = open_second(after, inputs, outputs, asked)
    notes = list(first.notes)
    with Bench(asked.timeout) as bench:
        verifier = Verifier(bench, asked)
        subjects = subject_of(bench, before, first), subject_of(bench, after, second)
        result = verifier.verify(*subjects, partial(narrowing, shapes=shapes, values=values))
        if result.verdict == "different":
            with suppress(TftrimError):  # the verdict stands without it
                found = verifier.locate(result, *(flattened(bench, subject) for subject in subjects))
                result = result._replace(first_difference=found)
    return result._replace(notes=[*notes, *result.notes])


def open_second(source: Source, inputs: Names | None, outputs: Names | None, asked: Checks) -> Package:
    """A model that was optimized with `KEY=TENSOR` knows that tensor by its key."""

    def by_key(names: Names | None) -> list[str] | None:
        ends = ends_of(names)
        return None if ends is None else [key or name for key, name in ends]

    read = partial(open_package, source, python=asked.python, trust=asked.trust)
    with suppress(InputError):
        if given_keys(inputs, outputs):
            return read(inputs=by_key(inputs), outputs=by_key(outputs))
    return read(inputs=inputs, outputs=outputs)


def checks_of(request: Request) -> Checks:
    return Checks(**{field.name: getattr(request, field.name) for field in dataclasses.fields(Checks)})


def write_comparable(
    bench: Bench, variant: Package, kind: formats.Format, original: Package, request: Request
) -> Subject:
    """An optimized package, whose signatures then pair up with the original's."""
    subject = bench.write(variant, kind)
    if request.rename:
        variant.modules = list(map(with_former_keys, variant.modules, original.modules))
    return subject


def verify_optimized(
    source: Source,
    original: Package,
    optimized: Package,
    kind: formats.Format | None,
    request: Request,
    journal: Journal,
    optimize_anew: Callable[[Journal, Container], Package],
) -> Verification:
    """Raise ModelError unless the optimized package, written as `kind`, gives the answers of the original."""
    kind = runnable_format(kind, original)
    container = kind.container
    variant = (
        copy_package(optimized) if optimized.target.container is container else optimize_anew(Journal(), container)
    )

    def agrees(limited: Journal) -> bool:
        with bench.borrowed(optimize_anew(limited, container), kind) as subject:
            return verifier.agrees(subject)

    with Bench(request.timeout) as bench:
        verifier = Verifier(bench, checks_of(request))
        with journal.phase("verification"):
            before = subject_of(bench, source, original)
            if request.channels_last:
                before = runnable_on_cpus(bench, before, optimized.notes)
            after = write_comparable(bench, variant, kind, original, request)
            result = verifier.verify(before, after, partial(narrowing, shapes=request.shapes, values=request.values))
        if result.verdict == "different" and request.is_lossy:
            advice = "measure on real inputs with --feed, or allow more with --tolerance"
            raise ModelError(f"the error is too large, so no model was written; {advice}", _problems(result))
        if result.verdict == "different":
            with journal.phase("bisection"):
                problems = [*_problems(result), find_culprit(journal.total, agrees)]
            raise ModelError("the optimized model gives other answers, so none was written", problems)
    if result.verdict == "unproven":
        advice = f"give real, varied inputs with --feed, or leave out --{'tune' if request.tune else 'verify'}"
        raise ModelError(f"verification showed nothing, so no model was written; {advice}", _problems(result))
    if slowdowns := [Problem("error", None, line, "slower") for line in result.slowdowns()]:
        raise ModelError("the optimized model is too slow, so none was written", slowdowns)
    optimized.notes += result.notes
    return result


def _problems(result: Verification) -> list[Problem]:
    return [Problem("error", None, f"output {remark}", result.verdict) for remark in result.remarks(result.verdict)]
