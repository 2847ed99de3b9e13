from support.tables import EDGES, fires, stays, table

XZ = "x: f32[n]; z: f32[n]"
SAME = "y = Identity(x)"
EXACT = {"math": "exact", "exact": True, "feeds": EDGES}

test_repeats = table(
    fires("cancel-inverses", XZ, "y = Neg(Neg(x))", SAME, **EXACT),
    fires("cancel-inverses", "x: c64[n]", "y = Conj(Conj(x))", SAME),
    fires("cancel-inverses", "x: i32[n]", "y = Invert(Invert(x))", SAME),
    fires("cancel-inverses", XZ, "y = Reciprocal(Reciprocal(x))", SAME, math="fast"),
    stays("cancel-inverses", XZ, "y = Reciprocal(Reciprocal(x))"),
    fires("drop-repeated-ops", XZ, "y = Abs(Abs(x))", "y = Abs(x)", **EXACT),
    fires("drop-repeated-ops", XZ, "y = Ceil(Floor(x))", "y = Floor(x)", **EXACT),
    fires("drop-repeated-ops", XZ, "y = Relu(Relu6(x))", "y = Relu6(x)", **EXACT),
    stays("drop-repeated-ops", XZ, "y = Relu6(Relu(x))"),
    stays("drop-repeated-ops", "x: c64[n]", "y = Sign(Sign(x))"),
    fires("drop-unseen-signs", XZ, "y = Square(Abs(Neg(x)))", "y = Square(x)", **EXACT),
)

test_negations = table(
    fires("absorb-negations", XZ, "y = AddV2(Neg(z), x)", "y = Sub(x, z)", **EXACT),
    fires("absorb-negations", XZ, "y = Sub(x, Neg(z))", "y = AddV2(x, z)", **EXACT),
    stays("absorb-negations", XZ, "y = Sub(Neg(x), z)"),
    fires("negate-differences", XZ, "y = Neg(Sub(x, z))", "y = Sub(z, x)", feeds=EDGES),
    stays("negate-differences", XZ, "y = Neg(Sub(x, z))", math="exact"),
    stays("negate-differences", XZ, "y2 = Sub(x, z); y = Neg(y2)"),
    fires("negate-constants", XZ, "y = Mul(3.0, Neg(x))", "y = Mul(-3.0, x)", **EXACT),
    fires("negate-constants", XZ, "y = Neg(RealDiv(x, 3.0))", "y = RealDiv(x, -3.0)", **EXACT),
    stays("negate-constants", XZ, "y = Erfc(Mul(Neg(x), 0.7071))"),
    stays("negate-constants", "x: i32[n]", "y = Div(Neg(x), 2)"),
)

test_squares = table(
    fires("use-square", XZ, "y = Mul(x, x)", "y = Square(x)", **EXACT),
    stays("use-square", "x: u8[n]", "y = Mul(x, x)"),
    fires("use-squared-difference", XZ, "y = Square(Sub(x, z))", "y = SquaredDifference(x, z)", **EXACT),
    stays("use-squared-difference", "x: c64[n]; z: c64[n]", "y = Square(Sub(x, z))"),
    stays("use-squared-difference", XZ, "y2 = Sub(x, z); y = Square(y2)"),
)
