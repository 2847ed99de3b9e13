import numpy as np

from support.tables import fires, stays, table

X, SAME = "x: f32[n,3]", "y = Identity(x)"
XZ = "x: f32[2,3]; z: f32[2,3]"
LOOKUP = "x: f32[4,2]; i: i32[3]"
IDS = [{"x": np.arange(8).reshape(4, 2), "i": [3, 1, 3]}]

test_constant_indices = table(
    fires("drop-whole-gathers", X, "y = GatherV2(x, [0, 1, 2], -1)", SAME),
    fires("drop-whole-gathers", "x: f32[n]", "y = Gather(x, Range(0, Size(x), 1))", SAME),
    stays("drop-whole-gathers", X, "y = GatherV2(x, [0, 2, 1], 1)"),
    stays("drop-whole-gathers", X, "y = GatherV2(x, [0, 1], 0)"),
    fires("slice-instead-of-gathering", X, "y = GatherV2(x, [1, 2], 1)", "y = Slice(x, [0, 1], [-1, 2])"),
    stays("slice-instead-of-gathering", X, "y = GatherV2(x, [0, 2], 1)"),
    stays("slice-instead-of-gathering", "x: f32[n,m]", "y = GatherV2(x, [1, 2], 1)"),
    stays("slice-instead-of-gathering", "x: f32[2,3]", "y = GatherV2(x, [0, 1], 1, batch_dims=1)"),
    stays("slice-instead-of-gathering", "x: f32[1,1,1,1,1,1,1,2,3]", "y = GatherV2(x, [1, 2], 8)"),
    fires("drop-whole-scatters", XZ, "y = TensorScatterUpdate(z, [[0], [1]], x)", SAME),
    fires("drop-whole-scatters", XZ, "y = ScatterNd([[0], [1]], x, Shape(x))", SAME),
    stays("drop-whole-scatters", XZ, "y = TensorScatterUpdate(z, [[1], [0]], x)"),
    stays("drop-whole-scatters", "x: f32[2,2]", "y = ScatterNd([[0], [1]], x, [3, 2])"),
)

test_lookups = table(
    stays("drop-index-casts", LOOKUP, "y = GatherV2(x, Cast(AddV2(i, 65536), DstT=i16), 0)", feeds=IDS),
    fires("drop-index-casts", LOOKUP, "y = GatherV2(x, Cast(i, DstT=i64), 0)", "y = GatherV2(x, i, 0)", feeds=IDS),
    fires(
        "drop-index-casts",
        LOOKUP,
        "y = SparseSegmentSum(x, Cast(i, DstT=i64), [0, 0, 1])",
        ops="SparseSegmentSum",
        feeds=IDS,
    ),
    stays("drop-index-casts", "x: f32[4,2]; i: i64[3]", "y = GatherV2(x, Cast(i, DstT=i32), 0)", feeds=IDS),
    fires(
        "look-up-without-unique",
        LOOKUP,
        "u, k = Unique(i); y = SparseSegmentMean(GatherV2(x, u, 0), k, [0, 0, 1])",
        "y = SparseSegmentMean(x, i, [0, 0, 1])",
        feeds=IDS,
    ),
    fires(
        "look-up-without-unique", LOOKUP, "u, k = Unique(i); y = Gather(Gather(x, u), k)", "y = Gather(x, i)", feeds=IDS
    ),
    stays("look-up-without-unique", LOOKUP, "u, k = Unique(i); y = GatherV2(Gather(x, u), k, 1)", feeds=IDS),
)
