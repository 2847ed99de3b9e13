"""Constants, placeholders, and the ops that hand a value on unchanged."""

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.ir import UNKNOWN, Effect, Fact
from tftrim.semantics.axes import elementwise_axes
from tftrim.semantics.registry import axes_fn, shape_fn
from tftrim.semantics.view import OpView, simplest

_FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS = 22


@shape_fn("Const")
def const(op: OpView) -> Fact:
    tensor = op.node.tensor
    if tensor is None or tensor.fault or tensor.dtype is not op.output_dtype():
        return UNKNOWN
    return Fact.of(tensor) if tensor.is_readable else Fact(Shape(tensor.shape))


@shape_fn("Placeholder", "PlaceholderV2", effect=Effect.FRESH)
def placeholder(op: OpView) -> Shape:
    shape: Shape = op.attr("shape")
    means_unknown = op.name == "Placeholder" and op.context.producer < _FIRST_PRODUCER_WITH_SCALAR_PLACEHOLDERS
    return Shape.UNKNOWN if means_unknown and shape.rank == 0 else shape


@shape_fn("PlaceholderWithDefault")
def placeholder_with_default(op: OpView, default: Shape) -> Fact:
    """Unless it is fed, it is its default."""
    return Fact(op.attr("shape")) if op.node.output.is_opaque else op.facts[0]


@shape_fn("Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst", effect=Effect.NONE)
@shape_fn("DebugGradientIdentity", effect=Effect.NONE)
def identity(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    return op.facts


axes_fn("Identity", "Snapshot", "StopGradient", "PreventGradient")(elementwise_axes)


@shape_fn("DeepCopy", effect=Effect.FRESH)
@shape_fn("RefIdentity", effect=Effect.READ)
@shape_fn("Print", "CheckNumerics", "CheckNumericsV2", effect=Effect.WRITE)
def unchanged_shape(op: OpView, value: Shape, *shown: Shape) -> Shape:
    return value


@shape_fn("EnsureShape")
def ensure_shape(op: OpView, actual: Shape) -> Fact:
    """What it checks is not passed upstream, where it would seem to prove the check needless."""
    wanted: Shape = op.attr("shape")
    op.require(not actual.conflicts_with(wanted), f"shape {actual} is not the required {wanted}")
    if actual.dims is None or wanted.dims is None:
        return op.facts[0]._replace(shape=wanted if actual.dims is None else actual)
    dims = [a if b is None else b if a is None else simplest(a, b) for a, b in zip(actual, wanted)]
    return op.facts[0]._replace(shape=Shape(dims))


@shape_fn("NoOp")
@shape_fn("Assert", "PrintV2", "Abort", effect=Effect.WRITE)
def no_outputs(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    return ()
