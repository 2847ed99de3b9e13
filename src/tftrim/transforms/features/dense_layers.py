"""A dense layer takes each part of a Concat apart where that is cheaper than multiplying all of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby

import numpy as np

from tftrim.core.tensors import Bounds, Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.cost import pays
from tftrim.rewrite.operands import ADD_OPS, RESHAPING_OPS, is_replaceable, sole
from tftrim.rewrite.pattern import op, var
from tftrim.rewrite.results import reshaped
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics.node_axes import moved_inputs
from tftrim.transforms.features.stacking import for_each, rows_in_windows
from tftrim.transforms.simplify.casts import keeps_numbers
from tftrim.views.dense import DENSE_OPS, Part, parts_of, take_rows, weights_of
from tftrim.views.features import side_by_side, unshaped, width_of, with_tail
from tftrim.views.one_hots import Encoding, encoding_of

_MIN_SPARSE_DEPTH = 64
"""A narrower indicator column is cheaper as a part of the product than as one more term of the sum."""
_MIN_WIDTH_PER_TILE = 24
_MIN_TILED_WEIGHTS = 2048
"""Below these, tiling and adding the product takes as long as the multiplications that it saves."""
_MAX_FOLLOWED_VALUES = 256


def _product(patch: Patch, x: Value, weights: Value) -> Value:
    """For any rank. A flat MatMul is the faster spelling."""
    if x.shape.rank == 2:
        return patch.op("MatMul", x, weights)
    rows = patch.op("MatMul", patch.op("Reshape", x, [-1, x.shape[-1]]), weights)
    return reshaped(rows, x.shape[:-1] + weights.shape[1:], patch) or patch.op("BatchMatMulV2", x, weights)


def _joined(patch: Patch, values: Sequence[Value]) -> Value:
    return values[0] if len(values) == 1 else patch.op("ConcatV2", *values, -1)


def _bias_of(layer: Node) -> Node | None:
    user = layer.output.consumers[0]
    is_bias = user.op == "BiasAdd" and user.inputs[0] is layer.output and user.attr("data_format") == "NHWC"
    return user if is_bias and sole(layer.output) and is_replaceable(user) and user.operator.is_understood else None


def _with_bias(patch: Patch, bias: Node | None, product: Value) -> Value:
    """The bias goes to a term with which it fuses."""
    if bias is None:
        return product
    if product.node.op in RESHAPING_OPS:
        rows, *target = product.node.inputs
        return patch.like(product.node, patch.op("BiasAdd", rows, bias.inputs[1]), *target)
    return patch.op("BiasAdd", product, bias.inputs[1])


class _Finite(dict[Tensor, bool]):
    def __missing__(self, tensor: Tensor) -> bool:
        self[tensor] = bool(np.isfinite(tensor.array()).all())
        return self[tensor]


def _is_finite(patch: Patch, value: Value) -> bool:
    """Whether it holds only elements of finite constants."""
    pending = [value]
    for value in pending:
        if value.tensor is not None:
            if not patch.scope.job.memo(_Finite)[value.tensor]:
                return False
        elif value.is_opaque or not (sources := moved_inputs(value.node)) or len(pending) > _MAX_FOLLOWED_VALUES:
            return False
        else:
            pending += sources
    return True


_COUNTED = op.UnsortedSegmentSum(op.OneHot(...) & var.hots, var.segments, var.count)


@rule("MatMul", math=Math.SAFE, stage=Stage.LATE_RULE)
def gather_instead_of_multiplying(node: Node, patch: Patch) -> Patch | None:
    """One-hots times a matrix -> Gather of its rows, and Sum."""
    weights, parts = weights_of(node), parts_of(node.inputs[0])
    if weights is None or not parts or parts[-1].rows.stop != weights.shape[0]:
        return None
    hots, terms, rest = [], [], []
    for part in parts:
        counted = _COUNTED.match(part.value) if len(part.rows) >= _MIN_SPARSE_DEPTH else None
        if found := encoding_of(part.value):
            hots.append((found._replace(ids=_uncast(found.ids)), part.rows))
        elif counted and counted.hots.shape.rank == 2 and (found := encoding_of(counted.hots)):
            vectors = _sum_of_rows(patch, weights, [(found, part.rows)])
            terms.append(patch.op("UnsortedSegmentSum", vectors, counted.segments, counted.count))
        else:
            rest.append(part)
    if len(rest) == len(parts) or not _is_finite(patch, node.inputs[1]):
        return None
    terms += [_sum_of_rows(patch, weights, hots)] if hots else []
    bias = _bias_of(node) if rest else None
    if rest:
        chosen = take_rows(patch, weights, [row for part in rest for row in part.rows])
        terms.append(_with_bias(patch, bias, _product(patch, _joined(patch, [part.value for part in rest]), chosen)))
    patch.replace(bias or node, patch.op("AddN", *terms) if len(terms) > 1 else terms[0])
    return patch if pays(patch) else None


def _uncast(ids: Value) -> Value:
    while (cast := unshaped(ids).produced_by("Cast")) and cast.inputs[0].dtype in dtypes.INDEX_TYPES:
        if not keeps_numbers(cast):
            break
        ids = cast.inputs[0]
    return unshaped(ids)


def _origin(ids: Value) -> tuple[str, ...]:
    """Ids that come about alike go next to each other, where they can be merged."""
    return str(ids.dtype), ids.node.op, *(str(value.dtype) for value in ids.node.inputs[:2])


def _sum_of_rows(patch: Patch, weights: Tensor, hots: list[tuple[Encoding, range]]) -> Value:
    """An id that may be out of range gets a row of zeros beside its own."""
    hots = sorted(hots, key=lambda hot: _origin(hot[0].ids))
    blocks = [
        side_by_side(patch, [hot.ids for hot, _ in run]) for _, run in groupby(hots, lambda hot: hot[0].ids.dtype)
    ]
    if len(blocks) > 1:
        blocks[0] = patch.op("Cast", blocks[0], DstT=dtypes.int64)
    ids = side_by_side(patch, blocks)
    known, windows, floors = [], [], []
    table: list[int] = []
    for hot, rows in hots:
        window = Bounds(-(hot.bounds.low < 0), hot.depth - (hot.bounds.high < hot.depth))
        for column in range(width_of(hot.ids)):
            own = rows if hot.is_summed else rows[column * hot.depth :][: hot.depth]
            if column == 0 or not hot.is_summed:
                start = len(table)
                table += [own[each] if 0 <= each < hot.depth else -1 for each in range(window.low, window.high + 1)]
            known.append(hot.bounds)
            windows.append((window, start))
            floors.append(0 if hot.refuses_negatives else min(hot.bounds.low, 0))
    places = rows_in_windows(patch, ids, known, windows)
    if any(each.low < floor for each, floor in zip(known, floors)):  # it fails as it did
        places = patch.op("SelectV2", patch.op("Less", ids, for_each(patch, ids, floors)), len(table), places)
    if len(windows) == 1:
        return patch.op("GatherV2", take_rows(patch, weights, table), with_tail(patch, places), 0)
    return patch.op("Sum", patch.op("GatherV2", take_rows(patch, weights, table), places, 0), 1)


def _tile_of(value: Value) -> Node | None:
    """An op that repeats whole rows."""
    node = value.produced_by("Tile", "BroadcastTo")
    if node is None or not value.shape.rank or node.inputs[0].shape.rank != value.shape.rank:
        return None
    return node if node.inputs[0].shape[-1] == value.shape[-1] else None


def _source(value: Value) -> Value:
    return tile.inputs[0] if (tile := _tile_of(value)) else value


@rule(*DENSE_OPS, math=Math.SAFE, stage=Stage.LATE_RULE)
def multiply_before_tiling(node: Node, patch: Patch) -> Patch | None:
    """A dense layer on a Concat with tiled parts -> the sum of each part's product, which is computed once."""
    weights, x = weights_of(node), node.inputs[0]
    if (reshape := x.produced_by(*RESHAPING_OPS)) and x.shape.rank == 2 and reshape.inputs[0].shape.rank:
        x = reshape.inputs[0]
    parts = parts_of(x)
    if weights is None or not parts or parts[-1].rows.stop != weights.shape[0]:
        return None
    if not any(_tile_of(part.value) for part in parts) or not _is_finite(patch, node.inputs[1]):
        return None
    counts = Counter(part.value for part in parts)
    if not _may_add_weights(patch, (value for value, count in counts.items() if count > 1)):
        return None
    blocks = _blocks(patch, parts, weights)
    groups: dict[Hashable, list[Value]] = {}
    for value in blocks:
        tile = _tile_of(value)
        groups.setdefault(tile and (tile.op, tile.inputs[1], tile.inputs[0].shape[:-1]), []).append(value)
    rest = groups.pop(None, [])
    saved = weights.shape[0] - sum(len(blocks[value]) for value in rest)
    if saved < _MIN_WIDTH_PER_TILE * len(groups) or saved * weights.shape[1] < _MIN_TILED_WEIGHTS:
        return None
    bias, terms = _bias_of(node), []
    for index, values in enumerate([*groups.values(), rest] if rest else groups.values()):
        matrix = patch.const(np.concatenate([blocks[value] for value in values]), weights.dtype)
        product = _product(patch, _joined(patch, [_source(value) for value in values]), matrix)
        terms.append(_tiled_like(patch, values[0], product if index else _with_bias(patch, bias, product)))
    if None in terms:
        return None
    total = patch.op("AddN", *terms) if len(terms) > 1 else terms[0]  # it demands equal shapes, as the Concat did
    if x is not node.inputs[0]:
        total = patch.op("Reshape", total, [-1, weights.shape[1]])
    return None if total is None else patch.replace(bias or node, total)


