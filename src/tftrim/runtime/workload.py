"""The calls on which a model is timed: the user's feeds, its warm-up requests, or generated inputs of usual sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tftrim.core.errors import ModelError
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE
from tftrim.ir import Signature
from tftrim.runtime.child import CrashError, RunError
from tftrim.runtime.inputs.feeds import Feed
from tftrim.runtime.inputs.planning import Plan
from tftrim.runtime.inputs.sampling import Attempt
from tftrim.runtime.inputs.sizing import Scale
from tftrim.runtime.session import Query, Session, Stopwatch

_USUAL, _SHORT, _BATCH, _LARGE_BATCH = Scale(1, 32), Scale(1, 6), Scale(4, 32), Scale(64, 32)
_MAX_SECONDS_FOR_LARGE_BATCH = 5e-4
_MAX_WARMUPS = 3
_MAX_FAILURES = 4


class Sample(NamedTuple):
    """One call. `label` tells it from the others of its signature."""

    signature: str
    label: str
    feed: Feed

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.signature, self.label]))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: tensor.shape for key, tensor in self.feed.items()}

    def query(self, signatures: Mapping[str, Signature]) -> Query:
        return Query.of(signatures[self.signature], self.feed)


Timed = tuple[Sample, Stopwatch]


class Workload:
    """`signatures` are those by which the session's model is called. A call that it refuses is left out."""

    def __init__(self, session: Session, signatures: Mapping[str, Signature]) -> None:
        self._session = session
        self._signatures = signatures
        self._refusal = ""

    def choose(self, plans: Mapping[str, Plan], notes: list[str], *, is_broad: bool = False) -> list[Timed]:
        """A broad choice also generates a short call and a batch."""
        chosen: list[Timed] = []
        for key, plan in plans.items():
            if _is_keras_alias(key, plans):
                continue
            found = list(self._given(key, plan, notes))
            if plan.generate and not found and not (found := list(self._generated(key, plan, is_broad))):
                notes.append(f"{key} is not timed, since it fails on generated inputs: {self._refusal}")
            chosen += found
        if not chosen:
            raise ModelError(f"the model cannot be run: {self._refusal}; give inputs that suit it with --feed")
        return chosen

    def _given(self, key: str, plan: Plan, notes: list[str]) -> Iterator[Timed]:
        noun = "warm-up request" if plan.generate else "feed"
        samples = [Sample(key, f"{noun} {number}", feed) for number, feed in enumerate(plan.given, 1)]
        for sample in _of_distinct_shapes(samples)[:_MAX_WARMUPS] if plan.generate else samples:
            if watch := self._time(sample):
                yield sample, watch
            else:
                notes.append(f"{sample.name} is not timed, since the model fails on it: {self._refusal}")

    def _generated(self, key: str, plan: Plan, is_broad: bool) -> Iterator[Timed]:
        def draw(scale: Scale, failures: int, label: str) -> Sample:
            assert plan.generate is not None
            return Sample(key, label, plan.generate(Attempt(0, failures, scale=scale)) or {})

        for failures in range(_MAX_FAILURES):
            if watch := self._time(usual := draw(_USUAL, failures, "generated")):
                break
        else:
            return
        yield usual, watch
        if is_broad:
            batch = _LARGE_BATCH if watch.lap(1) < _MAX_SECONDS_FOR_LARGE_BATCH else _BATCH
            others = draw(_SHORT, failures, "generated, short"), draw(batch, failures, "generated, a batch")
            yield from ((each, w) for each in _of_distinct_shapes([usual, *others])[1:] if (w := self._time(each)))

    def _time(self, sample: Sample) -> Stopwatch | None:
        try:
            return self._session.time(sample.query(self._signatures))
        except CrashError:
            raise
        except RunError as error:
            self._refusal = str(error)
            return None


def _is_keras_alias(key: str, plans: Mapping[str, Plan]) -> bool:
    """Keras 3 exports a model twice. Feeds may still name the one alone."""
    if key != "serve" or (main := plans.get(DEFAULT_SIGNATURE)) is None:
        return False
    ends = [([*plan.signature.inputs], [*plan.signature.outputs]) for plan in (plans[key], main)]
    return ends[0] == ends[1] and len(plans[key].given) <= len(main.given)


def _of_distinct_shapes(samples: list[Sample]) -> list[Sample]:
    first: dict[object, Sample] = {}
    for sample in samples:
        first.setdefault(tuple(sample.shapes.values()), sample)
    return list(first.values())
