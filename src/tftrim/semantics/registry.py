"""The decorators by which an op family states what its ops do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tftrim.core.dims import Dim, Shape
from tftrim.core.tensors import Bounds
from tftrim.ir import Effect, Fact

if TYPE_CHECKING:
    from tftrim.semantics.axes import Axes
    from tftrim.semantics.view import OpView

Inferred = Shape | Fact | Sequence[Shape | Fact]
"""A result for each output. A lone result stands for all outputs."""

ShapeFn = TypeVar("ShapeFn", bound=Callable[..., Inferred])
Kernel = TypeVar("Kernel", bound=Callable[..., Any])
ValuesFn = TypeVar("ValuesFn", bound="Callable[[OpView], Any]")
AxesFn = TypeVar("AxesFn", bound="Callable[..., Axes | None]")
BoundsFn = TypeVar("BoundsFn", bound="Callable[[OpView], Bounds | Sequence[Bounds | None] | None]")
FlopsFn = TypeVar("FlopsFn", bound=Callable[..., Dim | None])


class Semantics:
    """All that is known about one op. Any part may be missing."""

    __slots__ = ("axes", "bounds", "effect", "flops", "is_arithmetic", "kernel", "moves", "ranks", "shapes", "values")

    def __init__(self) -> None:
        self.shapes: Callable[..., Inferred] | None = None
        self.ranks: Sequence[int | None] = ()
        self.axes: Callable[..., Axes | None] | None = None
        self.moves: slice | str | None = None
        self.effect: Effect | None = None
        self.kernel: Callable[..., Any] | None = None
        self.is_arithmetic = True
        self.values: Callable[[OpView], Any] | None = None
        self.bounds: Callable[[OpView], Bounds | Sequence[Bounds | None] | None] | None = None
        self.flops: Callable[..., Dim | None] | None = None


SEMANTICS: dict[str, Semantics] = {}


def _register(ops: Sequence[str], **parts: Any) -> None:
    for op in ops:
        semantics = SEMANTICS.setdefault(op, Semantics())
        for name, part in parts.items():
            setattr(semantics, name, part)


def shape_fn(*ops: str, ranks: Sequence[int | None] = (), effect: Effect | None = None) -> Callable[[ShapeFn], ShapeFn]:
    """Register `function(op, *input_shapes)`, which raises ShapeError only for a proven conflict.

    `ranks` are those that the kernel demands of the leading inputs; they are checked and filled in before the call.
    Without `effect`, an op is pure unless it is stateful or takes or gives a reference or a resource.
    """

    def register(function: ShapeFn) -> ShapeFn:
        _register(ops, shapes=function, ranks=ranks, effect=effect)
        return function

    return register


def axes_fn(*ops: str) -> Callable[[AxesFn], AxesFn]:
    """Register `function(op, output_shape, *input_shapes)`, which gives the `Axes` or None. All ranks are known."""

    def register(function: AxesFn) -> AxesFn:
        _register(ops, axes=function)
        return function

    return register


def kernel(*ops: str, is_arithmetic: bool = True) -> Callable[[Kernel], Kernel]:
    """Register `function(op, *input_arrays)`, which gives an array or a list of them, or None to leave the node alone.

    It runs only after the shape function has accepted the inputs. A kernel that is not arithmetic only copies bits.
    """

    def register(function: Kernel) -> Kernel:
        _register(ops, kernel=function, is_arithmetic=is_arithmetic)
        return function

    return register


def values_fn(*ops: str) -> Callable[[ValuesFn], ValuesFn]:
    """Register `function(op)`, which follows the elements of small integer and boolean tensors symbolically.

    It gives, for each output, its flattened elements (dimensions, or None where unknown), or None if it knows nothing.
    It runs only when every output is such a tensor, of static shape.
    """

    def register(function: ValuesFn) -> ValuesFn:
        _register(ops, values=function)
        return function

    return register


def bounds_fn(*ops: str) -> Callable[[BoundsFn], BoundsFn]:
    """Register `function(op)`, which gives what no element of each integer or boolean output passes, or None.

    It runs only if there is such an output. Lone bounds stand for all outputs. Bounds that reach beyond the type mean
    that the result may wrap, and say nothing.
    """

    def register(function: BoundsFn) -> BoundsFn:
        _register(ops, bounds=function)
        return function

    return register


def flops_fn(*ops: str) -> Callable[[FlopsFn], FlopsFn]:
    """Register `function(op, output_shape, *input_shapes)`, which counts floating-point operations."""

    def register(function: FlopsFn) -> FlopsFn:
        _register(ops, flops=function)
        return function

    return register
