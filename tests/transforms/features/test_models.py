"""Feature columns and lookup tables, as TensorFlow exports them."""

import converters
import numpy as np
import pytest

import tftrim
from support import tfjs
from support.graphs import graph
from support.oracle import assert_same, run, tf, v1
from support.saved_models import object_loader, ops_in, save_v1, saved_shapes, session_loader, v1_session

RANDOM = np.random.default_rng(0)
columns = v1.feature_column


def check(folder, feeds, loaders=(session_loader,), **options):
    """Gives the ops of the result."""
    tftrim.optimize(folder / "in", output=folder / "out", **options)
    tftrim.optimize(folder / "out", output=folder / "again", **options)
    assert sorted(ops_in(folder / "again")) == sorted(ops_in(folder / "out"))
    for loader in loaders:
        with loader(folder / "in") as before, loader(folder / "out") as after:
            for feed in feeds:
                actual = after("serving_default", feed)
                for key, expected in before("serving_default", feed).items():
                    assert_same(expected, actual[key])
    return ops_in(folder / "out")


def save(session, folder, inputs, outputs):
    save_v1(session, folder / "in", {"serving_default": (inputs, outputs)}, main_op=v1.tables_initializer())


def example(words=(), ids=(), x=0.0):
    weights = [1.5, -1.0, 0.0, 2.0][: len(words)]
    feature = {
        name: {"bytes_list": {"value": [each.encode() for each in words]}} for name in ("a", "b", "listed", "open")
    }
    feature |= {"weight": {"float_list": {"value": weights}}, "id": {"int64_list": {"value": ids}}}
    feature |= {"x": {"float_list": {"value": [x]}}, "pair": {"float_list": {"value": [x, -x]}}}
    return tf.train.Example(features={"feature": feature}).SerializeToString()


FULL, UNKNOWN, EMPTY = example(["p", "q", "p", "?"], [1, -1, 1, 99], 2.0), example(["?", ""], [-1], 0.5), example()
REQUESTS = [[FULL, EMPTY, UNKNOWN, FULL], [FULL, EMPTY], [EMPTY, FULL], [UNKNOWN], [EMPTY]]


def feature_columns():
    a, b = (columns.categorical_column_with_hash_bucket(name, 70) for name in "ab")
    listed = columns.categorical_column_with_vocabulary_list("listed", ["p", "q", "r"])
    opened = columns.categorical_column_with_vocabulary_list("open", ["q", "r"], num_oov_buckets=2)
    ids = columns.categorical_column_with_identity("id", 5, default_value=0)
    x, pair = (columns.bucketized_column(columns.numeric_column(k, n), [0.0, 1.0]) for k, n in (("x", 1), ("pair", 2)))
    weighted, crossed = columns.weighted_categorical_column(listed, "weight"), columns.crossed_column(["a", x], 11)
    wide = [a, listed, opened, ids, x, pair, weighted, crossed]
    deep = [columns.indicator_column(each) for each in (a, listed, x)]
    deep += [columns.embedding_column(each, 2, "sqrtn") for each in wide]
    return wide, deep + columns.shared_embedding_columns([a, b], 3), columns.embedding_column(weighted, 2, "mean")


def test_columns_need_no_filled_rows(tmp_path):
    with v1_session() as session:
        wide, deep, mean = feature_columns()
        records = v1.placeholder(tf.string, [None])
        parsed = tf.io.parse_example(records, columns.make_parse_example_spec(wide + deep))
        joined = columns.input_layer(parsed, deep)
        outputs = {"deep": joined @ RANDOM.normal(size=(joined.shape[1], 128)).astype("f")}
        outputs |= {"mean": columns.input_layer(parsed, [mean])}
        outputs |= {"wide": columns.linear_model(parsed, wide)}
        for variable in v1.global_variables():  # the linear weights start as zeros
            variable._initializer_op = variable.assign(RANDOM.normal(size=variable.shape).astype("f")).op
        save(session, tmp_path, {"examples": records}, outputs)
    ops = check(tmp_path, [{"examples": np.array(request, object)} for request in REQUESTS])
    assert not {"SparseFillEmptyRows", "SparseReshape", "SparseToDense", "Unique", "LookupTableSizeV2"} & set(ops)


def test_unordered_entries_and_a_batch_of_none(tmp_path):
    with v1_session() as session:
        table, words = RANDOM.normal(size=(9, 2)).astype("f"), v1.placeholder(tf.int64, [None, 3])
        given = v1.sparse_placeholder(tf.int64, [None, None])
        places = tf.where(words < 9)
        made = tf.SparseTensor(places, tf.gather_nd(words, places), tf.shape(words, tf.int64))
        inputs = {"words": words, "indices": given.indices, "values": given.values, "shape": given.dense_shape}
        outputs = {
            key: tf.nn.safe_embedding_lookup_sparse(table, each) for key, each in {"a": given, "b": made}.items()
        }
        save(session, tmp_path, inputs, outputs)
    unordered = {"indices": [[2, 0], [0, 1], [2, 1]], "values": [1, 2, 3], "shape": [4, 2]}
    feeds = [unordered | {"words": rows} for rows in ([[1, -1, 1], [9, 9, 9]], np.zeros((0, 3), int))]
    assert check(tmp_path, feeds).count("SparseFillEmptyRows") == 1


def lookups(folder, vocabularies, dtype):
    with v1_session() as session:
        inputs = {f"x{i}": v1.placeholder(dtype, [None]) for i in range(len(vocabularies))}
        found = []
        for default, (x, keys) in enumerate(zip(inputs.values(), vocabularies)):
            contents = tf.lookup.KeyValueTensorInitializer(keys, np.arange(len(keys)) + 20, dtype, tf.int64)
            found.append(tf.lookup.StaticHashTable(contents, default - 1).lookup(x))
        save(session, folder, inputs, {"y": tf.stack(found, 1)})


