"""Call the original model until it has given answers worth comparing, and keep the calls for replay."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tftrim.core.tensors import Tensor
from tftrim.ir import Signature
from tftrim.ir.lookup import canonical_name
from tftrim.runtime.child import CrashError, ModelFile, Request, RunError, Runtime
from tftrim.runtime.inputs.sampling import Attempt
from tftrim.runtime.verification.comparison import is_all_nan, why_uninformative

Feed: TypeAlias = Mapping[str, Tensor]
"""By the keys of a signature."""
Answer: TypeAlias = dict[str, Tensor] | str
"""The outputs by key, or why there are none."""

_WANTED_CALLS = 3
_MAX_ATTEMPTS = 10


class Call(NamedTuple):
    signature: str
    feed: Feed
    answer: Answer


class Plan(NamedTuple):
    """How to call one signature. `given` feeds go first, and then, if there is a `generate`, as many as it takes."""

    signature: Signature
    given: Sequence[Feed]
    generate: Callable[[Attempt], Feed] | None


def record_calls(runtime: Runtime, plans: Mapping[str, Plan]) -> list[Call]:
    """The signatures take turns in one session, so that each sees the state that the others leave."""
    calls: list[Call] = []
    history: dict[str, list[Answer]] = {key: [] for key in plans}
    while feeds := {k: feed for k, plan in plans.items() if (feed := _next_feed(plan, history[k])) is not None}:
        for key, feed in feeds.items():
            history[key].append(_answer(runtime, plans[key].signature, feed))
            calls.append(Call(key, feed, history[key][-1]))
    return calls


def replay(
    runtime: Runtime, model: ModelFile, signatures: Mapping[str, Signature], calls: Sequence[Call]
) -> list[Answer]:
    """The answers of a freshly loaded model to the same calls. Those that failed are made too, for their effects."""
    answers: list[Answer] = []
    try:
        runtime.load(model)
        for call in calls:
            answers.append(_answer(runtime, signatures[call.signature], call.feed))
    except RunError as error:
        reason = str(error) if isinstance(error, CrashError) else f"it does not load: {error}"
        answers += [reason] * (len(calls) - len(answers))
    return answers


def request_for(signature: Signature, feed: Feed) -> Request:
    tensors = {canonical_name(signature.inputs[key]): tensor for key, tensor in feed.items() if key in signature.inputs}
    return Request(tensors, list(map(canonical_name, signature.outputs.values())), signature.targets)


def _answer(runtime: Runtime, signature: Signature, feed: Feed) -> Answer:
    try:
        return dict(zip(signature.outputs, runtime.run(request_for(signature, feed))))
    except CrashError:
        raise
    except RunError as error:
        return str(error)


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
