from support.tables import fires, stays, table

X, SAME = "x: f32[n,6]", "y = Identity(x)"


def columns(begin, end, stride=1, of="x", **masks):
    """`of[:, begin:end:stride]`."""
    attrs = ", ".join(f"{name}={mask}" for name, mask in ({"begin_mask": 1, "end_mask": 1} | masks).items())
    return f"StridedSlice({of}, [0, {begin}], [0, {end}], [1, {stride}], {attrs})"


test_whole = table(
    fires("drop-whole-slices", X, "y = Slice(x, [0, 0], [-1, 6])", SAME),
    fires("drop-whole-slices", X, "y = Slice(x, [0, 0], Shape(x))", SAME),
    fires("drop-whole-slices", X, f"y = {columns(-9, 9)}", SAME),
    fires("drop-whole-slices", X, f"y = {columns(0, 0, new_axis_mask=2)}", "y = ExpandDims(x, 1)"),
    fires("drop-whole-slices", "x: f32[n,1]", f"y = {columns(0, 1, shrink_axis_mask=2)}", ops="Squeeze"),
    stays("drop-whole-slices", X, f"y = {columns(9, -9, -1)}"),
    stays("drop-whole-slices", X, "y = Slice(x, [0, 0], [2, 6])"),
    stays("drop-whole-slices", X, "y = StridedSlice(x, [0], [2], [1])"),
)

test_merging = table(
    fires("merge-slices", X, f"y = {columns(1, 3, of=columns(1, 6, 2))}", ops="StridedSlice"),
    fires("merge-slices", X, f"y = {columns(2, 9, of=columns(-2, -9, -1))}", ops="StridedSlice"),
    fires("merge-slices", X, f"y = {columns(-1, 0, of=columns(1, 4), shrink_axis_mask=2)}", ops="StridedSlice"),
    fires("merge-slices", X, f"y = {columns(0, 0, of=columns(1, 4), new_axis_mask=2)}", ops="StridedSlice"),
    fires(
        "merge-slices", X, f"y = StridedSlice({columns(1, 4)}, [-1], [0], [1], shrink_axis_mask=1)", ops="StridedSlice"
    ),
    fires("merge-slices", X, f"y = StridedSlice({columns(1, 4)}, [1], [0], [1], end_mask=1)", ops="StridedSlice"),
    fires("merge-slices", X, "y = Slice(Slice(x, [1, 1], [2, 4]), [1, 1], [1, -1])", ops="StridedSlice"),
    stays("merge-slices", X, f"y = StridedSlice({columns(1, 4)}, [0], [2], [1])"),
    stays("merge-slices", X, f"y2 = {columns(1, 5)}; y = {columns(1, 3, of='y2')}"),
)

STEP = "split-instead-of-slicing"
test_splitting = table(
    fires(STEP, X, f"y = Sub({columns(3, 6)}, {columns(0, 3)})", "a, b = Split(1, x, num_split=2); y = Sub(b, a)"),
    fires(STEP, X, f"y = Sub({columns(0, 1)}, {columns(1, 6)})", ops="SplitV Sub"),
    fires(
        STEP,
        "x: f32[n,2]",
        f"y = Sub({columns(0, 1, shrink_axis_mask=2)}, {columns(1, 2, shrink_axis_mask=2)})",
        ops="Sub Unpack",
    ),
    stays(STEP, X, f"y = Sub({columns(0, 4)}, {columns(2, 6)})"),
    stays(STEP, X, f"y = Sub({columns(0, 2)}, {columns(2, 4)})"),
    stays(STEP, X, f"y = {columns(0, 3)}; y2 = {columns(3, 6)}"),
)

HALVES = f"ConcatV2({columns(3, 6, of='q')}, {columns(0, 3, of='q')}, 1)"
test_quantized = table(stays(STEP, "x: i8[n,6]", f"q = Bitcast(x, type=qint8); y = Bitcast({HALVES}, type=i8)"))
