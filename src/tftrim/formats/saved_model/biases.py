"""Keep TensorFlow from fusing a bias with a MatMul that is faster alone once its weights are in the checkpoint."""

from __future__ import annotations

import numpy as np

from tftrim.ir import Graph, Module, Node
from tftrim.tensors import as_tensor


def separate_biases(module: Module, notes: list[str]) -> None:
    """Spell y + b as y - (-b), which has the same bits and which TensorFlow does not fuse."""
    graphs = [module.graph, *module.library.reachable(module.graph.nodes).values()]
    if count := sum(_separate(graph, node) for graph in graphs for node in graph if _would_fuse_anew(node)):
        notes.append(
            f"wrote {count} BiasAdd(s) as Sub, since fusing slows a MatMul whose weights are in the checkpoint; "
            "--skip keep-layers-unfused turns this off"
        )


def _would_fuse_anew(node: Node) -> bool:
    matmul = node.inputs[0].produced_by("MatMul") if node.op == "BiasAdd" and node.operator.is_understood else None
    return matmul is not None and matmul.ran_unfused and matmul.output.has_one_use


def _separate(graph: Graph, add: Node) -> bool:
    product, bias = add.inputs
    const = bias.produced_by("Const")
    if const is None or const.tensor is None or not const.tensor.is_readable:
        return False
    tensor = as_tensor(np.negative(const.tensor.array()))
    negated = graph.add(graph.make_const(f"{add.name}/negated", tensor, const.device))
    graph.add_controls(negated, const.controls)
    graph.recast(add, "Sub", [product, negated.output])
    if not const.successors and not const.is_pinned:
        graph.remove(const)
    return True
