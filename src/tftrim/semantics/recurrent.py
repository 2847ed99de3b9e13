"""Recurrent cells and layers that run as one op."""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape
from tftrim.semantics.registry import flops_fn, shape_fn
from tftrim.semantics.tracking import agreed
from tftrim.semantics.view import OpView


def _state(op: OpView, step: Shape, state: Shape) -> Shape:
    """The shape [batch, units], for the input [batch, features] of one step."""
    return state.with_dim(0, agreed(op, step[0], state[0], "the batch sizes of the input and the state", step, state))


def _require_gate_weights(op: OpView, step: Shape, state: Shape, weights: Shape, gates: int) -> None:
    features, units = step[1], state[1]
    if units is not None:
        expected = Shape.of(None if features is None else features + units, gates * units)
        message = f"the input {step} and the state {state} need weights of {expected}, not {weights}"
        op.require(not weights.conflicts_with(expected), message)
        op.require_same(weights, expected, "the sizes of the weights, and of the input and the state")


@shape_fn("LSTMBlockCell", ranks=(2, 2, 2, 2))
def lstm_cell(op: OpView, step: Shape, cell: Shape, hidden: Shape, weights: Shape, *vectors: Shape) -> Shape:
    state = _state(op, step, op.require_same(cell, hidden, "the shapes of the cell state and the hidden state"))
    _require_gate_weights(op, step, state, weights, gates=4)
    return state


@shape_fn("BlockLSTM", "BlockLSTMV2", ranks=(0, 3, 2, 2, 2))
def lstm_layer(op: OpView, length: Shape, steps: Shape, *cell_inputs: Shape) -> Shape:
    return steps[:1] + lstm_cell(op, steps[1:], *cell_inputs)


@flops_fn("BlockLSTM", "BlockLSTMV2")
def lstm_flops(op: OpView, output: Shape, length: Shape, steps: Shape, *cell_inputs: Shape) -> Dim | None:
    return (Shape.of(2) + steps[:2] + cell_inputs[2]).size


@shape_fn("GRUBlockCell", ranks=(2, 2, 2, 2))
def gru_cell(op: OpView, step: Shape, hidden: Shape, gates: Shape, candidate: Shape, *biases: Shape) -> Shape:
    state = _state(op, step, hidden)
    _require_gate_weights(op, step, state, gates, gates=2)
    _require_gate_weights(op, step, state, candidate, gates=1)
    return state


def _widened(shape: Shape, factor: Dim) -> Shape:
    return shape.with_dim(-1, Shape.of(shape[-1], factor).size)


@shape_fn("LSTMBlockCellGrad", ranks=(2, 2))
def lstm_cell_gradient(op: OpView, step: Shape, cell: Shape, *others: Shape) -> Sequence[Shape]:
    peepholes = others[2:5]
    return [cell, _widened(cell, 4), *peepholes]


@shape_fn("BlockLSTMGrad", "BlockLSTMGradV2", ranks=(0, 3, 2, 2, 2, 1, 1, 1, 1))
def lstm_layer_gradient(op: OpView, length: Shape, *others: Shape) -> Sequence[Shape]:
    return others[: op.output_count]


@shape_fn("GRUBlockCellGrad", ranks=(2, 2))
def gru_cell_gradient(op: OpView, step: Shape, hidden: Shape, *others: Shape) -> Sequence[Shape]:
    return [step, hidden, hidden, _widened(hidden, 2)]


@shape_fn("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3", ranks=(3, 3))
def cudnn_layer(op: OpView, steps: Shape, hidden: Shape, cell: Shape, *others: Shape) -> Sequence[Shape]:
    outputs = steps[:2] + _widened(hidden[2:], 2 if op.attr("direction") == "bidirectional" else 1)
    last_cell = cell if op.attr("rnn_mode") == "lstm" else Shape.UNKNOWN
    return [outputs, hidden, last_cell, Shape.UNKNOWN, Shape.UNKNOWN][: op.output_count]


@shape_fn("CudnnRNNBackprop", "CudnnRNNBackpropV2", "CudnnRNNBackpropV3", ranks=(3, 3))
def cudnn_layer_gradient(
    op: OpView, steps: Shape, hidden: Shape, cell: Shape, weights: Shape, *others: Shape
) -> Sequence[Shape]:
    return [steps, hidden, cell if op.attr("rnn_mode") == "lstm" else Shape.UNKNOWN, weights]
