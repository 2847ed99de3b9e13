import numpy as np

from support.tables import fires, stays, table

X, NM = "x: f32[n,6]", "x: f32[n,m]"
SAME = "y = Identity(x)"

test_idle = table(
    fires("drop-idle-reshapes", X, "y = Reshape(x, [-1, 6])", SAME),
    fires("drop-idle-reshapes", NM, "y = Reshape(x, Shape(x))", SAME),
    fires("drop-idle-reshapes", "x: f32[2,3]", "y = Squeeze(x)", SAME),
    stays("drop-idle-reshapes", X, "y = Reshape(x, [6, -1])"),
    stays("drop-idle-reshapes", NM, "y = Reshape(x, [-1, 2])"),
    stays("drop-idle-reshapes", X, "y = Squeeze(x)"),
)

test_chains = table(
    fires("merge-reshapes", X, "y = Reshape(Reshape(x, [-1, 2, 3]), [-1, 2])", "y = Reshape(x, [-1, 2])"),
    fires("merge-reshapes", NM, "y = Squeeze(ExpandDims(x, 1), squeeze_dims=[1])", SAME),
    fires("merge-reshapes", X, "y = ExpandDims(ExpandDims(x, 1), 1)", "y = Reshape(x, [-1, 1, 1, 6])"),
    fires("merge-reshapes", NM, "y = Reshape(Reshape(x, [-1]), Shape(x))", SAME),
    fires("merge-reshapes", "x: f32", "y = Reshape(Reshape(x, [3, -1]), [-1, 3])", "y = Reshape(x, [-1, 3])"),
    fires("merge-reshapes", X, "y = Reshape(Sub(1.0, Tanh(Reshape(x, [-1]))), [-1, 6])", "y = Sub(1.0, Tanh(x))"),
    stays("merge-reshapes", NM, "y = ExpandDims(ExpandDims(x, 1), 1)"),
    stays("merge-reshapes", X, "y2 = Tanh(Reshape(x, [-1])); y = Reshape(y2, [-1, 6])"),
    stays("merge-reshapes", X, "y = Reshape(Mul(Reshape(x, [-1, 2]), [1.0, 2.0]), [-1, 6])"),
    stays(
        "merge-reshapes",
        "x: f32[n,6]; s: i32[2]",
        "y = Reshape(Reshape(x, [-1, 2]), s)",
        feeds=[{"x": np.zeros((0, 6)), "s": [0, -1]}],
    ),
)

ROWS = "x: f32[n,m,4]"
SPLIT_ROWS = (
    "s = Shape(x); t = Pack(StridedSlice(s, [0], [1], [1], shrink_axis_mask=1), -1, 2, 2); r = Reshape(x, [-1, 4])"
)
HEADS = [f"y{op} = Reshape(Reshape({op}(r), s), t)" for op in ("Abs", "Neg", "Sin", "Cos", "Exp")]
PRODUCT = "p = MatMul(x, x, transpose_a=True)"

test_dense_layers = table(
    fires("spell-out-shared-targets", ROWS, "; ".join([SPLIT_ROWS, *HEADS])),
    stays("spell-out-shared-targets", ROWS, f"{SPLIT_ROWS}; {HEADS[0]}"),
    fires(
        "add-biases-before-reshaping",
        "x: f32[n,2]",
        f"{PRODUCT}; y = BiasAdd(Reshape(p, [2, 1, 2]), [1.0, 2.0])",
        f"{PRODUCT}; y = Reshape(BiasAdd(p, [1.0, 2.0]), [2, 1, 2])",
    ),
    stays("add-biases-before-reshaping", "x: f32[n,2]", f"{PRODUCT}; y = BiasAdd(Reshape(p, [4, 1]), [1.0])"),
)
