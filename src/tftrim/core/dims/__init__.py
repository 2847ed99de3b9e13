"""Symbolic dimensions and shapes. Knows nothing of graphs."""

from tftrim.core.dims.arithmetic import add, add_up, ceil_div, floor_divide, modulo, subtract
from tftrim.core.dims.broadcasting import broadcast_dim, broadcast_parts
from tftrim.core.dims.comparison import equal, less, less_equal
from tftrim.core.dims.errors import ShapeError
from tftrim.core.dims.expr import Algebra, Dim, Expr, next_serial, symbol
from tftrim.core.dims.extrema import maximum, minimum
from tftrim.core.dims.intervals import bounds
from tftrim.core.dims.polynomial import exact_quotient, multiply, product
from tftrim.core.dims.printing import render
from tftrim.core.dims.shape import Shape
from tftrim.core.dims.substitution import substitute

Expr.algebra = Algebra(add, subtract, multiply, floor_divide, modulo, bounds, render)

__all__ = [
    "Dim",
    "Expr",
    "Shape",
    "ShapeError",
    "add_up",
    "bounds",
    "broadcast_dim",
    "broadcast_parts",
    "ceil_div",
    "equal",
    "exact_quotient",
    "less",
    "less_equal",
    "maximum",
    "minimum",
    "next_serial",
    "product",
    "render",
    "substitute",
    "symbol",
]
