"""Keep a large dense layer from its bias where the fused kernel is slower. Figures are in docs/saved-models.md."""

from __future__ import annotations

from tftrim.ir import Node
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import Runtime, Target
from tftrim.targets.fusions import needs_constant_to_fuse
from tftrim.targets.grappler import Sight, meets_grappler
from tftrim.targets.hazards import find_hazards, was_given
from tftrim.targets.hazards.fused_kernels import biases
from tftrim.transforms.lower.shields import keep
from tftrim.transforms.lower.variables import MIN_VARIABLE_BYTES, has_checkpoint


def _may_meet_onednn(target: Target) -> bool:
    return meets_grappler(target) and target.runtime is not Runtime.GPU


@graph_pass(Stage.LOWER, ops=("MatMul",), when=_may_meet_onednn)
def keep_layers_unfused(scope: Scope) -> None:
    """Keep a large MatMul by a variable from fusing with its bias, if that would be new. Apart, they are faster."""
    job, order = scope.job, scope.sweep.order
    layers = {node for node in order if needs_constant_to_fuse(node) and _has_large_variable(node, job.target)}
    for finder, layer, _ in find_hazards(order, Sight(scope.graph, order, is_sure=False)) if layers else ():
        is_new = finder is biases and layer in layers and not was_given(job.module, finder, layer)
        if is_new and scope.record(layer, layer):
            keep(scope.graph, layer)


def _has_large_variable(matmul: Node, target: Target) -> bool:
    weights = matmul.inputs[1]
    is_large = isinstance(size := weights.shape.size, int) and size * 4 >= MIN_VARIABLE_BYTES
    return is_large and (weights.tensor is None or has_checkpoint(target))
