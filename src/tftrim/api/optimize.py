"""`tftrim.optimize`, and the way through the stages that it shares with the command."""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Concatenate, ParamSpec

from tftrim import formats
from tftrim.api import stages
from tftrim.api.collector import paused_collector
from tftrim.api.lowering import lower
from tftrim.api.model import Model, Source, copy_package, name_list, open_package
from tftrim.api.preparing import prepare
from tftrim.api.request import Request
from tftrim.core.errors import InputError, Problem, listed, nearest
from tftrim.formats import Package
from tftrim.formats.paths import local_name, local_path
from tftrim.report.quantization import Quantization
from tftrim.report.summary import Summary, count_needed_ops
from tftrim.rewrite import Journal
from tftrim.targets import Container, Runtime

if TYPE_CHECKING:
    from tftrim.api.report import Report
    from tftrim.runtime.tuning.result import Tuning

Options = ParamSpec("Options")


class Optimization:
    """One run of a request: make it, `simplify`, then `finish`. What is sure to fail is refused before the work."""

    def __init__(self, source: Source, request: Request, on_phase: Callable[[str], None] | None = None) -> None:
        self.source = source
        self.request = request
        self.journal = Journal(keeps_fates=request.report is not None, on_phase=on_phase)
        self._warnings: list[Problem] = []
        with self.journal.phase("reading"):
            self.package = open_package(
                source,
                inputs=request.inputs,
                outputs=request.outputs,
                checkpoint=request.checkpoint,
                tags=request.tags,
                signatures=request.signatures,
                python=request.before_python or request.python,
                trust=request.trust,
                keep=request.keep,
                serve=request.serve,
                function=request.function,
            )
        self.settings = request.settings(self.package.notes)
        self.format = (
            None if request.output is None else formats.check_destination(self.package, request.output, request.force)
        )
        self.container = (self.format or formats.own_format(self.package)).container
        if self.format is None and self.settings.target.runtime is Runtime.OPENCV:
            self.container = Container.GRAPH_DEF
        self._report = None if request.report is None else self._start_report(local_name(request.report))
        if request.tune is not False:
            self._refuse_futile_tuning()
        if request.warmup and self.format not in (None, formats.SAVED_MODEL):
            raise InputError("only a SavedModel holds warm-up requests; end the output path with a slash")
        with self.journal.phase("validation"):
            self._ops_before = count_needed_ops(self.package.modules)
        prepare(self.package, request, self.settings, self.journal)
        self._original = copy_package(self.package) if request.runs_tensorflow else None

    def simplify(self) -> None:
        stages.choose_objects(self.package, self.request)
        with self.journal.phase("validation"):
            self.package.verify_weights()
        stages.edit(self.package, self.request, self.settings, self.journal, self._warnings)
        stages.simplify(self.package, self.request, self.container, self.settings, self.journal, self._warnings)

    def finish(self) -> Summary:
        """Lower the package, and verify it, write it and report on it as far as the request asks."""
        kept_float = name_list(self.request.keep_float) or ()
        layer_errors = self._measure_layers() if self.request.measures_layers else {}
        package, request, journal = self.package, self.request, self.journal
        tuning = self._tune() if request.tune else None
        lower(package, self.container, self.settings, journal)
        if unknown := [name for name in kept_float if name not in journal.dense_layers]:
            hint = nearest(unknown[0], journal.dense_layers)
            package.notes.append(f"--keep-float has no effect on {listed(unknown)}, which is no dense layer{hint}")
        ops_after, verification, size = count_needed_ops(package.modules), None, None
        if self._original is not None:
            from tftrim.api.verify import verify_optimized

            verification = verify_optimized(
                self.source, self._original, package, self.format, request, journal, self._variant
            )
        if request.output is not None:
            with journal.phase("writing"):
                size = formats.write(package, request.output, force=request.force)
        summary = Summary(
            self._ops_before, ops_after, package.size, size, journal, self._warnings, verification, tuning
        )
        if request.quantize:
            summary = summary._replace(quantization=Quantization.of(journal, layer_errors))
        if self._report is not None:
            self._report.write(summary)
        return summary

    def _measure_layers(self) -> dict[str, float]:
        """Afterwards the request keeps the worst layers in float, and asks for the time to the first answer."""
        from tftrim.api.quantizing import worst_layers

        assert self._original is not None
        request, kind = self.request, self.format or formats.own_format(self.package)
        errors = worst_layers(self.source, self._original, self.package, kind, request, self.journal)
        self.request = replace(request, keep_float=[*(name_list(request.keep_float) or ()), *errors], time=True)
        self.settings = self.request.settings([])
        return errors

    def _refuse_futile_tuning(self) -> None:
        if not self.request.tuning_seconds > 0:
            raise InputError("--tune takes a number of seconds above 0")
        if self.container is Container.TFJS or self.settings.target.runtime is Runtime.OPENCV:
            raise InputError("--tune times the model in TensorFlow, which says nothing of another runtime; drop it")

    def _tune(self) -> Tuning:
        """Afterwards the settings are those of the winner."""
        from tftrim.api.tuning import tune, with_choices

        assert self._original is not None
        kind = self.format or formats.own_format(self.package)
        tuning = tune(self.source, self._original, self.package, kind, self.request, self.journal)
        self.settings = with_choices(self.request, [outcome.choice for outcome in tuning.kept]).settings([])
        return tuning

    def _variant(self, journal: Journal, container: Container) -> Package:
        """The original, optimized anew."""
        assert self._original is not None
        gc.collect()  # the collector is paused, and each variant leaves a whole graph behind
        package = copy_package(self._original)
        stages.choose_objects(package, self.request)
        stages.edit(package, self.request, self.settings, journal, [])
        stages.simplify(package, self.request, self.container, self.settings, journal, [])
        lower(package, container, self.settings, journal)
        return package

    def _start_report(self, path: str) -> Report:
        from tftrim.api.report import Report

        place = self.format.place(local_path(self.request.output)) if self.format and self.request.output else None
        return Report(path, self.package, place, self.request.shapes, self.journal)


def _with_options_of(
    make_request: Callable[Options, Request],
) -> Callable[[Callable[[Source, Request], Model]], Callable[Concatenate[Source, Options], Model]]:
    """Let a function take the fields of its request as keyword arguments, which type checkers then know."""

    def decorate(function: Callable[[Source, Request], Model]) -> Callable[Concatenate[Source, Options], Model]:
        def with_options(source: Source, *arguments: Options.args, **options: Options.kwargs) -> Model:
            return function(source, make_request(*arguments, **options))

        with_options.__doc__, with_options.__name__ = function.__doc__, function.__name__
        return with_options  # type: ignore[return-value]  # `source` may also be given by name

    return decorate


@_with_options_of(Request)
def optimize(source: Source, request: Request) -> Model:
    """A faster model that gives the same answers. Raises ModelError if the part that the outputs need is broken.

    The keyword arguments are the flags of `tftrim optimize`, with `shapes` for `--shape`, `values` for `--set` and
    `feeds` for `--feed`. Without `output` nothing is written until `Model.save`.
    """
    with paused_collector():
        run = Optimization(source, request)
        run.simplify()
        simplified = copy_package(run.package)
        summary = run.finish()
        simplified.notes = run.package.notes
        return Model(simplified, summary, run.settings)
