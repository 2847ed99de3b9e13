"""Spell a package for the container in which it is about to be written."""

from __future__ import annotations

from tftrim.core.errors import InputError, ModelError
from tftrim.formats import Package
from tftrim.ir.naming import settle_names
from tftrim.rewrite import Job, Journal, Settings
from tftrim.targets import Container, Runtime, Target
from tftrim.targets.releases import Release
from tftrim.transforms.lower.stage import lower_module
from tftrim.transforms.objects import lower_exported_functions, within_functions
from tftrim.transforms.pipeline import all_steps
from tftrim.validate.target import target_problems


def lower(package: Package, container: Container, settings: Settings | None, journal: Journal) -> None:
    """In place. A package that was not optimized has no `settings`, and gets only what the container demands."""
    settings = settings or _demands_of(container)
    if settings.target.runtime is Runtime.OPENCV and container is not Container.GRAPH_DEF:
        raise InputError("OpenCV reads only frozen graphs; name the output NAME.pb")
    if container is Container.TFJS and (runtime := settings.target.runtime) is not Runtime.ANY:
        raise InputError(f"a model.json is for TensorFlow.js, not for --target {runtime.name.lower()}; drop one")
    package.target = settings.target._replace(container=container, opencv_obstacles=package.opencv_obstacles)
    settings = settings._replace(target=package.target)
    for module in package.modules:
        if package.keeps_objects:
            lower_exported_functions(Job(module, within_functions(settings), journal))
        else:
            lower_module(Job(module, settings, journal))
            settle_names(module.graph)
    package.notes += [note for note in journal.take_notes() if note not in package.notes]
    # A bisection stops rewriting halfway, where ops may remain that the whole run removes.
    if package.target.release is not None and not journal.is_full:
        _refuse_obstacles(package, package.target.release)


def _demands_of(container: Container) -> Settings:
    target = Target(container=container)
    return Settings(all_steps().where(lambda step: step.is_required and step.when(target) and not step.when(Target())))


def _refuse_obstacles(package: Package, release: Release) -> None:
    problems = list(dict.fromkeys(each for module in package.modules for each in target_problems(module, release)))
    if problems:
        count = "1 obstacle remains" if len(problems) == 1 else f"{len(problems)} obstacles remain"
        raise ModelError(f"{release} cannot run the model: {count}, starting with {problems[0].message}", problems)
