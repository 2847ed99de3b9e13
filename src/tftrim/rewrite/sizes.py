"""Compute a symbolic size at run time, from what the graph already has at hand."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import reduce

from tftrim.core.dims import Dim, Expr, Shape
from tftrim.core.dims.expr import Call, Kind, Monomial, Polynomial
from tftrim.core.tensors import DType, dtypes
from tftrim.ir import Content, Node, Value
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.rewrite.patch import Patch

_MAX_CANDIDATES = 6
_MAX_SPELLED_SIZE = 12
_OPS = {Kind.MIN: "Minimum", Kind.MAX: "Maximum", Kind.PRODUCT: "Mul"}


class _Index(dict[Hashable, list[Value]]):
    """The earliest values of a graph by their elements, by their shape, and by each size in their shape."""

    is_built = False

    def build(self, nodes: Iterable[Node]) -> None:
        self.is_built = True
        for node in sorted(nodes, key=lambda node: node.order):
            for value in node.outputs:
                self.add(value)

    def add(self, value: Value) -> None:
        fact = value.fact
        if value.dtype is None or not value.dtype.has_values or fact.tensor is not None:
            return
        if value.node.op in CONTROL_FLOW_OPS and not value.uses:
            return
        if fact.content is not None and None not in fact.content:
            self._put(("elements", value.dtype, fact.shape, fact.content), value)
        if len(self.get(("shape", fact.shape), ())) < _MAX_CANDIDATES and fact.shape.is_defined:
            self._put(("shape", fact.shape), value)
            self._put(("count", fact.shape.size), value)
            for dim in fact.shape:
                if isinstance(dim, Expr):
                    self._put(("size", dim), value)

    def _put(self, key: Hashable, value: Value) -> None:
        candidates = self.setdefault(key, [])
        if len(candidates) < _MAX_CANDIDATES and value not in candidates:
            candidates.append(value)

    def prefer(self, value: Value, elements: Content) -> None:
        candidates = self.setdefault(("elements", value.dtype, value.shape, elements), [])
        candidates[:] = [value, *candidates[: _MAX_CANDIDATES - 1]]


class SizeBuilder:
    """Stages integer tensors that may be used in place of anything that `user` computes."""

    def __init__(self, patch: Patch, user: Node, dtype: DType = dtypes.int32) -> None:
        self._patch = patch
        self._user = user
        self._dtype = dtype
        self._index = patch.scope.memo(_Index)
        if not self._index.is_built:
            self._index.build(patch.scope.graph.nodes)

    def existing(self, shape: Shape, elements: Content) -> Value | None:
        """An earlier value that holds these elements."""
        return self._find(("elements", self._dtype, shape, elements))

    def reshape_target(self, shape: Shape) -> Value | None:
        """A target that gives exactly this shape, even when the tensor is empty."""
        if not shape.is_defined:
            return None
        constant = constant_target(shape)
        return self.vector(tuple(shape)) if constant is None else self._patch.const(constant, self._dtype)

    def vector(self, elements: Content) -> Value | None:
        if all(isinstance(element, int) for element in elements):
            return self._patch.const(list(elements), self._dtype)
        if found := self.existing(Shape.of(len(elements)), elements):
            return found
        if source := self._find(("shape", Shape(elements))):
            return self._remember(self._patch.op("Shape", source, out_type=self._dtype), elements)
        return self._extended(elements) or self._packed(elements)

    def scalar(self, dim: Dim | None) -> Value | None:
        if not isinstance(dim, Expr):
            return None if dim is None else self._patch.const(dim, self._dtype)
        if found := self.existing(Shape.SCALAR, (dim,)):
            return found
        if source := self._find(("count", dim)):
            return self._remember(self._patch.op("Size", source, out_type=self._dtype), (dim,))
        built = self._read_off(dim) or (self._spelled(dim) if dim.size <= _MAX_SPELLED_SIZE else None)
        return built and self._remember(built, (dim,))

    def _extended(self, elements: Content) -> Value | None:
        """An existing vector, followed by constants."""
        end = max(index for index, element in enumerate(elements) if not isinstance(element, int)) + 1
        head = elements[:end]
        if end == len(elements) or all(isinstance(dim, int) or self.existing(Shape.SCALAR, (dim,)) for dim in head):
            return None
        if not (self.existing(Shape.of(end), head) or self._find(("shape", Shape(head)))):
            return None
        tail = self._patch.const(list(elements[end:]), self._dtype)
        return self._remember(self._patch.op("ConcatV2", self.vector(head), tail, 0), elements)

    def _packed(self, elements: Content) -> Value | None:
        scalars = [self.scalar(element) for element in elements]
        return None if None in scalars else self._remember(self._patch.op("Pack", *scalars), elements)

    def _read_off(self, dim: Expr) -> Value | None:
        source = self._find(("size", dim))
        sizes = source and self.vector(tuple(source.shape))
        if source is None or sizes is None:
            return None
        axis = tuple(source.shape).index(dim)
        return self._patch.op("StridedSlice", sizes, [axis], [axis + 1], [1], shrink_axis_mask=1)

    def _spelled(self, dim: Expr) -> Value | None:
        """Without division by a size, which could fail where the original arithmetic did not."""
        if isinstance(dim, Call) and dim.kind is Kind.FLOOR_DIV and isinstance(dim.args[1], int):
            return self._combined("FloorDiv", [self.scalar(argument) for argument in dim.args])
        if isinstance(dim, Call) and dim.kind in _OPS:
            return self._combined(_OPS[dim.kind], [self.scalar(argument) for argument in dim.args])
        if not isinstance(dim, Polynomial):
            return None
        added = self._combined(
            "Add", [self._term(atoms, factor) for atoms, factor in dim.terms if factor > 0] or [self.scalar(0)]
        )
        return self._combined(
            "Sub", [added, *(self._term(atoms, -factor) for atoms, factor in dim.terms if factor < 0)]
        )

    def _term(self, atoms: Monomial, factor: int) -> Value | None:
        if factor >= 1 << 31:
            return None
        factors: list[Dim] = [*atoms, factor] if factor != 1 or not atoms else [*atoms]
        return self._combined("Mul", [self.scalar(each) for each in factors])

    def _combined(self, op: str, operands: Sequence[Value | None]) -> Value | None:
        present = [operand for operand in operands if operand is not None]
        return reduce(lambda a, b: self._patch.op(op, a, b), present) if len(present) == len(operands) else None

    def _remember(self, value: Value, elements: Content) -> Value:
        self._index.prefer(value, elements)
        return value

    def _find(self, key: Hashable) -> Value | None:
        user, graph = self._user, self._patch.scope.graph
        for value in self._index.get(key, ()):
            node = value.node
            # Being strictly earlier rules out a cycle; having no more guards, a dead or costlier source.
            is_usable = node.order < user.order and node.frame == user.frame and not value.guards & ~user.guards
            if is_usable and (node in graph.nodes or node in self._patch.staged):
                return value
        return None


def constant_target(shape: Shape) -> list[int] | None:
    """The shape as a Reshape target with at most one -1. Beside a 0, TensorFlow would solve -1 differently."""
    if shape.dims is None:
        return None
    sizes = [dim if isinstance(dim, int) else -1 for dim in shape.dims]
    unknown = sizes.count(-1)
    return sizes if unknown == 0 or (unknown == 1 and 0 not in sizes) else None
