"""Many Gathers as one, on a stack of their tables."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import accumulate

import numpy as np

from tftrim.core.tensors import Bounds, ComputedTensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.transforms.features.likeness import Batches, Kind, cohort
from tftrim.transforms.features.stacking import by_column, for_each, shifted
from tftrim.transforms.simplify.joins import gather_axis
from tftrim.views.features import side_by_side, unshaped, width_of

_MAX_STACK_BYTES = 256 << 20
"""A stack is in memory all at once while it is written."""


def _is_in_range(gather: Node) -> bool:
    table, ids = gather.inputs[:2]
    return bool(table.tensor and ids.bounds and Bounds(0, table.tensor.shape[0] - 1).covers(ids.bounds))


def _key(patch: Patch, node: Node) -> Hashable | None:
    table, ids = node.inputs[:2]
    if gather_axis(node) != 0 or not table.shape.rank or ids.dtype not in dtypes.INDEX_TYPES or not width_of(ids):
        return None
    rows = table.tensor
    if (
        rows is None
        or not rows.dtype.itemsize
        or not rows.size
        or not rows.stored_bytes == rows.nbytes < _MAX_STACK_BYTES
    ):
        return ids.dtype, table
    if not (is_in_range := _is_in_range(node)) and not unshaped(ids).produced_by("SelectV2"):
        return ids.dtype, table  # guarding the ids pays only if their wrapping or masking is merged too
    return ids.dtype, cohort(patch, table), rows.shape[1:], is_in_range


def _batches(nodes: list[Node]) -> Batches:
    batches: Batches = [[]]
    places: dict[Value, int] = {}
    size = 0
    for node in nodes:
        if (table := node.inputs[0]) not in places:
            added = table.tensor.nbytes if table.tensor else 0
            if size and size + added > _MAX_STACK_BYTES:
                batches.append([])
                size = 0
            size, places[table] = size + added, len(batches) - 1
        batches[places[table]].append(node)
    return batches


def _merge(patch: Patch, nodes: Sequence[Node]) -> Value:
    sources = [node.inputs[1] for node in nodes]
    ids, tables = side_by_side(patch, sources), list(dict.fromkeys(node.inputs[0] for node in nodes))
    if len(tables) == 1:
        return patch.op("GatherV2", tables[0], ids, 0)
    tensors = tuple(table.tensor for table in tables if table.tensor)
    sizes = {table: tensor.shape[0] for table, tensor in zip(tables, tensors)}
    starts, total = dict(zip(tables, accumulate(sizes.values(), initial=0))), sum(sizes.values())
    read = by_column(sources, [node.inputs[0] for node in nodes])
    rows = shifted(patch, ids, [starts[table] for table in read])
    if not _is_in_range(nodes[0]):  # an id beyond its own table goes beyond the stack, and fails as it did
        fits = patch.op("Less", ids, for_each(patch, ids, [sizes[table] for table in read]))
        rows = patch.op("SelectV2", patch.op("LogicalAnd", patch.op("GreaterEqual", ids, 0), fits), rows, total)
    shape = (total, *tensors[0].shape[1:])
    stack = ComputedTensor(tensors[0].dtype, shape, lambda *arrays: np.concatenate(arrays), tensors, "stack")
    return patch.op("GatherV2", patch.const(stack), rows, 0)


EMBEDDINGS = Kind(_key, _merge, _batches)
