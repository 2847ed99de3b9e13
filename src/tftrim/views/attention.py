"""Softmax(queries . keys * scale, masked) . values, whichever ops multiply and however the masks are applied."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from tftrim.ir import Node, Value
from tftrim.rewrite.operands import readers
from tftrim.rewrite.pattern import ANY, either, op, scalar, var
from tftrim.semantics import axes_of
from tftrim.views.linear import PRODUCTS

_MAX_STEPS = 8


class Sequence(NamedTuple):
    value: Value
    axis: int
    """The one along which its tokens lie."""


class Masking(Enum):
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    KEEP_WHERE = auto()
    """A Select that takes the score where the mask is true."""
    FILL_WHERE = auto()


class Mask(NamedTuple):
    """Anything but a scale that is done to the scores: a position bias and a constant shift count too."""

    kind: Masking
    operand: Value
    node: Node


class Attention(NamedTuple):
    queries: Sequence
    keys: Sequence
    values: Sequence
    scale: float
    """That of the scores before any mask. One that is applied to the queries is part of those."""
    masks: tuple[Mask, ...]
    """In the order in which they are applied."""
    product: Node
    softmax: Node
    weighting: Node
    """The product of the weights and the values."""


_PRODUCT = op(*PRODUCTS)(ANY, ANY)
_SCALED = either(
    _PRODUCT.named("product") * scalar.factor, _PRODUCT.named("product") / scalar.divisor, _PRODUCT.named("product")
)
_MASKINGS = {
    Masking.ADD: var.scores + var.mask,
    Masking.SUBTRACT: var.scores - var.mask,
    Masking.MULTIPLY: var.scores * var.mask,
    Masking.KEEP_WHERE: op("Select", "SelectV2")(var.mask, var.scores, ANY),
    Masking.FILL_WHERE: op("Select", "SelectV2")(var.mask, ANY, var.scores),
}


def attention_of(softmax: Node) -> Attention | None:
    """The attention whose weights this Softmax gives."""
    if not softmax.output.produced_by("Softmax") or (found := _masked_scores(softmax.inputs[0])) is None:
        return None
    product, scale, masks = found
    rank = softmax.output.shape.rank or 0
    queries, keys, weighted = _along(product, -2), _along(product, -1), _weighted(softmax.output)
    if rank < 2 or queries is None or keys is None or weighted is None or queries[0] == keys[0]:
        return None
    return Attention(queries[1], keys[1], weighted[1], scale, masks, product, softmax, weighted[0])


def attention_around(product: Node) -> Attention | None:
    """The attention of whose two products this is one."""
    if product.op not in PRODUCTS:
        return None
    candidates, value = [each.node for each in product.inputs], product.output
    for _ in range(_MAX_STEPS):
        users = readers(value)
        if len(users) != 1 or not users[0].outputs:
            break
        candidates += users
        value = users[0].output
    found = (attention_of(each) for each in candidates if each.op == "Softmax")
    return next((each for each in found if each and product in (each.product, each.weighting)), None)


def _masked_scores(logits: Value) -> tuple[Node, float, tuple[Mask, ...]] | None:
    """The nearest product wins, since a mask may itself be computed by one."""
    paths: list[tuple[Value, tuple[Mask, ...]]] = [(logits, ())]
    for _ in range(_MAX_STEPS):
        for value, masks in paths:
            if (found := _SCALED.match(value)) and found.divisor != 0:
                factor = 1 if found.factor is None else found.factor
                return found.product, float(factor) / float(found.divisor or 1), masks
        paths = [
            (step.scores, (Mask(kind, step.mask, value.node), *masks))
            for value, masks in paths
            for kind, pattern in _MASKINGS.items()
            for step in pattern.matches(value)
            if len(readers(step.scores)) == 1
        ]
    return None


def _along(product: Node, axis: int) -> tuple[int, Sequence] | None:
    """The one operand that runs along an axis of the result, with its port."""
    axes = axes_of(product)
    sources = axes.sources((product.output.shape.rank or 0) + axis) if axes else []
    return next(((port, Sequence(product.inputs[port], own)) for port, own in sources if len(sources) == 1), None)


def _weighted(weights: Value) -> tuple[Node, Sequence] | None:
    """The product of the weights and what they are multiplied with, over their last axis and no other."""
    for user, port in weights.uses:
        axes = axes_of(user) if user.op in PRODUCTS and len(user.inputs) == 2 else None
        own, other = (axes.inputs[port], axes.inputs[1 - port]) if axes else (None, None)
        if own and other and own[-1] is None and own.count(None) == other.count(None) == 1:
            return user, Sequence(user.inputs[1 - port], other.index(None))
    return None
