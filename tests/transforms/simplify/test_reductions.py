from support.tables import fires, stays, table

X = "x: f32[n,1,4]"
VARIANCE = "d = Sub(x, Mean(x, 2, keep_dims=True)); y = Sub(Mean(Square(d), {0}), Square(Mean(d, {0})))"
SOFTMAX = "e = Exp(Sub(x, Max(x, {0}, keep_dims=True))); y = RealDiv(e, Sum(e, {0}, keep_dims=True))"

test_axes = table(
    fires("drop-idle-reductions", "x: f32", "y = Sum(x, [])", "y = Identity(x)"),
    fires("drop-idle-reductions", X, "y = Mean(x, 1, keep_dims=True)", "y = Identity(x)"),
    fires("drop-idle-reductions", X, "y = Max(x, [-2])", "y = Squeeze(x, squeeze_dims=[1])"),
    stays("drop-idle-reductions", X, "y = Sum(x, [0, 1])"),
    stays("drop-idle-reductions", X, "y = EuclideanNorm(x, 1)"),
    fires(
        "fix-reduced-axes", "x: f32[n]; a: i32[1]", "y = Sum(x, a)", "y = Sum(x, [0])", feeds=[{"x": [1, 2], "a": [-1]}]
    ),
    stays("fix-reduced-axes", "x: f32[n,m]; a: i32[1]", "y = Sum(x, a)", feeds=[{"x": [[1, 2]], "a": [1]}]),
    fires("reduce-without-flattening", X, "y = Min(Reshape(x, [-1]), 0)", "y = Min(x, [0, 1, 2])"),
    stays("reduce-without-flattening", X, "y = Min(Reshape(x, [-1, 2]), 0)"),
    fires("use-keep-dims", X, "y = ExpandDims(Sum(x, 2), -1)", "y = Sum(x, 2, keep_dims=True)"),
    fires("use-keep-dims", X, "y = Squeeze(Sum(x, 0, keep_dims=True), squeeze_dims=[0])", "y = Sum(x, 0)"),
    stays("use-keep-dims", X, "y = ExpandDims(Sum(x, 2), 0)"),
    stays("use-keep-dims", X, "y2 = Sum(x, 2); y = ExpandDims(y2, 2)"),
    fires("merge-reductions", "x: i32[n,2,3]", "y = Sum(Sum(x, 0), 1)", "y = Sum(x, [0, 2])"),
    fires("merge-reductions", X, "y = Max(Max(x, 0, keep_dims=True), 2, keep_dims=True)", ops="Max", math="fast"),
    stays("merge-reductions", "x: i32[128,n,128]", "y = Sum(Sum(x, 0), 1)"),
    stays("merge-reductions", X, "y = Sum(Sum(x, 0), 1)"),
    stays("merge-reductions", "x: i32[2,3]", "y = Mean(Mean(x, 0), 0)"),
    stays("merge-reductions", "x: i32[2,3]", "y = Sum(Sum(x, 0, keep_dims=True), 1)"),
)

test_neighbours = table(
    fires("reduce-before-mapping", X, "y = Max(Tanh(x), 2)", "y = Tanh(Max(x, 2))", math="fast"),
    stays("reduce-before-mapping", X, "y = Max(Tanh(x), 0)", math="fast"),
    stays("reduce-before-mapping", X, "y = Max(Sqrt(x), 2)", math="fast"),
    stays("reduce-before-mapping", X, "y = Max(Relu(BiasAdd(x, [1.0, 2.0, 3.0, 4.0])), 2)", math="fast"),
    fires("use-mean", X, "y = RealDiv(Sum(x, 2), 4.0)", "y = Mean(x, 2)", math="fast"),
    fires("use-mean", X, "y = Mul(0.25, Sum(x, 2))", "y = Mean(x, 2)", math="fast"),
    stays("use-mean", X, "y = RealDiv(Sum(x, 2), 3.0)", math="fast"),
    fires("drop-variance-corrections", X, VARIANCE.format(2), ops="Mean Mean Square Sub", math="fast"),
    stays("drop-variance-corrections", X, VARIANCE.format(0), math="fast"),
    stays("drop-variance-corrections", X, VARIANCE.format(2)),
    fires("use-softmax", X, SOFTMAX.format(-1), "y = Softmax(x)", math="fast"),
    stays("use-softmax", X, SOFTMAX.format(0), math="fast"),
    stays("use-softmax", X, SOFTMAX.format(-1)),
)
