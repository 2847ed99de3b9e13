"""Spell a product as the op whose kernel suits it: MatMul for weights, and BatchMatMul for two computed operands."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.operands import is_replaceable, readers
from tftrim.rewrite.results import reshaped
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics.contractions import BATCH_MATMUL_OPS, ELLIPSIS, parse_equation
from tftrim.views.attention import attention_around
from tftrim.views.linear import PRODUCTS
from tftrim.views.row_products import RowProduct, row_product_of

_WIDE_FLOATS = (dtypes.float32, dtypes.float64)
_MAX_USES = 16
_MAX_HOPS = 5
_MANY_WEIGHTS = 1 << 16
"""With fewer, two Reshapes cost a small request more than a tenth of the product."""


@rule(*BATCH_MATMUL_OPS, "Einsum", math=Math.SAFE)
def flatten_attention_layers(node: Node, patch: Patch) -> Patch | None:
    """The Einsums or BatchMatMuls that make queries, keys, values and the result of attention -> MatMuls."""
    dense = row_product_of(node)
    if dense is None or dense.weights.tensor is None or len(dense.x.uses) > _MAX_USES:
        return None
    # All at once, so that none is missing when they merge.
    layers = {user: each for user in dense.x.consumers if is_replaceable(user) and (each := row_product_of(user))}
    layers = {user: each for user, each in layers.items() if each.x is dense.x and user.guards == node.guards}
    source = dense.x.node.inputs[0].node if dense.x.produced_by("Transpose") else dense.x.node
    if not any(map(attention_around, (source, *map(_next_product, layers)))):
        return None
    return patch if all(_flatten(user, each, patch) for user, each in layers.items()) else None


@rule(*BATCH_MATMUL_OPS, "Einsum", math=Math.SAFE, stage=Stage.LATE_RULE)
def flatten_dense_products(node: Node, patch: Patch) -> Patch | None:
    """An Einsum or a BatchMatMul by one large matrix -> MatMul, which reads it once for the whole batch."""
    dense = row_product_of(node)
    if dense is None or not _flatten(node, dense, patch):
        return None
    return patch if dense.depth * dense.width >= _MANY_WEIGHTS or ops_saved(patch) >= 0 else None


def _next_product(layer: Node) -> Node:
    """Past its bias, scale and moves."""
    for _ in range(_MAX_HOPS):
        users = readers(layer.output)
        if len(users) != 1 or not users[0].outputs or (layer := users[0]).op in PRODUCTS:
            break
    return layer


def _flatten(node: Node, dense: RowProduct, patch: Patch) -> bool:
    is_unwanted = any(step.name == "batch-flattened-matmuls" for step in patch.scope.job.passes(Stage.LATE_RULE))
    if is_unwanted or node.output.dtype not in _WIDE_FLOATS:
        return False
    matrix = Shape.of(dense.width, dense.depth) if dense.is_transposed else Shape.of(dense.depth, dense.width)
    rows = dense.x if dense.x.shape.rank == 2 else patch.op("Reshape", dense.x, [-1, dense.depth])
    result = patch.op("MatMul", rows, reshaped(dense.weights, matrix, patch), transpose_b=dense.is_transposed)
    if not node.output.shape.rank == 2 == dense.row_axes + 1:
        if (target := SizeBuilder(patch, node).reshape_target(node.output.shape)) is None:
            return False
        result = patch.op("Reshape", result, target)
    patch.replace(node, result)
    return True


@rule("Einsum", math=Math.SAFE, stage=Stage.LATE_RULE)
def batch_attention_einsums(node: Node, patch: Patch) -> Patch | None:
    """An Einsum of attention -> BatchMatMul, if the Transposes that it hides can become one, ahead of a Split."""
    equation, attention = parse_equation(node.attr("equation")), attention_around(node)
    if equation is None or attention is None or node.output.dtype not in _WIDE_FLOATS:
        return None
    terms, result = list(equation.inputs), equation.output
    if any(ELLIPSIS in term or not len(set(term)) == len(term) == len(result) for term in (*terms, result)):
        return None
    weights = attention.softmax.output
    lead = terms[node.inputs.index(weights)] if weights in node.inputs else result
    batch, row, inputs = lead[:-2], lead[-2], list(node.inputs)
    if row not in terms[0]:
        terms, inputs = terms[::-1], inputs[::-1]
    summed, columns = set(terms[0]) - set(result), set(result) - set(terms[0])
    if len(summed) != 1 or len(columns) != 1 or set(terms[1]) != {*batch, *summed, *columns}:
        return None
    (inner,), (column,) = summed, columns
    is_adjoint = terms[1].index(column) < terms[1].index(inner)
    wanted = batch + row + inner, batch + (column + inner if is_adjoint else inner + column)
    moved = [value for value, term, order in zip(inputs, terms, wanted) if term != order]
    if not all(value.produced_by("Split") for value in moved) or (not moved and result != batch + row + column):
        return None
    operands = [_reordered(patch, *each) for each in zip(inputs, terms, wanted)]
    product = patch.op("BatchMatMulV2", *operands, adj_y=is_adjoint)
    return patch.replace(node, _reordered(patch, product, batch + row + column, result))


def _reordered(patch: Patch, value: Value, labels: str, wanted: Sequence[str]) -> Value:
    return value if labels == wanted else patch.op("Transpose", value, [labels.index(each) for each in wanted])
