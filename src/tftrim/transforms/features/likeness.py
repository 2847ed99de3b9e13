"""Which ops on different features can run as one, and how."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from math import lcm
from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Patch
from tftrim.rewrite.operands import RESHAPING_OPS, is_discrete, may_move, small_const, sole
from tftrim.semantics import is_elementwise
from tftrim.semantics.elementwise import BROADCASTING_OPS
from tftrim.targets.fusions import ACTIVATIONS, DENSE_ACTIVATIONS, LAYER_OPS
from tftrim.targets.litert import needs_tensorflow_ops
from tftrim.transforms.features.stacking import by_column, for_each
from tftrim.views.dense import weights_of
from tftrim.views.features import side_by_side, width_of, with_tail

_MAX_BUCKETS = 1 << 31
"""TensorFlow.js holds a hash in 32 bits."""
_MAX_FUSED_OPS = 3
_MAX_NESTED_TESTS = 3

Batches = list[list[Node]]


class Kind(NamedTuple):
    """Nodes with equal keys are alike. `merge` gives their results side by side, with any shape for each row."""

    key: Callable[[Patch, Node], Hashable | None]
    merge: Callable[[Patch, Sequence[Node]], Value]
    batches: Callable[[list[Node]], Batches] = lambda nodes: [nodes]
    """Divides them where one op cannot take them all."""
    cost: int = 1
    """How many ops each of them takes to run."""


class _Ops(set[str]):
    """Those of the graph as a round begins."""


def may_join(patch: Patch, value: Value) -> bool:
    """Strings are joined only where that cannot keep the model from LiteRT."""
    if value.dtype is not dtypes.string or patch.scope.job.target.is_tensorflow_cpu:
        return True
    ops = patch.scope.memo(_Ops)
    ops.update(() if ops else (node.op for node in patch.scope.graph.nodes))
    return needs_tensorflow_ops(ops)


def _operands(patch: Patch, nodes: Sequence[Node], port: int) -> Value:
    return side_by_side(patch, [node.inputs[port] for node in nodes])


def _row_of(constant: Value, result: Value) -> Array | None:
    """The constant as each row of the result meets it."""
    array, tail = small_const(constant), result.shape[1:].static
    if array is None or tail is None or (array.ndim > len(tail) and array.shape[0] != 1):
        return None
    return np.broadcast_to(array, (1, *tail)).reshape(-1)


def _fuses(node: Node) -> bool:
    """Whether the node ends a layer that stays, and so costs nothing where it is."""
    for _ in range(_MAX_FUSED_OPS):
        if node.op not in ("BiasAdd", "Add", "AddV2", *ACTIVATIONS, *DENSE_ACTIVATIONS):
            break
        node = node.inputs[0].node
    return node.op in LAYER_OPS and not _has_one_input(node)


def _elementwise_key(patch: Patch, node: Node, depth: int = _MAX_NESTED_TESTS) -> Hashable | None:
    is_bias = node.op == "BiasAdd" and node.attr("data_format") == "NHWC"
    if not (is_bias or is_elementwise(node)) or node.op == "Select" or len(node.outputs) > 1 or _fuses(node):
        return None
    if not (is_discrete(node.output) or may_move(node, patch)):
        return None
    varies = tuple(_row_of(value, node.output) is None for value in node.inputs)
    if not any(varies) or (is_bias and varies != (True, False)):
        return None
    if not all(varies) and not is_bias and node.op not in (*BROADCASTING_OPS, "SelectV2"):  # constants become one row
        return None
    operands = [value for value, each in zip(node.inputs, varies) if each]
    if not all(value.shape.same_as(node.output.shape) and may_join(patch, value) for value in operands):
        return None
    # LiteRT cannot pack booleans, so the next step must be able to merge what computes them.
    tests = [sole(value) for value in operands if value.dtype is dtypes.bool_]
    keys = [_elementwise_key(patch, test, depth - 1) if test and depth else None for test in tests]
    return None if None in keys else (node.operator.meaning, varies, *keys)


def _merge_elementwise(patch: Patch, nodes: Sequence[Node]) -> Value:
    first, operands = nodes[0], []
    for port, value in enumerate(first.inputs):
        if _row_of(value, first.output) is None:
            operands.append(_operands(patch, nodes, port))
            continue
        row = np.concatenate([np.asarray(_row_of(node.inputs[port], node.output)) for node in nodes])
        is_one = len(set(row.tolist() if row.dtype == object else map(np.generic.tobytes, row))) == 1
        operands.append(patch.const(row[:1].reshape(()) if is_one and first.op != "BiasAdd" else row, value.dtype))
    return patch.op(first.op, *operands, **{name: each for name, each in first.attrs.items() if name[0] != "_"})


def _hash_key(patch: Patch, node: Node) -> Hashable | None:
    return node.op, node.attr("key")


def _hash_batches(nodes: list[Node]) -> Batches:
    """A hash below a multiple of a bucket count gives that count's hash as its remainder."""
    multiples: list[int] = []
    places: dict[int, int] = {}
    for count in sorted({node.attr("num_buckets") for node in nodes}):
        if multiples and lcm(multiples[-1], count) < _MAX_BUCKETS:
            multiples[-1] = lcm(multiples[-1], count)
        else:
            multiples.append(count)
        places[count] = len(multiples) - 1
    batches: Batches = [[] for _ in multiples]
    for node in nodes:
        batches[places[node.attr("num_buckets")]].append(node)
    return batches


