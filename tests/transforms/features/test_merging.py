"""Like features take one path, with the same answers and the same failures."""

import numpy as np
import pytest

from support import oracle
from support.graphs import graph
from support.rewrites import check_rewrite, op_types, optimized
from support.tables import fires, stays, table

MERGE, ADD = "merge-like-features", "merge-added-embeddings"
RANDOM = np.random.default_rng(0)
SIZES = (3, 4, 6, 5, 3, 8, 2, 7, 4, 5, 6, 3, 9, 4)


def weights(*shape):
    return RANDOM.normal(size=shape).astype("f")


TABLES = {f"t{i}": weights(size, 4) for i, size in enumerate(SIZES)}


def each(template, count=6, separator=", ", start=0):
    return separator.join(template.format(i=i, size=SIZES[i]) for i in range(start, count))


def inputs(spec, count=6):
    return each(f"x{{i}}: {spec}", count, "; ")


HASHED = "GatherV2(t{i}, StringToHashBucketFast(x{i}, num_buckets={size}), 0)"
ONE_PATH = "StringToHashBucketFast FloorMod AddV2 GatherV2"
NORMALIZED = "RealDiv(Sub(x{i}, {size}.0), {i}.5)"
DENSE = "Relu(BiasAdd(MatMul(x{i}, [[{i}.5, -{size}.0]]), [1.0, {i}.0]))"
IS_MASKED = "Equal(x{i}, '')"
WRAPPED = "SelectV2(Less(x{i}, 0), AddV2(x{i}, {size}), x{i})"
PAIRS = np.arange(0, 300, 2)
ODD = [{f"x{i}": np.roll([[np.nan], [np.inf], [0], [1.5], [-2], [-np.inf], [3]], i) for i in range(6)}]


def test_a_merged_step_still_sees_the_ties_before_it():
    text = f"y = ConcatV2({each('Floor(Exp(x{i}))')}, 1)"
    ops = op_types(check_rewrite(MERGE, inputs("f32[n,1]"), text))
    assert (ops.count("Floor"), ops.count("Exp")) == (1, 6)


test_runs = table(
    fires(MERGE, inputs("string[n]"), f"y = Pack({each(HASHED)}, axis=1)", ops=f"Pack {ONE_PATH}", also=None, **TABLES),
    fires(
        MERGE,
        inputs("string[n,2]"),
        f"y = ConcatV2({each(HASHED)}, 1)",
        ops=f"ConcatV2 {ONE_PATH}",
        also=None,
        math="exact",
        **TABLES,
    ),
    fires(MERGE, inputs("f32[n,1]"), f"y = ConcatV2({each(NORMALIZED)}, -1)", ops="ConcatV2 Sub RealDiv"),
    fires(MERGE, inputs("f32[n,1]"), f"y = ConcatV2({each(DENSE)}, 1)", feeds=ODD),
    fires(MERGE, inputs("i32[n]"), f"y = ConcatV2({each('OneHot(x{i}, 3, 1.0, 0.0)')}, 1)", ops="Pack OneHot Reshape"),
    fires(MERGE, inputs("i32[n]"), f"y = Pack({each(WRAPPED)}, axis=1)"),
    stays(MERGE, inputs("f32[n,1]"), f"y = ConcatV2({each(NORMALIZED)}, 0)"),
    stays(MERGE, inputs("f32[n,m]"), f"y = ConcatV2({each(NORMALIZED)}, 1)"),
    stays(MERGE, inputs("f32[1,2]"), f"y = ConcatV2({each('ReluGrad(x{i}, [[{i}.5, -1.0]])')}, 1)"),
    stays(MERGE, inputs("f32[n,300]"), f"y = ConcatV2({each(NORMALIZED)}, 1)"),
    stays(MERGE, inputs("f32[n,2]"), f"y = ConcatV2({each('Relu(MatMul(x{i}, [[1.0], [{i}.0]]))')}, 1)"),
    stays(MERGE, inputs("string[n]"), f"y = Pack({each(IS_MASKED)}, axis=1)"),
    stays(MERGE, inputs("i32[n]", 14), f"y = ConcatV2({each('GatherV2(t{i}, x{i}, 0)', 14)}, 1)", **TABLES),
)

