"""A node as a shape function or kernel sees it."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

from tftrim.core.dims import Dim, Expr, Shape, ShapeError, bounds, equal
from tftrim.core.dims.magnitudes import Magnitudes
from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import MAX_TRACKED_ELEMENTS, Array, Bounds, DType
from tftrim.ir import Content, Fact, Node, Table

_INT32_MAX = (1 << 31) - 1


class Context:
    """What an op may ask of the inference around it. This one, for a node on its own, knows and keeps nothing."""

    producer = 22
    """The GraphDef version that wrote the graph."""
    exact_when_empty = True
    """Whether a size must also hold in the corner where a Reshape solves its -1 beside a size of 0."""

    def call(self, node: Node, function: FunctionRef, arguments: Sequence[Fact], *, always: bool) -> list[Fact] | None:
        return None

    def note_equal(self, node: Node, a: Dim, b: Dim, what: str) -> None:
        """The node fails unless the two sizes are equal."""

    def new_size(self, node: Node, index: int, at_most: Dim | None) -> Dim | None:
        return None

    def table(self, node: Node) -> Table | None:
        """What the table that the node stands for holds, if it never changes."""
        return None

    def stays_below(self, size: Expr, limit: int) -> bool:
        return Magnitudes().stays_below(size, limit)


_NO_CONTEXT = Context()


class OpView:
    __slots__ = ("context", "facts", "node")

    def __init__(self, node: Node, facts: Sequence[Fact], context: Context = _NO_CONTEXT) -> None:
        self.node = node
        self.facts = facts
        self.context = context

    @property
    def name(self) -> str:
        """The op type, for a function that serves several."""
        return self.node.op

    def attr(self, name: str) -> Any:
        """The attr's value or default; None if the op has no such attr. Strings are `str` and lists are tuples."""
        return self.node.operator.settings.get(name)

    def dtype(self, index: int = 0) -> DType:
        types = self.node.operator.input_types
        dtype = types[index] if types else None
        assert dtype is not None
        return dtype.base

    def output_dtype(self, port: int = 0) -> DType:
        dtype = self.node.outputs[port].dtype
        assert dtype is not None
        return dtype.base

    @property
    def output_count(self) -> int:
        return len(self.node.outputs)

    def ports(self, arg: str) -> range:
        """The input positions of the arg with this name."""
        return self.node.operator.input_ranges[arg]

    def const(self, index: int) -> Array | None:
        tensor = self.facts[index].tensor
        return None if tensor is None else tensor.array()

    def elements(self, index: int) -> Content | None:
        """The flattened elements of a small integer input, each None if unknown; None if even their number is."""
        fact = self.facts[index]
        if (elements := fact.elements) is not None:
            return elements
        count = fact.shape.size
        return (None,) * count if isinstance(count, int) and count <= MAX_TRACKED_ELEMENTS else None

    def bounds(self, index: int) -> Bounds | None:
        """What no element of an input passes; None unless it holds integers or booleans."""
        return self.facts[index].bounds_as(self.dtype(index))

    def positions(self, size: Dim | None, port: int = 0) -> Bounds | None:
        """The bounds of an output that holds positions below `size`."""
        limits, most = self.output_dtype(port).bounds, inf if size is None else bounds(size)[1]
        if limits is None or (most > limits.high and limits.high < _INT32_MAX):  # a narrow type may wrap
            return None
        return Bounds(0, max(int(min(most, limits.high)) - 1, 0))

    def ints(self, index: int) -> tuple[int, ...] | None:
        """The flattened elements of a small constant integer input."""
        tensor = self.facts[index].tensor
        return None if tensor is None else tensor.ints

    def scalar(self, index: int) -> Dim | None:
        """The one element of an integer input, which may be symbolic or negative."""
        elements = self.facts[index].elements
        return elements[0] if elements is not None and len(elements) == 1 else None

    def constant_int(self, index: int) -> int | None:
        element = self.scalar(index)
        return element if isinstance(element, int) else None

    def as_shape(self, index: int) -> Shape:
        """The shape that an input spells, for ops that fail on a negative size."""
        elements = self.elements(index)
        for size in elements or ():
            self.require(size is None or bounds(size)[1] >= 0, f"size {size} is negative")
        return Shape(elements)

    def require(self, holds: bool | None, message: str) -> None:
        """Only a proven False is an error."""
        if holds is False:
            raise ShapeError(message)

    def require_equal(self, a: Dim | None, b: Dim | None, what: str) -> Dim | None:
        """The size that both must be for the op to run. Inference may then treat the two as one."""
        if a is None or b is None or a == b:
            return b if a is None else a
        self.require(equal(a, b), f"{what} differ: {a} and {b}")
        self.context.note_equal(self.node, a, b, what)
        return simplest(a, b)

    def require_same(self, a: Shape, b: Shape, what: str) -> Shape:
        """The shape that both must have for the op to run."""
        if a.dims is None or b.dims is None or a == b:
            return b if a.dims is None else a
        self.require(not a.conflicts_with(b), f"{what} differ: {a} and {b}")
        return Shape([self.require_equal(x, y, what) for x, y in zip(a, b)])

    def new_size(self, index: int = 0, at_most: Dim | None = None) -> Dim | None:
        """A size that depends on the data. Needed only to bound it or to share it among outputs; else use None."""
        return self.context.new_size(self.node, index, at_most)

    def unless_it_wraps(self, element: Dim | None) -> Dim | None:
        """An element of the output, or None if it may be too large for its type."""
        if not isinstance(element, Expr):
            return element
        return element if self.context.stays_below(element, 1 << 8 * self.output_dtype().itemsize - 1) else None

    def call(self, function: FunctionRef, arguments: Sequence[Fact], *, always: bool = False) -> list[Fact] | None:
        """The function's results for these arguments, if known. `always` says that it runs whenever the node does."""
        return self.context.call(self.node, function, arguments, always=always)


def simplest(a: Dim, b: Dim) -> Dim:
    """Of two equal sizes, the constant, or else the one that is stated in older symbols."""
    if not isinstance(a, Expr) or not isinstance(b, Expr):
        return b if isinstance(a, Expr) else a
    return min(a, b, key=lambda dim: (max(symbol.serial for symbol in dim.symbols), dim.size))
