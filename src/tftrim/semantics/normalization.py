"""The ops that scale or shift each channel: BiasAdd, batch norms and local response normalization."""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape
from tftrim.core.tensors import Array
from tftrim.semantics.axes import Axes, aligned, only, rank_of
from tftrim.semantics.registry import axes_fn, flops_fn, kernel, shape_fn
from tftrim.semantics.tracking import agreed
from tftrim.semantics.view import OpView
from tftrim.semantics.windows import channel_axis

FUSED_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")


def _with_channels(op: OpView, value: Shape, **vectors: Shape) -> Shape:
    """`value`, for each channel of which every vector must hold one number."""
    axis = channel_axis(op)
    for name, vector in vectors.items():
        channels = agreed(op, value[axis], vector[0], f"the channels of the input and the {name}", value, vector)
        value = value.with_dim(axis, channels)
    return value


@shape_fn("BiasAdd", "BiasAddV1", ranks=(None, 1))
def bias_add(op: OpView, value: Shape, bias: Shape) -> Shape:
    return _with_channels(op, value.with_rank_at_least(2), bias=bias)


@kernel("BiasAdd", "BiasAddV1")
def bias_add_kernel(op: OpView, value: Array, bias: Array) -> Array:
    total: Array = value + (bias.reshape(-1, *[1] * (value.ndim - 2)) if channel_axis(op) == 1 else bias)
    return total


@shape_fn("BiasAddGrad")
def bias_gradient(op: OpView, gradient: Shape) -> Shape:
    return Shape.of(gradient.with_rank_at_least(2)[channel_axis(op)])


def _batch_norm_input(op: OpView, value: Shape) -> Shape:
    return value.with_rank(len(op.attr("data_format")))


@shape_fn(*FUSED_BATCH_NORMS, ranks=(None, 1, 1, 1, 1))
def fused_batch_norm(
    op: OpView, value: Shape, scale: Shape, offset: Shape, mean: Shape, variance: Shape
) -> Sequence[Shape]:
    value = _with_channels(op, _batch_norm_input(op, value), scale=scale, offset=offset)
    if not op.attr("is_training") or op.attr("exponential_avg_factor") != 1:
        value = _with_channels(op, value, mean=mean, variance=variance)
    statistic = Shape.of(value[channel_axis(op)])
    return [value, *[statistic] * 4, Shape.UNKNOWN][: op.output_count]


@axes_fn("BiasAdd", "BiasAddV1", *FUSED_BATCH_NORMS)
def channel_axes(op: OpView, output: Shape, value: Shape, *vectors: Shape) -> Axes | None:
    """The statistics that a batch norm also gives have other axes, so they must be unused."""
    if op.attr("is_training") or any(statistic.uses for statistic in op.node.outputs[1:]):
        return None
    is_loose = op.name not in FUSED_BATCH_NORMS and channel_axis(op) == -1
    runs = (aligned(value, output), *[(output.axis(channel_axis(op)),)] * len(vectors))
    return Axes(runs, loose=rank_of(output) - 1 if is_loose else 0)


@shape_fn("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3", ranks=(None, None, 1))
def fused_batch_norm_gradient(
    op: OpView, gradient: Shape, value: Shape, scale: Shape, *saved: Shape
) -> Sequence[Shape]:
    return [_batch_norm_input(op, value), scale, scale, Shape.UNKNOWN, Shape.UNKNOWN]


@shape_fn("BatchNormWithGlobalNormalization", ranks=(4, 1, 1, 1, 1))
def global_batch_norm(op: OpView, value: Shape, *statistics: Shape) -> Shape:
    return value


@shape_fn("LRN", ranks=(4,))
@shape_fn("LRNGrad", ranks=(4, 4, 4))
def local_response_normalization(op: OpView, value: Shape, *forward: Shape) -> Shape:
    return value


@axes_fn("LRN")
def local_response_axes(op: OpView, output: Shape, value: Shape) -> Axes:
    return Axes(only(op, range(4)), mixed=(3,))


@flops_fn("BiasAdd", "BiasAddV1")
def bias_flops(op: OpView, output: Shape, value: Shape, bias: Shape) -> Dim | None:
    return output.size


@flops_fn(*FUSED_BATCH_NORMS, "BatchNormWithGlobalNormalization")
def batch_norm_flops(op: OpView, output: Shape, *inputs: Shape) -> Dim | None:
    """A multiply and an add for each element, and in training three more to find the mean and the variance."""
    return (output + Shape.of(5 if op.attr("is_training") else 2)).size
