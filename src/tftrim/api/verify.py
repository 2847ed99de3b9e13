"""`tftrim.verify`, and an optimization that checks its own result."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tftrim import formats
from tftrim.api.arguments import Shapes, declared_shapes, fixed_values
from tftrim.api.model import Names, Source, copy_package, open_package
from tftrim.api.optimize import Options, optimize_package
from tftrim.core.dims import Shape
from tftrim.core.errors import ModelError, Problem
from tftrim.core.tensors import Tensor
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import model_file_in
from tftrim.ir import Module
from tftrim.report.summary import Summary
from tftrim.rewrite import Journal
from tftrim.runtime import Checks, Subject, Verification, Verifier, find_culprit
from tftrim.runtime.feeds import FeedSource

_SCRATCH_NAMES: dict[str | None, str] = {"GraphDef": "after.pb", "text GraphDef": "after.pbtxt", "SavedModel": "after/"}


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
    listed = [feeds] if isinstance(feeds, str | os.PathLike | Mapping) else feeds
    checks = Checks(
        listed, seed, tolerance, python=python, before_python=before_python, timeout=timeout, trust=trust, time=time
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


def optimize_verified(
    source: Source, package: Package, options: Options, journal: Journal, destination: str = "", **checks: Any
) -> Summary:
    """Optimize in place, and raise ModelError unless the result, in the format of `destination`, passes.

    `checks` are fields of `Checks`.
    """
    original = copy_package(package)
    kind = formats.output_kind(package, destination) if destination else None
    name = _SCRATCH_NAMES.get(kind) or ("after.pb" if _is_bare_graph(package) else "after/")

    def agrees(limited: Journal) -> bool:
        optimize_package(variant := copy_package(original), options, limited)
        return verifier.agrees(verifier.write(variant, name))

    is_lossy = options.weights is not None and checks.get("tolerance") is None
    with Verifier(Checks(**checks, is_lossy=is_lossy)) as verifier:
        summary = optimize_package(package, options, journal)
        with journal.phase("verification"):
            before, after = _subject(verifier, source, original, "before"), verifier.write(copy_package(package), name)
            result = verifier.verify(before, after, partial(_narrowing, shapes=options.shapes, values=options.values))
        if result.verdict == "different":
            with journal.phase("bisection"):
                problems = [*_problems(result), find_culprit(journal.total, agrees)]
            raise ModelError("the optimized model gives other answers, so none was written", problems)
    if not result:
        advice = "give inputs with --feed, or leave out --verify"
        raise ModelError(f"verification showed nothing, so no model was written; {advice}", _problems(result))
    package.notes += result.notes
    return summary._replace(verification=result)


def _subject(verifier: Verifier, source: Source, package: Package, name: str) -> Subject:
    """TensorFlow reads the user's own files wherever it can, so that a fault in tftrim's reading shows too."""
    is_bare_graph = _is_bare_graph(package)
    if isinstance(source, str | os.PathLike) and package.path and (is_bare_graph or _is_whole(package, Path(source))):
        return Subject(package, package.path)
    path = verifier.write(copy_package(package), f"{name}.pb" if is_bare_graph else f"{name}/").path
    return Subject(package, path)


def _is_bare_graph(package: Package) -> bool:
    return package.kind == "GraphDef" and package.weights is None


def _is_whole(package: Package, source: Path) -> bool:
    """Whether it is a SavedModel, and loading its folder opens the very files that were read."""
    folder = package.path
    if package.kind != "SavedModel" or folder is None or not folder.is_dir():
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
