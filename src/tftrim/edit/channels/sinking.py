"""Move the Transposes after the layers downstream, until they meet those before the next ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod

from tftrim.core.dims import Shape, equal
from tftrim.ir import Node, Value
from tftrim.rewrite import ANY_OP, Math, Patch, Stage, rule
from tftrim.rewrite.operands import normal_axes, normal_axis
from tftrim.rewrite.region import Layout
from tftrim.semantics import OpView, axes_of, is_elementwise
from tftrim.semantics.reductions import REDUCTION_OPS
from tftrim.semantics.slicing import constant_index
from tftrim.transforms.regions.picks import sliced
from tftrim.transforms.simplify.transposes import permutation


class Sinking(set[Node]):
    """The Transposes that are on their way."""


Places = Sequence[int]
"""For each axis of a value, where it lies in the tensor that is really computed. So Transpose by it gives the value."""
Moved = tuple[Sequence[Value], Places]


@rule(ANY_OP, math=Math.EXACT, stage=Stage.LOWER)
def keep_channels_last(node: Node, patch: Patch) -> Patch | None:
    """An op on a Transpose that brings the channels to the front -> the op, and then that Transpose."""
    sinking = patch.scope.job.memo(Sinking)
    if node.op == "MatMul":
        return _into_dense_layer(node, patch, sinking)
    source = next((value.node for value in node.inputs if value.node in sinking and not value.is_opaque), None)
    if source is None or (places := permutation(source)) is None or not node.operator.is_understood:
        return None
    x, moved = source.inputs[0], None
    if node.op in _BY_OP and node.inputs[0].node is source:
        moved = _BY_OP[node.op](patch, node, x, places)
    if (moved := moved or _by_axes(patch, node, places)) is None:
        return None
    for old, new in zip(node.outputs, moved[0]):
        patch.replace(old, result := _transposed(patch, new, moved[1]))
        if result is not new:
            sinking.add(result.node)
    return patch


def _transposed(patch: Patch, value: Value, order: Places) -> Value:
    return value if list(order) == sorted(order) else patch.op("Transpose", value, list(order))


def _order(places: Places) -> list[int]:
    """The axes in the order in which they lie. Any numbers serve as places."""
    return sorted(range(len(places)), key=places.__getitem__)


def _closed_up(places: Sequence[float]) -> list[int]:
    return [sorted(places).index(place) for place in places]


def _entered(patch: Patch, value: Value, places: Places) -> Value:
    """An operand in the same layout."""
    for _ in range(len(places) - (value.shape.rank or 0)):
        value = patch.op("ExpandDims", value, 0)
    if (own := permutation(value.produced_by("Transpose"))) is not None:
        return _transposed(patch, value.node.inputs[0], [own[axis] for axis in _order(places)])
    return _transposed(patch, value, _order(places))


def _by_axes(patch: Patch, node: Node, places: Places) -> Moved | None:
    layout = Layout(tuple(places))
    if (ports := layout.operand_ports(node)) is not None:
        inputs = [_entered(patch, each, places) if port in ports else each for port, each in enumerate(node.inputs)]
        return (layout.restated(patch, node, inputs).outputs, places) if ports else None
    if is_elementwise(node) and axes_of(node) and node.output.shape.rank == len(places):
        inputs = [_entered(patch, each, places) if each.shape.rank else each for each in node.inputs]
        return patch.like(node, *inputs).node.outputs, places
    return None


def _transpose(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    """One among axes that lie side by side, as in a channel shuffle, is carried out. Others join the pending one."""
    if (order := permutation(node)) is None:
        return None
    moved = [axis for axis, source in enumerate(order) if axis != source]
    if moved and all(places[axis] + 1 == places[axis + 1] for axis in range(moved[0], moved[-1])):
        return [_transposed(patch, x, [places[order[axis]] for axis in _order(places)])], places
    return [x], [places[axis] for axis in order]


def _measure(patch: Patch, node: Node, x: Value, places: Places) -> Moved:
    measured = patch.like(node, x)
    return [
        patch.op("GatherV2", measured, patch.const(list(places)), patch.const(0)) if node.op == "Shape" else measured
    ], ()


def _drop_axes(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    named = node.attr("squeeze_dims") if node.op == "Squeeze" else node.inputs[1].ints
    if not (axes := normal_axes(named, len(places))) or node.attr("keep_dims"):
        return None
    moved, rest = [places[axis] for axis in axes], [place for axis, place in enumerate(places) if axis not in axes]
    if node.op == "Squeeze":
        return [patch.like(node, x, squeeze_dims=moved)], _closed_up(rest)
    argument = patch.const(moved if node.inputs[1].shape.rank else moved[0], node.inputs[1].dtype)
    return [patch.like(node, x, argument)], _closed_up(rest)


def _add_axis(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    axis = normal_axis(node.inputs[1], len(places) + 1)
    return None if axis is None or not places else _expanded(patch, x, places, axis)


def _expanded(patch: Patch, x: Value, places: Places, axis: int) -> Moved:
    """The new axis joins the one before it, unless that holds the channels."""
    leads = axis == 0 or (axis < len(places) and places[axis - 1] == len(places) - 1)
    grown = _closed_up([*places[:axis], places[axis] - 0.5 if leads else places[axis - 1] + 0.5, *places[axis:]])
    return [patch.op("ExpandDims", x, patch.const(grown[axis]))], grown


def _reshape(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    """Where it splits axes, or merges some that lie side by side in both layouts."""
    source, result = node.inputs[0].shape, node.output.shape
    if not source.is_defined or not result.is_defined or node.inputs[1].shape.rank != 1:
        return None
    new: list[float] = []
    for (first, start), (last, end) in pairwise(_common_cuts(source, result)):
        group = [places[axis] for axis in range(first, last) if source[axis] != 1] or [places[first]]
        between = [axis for axis, place in enumerate(places) if group[0] <= place <= group[-1] and source[axis] != 1]
        if group != sorted(group) or len(between) > len(group):
            return None
        new += [group[0] + index / (end - start) for index in range(end - start)]
    return [patch.like(node, x, _permuted(patch, node.inputs[1], _closed_up(new)))], _closed_up(new)


def _common_cuts(source: Shape, result: Shape) -> list[tuple[int, int]]:
    """The pairs of axes before which both shapes have as many elements."""
    ends, cuts = (len([*source]), len([*result])), [(0, 0)]
    for axis in range(1, ends[0]):
        for other in range(cuts[-1][1] + 1, ends[1]):
            behind = source[axis:].size
            if equal(source[:axis].size, result[:other].size) or (behind != 0 and equal(behind, result[other:].size)):
                cuts.append((axis, other))
                break
    return [*cuts, ends]


def _permuted(patch: Patch, rows: Value, places: Places) -> Value:
    return patch.op("GatherV2", rows, patch.const(_order(places)), patch.const(0))


def _with_rows(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    """An op whose arguments have a row for each axis."""
    arguments = [_permuted(patch, each, places) if each.shape.rank != 0 else each for each in node.inputs[1:]]
    return [patch.like(node, x, *arguments)], places


def _strided_slice(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    index = constant_index(OpView(node, [value.fact for value in node.inputs]))
    old = [taken for taken in index or () if taken is not None]
    rest = [place for place, taken in zip(places, old) if isinstance(taken, slice)]
    if index is not None and rest and len(old) == len(places):
        moved: Moved = [sliced(patch, x, [old[axis] for axis in _order(places)])], _closed_up(rest)
        for axis, taken in enumerate(taken for taken in index if not isinstance(taken, int)):
            moved = _expanded(patch, moved[0][0], moved[1], axis) if taken is None else moved
        return moved
    if node.inputs[1].shape.size != len(places) or any(node.attr(f"{kind}_mask") for kind in _RANK_MASKS):
        return None
    masks = {
        name: sum(1 << place for axis, place in enumerate(places) if node.attr(name) >> axis & 1)
        for name in ("begin_mask", "end_mask")
    }
    return [patch.like(node, x, *(_permuted(patch, each, places) for each in node.inputs[1:]), **masks)], places


def _gather(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    _, indices, given = node.inputs
    if (axis := normal_axis(given, len(places))) is None or indices.shape.rank != 1 or node.attr("batch_dims"):
        return None
    return [patch.like(node, x, indices, patch.const(places[axis], given.dtype))], places


def _blocks(patch: Patch, node: Node, x: Value, places: Places) -> Moved | None:
    """Around a dilated convolution in NCHW, the channels are in blocks of 1."""
    _, blocks, margins = node.inputs
    first = margins.elements and margins.elements[:2]
    is_idle = blocks.ints and len(blocks.ints) == len(places) - 1 and blocks.ints[0] == 1 and first == (0, 0)
    if not is_idle or list(places) != [0, len(places) - 1, *range(1, len(places) - 1)]:
        return None
    spatial = patch.const(list(range(1, len(places) - 1)))
    return [
        patch.like(node, x, *(patch.op("GatherV2", each, spatial, patch.const(0)) for each in (blocks, margins)))
    ], places


def _into_dense_layer(node: Node, patch: Patch, sinking: Sinking) -> Patch | None:
    """The layer after a Flatten takes its inputs in any order, if its weights follow."""
    flat, weights = node.inputs
    image = flat.node.inputs[0] if flat.produced_by("Reshape") else flat
    places = permutation(image.node) if image.node in sinking and image is not flat and not image.is_opaque else None
    sizes, matrix = image.shape[1:].static, weights.tensor
    if not places or places[0] or not sizes or matrix is None or node.attr("transpose_a"):
        return None
    axis = int(node.attr("transpose_b"))
    if len(matrix.shape) != 2 or matrix.shape[axis] != prod(sizes):
        return None
    units, order = matrix.shape[1 - axis], _order(places)
    parted = patch.op("Reshape", weights, [units, *sizes] if axis else [*sizes, units])
    moved = patch.op("Transpose", parted, order if axis else [*(each - 1 for each in order[1:]), len(sizes)])
    rows = patch.like(flat.node, image.node.inputs[0], flat.node.inputs[1])
    return patch.replace(node, patch.like(node, rows, patch.op("Reshape", moved, list(matrix.shape))))


_RANK_MASKS = ("ellipsis", "new_axis", "shrink_axis")
_BY_OP: dict[str, Callable[[Patch, Node, Value, Places], Moved | None]] = {
    **dict.fromkeys(("Shape", "Size"), _measure),
    **dict.fromkeys((*REDUCTION_OPS, "ArgMax", "ArgMin", "Squeeze"), _drop_axes),
    **dict.fromkeys(("Slice", "Tile", "Pad", "PadV2", "MirrorPad"), _with_rows),
    **dict.fromkeys(("SpaceToBatchND", "BatchToSpaceND"), _blocks),
    "ExpandDims": _add_axis,
    "GatherV2": _gather,
    "Reshape": _reshape,
    "StridedSlice": _strided_slice,
    "Transpose": _transpose,
}