def _may_add_weights(patch: Patch, values: Iterable[Value]) -> bool:
    """For an infinite x, x * a + x * b may be NaN where x * (a + b) is not."""
    return patch.allows(Math.FAST) or all(_is_finite(patch, each) for each in values)


def _blocks(patch: Patch, parts: Sequence[Part], weights: Tensor) -> dict[Value, np.ndarray]:
    """The weights that each part meets. Those of a sum or difference of two other parts go to these."""
    matrix = weights.array()
    blocks: dict[Value, np.ndarray] = {}
    for value, rows in parts:
        blocks[value] = blocks.get(value, 0) + matrix[rows.start : rows.stop]
    owners = {spelling: value for value in blocks for spelling in (_source(value), value)}
    for value in list(blocks):
        sum_node = value.produced_by("Sub", *ADD_OPS)
        terms = [owners.get(each) for each in sum_node.inputs] if sum_node else [None]
        if (
            not all(term in blocks and blocks[term].shape == blocks[value].shape for term in terms if term)
            or None in terms
        ):
            continue
        if sum_node and _may_add_weights(patch, sum_node.inputs):
            block = blocks.pop(value)
            for term, sign in zip(filter(None, terms), (1, -1 if sum_node.op == "Sub" else 1)):
                blocks[term] = blocks[term] + sign * block
    return blocks


def _tiled_like(patch: Patch, part: Value, product: Value) -> Value | None:
    tile = _tile_of(part)
    if tile is None or tile.op == "Tile":
        return patch.op("Tile", product, tile.inputs[1]) if tile else product
    shape = part.shape[:-1] + product.shape[-1:]
    sizes = SizeBuilder(patch, patch.root).vector(tuple(shape)) if shape.is_defined else None
    return sizes and patch.op("BroadcastTo", product, sizes)
