"""What the op families share to follow sizes and elements that may be symbolic or unknown."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from tftrim.core.dims import Dim, Shape, ShapeError, add_up, equal
from tftrim.core.tensors import Array, Bounds
from tftrim.ir import Content
from tftrim.semantics.registry import SEMANTICS, Kernel, bounds_fn, kernel, values_fn
from tftrim.semantics.view import OpView

Element = Dim | None


def if_known(function: Callable[..., Any], *elements: Element) -> Any:
    """`function(*elements)`, or None if any of them is unknown."""
    return None if None in elements else function(*elements)


def total(elements: Iterable[Element]) -> Element:
    result: Element = if_known(lambda *known: add_up(known), *elements)
    return result


def common_rank(shapes: Iterable[Shape]) -> int | None:
    """The first rank that is known, of shapes that must agree in it."""
    return next((shape.rank for shape in shapes if shape.rank is not None), None)


def length(op: OpView, index: int) -> int | None:
    """How many elements an input that lists one per axis has."""
    elements = op.elements(index)
    return None if elements is None else len(elements)


def per_axis(op: OpView, index: int, shape: Shape, what: str, count: int = 1) -> Content:
    """The `count` elements that an input has for each axis of a shape of known rank."""
    assert shape.rank is not None
    elements = op.elements(index)
    if elements is None:
        return (None,) * (shape.rank * count)
    if len(elements) != shape.rank * count:
        raise ShapeError(f"{what} of shape {op.facts[index].shape} do not suit an input of shape {shape}")
    return elements


def ranked(shape: Shape, rank: int | None) -> Shape:
    """The shape, with the rank that another input implies if it has none of its own."""
    return Shape.of_rank(rank) if shape.rank is None else shape


def inserted(shape: Shape, axis: int, dim: Element) -> Shape:
    """The shape with a new axis, which is counted in the result."""
    if shape.rank is None:
        return shape
    if not -shape.rank - 1 <= axis <= shape.rank:
        raise ShapeError(f"cannot insert axis {axis} into shape {shape}")
    axis %= shape.rank + 1
    return shape[:axis] + Shape.of(dim) + shape[axis:]


def agreed(op: OpView, a: Element, b: Element, what: str, *shapes: Shape) -> Element:
    """Like `require_equal`, with a message that shows the shapes which the sizes come from."""
    if a != b and equal(a, b) is False:
        raise ShapeError(f"{what} differ: {a} and {b}, in shapes {' and '.join(map(str, shapes))}")
    return op.require_equal(a, b, what)


def flattened(array: Any) -> Content:
    return tuple(np.asarray(array, object).reshape(-1).tolist())


def element_array(op: OpView, index: int) -> Array | None:
    """A small input as an array of Python objects: ints, expressions and None."""
    shape, elements = op.facts[index].shape.static, op.elements(index)
    return None if shape is None or elements is None else np.array(elements, object).reshape(shape)


def bounds_among(op: OpView, inputs: Iterable[int], *others: int) -> Bounds | None:
    """Those of an output whose elements come from these inputs, or are among the other numbers."""
    parts = [op.bounds(index) for index in inputs if op.facts[index].shape.size != 0]
    known = [part for part in parts if part is not None] + [Bounds(other, other) for other in others]
    return reduce(Bounds.hull, known) if known and None not in parts else None


def movement(*ops: str, data: slice | str = slice(1), gaps: tuple[int, ...] | None = ()) -> Callable[[Kernel], Kernel]:
    """Register a kernel that only copies from its `data` inputs, and so moves symbolic elements as it does numbers.

    `data` gives their positions, or the name of their arg. `gaps` are the numbers that it may put where it copies
    nothing, or None for any.
    """

    def sources(op: OpView) -> Sequence[int]:
        return op.ports(data) if isinstance(data, str) else range(len(op.facts))[data]

    def register(function: Kernel) -> Kernel:
        values_fn(*ops)(lambda op: _moved(op, function, sources(op)))
        bounds_fn(*ops)(lambda op: None if gaps is None else bounds_among(op, sources(op), *gaps))
        for name in ops:
            SEMANTICS[name].moves = data
        return kernel(*ops, is_arithmetic=False)(function)

    return register


def _moved(op: OpView, function: Callable[..., Any], data: Sequence[int]) -> list[Content] | None:
    if all(op.facts[index].elements is None for index in data):
        return None
    arrays = [element_array(op, index) if index in data else op.const(index) for index in range(len(op.facts))]
    if any(array is None for array in arrays):
        return None
    try:
        results = function(op, *arrays)
    except (IndexError, ValueError):  # TensorFlow would fail too, if the node ever ran
        return None
    return None if results is None else list(map(flattened, results if isinstance(results, list) else [results]))
