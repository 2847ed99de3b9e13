"""Run two models in TensorFlow and compare them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tftrim.core.dims import Shape
from tftrim.core.errors import ModelError
from tftrim.core.tensors import Tensor
from tftrim.ir import Module
from tftrim.runtime.bench import Bench, Subject
from tftrim.runtime.child import Child, RunError, Setup
from tftrim.runtime.inputs.feeds import assign_feed, read_feeds
from tftrim.runtime.inputs.planning import Inputs
from tftrim.runtime.racing import race
from tftrim.runtime.safety import refuse_outside_ops
from tftrim.runtime.session import ModelFile, Query, Session
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.comparison import Output
from tftrim.runtime.verification.locating import Divergence, Side, first_divergence
from tftrim.runtime.verification.pairing import (
    narrowed_inputs,
    pair_modules,
    pair_signatures,
    retyped_inputs,
    signature_changes,
)
from tftrim.runtime.verification.result import Timing, Verification
from tftrim.runtime.verification.trial import Original, Trial
from tftrim.runtime.workload import Workload
from tftrim.targets import Runtime
from tftrim.targets.cpu import may_crawl_with_onednn

Narrowing = Callable[[Module], tuple[Mapping[str, Shape], Mapping[str, Tensor]]]
"""Gives the shapes and values to which the user narrowed a module's tensors, by name."""

_GRAVITY = ("unproven", "same", "approximate", "different")
"""Of an output's verdicts under several settings, the gravest holds."""


class Setting(NamedTuple):
    """The children that run the original and the other model under one setting of oneDNN."""

    before: Child
    after: Child

    @property
    def name(self) -> str:
        return "with oneDNN" if self.after.start().has_onednn else "without oneDNN"


