"""A loop that counts up from 0 and reads one row of its inputs in each turn, as every recurrent layer does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

from tftrim.analysis.ties import Ties
from tftrim.core.dims import Dim, equal
from tftrim.core.tensors import Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.ir.node import WHILE_OPS
from tftrim.rewrite import Patch, Scope
from tftrim.transforms.control_flow.arrays import counts_up
from tftrim.transforms.control_flow.loop_counts import is_counter
from tftrim.transforms.control_flow.loop_forms import FrameLoop, Loop, Variable, find_loops

LOOP_OPS = (*WHILE_OPS, "LoopCond")


class Irregular(Exception):
    """The loop does something that the rewrite at hand cannot express."""


class Scan:
    """New nodes outside the loop are staged in `patch`, until `insert`."""

    def __init__(self, loop: Loop, limits: Sequence[Value]) -> None:
        self.loop = loop
        self.scope = loop.scope
        self.patch = Patch(loop.scope, loop.head)
        self._given_limits = limits
        self._limits = [self.outer(limit) for limit in limits]
        self.look_again()

    def look_again(self) -> None:
        """After `loop.claim` or `loop.bring_in`, which may put other nodes in the place of the loop's."""
        self._counters = {each.in_body for each in self.loop.variables if is_counter(self.loop, each)}

    @property
    def is_plain(self) -> bool:
        """Whether its limits are int32 scalars, and its results may be rounded anew."""
        finals = [final for each in self.loop.variables for final in self.loop.finals(each)]
        are_scalars = all(limit.shape.rank == 0 and limit.dtype is dtypes.int32 for limit in self._limits)
        return are_scalars and not any(value in self.scope.ties for value in finals) and not self.scope.shared_buffers

    def inner_ties(self) -> Ties:
        """The values of the body whose rounding a step in it could show, in the same turn or a later one."""
        if isinstance(self.loop, FrameLoop):
            return self.scope.ties
        ties = Ties(self.loop.graph, self.scope.library, results_are_tied=False)
        ties.close_over_turns(self.loop.graph)
        return ties

    def is_turn(self, value: Value) -> bool:
        return value in self._counters

    def rows_behind(self, value: Value) -> Value | None:
        """The tensor outside the loop of which this value is the row for the turn."""
        read = value.produced_by("GatherV2", "TensorListGetItem")
        source = read and self.is_turn(read.inputs[1]) and self.loop.outside(read.inputs[0])
        if not read or not source or not self.loop.is_unconditional(read):
            return None
        if read.op == "GatherV2":
            axis = self.constant(read.inputs[2])
            return source if axis is not None and axis.ints == (0,) and not read.attr("batch_dims") else None
        filler = source.produced_by("TensorListFromTensor")
        return filler.inputs[0] if filler and filler.inputs[0].dtype is value.dtype else None

    def constant(self, value: Value) -> Tensor | None:
        """The facts inside a body may be those of another caller, so they are not asked."""
        outer = self.loop.outside(value)
        tensor = outer.tensor if outer else value.node.tensor if value.produced_by("Const") else None
        return tensor if tensor is not None and tensor.is_readable else None

    def state_width(self, value: Value) -> int | None:
        """If the value is a variable of the loop that starts as a matrix, its number of columns."""
        start = next((each.initial.shape for each in self.loop.variables if each.in_body is value), None)
        width = start[1] if start is not None and start.rank == 2 else None
        return width if isinstance(width, int) else None

    def is_invariant(self, value: Value) -> bool:
        return _is_invariant(self.loop, value)

    def outer(self, invariant: Value) -> Value:
        """A value that is the same in every turn, as it is outside the loop."""
        return self.loop.outside(invariant) or self.patch.const(invariant.node.tensor)

    @cached_property
    def turns(self) -> Value:
        """How many turns the loop takes."""
        least = reduce(lambda a, b: self.patch.op("Minimum", a, b), self._limits)
        return self.patch.op("Maximum", least, 0) if least.bounds is None or least.bounds.low < 0 else least

    @property
    def count(self) -> Dim | None:
        """The limit of the loop, if all that it has are known to agree."""
        first, *others = ((limit.elements or (None,))[0] for limit in self._limits)
        return first if all(equal(first, other) for other in others) else None

    def takes_all(self, length: Dim | None) -> bool:
        """Whether the loop takes exactly that many turns."""
        return self.count is not None and bool(equal(self.count, length))

    def anew(self) -> Scan:
        """With nothing staged, for another attempt."""
        return Scan(self.loop, self._given_limits)

    def read_rows(self, rows: Value) -> Value:
        """Those that the loop gets to."""
        if self.takes_all(rows.shape[0]):
            return rows
        return self.patch.op("StridedSlice", rows, [0], self.patch.op("ExpandDims", self.turns, 0), [1])

    def length_of(self, items: Variable, write: Node, stack: Node) -> Value:
        """That of a fresh list or array which gets one item in each turn, and is then stacked whole."""
        is_list = write.op == "TensorListSetItem"
        maker = items.initial.produced_by("TensorListReserve" if is_list else "TensorArrayV3")
        is_filled = write.inputs[0 if is_list else 3] is items.in_body and self.is_turn(write.inputs[1])
        if maker is None or not is_filled or stack.control_users or stack.controls or stack.is_pinned:
            raise Irregular
        length = maker.inputs[int(is_list)]
        if is_list:
            is_whole = stack.op == "TensorListStack"
        else:
            is_whole = stack.op == "TensorArrayGatherV3" and len(maker.output.uses) == 2 and counts_up(stack.inputs[1])
            is_whole = is_whole and stack.inputs[0] is maker.output is self.loop.outside(write.inputs[0])
            is_whole = is_whole and bool(length.elements and equal(stack.inputs[1].shape.size, length.elements[0]))
        if (
            not is_whole
            or length.shape.rank != 0
            or maker.attr("dynamic_size")
            or write.attr("resize_if_index_out_of_bounds")
        ):
            raise Irregular
        return length

    def insert(self) -> list[Node]:
        staged, self.patch.staged = self.patch.staged, []
        self.scope.job.journal.note_made(self.scope.step, self.patch.root, staged)
        return [self.scope.graph.add(node) for node in staged]


def find_scans(scope: Scope) -> Iterator[Scan]:
    """Those inside another frame are left out, since there each new constant would need a control edge."""
    for loop in find_loops(scope):
        if (
            not loop.variables
            or loop.variables[0].initial.node.frame
            or (isinstance(loop, FrameLoop) and loop.driver is None)
        ):
            continue
        scan = (limits := _limits(loop)) and Scan(loop, limits)
        if scan and scan.is_plain:
            yield scan


def _is_invariant(loop: Loop, value: Value) -> bool:
    return loop.outside(value) is not None or value.produced_by("Const") is not None


def _limits(loop: Loop) -> list[Value] | None:
    """The invariants that its test compares a counter with, if it does nothing else."""
    counters = {each.in_test for each in loop.variables if is_counter(loop, each)}
    limits, pending = [], [loop.predicate]
    while pending:
        test = pending.pop().produced_by("Less", "LogicalAnd")
        if test is not None and test.op == "LogicalAnd":
            pending += test.inputs
        elif test is not None and test.inputs[0] in counters and _is_invariant(loop, test.inputs[1]):
            limits.append(test.inputs[1])
        else:
            return None
    return limits
