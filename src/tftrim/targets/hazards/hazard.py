"""One rewrite that TensorFlow may make in one place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from tftrim.ir import Node, Value
from tftrim.targets.grappler import Sight


class Harm(Enum):
    KERNEL = auto()
    """Another kernel, whose last bits may differ although whole numbers stay whole."""
    ROUNDING = auto()
    """Other roundings, which can tip a tie."""
    NAN = auto()
    """A NaN in the operand becomes a number."""
    REGROUPING = auto()
    """Terms get lost, or infinities and NaNs come or go."""
    RISK = auto()
    """It is right for some constants and shapes only."""
    FAULT = auto()
    """The answer is wrong, or the request fails, on some machines."""


class Cover(Enum):
    """The least that hides an operand from a rewrite."""

    MARK = auto()
    """Its producer is marked to be kept. For a constant, that takes an Identity."""
    IDENTITY = auto()
    """It passes through a marked Identity."""
    COMPUTATION = auto()
    """It passes through a marked op that shape inference gets no value through."""


class Hazard(NamedTuple):
    """A rewrite that needs to see how `user` comes by its `operand`."""

    harm: Harm
    user: Node
    operand: Value
    cover: Cover = Cover.MARK
    subject: Node | None = None
    """The node by which it is known again after rewrites, if not the one at which it was found."""


Finder = Callable[[Node, Sight], Iterator[Hazard]]


def is_rounded(value: Value) -> bool:
    return value.dtype is not None and (value.dtype.is_float or value.dtype.is_complex)


def with_constant(node: Node, sight: Sight) -> tuple[Value, Value] | None:
    """The varying and the constant operand of a binary op."""
    a, b = node.inputs
    return (a, b) if sight.is_constant(b) else (b, a) if sight.is_constant(a) else None
