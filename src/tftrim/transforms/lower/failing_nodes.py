"""Keep a model loadable although it holds a node that fails if it is reached.

TensorFlow refuses a whole graph if its own shape inference sees such a node fail, and rewrites let it see more.
"""

from collections.abc import Iterable, Sequence

from tftrim.analysis import Conflict
from tftrim.core.dims import Shape
from tftrim.ir import Graph, Node
from tftrim.ir.node import CONTROL_FLOW_OPS


def hide_failures(graphs: Iterable[Graph], conflicts: Sequence[Conflict]) -> None:
    failing = dict.fromkeys(each.node for each in conflicts if each.node.op not in CONTROL_FLOW_OPS)
    for graph in graphs:
        for node in [node for node in failing if node in graph]:
            _hide_inputs(graph, node)


def _hide_inputs(graph: Graph, node: Node) -> None:
    """TensorFlow infers neither a shape nor a value through a PlaceholderWithDefault."""
    for index, value in enumerate(node.inputs):
        is_hidden = value.node.op == "PlaceholderWithDefault" and value.node.attr("shape").rank is None
        if not is_hidden and value.dtype is not None and value.dtype.has_values and not value.dtype.is_ref:
            veil = graph.make(f"{node.name}/input", "PlaceholderWithDefault", [value], node.device, shape=Shape.UNKNOWN)
            graph.set_input(node, index, graph.add(veil).output)
