from support.tables import EDGES, fires, stays, table

X, INT, P = "x: f32[n,3]", "x: i32[n,3]", "x: bool[n,3]"
XZ = "x: f32[n]; z: f32[n]"
SAME = "y = Identity(x)"

test_ones = table(
    fires("drop-ones", XZ, "y = Mul(1.0, x)", SAME, math="exact", exact=True, feeds=EDGES),
    fires("drop-ones", "x: f32", "y = RealDiv(x, 1.0)", SAME),
    fires("drop-ones", X, "y = Mul(x, [[1.0, 1.0, 1.0]])", SAME),
    fires("drop-ones", X, "y = Mul(x, Fill(Shape(x), 1.0))", SAME),
    fires("drop-ones", X, "y = Pow(x, 1.0)", SAME),
    fires("drop-ones", INT, "y = FloorDiv(x, 1)", SAME),
    fires("drop-ones", P, "y = LogicalAnd(x, True)", SAME),
    fires("drop-ones", X, "y = InplaceAdd(Mul(x, 1.0), [0], [[1.0, 2.0, 3.0]])", ops="InplaceAdd Snapshot"),
    stays("drop-ones", X, "y = FloorDiv(x, 1.0)"),
    stays("drop-ones", X, "y = RealDiv(1.0, x)"),
    stays("drop-ones", X, "y = Mul(x, [1.0, 1.0, 2.0])"),
    stays("drop-ones", "x: f32[n]", "y = Mul(x, [1.0, 1.0, 1.0])"),
    stays("drop-ones", "x: f32", "y = Mul(x, [1.0])"),
    stays("drop-ones", "x: f32[n]; z: f32[m]", "y = Mul(x, OnesLike(z))"),
    stays("drop-ones", "x: c64[n]", "y = Mul(x, 1.0)"),
)

test_zeros = table(
    fires("drop-zeros", XZ, "y = AddV2(0.0, x)", SAME, feeds=EDGES),
    fires("drop-zeros", XZ, "y = RealDiv(1.0, Sub(x, 0.0))", ops="RealDiv", math="exact", feeds=EDGES),
    fires("drop-zeros", XZ, "y = RealDiv(1.0, Add(x, -0.0))", ops="RealDiv", math="exact", feeds=EDGES),
    fires("drop-zeros", INT, "y = AddV2(x, 0)", SAME, math="exact"),
    fires("drop-zeros", X, "y = BiasAdd(x, [0.0, 0.0, 0.0])", SAME),
    fires("drop-zeros", P, "y = LogicalOr(False, x)", SAME),
    stays("drop-zeros", X, "y = AddV2(x, 0.0)", math="exact"),
    stays("drop-zeros", X, "y = Sub(0.0, x)"),
    stays("drop-zeros", "x: f32[3]", "y = AddV2(x, [[0.0], [0.0]])"),
    stays("drop-zeros", "x: f32[1]", "y = BiasAdd([[0.0], [0.0]], x)"),
    fires("negate-instead-of-subtracting", XZ, "y = Sub(0.0, x)", "y = Neg(x)", feeds=EDGES),
    stays("negate-instead-of-subtracting", X, "y = Sub(0.0, x)", math="exact"),
    stays("negate-instead-of-subtracting", "x: u8[n]", "y = Sub(0, x)"),
    stays("negate-instead-of-subtracting", "x: f32[n]", "y = Sub([0.0, 0.0], x)"),
)

test_absorbing = table(
    fires("fold-absorbing-operands", P, "y = LogicalOr(x, True)", "y = OnesLike(x)"),
    fires("fold-absorbing-operands", INT, "y = Mul(x, 0)", "y = ZerosLike(x)", math="exact"),
    fires("fold-absorbing-operands", "x: f32[2]", "y = Mul(0.0, x)", "y = Const([0.0, 0.0])", math="fast"),
    fires("fold-absorbing-operands", "x: f32[2]", "y = RealDiv(0.0, x)", "y = Const([0.0, 0.0])", math="fast"),
    fires("fold-absorbing-operands", "x: i32[]; z: i32[n]", "y = Mul(ZerosLike(z), x)", "y = ZerosLike(z)"),
    stays("fold-absorbing-operands", XZ, "y = Mul(x, 0.0); y2 = RealDiv(0.0, x)", feeds=EDGES),
    stays("fold-absorbing-operands", X, "y = RealDiv(x, 0.0)", math="fast"),
    stays("fold-absorbing-operands", "x: i32[n,1]", "y = Mul(x, [0, 0])"),
    fires("fold-products-with-zeros", "x: f32[1,2]", "y = MatMul(x, [[0.0], [0.0]])", ops="", math="fast"),
    stays("fold-products-with-zeros", "x: f32[1,2]", "y = MatMul(x, [[0.0], [0.0]])"),
    stays("fold-products-with-zeros", "x: f32[n,2]", "y = MatMul(x, [[0.0], [0.0]])", math="fast"),
    fires("fold-zeroth-powers", XZ, "y = Pow(x, 0.0)", "y = OnesLike(x)", feeds=EDGES),
    stays("fold-zeroth-powers", "x: f32[n,1]", "y = Pow(x, [0.0, 0.0])"),
    fires("cancel-equal-operands", INT, "y = Sub(x, x)", "y = ZerosLike(x)"),
    fires("cancel-equal-operands", X, "y = RealDiv(x, x)", "y = OnesLike(x)", math="fast"),
    stays("cancel-equal-operands", XZ, "y = Sub(x, x); y2 = RealDiv(x, x)", feeds=EDGES),
)
