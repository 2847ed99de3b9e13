"""Values that hold a few numbers for each example, whatever shape they were given on the way."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import prod

from tftrim.core.dims import Dim, Shape, equal
from tftrim.ir import Value
from tftrim.rewrite.operands import RESHAPING_OPS, sole
from tftrim.rewrite.patch import Patch
from tftrim.rewrite.results import reshaped


def width_of(value: Value, batch: Dim | None = None) -> int:
    """How many elements each row has; 0 if that is unknown, or if the rows are not known to be `batch` many."""
    tail = value.shape[1:].static if value.shape.rank else None
    if tail is None or value.shape[0] is None or (batch is not None and not equal(value.shape[0], batch)):
        return 0
    return prod(tail)


def unshaped(value: Value, *, is_sole: bool = False) -> Value:
    """The value before the Reshapes that only regrouped each row; on request, only those with no other use."""
    while (node := value.produced_by(*RESHAPING_OPS)) and (not is_sole or sole(value)):
        if not 0 < width_of(value) == width_of(node.inputs[0]):
            break
        value = node.inputs[0]
    return value


def with_tail(patch: Patch, value: Value, *tail: int) -> Value:
    """Each row in another shape."""
    result = reshaped(value, Shape.of(value.shape[0], *tail), patch)
    assert result is not None
    return result


def flat(patch: Patch, value: Value) -> Value:
    return with_tail(patch, value, width_of(value))


def side_by_side(patch: Patch, values: Sequence[Value]) -> Value:
    """A matrix in which each row holds that row of each value. It fails unless they have as many rows."""
    blocks = []
    for _, group in groupby(map(unshaped, values), lambda value: (value.shape.rank, value.shape[2:].static)):
        run = list(group)
        if len(run) > 1 and run[0].shape.rank != 2:
            run = [patch.op("Pack", *run, axis=1) if run[0].shape.rank == 1 else patch.op("ConcatV2", *run, 1)]
        blocks += [flat(patch, each) for each in run]
    return patch.op("ConcatV2", *blocks, 1) if len(blocks) > 1 else blocks[0]
