"""Keep a dense layer from its bias where oneDNN's fused kernel is slower."""

from __future__ import annotations

from collections.abc import Callable

from tftrim.core.tensors import dtypes
from tftrim.ir import Node
from tftrim.rewrite import Job, Math, Scope, Stage, graph_pass
from tftrim.targets.cpu import bodies_without_onednn, may_run_on_cpu
from tftrim.targets.fusions import fuses_with_gate, needs_constant_to_fuse
from tftrim.targets.grappler import Sight
from tftrim.targets.hazards import find_hazards, was_given
from tftrim.targets.hazards.fused_kernels import biases
from tftrim.transforms.lower.shields import keep
from tftrim.transforms.lower.variables import MIN_VARIABLE_BYTES, KeptConstants, has_checkpoint


@graph_pass(Stage.LOWER, ops=("MatMul",), when=may_run_on_cpu, choice=True)
def keep_layers_unfused(scope: Scope) -> None:
    """Keep a large MatMul by a variable from fusing with its bias, if that would be new. Apart, they are faster."""
    job = scope.job
    layers = {node for node in scope.sweep.order if needs_constant_to_fuse(node) and _has_large_variable(node, job)}
    _keep_apart(scope, layers, lambda layer, _: not was_given(job.module, biases, layer))


@graph_pass(Stage.LOWER, ops=("MatMul",), math=Math.SAFE, when=may_run_on_cpu, choice=True)
def keep_small_layers_unfused(scope: Scope) -> None:
    """Keep a small MatMul from fusing with its bias. With oneDNN, starting the fused kernel takes longer than both."""
    layers = {node for node in scope.sweep.order if node.op == "MatMul" and _has_small_constant(node)}
    if layers and not (scope.graph.is_body and scope.graph in bodies_without_onednn(scope.job.module)):
        _keep_apart(scope, layers, lambda _, bias: not fuses_with_gate(bias))


def _keep_apart(scope: Scope, layers: set[Node], gains: Callable[[Node, Node], bool]) -> None:
    """`gains` takes a layer and its bias."""
    order = scope.sweep.order
    for finder, layer, hazard in find_hazards(order, Sight(scope.graph, order, is_sure=False)) if layers else ():
        if finder is biases and layer in layers and gains(layer, hazard.user) and scope.record(layer, layer):
            keep(scope.graph, layer)


def _has_small_constant(matmul: Node) -> bool:
    weights = matmul.inputs[1].tensor
    return weights is not None and weights.dtype is dtypes.float32 and weights.nbytes < MIN_VARIABLE_BYTES


def _has_large_variable(matmul: Node, job: Job) -> bool:
    weights = matmul.inputs[1]
    is_large = isinstance(size := weights.shape.size, int) and size * 4 >= MIN_VARIABLE_BYTES
    is_stored = has_checkpoint(job.target) and weights.node not in job.memo(KeptConstants)
    return is_large and (weights.tensor is None or is_stored)
