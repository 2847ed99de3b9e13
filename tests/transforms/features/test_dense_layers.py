"""One-hots and tiled parts ahead of a dense layer."""

import numpy as np
import pytest

from support import oracle
from support.rewrites import check_rewrite, op_types
from support.tables import fires, stays, table

GATHER, TILE = "gather-instead-of-multiplying", "multiply-before-tiling"
RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.normal(size=shape).astype("f")


def count(ids, depth=200, binary=True):
    return f"DenseBincount({ids}, {depth}, f32([]), binary_output={binary})"


IDS = "a: i64[n,1]; b: i32[n]; c: i32[n,2]; x: f32[n,3]"
EDGES = [
    {"a": np.abs(ids)[:, None], "b": ids, "c": np.stack([ids, np.sort(ids)], 1), "x": weights(len(ids), 3)}
    for ids in (np.array([0, 199, 200, 5, 5, 10**9]), np.array([-1, -7, 3]), np.zeros(0, int))
]
HOT = "OneHot(b, 200, 1.0, 0.0)"
W = {f"w{rows}": weights(rows, 128) for rows in (200, 400, 403)}
HOLED = np.where(np.arange(200)[:, None] == 9, np.inf, W["w200"]).astype("f")

test_one_hots = table(
    fires(
        GATHER,
        IDS,
        f"y = MatMul({HOT}, w200)",
        feeds=EDGES,
        ops="Maximum Minimum AddV2 GatherV2 ExpandDims Squeeze",
        **W,
    ),
    fires(
        GATHER,
        IDS,
        f"y = BiasAdd(MatMul(ConcatV2({count('a')}, x, {HOT}, 1), w403), v)",
        feeds=EDGES,
        v=weights(128),
        **W,
    ),
    fires(GATHER, IDS, "y = MatMul(Reshape(OneHot(c, 200, 1.0, 0.0), [-1, 400]), w400)", feeds=EDGES, **W),
    fires(GATHER, IDS, "y = MatMul(Sum(OneHot(c, 200, 1.0, 0.0), 1), w200)", feeds=EDGES, **W),
    fires(GATHER, IDS, "y = MatMul(Cast(OneHot(b, 200, 1, 0), DstT=f32), w200)", feeds=EDGES, **W),
    fires(GATHER, IDS, f"y = MatMul({count('c', binary=False)}, w200)", feeds=EDGES, **W),
    stays(GATHER, IDS, f"y = MatMul({count('c')}, w200)", feeds=EDGES, **W),
    stays(GATHER, IDS, "y = MatMul(Max(OneHot(c, 200, 1.0, 0.0), 1), w200)", feeds=EDGES, **W),
    stays(GATHER, IDS, "y = MatMul(OneHot(b, 200, 0.9, 0.1), w200)", feeds=EDGES, **W),
    stays(GATHER, IDS, f"y = MatMul({HOT}, w)", feeds=EDGES, w=HOLED),
    stays(GATHER, IDS, "y = MatMul(OneHot(b, 2, 1.0, 0.0), w)", w=weights(2, 4)),
)


def test_a_negative_id_still_fails_to_be_counted():
    result = check_rewrite(GATHER, IDS, f"y = MatMul({count('a')}, w200)", feeds=EDGES, **W)
    with pytest.raises(oracle.tf.errors.InvalidArgumentError):
        oracle.run(result, ["y"], {"a": [[-1]]})


test_encodings = table(
    fires("use-one-hot", "a: i64[n,1]", f"y = {count('FloorMod(a, 9)', 5)}", ops="FloorMod Squeeze OneHot"),
    stays("use-one-hot", "a: i64[n,1]", f"y = {count('a', 5)}"),
    stays("use-one-hot", "a: i64[n,2]", f"y = {count('FloorMod(a, 9)', 5)}"),
    fires("merge-casts", "a: i64[n]", "y = Cast(Cast(FloorMod(a, 9), DstT=f32), DstT=i32)", ops="FloorMod Cast"),
    stays("merge-casts", "a: i64[n]", "y = Cast(Cast(FloorMod(a, 9000), DstT=f16), DstT=i32)"),
)

PAIR = "u: f32[m,32]; x: f32[n,8]"
PROFILE = "y = BiasAdd(MatMul(ConcatV2(x, Tile(u, Pack(GatherV2(Shape(x), 0, 0), 1)), 1), w), v)"
PAIRS = [{"u": weights(users, 32), "x": weights(rows, 8)} for users, rows in ((1, 3), (1, 1), (1, 0), (0, 0), (2, 0))]
ATTENTION = """q = Tile(ExpandDims({}, 1), [1, 5, 1]); k = Tile({}, Pack(Size(a), 1, 1))
    y = BatchMatMulV2(ConcatV2(q, k, Sub(q, k), Mul(q, k), -1), w)"""
HISTORIES = [{"a": np.arange(rows), "h": [[1, 2, 3, 0, 0]]} for rows in (3, 1, 0)]


def test_a_tiled_part_is_multiplied_once_and_must_still_fit():
    result = check_rewrite(TILE, PAIR, PROFILE, feeds=PAIRS, w=weights(40, 64), v=weights(64))
    assert op_types(result).count("MatMul") == 2 and "ConcatV2" not in op_types(result)
    for rows in (1, 2):
        with pytest.raises(oracle.tf.errors.InvalidArgumentError):
            oracle.run(result, ["y"], {"u": weights(2, 32), "x": weights(rows, 8)})


@pytest.mark.parametrize(("query", "is_finite"), [("GatherV2(t, a, 0)", True), ("Exp(GatherV2(t, a, 0))", False)])
def test_the_difference_of_finite_parts_goes_to_their_weights(query, is_finite):
    text = ATTENTION.format(query, "GatherV2(t, h, 0)")
    options = {"feeds": HISTORIES, "t": weights(4, 32), "w": weights(128, 40), "also": None}
    assert ("Sub" not in op_types(check_rewrite(TILE, "a: i32[n]; h: i32[m,5]", text, **options))) == is_finite


test_tiles = table(
    fires(TILE, "u: f32[1,32]; x: f32[n,32]", "y = MatMul(BroadcastTo(u, Shape(x)), w)", w=weights(32, 64)),
    stays(
        TILE,
        "u: f32[1,32]; x: f32[3,1]",
        "y = MatMul(ConcatV2(x, x, Tile(u, [3, 1]), 1), w)",
        feeds=[{"u": weights(1, 32), "x": [[np.inf], [1], [2]]}],
        w=weights(34, 64),
    ),
    stays(TILE, "u: f32[n,16]", "y = MatMul(Tile(u, [1, 2]), w)", w=weights(32, 64)),
    stays(TILE, "u: f32[1,4]", "y = MatMul(Tile(u, [3, 1]), w)", w=weights(4, 64)),
)
