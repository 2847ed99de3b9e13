"""Keep TensorFlow from fusing a bias with a MatMul that is faster alone once its weights are in the checkpoint."""

from __future__ import annotations

import numpy as np

from tftrim.core.tensors import as_tensor
from tftrim.formats.package import Package
from tftrim.ir import Graph, Node, Value

_NOTE = (
    "large dense layers add their bias by Sub, since fusing slows a MatMul whose weights are in the checkpoint; "
    "--skip keep-layers-unfused turns this off"
)


def separate_biases(package: Package) -> bool:
    """Spell y + b as y - (-b), which has the same bits and which TensorFlow does not fuse. True if any changed."""
    has_changed = False
    for module in package.modules:
        for graph in (module.graph, *module.library.reachable(module.graph.nodes).values()):
            adds = [node for node in graph.nodes if is_bias_of_unfused_layer(node, "BiasAdd")]
            respell(graph, adds, "Sub")
            has_changed |= bool(adds)
    if has_changed and _NOTE not in package.notes:
        package.notes.append(_NOTE)
    return has_changed


def is_bias_of_unfused_layer(node: Node, op: str) -> bool:
    if node.op != op or not node.operator.is_understood or len(node.inputs) != 2:
        return False
    matmul, const = node.inputs[0].produced_by("MatMul"), node.inputs[1].produced_by("Const")
    is_unfused = matmul is not None and matmul.ran_unfused and matmul.output.has_one_use
    return is_unfused and const is not None and const.tensor is not None and const.tensor.is_readable


def respell(graph: Graph, nodes: list[Node], op: str) -> None:
    """Turn BiasAdds into Subs, or back, with the opposite of each constant."""
    opposites: dict[Node, Value] = {}
    for node in nodes:
        product, const = node.inputs[0], node.inputs[1].node
        if const not in opposites:
            assert const.tensor is not None
            tensor = as_tensor(np.negative(const.tensor.array()))
            opposites[const] = graph.add(graph.make_const(f"{node.name}/const", tensor, const.device)).output
            graph.add_controls(opposites[const].node, const.controls)
        graph.recast(node, op, [product, opposites[const]])
        if not const.successors and not const.is_pinned:
            graph.remove(const)
