from support.tables import fires, stays, table

X, INT = "x: f32[n,2]", "x: i32[n,2]"
XZW = "x: f32[2]; z: f32[2]; w: f32[2]"

test_divisions = table(
    fires("use-reciprocal", X, "y = RealDiv(1.0, x)", "y = Reciprocal(x)", math="fast"),
    stays("use-reciprocal", X, "y = RealDiv(1.0, x)"),
    stays("use-reciprocal", INT, "y = Div(1, x)", math="fast"),
    stays("use-reciprocal", "x: f32[n]", "y = RealDiv([1.0, 1.0], x)", math="fast"),
    fires("multiply-by-reciprocals", X, "y = RealDiv(x, [4.0, 5.0])", "y = Mul(x, [0.25, 0.2])", math="fast"),
    fires("multiply-by-reciprocals", XZW, "y = RealDiv(x, Sqrt(z))", "y = Mul(x, Rsqrt(z))", math="fast"),
    stays("multiply-by-reciprocals", X, "y = RealDiv(x, 3.0)"),
    stays("multiply-by-reciprocals", X, "y = RealDiv(x, 3e38)", math="fast"),
    stays("multiply-by-reciprocals", INT, "y = Div(x, 3)", math="fast"),
)

test_constants = table(
    fires("merge-constant-terms", INT, "y = AddV2(3, Sub(x, [1, 2]))", "y = AddV2(x, [2, 1])", math="exact"),
    fires("merge-constant-terms", X, "y = Sub(5.0, AddV2(x, 2.0))", "y = Sub(3.0, x)", math="fast"),
    fires("merge-constant-terms", X, "y = Sub(5.0, Sub(2.0, x))", "y = AddV2(x, 3.0)", math="fast"),
    stays("merge-constant-terms", X, "y = AddV2(Sub(1.0, x), 1e-8)"),
    stays("merge-constant-terms", INT, "y = AddV2(AddV2(x, [1, 2]), [[1], [2]])"),
    stays("merge-constant-terms", INT, "y2 = AddV2(x, 1); y = AddV2(y2, 2)"),
    fires("merge-constant-factors", INT, "y = Mul(Mul(65537, x), 65537)", "y = Mul(x, 131073)"),
    fires("merge-constant-factors", X, "y = Mul(Mul(x, 2.0), 3.0)", "y = Mul(x, 6.0)", math="fast"),
    fires("merge-constant-factors", X, "y = Mul(Mul(x, [0.3, -0.7]), 0.5)", "y = Mul(x, [0.15, -0.35])", exact=True),
    stays("merge-constant-factors", X, "y = Mul(Mul(x, 0.3), 0.7); y2 = Mul(Mul(x, 3.0), 0.5)"),
    stays("merge-constant-factors", X, "y = Mul(Mul(x, 2.0), 3.0)"),
    stays("merge-constant-factors", X, "y = Mul(Mul(x, 1e30), 1e30)", math="fast"),
)

test_sums = table(
    fires("use-add-n", XZW, "y = Add(Add(x, z), Add(w, x))", "y = AddN(x, z, w, x)", math="fast"),
    fires("use-add-n", INT, "y = AddN(x, x, x)", "y = Mul(x, 3)"),
    stays("use-add-n", XZW, "y = Add(Add(x, z), w)"),
    stays("use-add-n", "x: i32[n]; z: i32[m]", "y = Add(Add(x, z), x)"),
    fires("cancel-terms", "x: i32[n]; z: i32[]", "y = AddV2(z, Sub(x, z))", "y = Identity(x)"),
    fires("cancel-terms", XZW, "y = Sub(AddV2(z, x), z)", "y = Identity(x)", math="fast"),
    stays("cancel-terms", XZW, "y = Sub(AddV2(z, x), z)"),
    stays("cancel-terms", "x: i32[n]; z: i32[]", "y = AddV2(x, Sub(z, x))"),
    fires("factor-out", XZW, "y = Sub(Mul(w, x), Mul(z, w))", "y = Mul(Sub(x, z), w)", math="fast"),
    fires("factor-out", XZW, "y = Add(RealDiv(x, w), RealDiv(z, w))", "y = RealDiv(Add(x, z), w)", math="fast"),
    stays("factor-out", XZW, "y = Add(RealDiv(w, x), RealDiv(w, z))", math="fast"),
    stays("factor-out", XZW, "y = Add(Mul(w, x), Mul(z, w))"),
)

test_functions = table(
    fires("replace-powers", X, "y = Pow(x, 2.0)", "y = Square(x)", math="fast"),
    fires("replace-powers", X, "y = Pow(x, -0.5)", "y = Rsqrt(x)", math="fast"),
    stays("replace-powers", X, "y = Pow(x, 3.0)", math="fast"),
    stays("replace-powers", "x: f32[n]", "y = Pow(x, [2.0, 2.0])", math="fast"),
    fires("fuse-logarithms", X, "y = Log(AddV2(1.0, x))", "y = Log1p(x)", math="fast"),
    fires("fuse-logarithms", X, "y = Log(Softmax(x))", "y = LogSoftmax(x)", math="fast"),
    stays("fuse-logarithms", X, "y = Log(Softmax(x))"),
    stays("fuse-logarithms", X, "y = Log(AddV2(2.0, x))", math="fast"),
    fires("use-expm1", X, "y = Sub(Exp(x), 1.0)", "y = Expm1(x)", math="fast"),
    stays("use-expm1", X, "y = Sub(1.0, Exp(x))", math="fast"),
)
