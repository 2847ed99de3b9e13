"""Questions that many rules ask about their operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from operator import attrgetter
from typing import Any

from tftrim.core.dims import Shape, ShapeError
from tftrim.core.tensors import LARGE_BYTES, Array, dtypes
from tftrim.ir import Effect, Node, Value
from tftrim.rewrite.patch import Patch
from tftrim.rewrite.step import Math
from tftrim.semantics import moved_inputs
from tftrim.semantics.elementwise import EXACT_UNARY_OPS

ADD_OPS = ("Add", "AddV2")
DIV_OPS = ("RealDiv", "Div")
COMMUTATIVE_OPS = frozenset(
    {
        *ADD_OPS,
        "Mul",
        "SquaredDifference",
        "Equal",
        "NotEqual",
        "LogicalAnd",
        "LogicalOr",
        "BitwiseAnd",
        "BitwiseOr",
        "BitwiseXor",
    }
)
"""Bit for bit, on real numbers. In Maximum and Minimum the order of the operands decides between 0 and -0."""
RESHAPING_OPS = ("Reshape", "Squeeze", "ExpandDims")

COMMON_FLOATS = (dtypes.float16, dtypes.float32, dtypes.float64)
COMMON_NUMBERS = (*COMMON_FLOATS, dtypes.int32, dtypes.int64)
"""Every release has CPU kernels of the basic arithmetic for these. For other types, rules bring in no new op."""
SIGNED_NUMBERS = (*COMMON_NUMBERS, dtypes.complex64, dtypes.complex128)

_is_opaque = attrgetter("is_opaque")
_FEW_ELEMENTS = 1 << 13
"""Measured with benchmarks/rule_latency.py."""
_POSITION_BLIND_OPS = frozenset({*EXACT_UNARY_OPS, "Relu", "Relu6", "Cast", "Add", "AddV2", "Sub", "Mul", "BiasAdd"})


def sole(value: Value, *ops: str) -> Node | None:
    """The producer, if it would go with this one use, and is one of `ops` where any are given."""
    node = value.node
    if (ops and node.op not in ops) or not value.has_one_use or not node.operator.is_understood:
        return None
    has_other_uses = len(node.outputs) > 1 and any(each.uses for each in node.outputs if each is not value)
    return None if has_other_uses or not is_replaceable(node) else node


def is_replaceable(node: Node) -> bool:
    """What the driver checks of the node that it offers, for the other nodes that a rule replaces."""
    return node.effect is Effect.NONE and not node.is_pinned and not any(map(_is_opaque, node.outputs))


def readers(value: Value) -> list[Node]:
    """The user of each use, but for those that only ask for its sizes."""
    return [user for user, _ in value.uses if user.op not in ("Shape", "Size")]


def leaves(root: Node, is_inner: Callable[[Node], bool], operands: Callable[[Node], list[Value]]) -> list[Value]:
    """The operands of a tree of like nodes, in order. Empty inside a tree, since its root takes them all."""
    if not is_inner(root) or (root.output.has_one_use and is_inner(root.output.consumers[0])):
        return []
    found, pending = [], operands(root)[::-1]
    while pending:
        if (inner := sole(value := pending.pop())) and is_inner(inner):
            pending += operands(inner)[::-1]
        else:
            found.append(value)
    return found


def is_large(value: Value) -> bool:
    """Whether its known sizes alone make a kernel's speed count for more than the cost of running one more op."""
    return prod(dim for dim in value.shape.dims or () if isinstance(dim, int)) > _FEW_ELEMENTS


def is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float


def is_complex(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_complex


def is_real(value: Value) -> bool:
    return not is_complex(value)


def is_discrete(value: Value) -> bool:
    """Integers and booleans have no rounding, NaN or signed zero."""
    return value.dtype is not None and (value.dtype.is_integer or value.dtype is dtypes.bool_)


def allows_for(value: Value, math: Math, patch: Patch) -> bool:
    """Whether to make a rewrite that is exact on integers, and needs `math` otherwise."""
    return is_discrete(value) or patch.allows(math)


def may_move(node: Node, patch: Patch) -> bool:
    """Whether an op may see its elements in other places or numbers, where other vector code may round them."""
    is_blind = node.op in _POSITION_BLIND_OPS and not is_complex(node.inputs[0])
    return is_blind or bool(moved_inputs(node)) or patch.scope.may_round(node)


def filling(value: Value) -> Any:
    """The number that every element equals, even if the shape is only known at run time; or None."""
    if value.tensor is not None:
        return value.uniform
    if (bounds := value.fact.bounds) is not None and bounds.low == bounds.high and value.dtype is not None:
        return value.dtype.numpy.type(bounds.low)
    node = value.produced_by("Fill", "BroadcastTo", "ZerosLike", "OnesLike")
    if node is None or value.dtype is None or not value.dtype.itemsize:
        return None
    if node.op in ("ZerosLike", "OnesLike"):
        return value.dtype.numpy.type(node.op == "OnesLike")
    return node.inputs[node.op == "Fill"].uniform


def small_const(value: Value) -> Array | None:
    return value.const if value.tensor is not None and value.tensor.nbytes < LARGE_BYTES else None


def broadcast_shape(values: Sequence[Value]) -> Shape:
    try:
        return reduce(Shape.broadcast, [value.shape for value in values])
    except ShapeError:
        return Shape.UNKNOWN


def keeps_shape(x: Value, *others: Value) -> bool:
    """Whether broadcasting `x` with the others provably gives the shape of `x`."""
    return all(other is x or other.shape.rank == 0 or broadcast_shape([x, other]).same_as(x.shape) for other in others)


def normal_axes(axes: Sequence[int] | None, rank: int | None) -> list[int] | None:
    """The axes counted from the front, if they are known, in range and distinct."""
    if axes is None or rank is None or not all(-rank <= axis < rank for axis in axes):
        return None
    normal = [axis % rank for axis in axes]
    return normal if len(set(normal)) == len(normal) else None


def normal_axis(axis: Value | int, rank: int | None) -> int | None:
    axes = normal_axes(axis.ints if isinstance(axis, Value) else (axis,), rank)
    return axes[0] if axes and len(axes) == 1 else None


def reduced_axes(reduction: Node) -> list[int] | None:
    x, axes = reduction.inputs
    return normal_axes(axes.ints, x.shape.rank)
