"""A whole LSTM layer as one op, which only TensorFlow's CPU runtime is sure to have.

BlockLSTM knows no mask. So each row's real steps are moved to its front, and the state after any turn is the one after
as many steps as were real until then.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from tftrim.analysis import Guards
from tftrim.core.dims import Dim, equal
from tftrim.ir import Effect, Node, Value
from tftrim.rewrite import Math, Scope, Stage, graph_pass
from tftrim.transforms.control_flow.bodies import wait_for
from tftrim.transforms.control_flow.loop_forms import Variable, WhileLoop
from tftrim.transforms.recurrent.cell import Cell, cell_of
from tftrim.transforms.recurrent.mask import Choice, Mask
from tftrim.transforms.recurrent.packing import Packing
from tftrim.transforms.recurrent.scan import LOOP_OPS, Irregular, Scan, find_scans
from tftrim.transforms.recurrent.turns import may_suit_cpu

_MAX_UNITS = 256
"""A wider layer spends its time in the products, which are quicker before the loop."""
_WRITES = ("TensorListSetItem", "TensorArrayWriteV3")


@graph_pass(Stage.SPECIALIZE, math=Math.SAFE, ops=LOOP_OPS, when=may_suit_cpu, choice=True)
def use_block_lstm(scope: Scope) -> None:
    """With --target cpu, the loop of an LSTM of up to 256 units -> BlockLSTM."""
    for scan in find_scans(scope):
        try:
            layer = _Layer(scan)
            results = layer.results()
        except Irregular:
            continue
        if not all(scope.job.can_run(node.operator, node.device) for node in scan.patch.staged):
            continue
        if not scope.job.target.is_tensorflow_cpu:
            scope.job.suggest_cpu("run each LSTM layer as one op")
        elif results and scope.record(scan.loop.head):
            layer.insert()
            for old, new in results.items():
                scope.job.journal.note_fate(scope.step, old.node, new.node)
                scope.graph.replace_uses(old, new)
                new.fact = old.fact


class _Layer:
    """Stages what the loop computes, for all turns at once. Sequences have the shape [turns, batch, width]."""

    def __init__(self, scan: Scan) -> None:
        self.scan, self.loop, self.op = scan, scan.loop, scan.patch.op
        self.mask = Mask.of(scan)
        self.blocks: list[Node] = []
        self._sequences: dict[Value, Value] = {}
        if self.loop.head.control_users or any(_has_effect(node) for node in self._nodes()):
            raise Irregular

    def results(self) -> dict[Value, Value]:
        """What takes the place of each value that comes out of the loop."""
        results: dict[Value, Value] = {}
        for variable in self.loop.variables:
            finals = self.loop.finals(variable)
            if len(variable.last.uses) != len(finals) and variable.last not in finals:
                raise Irregular
            for final in (each for each in finals if each.uses or each.node.control_users):
                if final.node.control_users or final.is_opaque:
                    raise Irregular
                if write := variable.update.produced_by(*_WRITES):
                    results |= {stack.output: self._stacked(variable, write, stack) for stack in final.consumers}
                else:
                    results[final] = self._packing.last(self._history(variable))
        return results

    def insert(self) -> None:
        """Add the staged nodes, which wait for all that the loop waited for."""
        staged = self.scan.insert()
        is_while = isinstance(self.loop, WhileLoop)
        entries = [self.loop.head] if is_while else [node for node in self.loop.nodes() if node.op == "Enter"]
        for block in self.blocks:
            self.scan.scope.graph.add_controls(block, [control for node in entries for control in node.controls])
            wait_for(self.scan.scope, block, [value for node in entries for value in node.inputs])
        for node in staged:
            Guards.inherit(node)

    def _nodes(self) -> list[Node]:
        return [self.loop.head] if isinstance(self.loop, WhileLoop) else self.loop.nodes()

    def _choice(self, value: Value) -> Choice:
        return self.mask.choice(value) if self.mask else Choice(value, None)

    def _next(self, variable: Variable) -> Value:
        """What a variable becomes in a real turn. It must keep its value in the others."""
        real, masked = self._choice(variable.update)
        if masked is not (variable.in_body if self.mask else None):
            raise Irregular
        return real

    def _sequence(self, value: Value) -> Value:
        """The value in each real turn, with a row's real turns first."""
        if value not in self._sequences:
            if (rows := self.scan.rows_behind(value)) is not None and rows.shape.rank == 3:
                self._sequences[value] = self._packing.packed(self.scan.read_rows(rows))
            else:
                self._run(self._cell(value))
        return self._sequences[value]

    def _cell(self, value: Value) -> Cell:
        """The cell whose new state or new memory this is."""
        for cell in self._cells:
            if value in (cell.new_state, cell.new_memory) and cell.units <= _MAX_UNITS:
                return cell
        raise Irregular

    @cached_property
    def _cells(self) -> list[Cell]:
        products = (node.output for node in self.loop.nodes() if node.op == "Mul")
        return [cell for value in products if (cell := cell_of(self.scan, value))]

    def _run(self, cell: Cell) -> None:
        if (self._next(cell.state), self._next(cell.memory)) != (cell.new_state, cell.new_memory):
            raise Irregular
        steps, no_peepholes = self._sequence(cell.input), [np.zeros(cell.units, np.float32)] * 3
        starts = self._start(cell.memory, cell.units), self._start(cell.state, cell.units)
        block = self.scan.patch.node(
            "BlockLSTM",
            self._packing.longest,
            steps,
            *starts,
            cell.weights,
            *no_peepholes,
            cell.bias,
            forget_bias=0.0,
            cell_clip=-1.0,
        )
        self.blocks.append(block)
        self._sequences |= {cell.new_memory: block.outputs[1], cell.new_state: block.outputs[6]}

    def _start(self, variable: Variable, units: Dim | None) -> Value:
        if variable.initial.shape.rank != 2 or not equal(variable.initial.shape[1], units):
            raise Irregular
        return self._packing.widened(variable.initial)

    def _history(self, variable: Variable) -> Value:
        """The variable before the first real turn, and after each."""
        sequence = self._sequence(self._next(variable))
        return self.op("ConcatV2", self.op("ExpandDims", self._start(variable, sequence.shape[2]), 0), sequence, 0)

    def _stacked(self, items: Variable, write: Node, stack: Node) -> Value:
        length = self.scan.length_of(items, write, stack)
        real, masked = self._choice(write.inputs[2])
        holder = next((each for each in self.loop.variables if each.update is write.inputs[2]), None)
        if self.mask is None:
            result = self._sequence(real)
        elif holder is not None:
            result = self._packing.held(self._history(holder))
        elif masked is not None and self.scan.is_invariant(masked):
            result = self._packing.spread(self._sequence(real), self.scan.outer(masked))
        else:
            raise Irregular
        if length.elements and self.scan.takes_all(length.elements[0]):
            return result
        unwritten = self.op("Pack", 0, self.op("Sub", length, self.scan.turns))
        return self.op("Pad", result, self.op("Pack", unwritten, [0, 0], [0, 0]))

    @cached_property
    def _packing(self) -> Packing:
        rows = (self.scan.rows_behind(cell.input) for cell in self._cells)
        held = (each.initial for each in self.loop.variables if each.update is not each.in_body)
        operands = [*(each for each in rows if each and each.shape.rank == 3), *(v for v in held if v.shape.rank == 2)]
        return Packing(self.scan, self.mask, operands)


def _has_effect(node: Node) -> bool:
    """Filling an array is accounted for where the array is stacked."""
    return node.effect is not Effect.NONE and node.op != "TensorArrayWriteV3"
