"""One graph of the original model with its recorded answers, against which other graphs are tried."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tftrim.core.errors import ModelError
from tftrim.ir import Module, Signature, ancestors
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.runtime.child import Child, RunError
from tftrim.runtime.inputs.planning import Inputs, plan_calls
from tftrim.runtime.session import ModelFile, Session
from tftrim.runtime.verification.checks import Checks
from tftrim.runtime.verification.comparison import Output, default_tolerance
from tftrim.runtime.verification.judging import Judge
from tftrim.runtime.verification.pairing import Pair
from tftrim.runtime.verification.reference import Answers, Call, record_calls

_OTHER_RELEASE = "if it is too new for this TensorFlow, name an interpreter that runs it with --before-python"


class Original(NamedTuple):
    """`folder` holds its assets. `prefix` goes before the names of signatures, to tell several graphs apart."""

    module: Module
    file: ModelFile
    folder: Path | None
    prefix: str


class Trial:
    """`before` and `after` are the signatures by which the two models are called."""

    def __init__(self, original: Original, pairs: Mapping[str, Pair], inputs: Inputs, checks: Checks) -> None:
        self.original = original
        self.notes: list[str] = []
        self.calls: list[Call] = []
        self._checks = checks
        self._nodes = original.module.graph.by_name()
        self.rounding = default_tolerance(original.module)
        self._answers: dict[Child, Answers] = {}
        fed = {key for feed in inputs.feeds for key in feed}
        pairs = {key: self._comparable(pair, inputs, is_fed=key in fed) for key, pair in pairs.items()}
        signatures = {key: pair.before for key, pair in pairs.items()}
        self.plans = plan_calls(original.module, signatures, original.folder, inputs, self.notes)
        self.before = {key: plan.signature for key, plan in self.plans.items()}
        self.after = {key: pair.after for key, pair in pairs.items()}

    def record(self, child: Child) -> None:
        try:
            session = Session(child, self.original.file)
        except RunError as error:
            advice = f"; {_OTHER_RELEASE}" if re.search("mentions attr|type not registered", str(error)) else ""
            raise ModelError(f"the original does not load: {error}{advice}") from None
        try:
            with session:
                record = record_calls(session, self.plans, self._checks.probes)
        except RunError as error:
            raise ModelError(f"the original cannot be run: {error}; inputs from --feed may suit it better") from None
        self.calls = [call for call, _ in record]
        self.answers(child).served = [answer for _, answer in record]
        for key in self.plans:
            answers = [answer for call, answer in record if call.signature == key and not call.probe]
            if 0 < len(failures := [each for each in answers if isinstance(each, str)]) < len(answers):
                self.notes.append(
                    f"the original fails on {len(failures)} of {len(answers)} calls of {key}: {failures[0]}"
                )

    def answers(self, child: Child) -> Answers:
        """Those of the original."""
        if child not in self._answers:
            self._answers[child] = Answers(child, self.original.file, self.before, self.calls)
        return self._answers[child]

    def compare(self, reference: Child, child: Child, file: ModelFile) -> list[Output]:
        """The original runs in `reference`."""
        other = Answers(child, file, self.after, self.calls)
        judge = Judge(self.calls, self.answers(reference), other, self._checks, self.rounding)
        prefix = self.original.prefix
        return [each for key in self.before for each in judge.signature(key, prefix + key, self._varying(key))]

    def is_served(self, index: int, child: Child) -> bool:
        """Whether the original answers that call."""
        return not isinstance(self.answers(child).served[index], str)

    def _comparable(self, pair: Pair, inputs: Inputs, *, is_fed: bool) -> Pair:
        """What the user fixed is built into the other model, as is the default of an input that it lacks."""
        before, after = pair
        dtypes = {key: find_value(self._nodes, name).dtype for key, name in before.outputs.items()}
        handles = [key for key, dtype in dtypes.items() if dtype is not None and not dtype.base.has_values]
        self.notes += [f"output {key} is not compared, since it is of type {dtypes[key]}" for key in handles]

        def is_default(key: str) -> bool:
            node = find_value(self._nodes, before.inputs[key]).node
            return not is_fed and key not in after.inputs and node.op == "PlaceholderWithDefault"

        def part(signature: Signature, keys: list[str]) -> Signature:
            outputs = {key: signature.outputs[key] for key in dtypes if key not in handles}
            return signature._replace(inputs={key: signature.inputs[key] for key in keys}, outputs=outputs)

        open_keys = [key for key in after.inputs if canonical_name(before.inputs[key]) not in inputs.values]
        return Pair(part(before, [key for key in before.inputs if not is_default(key)]), part(after, open_keys))

    def _varying(self, key: str) -> dict[str, bool]:
        """Whether each output depends on an input that differs from call to call."""
        fed = [find_value(self._nodes, self.before[key].inputs[each]).node for each in self.after[key].inputs]
        reached = ancestors(fed, lambda node: (user for value in node.outputs for user in value.consumers))
        return {each: find_value(self._nodes, name).node in reached for each, name in self.before[key].outputs.items()}
