"""Like features take one path.

Each step merges the last ops before a join, and so leaves a join of their inputs for the next step. Only features that
the model joins are merged, which is what shows that they have as many rows.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import ADD_OPS, COMMON_FLOATS, RESHAPING_OPS, normal_axis, sole
from tftrim.transforms.features.embeddings import EMBEDDINGS
from tftrim.transforms.features.likeness import ELEMENTWISE, HASHES, ONE_HOTS, SCALINGS, Kind
from tftrim.transforms.features.lookups import LOOKUPS
from tftrim.views.dense import take_rows, weights_of
from tftrim.views.features import flat, side_by_side, unshaped, width_of, with_tail

_KINDS = {
    **dict.fromkeys(("Gather", "GatherV2"), EMBEDDINGS),
    **dict.fromkeys(("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"), HASHES),
    "LookupTableFindV2": LOOKUPS,
    "MatMul": SCALINGS,
    "OneHot": ONE_HOTS,
}
_MIN_ALIKE = 3
_MAX_WIDTH = 256
"""A wider feature spends its time in the kernel, and merging may copy it once more."""
_OPS_PER_PIECE = 0.5
"""What SplitV takes for each of its outputs."""


class _Merged(NamedTuple):
    value: Value
    places: list[int]
    """Which parts it holds, side by side."""
    gain: float
    """In ops."""


def _merged(patch: Patch, parts: Sequence[Value], is_wanted: Callable[[Kind], bool]) -> list[_Merged]:
    """The groups of like parts that take fewer ops together."""
    alike: dict[tuple[Kind, Hashable], list[Node]] = {}
    places: dict[Node, int] = {}
    for place, part in enumerate(parts):
        node = sole(unshaped(part, is_sole=True))
        if node is None or node.device != patch.root.device or width_of(part) > _MAX_WIDTH:
            continue
        kind = _KINDS.get(node.op, ELEMENTWISE)
        if is_wanted(kind) and (key := kind.key(patch, node)) is not None:
            alike.setdefault((kind, (key, part.dtype)), []).append(node)
            places[node] = place
    found = []
    for (kind, _), nodes in alike.items():
        for batch in kind.batches(nodes) if len(nodes) >= _MIN_ALIKE else ():
            if len(batch) < _MIN_ALIKE:
                continue
            known = len(patch.staged)
            value = kind.merge(patch, batch)
            added = {(node.op, *node.inputs) for node in patch.staged[known:] if node.op != "Const"}
            gain = sum(kind.cost + (parts[places[node]].node is not node) for node in batch) - len(added)
            found.append(_Merged(value, [places[node] for node in batch], gain))
    return [each for each in found if each.gain > 0]


@rule("ConcatV2", "Pack", math=Math.EXACT, stage=Stage.LATE_RULE)
def merge_like_features(node: Node, patch: Patch) -> Patch | None:
    """Like Gathers, lookups, hashes, dense layers or elementwise ops on joined features -> one of each."""
    whole, parts = node.output, node.inputs if node.op == "Pack" else node.inputs[:-1]
    axis = node.attr("axis") if node.op == "Pack" else node.inputs[-1]
    if len(parts) < _MIN_ALIKE or normal_axis(axis, whole.shape.rank) != 1 or not width_of(whole):
        return None
    if not all(map(width_of, parts)) or not whole.dtype or not whole.dtype.has_values:
        return None
    layers = _dense_layers(patch, whole)
    groups = _merged(patch, parts, lambda kind: kind is not ONE_HOTS or not layers)
    is_narrow = width_of(whole) <= 2 * len(parts) and whole.dtype is not dtypes.string
    if whole.dtype in (dtypes.string, dtypes.bool_):  # not every importer can split them
        groups = [each for each in groups if is_narrow or len(_runs(each.places)) == 1]
    if not (layers or is_narrow):
        groups = [each for each in groups if each.gain > _cost_of_splitting(each.places)]
    if not groups:
        return None
    if all(len(_runs(each.places)) == 1 for each in groups) or not (layers or is_narrow):
        joined = _in_order(patch, parts, groups)
    else:
        joined, order = _by_kind(patch, parts, groups)
        for layer in layers:
            weights = weights_of(layer)
            assert weights is not None
            patch.replace(layer, patch.like(layer, joined, take_rows(patch, weights, order)))
        if layers:
            return patch
        if sum(each.gain for each in groups) < 2:
            return None
        joined = patch.op("GatherV2", joined, patch.const(sorted(range(len(order)), key=order.__getitem__)), 1)
    return patch.replace(node, with_tail(patch, joined, *whole.shape[1:].static or ()))


def _dense_layers(patch: Patch, whole: Value) -> list[Node]:
    """All the uses, if they are layers whose weights can take the columns in another order."""
    users = whole.consumers
    if whole.shape.rank != 2 or not patch.may_round or len(users) != len(whole.uses):
        return []
    for user in users:
        weights = weights_of(user)
        if weights is None or weights.shape[0] != width_of(whole) or user.output in patch.scope.ties:
            return []
        if user.device != patch.root.device or user.operator.is_clustered:
            return []
    return users


def _runs(places: Sequence[int]) -> list[list[int]]:
    return [[place for _, place in run] for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0])]


def _cost_of_splitting(places: Sequence[int]) -> float:
    return 0 if (count := len(_runs(places))) == 1 else 2 + _OPS_PER_PIECE * count


def _unmerged(parts: Sequence[Value], groups: Sequence[_Merged]) -> dict[int, Value]:
    taken = {place for each in groups for place in each.places}
    return {place: part for place, part in enumerate(parts) if place not in taken}


def _in_order(patch: Patch, parts: Sequence[Value], groups: Sequence[_Merged]) -> Value:
    blocks = _unmerged(parts, groups)
    for value, places, _ in groups:
        runs, pieces = _runs(places), [value]
        if len(runs) > 1:
            sizes = [sum(width_of(parts[place]) for place in run) for run in runs]
            pieces = patch.node("SplitV", flat(patch, value), patch.const(sizes), 1, num_split=len(runs)).outputs
        blocks.update(zip([run[0] for run in runs], pieces))
    return side_by_side(patch, [blocks[place] for place in sorted(blocks)])


def _by_kind(patch: Patch, parts: Sequence[Value], groups: Sequence[_Merged]) -> tuple[Value, list[int]]:
    """The groups and then the rest, and for each column where it was before."""
    rest, starts = _unmerged(parts, groups), list(accumulate(map(width_of, parts), initial=0))
    places = [*(place for each in groups for place in each.places), *rest]
    joined = side_by_side(patch, [*(each.value for each in groups), *rest.values()])
    return joined, [column for place in places for column in range(starts[place], starts[place + 1])]


def _is_embedding(value: Value) -> bool:
    return bool(sole(value, "Gather", "GatherV2", *RESHAPING_OPS) and unshaped(value).produced_by("Gather", "GatherV2"))


def _adds_embedding(node: Node | None) -> bool:
    if node is None or node.op not in ADD_OPS or not _is_embedding(node.inputs[1]):
        return False
    return node.inputs[0].shape.same_as(node.inputs[1].shape)


def _terms(node: Node) -> list[Value]:
    """Of an AddN, or of the longest chain that adds one embedding after another and ends here."""
    if node.op == "AddN":
        return node.inputs
    if not _adds_embedding(node) or (node.output.has_one_use and _adds_embedding(node.output.consumers[0])):
        return []
    terms = [node.inputs[1]]
    while (inner := sole(node.inputs[0])) and _adds_embedding(inner):
        terms.append((node := inner).inputs[1])
    return [node.inputs[0], *terms[::-1]]


@rule("AddN", *ADD_OPS, math=Math.SAFE, stage=Stage.LATE_RULE)
def merge_added_embeddings(node: Node, patch: Patch) -> Patch | None:
    """A sum of many Gathers, as in the wide part of a model -> one Gather and a Sum."""
    terms, tail = _terms(node), node.output.shape[1:].static if node.output.shape.rank else None
    if len(terms) < _MIN_ALIKE or tail is None or not all(map(width_of, terms)) or terms[0].dtype not in COMMON_FLOATS:
        return None
    groups = [each for each in _merged(patch, terms, lambda kind: kind is EMBEDDINGS) if each.gain > 1]
    sums = [patch.op("Sum", with_tail(patch, each.value, len(each.places), *tail), 1) for each in groups]
    return patch.replace(node, patch.op("AddN", *sums, *_unmerged(terms, groups).values())) if groups else None
