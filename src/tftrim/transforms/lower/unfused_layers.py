"""Remember which large dense layers TensorFlow runs unfused, before rules bring each bias next to its MatMul.

The format is chosen later, so only the SavedModel writer acts on the marks.
"""

from tftrim.formats.saved_model.biases import is_bias_of_unfused_layer, respell
from tftrim.ir import Node
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.transforms.lower.fusion import needs_constant_to_fuse

_NEUTRAL_OPERANDS = {"Mul": 1, "Sub": 0}


@graph_pass(Stage.FACTS)
def keep_layers_unfused(scope: Scope) -> None:
    """In a SavedModel, add the bias of a large MatMul by Sub, if fusing the two would be new. That is faster."""
    matmuls = [node for node in scope.graph.nodes if node.op == "MatMul"]
    for node in matmuls:
        node.ran_unfused = needs_constant_to_fuse(node) and (node.ran_unfused or _is_kept_apart(node))
    # What an earlier run wrote turns back, so that the rules and the other formats see the layer as that run did.
    written = [user for node in matmuls if node.ran_unfused for user in node.output.consumers if _subtracts_bias(user)]
    respell(scope.graph, [node for node in written if scope.record(node, node)], "BiasAdd")


def _is_kept_apart(matmul: Node) -> bool:
    """From any bias, by the start of a batch norm or by a Reshape. TensorFlow removes idle ones as it loads a model."""
    value = matmul.output
    while value.has_one_use and (user := value.consumers[0]).op == "Reshape":
        value = user.output
    if value is not matmul.output:
        return (value.shape.rank or 0) > 2
    return all(
        user.op in _NEUTRAL_OPERANDS and all(each.uniform != _NEUTRAL_OPERANDS[user.op] for each in user.inputs)
        for user in value.consumers
    )


def _subtracts_bias(node: Node) -> bool:
    return is_bias_of_unfused_layer(node, "Sub") and node.inputs[1].shape.same_as(node.inputs[0].shape[1:])
