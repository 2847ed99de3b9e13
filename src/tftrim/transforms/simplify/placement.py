"""Where nodes run."""

from tftrim.rewrite import Scope, Stage, graph_pass


@graph_pass(Stage.STRUCTURE, by_default=False)
def strip_devices(scope: Scope) -> None:
    """Remove device placements and colocation, so that the runtime chooses."""
    for graph in (scope.graph, *scope.library.reachable(scope.graph.nodes).values()):
        for node in graph.nodes:
            if (node.device or "_class" in node.attrs) and scope.record(node, node):
                node.device = ""
                if "_class" in node.attrs:
                    graph.set_attrs(node, node.attrs.without("_class"))