def _merge_hashes(patch: Patch, nodes: Sequence[Node]) -> Value:
    counts = [node.attr("num_buckets") for node in nodes]
    key = {"key": nodes[0].attr("key")} if nodes[0].attr("key") else {}
    hashes = patch.op(nodes[0].op, _operands(patch, nodes, 0), num_buckets=lcm(*counts), **key)
    if len(set(counts)) == 1:
        return hashes
    return patch.op("FloorMod", hashes, for_each(patch, hashes, by_column([node.output for node in nodes], counts)))


def _has_one_input(node: Node) -> bool:
    weights = weights_of(node) if node.op == "MatMul" else None
    return weights is not None and weights.shape[0] == 1 == width_of(node.inputs[0])


def _scaling_key(patch: Patch, node: Node) -> Hashable | None:
    """Only layers on a single number: one block-diagonal matrix would spread a NaN to the other features."""
    return node.output.shape[1] if _has_one_input(node) and patch.may_round else None


def _merge_scalings(patch: Patch, nodes: Sequence[Node]) -> Value:
    weights = np.concatenate([np.asarray(node.inputs[1].const) for node in nodes])
    return patch.op("Mul", with_tail(patch, _operands(patch, nodes, 0), len(nodes), 1), weights)


def _one_hot_key(patch: Patch, node: Node) -> Hashable | None:
    settings = [value.tensor for value in node.inputs[1:]]
    if node.attr("axis") != -1 or None in settings or not width_of(node.inputs[0]):
        return None
    return node.operator.meaning, *(each and each.fingerprint for each in settings)


def _merge_one_hots(patch: Patch, nodes: Sequence[Node]) -> Value:
    return patch.op("OneHot", _operands(patch, nodes, 0), *nodes[0].inputs[1:])


ELEMENTWISE = Kind(_elementwise_key, _merge_elementwise)
HASHES = Kind(_hash_key, _merge_hashes, _hash_batches)
SCALINGS = Kind(_scaling_key, _merge_scalings)
ONE_HOTS = Kind(_one_hot_key, _merge_one_hots)

_JOINS = ("ConcatV2", "Pack", "AddN", "Add", "AddV2")


class _Cohorts(dict[Value, Hashable]):
    """Fixed for a round, so that each signature of a model stacks the same tables, and they share the result."""


def cohort(patch: Patch, table: Value) -> Hashable:
    """Tables are stacked only with those that the same joins read, or some would be stored twice."""
    known = patch.scope.memo(_Cohorts)
    if table not in known:
        joins = frozenset(_join_of(user, known) for user in table.consumers if user.outputs)
        known[table] = table if None in joins else joins
    return known[table]


def _join_of(reader: Node, known: _Cohorts) -> Hashable | None:
    """Where a row goes. A chain of additions is one join."""
    value, passed = reader.output, []
    while value not in known and value.has_one_use and value.consumers[0].op in (*RESHAPING_OPS, "Add", "AddV2"):
        passed.append(value)
        value = value.consumers[0].output
    if value not in known:
        is_joined = value.has_one_use and value.consumers[0].op in _JOINS
        is_sum = any(each.consumers[0].op in _JOINS for each in passed)
        known[value] = value.consumers[0] if is_joined else value.node if is_sum else None
    known.update(dict.fromkeys(passed, known[value]))
    return known[value]
