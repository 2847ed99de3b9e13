"""What a written SavedModel keeps, as seen through TensorFlow's three loaders."""

import shutil
from collections import Counter

import numpy as np
import pytest

import tftrim
from support.graphs import graph
from support.oracle import assert_same, run, tf, v1
from support.saved_models import (
    assert_answers,
    assert_serves_alike,
    meta_graph,
    meta_graphs,
    ops_in,
    save_v1,
    saved_shapes,
    session_loader,
    v1_session,
)
from tftrim.report.summary import FREE_OPS
from tftrim.transforms.lower import constant_weights, variables

X = np.float32([1, 2, 3])
SPEC = tf.TensorSpec([None], name="x")
IDS = tf.TensorSpec([None], tf.int64, name="ids")


def export(folder, signatures, spec=SPEC, **attributes):
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    functions = {key: tf.function(f, input_signature=[spec], autograph=False) for key, f in signatures.items()}
    tf.saved_model.save(module, str(folder), functions)
    return folder


def optimized(original, **options):
    """Also checks that a second run finds nothing more."""
    output, again = original.with_name("out"), original.with_name("again")
    tftrim.optimize(original, **options).save(output)
    tftrim.optimize(output).save(again)
    counts = [
        [Counter(node.op for node in each.graph_def.node if node.op not in FREE_OPS) for each in meta_graphs(folder)]
        for folder in (output, again)
    ]
    assert counts[0] == counts[1]
    return output


@pytest.fixture
def counter(tmp_path):
    total, scale, slot = tf.Variable(5.0), tf.Variable([2.0]), tf.Variable(tf.zeros([7]))
    signatures = {
        "add": lambda x: {"total": total.assign_add(tf.reduce_sum(x)) + 0.5},
        "apply": lambda x: {"y": x * scale + total, "same": x},
    }
    return export(tmp_path / "in", signatures, total=total, scale=scale, slot=slot)


def test_a_variable_that_one_signature_writes_is_seen_by_the_others(counter):
    output = optimized(counter)
    assert_serves_alike(counter, output, [(key, {"x": X}) for key in ("apply", "add", "add", "apply", "add")])
    assert saved_shapes(output) == [[]]
    assert [variable.numpy() for variable in tf.saved_model.load(str(output)).variables] == [5]
    assert not meta_graph(output).graph_def.library.function


def test_leaving_out_the_writer_freezes_the_variable(counter, tmp_path):
    model = tftrim.optimize(tftrim.load(counter, signatures="apply"))
    model.save(tmp_path / "out")
    assert saved_shapes(tmp_path / "out") == []
    assert list(meta_graph(tmp_path / "out").signature_def) == ["apply"]
    assert_answers(tmp_path / "out", [("apply", {"x": X})], [{"y": X * 2 + 5, "same": X}])
    assert sum("--keep-objects" in note for note in model.notes) == 1


def test_a_model_that_was_only_loaded_can_be_saved(counter, tmp_path):
    tftrim.load(counter).save(tmp_path / "out")
    assert_serves_alike(counter, tmp_path / "out", [(key, {"x": X}) for key in ("add", "apply")])


def test_a_fixed_shape_shows_in_the_signature(counter):
    signature = meta_graph(optimized(counter, shapes={"x": [3]})).signature_def["apply"]
    assert tf.TensorShape(signature.inputs["x"].tensor_shape) == [3]


def file_table(path):
    path.write_text("7\n3\n9\n")
    columns = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(str(path), tf.int64, 0, tf.int64, columns.LINE_NUMBER)
    return tf.lookup.StaticHashTable(initializer, -1)


def filled(table):
    table.insert(np.int64([3, 9]), np.int64([30, 90]))
    return table


TABLES = {
    "constants": lambda _: tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(np.int64([3, 9]), np.int64([1, 2])), -1
    ),
    "asset": file_table,
    "mutable": lambda _: filled(tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)),
    "dense": lambda _: filled(tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, -2, -3)),
}
LOOKUPS = [("serving_default", {"ids": np.int64([9, 4, 3])})]


