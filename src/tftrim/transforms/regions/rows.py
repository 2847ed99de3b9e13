"""Dense layers on sequences flatten their input to a matrix and restore it, over and over. Do that once."""

from __future__ import annotations

from functools import cache, partial

from tftrim.core.dims import Expr, Shape, symbol
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.operands import is_float, is_replaceable, may_move
from tftrim.rewrite.pattern import ANY, op, var
from tftrim.rewrite.region import Layout, Region
from tftrim.rewrite.sizes import SizeBuilder

_DENSE = op.BatchMatMulV2(ANY.where(is_float), ANY.where(lambda weights: weights.shape.rank == 2), adj_x=False)
_FLAT_PRODUCT = op.MatMul(op.Reshape(var.x, ANY).sole, var.weights, transpose_a=False).sole.named("matmul")


class _Examined(set[Value]):
    """The values whose region was already weighed in this round."""


@rule("Reshape", math=Math.SAFE, stage=Stage.LATE_RULE)
def compute_on_rows(node: Node, patch: Patch) -> Patch | None:
    """Keep the ops between dense layers on the flattened matrix, so that the Reshapes around each MatMul go."""
    seed, examined = node.output, patch.scope.memo(_Examined)
    if node.inputs[0].shape.rank != 2 or not _has_rows(seed) or seed in examined:
        return None
    is_alike, count = cache(partial(_same_rows, seed.shape[:-1])), len([*seed.shape]) - 1

    def ports_of(each: Node) -> list[int] | None:
        ports = row_ports(each, count) if may_move(each, patch) else None
        values = [*each.outputs, *(each.inputs[port] for port in ports or ())]
        return ports if ports and all(_has_rows(value) and is_alike(value.shape[:-1]) for value in values) else None

    region = Region.grown(seed.consumers, ports_of, by_siblings=True)
    flat = region.copy(partial(_flattened, patch), partial(on_rows, patch, count))
    if seed not in flat:
        flat[seed] = _flattened(patch, seed)
    examined.update(flat)
    is_staged = all(
        _leave(patch, region, flat, value) for value in flat if value.node in region or value.produced_by("Reshape")
    )
    return patch if is_staged and ops_saved(patch, sizes_are_free=True) > 0 else None


@rule(op.Reshape(_FLAT_PRODUCT, ANY), math=Math.SAFE, stage=Stage.LATE_RULE, by_default=False)
def batch_flattened_matmuls(patch: Patch, node: Node, x: Value, weights: Value, matmul: Node) -> Value | None:
    """Reshape(MatMul(Reshape(x), w)) -> BatchMatMulV2(x, w), which is fewer ops but runs slower."""
    if not (_has_rows(x) and _has_rows(node.output) and is_float(x) and x.shape[-1] == matmul.inputs[0].shape[-1]):
        return None
    is_restored = node.output.shape == x.shape[:-1] + matmul.output.shape[-1:]
    return patch.op("BatchMatMulV2", x, weights, adj_y=matmul.attr("transpose_b")) if is_restored else None


def row_ports(node: Node, count: int) -> list[int] | None:
    """The inputs that have the rows, if the op works alike on each row that its first `count` axes make."""
    rank = node.output.shape.rank or 0
    if rank == count + 1 and _DENSE.match(node.output):
        return [0]
    return Layout.merging(count, rank).operand_ports(node) if rank > count else None


def on_rows(patch: Patch, count: int, node: Node, inputs: list[Value]) -> Node:
    """The op for operands whose first `count` axes are merged."""
    if _DENSE.match(node.output):
        return patch.node("MatMul", *inputs, transpose_b=node.attr("adj_y"))
    return Layout.merging(count, len([*node.output.shape])).restated(patch, node, inputs)


def _has_rows(value: Value) -> bool:
    """Whether it has leading sizes to merge, and rows of a fixed length."""
    dims = value.shape.dims
    return dims is not None and len(dims) > 2 and value.shape.is_defined and isinstance(dims[-1], int) and dims[-1] > 0


def _same_rows(a: Shape, b: Shape) -> bool:
    """Whether two lists of leading sizes are equal, or differ only when a size that they share is 0."""
    if a == b or a.rank != b.rank:
        return a == b
    nonempty = {dim: symbol("n") + 1 for dim in {*a} & {*b} if isinstance(dim, Expr) and dim.is_symbol}
    return a.substitute(nonempty) == b.substitute(nonempty)


def _flattened(patch: Patch, value: Value) -> Value:
    source = value.node.inputs[0] if value.produced_by("Reshape") else value
    is_flat = source.shape.rank == 2 and source.shape[1] == value.shape[-1]
    return source if is_flat else patch.op("Reshape", source, [-1, value.shape[-1]])


def _leave(patch: Patch, region: Region, flat: dict[Value, Value], value: Value) -> bool:
    """Give the readers outside the region what they had. A Reshape among them can start from the matrix."""
    readers = region.readers(value)
    if not all(user.op == "Reshape" and is_replaceable(user) and user.inputs[0] is value for user in readers):
        return value.node not in region or _restore(patch, value, flat[value])
    # One that only leads back into the region is bypassed there.
    return all(_restore(patch, user.output, flat[value]) for user in readers if user.output not in flat)


def _restore(patch: Patch, old: Value, flat: Value) -> bool:
    is_flat = old.shape.rank == 2 and old.shape[1] == flat.shape[1]
    target = None if is_flat else SizeBuilder(patch, old.node).reshape_target(old.shape)
    if is_flat or target is not None:
        patch.replace(old, flat if is_flat else patch.op("Reshape", flat, target))
    return is_flat or target is not None
