"""Call the original model until it has given answers worth comparing, and replay those calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from tftrim.core.tensors import Tensor, as_tensor, dtypes
from tftrim.ir import Signature
from tftrim.runtime.child import Child, CrashError, RunError
from tftrim.runtime.inputs.feeds import Feed
from tftrim.runtime.inputs.planning import Plan
from tftrim.runtime.inputs.sampling import Attempt, Probe
from tftrim.runtime.session import ModelFile, Query, Session
from tftrim.runtime.verification.comparison import is_all_nan, why_uninformative

Answer: TypeAlias = dict[str, Tensor] | str
"""The outputs by key, or why there are none."""

_WANTED_CALLS = 3
_MAX_ATTEMPTS = 10
_RERUNS = 2
_PROBE_NUDGE = 4


class Call(NamedTuple):
    signature: str
    feed: Feed
    probe: Probe | None = None


def record_calls(session: Session, plans: Mapping[str, Plan], probes: Iterable[Probe]) -> list[tuple[Call, Answer]]:
    """The signatures take turns in one session, so that each sees the state that the others leave."""
    record: list[tuple[Call, Answer]] = []
    history: dict[str, list[Answer]] = {key: [] for key in plans}
    while feeds := {k: feed for k, plan in plans.items() if (feed := _next_feed(plan, history[k])) is not None}:
        for key, feed in feeds.items():
            history[key].append(_answer(session, plans[key].signature, feed))
            record.append((Call(key, feed), history[key][-1]))
    for probe in probes:
        for key, plan in plans.items():
            generated = history[key][len(plan.given) :]
            failures = next((n for n, answer in enumerate(generated) if not isinstance(answer, str)), None)
            if plan.generate and failures is not None and (probing := plan.generate(Attempt(0, failures, probe))):
                record.append((Call(key, probing, probe), _answer(session, plan.signature, probing)))
    return record


class Answers:
    """What one model answers to the same calls in one child. Each list takes a fresh load, so it is made on demand."""

    def __init__(
        self, child: Child, file: ModelFile, signatures: Mapping[str, Signature], calls: Sequence[Call]
    ) -> None:
        self.child = child
        self._file = file
        self._signatures = signatures
        self._calls = calls

    @cached_property
    def served(self) -> list[Answer]:
        return self._replay(self._calls)

    @cached_property
    def written(self) -> list[Answer]:
        """Without TensorFlow's optimizers."""
        return self._replay(self._calls, optimizers=False)

    @cached_property
    def reruns(self) -> list[list[Answer]]:
        """From further sessions, which tell what is random."""
        return [self._replay(self._calls) for _ in range(_RERUNS)]

    @cached_property
    def nudged(self) -> list[list[Answer]]:
        """To inputs that are off by a rounding error, one way and then the other."""
        return [self._replay([_nudged(call, way) for call in self._calls]) for way in (1, -1)]

    def _replay(self, calls: Sequence[Call], *, optimizers: bool = True) -> list[Answer]:
        """Calls that fail are made too, for their effects."""
        answers: list[Answer] = []
        try:
            with Session(self.child, self._file, optimizers=optimizers) as session:
                for call in calls:
                    answers.append(_answer(session, self._signatures[call.signature], call.feed))
        except RunError as error:
            reason = str(error) if isinstance(error, CrashError) else f"it does not load: {error}"
            answers += [reason] * (len(calls) - len(answers))
        return answers


def _answer(session: Session, signature: Signature, feed: Feed) -> Answer:
    try:
        return dict(zip(signature.outputs, session.run(Query.of(signature, feed))))
    except CrashError:
        raise
    except RunError as error:
        return str(error)


def _nudged(call: Call, way: int) -> Call:
    """Zeros and scalars, which are often padding and settings, stay.

    A tiny input is soon added to something of ordinary size, so a probe is off by the rounding error of that.
    """
    rng, feed = np.random.default_rng(0), dict(call.feed)
    for key, tensor in call.feed.items():
        if tensor.shape and tensor.dtype in (dtypes.float16, dtypes.float32, dtypes.float64):
            array = tensor.array()
            sizes = _PROBE_NUDGE * np.maximum(np.abs(array), array != 0) if call.probe else array
            steps = way * rng.choice([-1, 1], array.shape) * np.finfo(array.dtype).eps * sizes
            feed[key] = as_tensor(array + np.where(np.isfinite(steps), steps, 0), tensor.dtype)
    return call._replace(feed=feed)


def _next_feed(plan: Plan, answers: Sequence[Answer]) -> Feed | None:
    if len(answers) < len(plan.given):
        return plan.given[len(answers)]
    generated = answers[len(plan.given) :]
    results = [answer for answer in generated if not isinstance(answer, str)]
    if plan.generate is None or len(generated) >= _MAX_ATTEMPTS or _is_enough(results, plan.signature.outputs):
        return None
    return plan.generate(Attempt(len(generated), len(generated) - len(results)))


def _is_enough(results: Sequence[Mapping[str, Tensor]], outputs: Iterable[str]) -> bool:
    finite = [result for result in results if not any(map(is_all_nan, result.values()))]
    return len(finite) >= _WANTED_CALLS and not any(
        why_uninformative([result[key] for result in finite], should_vary=True) for key in outputs
    )
