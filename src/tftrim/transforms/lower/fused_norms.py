"""Spell a layer norm as Keras 2 does, which oneDNN runs as one kernel with the right epsilon."""

from __future__ import annotations

import numpy as np

from tftrim.core.dims import Expr, less_equal, substitute
from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.targets import Runtime, Target
from tftrim.targets.grappler import KEEP
from tftrim.views.layer_norm import LAYER_NORM, layer_norm_of

_MANY_ELEMENTS = 1 << 16
"""The kernel takes 0.35 of the time for 300 rows of 768, 0.8 for 32 rows, and 2.6 for one."""
_NORM = LAYER_NORM.typed([dtypes.float32])


def _has_onednn(target: Target) -> bool:
    return target.is_tensorflow_cpu and target.runtime is Runtime.ONEDNN


@rule(_NORM, math=Math.SAFE, stage=Stage.LOWER, when=_has_onednn, choice=True)
def fuse_large_layer_norms(patch: Patch, node: Node) -> Value | None:
    """A layer norm that is large in every request -> the spelling for which oneDNN has one kernel."""
    size = node.output.shape.size
    least = substitute(size, dict.fromkeys(size.symbols, 1)) if isinstance(size, Expr) else size
    return _fused(patch, node) if less_equal(_MANY_ELEMENTS, least) else None


@rule(_NORM, math=Math.SAFE, stage=Stage.LOWER, when=_has_onednn, choice=True, by_default=False)
def fuse_all_layer_norms(patch: Patch, node: Node) -> Value | None:
    """Any layer norm -> the spelling for which oneDNN has one kernel, which is slower for a few rows."""
    return _fused(patch, node)


def _fused(patch: Patch, node: Node) -> Value | None:
    norm, shape = layer_norm_of(node.output), node.output.shape
    if norm is None or not norm.is_lean or shape.rank not in (2, 3) or norm.axes != [shape.rank - 1]:
        return None
    if any(
        (outer := layer_norm_of(user.output)) and outer.x is norm.x for user in node.output.consumers if user.outputs
    ):
        return None  # it goes on to its scale or offset
    width = shape[-1]
    parts = [each for each in (norm.gamma, norm.beta) if each is not None]
    if (
        not isinstance(width, int)
        or width < 2
        or any(each.tensor is None or each.shape != shape[-1:] for each in parts)
    ):
        return None
    restored = patch.op("Shape", norm.x)  # the remapper must see that the shape comes back
    if isinstance(count := shape[:-1].size, int):  # and two Fills, which must not fold
        rows = patch.op("Identity", patch.const([count]), **{KEEP: True})
    else:
        rows = patch.op("Prod", patch.op("Slice", restored, [0], [shape.rank - 1]), [0], keep_dims=True)
    image, nothing = patch.op("Reshape", norm.x, [1, -1, width, 1]), np.zeros(0, np.float32)
    ones, zeros = (patch.op("Fill", rows, patch.const(each)) for each in (1.0, 0.0))
    normal = patch.op(
        "FusedBatchNormV3", image, ones, zeros, nothing, nothing, epsilon=norm.epsilon, data_format="NCHW"
    )
    scaled = patch.op("Mul", patch.op("Reshape", normal, restored), norm.gamma or np.ones(width))
    return patch.op("AddV2", scaled, norm.beta or np.zeros(width))
