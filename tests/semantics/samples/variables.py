"""Variables, their updates and the optimizers."""

from support.samples import Sample, below
from tftrim.core.ops import builtin_ops
from tftrim.semantics import SEMANTICS

ONES = "[[1.0, 1.0], [1.0, 1.0], [1.0, 1.0]]"
REFERENCE = f"v = Assign(VariableV2(shape=[3,2], dtype=f32), {ONES})\n"
RESOURCE = f"v = VarHandleOp(shape=[3,2], dtype=f32, shared_name='v'); set = AssignVariableOp(v, {ONES})\n"
ROWS = {"i": below(2)}
SLICE = "[1], [2], [1], [[5.0, 6.0]]"


def scatter(op):
    inputs = "i: i32[n,1]; u: f32[n,2]" if "Nd" in op else "i: i32[n]; u: f32[n,2]"
    if op.startswith("Resource"):
        return Sample(inputs, f"{RESOURCE}y = {op}(v, i, u, after=[set])", values=ROWS)
    return Sample(inputs, f"{REFERENCE}y = {op}(v, i, u)", "[3, 2]", values=ROWS)


def optimizer(op):
    """Each slot gets a variable of its own, and each hyperparameter a value that the kernel accepts."""
    lines, arguments, writes = [], [], []
    special = {"grad": "g", "delta": "g", "indices": "[0, 1, 2]", "lr_power": "-0.5", "global_step": "1"}
    for arg in builtin_ops()[op].input_arg:
        if arg.is_ref:
            lines.append(f"{arg.name} = Assign(VariableV2(shape=[3,2], dtype=f32), {ONES})")
        elif op.startswith("Resource") and not arg.type_attr and arg.name not in special:
            lines.append(f"{arg.name} = VarHandleOp(shape=[3,2], dtype=f32, shared_name='{arg.name}')")
            writes.append(f"AssignVariableOp({arg.name}, {ONES})")
        else:
            arguments.append(special.get(arg.name, "0.5"))
            continue
        arguments.append(arg.name)
    lines.append(f"y = {op}({', '.join(arguments)}, after=[{', '.join(writes)}])")
    return Sample("g: f32[3,2]", "\n".join(lines), "" if writes else "[3, 2]")


KINDS = ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max", "NdUpdate", "NdAdd", "NdSub", "NdMin", "NdMax")

SAMPLES = [
    *(scatter(f"{prefix}Scatter{kind}") for prefix in ("", "Resource") for kind in KINDS),
    *(optimizer(op) for op in SEMANTICS if "Apply" in op),
    ("x: f32[3,2]", f"{REFERENCE}y = AssignSub(AssignAdd(v, x), x)", "[3, 2]"),
    ("x: f32[2]", "y = Identity(Assign(Variable(shape=[2], dtype=f32), x))", "[2]"),
    (
        "x: f32[n]",
        "v = VariableV2(shape=[2], dtype=f32); y = Identity(v, after=[Assign(v, x, validate_shape=False)])",
        "?",
    ),
    (
        "x: f32[2]",
        "y = DestroyTemporaryVariable(Assign(TemporaryVariable(shape=[2], dtype=f32, var_name='t'), x), var_name='t')",
        "[2]",
    ),
    ("", f"{REFERENCE}y = StridedSliceAssign(v, {SLICE})", "[3, 2]"),
    ("", f"{REFERENCE}y = IsVariableInitialized(v)", "[]"),
    ("", "y = CountUpTo(Assign(VariableV2(shape=[], dtype=i32), 0), limit=3)", "[]"),
    (
        "",
        "v = VarHandleOp(shape=[], dtype=i32); "
        "y = ResourceCountUpTo(v, limit=3, T=i32, after=[AssignVariableOp(v, 0)])",
        "[]",
    ),
    ("", f"{RESOURCE}y = ReadVariableOp(v, dtype=f32, after=[set])", "[3, 2]"),
    ("", f"{RESOURCE}y = Fill(VariableShape(v, after=[set]), 0.0)", "[3, 2]"),
    ("", f"{RESOURCE}y = VarIsInitializedOp(v)", "[]"),
    ("", f"{RESOURCE}y = ResourceStridedSliceAssign(v, {SLICE}, after=[set])"),
    ("", f"{RESOURCE}y = DestroyResourceOp(v, after=[DisableCopyOnRead(v, after=[set])])"),
    ("x: f32[3,2]", f"{RESOURCE}y = AssignSubVariableOp(v, x, after=[AssignAddVariableOp(v, x, after=[set])])"),
    Sample("i: i32[n,m]", f"{RESOURCE}y = ResourceGather(v, i, dtype=f32, after=[set])", "[n, m, 2]", ROWS),
    Sample(
        "i: i32[3,m]",
        f"{RESOURCE}y = ResourceGather(v, i, dtype=f32, batch_dims=1, after=[set])",
        "[3, m]",
        ROWS,
        (1, 2),
    ),
    Sample("i: i32[n,1]", f"{RESOURCE}y = ResourceGatherNd(v, i, dtype=f32, after=[set])", "[n, 2]", ROWS),
    (
        "x: f32[n]",
        "v = VarHandleOp(shape=[None], dtype=f32); y = ReadVariableOp(v, dtype=f32, after=[AssignVariableOp(v, x)])",
        "[?]",
    ),
    ("", "y = ConsumeMutexLock(MutexLock(MutexV2()))"),
]
