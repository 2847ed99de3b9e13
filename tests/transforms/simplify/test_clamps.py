from support.tables import EDGES, fires, stays, table

XZ = "x: f32[n]; z: f32[n]"
LEAKY = "y = LeakyRelu(x, alpha=0.25)"

test_bounds = table(
    fires("drop-repeated-operands", XZ, "y = Maximum(x, x)", "y = Identity(x)", feeds=EDGES),
    fires("merge-bounds", XZ, "y = Maximum(2.0, Maximum(x, 1.0))", "y = Maximum(x, 2.0)", feeds=EDGES),
    fires("merge-bounds", "x: i32[n]", "y = Minimum(Minimum(x, 1), 2)", "y = Minimum(x, 1)", math="exact"),
    stays("merge-bounds", XZ, "y = Maximum(Maximum(x, nan), 1.0)"),
    stays("merge-bounds", XZ, "y = Maximum(Minimum(x, 2.0), 1.0)"),
    stays("merge-bounds", XZ, "y = Maximum(Maximum(x, [1.0, 1.0]), 2.0)"),
)

test_activations = table(
    fires("drop-clamps-of-squares", XZ, "y = Relu(Mean(Square(x), 0))", "y = Mean(Square(x), 0)", feeds=EDGES),
    stays("drop-clamps-of-squares", "x: i32[n]", "y = Abs(Square(x))"),
    fires("use-relu", XZ, "y = Maximum(0.0, x)", "y = Relu(x)", feeds=EDGES),
    stays("use-relu", XZ, "y = Maximum(x, 0.0)", math="exact"),
    stays("use-relu", XZ, "y = Maximum(x, [0.0, 0.0])"),
    stays("use-relu", "x: i32[n]", "y = Maximum(x, 0)"),
    fires("use-relu6", XZ, "y = Minimum(Relu(x), 6.0)", "y = Relu6(x)", feeds=EDGES),
    fires("use-relu6", XZ, "y = Maximum(Minimum(x, 6.0), 0.0)", "y = Relu6(x)", also=["clamps"], feeds=EDGES),
    fires("use-relu6", XZ, "y = Relu6(Relu(x))", "y = Relu6(x)", feeds=EDGES),
    stays("use-relu6", XZ, "y = Minimum(Relu(x), 5.0)"),
    fires("use-leaky-relu", XZ, "y = Maximum(Mul(0.25, x), x)", LEAKY, feeds=EDGES),
    fires("use-leaky-relu", XZ, "y = Sub(Relu(x), Mul(0.25, Relu(Neg(x))))", LEAKY, feeds=EDGES),
    stays("use-leaky-relu", XZ, "y = Maximum(Mul(2.0, x), x)"),
    stays("use-leaky-relu", XZ, "y = Maximum(Mul(0.25, z), x)"),
    stays("use-leaky-relu", "x: f64[n]", "y = Maximum(Mul(0.1, x), x)"),
)
