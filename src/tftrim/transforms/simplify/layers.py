"""One cheap spelling for each of the small layers around a transformer's products."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.operands import RESHAPING_OPS
from tftrim.rewrite.pattern import op, scalar, var
from tftrim.targets import Runtime
from tftrim.views.gelu import ERF_SCALE, GELU
from tftrim.views.layer_norm import LAYER_NORM, LayerNorm, layer_norm_of
from tftrim.views.linear import PRODUCTS

_WIDE_FLOATS = (dtypes.float32, dtypes.float64)
_MAX_HOPS = 4
_MAX_SHIFT = 1e-5
"""Adding it may round a logit by as much."""


@rule(*sorted(LAYER_NORM.ops or ()), math=Math.SAFE)
def use_lean_layer_norm(node: Node, patch: Patch) -> Patch | None:
    """A layer norm in any spelling -> one that centres once, with half the passes over its input."""
    # What Keras subtracts from the variance is the square of the mean's rounding error, which is in the result anyway.
    norm = layer_norm_of(node.output, unless_lean=True) if node.output.dtype in _WIDE_FLOATS else None
    if norm is None or not _is_dear(norm, node, patch):
        return None
    centered = patch.op("Sub", norm.x, _mean(norm.x, norm, patch))
    variance = _mean(patch.op("Square", centered), norm, patch)
    result = patch.op("Mul", centered, patch.op("Rsqrt", patch.op("AddV2", variance, norm.epsilon)))
    if norm.is_fused:
        return patch.replace(node, patch.like(node, result, node.inputs[1]))
    for name, operand in (("Mul", norm.gamma), ("AddV2", norm.beta)):
        result = result if operand is None else patch.op(name, result, operand)
    return patch if ops_saved(patch.replace(node, result)) >= 0 else None


def _mean(value: Value, norm: LayerNorm, patch: Patch) -> Value:
    return patch.op("Mean", value, patch.const(norm.axes), keep_dims=True)


def _is_dear(norm: LayerNorm, last: Node, patch: Patch) -> bool:
    if norm.is_fused:  # cuDNN has one kernel for it; the one for CPUs takes 2 to 9 times as long
        return last.op == "Reshape" and patch.scope.job.target.runtime is not Runtime.GPU
    # An instance norm is cheapest as it is written, since its scale and shift together are still small.
    varies = [part.shape[-1] != 1 for part in (norm.gamma, norm.beta) if part is not None and part.shape.rank != 0]
    return (norm.x.shape.rank or 0) - 1 in norm.axes and all(varies)


@rule((var.scaled + var.beta).typed(_WIDE_FLOATS), math=Math.EXACT, stage=Stage.LATE_RULE)
def add_offsets_as_biases(patch: Patch, node: Node, scaled: Value, beta: Value) -> Value | None:
    """The last sum of a layer norm -> BiasAdd, which is faster than a sum that broadcasts."""
    is_bias = beta.tensor is not None and (scaled.shape.rank or 0) > 1 and beta.shape == scaled.shape[-1:]
    norm = layer_norm_of(node.output) if is_bias else None
    return patch.op("BiasAdd", scaled, beta) if norm and norm.is_lean and norm.beta is beta else None


@rule(GELU.typed([dtypes.float32]), math=Math.SAFE)
def use_erf_in_gelu(patch: Patch, node: Node, x: Value, curve: Node) -> Value | None:
    """GELU by Erfc -> by Erf, which takes a third of the time, where a layer sums it up next."""
    if curve.op != "Erfc" or not curve.output.has_one_use or not (patch.allows(Math.FAST) or _is_summed(node.output)):
        return None
    # Only in this order does LiteRT know it.
    gate = patch.op("AddV2", 1, patch.op("Erf", patch.op("Mul", x, ERF_SCALE)))
    return patch.op("Mul", patch.op("Mul", 0.5, x), gate)


def _is_summed(value: Value) -> bool:
    """Then it does not show that results below 1e-7, which Erfc keeps, become 0."""
    for _ in range(_MAX_HOPS):
        user = value.consumers[0]
        if not value.has_one_use or user.op not in (*RESHAPING_OPS, "Mul"):
            break
        value = user.output
    return all(user.op in (*PRODUCTS, "Conv2D") for user in value.consumers)


@rule(op("Softmax", "LogSoftmax")(var.x + scalar.shift | var.x - scalar.shift), math=Math.SAFE)
def drop_softmax_shifts(patch: Patch, node: Node, x: Value, shift: float) -> Value | None:
    """Softmax(x + c) for a small constant c, as Hugging Face writes it -> Softmax(x)."""
    return patch.like(node, x) if abs(shift) <= _MAX_SHIFT and x.dtype in _WIDE_FLOATS else None
