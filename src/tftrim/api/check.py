"""`tftrim.check`."""

from __future__ import annotations

from tftrim.api.arguments import RefusedShapeError, Shapes, declared_shapes
from tftrim.api.collector import paused_collector
from tftrim.api.model import Names, Source, open_package
from tftrim.api.shapes import survey_signatures
from tftrim.core.errors import Problem
from tftrim.formats import Package
from tftrim.ir import Module
from tftrim.report.risks import risk_problems
from tftrim.targets import Runtime, Target
from tftrim.validate import TOLERATED_CODES, find_problems
from tftrim.validate.files import file_problems
from tftrim.validate.serving import serving_problems
from tftrim.validate.target import target_problems


def check(
    source: Source,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    shapes: Shapes | None = None,
    target: str | None = None,
) -> list[Problem]:
    """Every fault of the model, then what would make its deployment fail. `shapes` adds what such inputs would meet.

    With `target`, such as "1.15" or "opencv", also what that runtime refuses.
    """
    with paused_collector():
        return check_package(open_package(source, inputs=inputs, outputs=outputs), shapes, target)


def check_package(package: Package, shapes: Shapes | None, target: str | None = None) -> list[Problem]:
    """The MetaGraphs of a SavedModel are much alike, so a problem that several share is listed once."""
    runtime, release, *_ = Target.parse(target, package.notes)
    problems = [problem for module in package.modules for problem in file_problems(package, module)]
    problems += [problem for module in package.modules for problem in _check_module(module, shapes)]
    problems += serving_problems(package)
    is_sound = all(each.severity == "warning" or each.code in TOLERATED_CODES for each in problems)
    if is_sound:  # otherwise a risk may only follow from an error
        problems += _risks(package, shapes, runtime)
    if is_sound and runtime is Runtime.OPENCV:
        from tftrim.api.check_opencv import opencv_problems

        problems += opencv_problems(package, shapes)
    if release is not None:
        problems += [problem for module in package.modules for problem in target_problems(module, release)]
    return list(dict.fromkeys(problems))


def _risks(package: Package, shapes: Shapes | None, runtime: Runtime) -> list[Problem]:
    bound = [module.signatures for module in package.modules]
    try:
        return risk_problems(survey_signatures(package, shapes), runtime)
    finally:
        for module, signatures in zip(package.modules, bound):
            module.bind(signatures)


def _check_module(module: Module, shapes: Shapes | None) -> list[Problem]:
    try:
        declared = declared_shapes(module, shapes)
    except RefusedShapeError as error:
        return [Problem("error", error.node, str(error), "shape-conflict"), *find_problems(module)]
    return find_problems(module, declared)
