"""Sequences of the shape [turns, batch, width], with each row's real turns moved to its front."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from tftrim.core.dims import equal
from tftrim.core.tensors import dtypes
from tftrim.ir import Value
from tftrim.transforms.recurrent.mask import Mask
from tftrim.transforms.recurrent.scan import Scan


class Packing:
    """`operands` have the batch as their last axis but one. The loop broadcasts them against each other."""

    def __init__(self, scan: Scan, mask: Mask | None, operands: Sequence[Value]) -> None:
        self._scan, self._mask, self._op = scan, mask, scan.patch.op
        self._operands = [*operands, *([mask.is_real] if mask else [])]

    def packed(self, steps: Value) -> Value:
        return self._picked(self.widened(steps), self._order) if self._mask else self.widened(steps)

    def last(self, history: Value) -> Value:
        """Of a packed sequence that starts with the state before the first turn."""
        if self._mask is None:
            return self._op("GatherV2", history, self._scan.turns, 0)
        return self._picked(history, self._lengths)

    def held(self, history: Value) -> Value:
        """The state after each turn, real or not."""
        return self._picked(history, self._counts)

    def spread(self, sequence: Value, filler: Value) -> Value:
        """Each step back in its turn."""
        steps = self._picked(sequence, self._op("Maximum", self._op("Sub", self._counts, 1), 0))
        return self._op("SelectV2", self._is_real, steps, filler)

    @cached_property
    def longest(self) -> Value:
        """The most real turns of any row."""
        count = self._op("Maximum", self._op("Max", self._lengths, 0), 0) if self._mask else self._scan.turns
        return self._op("Cast", count, DstT=dtypes.int64)

    def widened(self, value: Value) -> Value:
        if all(equal(each.shape[-2], value.shape[-2]) for each in self._operands):
            return value
        sizes = self._scan.patch.node("Unpack", self._op("Shape", value), num=value.shape.rank).outputs
        return self._op("BroadcastTo", value, self._op("Pack", *sizes[:-2], self._batch, sizes[-1]))

    @cached_property
    def _batch(self) -> Value:
        op, sizes = self._op, {value.shape[-2]: value for value in reversed(self._operands)}
        batch, *others = (op("StridedSlice", op("Shape", each), [-2], [-1], [1]) for each in sizes.values())
        for other in others:
            batch = op("BroadcastArgs", batch, other)
        return op("Squeeze", batch, squeeze_dims=[0])

    @cached_property
    def _is_real(self) -> Value:
        assert self._mask is not None
        return self.widened(self._mask.is_real)

    @cached_property
    def _ones(self) -> Value:
        return self._op("Cast", self._op("Squeeze", self._is_real, squeeze_dims=[2]), DstT=dtypes.int32)

    @cached_property
    def _counts(self) -> Value:
        return self._op("Cumsum", self._ones, 0)

    @cached_property
    def _lengths(self) -> Value:
        return self._op("Sum", self._ones, 0)

    @cached_property
    def _order(self) -> Value:
        """Each row's real turns, and then the others. Of equal elements TopKV2 gives the earlier first."""
        by_row = self._scan.patch.node("TopKV2", self._op("Transpose", self._ones, [1, 0]), self._scan.turns)
        return self._op("Transpose", by_row.outputs[1], [1, 0])

    def _picked(self, sequence: Value, turns: Value) -> Value:
        """For each row of the batch, its steps at these turns."""
        op, width = self._op, sequence.shape[2]
        flat: Value | list[int]
        if isinstance(width, int) and width:
            flat = [-1, width]
        else:
            sizes = self._scan.patch.node("Unpack", op("Shape", sequence), num=3).outputs
            flat = op("Pack", op("Mul", *sizes[:2]), sizes[2])
        places = op("AddV2", op("Mul", turns, self._batch), op("Range", 0, self._batch, 1))
        return op("GatherV2", op("Reshape", sequence, flat), places, 0)
