"""One large product before the loop, in place of a small one in each turn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tftrim.core.tensors import ComputedTensor, Tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Scope, Stage, graph_pass
from tftrim.rewrite.pattern import op, var
from tftrim.transforms.recurrent.scan import LOOP_OPS, Scan, find_scans

PRODUCT = op.MatMul(var.operand, var.weights, transpose_a=False, transpose_b=False)
_JOINED = op.ConcatV2(var.row, var.rest, var.axis)
_MIN_TURNS = 4
"""With fewer, the ops that flatten the rows cost more than the turns save."""


class _Projection(NamedTuple):
    """`product` multiplies a row of `rows`, and `rest` beside it, by `weights`. `biased` is the BiasAdd after it."""

    product: Node
    row: Value
    rows: Value
    width: int
    rest: Value | None
    weights: Tensor
    biased: Node | None


@graph_pass(Stage.SPECIALIZE, math=Math.SAFE, ops=LOOP_OPS, choice=True)
def hoist_input_projections(scope: Scope) -> None:
    """Multiply all the steps of a recurrent layer by its input weights at once, before the loop."""
    for scan in find_scans(scope):
        if next(_projections(scan), None) and scan.loop.claim():
            scan.look_again()
            for projection in _projections(scan):  # one at a time, since each may read what the last one replaced
                _hoist(scan, projection)
                scan.look_again()


def _projections(scan: Scan) -> Iterator[_Projection]:
    ties = scan.inner_ties()
    for node in scan.loop.nodes():
        found = PRODUCT.match(node.output) if node.op == "MatMul" and scan.loop.is_unconditional(node) else None
        if not found or (weights := scan.constant(found.weights)) is None or len(weights.shape) != 2:
            continue
        joined = _JOINED.match(found.operand)
        axis = joined and scan.constant(joined.axis)
        row, rest = (
            (joined.row, joined.rest) if joined and axis and axis.ints in ((1,), (-1,)) else (found.operand, None)
        )
        rows = scan.rows_behind(row)
        if rows is None or rows.shape.rank != 3 or rows.dtype not in (dtypes.float32, dtypes.float64):
            continue
        # An input's own width may be open, since no caller is held to it.
        turns, taken = rows.shape[0], scan.state_width(rest) if rest else 0
        width = rows.shape[2] if taken is None else weights.shape[0] - taken
        fits = isinstance(width, int) and 0 < width <= weights.shape[0] - bool(rest)
        is_short = isinstance(turns, int) and turns < _MIN_TURNS
        if isinstance(width, int) and fits and not is_short and node.output not in ties:
            yield _Projection(node, row, rows, width, rest, weights, _bias_after(scan, node, weights.shape[1]))


def _bias_after(scan: Scan, product: Node, columns: int) -> Node | None:
    """It may follow the addition of the state's product. Of two projections in one sum, the first takes it."""
    value = product.output
    if value.has_one_use and (user := value.consumers[0]).op in ("Add", "AddV2") and user.inputs[0] is value:
        value = user.output
    node = value.consumers[0] if value.has_one_use else None
    if node is None or node.op != "BiasAdd" or node.inputs[0] is not value or not scan.loop.is_unconditional(node):
        return None
    bias = scan.constant(node.inputs[1])
    return node if bias is not None and bias.shape == (columns,) and node.attr("data_format") == "NHWC" else None


def _hoist(scan: Scan, projection: _Projection) -> None:
    product, row, rows, width, rest, weights, biased = projection
    loop, patch = scan.loop, scan.patch
    steps = scan.read_rows(rows)
    own = patch.const(_rows_of(weights, 0, width)) if rest else scan.outer(product.inputs[1])
    flat = patch.op("MatMul", patch.op("Reshape", steps, [-1, width]), own)
    flat = flat if biased is None else patch.op("BiasAdd", flat, scan.outer(biased.inputs[1]))
    leading = patch.op("StridedSlice", patch.op("Shape", steps), [0], [2], [1])
    projected = patch.op("Reshape", flat, patch.op("ConcatV2", leading, [weights.shape[1]], 0))
    scan.insert()
    turn = row.node.inputs[1]
    value = loop.emit("GatherV2", loop.bring_in(projected), turn, 0, like=product)
    if rest is not None:
        others = loop.emit("MatMul", rest, _rows_of(weights, width, weights.shape[0]), like=product)
        value = loop.emit("AddV2", value, others, like=product)
    loop.graph.replace_uses(product.output, value)
    if biased is not None:
        loop.graph.replace_uses(biased.output, biased.inputs[0])


def _rows_of(weights: Tensor, start: int, stop: int) -> Tensor:
    shape = stop - start, weights.shape[1]
    return ComputedTensor(weights.dtype, shape, lambda whole: whole[start:stop], (weights,), ("rows", start, stop))
