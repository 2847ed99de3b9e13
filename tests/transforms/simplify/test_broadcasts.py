from support.tables import fires, stays, table

X, SAME = "x: f32[n,1]", "y = Identity(x)"
XZ = "x: f32[2,3]; z: f32[2,1]"
STEP = "broadcast-implicitly"

test_idle = table(
    fires("drop-idle-expansions", "x: f32", "y = Pad(x, [[0, 0], [0, 0]])", SAME),
    fires("drop-idle-expansions", "x: f32", "y = Tile(x, [1, 1])", SAME),
    fires("drop-idle-expansions", X, "y = BroadcastTo(x, Shape(x))", SAME),
    stays("drop-idle-expansions", X, "y = BroadcastTo(x, [3, 1]); y2 = Tile(x, [1, 2]); y3 = Pad(x, [[0, 0], [0, 1]])"),
    fires("drop-idle-reversals", X, "y = ReverseV2(x, [-1])", SAME),
    fires("drop-idle-reversals", X, "y = Reverse(x, [False, True])", SAME),
    stays("drop-idle-reversals", X, "y = ReverseV2(x, [0])"),
    fires("merge-pads", "x: f32[n]", "y = Pad(Pad(x, [[1, 2]]), [[3, 0]])", "y = Pad(x, [[4, 2]])"),
    fires("merge-pads", "x: f32[n]", "y = PadV2(PadV2(x, [[1, 2]], 5.0), [[3, 0]], 5.0)", ops="PadV2"),
    stays("merge-pads", "x: f32[n]", "y = PadV2(PadV2(x, [[1, 2]], 5.0), [[3, 0]], 6.0)"),
)

test_implicit = table(
    fires(STEP, "x: f32", "y = Sub(Fill(Shape(x), 2.0), x)", "y = Sub(2.0, x)"),
    fires(STEP, XZ, "y = Less(x, ZerosLike(z))", "y = Less(x, 0.0)"),
    fires(STEP, XZ, "y = Mul(x, Tile(z, [1, 3]))", "y = Mul(x, z)"),
    fires(STEP, XZ, "y = Mul(x, BroadcastTo(z, Shape(x)))", "y = Mul(x, z)"),
    fires(STEP, XZ, "y = Select(Less(x, 1.0), x, ZerosLike(x))", "y = SelectV2(Less(x, 1.0), x, 0.0)"),
    stays(STEP, "x: f32[n,128,128]", "y = Select(Less(x, 1.0), x, ZerosLike(x))"),
    fires(STEP, "x: f32[n,128,128]", "y = SelectV2(Less(x, 1.0), x, ZerosLike(x))", ops="Less SelectV2"),
    stays(STEP, "x: f32[n,3]; p: bool[n]", "y = Select(p, x, ZerosLike(x))"),
    stays(STEP, XZ, "y = Mul(z, Tile(z, [1, 3]))"),
    stays(STEP, "x: f32[4]; z: f32[2]", "y = Mul(x, Tile(z, [2]))"),
    stays(STEP, "x: f32[n]; z: f32[m]", "y = Sub(x, Fill(Shape(z), 2.0))"),
)