@pytest.mark.parametrize("kind", TABLES)
def test_tables_are_filled(kind, tmp_path):
    table = TABLES[kind](tmp_path / "vocabulary.txt")
    original = export(tmp_path / "in", {"serving_default": lambda ids: {"y": table.lookup(ids)}}, IDS, table=table)
    (tmp_path / "vocabulary.txt").unlink(missing_ok=True)
    (original / "assets.extra").mkdir()
    (original / "assets.extra/tf_serving_warmup_requests").write_bytes(b"warm")
    output = optimized(original)
    assert_serves_alike(original, output, LOOKUPS)
    assert (output / "assets.extra/tf_serving_warmup_requests").read_bytes() == b"warm"
    with pytest.raises(tftrim.InputError, match=r"lookup table \S+ is filled"):
        tftrim.optimize(original).save(tmp_path / "frozen.pb")


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_anonymous_tables_keep_their_contents(is_saved_again, tmp_path):
    mutable = filled(tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1, experimental_is_anonymous=True))
    initializer = tf.lookup.KeyValueTensorInitializer(np.int64([3, 9]), np.int64([1, 2]))
    static = tf.lookup.StaticHashTable(initializer, -1, experimental_is_anonymous=True)
    signatures = {"serving_default": lambda ids: {"y": mutable.lookup(ids) + static.lookup(ids)}}
    original = export(tmp_path / "in", signatures, IDS, mutable=mutable, static=static)
    if is_saved_again:
        loaded, original = tf.saved_model.load(str(original)), tmp_path / "second"
        tf.saved_model.save(loaded, str(original), loaded.signatures)
    assert_answers(optimized(original), LOOKUPS, [{"y": np.int64([92, -2, 31])}])


def test_an_asset_of_tensorflow_1_is_found_after_a_move(tmp_path):
    with v1_session() as session:
        ids = v1.placeholder(tf.int64, [None])
        ends = {"ids": ids}, {"y": file_table(tmp_path / "vocabulary.txt").lookup(ids)}
        original = save_v1(session, tmp_path / "in", {"serving_default": ends}, main_op=v1.tables_initializer())
    (tmp_path / "vocabulary.txt").unlink()
    moved = optimized(original).rename(tmp_path / "moved")
    shutil.rmtree(original)
    assert_answers(moved, LOOKUPS, [{"y": np.int64([2, -1, 1])}])


def test_sparse_and_ragged_outputs(tmp_path):
    scale = tf.Variable(2.0)

    def serve(x):
        return {
            "sparse": tf.sparse.from_dense(x * scale),
            "ragged": tf.RaggedTensor.from_row_lengths(x * scale, [1, 2]),
        }

    original = export(tmp_path / "in", {"serving_default": serve}, scale=scale)
    output = optimized(original)
    assert meta_graph(output).signature_def["serving_default"] == meta_graph(original).signature_def["serving_default"]
    results = tf.saved_model.load(str(output)).signatures["serving_default"](x=tf.constant(X))
    assert results["ragged"].to_list() == [[2], [4, 6]]
    assert_same(X * 2, tf.sparse.to_dense(results["sparse"]).numpy())


def test_every_meta_graph_is_kept_and_tags_choose_one(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path / "in"))
    for tags in (["serve"], ["train", "gpu"]):
        with v1_session() as session:
            x, v = v1.placeholder(tf.float32, [3]), v1.Variable(X, name="v")
            y = x * (v1.assign_add(v, x) if "train" in tags else v)
            signatures = {"run": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
            session.run(v.initializer)
            if "serve" in tags:
                builder.add_meta_graph_and_variables(session, tags, signatures)
            else:
                builder.add_meta_graph(tags, signatures)
    builder.save()
    output = optimized(tmp_path / "in")
    for tags in (["serve"], ["gpu", "train"]):
        assert_serves_alike(tmp_path / "in", output, [("run", {"x": X})] * 2, tags=tags)
    tftrim.optimize(tftrim.load(tmp_path / "in", tags="gpu,train")).save(tmp_path / "one")
    assert len(meta_graphs(tmp_path / "one")) == 1
    with pytest.raises(tftrim.InputError, match="'serve' or 'train,gpu' with --tags"):
        tftrim.optimize(tmp_path / "in").save(tmp_path / "frozen.pb")


@pytest.mark.parametrize("is_written", [False, True])
def test_partitioned_variable(is_written, tmp_path):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [3])
        initializer = v1.random_normal_initializer()
        v = v1.get_variable("v", [4, 3], initializer=initializer, partitioner=v1.fixed_size_partitioner(2))
        first, second = v
        y = tf.concat([first, v1.assign_add(second, second) if is_written else second], 0) * x
        original = save_v1(session, tmp_path / "in", {"run": ({"x": x}, {"y": y})})
    output = optimized(original)
    assert_serves_alike(original, output, [("run", {"x": X})] * 2)
    assert saved_shapes(output) == [[2, 3]] * is_written


ROWS = constant_weights.MAX_EMBEDDING_BYTES // 4 // 2 + 1
LARGE = np.random.default_rng(0).random((ROWS, 2), "float32")


def in_loop(gather, ids):
    step = lambda i, y: (i + 1, y + gather(ids + tf.cast(i, tf.int64)))  # noqa: E731
    return tf.while_loop(lambda i, _: i < tf.size(ids), step, (0, gather(ids)))[1]


def in_branch_of_loop(gather, ids):
    return in_loop(lambda at: tf.cond(at[0] > 9, lambda: gather(at), lambda: tf.zeros([tf.size(at), 2])), ids)


def compiled(gather, ids):
    return tf.function(gather, jit_compile=True, autograph=False)(ids)