MIXED = each(f"{HASHED}, Tanh(z)", 10)
MIXED_INPUTS = f"{inputs('string[n]', 10)}; z: f32[n,3]"
CODES = each("StringToHashBucketFast(x{i}, num_buckets={size}), k")

test_features_apart = table(
    fires(MERGE, MIXED_INPUTS, f"y = MatMul(ConcatV2({MIXED}, 1), w)", w=weights(70, 2), **TABLES),
    fires(MERGE, f"{inputs('string[n]')}; k: i64[n]", f"y = Pack({CODES}, axis=1)", math="exact"),
    fires(
        MERGE,
        MIXED_INPUTS,
        f"y = ConcatV2({each(HASHED, 5)}, z, {each(HASHED, 10, start=5)}, 1)",
        math="exact",
        **TABLES,
    ),
)

COLUMN = "Reshape(GatherV2(t{i}, FloorMod(x{i}, {size}), 0), [-1, 4])"

test_sums = table(
    fires(ADD, inputs("i64[n,1]", 8), f"y = AddN({each(COLUMN, 8)})", **TABLES),
    fires(
        ADD,
        f"{inputs('i64[2,1]', 8)}; z: f32[2,4]",
        f"y = {'AddV2(' * 8}z, {each(COLUMN + ')', 8)}",
        **TABLES,
    ),
    stays(ADD, inputs("i64[n,1]", 8), f"y = {'AddV2(' * 8}1.0, {each(COLUMN + ')', 8)}", **TABLES),
    stays(ADD, inputs("i64[n,1]", 8), f"y = AddN({each(COLUMN, 8)})", math="exact", **TABLES),
)


@pytest.mark.parametrize("bad", [-1 - SIZES[3], SIZES[3], 2**31 - 1, -(2**31)])
def test_an_id_beyond_its_table_fails_and_reads_no_neighbour(bad):
    count = len(SIZES)
    good = {f"x{i}": np.array([-size, size - 1], "int32") for i, size in enumerate(SIZES)}
    text = f"y = Pack({each(f'GatherV2(t{{i}}, {WRAPPED}, 0)', count)}, axis=1)"
    result = check_rewrite(MERGE, inputs("i32[n]", count), text, feeds=[good], math="exact", **TABLES)
    with pytest.raises(oracle.tf.errors.InvalidArgumentError, match="is not in"):
        oracle.run(result, ["y"], good | {"x3": [0, bad]})


def test_a_user_and_its_candidates_stay_apart():
    user, items = each(HASHED), each(HASHED, 12, start=6)
    text = f"y = Mul(ConcatV2({user}, 1), ConcatV2({items}, 1))"
    feeds = [{f"x{i}": [b"a", b"b", b"c"][: 1 if i < 6 else rows] for i in range(12)} for rows in (3, 1)]
    result = check_rewrite(MERGE, inputs("string[n]", 12), text, feeds=feeds, **TABLES)
    assert op_types(result).count("StringToHashBucketFast") == 2


def test_a_table_that_is_read_elsewhere_is_not_stored_twice():
    text = (
        f"shared = Const(t0); y = Pack({each(HASHED, 8).replace('t0', 'shared')}, axis=1); y2 = GatherV2(shared, k, 0)"
    )
    original = graph(f"{inputs('string[n]', 8)}; k: i32[m]", text, **TABLES)
    result, counts = optimized(original, [*(f"x{i}" for i in range(8)), "k"], ["y", "y2"])
    shapes = [
        [dim.size for dim in node.attr["value"].tensor.tensor_shape.dim] for node in result.node if node.op == "Const"
    ]
    assert counts[MERGE] and sum(shape[0] for shape in shapes if shape[1:] == [4]) == sum(SIZES[:8])


COLUMNS = "gather-columns-as-rows"

test_columns = table(
    fires(COLUMNS, "x: f32[n,300]", "y = GatherV2(x, k, 1)", ops="Transpose GatherV2 Transpose", also=None, k=PAIRS),
    stays(COLUMNS, "x: f32[1,300]", "y = GatherV2(x, k, 1)", k=PAIRS),
    stays(COLUMNS, "x: f32[n,3000]", "y = GatherV2(x, k, 1)", k=PAIRS),
)
