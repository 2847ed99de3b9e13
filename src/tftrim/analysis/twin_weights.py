"""Keras 3 exports one model under two signatures. Weights that both copies change alike stay one tensor."""

from collections.abc import Hashable

from tftrim.ir import Node, Value

_MAX_TWINS = 8
_COMPARED_NODES = 6


def is_shared_only_by_twins(weights: Value) -> bool:
    """Whether each user of a Const goes on in the same way, so that a rewrite of one will be repeated on the others."""
    if weights.node.op != "Const" or len(weights.uses) > _MAX_TWINS:
        return False
    return weights.has_one_use or len({(index, _sequel(user)) for user, index in weights.uses}) == 1


def _sequel(node: Node) -> Hashable:
    """The ops and constants of the node and of the chain of sole consumers after it."""
    steps: list[Hashable] = []
    while len(steps) < _COMPARED_NODES and node.operator.is_understood:
        steps.append((node.operator.meaning, tuple(each.tensor and each.tensor.fingerprint for each in node.inputs)))
        if len(node.outputs) == 0 or not node.output.has_one_use:
            break
        node = node.output.consumers[0]
    return tuple(steps)