PLACES = {"top": lambda gather, ids: gather(ids), "loop": in_loop, "branch": in_branch_of_loop, "compiled": compiled}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("source", ["variable", "constant", "frames"])
def test_large_weights_lie_in_the_checkpoint(source, place, tmp_path):
    def serve(ids):
        return {"y": place(lambda at: tf.gather(tf.constant(LARGE) if table is None else table, at), ids)}

    table = tf.Variable(LARGE) if source == "variable" else None
    if source == "frames":
        with v1_session() as session:
            ids = v1.placeholder(tf.int64, [None])
            original = save_v1(session, tmp_path / "in", {"serving_default": ({"ids": ids}, serve(ids))})
    else:
        original = export(tmp_path / "in", {"serving_default": serve}, IDS, table=table)
    output = optimized(original)
    assert_serves_alike(original, output, LOOKUPS)
    assert saved_shapes(output) == [[ROWS, 2]]
    assert (output / "saved_model.pb").stat().st_size < 50_000
    if source != "frames":  # those need a graph of TensorFlow 1
        loaded = tf.saved_model.load(str(output))
        tf.saved_model.save(loaded, str(tmp_path / "saved again"), loaded.signatures["serving_default"])
        with session_loader(original) as call:
            assert_answers(tmp_path / "saved again", LOOKUPS, [call(*LOOKUPS[0])], loaders=[session_loader])


def test_a_small_embedding_stays_a_constant(tmp_path):
    table = tf.Variable(LARGE[:-1])
    original = export(tmp_path / "in", {"serving_default": lambda ids: {"y": tf.gather(table, ids)}}, IDS, table=table)
    output = optimized(original)
    assert_serves_alike(original, output, LOOKUPS)
    assert saved_shapes(output) == []


@pytest.mark.parametrize(("dtype", "shapes"), [("int32", []), ("int64", [[ROWS, 2]])])
def test_a_constant_stays_one_where_its_device_has_no_such_variable(dtype, shapes, tmp_path):
    with v1_session() as session, tf.device("/GPU:0"):
        y = tf.gather((LARGE * 99).astype(dtype), v1.placeholder(tf.int64, [None]), name="y")
    tftrim.optimize(session.graph.as_graph_def(), outputs=y.name).save(f"{tmp_path}/out/")
    assert saved_shapes(tmp_path / "out") == shapes


def test_small_weights_leave_the_graph_when_there_are_too_many(tmp_path, monkeypatch):
    monkeypatch.setattr(variables, "MAX_CONST_BYTES", 100)
    graph_def = graph("x: f32[n,4]", "y = MatMul(Relu(MatMul(x, a)), b)", a=LARGE[:20].reshape(4, 10), b=LARGE[:10])
    tftrim.optimize(graph_def).save(f"{tmp_path}/out/")
    assert saved_shapes(tmp_path / "out") == [[4, 10]]
    feed = {"x": LARGE[:4].reshape(2, 4)}
    assert_answers(tmp_path / "out", [("serving_default", feed)], [{"y": run(graph_def, ["y"], feed)[0][0]}])


def test_a_graph_def_becomes_a_saved_model(tmp_path):
    tftrim.optimize(graph("x: f32[n]", "y = Mul(Identity(x), 2.0)"), outputs="y,x").save(f"{tmp_path}/out/")
    assert_answers(tmp_path / "out", [("serving_default", {"x": X})], [{"y": X * 2, "x": X}])
    signature = meta_graph(tmp_path / "out").signature_def["serving_default"]
    assert tf.TensorShape(signature.outputs["y"].tensor_shape).as_list() == [None]


def test_a_saved_model_becomes_a_graph_def_unless_it_has_state(counter, tmp_path):
    with pytest.raises(tftrim.InputError, match=r"variable \S+ may be written by AssignAddVariableOp.*--signature"):
        tftrim.optimize(counter).save(tmp_path / "frozen.pb")
    assert not (tmp_path / "frozen.pb").exists()
    model = tftrim.optimize(tftrim.load(counter, signatures="apply"))
    model.save(tmp_path / "frozen.pb")
    x, y = model.signatures["apply"]["inputs"]["x"], model.signatures["apply"]["outputs"]["y"]
    assert x in model.notes[-1]
    assert y in model.notes[-1]
    assert_same(X * 2 + 5, run((tmp_path / "frozen.pb").read_bytes(), [y], {x: X})[0][0])


def test_a_custom_op_passes_through_with_its_definition(tmp_path):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [3])
        original = save_v1(session, tmp_path / "in", {"run": ({"x": x}, {"y": tf.tanh(x * v1.Variable(X))})})
    file = original / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"Tanh", b"Mine"))
    output = optimized(original)
    assert sorted(ops_in(output)) == ["Const", "Mine", "Mul", "Placeholder"]
    assert "Mine" in [op.name for op in meta_graph(output).meta_info_def.stripped_op_list.op]
