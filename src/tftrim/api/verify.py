"""`tftrim.verify`, and an optimization that checks its own result."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tftrim import formats
from tftrim.api.arguments import Shapes, declared_shapes, fixed_values
from tftrim.api.lowering import lower
from tftrim.api.model import Model, Names, Source, copy_package, open_package
from tftrim.api.request import Request
from tftrim.core.dims import Shape
from tftrim.core.errors import ModelError, Problem
from tftrim.core.tensors import Tensor
from tftrim.formats import Package
from tftrim.formats.paths import local_path
from tftrim.formats.saved_model.layout import model_file_in
from tftrim.ir import Module
from tftrim.rewrite import Journal
from tftrim.runtime import Checks, Subject, Verification, Verifier, find_culprit
from tftrim.runtime.inputs.feeds import FeedSource
from tftrim.targets import Container

_SCRATCH_NAMES = {formats.GRAPH_DEF: "after.pb", formats.TEXT_GRAPH_DEF: "after.pbtxt", formats.SAVED_MODEL: "after/"}


def verify(
    before: Source,
    after: Source,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    shapes: Shapes | None = None,
    values: Mapping[str, Any] | None = None,
    feeds: FeedSource | Sequence[FeedSource] = (),
    seed: int = 0,
    tolerance: float | None = None,
    python: str | os.PathLike[str] | None = None,
    before_python: str | os.PathLike[str] | None = None,
    timeout: float = 600,
    trust: bool = False,
    time: bool = False,
) -> Verification:
    """Run both models in TensorFlow and compare every output of every signature. The result is true if they agree.

    `feeds` are dicts of arrays or .npz files; without them, inputs are generated from `seed`. `python` is the
    interpreter whose TensorFlow runs the models, and `before_python` another for the first alone. `trust` allows ops
    that touch files or run code.
    """
    checks = Checks(
        _listed(feeds),
        seed,
        tolerance,
        python=python,
        before_python=before_python,
        timeout=timeout,
        trust=trust,
        time=time,
    )
    return verify_sources(before, after, checks, shapes, values, inputs=inputs, outputs=outputs)


def verify_sources(
    before: Source,
    after: Source,
    checks: Checks,
    shapes: Shapes | None,
    values: Mapping[str, Any] | None,
    **reading: Any,
) -> Verification:
    """Tags, signatures and a checkpoint concern the first model alone; the second is matched to it."""
    first = open_package(before, **reading)
    second = open_package(after, inputs=reading["inputs"], outputs=reading["outputs"])
    notes = list(first.notes)
    with Verifier(checks) as verifier:
        subjects = _subject(verifier, before, first, "before"), _subject(verifier, after, second, "after")
        result = verifier.verify(*subjects, partial(_narrowing, shapes=shapes, values=values))
    return result._replace(notes=[*notes, *result.notes])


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
    kind = kind if kind in _SCRATCH_NAMES else formats.own_format(original)
    name, container = _SCRATCH_NAMES[kind], kind.container
    variant = (
        copy_package(optimized) if optimized.target.container is container else optimize_anew(Journal(), container)
    )

    def agrees(limited: Journal) -> bool:
        return verifier.agrees(verifier.write(optimize_anew(limited, container), name))

    given = {field: getattr(request, field) for field in Checks._fields if hasattr(request, field)}
    is_lossy = request.weights is not None and request.tolerance is None
    with Verifier(Checks(**given)._replace(feeds=_listed(request.feeds), is_lossy=is_lossy)) as verifier:
        with journal.phase("verification"):
            before, after = _subject(verifier, source, original, "before"), verifier.write(variant, name)
            result = verifier.verify(before, after, partial(_narrowing, shapes=request.shapes, values=request.values))
        if result.verdict == "different":
            with journal.phase("bisection"):
                problems = [*_problems(result), find_culprit(journal.total, agrees)]
            raise ModelError("the optimized model gives other answers, so none was written", problems)
    if not result:
        advice = "give inputs with --feed, or leave out --verify"
        raise ModelError(f"verification showed nothing, so no model was written; {advice}", _problems(result))
    optimized.notes += result.notes
    return result


def _listed(feeds: FeedSource | Sequence[FeedSource]) -> Sequence[FeedSource]:
    return [feeds] if isinstance(feeds, str | os.PathLike | Mapping) else feeds


def _subject(verifier: Verifier, source: Source, package: Package, name: str) -> Subject:
    """TensorFlow reads the user's own files wherever it can, so that a fault in tftrim's reading shows too."""
    kind = formats.own_format(package)
    if (
        isinstance(source, str | os.PathLike)
        and package.path
        and (kind is formats.GRAPH_DEF or _is_whole(package, local_path(source)))
    ):
        return Subject(package, package.path)
    settings = source._settings if isinstance(source, Model) else None
    lower(written := copy_package(package), kind.container, settings, Journal())
    return Subject(package, verifier.write(written, f"{name}.pb" if kind is formats.GRAPH_DEF else f"{name}/").path)


def _is_whole(package: Package, source: Path) -> bool:
    """Whether it is a SavedModel, and loading its folder opens the very files that were read."""
    folder = package.path
    if folder is None or not package.is_folder:
        return False
    is_loaded_file = source.is_dir() or model_file_in(folder) == source
    return is_loaded_file and all(file.is_relative_to(folder) for file in package.files)


def _narrowing(
    module: Module, shapes: Shapes | None, values: Mapping[str, Any] | None
) -> tuple[dict[str, Shape], dict[str, Tensor]]:
    return (
        {value.name: shape for value, shape in declared_shapes(module, shapes).items()},
        {value.name: tensor for value, tensor in fixed_values(module, values).items()},
    )


def _problems(result: Verification) -> list[Problem]:
    return [Problem("error", None, f"output {remark}", result.verdict) for remark in result.remarks(result.verdict)]
