"""`tftrim.optimize`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tftrim.analysis import Conflict
from tftrim.api.arguments import Shapes, declared_shapes, fixed_values
from tftrim.api.collector import paused_collector
from tftrim.api.model import Model, Names, Source, name_list, open_package
from tftrim.core.errors import InputError, ModelError, Problem, listed
from tftrim.edit.inputs import cut_at_inputs, fix_inputs
from tftrim.formats import Package
from tftrim.formats.saved_model.biases import separate_biases
from tftrim.ir import Module
from tftrim.ir.lookup import find_value
from tftrim.ir.naming import settle_names
from tftrim.ir.resources import VARIABLE_OPS, needed_resources
from tftrim.report.summary import Summary, count_needed_ops
from tftrim.rewrite import Job, Journal, Math, Settings
from tftrim.targets import Target
from tftrim.targets.releases import Release
from tftrim.transforms.lower.stage import lower_module
from tftrim.transforms.objects import optimize_exported_functions, within_functions
from tftrim.transforms.pipeline import all_steps
from tftrim.transforms.quantize.storage import compress_weights, find_storage
from tftrim.transforms.rounds import optimize_module
from tftrim.validate import TOLERATED_CODES, conflict_problems, structural_problems
from tftrim.validate.target import target_problems


class Options(NamedTuple):
    """The choices of one optimization; see `optimize`."""

    math: str = "safe"
    shapes: Shapes | None = None
    values: Mapping[str, Any] | None = None
    keep: Names = ()
    skip: Names = ()
    only: Names | None = None
    enable: Names = ()
    keep_objects: bool = False
    target: str | None = None
    weights: str | None = None

    def settings(self, notes: list[str]) -> Settings:
        math = Math.named(self.math)
        skip, enable = name_list(self.skip) or (), name_list(self.enable) or ()
        steps = all_steps().select(math, skip=skip, only=name_list(self.only), enable=enable)
        return Settings(steps, math, Target.parse(self.target, notes))


def optimize(
    source: Source,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    shapes: Shapes | None = None,
    values: Mapping[str, Any] | None = None,
    math: Literal["exact", "safe", "fast"] = "safe",
    keep: Names = (),
    skip: Names = (),
    only: Names | None = None,
    enable: Names = (),
    target: str | None = None,
    weights: Literal["float16", "int8"] | None = None,
    verify: bool = False,
    keep_objects: bool = False,
) -> Model:
    """A smaller model that gives the same answers. Raises ModelError if the part that the outputs need is broken.

    `shapes` fixes inputs' sizes and `values` turns inputs into constants. `keep` names inner tensors that must
    survive. `skip`, `only` and `enable` name rules or groups of them. `keep_objects` keeps a SavedModel's Python
    objects and variables, and optimizes only inside its functions. `target` is the TensorFlow release that must run
    the result, such as "1.15". `verify` runs both models, and raises ModelError unless they agree.
    `weights` stores large weights in fewer bits; the answers then change, and `verify` reports by how much.
    """
    options = Options(
        math=math,
        shapes=shapes,
        values=values,
        keep=keep,
        skip=skip,
        only=only,
        enable=enable,
        keep_objects=keep_objects,
        target=target,
        weights=weights,
    )
    with paused_collector():
        package = open_package(source, inputs=inputs, outputs=outputs)
        if not verify:
            return Model(package, optimize_package(package, options, Journal()))
        from tftrim.api.verify import optimize_verified

        return Model(package, optimize_verified(source, package, options, Journal()))


def optimize_package(package: Package, options: Options, journal: Journal) -> Summary:
    """Optimize in place."""
    settings = options.settings(package.notes)
    package.target, release = settings.target, settings.target.release
    storage = None if options.weights is None else find_storage(options.weights)
    warnings: list[Problem] = []
    _choose_objects(package, options)
    with journal.phase("validation"):
        package.verify_weights()
        before = count_needed_ops(package.modules)
    for module in package.modules:
        _optimize(module, options, settings, journal, warnings)
    _note_unsaved_variables(package)
    if storage is not None:
        with journal.phase("compression"):
            count = sum(compress_weights(module, storage, journal) for module in package.modules)
        effect = "the answers will change; --verify shows by how much" if count else "none was large and in range"
        package.notes.append(f"stored {count} weight tensor(s) as {options.weights}: {effect}")
    for module in package.modules:
        lower_module(Job(module, settings, journal))
    if release is not None:
        _retarget(package, release, journal)
    return Summary(before, count_needed_ops(package.modules), package.size, journal.counts, warnings, journal.timings)


def adapt_to_saved_model(package: Package, summary: Summary) -> Summary:
    """Respell in place what the writer would, so that the summary and the report show the ops that the file has."""
    return summary._replace(ops_after=count_needed_ops(package.modules)) if separate_biases(package) else summary


def _choose_objects(package: Package, options: Options) -> None:
    if not options.keep_objects:
        package.require_signature("export it with one, or pass --keep-objects")
        package.drop_objects()
        return
    from tftrim.formats.saved_model.objects import keep_objects

    if options.shapes or options.values or options.keep:
        raise InputError("--keep-objects leaves the top-level graph as it is; drop --shape, --set and --keep")
    if options.weights:
        raise InputError("--keep-objects keeps the weights as variables, which --weights cannot shrink; drop one")
    keep_objects(package)


def _optimize(module: Module, options: Options, settings: Settings, journal: Journal, warnings: list[Problem]) -> None:
    def refuse_conflicts(conflicts: Sequence[Conflict]) -> None:
        refuse_errors(conflict_problems(conflicts), warnings)

    if options.keep_objects:
        optimize_exported_functions(Job(module, within_functions(settings), journal))
        return
    if not module.graph.sink.predecessors:
        raise InputError("the model has no outputs; name them with --outputs")
    _keep(module, name_list(options.keep) or [])
    with journal.phase("validation"):
        refuse_errors(structural_problems(module, needed_only=True), warnings)
    declared = cut_at_inputs(module, declared_shapes(module, options.shapes))
    fix_inputs(module, fixed_values(module, options.values))
    optimize_module(Job(module, settings, journal, declared), refuse_conflicts)
    settle_names(module.graph)


def _note_unsaved_variables(package: Package) -> None:
    """Whoever forgot the checkpoint would learn of it only when the result fails to run."""
    module = package.modules[0]
    if package.kind == "SavedModel" or module.restorers or VARIABLE_OPS.isdisjoint(n.op for n in module.graph.nodes):
        return
    if names := [places[0][1].name for each, places in needed_resources(module).items() if each.op in VARIABLE_OPS]:
        package.notes.append(f"variables without a saved value: {listed(names)}; --checkpoint gives them one")


def _retarget(package: Package, release: Release, journal: Journal) -> None:
    """A bisection stops rewriting halfway, where ops may remain that the whole run removes."""
    with journal.phase("retargeting"):
        problems = list(dict.fromkeys(each for module in package.modules for each in target_problems(module, release)))
    if problems and not journal.is_full:
        count = "1 obstacle remains" if len(problems) == 1 else f"{len(problems)} obstacles remain"
        raise ModelError(f"{release} cannot run the model: {count}, starting with {problems[0].message}", problems)


def _keep(module: Module, names: list[str]) -> None:
    """A kept tensor is a result that no signature names."""
    graph, nodes = module.graph, module.graph.by_name() if names else {}
    for value in (find_value(nodes, name) for name in names):
        if value.name not in graph.result_names:
            graph.set_results([*graph.results, value], [*graph.result_names, value.name])


def refuse_errors(problems: Sequence[Problem], warnings: list[Problem]) -> None:
    errors = [each for each in problems if each.severity == "error" and each.code not in TOLERATED_CODES]
    if errors:
        count = "1 error" if len(errors) == 1 else f"{len(errors)} errors"
        first = f"{errors[0].node}: {errors[0].message}" if errors[0].node else errors[0].message
        raise ModelError(f"the part of the model that the outputs need has {count}, starting with {first}", errors)
    warnings += [each._replace(severity="warning") for each in problems]
