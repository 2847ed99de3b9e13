"""Dense layers on sequences flatten their input to a matrix and restore it, over and over. Do that once."""

from __future__ import annotations

from tftrim.core.dims import Expr, Shape, symbol
from tftrim.ir import Effect, Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics.elementwise import BROADCASTING_OPS, UNARY_OPS
from tftrim.semantics.reductions import REDUCTION_OPS

_ELEMENTWISE_OPS = frozenset({*UNARY_OPS, *BROADCASTING_OPS, "Cast", "SelectV2", "AddN"}) | {
    *("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
}
_LAST_AXIS_OPS = frozenset({"Softmax", "LogSoftmax"})


class _Examined(set[Value]):
    """The values whose region was already weighed in this round."""


@rule("Reshape", math=Math.SAFE, stage=Stage.LATE_RULE)
def compute_on_rows(node: Node, patch: Patch) -> Patch | None:
    """Keep the ops between dense layers on the flattened matrix, so that the Reshapes around each MatMul go."""
    seed = node.output
    if node.inputs[0].shape.rank != 2 or not _has_rows(seed) or seed in patch.scope.memo(_Examined):
        return None
    region = _Region(seed)
    patch.scope.memo(_Examined).update(region.values)
    return patch if _Flattening(region, patch).stage() and ops_saved(patch, sizes_are_free=True) > 0 else None


@rule("Reshape", math=Math.SAFE, stage=Stage.LATE_RULE, by_default=False)
def batch_flattened_matmuls(node: Node, patch: Patch) -> Patch | None:
    """Reshape(MatMul(Reshape(x), w)) -> BatchMatMulV2(x, w), which is fewer ops but runs slower."""
    matmul = node.inputs[0].produced_by("MatMul")
    flatten = matmul and matmul.inputs[0].produced_by("Reshape")
    if matmul is None or flatten is None or matmul.attr("transpose_a") or not matmul.output.has_one_use:
        return None
    x, weights, result = flatten.inputs[0], matmul.inputs[1], node.output
    if not (_has_rows(x) and _has_rows(result) and x.dtype and x.dtype.is_float and flatten.output.has_one_use):
        return None
    if (
        x.shape[:-1] != result.shape[:-1]
        or x.shape[-1] != flatten.output.shape[-1]
        or result.shape[-1] != matmul.output.shape[-1]
    ):
        return None
    return patch.replace(node, patch.op("BatchMatMulV2", x, weights, adj_y=matmul.attr("transpose_b")))


def _has_rows(value: Value) -> bool:
    """Whether it has leading sizes to merge, and rows of a fixed length."""
    dims = value.shape.dims
    return dims is not None and len(dims) > 2 and value.shape.is_defined and isinstance(dims[-1], int) and dims[-1] > 0


def _same_rows(a: Shape, b: Shape) -> bool:
    """Whether two lists of leading sizes are equal, or differ only when a size that they share is 0."""
    if a == b or a.rank != b.rank:
        return a == b
    shared = [dim for dim in {*a, *b} if isinstance(dim, Expr) and dim.is_symbol and dim in a.dims and dim in b.dims]  # type: ignore[operator]
    return any(
        a.substitute(positive) == b.substitute(positive) for positive in ({dim: symbol("n") + 1} for dim in shared)
    )


class _Region:
    """The connected ops that treat each row of a tensor on its own, and the values that they take and give."""

    def __init__(self, seed: Value) -> None:
        self._leading = seed.shape[:-1]
        self._matches = {self._leading: True}
        self.values: dict[Value, None] = {seed: None}
        self.nodes: dict[Node, list[int]] = {}
        """For each op, the positions of the inputs that have rows."""
        pending = [seed]
        while pending:
            value = pending.pop()
            for node in (value.node, *value.consumers):
                if node not in self.nodes and (positions := self._row_inputs(node)):
                    self.nodes[node] = positions
                    found = [
                        each
                        for each in (*(node.inputs[i] for i in positions), *node.outputs)
                        if each not in self.values
                    ]
                    self.values.update(dict.fromkeys(found))
                    pending += found

    def _matches_rows(self, value: Value) -> bool:
        if not _has_rows(value):
            return False
        leading = value.shape[:-1]
        if leading not in self._matches:
            self._matches[leading] = any(_same_rows(leading, known) for known, ok in self._matches.items() if ok)
        return self._matches[leading]

    def _row_inputs(self, node: Node) -> list[int] | None:
        if node.effect is not Effect.NONE or node.is_pinned or not node.outputs:
            return None
        positions = _operands(node)
        if not positions or not all(map(self._matches_rows, node.outputs)):
            return None
        rows = [index for index in positions if self._matches_rows(node.inputs[index])]
        return rows if all(_is_one_row(node.inputs[index]) for index in positions if index not in rows) else None


def _operands(node: Node) -> list[int] | None:
    """The inputs that may have rows, if the op works row by row."""
    op, last = node.op, (node.outputs[0].shape.rank or 0) - 1
    if op in _ELEMENTWISE_OPS and node.attr("incompatible_shape_error") is not False:
        return list(range(len(node.inputs)))
    if op in _LAST_AXIS_OPS or (op == "BiasAdd" and node.attr("data_format") == "NHWC"):
        return [0]
    if op in REDUCTION_OPS and node.attr("keep_dims") and node.inputs[1].ints in ((last,), (-1,)):
        return [0]
    if op == "Split" and node.inputs[0].ints in ((last,), (-1,)):
        return [1]
    is_dense = op == "BatchMatMulV2" and node.inputs[1].shape.rank == 2 and not node.attr("adj_x")
    return [0] if is_dense and node.output.dtype and node.output.dtype.is_float else None


def _is_one_row(value: Value) -> bool:
    dims = value.shape.dims
    return dims is not None and (len(dims) <= 1 or (value.tensor is not None and set(dims[:-1]) == {1}))


class _Flattening:
    """Stages a copy of a region that works on matrices, with Reshapes only at its borders."""

    def __init__(self, region: _Region, patch: Patch) -> None:
        self._region = region
        self._patch = patch
        self._flat: dict[Value, Value] = {}

    def stage(self) -> bool:
        region = self._region
        for value in region.values:
            if value.node not in region.nodes:
                self._flat[value] = self._flattened(value)
        for node in _in_order(region.nodes):
            self._flat.update(zip(node.outputs, self._copy(node).outputs))
        return all(
            self._leave(value) for value in region.values if value.node in region.nodes or value.produced_by("Reshape")
        )

    def _flattened(self, value: Value) -> Value:
        reshape = value.produced_by("Reshape")
        source = reshape.inputs[0] if reshape else value
        if source.shape.rank == 2 and source.shape[1] == value.shape[-1]:
            return source
        return self._patch.op("Reshape", source, [-1, value.shape[-1]])

    def _copy(self, node: Node) -> Node:
        rows = self._region.nodes[node]
        inputs: list[object] = [
            self._flat[value] if index in rows else value for index, value in enumerate(node.inputs)
        ]
        if node.op == "BatchMatMulV2":
            return self._patch.node("MatMul", *inputs, transpose_b=node.attr("adj_y"))
        if node.op in REDUCTION_OPS:
            inputs[1] = self._patch.const([1], node.inputs[1].dtype)
        elif node.op == "Split":
            inputs[0] = 1
        for index, value in enumerate(node.inputs):
            if node.op in _ELEMENTWISE_OPS and index not in rows and value.tensor and len(value.tensor.shape) > 1:
                inputs[index] = self._patch.const(value.tensor.reshaped((value.tensor.size,)))
        return self._patch.like(node, *inputs).node

    def _leave(self, value: Value) -> bool:
        """Give the consumers outside the region what they had. A Reshape among them can start from the matrix."""
        outside = [user for user in value.consumers if user not in self._region.nodes]
        reshapes = [
            user for user in outside if user.op == "Reshape" and user.effect is Effect.NONE and not user.is_pinned
        ]
        if len(reshapes) < len(outside) or any(user.inputs[0] is not value for user in reshapes):
            return value.node not in self._region.nodes or self._restore(value, value)
        # One that only leads back into the region is bypassed there.
        return all(self._restore(user.output, value) for user in reshapes if user.output not in self._region.values)

    def _restore(self, old: Value, rows: Value) -> bool:
        flat = self._flat[rows]
        if old.shape.rank == 2 and old.shape[1] == flat.shape[1]:
            self._patch.replace(old, flat)
            return True
        target = SizeBuilder(self._patch, old.node).reshape_target(old.shape)
        if target is not None:
            self._patch.replace(old, self._patch.op("Reshape", flat, target))
        return target is not None


def _in_order(nodes: dict[Node, list[int]]) -> list[Node]:
    waiting = {node: sum(value.node in nodes for value in node.inputs) for node in nodes}
    order = [node for node, count in waiting.items() if not count]
    for node in order:
        for user in (user for value in node.outputs for user, _ in value.uses if user in waiting):
            waiting[user] -= 1
            if not waiting[user]:
                order.append(user)
    return order