@pytest.mark.parametrize("size", [3, 900])
@pytest.mark.parametrize("target", [None, "cpu"])
def test_one_table_for_all_words(tmp_path, size, target):
    vocabularies = [[f"{i // 2} {j}" for j in range(i % 2, size)] + ["all"] * (i < 3) for i in range(10)]
    lookups(tmp_path, vocabularies, tf.string)
    words = np.array([b"", b"?", b"all", *(f"{i} {j}".encode() for i in range(5) for j in (0, 1, size - 1))], object)
    feeds = [{f"x{i}": each for i in range(10)} for each in (words, words[:0])]
    ops = check(tmp_path, feeds, (session_loader, object_loader), target=target)
    assert ops.count("HashTableV2") == (1 if target else 10), "LiteRT cannot join strings"


@pytest.mark.parametrize(("step", "tables"), [(2, 0), (2**40, 1)])
def test_integer_lookups(tmp_path, step, tables):
    lookups(tmp_path, [[step * j for j in range(i - 4, 2 * i)] for i in range(8)], tf.int64)
    ids = np.array([-(2**63), 2**63 - 1, -1, *range(-6 * step, 16 * step, step)])
    assert check(tmp_path, [{f"x{i}": ids for i in range(8)}]).count("HashTableV2") == tables


def test_equal_tables_are_one(tmp_path):
    lookups(tmp_path, [["a", "b"]] * 2, tf.string)
    assert check(tmp_path, [{"x0": [b"a", b"c"], "x1": [b"c", b"b"]}]).count("HashTableV2") == 1


@pytest.mark.parametrize("output", ["reshaped", "counted", "plain"])
def test_dense_crosses(tmp_path, output):
    with v1_session() as session:
        a, b = v1.placeholder(tf.string, [None]), v1.placeholder(tf.int64, [None])
        dense = tf.sparse.to_dense(tf.sparse.cross_hashed([tf.stack([a, a + "x"], 1), b[:, None]], 7))
        counted = tf.raw_ops.DenseBincount(input=tf.cast(dense, tf.int32), size=7, weights=tf.zeros([0]))
        outputs = {"reshaped": tf.reshape(dense, [-1, 1]), "counted": counted, "plain": dense}
        save(session, tmp_path, {"a": a, "b": b}, {"y": outputs[output]})
    feeds = [{"a": np.array([b"p", b""], object)[:rows], "b": np.array([1, -1])[:rows]} for rows in (2, 0)]
    assert ("SparseToDense" in check(tmp_path, feeds)) == (output == "plain")


def test_a_small_embedding_stays_a_constant(tmp_path):
    with v1_session() as session:
        ids = v1.placeholder(tf.int32, [None])
        table, layer = (tf.Variable(RANDOM.normal(size=shape).astype("f")) for shape in ((999, 128), (128, 600)))
        save(session, tmp_path, {"ids": ids}, {"y": tf.gather(table, ids) @ layer})
    check(tmp_path, [{"ids": [3, 998]}])
    assert [999, 128] not in saved_shapes(tmp_path / "out")


@pytest.mark.parametrize(
    "call",
    [
        "SparseSegmentSumWithNumSegments(x, ids, rows, Size(x))",
        "SparseSegmentMeanWithNumSegments(x, ids, rows, Size(x))",
        "UnsortedSegmentSum(GatherV2(x, ids, 0), Sub(rows, 1), Size(x))",
    ],
)
def test_segments_in_tensorflow_js(tmp_path, call):
    model, path = graph("x: f32[3,2]; ids: i32[n]; rows: i32[n]", f"y = {call}"), tmp_path / "web/model.json"
    tftrim.optimize(model, outputs="y", output=path)
    for count in (4, 0):
        ids, rows = np.array([[2, 0, 0, 1], [0, 2, 2, 3]], "int32")[:, :count]
        feed = {"x": RANDOM.normal(size=(3, 2)).astype("f"), "ids": ids, "rows": rows}
        tfjs.assert_same_outputs({"y": run(model, ["y"], feed)[0][0]}, tfjs.run(path, **feed))


@pytest.mark.parametrize("converter", [converters.litert, converters.onnx])
def test_merged_features_still_convert(converter, tmp_path):
    def weights(*shape):
        return RANDOM.normal(size=shape).astype("f")

    with v1_session() as session:
        ids = {f"i{k:02}": v1.placeholder(tf.int64, [None], f"i{k:02}") for k in range(14)}
        numbers = {f"x{k}": v1.placeholder(tf.float32, [None, 1], f"x{k}") for k in range(6)}
        parts = [tf.gather(weights(k + 5, 4), tf.where(i < 0, i + k + 5, i)) for k, i in enumerate(ids.values())]
        parts += [tf.nn.relu(tf.nn.bias_add(x @ weights(1, 4), weights(4))) for x in numbers.values()]
        parts += [tf.one_hot(i, 50 + k) for k, i in enumerate(list(ids.values())[:4])]
        joined = tf.concat(parts, 1)
        y, inputs = joined @ weights(joined.shape[1], 128), ids | numbers
        feed = [*RANDOM.integers(-2, 5, (len(ids), 3)), *weights(len(numbers), 3, 1)]
        expected = session.run(y, dict(zip(inputs.values(), feed)))
        save(session, tmp_path, inputs, {"y": y})
    case = converters.Case(tmp_path / "in", list(inputs), ["y"], [feed], "serving_default")
    (tmp_path / "out").mkdir()
    result = converters.optimized(case, tmp_path / "out")
    assert ops_in(result.model).count("GatherV2") == 2
    assert_same(expected, converter(result)[0][0])
