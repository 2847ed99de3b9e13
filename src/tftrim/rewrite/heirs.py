"""For the report: which node carries on for each one that a patch took away."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tftrim.ir import Node
from tftrim.rewrite.journal import Journal

BLIND_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
"""Nothing of their input's values goes into their own."""
CELLS = ("LSTM", "GRU")
_FAMILIES = (("MatMul", "Conv", "Einsum", *CELLS), ("Gather", "LookupTableFind"), ("BiasAdd",), ("Softmax",), ("Pool",))
"""Parts of the names of the ops that a reader follows, even where an op after them gives their value."""
_SIGHT = 64
"""How many nodes upstream tell two ops of one family apart."""


def note_heirs(
    journal: Journal, step: str, givers: Mapping[Node, Node], created: Sequence[Node], removed: Sequence[Node]
) -> None:
    """`givers` has the node that now gives a node's value. In `removed`, a node comes after its consumers."""
    made, kin = set(created), _Kin(created, removed)
    copies = {node.origin: node for node in created if node.origin}
    consumers = {value.node: node for node in reversed(removed) if node.op not in BLIND_OPS for value in node.inputs}
    heirs: dict[Node, Node | None] = {}
    for node in dict.fromkeys([*givers, *removed]):
        heir = copies.get(node) or kin.of_family(node) or givers.get(node) or kin.of_op(node)
        whole = heirs.get(consumers.get(node, node)) if heir is None else None
        if whole is not None and whole in made and (_is_size(whole) or not _is_size(node)):
            heirs[node] = _weight_for(node, whole, made) if node.tensor is not None else whole
            journal.note_fate(step, node, heirs[node], is_part=True)
        else:
            heirs[node] = heir
            journal.note_fate(step, node, heir)


def family_of(op: str) -> tuple[str, ...] | None:
    return next((family for family in _FAMILIES if any(word in op for word in family)), None)


def _is_size(node: Node) -> bool:
    """One that is no longer needed is part of nothing."""
    return all(value.dtype and value.dtype.is_integer and value.shape.rank in (0, 1) for value in node.outputs)


class _Kin:
    """Finds the new op that is computed from the same nodes outside the patch as a removed one."""

    def __init__(self, created: Sequence[Node], removed: Sequence[Node]) -> None:
        self._made, self._gone = set(created), set(removed)
        self._groups: defaultdict[object, dict[Node, set[Node]]] = defaultdict(dict)
        for node in (node for node in created if node.tensor is None and node.outputs):
            for group in (self._groups[node.op], self._groups[family_of(node.op)]):
                if len(group) < _SIGHT:
                    group[node] = _sources(node, self._made)

    def of_family(self, node: Node) -> Node | None:
        family = family_of(node.op)
        candidates = (self._groups[node.op] or self._groups[family]) if family and not _is_size(node) else {}
        return self._most_alike(node, candidates)

    def of_op(self, node: Node) -> Node | None:
        candidates = self._groups[node.op]
        sources = _sources(node, self._gone) if candidates and node.outputs else set()
        return self._most_alike(node, {each: own for each, own in candidates.items() if own & sources})

    def _most_alike(self, node: Node, candidates: Mapping[Node, set[Node]]) -> Node | None:
        sources = _sources(node, self._gone) if candidates else set()

        def likeness(each: Node) -> tuple[float, bool]:
            own = candidates[each]
            return len(own & sources) / (len(own | sources) or 1), each.output.shape == node.output.shape

        return max(candidates, key=likeness, default=None)


def _sources(node: Node, inside: Collection[Node]) -> set[Node]:
    pending, found = [node], set()
    for each in itertools.islice(pending, _SIGHT):
        for source in (value.node for value in each.inputs):
            if source in inside:
                pending.append(source)
            else:
                found.add(source)
    return found


def _weight_for(weight: Node, user: Node, made: Collection[Node]) -> Node:
    """The new constant of `user` into which the old one went: one of its size, or else the largest."""
    old = weight.tensor
    assert old is not None
    sizes = {
        value.node: tensor.size
        for value in user.inputs
        if value.node in made and (tensor := value.node.tensor) is not None and tensor.dtype is old.dtype
    }
    return max(sizes, key=lambda node: (sizes[node] == old.size, sizes[node]), default=user)
