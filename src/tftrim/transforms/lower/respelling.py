"""Rules that spell a node otherwise only where an importer cannot run it as it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.step import Targets
from tftrim.targets.limits import Obstacle

Respelling = Callable[..., Value | Sequence[Value | None] | None]
"""`function(patch, node, *inputs)` gives what replaces the node's outputs, or None."""


@dataclass
class _Obstructed:
    ops: frozenset[str] | None
    obstacle: Obstacle

    def as_rule(self, function: Respelling) -> Callable[[Node, Patch], Patch | None]:
        def rewrite(node: Node, patch: Patch) -> Patch | None:
            new = function(patch, node, *node.inputs) if self.obstacle(node) else None
            return None if new is None else patch.replace(node, new)

        return rewrite


def respellings(obstacle: Obstacle, when: Targets) -> Callable[..., Callable[[Respelling], Respelling]]:
    """A decorator that takes ops. Its rules run at every math level, since no importer rounds as TensorFlow does."""
    return lambda *ops: rule(
        _Obstructed(frozenset(ops), obstacle), math=Math.EXACT, stage=Stage.LOWER, when=when, required=True
    )
