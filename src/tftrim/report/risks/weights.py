"""Weights that hold NaN or infinity, as a training that diverged leaves them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tftrim.core.tensors import Array, Tensor
from tftrim.ir import ancestors
from tftrim.ir.resources import VARIABLE_OPS, resource_of
from tftrim.report.risks.run import Risk, Run
from tftrim.semantics.normalization import FUSED_BATCH_NORMS
from tftrim.targets.fusions import LAYER_OPS

_LAYER_OPS = (
    *(*LAYER_OPS, *FUSED_BATCH_NORMS, "BiasAdd", "Conv2DBackpropInput", "Einsum"),
    *("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "BlockLSTM", "BlockLSTMV2", "LSTMBlockCell", "GRUBlockCell"),
)
_ARITHMETIC_OPS = ("Add", "AddV2", "Sub", "Mul", "Gather", "GatherV2")
_MOVING_OPS = ("Reshape", "Transpose", "Cast", "ExpandDims", "Split", "StridedSlice", "Slice", "Enter", "While")
_CURE = "the training has probably diverged, so export from an earlier checkpoint"


def bad_weights(run: Run) -> Iterator[Risk]:
    for tensor, (name, function, may_mask) in (_saved_weights(run) | _constant_weights(run)).items():
        if not (tensor.dtype.is_float and tensor.size and tensor.is_readable):
            continue
        nans = infinities = 0
        finite: set[float] = set()
        for piece in _pieces(tensor):
            if not (is_finite := np.isfinite(piece)).all():
                nans, infinities = nans + np.isnan(piece).sum(), infinities + np.isinf(piece).sum()
                finite.update(np.unique(piece[is_finite])[:2].tolist())
        if nans or (infinities and not (may_mask and len(finite) <= 1)):
            what = " and ".join(word for word, count in (("NaN", nans), ("infinite values", infinities)) if count)
            yield Risk("bad-weight", name, function, f"this weight holds {what}", _CURE)


_Weights = dict[Tensor, tuple[str, str | None, bool]]
"""Each with its name and function, and whether it may be a mask: infinities and one other number."""


def _saved_weights(run: Run) -> _Weights:
    module = run.survey.module
    variables = {resource_of(place.node): place.node for place in run.of(*VARIABLE_OPS)}
    return {
        step.tensor: (node.name, None, False)
        for resource, node in variables.items()
        if resource is not None and resource in module.restorers
        for step in ancestors([module.restorers[resource]])
        if step.tensor is not None and step.tensor.shape
    }


def _constant_weights(run: Run) -> _Weights:
    """A bound, a default or a fill is no weight, and may well be infinite."""
    constants = {place.node.tensor: place for place in run.of("Const")}
    found: _Weights = {}
    for user in run.of(*_LAYER_OPS, *_ARITHMETIC_OPS, *_MOVING_OPS):
        op = user.node.op
        for tensor in (user.fact(value).tensor for value in user.node.inputs):
            if tensor is None or tensor not in constants:
                continue
            if op in _LAYER_OPS or (tensor.size > 1 and (op in _ARITHMETIC_OPS or len(tensor.shape) > 1)):
                node, trace = constants[tensor]
                found.setdefault(tensor, (node.name, trace.function, op not in _LAYER_OPS))
    return found


def _pieces(tensor: Tensor) -> Iterator[Array]:
    if tensor.uniform is not None:
        yield np.array([tensor.uniform])
    else:
        yield from (np.frombuffer(chunk, tensor.dtype.numpy) for chunk in tensor.chunks())
