"""Rules that spell a node otherwise only where an importer cannot run it as it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Scope, Stage, rule
from tftrim.rewrite.step import Targets

Respelling = Callable[..., Value | Sequence[Value | None] | None]
"""`function(patch, node, *inputs)` gives what replaces the node's outputs, or None."""


@dataclass
class _Obstructed:
    ops: frozenset[str] | None
    is_obstructed: Callable[[Node, Scope], object]

    def as_rule(self, function: Respelling) -> Callable[[Node, Patch], Patch | None]:
        def rewrite(node: Node, patch: Patch) -> Patch | None:
            new = function(patch, node, *node.inputs) if self.is_obstructed(node, patch.scope) else None
            return None if new is None else patch.replace(node, new)

        return rewrite


def respellings(
    is_obstructed: Callable[[Node, Scope], object], when: Targets
) -> Callable[..., Callable[[Respelling], Respelling]]:
    """A decorator that takes ops. Its rules run at every math level, since no importer rounds as TensorFlow does."""
    return lambda *ops: rule(
        _Obstructed(frozenset(ops), is_obstructed), math=Math.EXACT, stage=Stage.LOWER, when=when, required=True
    )
