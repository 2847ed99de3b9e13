"""One graph of the original model with its recorded answers, against which other graphs are tried."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tftrim.core.dims import Shape
from tftrim.core.errors import ModelError
from tftrim.core.tensors import Tensor
from tftrim.ir import Module, Signature, ancestors
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.runtime.child import ModelFile, RunError, Runtime
from tftrim.runtime.inputs.generation import Generator, known_words
from tftrim.runtime.inputs.warmup import warmup_requests
from tftrim.runtime.verification.comparison import Output, default_tolerance, nudge
from tftrim.runtime.verification.judging import Judge
from tftrim.runtime.verification.pairing import Pair
from tftrim.runtime.verification.reference import Answer, Feed, Plan, record_calls, replay, request_for
from tftrim.runtime.verification.result import Timing

_RERUNS = 2
_OTHER_RELEASE = "if it is too new for this TensorFlow, name an interpreter that runs it with --before-python"


class Inputs(NamedTuple):
    """What the user says of the inputs. `feeds` go by signature, and `shapes` and `values` by tensor name."""

    feeds: Sequence[Mapping[str, Feed]]
    shapes: Mapping[str, Shape]
    values: Mapping[str, Tensor]
    seed: int


class Original(NamedTuple):
    """`folder` holds its assets."""

    module: Module
    file: ModelFile
    folder: Path | None


class Trial:
    """`prefix` goes before the names of signatures, to tell several graphs apart."""

    def __init__(self, runtime: Runtime, original: Original, pairs: Mapping[str, Pair], prefix: str) -> None:
        self._runtime = runtime
        self._original = original
        self._prefix = prefix
        self._nodes = original.module.graph.by_name()
        self.notes: list[str] = []
        self._before = {key: self._fetchable(pair.before) for key, pair in pairs.items()}
        self._after = {
            key: pair.after._replace(outputs={name: pair.after.outputs[name] for name in self._before[key].outputs})
            for key, pair in pairs.items()
        }
        self._reruns, self._nudged = cache(self._rerun), cache(self._run_nudged)

    def record(self, inputs: Inputs) -> None:
        warmups = warmup_requests(self._original.folder, self.notes)
        plans = {key: self._plan(key, inputs, [feed for name, feed in warmups if name == key]) for key in self._before}
        try:
            self._runtime.load(self._original.file)
        except RunError as error:
            advice = f"; {_OTHER_RELEASE}" if re.search("mentions attr|type not registered", str(error)) else ""
            raise ModelError(f"the original does not load: {error}{advice}") from None
        try:
            self._calls = record_calls(self._runtime, plans)
        except RunError as error:
            raise ModelError(f"the original cannot be run: {error}; inputs from --feed may suit it better") from None
        for key in plans:
            answers = [call.answer for call in self._calls if call.signature == key]
            if 0 < len(failures := [each for each in answers if isinstance(each, str)]) < len(answers):
                self.notes.append(
                    f"the original fails on {len(failures)} of {len(answers)} calls of {key}: {failures[0]}"
                )

    def compare(self, runtime: Runtime, file: ModelFile, tolerance: float | None, *, is_lossy: bool) -> list[Output]:
        answers = replay(runtime, file, self._after, self._calls)
        nudged = self._nudged if tolerance is None else None
        tolerance = default_tolerance(self._original.module) if tolerance is None else tolerance
        judge = Judge(self._calls, answers, self._reruns, nudged, tolerance, is_lossy)
        return [each for key in self._before for each in judge.signature(key, self._prefix + key, self._varying(key))]

    def time(self, runtime: Runtime, file: ModelFile) -> list[Timing]:
        before = self._seconds(self._runtime, self._original.file, self._before)
        after = self._seconds(runtime, file, self._after)
        return [Timing(self._prefix + what, *pair) for (what, *pair) in zip(before, before.values(), after.values())]

    def _seconds(self, runtime: Runtime, file: ModelFile, signatures: Mapping[str, Signature]) -> dict[str, float]:
        seconds = {"load": runtime.load(file, as_deployed=True)}
        for key, signature in signatures.items():
            if feeds := [c.feed for c in self._calls if c.signature == key and not isinstance(c.answer, str)]:
                request = request_for(signature, feeds[0])
                seconds[f"{key}, first call"], seconds[f"{key}, later calls"] = runtime.time(request)
        return seconds

    def _rerun(self) -> list[list[Answer]]:
        return [replay(self._runtime, self._original.file, self._before, self._calls) for _ in range(_RERUNS)]

    def _run_nudged(self) -> list[Answer]:
        calls = [call._replace(feed={key: nudge(tensor) for key, tensor in call.feed.items()}) for call in self._calls]
        return replay(self._runtime, self._original.file, self._before, calls)

    def _fetchable(self, signature: Signature) -> Signature:
        dtypes = {key: find_value(self._nodes, name).dtype for key, name in signature.outputs.items()}
        handles = [key for key, dtype in dtypes.items() if dtype is not None and not dtype.base.has_values]
        self.notes += [f"output {key} is not compared, since it is of type {dtypes[key]}" for key in handles]
        return signature._replace(outputs={key: name for key, name in signature.outputs.items() if key not in handles})

    def _plan(self, key: str, inputs: Inputs, warmups: list[Feed]) -> Plan:
        """Values that the user fixed are fed to the original alone, since the other model has them built in."""
        signature, values = self._before[key], inputs.values
        keys = {canonical_name(name): each for each, name in signature.inputs.items()}
        fixed = {keys.get(name, name): tensor for name, tensor in values.items()}
        open_inputs = {each: name for each, name in signature.inputs.items() if each not in fixed}
        self._before[key] = signature._replace(inputs={name: name for name in fixed} | dict(signature.inputs))
        self._after[key] = self._after[key]._replace(
            inputs={each: name for each, name in self._after[key].inputs.items() if each not in fixed}
        )
        if feeds := [{**feed[key], **fixed} for feed in inputs.feeds if key in feed]:
            return Plan(self._before[key], feeds, None)
        # An input that only the original takes must keep its default, which the other model has built in.
        open_inputs = {
            each: name
            for each, name in open_inputs.items()
            if each in self._after[key].inputs or find_value(self._nodes, name).node.op != "PlaceholderWithDefault"
        }
        module, folder = self._original.module, self._original.folder
        words = known_words(module, folder)
        generator = Generator(module, signature._replace(inputs=open_inputs), inputs.shapes, words, inputs.seed)
        given = [{**feed, **fixed} for feed in warmups if _suits(feed, open_inputs, inputs.shapes)]
        self.notes += [f"{len(given)} warm-up request(s) are among the calls of {key}"] * bool(given)
        return Plan(self._before[key], given, lambda attempt: generator.feed(attempt) | fixed)

    def _varying(self, key: str) -> dict[str, bool]:
        """Whether each output depends on an input that differs from call to call."""
        fed = [find_value(self._nodes, self._before[key].inputs[each]).node for each in self._after[key].inputs]
        reached = ancestors(fed, lambda node: (user for value in node.outputs for user in value.consumers))
        return {each: find_value(self._nodes, name).node in reached for each, name in self._before[key].outputs.items()}


def _suits(feed: Feed, inputs: Mapping[str, str], shapes: Mapping[str, Shape]) -> bool:
    declared = {key: shapes.get(canonical_name(name), Shape.UNKNOWN) for key, name in inputs.items()}
    return not any(shape.conflicts_with(Shape(feed[key].shape)) for key, shape in declared.items() if key in feed)
