"""Every rewrite that tftrim has, local rule or whole-graph pass, by name."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tftrim.errors import InputError

if TYPE_CHECKING:
    from tftrim.ir import Node
    from tftrim.rewrite.patch import Patch
    from tftrim.rewrite.scope import Scope

ANY_OP = "*"

RuleFn = TypeVar("RuleFn", bound="Callable[[Node, Patch], Patch | None]")
PassFn = TypeVar("PassFn", bound="Callable[[Scope], None]")


class Math(IntEnum):
    """How far floating-point results may move."""

    EXACT = 0
    """Bit for bit, apart from the rounding of folded constants."""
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


class Step(NamedTuple):
    """Named after its function, and grouped by the module that defines it."""

    name: str
    group: str
    summary: str
    math: Math
    stage: Stage
    function: Callable[..., Any]
    ops: tuple[str, ...] = ()
    impure: bool = False
    by_default: bool = True


CATALOG: dict[str, Step] = {}


def rule(
    *ops: str, math: Math, impure: bool = False, late: bool = False, by_default: bool = True
) -> Callable[[RuleFn], RuleFn]:
    """Register `function(node, patch)`, which gives the patch or None. Its docstring's first line is shown to users.

    `math` is the lowest level at which it can fire. It is offered only pure nodes that tftrim understands and may
    replace, unless it asks for `impure` ones: then it is offered every node, and must check for itself.
    """

    def register(function: RuleFn) -> RuleFn:
        stage = Stage.LATE_RULE if late else Stage.RULE
        _register(function, math, stage, ops=ops, impure=impure, by_default=by_default)
        return function

    return register


def graph_pass(stage: Stage, *, math: Math = Math.EXACT, by_default: bool = True) -> Callable[[PassFn], PassFn]:
    """Register `function(scope)`, which edits the graph directly and calls `scope.record` before each change."""

    def register(function: PassFn) -> PassFn:
        _register(function, math, stage, by_default=by_default)
        return function

    return register


def step_name(function: Callable[..., Any]) -> str:
    return function.__name__.replace("_", "-")


def _register(function: Any, math: Math, stage: Stage, **details: Any) -> None:
    name = step_name(function)
    group = function.__module__.rpartition(".")[2].replace("_", "-")
    summary = (function.__doc__ or "").strip().partition("\n")[0]
    CATALOG[name] = Step(name, group, summary, math, stage, function, **details)
