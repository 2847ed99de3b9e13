"""What each op means. One file per family holds an op's shape function, axes, NumPy kernel and effect."""

from tftrim.semantics import (  # noqa: F401
    activations,
    arithmetic,
    blocks,
    bounded_arithmetic,
    casts,
    contractions,
    control_flow,
    convolution,
    diagonals,
    elementwise,
    filling,
    image,
    indexing,
    joining,
    linalg,
    normalization,
    outside,
    parsing,
    pooling,
    quantization,
    queues,
    ragged,
    random,
    recurrent,
    reductions,
    reshaping,
    scoring,
    searching,
    segments,
    signal,
    slicing,
    sources,
    sparse,
    strings,
    symbolic_arithmetic,
    tables,
    tensor_arrays,
    tensor_lists,
    tiling,
    variables,
)
from tftrim.semantics.axes import Axes, elementwise_axes
from tftrim.semantics.evaluate import evaluate
from tftrim.semantics.node_axes import axes_of, is_elementwise, moved_inputs
from tftrim.semantics.registry import SEMANTICS, Semantics, shape_fn
from tftrim.semantics.view import Context, OpView

ELEMENTWISE_OPS = tuple(op for op, semantics in SEMANTICS.items() if semantics.axes is elementwise_axes)
"""For the roots of a rule. Of a node, ask `is_elementwise`."""

__all__ = [
    "ELEMENTWISE_OPS",
    "SEMANTICS",
    "Axes",
    "Context",
    "OpView",
    "Semantics",
    "axes_of",
    "evaluate",
    "is_elementwise",
    "moved_inputs",
    "shape_fn",
]
