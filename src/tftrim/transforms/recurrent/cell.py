"""An LSTM cell inside a loop, in the spellings of TensorFlow 1, Keras 2 and Keras 3."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Value
from tftrim.rewrite.pattern import op, plus, var
from tftrim.transforms.control_flow.loop_forms import Variable
from tftrim.transforms.recurrent.projections import PRODUCT
from tftrim.transforms.recurrent.scan import Scan

_MEMORY = op.Sigmoid(var.forget) * var.memory + op.Sigmoid(var.input) * op.Tanh(var.candidate)
_CELL = op.Sigmoid(var.output) * op.Tanh(var.new_memory & _MEMORY)
_SUM = plus(var.a, var.b)
_MAX_TERMS_DEEP = 8
_MAX_WEIGHTS = 1 << 22

_Terms = dict[Value | None, Array]
"""A sum of products: the weights of each operand, and under None the bias."""


class Cell(NamedTuple):
    """`weights` has the rows of `input` and then those of the state, and the gates in the order i, c, f, o."""

    input: Value
    state: Variable
    memory: Variable
    new_state: Value
    new_memory: Value
    weights: Array
    bias: Array

    @property
    def units(self) -> int:
        return len(self.bias) // 4


def cell_of(scan: Scan, new_state: Value) -> Cell | None:
    """The cell that gives this value, if its memory and its state are variables of the loop."""
    variables = {each.in_body: each for each in scan.loop.variables}
    for found in _CELL.matches(new_state) if new_state.dtype is dtypes.float32 else ():
        memory = variables.get(found.memory)
        units = scan.state_width(found.memory)
        if memory is None or units is None:
            continue
        gates = [
            _terms(scan, gate, units, 0) or {} for gate in (found.input, found.candidate, found.forget, found.output)
        ]
        operands = [each for each in gates[0] if each is not None]
        states = [variables[each] for each in operands if each in variables]
        if len(operands) != 2 or len(states) != 1 or any(gate.keys() - {None} != {*operands} for gate in gates):
            continue
        (given,) = (each for each in operands if each not in variables)
        weights = np.block([[gate[operand] for gate in gates] for operand in (given, states[0].in_body)])
        bias = np.concatenate([gate.get(None, np.zeros(units, np.float32)) for gate in gates])
        if len(gates[0][states[0].in_body]) == units:
            return Cell(given, states[0], memory, new_state, found.new_memory, weights, bias)
    return None


def _terms(scan: Scan, value: Value, width: int, depth: int) -> _Terms | None:
    if depth > _MAX_TERMS_DEEP:
        return None
    if (constant := scan.constant(value)) is not None:
        return {None: np.broadcast_to(constant.array(), width)} if constant.shape in ((), (width,)) else None
    if split := value.produced_by("Split"):
        whole = (
            _terms(scan, split.inputs[1], width * len(split.outputs), depth + 1)
            if _is_last(scan, split.inputs[0])
            else None
        )
        return whole and {key: each[..., value.port * width :][..., :width] for key, each in whole.items()}
    if added := _SUM.match(value):
        a, b = (_terms(scan, each, width, depth + 1) for each in (added.a, added.b))
        return a and b and a | b | {key: a[key] + b[key] for key in a.keys() & b.keys()}
    product = PRODUCT.match(value)
    weights = product and scan.constant(product.weights)
    if not product or not weights or weights.shape[1:] != (width,) or weights.size > _MAX_WEIGHTS:
        return None
    joined = product.operand.produced_by("ConcatV2")
    if joined is None or len(joined.inputs) != 3 or not _is_last(scan, joined.inputs[2]):
        return {product.operand: weights.array()}
    given, state, _ = joined.inputs
    units = scan.state_width(state)
    if units is None or not 0 < units < weights.shape[0]:
        return None
    return {given: weights.array()[:-units], state: weights.array()[-units:]}


def _is_last(scan: Scan, axis: Value) -> bool:
    """Of a matrix."""
    constant = scan.constant(axis)
    return constant is not None and constant.ints in ((1,), (-1,))
