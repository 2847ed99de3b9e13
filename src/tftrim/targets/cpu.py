"""What TensorFlow's matrix kernels like on a CPU."""

from __future__ import annotations

from tftrim.ir import Graph, Module, Node
from tftrim.ir.node import CALL_OPS
from tftrim.targets.grappler import meets_grappler
from tftrim.targets.target import Runtime, Target
from tftrim.targets.xla import MUST_COMPILE

CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")
EXTRA_CHANNELS = 16
"""One cache line of float32."""
_ALIASING_WIDTH = 512
"""Odd multiples of 256 gain a few percent on large requests, and lose more on small ones."""
_MIN_TERMS = 128


def may_run_on_cpu(target: Target) -> bool:
    return meets_grappler(target) and target.runtime not in (Runtime.GPU, Runtime.OPENCV)


def may_lack_onednn(target: Target) -> bool:
    return may_run_on_cpu(target) and target.runtime is not Runtime.ONEDNN


def aliases_in_cache(layer: Node) -> bool:
    """Whether the rows of a layer's constant weights lie a multiple of 2 KiB apart, and so evict each other."""
    weights = layer.inputs[1].tensor
    assert weights is not None
    width = weights.shape[-1]
    return width % _ALIASING_WIDTH == 0 and weights.size >= _MIN_TERMS * width > 0


def gains_in_integers(terms: int, width: int) -> bool:
    """Whether a matrix of this size repays quantizing each input and scaling each result, even for a single row."""
    return terms >= 256 and width >= 128 and terms * width >= 1 << 17


def may_crawl_with_onednn(module: Module) -> bool:
    """A convolution whose filter is a variable can take oneDNN's reference kernel, and a minute for a ResNet."""
    graphs = module.graph, *module.library.reachable(module.graph.nodes).values()
    return bool(module.restorers) and any(node.op in CONVOLUTIONS for graph in graphs for node in graph.nodes)


def bodies_without_onednn(module: Module) -> set[Graph]:
    """oneDNN's kernels reach a function only through calls, and loops and branches that TensorFlow takes apart."""
    library = module.library
    nodes = [node for graph in (module.graph, *library.reachable(module.graph.nodes).values()) for node in graph.nodes]
    return set(library.reachable(filter(_runs_bodies_whole, nodes)).values())


def _runs_bodies_whole(node: Node) -> bool:
    is_opened = node.op in CALL_OPS or node.attr("_lower_using_switch_merge")
    return not is_opened or bool(node.attr(MUST_COMPILE)) or node.operator.is_clustered