class Verifier:
    def __init__(self, bench: Bench, checks: Checks) -> None:
        self.checks = checks
        self.trials: list[Trial] = []
        self._bench = bench
        self._feeds = read_feeds(checks.feeds)
        self._settings: list[Setting] = []
        self.notes: list[str] = []
        self._changes: list[str] = []

    def plan(self, before: Subject, after: Subject, narrowing: Narrowing) -> list[tuple[Trial, Module]]:
        """How to call each graph of the original and its counterpart. Refuses a model that must not run."""
        for subject in (before, after):
            subject.package.require_signature("only signatures can be run, so export it with one")
        modules = list(pair_modules(before.package.modules, after.package.modules))
        for original, other in modules if not self.checks.trust else ():
            refuse_outside_ops(before.package, original, "the model" if before is after else "the original")
            refuse_outside_ops(after.package, other, "the second model")
        return [(self._trial(before, original, other, narrowing), other) for original, other in modules]

    def verify(self, before: Subject, after: Subject, narrowing: Narrowing) -> Verification:
        checks, planned = self.checks, self.plan(before, after, narrowing)
        settings = [self._setting(onednn) for onednn in (False, True)[checks.runtime is Runtime.ONEDNN :]]
        self.trials = [trial for trial, _ in planned]
        for trial in self.trials:
            trial.record(settings[0].before)
            self.notes += trial.notes
        self._settings = list({setting.name: setting for setting in reversed(settings)}.values())[::-1]
        files = [after.file(other) for _, other in planned]
        outputs = self._compare(files)
        versions = settings[0].before.start().version, settings[0].after.start().version
        names = [setting.name for setting in self._settings]
        result = Verification(outputs, versions, [], self.notes, names, checks, self._changes)
        if (checks.time or checks.max_slowdown) and result.verdict != "different":
            result.timings.extend(each for trial, file in zip(self.trials, files) for each in self._time(trial, file))
        return result

    def agrees(self, other: Subject) -> bool:
        """Whether a variant of the model that `verify` judged agrees with the original, on that one's TensorFlow."""
        return all(
            output.status != "different"
            for child, _ in self._settings
            for trial, module in zip(self.trials, other.package.modules)
            for output in trial.compare(child, child, other.file(module))
        )

    def locate(self, result: Verification, before: Subject, after: Subject) -> Divergence | None:
        """The subjects are those that `verify` judged, with their calls inlined."""
        output = next(each for each in result.outputs if each.status == "different")
        for trial, (original, other) in zip(self.trials, pair_modules(before.package.modules, after.package.modules)):
            if output.worst_call is None or output.signature not in [
                trial.original.prefix + key for key in trial.before
            ]:
                continue
            key, feed, _ = trial.calls[output.worst_call]
            setting = next(each for each in self._settings if trial.is_served(output.worst_call, each.before))
            with (
                Session(setting.before, before.file(original), optimizers=False) as old,
                Session(setting.after, after.file(other), optimizers=False) as new,
            ):
                sides = (
                    Side(original, old, Query.of(trial.before[key], feed)),
                    Side(other, new, Query.of(trial.after[key], feed)),
                )
                return first_divergence(*sides, 0.0 if self.checks.is_exact else trial.rounding)
        return None

    def _setting(self, onednn: bool | None, threads: int = 0) -> Setting:
        pythons = self.checks.before_python or self.checks.python, self.checks.python
        return Setting(*(self._bench.child(Setup(python, onednn, threads)) for python in pythons))

    def _trial(self, before: Subject, original: Module, other: Module, narrowing: Narrowing) -> Trial:
        pairs = pair_signatures(original, other, self.notes)
        shapes, values = narrowing(original)
        shapes = narrowed_inputs(original, other, pairs) | dict(shapes)
        self._changes += signature_changes(original, other, pairs)
        feeds = [assign_feed(feed, original, self.notes) for feed in self._feeds]
        inputs = Inputs(feeds, shapes, values, self.checks.seed, retyped_inputs(original, other, pairs))
        prefix = f"{','.join(original.tags)}/" if len(before.package.modules) > 1 else ""
        return Trial(
            Original(original, before.file(original), before.package.folder, prefix), pairs, inputs, self.checks
        )

    def _compare(self, files: Sequence[ModelFile]) -> list[Output]:
        verdicts: dict[tuple[str, str], dict[str, Output]] = {}
        for setting in self._settings:
            for trial, file in zip(self.trials, files):
                for output in self._compare_under(setting, trial, file):
                    verdicts.setdefault(output[:2], {})[setting.name] = output
        return [self._gravest(outputs) for outputs in verdicts.values()]

    def _compare_under(self, setting: Setting, trial: Trial, file: ModelFile) -> list[Output]:
        """An original that is very slow with oneDNN runs so only if its answers without do not settle the matter."""
        first = self._settings[0].before
        if setting.before is not first and not self.checks.is_exact and may_crawl_with_onednn(trial.original.module):
            outputs = trial.compare(first, setting.after, file)
            if all(each.status in ("same", "approximate") for each in outputs):
                return outputs
        return trial.compare(*setting, file)

    def _gravest(self, outputs: Mapping[str, Output]) -> Output:
        """A remark that does not hold under all settings names its own."""
        worst = max(outputs.values(), key=lambda each: (_GRAVITY.index(each.status), each.relative_error or 0))
        remarks = {each.status: f"{name}, {each.remark}" for name, each in outputs.items() if each.remark}
        if not remarks or all(each.status == worst.status and each.remark for each in outputs.values()):
            return worst
        return worst._replace(remark=remarks[max(remarks, key=_GRAVITY.index)])

    def _time(self, trial: Trial, file: ModelFile) -> Iterator[Timing]:
        """With the oneDNN setting and the devices that a server on this machine has."""
        checks = self.checks
        setting = self._setting(checks.runtime is Runtime.ONEDNN or None, checks.threads or 0)
        gpu = checks.runtime in (Runtime.ANY, Runtime.GPU)
        with Session(setting.before, trial.original.file, gpu=gpu) as old, Session(setting.after, file, gpu=gpu) as new:
            yield Timing(f"{trial.original.prefix}load", old.load_seconds, new.load_seconds)
            for sample, first in Workload(old, trial.before).choose(trial.plans, self.notes):
                name = trial.original.prefix + sample.name
                try:
                    second = new.time(sample.query(trial.after))
                except RunError as error:
                    raise ModelError(f"{name} cannot be timed {setting.name}: {error}") from None
                yield Timing(f"{name}, first call", first.first, second.first)
                result = race(first, second, checks.max_slowdown)
                yield Timing(f"{name}, later calls", result.seconds, result.after, checks.max_slowdown)
