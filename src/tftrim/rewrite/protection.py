"""Pin the nodes whose meaning depends on how TensorFlow itself goes on to treat them."""

from __future__ import annotations

from functools import cache

from tftrim.ir import Effect, Graph, Node
from tftrim.rewrite.scope import Scope


def pin_delicate_nodes(scope: Scope) -> None:
    """An XLA or TPU cluster with its border, and what runs a function with a loose effect. Effects are marked."""

    @cache
    def has_loose_effect(body: Graph) -> bool:
        """TensorFlow runs an effect that nothing waits for, or not, by how it lowers the call."""
        scope.effects.mark(body)
        effects = [node for node in body.nodes if node.effect is Effect.WRITE and _is_stateful(node)]
        return scope.effects.may_skip(body, effects)

    for node in scope.graph.nodes:
        if node.operator.is_clustered:
            for each in (node, *node.controls, *node.successors):
                each.is_pinned = True
        elif node.effect is Effect.WRITE and scope.library.references(node):
            node.is_pinned |= any(map(has_loose_effect, scope.library.reachable([node]).values()))


def _is_stateful(node: Node) -> bool:
    """An op that tftrim merely does not know is dropped by TensorFlow when it is unused."""
    definition = node.operator.definition
    return definition is None or definition.is_stateful or definition.is_function or bool(node.attrs.functions)
