"""The layers that TensorFlow fuses into one kernel as it loads a model, and where that costs time."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node

LAYER_OPS = ("MatMul", "Conv2D", "Conv3D", "DepthwiseConv2dNative")
"""Each fuses with its bias, the last two only with oneDNN."""
BATCH_NORM_OPS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
"""One fuses with a Conv2D as a bias does."""
ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu")
"""Each fuses with a layer and its bias."""
DENSE_ACTIVATIONS = ("Tanh", "Sigmoid")
"""These fuse too, with oneDNN and after a MatMul."""

_LAYER_ENDINGS = frozenset({"BiasAdd", "Add", "AddV2", "Sub", *BATCH_NORM_OPS, "Conv2D", "MatMul"})


def ends_a_layer(node: Node) -> bool:
    """Whether it is an activation that may fuse with what comes before it, once that is a layer and its bias."""
    return node.op in ACTIVATIONS + DENSE_ACTIVATIONS and node.inputs[0].node.op in _LAYER_ENDINGS


def needs_constant_to_fuse(node: Node) -> bool:
    """Whether oneDNN's fused kernel for this layer is up to 1.8 times slower, unless its weights are a Const."""
    return node.op == "MatMul" and node.output.dtype is dtypes.float32 and not node.attr("transpose_b")


def fuses_with_gate(bias: Node) -> bool:
    """Whether a GELU or a swish may follow. oneDNN then puts one kernel in the place of many ops."""
    users = list(bias.output.consumers)
    return len(users) > 1 and any(user.op == "Mul" for user in users)
