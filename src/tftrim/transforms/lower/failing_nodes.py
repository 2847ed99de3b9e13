"""Keep a model loadable although it holds a node that fails if it is reached, or that only seems to.

TensorFlow refuses a whole graph if its own shape inference sees a node fail, and rewrites let it see more.
"""

from collections.abc import Iterable, Sequence

from tftrim.analysis import Conflict
from tftrim.core.dims import Shape
from tftrim.ir import Graph, Node
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets.grappler import meets_grappler
from tftrim.targets.importing import STRICT_OPS, refused_ports


@graph_pass(Stage.LOWER, ops=STRICT_OPS, when=meets_grappler, required=True)
def hide_refused_ranks(scope: Scope) -> None:
    """Keep TensorFlow from learning a rank that a kernel takes, but for which it would refuse to load the model."""
    for node in scope.sweep.order:
        if (ports := refused_ports(node)) and scope.record(node, node):
            _hide_inputs(scope.graph, node, ports)


def hide_failures(graphs: Iterable[Graph], conflicts: Sequence[Conflict]) -> None:
    failing = dict.fromkeys(each.node for each in conflicts if each.node.op not in CONTROL_FLOW_OPS)
    for graph in graphs:
        for node in [node for node in failing if node in graph]:
            _hide_inputs(graph, node, range(len(node.inputs)))


def _hide_inputs(graph: Graph, node: Node, ports: Iterable[int]) -> None:
    """TensorFlow infers neither a shape nor a value through a PlaceholderWithDefault."""
    for index in ports:
        value = node.inputs[index]
        is_hidden = value.node.op == "PlaceholderWithDefault" and value.node.attr("shape").rank is None
        if not is_hidden and value.dtype is not None and value.dtype.has_values and not value.dtype.is_ref:
            veil = graph.make(f"{node.name}/input", "PlaceholderWithDefault", [value], node.device, shape=Shape.UNKNOWN)
            graph.set_input(node, index, graph.add(veil).output)
