from support.tables import EDGES, fires, stays, table

XZ = "x: f32[n]; z: f32[n]"
P = "p: bool[n]; q: bool[n]"
PXZ = "p: bool[2]; q: bool[2]; x: f32[2,2]; z: f32[2,2]"

test_negations = table(
    fires("negate-comparisons", XZ, "y = LogicalNot(Equal(x, z))", "y = NotEqual(x, z)", feeds=EDGES),
    fires("negate-comparisons", "x: i32[n]", "y = LogicalNot(Less(x, 1))", "y = GreaterEqual(x, 1)"),
    fires("negate-comparisons", XZ, "y = LogicalNot(Greater(x, z))", "y = LessEqual(x, z)", math="fast"),
    stays("negate-comparisons", XZ, "y = LogicalNot(Less(x, z))", feeds=EDGES),
    stays("negate-comparisons", XZ, "y = LogicalNot(Equal(x, z, incompatible_shape_error=False))"),
    stays("negate-comparisons", XZ, "y2 = Equal(x, z); y = LogicalNot(y2)"),
    fires("merge-negations", P, "y = LogicalAnd(LogicalNot(p), LogicalNot(q))", "y = LogicalNot(LogicalOr(p, q))"),
    stays("merge-negations", P, "y = LogicalAnd(LogicalNot(p), q)"),
    fires("drop-tests-of-flags", P, "y = Greater(Cast(p, DstT=f32), 0.5)", "y = Identity(p)"),
    fires("drop-tests-of-flags", P, "y = Greater(1, Cast(p, DstT=i32))", "y = LogicalNot(p)"),
    fires("drop-tests-of-flags", P, "y = Equal(p, False)", "y = LogicalNot(p)"),
    stays("drop-tests-of-flags", P, "y = Less(Cast(p, DstT=i32), 2)"),
    stays("drop-tests-of-flags", P, "y = Equal(p, [True, True])"),
)

test_selects = table(
    fires("drop-decided-selects", PXZ, "y = Select([False, False], x, z)", "y = Identity(z)"),
    fires("drop-decided-selects", PXZ, "y = SelectV2(True, x, 0.0)", "y = Identity(x)"),
    fires("drop-decided-selects", PXZ, "y = SelectV2(p, x, x)", "y = Identity(x)"),
    stays("drop-decided-selects", PXZ, "y = SelectV2(False, x, 0.0)"),
    stays("drop-decided-selects", PXZ, "y = Select([True, False], x, z)"),
    stays("drop-decided-selects", "p: bool[n]; x: f32[m]", "y = SelectV2(p, x, x)"),
    fires("swap-negated-selects", PXZ, "y = Select(LogicalNot(p), x, z)", "y = Select(p, z, x)"),
    fires("drop-nested-selects", PXZ, "y = SelectV2(p, z, SelectV2(p, 0.0, x))", "y = SelectV2(p, z, x)"),
    stays("drop-nested-selects", PXZ, "y = SelectV2(p, 1.0, SelectV2(p, x, 0.0))"),
    stays("drop-nested-selects", PXZ, "y = SelectV2(p, z, SelectV2(q, 0.0, x))"),
    fires("cast-instead-of-selecting", P, "y = SelectV2(p, 1.0, 0.0)", "y = Cast(p, DstT=f32)"),
    stays("cast-instead-of-selecting", PXZ, "y = Select(p, OnesLike(x), ZerosLike(x))"),
)
