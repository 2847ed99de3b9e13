"""The shapes and costs of the ops that compute each element on its own."""

from functools import reduce

from tftrim.core.dims import Dim, Shape, ShapeError, equal
from tftrim.core.tensors import Bounds
from tftrim.ir import Node
from tftrim.semantics.activations import ACTIVATION_OPS
from tftrim.semantics.axes import Axes, aligned, elementwise_axes, rank_of
from tftrim.semantics.registry import axes_fn, bounds_fn, flops_fn, shape_fn
from tftrim.semantics.tracking import agreed
from tftrim.semantics.view import OpView

EXACT_UNARY_OPS = (
    *("Abs", "Neg", "Sign", "Square", "Floor", "Ceil", "Round", "Rint", "Conj", "Real", "Imag"),
    *("IsNan", "IsInf", "IsFinite", "LogicalNot", "Invert", "PopulationCount"),
)
"""On real numbers, these give the same bits wherever an element lies in its tensor."""

TRANSCENDENTAL_UNARY_OPS = (
    *("Reciprocal", "Inv", "Sqrt", "Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Sigmoid", "ComplexAbs", "Angle"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
    *("Erf", "Erfc", "Erfinv", "Ndtri", "Lgamma", "Digamma", "Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence"),
    *("BesselI0", "BesselI0e", "BesselI1", "BesselI1e", "BesselJ0", "BesselJ1"),
    *("BesselK0", "BesselK0e", "BesselK1", "BesselK1e", "BesselY0", "BesselY1"),
)
"""These are approximated, so their vectorized and scalar code may differ in the last bits."""

UNARY_OPS = EXACT_UNARY_OPS + TRANSCENDENTAL_UNARY_OPS

COMPARISON_OPS = ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")

BROADCASTING_OPS = (
    *("Add", "AddV2", "Sub", "Mul", "MulNoNan", "SquaredDifference", "Maximum", "Minimum", "Pow"),
    *("Div", "RealDiv", "DivNoNan", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod"),
    *("Xdivy", "Xlogy", "Xlog1py", "Atan2", "NextAfter", "Complex"),
    *("Igamma", "Igammac", "IgammaGradA", "Polygamma", "Zeta"),
    *("LogicalAnd", "LogicalOr", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"),
    *COMPARISON_OPS,
)
"""The binary ops that broadcast. Equal and NotEqual may instead give a scalar: see `incompatible_shape_error`."""

_GRADIENT_OPS = ("InvGrad", "ReciprocalGrad", "RsqrtGrad", "SqrtGrad", "SigmoidGrad", "TanhGrad")
_DIVIDING_OPS = ("Reciprocal", "Inv", "Pow", *(name for name in BROADCASTING_OPS if "Div" in name or "Mod" in name))
_TOTAL_OPS = frozenset({*UNARY_OPS, *ACTIVATION_OPS, *BROADCASTING_OPS, "Cast", "SelectV2"})


def takes_any_values(node: Node) -> bool:
    """Whether it is an elementwise op that cannot fail on operands that broadcast."""
    dtype = node.output.dtype
    return node.op in _TOTAL_OPS and (node.op not in _DIVIDING_OPS or (dtype is not None and dtype.is_float))


@shape_fn(*UNARY_OPS, *_GRADIENT_OPS, "Cast", "Bucketize", "ClipByValue")
def like_first(op: OpView, first: Shape, *others: Shape) -> Shape:
    return first


axes_fn(*UNARY_OPS, *_GRADIENT_OPS, "Cast", "Bucketize", "ClipByValue")(elementwise_axes)


@bounds_fn("Bucketize")
def bucket_bounds(op: OpView) -> Bounds:
    return Bounds(0, len(op.attr("boundaries")))


@shape_fn(*BROADCASTING_OPS, "SelectV2", "Betainc")
def broadcast(op: OpView, *operands: Shape) -> Shape:
    if op.attr("incompatible_shape_error") is False:
        return _lenient_comparison(*operands)
    return reduce(Shape.broadcast, operands)


axes_fn(*BROADCASTING_OPS, "SelectV2", "Betainc")(elementwise_axes)


def _lenient_comparison(a: Shape, b: Shape) -> Shape:
    """Shapes that do not broadcast give one scalar."""
    try:
        result = a.broadcast(b)
    except ShapeError:
        return Shape.SCALAR
    pairs = zip(reversed(a.dims or ()), reversed(b.dims or ()))
    return result if all(x == 1 or y == 1 or equal(x, y) for x, y in pairs) else Shape.UNKNOWN


@shape_fn("AddN", "AccumulateNV2", "ApproximateEqual")
def all_alike(op: OpView, *operands: Shape) -> Shape:
    return reduce(lambda a, b: op.require_same(a, b, "the operands' shapes"), operands)


axes_fn("AddN", "ApproximateEqual")(elementwise_axes)


@shape_fn("Cross")
def cross(op: OpView, a: Shape, b: Shape) -> Shape:
    shape = all_alike(op, a, b).with_rank_at_least(1)
    return shape.with_dim(-1, agreed(op, shape[-1], 3, "the actual and the required vector length", shape))


@shape_fn("Select")
def select(op: OpView, condition: Shape, then: Shape, otherwise: Shape) -> Shape:
    """The condition is a scalar, has an element for each row, or has the shape of the choices."""
    shape = op.require_same(then, otherwise, "the shapes of the two choices")
    if condition.rank in (None, 0):
        return shape
    if condition.rank == 1:
        rows = shape.with_rank_at_least(1)[0]
        return shape.with_dim(0, agreed(op, condition[0], rows, "the numbers of conditions and rows", condition, shape))
    return op.require_same(condition, shape, "the shapes of the condition and the choices")


@axes_fn("Select")
def select_axes(op: OpView, output: Shape, condition: Shape, *choices: Shape) -> Axes:
    is_by_row = condition.rank not in (0, output.rank)
    runs = (tuple(range(rank_of(condition))), *(aligned(choice, output) for choice in choices))
    return Axes(runs, loose=0 if is_by_row else rank_of(output))


@flops_fn(*UNARY_OPS, *BROADCASTING_OPS, *_GRADIENT_OPS, "AddN", "ClipByValue")
def elementwise_flops(op: OpView, output: Shape, *operands: Shape) -> Dim | None:
    if not (op.dtype().is_float or op.dtype().is_complex):
        return 0
    return None if output.size is None else output.size * max(len(operands) - 1, 1)
