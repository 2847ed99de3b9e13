from support.tables import fires, stays, table

X, XZ = "x: f32[n,4]", "x: f32[n,4]; z: f32[n,4]"
SAME = "y = Identity(x)"

test_single_parts = table(
    fires("drop-single-splits", X, "y = Split(1, x, num_split=1)", SAME),
    fires("drop-single-splits", X, "y = SplitV(x, i32([4]), 1, num_split=1)", SAME),
    stays("drop-single-splits", X, "y = Split(1, x, num_split=2)"),
    fires("reshape-single-packs", X, "y = Pack(x, axis=1)", "y = ExpandDims(x, 1)"),
    stays("reshape-single-packs", X, "y = Pack(x, x)"),
)

test_concats = table(
    fires("flatten-concats", XZ, "y = ConcatV2(x, Concat(-1, z, ConcatV2(x, z, 1)), 1)", "y = ConcatV2(x, z, x, z, 1)"),
    stays("flatten-concats", XZ, "y = ConcatV2(ConcatV2(x, z, 0), ConcatV2(z, x, 0), 1)"),
    stays("flatten-concats", XZ, "y2 = ConcatV2(x, z, 0); y = ConcatV2(y2, x, 0)"),
    fires(
        "shorten-concats",
        "x: f32[n]",
        "y = ConcatV2([1.0], [2.0], x, [3.0], 0)",
        "y = ConcatV2([1.0, 2.0], x, [3.0], 0)",
    ),
    fires("shorten-concats", "x: f32[n,4]; z: f32[n,0]", "y = ConcatV2(z, x, 1)", SAME),
    fires(
        "shorten-concats", XZ, "a, b = Split(1, x, num_split=2); y = ConcatV2(z, a, b, -1)", "y = ConcatV2(z, x, -1)"
    ),
    stays("shorten-concats", X, "a, b = Split(1, x, num_split=2); y = ConcatV2(b, a, 1); y2 = ConcatV2(a, b, 0)"),
    stays("shorten-concats", "x: f32[n]", "y = ConcatV2([1.0], x, [3.0], 0)"),
    fires(
        "pack-instead-of-concatenating",
        XZ,
        "y = ConcatV2(ExpandDims(x, 1), Pack(z, x, axis=1), 1)",
        "y = Pack(x, z, x, axis=1)",
    ),
    stays("pack-instead-of-concatenating", XZ, "y = ConcatV2(ExpandDims(x, 1), ExpandDims(z, 1), 2)"),
    fires("join-before-mapping", XZ, "y = ConcatV2(Exp(x), Exp(z), 0)", "y = Exp(ConcatV2(x, z, 0))"),
    fires(
        "join-before-mapping", XZ, "y = Pack(Cast(x, DstT=i32), Cast(z, DstT=i32))", "y = Cast(Pack(x, z), DstT=i32)"
    ),
    stays("join-before-mapping", XZ, "y = ConcatV2(Exp(x), Exp(z), 0)", math="exact"),
    stays("join-before-mapping", XZ, "y = ConcatV2(LeakyRelu(x, alpha=0.5), LeakyRelu(z), 0)"),
    stays("join-before-mapping", XZ, "y = ConcatV2(Relu(BiasAdd(x, [1.0, 2.0, 3.0, 4.0])), Relu(z), 0)"),
)

test_round_trips = table(
    fires("cancel-unpacks", "x: f32[n,2]", "a, b = Unpack(x, num=2, axis=1); y = Pack(a, b, axis=-1)", SAME),
    fires(
        "cancel-unpacks",
        "x: f32[n,3,2]",
        "a, b = Unpack(x, num=2, axis=2); y = Pack(a, b)",
        "y = Transpose(x, [2, 0, 1])",
    ),
    stays("cancel-unpacks", "x: f32[2,n]", "a, b = Unpack(x, num=2); y = Pack(b, a)"),
    fires("take-joined-parts", XZ, "y = Slice(ConcatV2(z, x, 1), [0, 4], [-1, 4])", SAME),
    fires("take-joined-parts", XZ, "y = StridedSlice(Pack(z, x), [-1], [0], [1], shrink_axis_mask=1)", SAME),
    stays("take-joined-parts", XZ, "y = Slice(ConcatV2(z, x, 1), [0, 3], [-1, 4])"),
    stays("take-joined-parts", XZ, "y = Slice(ConcatV2(z, x, 1), [0, 4], [1, 4])"),
    fires("gather-joined-parts", XZ, "y = GatherV2(Pack(z, x, axis=1), 1, 1)", SAME),
    stays("gather-joined-parts", XZ, "y = GatherV2(Pack(z, x, axis=1), 1, 2)"),
    fires("cancel-joins", XZ, "a, b = Unpack(Pack(x, z), num=2); y = Sub(b, a)", "y = Sub(z, x)"),
    fires("cancel-joins", XZ, "a, b = Split(1, ConcatV2(x, z, 1), num_split=2); y = Sub(b, a)", "y = Sub(z, x)"),
    stays("cancel-joins", XZ, "a, b = Split(1, ConcatV2(x, z, 0), num_split=2); y = Sub(b, a)"),
    stays("cancel-joins", "x: f32[1]; z: f32[3]", "a, b = Split(0, ConcatV2(x, z, 0), num_split=2); y = Sub(b, a)"),
)
