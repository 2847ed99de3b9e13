"""Where TensorFlow's fusion of a MatMul with its bias costs time. The measurements are in docs/saved-models.md."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node
from tftrim.rewrite.operands import ADD_OPS
from tftrim.transforms.lower.variables import MIN_VARIABLE_BYTES


def needs_constant_to_fuse(node: Node) -> bool:
    """Whether it is a MatMul whose fused oneDNN kernel is the slower one, unless the weights are a Const."""
    if node.op != "MatMul" or node.output.dtype is not dtypes.float32 or node.attr("transpose_b"):
        return False
    size = node.inputs[1].shape.size
    return isinstance(size, int) and size * dtypes.float32.itemsize >= MIN_VARIABLE_BYTES


def would_fuse_slowly(add: Node) -> bool:
    """Whether only a Reshape keeps this addition of a bias from a MatMul that is faster without it.

    With constant weights and bias, the SavedModel writer can part the two again.
    """
    biases = [value for value in add.inputs if value.shape.rank == 1] if add.op in ("BiasAdd", *ADD_OPS) else []
    if not biases:
        return False
    sources = [reshape.inputs[0].node for value in add.inputs if (reshape := value.produced_by("Reshape"))]
    return any(needs_constant_to_fuse(node) and None in (node.inputs[1].tensor, biases[0].tensor) for node in sources)
