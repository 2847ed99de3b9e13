"""Reference and resource variables, and the optimizers that update them."""

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.ir import Content, Effect, Fact, Handle
from tftrim.semantics.registry import shape_fn, values_fn
from tftrim.semantics.view import OpView

_ROW_UPDATES = ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
_ND_UPDATES = ("NdUpdate", "NdAdd", "NdSub", "NdMin", "NdMax")
_SCATTERS = [f"Scatter{kind}" for kind in (*_ROW_UPDATES, *_ND_UPDATES)]

_SPARSE_OPTIMIZERS = (
    *("Adadelta", "Adagrad", "AdagradDA", "AdagradV2", "CenteredRMSProp", "Ftrl", "FtrlV2", "Momentum"),
    *("ProximalAdagrad", "ProximalGradientDescent", "RMSProp"),
)
_OPTIMIZERS = [
    *(f"Apply{name}" for name in (*_SPARSE_OPTIMIZERS, "AdaMax", "Adam", "AddSign", "GradientDescent", "PowerSign")),
    *(f"SparseApply{name}" for name in _SPARSE_OPTIMIZERS),
]
_UPDATES = (*_SCATTERS, *_OPTIMIZERS, "StridedSliceAssign")


@shape_fn("Variable", "VariableV2", "TemporaryVariable", effect=Effect.FRESH)
def reference_variable(op: OpView) -> Shape:
    """Each consumer reads it at another time, so only a shape that never changes can be stated."""
    shape: Shape = op.attr("shape")
    checks = [node.attr("validate_shape") for node in op.node.output.consumers if node.op == "Assign"]
    may_mean_unknown = op.name == "Variable" and shape.rank == 0 and not checks
    return shape if shape.static is not None and all(checks) and not may_mean_unknown else Shape.UNKNOWN


@shape_fn("Assign")
def assign(op: OpView, variable: Shape, value: Shape) -> Shape:
    return op.require_same(variable, value, "variable and value") if op.attr("validate_shape") else value


@shape_fn("AssignAdd", "AssignSub")
def accumulate(op: OpView, variable: Shape, value: Shape) -> Shape:
    return op.require_same(variable, value, "variable and value")


@shape_fn(*_UPDATES, "DestroyTemporaryVariable")
def update_reference(op: OpView, variable: Shape, *operands: Shape) -> Shape:
    return variable


@shape_fn("VarHandleOp", effect=Effect.FRESH)
def resource_variable(op: OpView) -> Fact:
    return Fact(Shape.SCALAR, handle=Handle((op.attr("shape"),), op.attr("dtype")))


def held_shape(op: OpView) -> Shape:
    """The declared shape of what the first input is a handle to."""
    handle = op.facts[0].handle
    return handle.shapes[0] if handle and len(handle.shapes) == 1 else Shape.UNKNOWN


@shape_fn("ReadVariableOp", effect=Effect.READ)
def read_variable(op: OpView, resource: Shape) -> Shape:
    return held_shape(op)


@shape_fn("VariableShape", effect=Effect.READ)
def variable_shape(op: OpView, resource: Shape) -> Shape:
    return Shape.of(held_shape(op).rank)


@values_fn("VariableShape")
def variable_sizes(op: OpView) -> Sequence[Content | None]:
    return [held_shape(op).dims]


@shape_fn("ResourceGather", effect=Effect.READ)
def resource_gather(op: OpView, resource: Shape, indices: Shape) -> Shape:
    variable, batch_dims = held_shape(op), op.attr("batch_dims")
    if batch_dims < 0:
        return Shape.UNKNOWN
    variable = variable.with_rank_at_least(batch_dims + 1)
    return variable[:batch_dims] + indices[batch_dims:] + variable[batch_dims + 1 :]


@shape_fn("ResourceGatherNd", effect=Effect.READ)
def resource_gather_nd(op: OpView, resource: Shape, indices: Shape) -> Shape:
    depth = indices.with_rank_at_least(1)[-1]
    return indices[:-1] + held_shape(op).with_rank_at_least(depth)[depth:] if isinstance(depth, int) else Shape.UNKNOWN


@shape_fn("IsVariableInitialized", "VarIsInitializedOp", effect=Effect.READ)
@shape_fn("CountUpTo", "ResourceCountUpTo", "MutexLock")
@shape_fn("MutexV2", effect=Effect.FRESH)
def scalar_state(op: OpView, *inputs: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn(*(f"Resource{name}" for name in _UPDATES))
@shape_fn("ResourceApplyAdamWithAmsgrad", "ResourceApplyKerasMomentum", "ResourceSparseApplyKerasMomentum")
@shape_fn("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
@shape_fn("DestroyResourceOp", "DisableCopyOnRead", "ConsumeMutexLock")
def update_resource(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    return ()
