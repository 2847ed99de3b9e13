"""What XLA computes on a CPU as TensorFlow's own kernels do, but for rounding."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node

MUST_COMPILE = "_XlaMustCompile"

_TYPES = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.bool_, dtypes.variant)
_OPS = frozenset(
    """
    Const Identity Reshape Squeeze ExpandDims Transpose ConcatV2 Pack Unpack Split SplitV Slice StridedSlice Pad PadV2
    Tile BroadcastTo ReverseV2 Fill ZerosLike OnesLike Shape Size Range OneHot MatrixBandPart DepthToSpace SpaceToDepth
    Add AddV2 AddN BiasAdd Sub Mul RealDiv Neg Abs Square SquaredDifference Sqrt Rsqrt Reciprocal Exp Log Log1p Erf Erfc
    Sin Cos Tanh Sigmoid Softplus Relu Relu6 LeakyRelu Elu Selu Maximum Minimum Softmax LogSoftmax
    Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot Select SelectV2 Cast
    Sum Mean All Any Cumsum MatMul BatchMatMul BatchMatMulV2 Einsum Conv2D DepthwiseConv2dNative AvgPool
    FusedBatchNormV3 While StatelessWhile
    TensorListFromTensor TensorListReserve TensorListGetItem TensorListSetItem TensorListStack
    """.split()  # noqa: SIM905
)
"""Not among them: a Gather, which would take a bad index; Max and MaxPool, which would drop a NaN."""


def compiles_alike(node: Node) -> bool:
    if node.op not in _OPS or not node.operator.is_understood or node.operator.is_clustered:
        return False
    if node.op == "Cast" and node.attr("SrcT").is_float and node.attr("DstT").is_integer:
        return False  # out of range, it gives other numbers
    if node.op in ("RealDiv", "Mean", "Reciprocal") and not node.attr("T").is_float:
        return False
    return all(value.dtype in _TYPES for value in (*node.inputs, *node.outputs))
