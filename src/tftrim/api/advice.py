"""The flags of `tftrim optimize` that would help a model, from what they change in it and where its time goes."""

from __future__ import annotations

import dataclasses
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mean

from tftrim import formats
from tftrim.api import stages
from tftrim.api.collector import paused_collector
from tftrim.api.lowering import lower
from tftrim.api.model import copy_package
from tftrim.api.request import Request
from tftrim.api.trials import ops_saved_by
from tftrim.api.tuning import open_choices
from tftrim.core.errors import TftrimError, listed
from tftrim.formats import Package
from tftrim.report.profile import Advice, CallProfile
from tftrim.report.quantization import Quantization
from tftrim.report.summary import count_needed_ops
from tftrim.rewrite import Journal, Math
from tftrim.targets import Runtime, Target
from tftrim.transforms.pipeline import all_steps

_MIN_SHARE = 0.03
_MIN_DENSE_SHARE = 0.3
_DENSE_OPS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "Einsum")
_CHECK_OPS = ("Assert", "CheckNumerics", "CheckNumericsV2", "Print", "PrintV2", "StringFormat")


def advise(package: Package, request: Request, calls: Sequence[CallProfile], *, has_onednn: bool) -> list[Advice]:
    """For the last model of the calls. It simplifies the package in place."""
    with paused_collector():
        try:
            return list(_Advisor(package, request, calls).advice(has_onednn))
        except TftrimError as error:
            return [Advice("", f"would stop, since {error}")]


class _Advisor:
    def __init__(self, package: Package, request: Request, calls: Sequence[CallProfile]) -> None:
        self._package = package
        self._request = request
        self._calls = calls
        self._container = formats.own_format(package).container
        self._ops_before = count_needed_ops(package.modules)
        stages.choose_objects(package, request)
        settings, journal = request.settings([]), Journal()
        stages.edit(package, request, settings, journal, [])
        stages.simplify(package, request, self._container, settings, journal, [])
        self._ops_simplified = count_needed_ops(package.modules)

    def advice(self, has_onednn: bool) -> Iterator[Advice]:
        request = self._request
        ops, steps = self._outcome(request)
        after, before = ops.total(), self._ops_before.total()
        gains = [f"leave {after:,} of its {before:,} ops"] * (after < (1 - _MIN_SHARE) * before)
        # A lowering applies to its own result too, if it only keeps what it finds or if simplifying undoes it.
        rewrites = [step.name for step in all_steps() if step.name in steps and step.math > Math.EXACT]
        is_redone = ops == self._ops_before and ops != self._ops_simplified
        if rewrites and not is_redone:
            gains.append(f"apply {listed(rewrites)}")
        if gains:
            yield Advice("", f"would {' and '.join(gains)}")
        target = Target.parse(request.target, [])
        for runtime, condition in self._narrower_runtimes(target, has_onednn):
            words = _words(target, runtime)
            narrower = dataclasses.replace(request, target=words)
            if more := [step for step in self._outcome(narrower)[1] if step not in steps]:
                yield Advice(f"--target {words}", f"would also apply {listed(more)}, {condition}")
                steps += more
            request = narrower if more or runtime is Runtime.CPU else request
        if choices := self._choices(request, steps):
            yield Advice(f"--target {request.target} --tune", f"would race {listed(choices)} on this machine")
        if saved := self._saved_by(dataclasses.replace(self._request, math="fast")):
            yield Advice("--math fast", f"would save {saved:,} more ops, if all values are finite")
        yield from self._by_fixing_shapes()
        yield from self._by_quantizing(target)
        if (share := self._share(_CHECK_OPS)) >= _MIN_SHARE / 3:
            yield Advice("--strip-asserts", f"would drop checks and printing, which take {share:.0%} of the time")

    def _narrower_runtimes(self, target: Target, has_onednn: bool) -> Iterator[tuple[Runtime, str]]:
        if target.runtime is Runtime.ANY:
            yield Runtime.CPU, "if only TensorFlow on a CPU runs the model"
        if has_onednn and target.runtime in (Runtime.ANY, Runtime.CPU):
            yield Runtime.ONEDNN, "if the server has oneDNN, as this machine does"

    def _outcome(self, request: Request) -> tuple[Counter[str], list[str]]:
        """The ops that remain, and the optional lowerings that apply."""
        package, journal, settings = copy_package(self._package), Journal(), request.settings([])
        lower(package, self._container, settings, journal)
        steps = [step.name for step in settings.steps if journal.counts[step.name] and not step.is_required]
        return count_needed_ops(package.modules), steps

    def _choices(self, request: Request, applied: Sequence[str]) -> list[str]:
        choices = [choice.name for choice in open_choices(request, self._container)]
        every = dataclasses.replace(request, enable=choices)
        return [name for name in dict.fromkeys([*applied, *self._outcome(every)[1]]) if name in choices]

    def _by_quantizing(self, target: Target) -> Iterator[Advice]:
        if target.runtime in (Runtime.GPU, Runtime.OPENCV) or (share := self._share(_DENSE_OPS)) < _MIN_DENSE_SHARE:
            return
        request = dataclasses.replace(self._request, quantize="int8", target=_words(target, Runtime.ONEDNN))
        lower(copy_package(self._package), self._container, request.settings([]), journal := Journal())
        if count := len(Quantization.of(journal, {}).integer_layers):
            yield Advice(
                f"--target {request.target} --quantize int8",
                f"would run {count} dense layer(s) in integers, if the server has oneDNN and the answers may change; "
                f"matrix products take {share:.0%} of the time",
            )

    def _by_fixing_shapes(self) -> Iterator[Advice]:
        """Only where all calls agree on them."""
        shapes = self._calls[0].shapes
        if self._request.shapes or len(self._package.modules) > 1 or any(c.shapes != shapes for c in self._calls):
            return
        shapes = {key: sizes for key, sizes in shapes.items() if sizes}
        if shapes and (saved := self._saved_by(dataclasses.replace(self._request, shapes=shapes))):
            flags = [shlex.quote(f"{key}={','.join(map(str, sizes))}") for key, sizes in shapes.items()]
            reason = f"would save {saved:,} more ops, if all requests have these sizes"
            yield Advice(" ".join(f"--shape {flag}" for flag in flags), reason)

    def _saved_by(self, request: Request) -> int:
        """0 unless it is worth a mention."""
        edits = dataclasses.replace(request, values=None)
        saved = ops_saved_by(edits, self._package, self._container, request.settings([]))
        return saved if saved >= max(2, _MIN_SHARE * self._ops_simplified.total()) else 0

    def _share(self, ops: Sequence[str]) -> float:
        return mean(call.models[-1].share_of(ops) for call in self._calls)


def _words(target: Target, runtime: Runtime) -> str:
    """Those of `--target`, for another runtime of the same release."""
    return ",".join([runtime.value, *([target.release.name] if target.release else [])])
