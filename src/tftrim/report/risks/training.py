"""Dropout, noise and batch statistics on every request, as an export with `training=True` has them."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.ir import Value
from tftrim.report.risks.run import Place, Risk, Run
from tftrim.rewrite.operands import ADD_OPS
from tftrim.semantics.normalization import FUSED_BATCH_NORMS
from tftrim.views.dropout import NORMAL_OPS, UNIFORM_OPS, dropout_of

_PASSING_OPS = ("Identity", "StopGradient", "Cast", "Squeeze", "Reshape", "Switch")
_CURE = "export it with training=False, or pass --inference to `tftrim optimize`"


def _is_meant_for_training(run: Run) -> bool:
    """By its signature or tags, or since an optimizer is among what it runs."""
    is_named_so = "train" in (run.signature or "").lower() or not {"train", "eval"}.isdisjoint(run.survey.module.tags)
    return is_named_so or any("Apply" in place.node.op for place in run.places)


def training_nodes(run: Run) -> Iterator[Risk]:
    if _is_meant_for_training(run):
        return
    for place in filter(run.is_sure, run.of(*FUSED_BATCH_NORMS, "Rsqrt", "GreaterEqual", "Less", "Floor")):
        if place.node.op in FUSED_BATCH_NORMS or place.node.op == "Rsqrt":
            if _normalizes_over_batch(place, run):
                fault = "this batch norm is in training, so an answer depends on the other rows of its batch"
                yield place.risk("training", fault, _CURE)
        elif _drops_out(place, run):
            yield place.risk("training", "this dropout is in training, so the answers are random", _CURE)
    for place in filter(run.is_sure, run.of(*ADD_OPS, "Mul")) if any(run.of(*NORMAL_OPS)) else ():
        if (noise := dropout_of(place.node)) and noise.draw.op in NORMAL_OPS:
            yield place.risk("training", "this noise layer is in training, so the answers are random", _CURE)


def _normalizes_over_batch(place: Place, run: Run) -> bool:
    node = place.node
    if node.op in FUSED_BATCH_NORMS:  # a layer norm makes each row a channel of one image
        is_layer_norm = place.fact(node.inputs[0]).shape[0] == 1 and node.inputs[0].node.op == "Reshape"
        return bool(node.attr("is_training")) and not is_layer_norm

    def follow(each: Place) -> list[Value]:
        return each.node.inputs if each.node.op in (*_PASSING_OPS, *ADD_OPS, "Rsqrt", "Sub", "Maximum") else []

    return any(each.node.op == "Mean" and _averages_batch(each, run) for each in run.upstream(place, follow))


def _averages_batch(mean: Place, run: Run) -> bool:
    """All axes but the channels, of which the first is an input's first."""
    x, axes = mean.node.inputs
    shape, listed = run.survey.shape_of(x, mean.trace), mean.fact(axes).elements or ()
    if not shape.rank or 0 not in listed or len(listed) != shape.rank - 1:
        return False
    inputs = (run.survey.shape_of(value, run.survey.top) for value in run.survey.inputs.values())
    is_one_image = shape.rank == 3 and shape[-1] in (1, 3)
    return not is_one_image and any(each.rank and each[0] == shape[0] for each in inputs)


def _drops_out(place: Place, run: Run) -> bool:
    """`uniform >= rate`, `uniform < keep` or `floor(keep + uniform)`, whose result selects or scales."""
    node = place.node
    total = node.inputs[0].produced_by(*ADD_OPS) if node.op == "Floor" else node
    if total is None or not any(
        user.op in ("Mul", "Cast", "Select", "SelectV2", "BroadcastTo") for user in node.successors
    ):
        return False
    shares = [tensor.uniform for value in total.inputs if (tensor := place.fact(value).tensor) is not None]
    if len(shares) != 1 or shares[0] is None or not 0 < shares[0] < 1 or not place.fact(node.output).shape.rank:
        return False

    def follow(each: Place) -> list[Value]:
        is_scaling = each.node.op in (*ADD_OPS, "Mul") and any(
            each.fact(v).tensor is not None for v in each.node.inputs
        )
        return each.node.inputs if each == place or is_scaling else []

    return any(each.node.op in UNIFORM_OPS for each in run.upstream(place, follow))
