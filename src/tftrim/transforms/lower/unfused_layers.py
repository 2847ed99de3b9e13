"""Keep a large dense layer from its bias where the fused kernel is slower."""

from __future__ import annotations

from tftrim.ir import Node
from tftrim.rewrite import Job, Scope, Stage, graph_pass
from tftrim.targets.cpu import may_run_on_cpu
from tftrim.targets.fusions import needs_constant_to_fuse
from tftrim.targets.grappler import Sight
from tftrim.targets.hazards import find_hazards, was_given
from tftrim.targets.hazards.fused_kernels import biases
from tftrim.transforms.lower.shields import keep
from tftrim.transforms.lower.variables import MIN_VARIABLE_BYTES, KeptConstants, has_checkpoint


@graph_pass(Stage.LOWER, ops=("MatMul",), when=may_run_on_cpu, choice=True)
def keep_layers_unfused(scope: Scope) -> None:
    """Keep a large MatMul by a variable from fusing with its bias, if that would be new. Apart, they are faster."""
    job, order = scope.job, scope.sweep.order
    layers = {node for node in order if needs_constant_to_fuse(node) and _has_large_variable(node, job)}
    for finder, layer, _ in find_hazards(order, Sight(scope.graph, order, is_sure=False)) if layers else ():
        is_new = finder is biases and layer in layers and not was_given(job.module, finder, layer)
        if is_new and scope.record(layer, layer):
            keep(scope.graph, layer)


def _has_large_variable(matmul: Node, job: Job) -> bool:
    weights = matmul.inputs[1]
    is_large = isinstance(size := weights.shape.size, int) and size * 4 >= MIN_VARIABLE_BYTES
    is_stored = has_checkpoint(job.target) and weights.node not in job.memo(KeptConstants)
    return is_large and (weights.tensor is None or is_stored)
