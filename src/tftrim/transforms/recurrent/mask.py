"""Which turns of a recurrent loop count for each row of the batch. In the others, the row keeps its state."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from tftrim.ir import Node, Value
from tftrim.transforms.recurrent.scan import Irregular, Scan

_SELECTS = ("Select", "SelectV2")


class Choice(NamedTuple):
    real: Value
    masked: Value | None


class Mask:
    def __init__(self, scan: Scan, select: Node, is_real_first: bool) -> None:
        self._scan, self._select, self._is_real_first = scan, select, is_real_first

    @classmethod
    def of(cls, scan: Scan) -> Mask | None:
        for variable in scan.loop.variables:
            select = variable.update.produced_by(*_SELECTS)
            if select is not None and variable.in_body in select.inputs[1:]:
                return cls(scan, select, select.inputs[2] is variable.in_body)
        return None

    def choice(self, value: Value) -> Choice:
        """What a value of the body is in the turns that count, and in the others if it differs."""
        select = value.produced_by(*_SELECTS)
        if select is None:
            return Choice(value, None)
        if select.op != self._select.op or select.inputs[0] is not self._select.inputs[0]:
            raise Irregular
        return Choice(*select.inputs[1:][:: 1 if self._is_real_first else -1])

    @cached_property
    def is_real(self) -> Value:
        """As [turns, batch, 1], staged outside the loop."""
        scan, op = self._scan, self._scan.patch.op
        condition, is_by_row = self._select.inputs[0], self._select.op == "Select"
        test = condition.produced_by("GreaterEqual", "Less")
        if (rows := scan.rows_behind(condition)) is not None and rows.shape.rank == (2 if is_by_row else 3):
            mask = scan.read_rows(rows)
        elif test and is_by_row and scan.is_turn(test.inputs[0]) and (lengths := self._lengths(test.inputs[1])):
            mask = op(test.op, op("ExpandDims", op("Range", 0, scan.turns, 1), 1), lengths)
        else:
            raise Irregular
        mask = op("ExpandDims", mask, 2) if is_by_row else mask
        if mask.shape.rank != 3 or mask.shape[2] != 1:
            raise Irregular
        return mask if self._is_real_first else op("LogicalNot", mask)

    def _lengths(self, value: Value) -> Value | None:
        """TensorFlow 1 lets them enter only after an Assert, for which whatever replaces the loop must wait too."""
        enter = value.produced_by("Enter")
        lengths = enter.inputs[0] if enter and enter.attr("is_constant") else self._scan.loop.outside(value)
        return lengths if lengths is not None and lengths.shape.rank == 1 else None
