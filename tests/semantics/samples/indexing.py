"""Filling, tiling, gathering, scattering, searching and diagonals."""

from support.samples import Sample, ascending, below, between

X = "x: f32[n,3]"
ROWS = {"i": below("n")}
SCATTERS = ("TensorScatterAdd", "TensorScatterSub", "TensorScatterMax", "TensorScatterMin", "TensorScatterUpdate")
BINS = {"x": below(6)}

SAMPLES = [
    (X, "y = Fill(Shape(x), 1.5)", "[n, 3]"),
    ("", "y = Fill([2], 'a')", "[2]"),
    (X, "y = Empty(Shape(x), dtype=f32, init=True)", "[n, 3]"),
    *[(f"x: {t}[n,3]", "z = ZerosLike(x); y = OnesLike(x)", "[n, 3]") for t in ("f32", "bf16", "bool", "c64")],
    ("x: string[n]", "y = ZerosLike(x)", "[n]"),
    Sample("", "y = ImmutableConst(dtype=f32, shape=[2], memory_region_name='weights')", "[2]", runs=False),
    (X, "y = Range(0, Size(x), 2)", "[(3 * n + 1) // 2]"),
    ("x: f32[n]; z: f32[m]", "y = Range(Size(z), Size(x), 1)", "[n - m]"),
    ("x: f32[n]", "y = Range(Size(x), 0, -1)", "[n]"),
    ("x: f32[n]", "y = Range(0.0, Cast(Size(x), DstT=f32), 1.0)", "[n]"),
    ("", "a = Range(0.0, 1.0, 0.1); b = Range(1.0, -1.0, -0.25); y = Range(f64(0.0), 0.9, 0.3)"),
    ("", "y = Range(-0.0, 3.0, 1.0)", "[3]"),
    ("", "y = Range(-2000000000, 2000000000, 1500000000)", "[3]"),
    ("x: f32[n]", "y = LinSpace(0.0, 1.0, Size(x))", "[n]"),
    ("", "y = SobolSample(2, 3, 0)", "[3, 2]"),
    ("i: i32[n,2]", "y = OneHot(i, 3, 1.0, 0.0)", "[n, 2, 3]"),
    ("i: u8[n]; z: f32[m]", "y = OneHot(i, Size(z), 'on', 'off', axis=0)", "[m, n]"),
    ("x: f32[n,3]; z: f32[m]", "y = Tile(x, Pack(2, Size(z)))", "[2 * n, 3 * m]"),
    ("x: f32[1,1]", "y = Tile(x, [2, 3])", "[2, 3]"),
    Sample("x: f32[4,3]", "y = TileGrad(x, [2, 1])", "[2, 3]", runs=False),
    (X, "y = Pad(x, [[1, 2], [0, 1]])", "[n + 3, 4]"),
    ("x: string[n]", "y = PadV2(x, [[1, 0]], 'a')", "[n + 1]"),
    ("x: f32[n]", "y = Pad(x, Reshape(Pack(0, FloorMod(Neg(Size(x)), 4)), [1, 2]))", "[4 * ((n + 3) // 4)]"),
    *[(X, f"y = MirrorPad(x, [[1, 0], [2, 1]], mode='{mode}')", "[n + 1, 6]") for mode in ("REFLECT", "SYMMETRIC")],
    ("x: f32[5,3]", "y = MirrorPadGrad(x, [[1, 1], [0, 0]], mode='REFLECT')", "[3, 3]"),
    (X, "y = Reverse(x, [False, True])", "[n, 3]"),
    (X, "z = ReverseV2(x, []); y = ReverseV2(x, [0, -1])", "[n, 3]"),
    Sample(X, "z = Roll(x, 1, 0); y = Roll(x, [1, -5], [1, -1])", "[n, 3]", sizes=(1, 3)),
    Sample("x: f32[n,3]; k: i64[m]", "y = ReverseSequence(x, k, seq_dim=1)", "[n, 3]", values={"k": below(4)}),
    ("x: f32[m]; z: f32[n,k]", "y = BroadcastTo(x, Shape(z))", "[n, k]"),
    ("x: f32[n,1]; z: f32[m]", "y = BroadcastArgs(Shape(x), Shape(z))", "[2]"),
    ("x: f32[n,1]; z: f32[m]", "a, b = BroadcastGradientArgs(Shape(x), Shape(z))", "[?] [?]"),
    ("x: f32[n,3]; z: f32[n,3]", "a, b = BroadcastGradientArgs(Shape(x), Shape(z))", "[0] [0]"),
    ("x: f32[n,3]", "a, b = BroadcastGradientArgs(Shape(x), [3])", "[?] [1]"),
    *[
        ("", f"a, b = BroadcastGradientArgs({first}, {second})")
        for first in ([], [1], [1, 1], [1, 3], [2, 1, 3], [0, 1, 1])
        for second in ([1], [1, 3], [4, 1])
    ],
    Sample("x: f32[n,3]; i: i32[m,2]", "y = Gather(x, i)", "[m, 2, 3]", values=ROWS),
    Sample("x: string[2,n]; i: i64[]", "y = GatherV2(x, i, -1)", "[2]", values=ROWS),
    Sample("x: f32[m,n,3]; i: i32[k,2]", "y = GatherV2(x, i, 1, batch_dims=1)", "[m, 2, 3]", values=ROWS),
    Sample("x: f32[m,3,n]; i: i32[m,2]", "y = GatherV2(x, i, 2, batch_dims=-1)", "[m, 3, 2]", values=ROWS),
    Sample("x: f32[n,n,3]; i: i32[m,2]", "y = GatherNd(x, i)", "[m, 3]", values=ROWS),
    Sample("x: f32[n,3]; i: i32[1]", "y = GatherNd(x, i)", "[3]", values=ROWS),
    ("x: f32[n,3]; i: i32[2,0]", "y = GatherNd(x, i)", "[2, n, 3]"),
    *[
        Sample("x: f32[n,3]; i: i32[m,1]; u: f32[m,3]", f"y = {op}(x, i, u)", "[n, 3]", values=ROWS)
        for op in (*SCATTERS, "ScatterNdNonAliasingAdd")
    ],
    Sample("x: f32[n,3]; i: i32[m,1]; u: i32[m,3]", "y = ScatterNd(i, u, Shape(x))", "[n, 3]", values=ROWS),
    *[
        ("x: f32[2,3]; v: f32[1,3]", f"y = {op}(DeepCopy(x), [1], v)", "[2, 3]")
        for op in ("InplaceUpdate", "InplaceAdd", "InplaceSub")
    ],
    ("x: f32[n,3]", "y = XlaDynamicUpdateSlice(x, Slice(x, [0, 0], [-1, 1]), [0, 5])", "[n, 3]"),
    ("x: f32[n,3]", "y = XlaDynamicSlice(x, [0, 5], Sub(Shape(x), [0, 1]))", "[n, 2]"),
    Sample("x: f32[n,3]; p: i32[m]", "a, b = DynamicPartition(x, p, num_partitions=2)", values={"p": below(2)}),
    (X, "a, b = DynamicPartition(x, [0, 1, 0], num_partitions=2)", "[2, 3] [1, 3]"),
    ("a: f32[2,n]; b: f32[m]", "y = DynamicStitch([0, 1], 1, a, b)", "[2, n]"),
    ("a: f32[2]; b: f32[1]", "y = ParallelDynamicStitch([2, 0], [1], a, b)", "[3]"),
    *[(f"x: {t}[n,2]", "y = Where(x)", "[?, 2]") for t in ("bool", "i32", "f32")],
    *[(f"x: {t}[n]", "y, i = Unique(x)", "[?] [n]") for t in ("i32", "f32", "string")],
    ("", "y, i, c = UniqueWithCounts([5, 2, 5, 1], out_idx=i64)", "[3] [4] [3]"),
    ("x: i32[n,2]", "y, i = UniqueV2(x, [0])", "[?, 2] [n]"),
    ("x: i32[n]", "y, i, c = UniqueWithCountsV2(x, [])", "[?] [n] [?]"),
    ("a: i32[n]; b: i32[m]", "y, i = ListDiff(a, b)", "[?] [?]"),
    ("", "y, i = ListDiff([3, 1, 3, 2], [1])", "[3] [3]"),
    *[
        Sample("a: i32[n,3]; v: i32[m,2]", f"y = {op}(a, v)", "[n, 2]", values={"a": ascending(5)})
        for op in ("LowerBound", "UpperBound")
    ],
    Sample("x: i32[n]", "y = UnravelIndex(x, [2, 3])", "[2, n]", values=BINS),
    ("", "y = UnravelIndex(4, [2, 3])", "[2]"),
    Sample("x: i32[n,2]", "y = Bincount(x, 4, f32([]))", "[4]", values=BINS),
    Sample("x: i32[n]", "y = DenseBincount(x, 4, f32([]))", "[4]", values=BINS),
    Sample("x: i32[n,2]", "y = DenseBincount(x, 4, f32([]))", "[n, 4]", values=BINS),
    Sample("x: i32[3]", "y = RaggedBincount([0, 1, 3], x, 4, f32([]))", "[2, 4]", values=BINS),
    Sample("x: i32[2]", "y = SparseBincount([[0, 0], [1, 2]], x, [3, 3], 4, f32([]))", "[3, 4]", values=BINS),
    Sample("x: i32[2]", "y = SparseBincount([[0], [2]], x, [3], 4, f32([]))", "[4]", values=BINS),
    Sample(X, "y = HistogramFixedWidth(x, [0.0, 1.0], 5)", "[5]", values={"x": between(0, 1)}),
    (X, "y = Fingerprint(x, 'farmhash64')", "[n, 8]"),
    (X, "y = Diag(x)", "[n, 3, n, 3]"),
    ("x: f32[n,m]", "y = DiagPart(x)", "[n]"),
    ("x: f32[2,n]", "y = MatrixDiag(x)", "[2, n, n]"),
    ("x: f32[n]", "y = MatrixDiagV2(x, 1, -1, -1, 0.0)", "[n + 1, n + 1]"),
    ("x: f32[n]", "y = MatrixDiagV3(x, -1, -1, 3, 0.0)", "[n + 1, 3]"),
    ("x: f32[2,3,n]", "y = MatrixDiagV3(x, [-1, 1], 3, -1, 0.0)", "[2, 3, n]"),
    ("x: f32[2,n,m]", "y = MatrixDiagPart(x)", "[2, min(n, m)]"),
    ("x: f32[n,m]", "y = MatrixDiagPartV2(x, 1, 0.0)", "[min(n, m - 1)]"),
    ("x: f32[n,m]", "y = MatrixDiagPartV3(x, [-2, -1], 0.0)", "[2, min(n - 1, m)]"),
    ("x: f32[n,n]; d: f32[n]", "a = MatrixSetDiag(x, d); b = MatrixSetDiagV2(x, d, 0); y = MatrixSetDiagV3(x, d, 0)"),
    *[
        ("x: f32[2,n,m]", f"y = MatrixBandPart(x, {lower}, {upper})", "[2, n, m]")
        for lower, upper in ((-1, 0), (0, -1), (1, 0))
    ],
    *[
        Sample("x: f32[n,3,3]; d: f32[n,3]", f"y = BatchMatrix{call}", expected, runs=False)  # Long deprecated.
        for call, expected in [
            ("Diag(d)", "[n, 3, 3]"),
            ("DiagPart(x)", "[n, 3]"),
            ("SetDiag(x, d)", "[n, 3, 3]"),
            ("BandPart(x, 0, 1)", "[n, 3, 3]"),
        ]
    ],
]
