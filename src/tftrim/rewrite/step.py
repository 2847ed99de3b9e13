"""A step is one named rewrite: a local rule, or a pass over a whole graph."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple, Protocol, TypeVar

from tftrim.core.errors import InputError
from tftrim.targets import Target

ANY_OP = "*"

Marked = TypeVar("Marked", bound=Callable[..., Any])


class Math(IntEnum):
    """How far floating-point results may move."""

    EXACT = 0
    """Bit for bit."""
    SAFE = 1
    """The last bits and the sign of zero may change. NaN and Inf are kept."""
    FAST = 2
    """Values are taken to be finite, and arithmetic may be regrouped."""

    @classmethod
    def named(cls, name: str) -> Math:
        if name.upper() not in cls.__members__:
            raise InputError(f"math must be exact, safe or fast, not {name!r}")
        return cls[name.upper()]


class Stage(Enum):
    """When a step runs in a round."""

    STRUCTURE = auto()
    """A pass that needs no facts. `Node.effect` is set."""
    FACTS = auto()
    """A pass that needs facts and guards. If it changes the graph, the round starts over."""
    RULE = auto()
    LATE_RULE = auto()
    """A rule that reorganizes a whole region, and so waits until the others have cleaned it up."""
    FINISH = auto()
    """A pass that runs on the top-level graph, once the rounds change nothing."""
    SPECIALIZE = auto()
    """A pass with facts, for one target, whose work the rules tidy but never undo. The rounds run again with it."""
    LOWER = auto()
    """A rule or pass that runs once on each simplified graph, with facts and guards, for one target."""
    FIT = auto()
    """A pass that runs once on the top-level graph after all are lowered, without facts, for the whole module."""


Targets = Callable[[Target], bool]


def _any_target(target: Target) -> bool:
    return True


class Step(NamedTuple):
    """Named after its function. A pipeline gives it its group."""

    name: str
    summary: str
    function: Callable[..., Any]
    math: Math
    stage: Stage
    is_rule: bool
    group: str = ""
    ops: tuple[str, ...] = ()
    """The ops that a rule is offered. A pass that lists some is not run on a graph without them."""
    floats: Math = Math.EXACT
    """The level that a rule needs where its result is real or complex."""
    impure: bool = False
    rounds: bool = False
    """It may change the last bits of a float, and so keeps away from ties."""
    by_default: bool = True
    when: Targets = _any_target
    is_required: bool = False
    """The result is wrong or does not load without it, so only `--skip` leaves it out."""
    is_choice: bool = False
    """A lowering that is right either way, and faster only on some machines, so `--tune` tries it on and off."""


class Trigger(Protocol):
    """What a rule needs of a `Pattern`."""

    ops: frozenset[str] | None

    def as_rule(self, function: Callable[..., Any]) -> Callable[..., Any]: ...


def rule(
    trigger: str | Trigger,
    *ops: str,
    math: Math,
    floats: Math = Math.EXACT,
    stage: Stage = Stage.RULE,
    impure: bool = False,
    rounds: bool = True,
    by_default: bool = True,
    when: Targets = _any_target,
    required: bool = False,
    choice: bool = False,
) -> Callable[[Marked], Marked]:
    """Mark `function(node, patch)`, which gives the patch or None. Its docstring's first line is shown to users.

    It is offered the nodes of the listed ops. With a pattern in their place, see `Pattern.as_rule`.
    `floats` is the level that it needs where its result is real or complex, if that is above `math`.
    `math` is the lowest level at which it can fire. It is offered only pure nodes that tftrim understands and may
    replace, unless it asks for `impure` ones: then it is offered every node, and must check for itself.
    A rule above the exact level that changes no more than the sign of a zero says `rounds=False`.
    `when` tells the targets for which a lowering runs.
    """
    ops = (trigger, *ops) if isinstance(trigger, str) else tuple(sorted(trigger.ops or ()))
    details = {
        "rounds": rounds and math > Math.EXACT,
        "floats": floats,
        "ops": ops,
        "impure": impure,
        "by_default": by_default,
        "when": when,
        "is_required": required,
    }

    def mark(function: Marked) -> Marked:
        run = function if isinstance(trigger, str) else trigger.as_rule(function)
        return _mark(function, run, math, stage, is_rule=True, is_choice=choice, **details)

    return mark


def graph_pass(
    stage: Stage,
    *,
    math: Math = Math.EXACT,
    ops: tuple[str, ...] = (),
    by_default: bool = True,
    when: Targets = _any_target,
    required: bool = False,
    choice: bool = False,
) -> Callable[[Marked], Marked]:
    """Mark `function(scope)`, which edits the graph directly and calls `scope.record` before each change."""
    details = {"ops": ops, "by_default": by_default, "when": when, "is_required": required}
    return lambda function: _mark(function, function, math, stage, is_rule=False, is_choice=choice, **details)


def step_of(function: object) -> Step | None:
    step = getattr(function, "step", None)
    return step if isinstance(step, Step) else None


def _mark(function: Marked, run: Callable[..., Any], math: Math, stage: Stage, **details: Any) -> Marked:
    summary = (function.__doc__ or "").strip().partition("\n")[0]
    vars(function)["step"] = Step(function.__name__.replace("_", "-"), summary, run, math, stage, **details)
    return function
