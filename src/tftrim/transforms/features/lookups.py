"""Many lookups in tables that never change, as one."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Sequence
from itertools import accumulate, count
from typing import Any

import numpy as np

from tftrim.core.tensors import Array, Bounds, Tensor, as_tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.ir.module import needed_resources
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.results import with_input
from tftrim.transforms.features.likeness import Batches, Kind, cohort, may_join
from tftrim.transforms.features.stacking import by_column, rows_in_windows
from tftrim.views.features import side_by_side

_MAX_KEYS = 200_000
"""A larger vocabulary takes long to merge, and its lookups wait for memory more than for the op."""
_SLOTS_PER_KEY = 2
_FREE_SLOTS = 1 << 14
_FREE_SLOTS_PER_TABLE = 256
"""A map from codes to values may have gaps, as long as it stays about as small as the tables were."""
_MAX_SMALL_KEY = 1 << 29


def _contents(patch: Patch, lookup: Node) -> tuple[Tensor, Tensor] | None:
    """A lookup that waits for an effect may be a step of loading, when other tables are not filled yet."""
    return None if lookup.guards & ~patch.scope.guards.optional else _stored(lookup)


def _stored(lookup: Node) -> tuple[Tensor, Tensor] | None:
    handle = lookup.inputs[0].fact.handle if lookup.inputs[0].produced_by("HashTableV2") else None
    keys, values, _ = (handle and handle.table) or (None, None, None)
    return (keys, values) if keys and values and keys.size and keys.shape == values.shape else None


class _FirstTables(dict[Hashable, tuple[Value, tuple[Tensor, Tensor]]]):
    """By the fingerprints of their contents."""


@rule("LookupTableFindV2", math=Math.EXACT)
def share_equal_tables(node: Node, patch: Patch) -> Patch | None:
    """Lookups in tables with equal contents -> lookups in one of them."""
    if (contents := _contents(patch, node)) is None:
        return None
    key = node.inputs[0].node.device, *(tensor.fingerprint for tensor in contents)
    handle, first = patch.scope.memo(_FirstTables).setdefault(key, (node.inputs[0], contents))
    if (
        handle is node.inputs[0]
        or handle.node not in patch.scope.graph
        or not all(map(Tensor.same_as, first, contents))
    ):
        return None
    return patch.replace(node, with_input(node, 0, handle, patch))


def _are_close(keys: Tensor) -> bool:
    """Whether the keys themselves can be the places in a map."""
    span = keys.bounds
    if span is None or not Bounds(-_MAX_SMALL_KEY, _MAX_SMALL_KEY).covers(span):
        return False
    return span.high - span.low <= _SLOTS_PER_KEY * keys.size + _FREE_SLOTS_PER_TABLE


def _key(patch: Patch, node: Node) -> Hashable | None:
    handle, words, default = node.inputs
    if default.tensor is None or default.shape.rank != 0 or not words.shape.same_as(node.output.shape):
        return None
    if not may_join(patch, words):
        return None
    contents = _contents(patch, node)
    if contents is None or contents[0].size > _MAX_KEYS or not contents[1].dtype.itemsize:
        return handle, default
    if _are_close(contents[0]):
        return words.dtype, cohort(patch, handle), "close"
    can_unite = patch.scope.init_op is not None and words.dtype in (dtypes.string, dtypes.int64)
    return (words.dtype, cohort(patch, handle)) if can_unite else (handle, default)


def _arrays(lookup: Node) -> tuple[Array, Array]:
    contents = _stored(lookup)
    assert contents is not None
    return contents[0].array(), contents[1].array()


def _is_one_table(nodes: Sequence[Node]) -> bool:
    return len({(node.inputs[0], node.inputs[2]) for node in nodes}) == 1


def _needs_codes(nodes: Sequence[Node]) -> bool:
    contents = _stored(nodes[0])
    return contents is not None and not _is_one_table(nodes) and not _are_close(contents[0])


def _coded(codes: dict[Any, int], keys: Array) -> Array:
    """New keys get the next numbers from 1 on, so that those of one table mostly lie together."""
    return np.array([codes.setdefault(key, len(codes) + 1) for key in keys.tolist()])


def _batches(nodes: list[Node]) -> Batches:
    if not _needs_codes(nodes):
        return [nodes]
    batches: Batches = [[]]
    codes: dict[Any, int] = {}
    room = _FREE_SLOTS
    for node in nodes:
        keys = _arrays(node)[0]
        room += _SLOTS_PER_KEY * keys.size + _FREE_SLOTS_PER_TABLE - int(np.ptp(_coded(codes, keys)))
        if room < 0:
            batches.append([])
            codes, room = {}, _FREE_SLOTS
            _coded(codes, keys)
        batches[-1].append(node)
    return batches


def _merge(patch: Patch, nodes: Sequence[Node]) -> Value:
    """Each feature reads its own stretch of one map, so another feature's word stays unknown."""
    sources = [node.inputs[1] for node in nodes]
    words = side_by_side(patch, sources)
    if _is_one_table(nodes):
        return patch.op("LookupTableFindV2", nodes[0].inputs[0], words, nodes[0].inputs[2])
    places, values = zip(*map(_arrays, nodes))
    if _needs_codes(nodes):
        codes: dict[Any, int] = {}
        places = tuple(_coded(codes, keys) for keys in places)
        keys = as_tensor(np.array(list(codes), object), words.dtype)
        table = patch.table(_table_name(patch, keys), keys, as_tensor(np.arange(1, len(codes) + 1), dtypes.int64))
        words = patch.op("LookupTableFindV2", table, words, patch.const(0, dtypes.int64))
    known = words.bounds
    assert known is not None
    is_small = (known.high - known.low + 1) * len(nodes) <= _FREE_SLOTS and abs(known.low) < _MAX_SMALL_KEY
    is_small = is_small and all(known.covers(Bounds(int(each.min()), int(each.max()))) for each in places)
    windows = [known if is_small else Bounds(int(each.min()) - 1, int(each.max()) + 1) for each in places]
    stretches = [np.full(high - low + 1, node.inputs[2].const) for node, (low, high) in zip(nodes, windows)]
    for stretch, window, at, found in zip(stretches, windows, places, values):
        stretch[at - window.low] = found
    placed = by_column(sources, list(zip(windows, accumulate(map(len, stretches), initial=0))))
    rows = rows_in_windows(patch, words, [known] * len(placed), placed)
    return patch.op("GatherV2", patch.const(np.concatenate(stretches), nodes[0].output.dtype), rows, 0)


class _TableNames(set[str]):
    pass


def _table_name(patch: Patch, keys: Tensor) -> str:
    """It tells of the contents, since models that are loaded together find each other's tables by name."""
    names = patch.scope.job.memo(_TableNames)
    if not names:
        names.update(resource.name for resource in needed_resources(patch.scope.job.module))
    stem = f"merged_table_{zlib.crc32(repr(keys.array().tolist()).encode()):08x}"
    names.add(name := next(name for number in count() if (name := f"{stem}_{number}") not in names))
    return name


LOOKUPS = Kind(_key, _merge, _batches, cost=2)
