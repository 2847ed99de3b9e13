"""Remember which large dense layers TensorFlow runs unfused, before rules bring each bias next to its MatMul."""

from tftrim.ir import Node
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.rules.fusion import needs_constant_to_fuse


@graph_pass(Stage.FACTS)
def keep_layers_unfused(scope: Scope) -> None:
    """In a SavedModel, add the bias of a large MatMul by Sub, if fusing the two would be new. That is faster."""
    # The format is chosen later, so the graph stays as it is, and the writer acts on the marks.
    for node in scope.graph.nodes:
        if needs_constant_to_fuse(node) and all(map(_prevents_fusion, node.output.consumers)):
            node.ran_unfused = True


def _prevents_fusion(user: Node) -> bool:
    """Only ops that TensorFlow does not remove as it loads a model: the start of a batch norm, or a real Reshape."""
    return user.op in ("Mul", "Sub") or (user.op == "Reshape" and (user.output.shape.rank or 0) > 2)
