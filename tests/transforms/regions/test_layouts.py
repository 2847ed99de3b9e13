from support.tables import fires, stays, table

STEP = "cancel-transposes"
XZ = "x: f32[n,3,2]; z: f32[n,3,2]"
IN, BACK = "t = Transpose(x, [2, 0, 1]); u = Transpose(z, [2, 0, 1])", [1, 2, 0]


def around(middle):
    return f"{IN}; y = Transpose({middle}, {BACK})"


test_layouts = table(
    fires(STEP, XZ, around("Relu(AddV2(t, u))"), "y = Relu(AddV2(x, z))", math="exact", exact=True),
    fires(STEP, XZ, around("Mul(t, Sigmoid(t))"), "y = Mul(x, Sigmoid(x))"),
    fires(STEP, XZ, around("Mul(t, [1.0, 2.0, 3.0])"), "y = Mul(x, [[[1.0], [2.0], [3.0]]])"),
    fires(STEP, XZ, around("Pad(t, [[1, 2], [0, 0], [3, 4]])"), "y = Pad(x, [[0, 0], [3, 4], [1, 2]])"),
    fires(STEP, XZ, around("ConcatV2(t, u, -1)"), "y = ConcatV2(x, z, 1)"),
    fires(STEP, XZ, around("Split(0, t, num_split=2)[1]"), ops="Identity Split"),
    fires(STEP, XZ, around("Sub(t, Mean(t, [0], keep_dims=True))"), "y = Sub(x, Mean(x, [2], keep_dims=True))"),
    fires(STEP, XZ, f"{IN}; y2 = Relu(t); y = Transpose(Neg(y2), {BACK})", ops="Neg Relu Transpose"),
    stays(STEP, XZ, around("Tanh(t)"), math="exact"),
    stays(STEP, XZ, around("Softmax(t)")),
    stays(STEP, XZ, around("Floor(Exp(t))")),
    stays(STEP, XZ, f"y = Transpose(Relu(x), {BACK})"),
    stays(STEP, "x: f32[n,3,2]; z: f32[3]", f"y = Transpose(Mul(Transpose(x, [2, 0, 1]), z), {BACK})"),
)
