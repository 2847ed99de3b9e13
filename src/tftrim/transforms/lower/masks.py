"""Apply the masks of attention in fewer and cheaper passes over the scores. Every layer then shares one tensor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import RESHAPING_OPS, small_const
from tftrim.rewrite.pattern import ANY, op, scalar, var
from tftrim.semantics import moved_inputs
from tftrim.views.attention import Attention, attention_of
from tftrim.views.magnitudes import Magnitudes

_ABSORBED = 2.0**-26
"""A sum in 32 bits keeps no trace of a term that is so much smaller than the other."""
_NO_CAP = float(np.finfo(np.float32).max)

scores, mask = var.scores, var.mask
_SELECTION = op.SelectV2(mask, scores, scalar.fill).named("keeping") | op.SelectV2(mask, scalar.fill, scores)
_CAUSAL = ((scores * mask).sole.named("zeroed") - var.penalty).sole + var.padding


@rule(op.Softmax(_SELECTION.sole.typed([dtypes.float32])), math=Math.SAFE, stage=Stage.LOWER, rounds=False)
def add_masks(patch: Patch, node: Node, scores: Value, mask: Value, fill: float, keeping: Node | None) -> Value | None:
    """A Select of attention scores -> a sum, or a Minimum if a sum would change a row that is all mask."""
    attention, fill = attention_of(node), float(fill)
    if attention is None or not _shares_its_nans(attention):
        return None
    if mask.shape.same_as(scores.shape) or not (largest := patch.scope.memo(Magnitudes).largest(scores)) < -fill:
        return None
    is_absorbed = largest < -fill * _ABSORBED
    choices = (0 if is_absorbed else _NO_CAP, fill)[:: 1 if keeping else -1]
    shared = _once(patch, "SelectV2", mask, *choices)
    return patch.like(node, patch.op("AddV2" if is_absorbed else "Minimum", scores, shared))


def _shares_its_nans(attention: Attention) -> bool:
    """A Select hides a NaN among the scores, but one in a token spoils every result anyway, through its value."""
    sources = {_origin(each.value) for each in (attention.queries, attention.keys, attention.values)}
    is_joint = len(sources) == 1 and attention.keys.value.produced_by("Split") and sources.pop().produced_by("MatMul")
    return bool(is_joint) and attention.softmax.output.has_one_use and len(attention.masks) == 1


def _origin(value: Value) -> Value:
    while node := value.produced_by("Split", "Transpose", "Reshape", "BiasAdd"):
        value = (moved_inputs(node) or node.inputs)[0]
    return value


@rule(op.Softmax(_CAUSAL.sole), math=Math.SAFE, stage=Stage.LOWER, rounds=False)
def merge_masks(patch: Patch, node: Node, zeroed: Node, mask: Value, penalty: Value, padding: Value) -> Value | None:
    """scores * m - c * (1 - m) + padding, as GPT-2 masks -> scores * m + one mask that holds both terms."""
    if not _spares_kept_scores(penalty, mask):
        return None
    return patch.like(node, patch.op("AddV2", zeroed.output, _once(patch, "Sub", padding, penalty)))


def _spares_kept_scores(penalty: Value, mask: Value) -> bool:
    """Then one of the first two terms is 0 at each place, and the order of the sums does not matter."""
    numbers, kept = small_const(penalty), small_const(mask)
    if numbers is not None and kept is not None:
        return not np.any(numbers * kept)
    found = (scalar.size * (1 - var.mask)).match(penalty)
    if found is None or found.mask is not mask or not math.isfinite(found.size):
        return False
    while node := mask.produced_by(*RESHAPING_OPS):
        mask = node.inputs[0]
    return bool(op.Cast(ANY.typed([dtypes.bool_])).match(mask))


def _once(patch: Patch, name: str, first: Value, *others: Any) -> Value:
    """The node that an earlier layer made, or a new one. Nothing merges duplicates after a lowering."""
    made: dict[Any, Value] = patch.scope.memo(_made)
    key = (name, first, *others)
    if key not in made or made[key].node not in patch.scope.graph:
        operands = [each if isinstance(each, Value) else patch.const(each, dtypes.float32) for each in others]
        made[key] = patch.op(name, first, *operands)
    return made[key]


def _made() -> dict[Any, Value]:
    return {}
