"""`freeze_graph`, `optimize_for_inference` and `summarize_graph`, and the spellings of their flags."""

import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import text_format

from support import oracle
from support.graphs import graph
from support.oracle import tf, v1
from support.rewrites import op_types
from tftrim.core import proto

FEEDS = oracle.sample_feeds("x: f32[n,2]")
SAVED = np.float32([[1, 2], [3, 4]])


def read(path):
    return v1.GraphDef.FromString(path.read_bytes())


@pytest.fixture(scope="module", params=["reference", "resource"])
def trained(request, tmp_path_factory):
    """A folder with one model in every form that can be frozen."""
    folder = tmp_path_factory.mktemp("trained")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [None, 2], "x")
        w, b = (
            v1.Variable(tf.ones(shape), name=name, use_resource=request.param == "resource")
            for name, shape in (("w", [2, 2]), ("b", [2]))
        )
        with tf.device("/cpu:0"):
            y = tf.add(x @ w, b, "y")
        tf.identity(b.assign_add([1, 1]), "count")
        tf.group(w.assign(tf.random.normal([2, 2])), name="shuffle")
        session.run([w.assign(SAVED), b.assign(SAVED[1])])
        saver = v1.train.Saver()
        saver.save(session, str(folder / "model"))
        v1.train.write_graph(session.graph, str(folder), "graph.pbtxt")
        (folder / "saver.pbtxt").write_text(str(saver.as_saver_def()))
        v1.saved_model.simple_save(session, str(folder / "export"), {"x": x}, {"y": y})
    return folder


def freeze(invoke, folder, *more, output="y", status=0):
    flags = [f"--input_graph={folder}/graph.pbtxt", f"--input_checkpoint={folder}/model", *more]
    flags += [f"--output_node_names={output}", f"--output_graph={folder}/ours.pb"]
    return invoke("freeze_graph", *flags, status=status), None if status else read(folder / "ours.pb")


@pytest.mark.parametrize(
    "sources",
    [
        {"input_graph": "graph.pbtxt", "input_checkpoint": "model"},
        {"input_graph": "graph.pbtxt", "input_checkpoint": "model", "input_saver": "saver.pbtxt"},
        {"input_meta_graph": "model.meta", "input_checkpoint": "model"},
        {"input_saved_model_dir": "export"},
    ],
    ids=lambda sources: "+".join(sources),
)
def test_freezing_matches_the_original(invoke, trained, sources):
    from tensorflow.python.tools.freeze_graph import freeze_graph

    flags = {"input_graph": "", "input_saver": "", "input_checkpoint": "", "initializer_nodes": ""}
    flags |= {flag: str(trained / name) for flag, name in sources.items()}
    flags |= {"input_binary": "input_meta_graph" in sources, "clear_devices": True, "output_node_names": "y"}
    flags |= {"restore_op_name": "save/restore_all", "filename_tensor_name": "save/Const:0"}
    # Given a bare GraphDef, the original needs a saver to restore resource variables.
    saver = {"input_saver": str(trained / "saver.pbtxt")} if "input_graph" in sources else {}
    with tf.Graph().as_default():
        theirs = freeze_graph(**flags | saver, output_graph=str(trained / "theirs.pb"))
    out = trained / "export/frozen"
    invoke("freeze_graph", *(f"--{flag}={value}" for flag, value in flags.items()), "--output_graph", out)
    oracle.assert_same_answers(theirs, read(out), ["y"], FEEDS, exact=True)
    assert len(op_types(read(out))) <= len(op_types(theirs))
    assert not any(node.device for node in read(out).node)


@pytest.mark.parametrize(
    "flag", ["--variable_names_whitelist=w", "--variable_names_denylist=b", "--variable_names_blacklist=b"]
)
def test_a_variable_can_be_left_unfrozen(invoke, trained, flag):
    message, frozen = freeze(invoke, trained, flag, "--clear_devices=false")
    assert [node.name for node in frozen.node if node.op in ("VariableV2", "VarHandleOp")] == ["b"]
    assert "before running the graph: b" in message
    assert any(node.device for node in frozen.node)


def test_initializers_run_before_freezing(invoke, trained):
    _, frozen = freeze(invoke, trained, "--initializer_nodes=b/Assign")
    oracle.assert_same(SAVED + 1, oracle.run(frozen, ["y"], {"x": np.eye(2)})[0][0])
    assert "no constant" in freeze(invoke, trained, "--initializer_nodes=shuffle", status=1)[0]


def test_freezing_sees_what_the_init_op_assigns(invoke, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        w, average = v1.Variable(1.0, name="w"), v1.Variable(5.0, name="average")
        x = v1.placeholder("float32", name="x")
        ends = {"x": x}, {"y": tf.multiply(w, x, "y")}
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "in"), *ends, tf.group(w.assign(average * 2)))
    out = tmp_path / "frozen.pb"
    invoke("freeze_graph", f"--input_saved_model_dir={tmp_path}/in", "--output_node_names=y", f"--output_graph={out}")
    assert oracle.run(read(out), ["y"], {"x": np.float32(3)})[0][0] == 30


def test_what_cannot_be_frozen_is_refused(invoke, trained):
    assert "variable b cannot be a constant" in freeze(invoke, trained, output="count", status=1)[0]
    assert "--input_checkpoint" in freeze(invoke, trained, "--input_checkpoint=", status=2)[0]
    flags = [f"--input_saved_model_dir={trained}/export", f"--output_graph={trained}/export/saved_model.pb"]
    assert "is the input" in invoke("freeze_graph", *flags, "--output_node_names=y", status=2)


def test_a_tensorflow_2_model_freezes(invoke, tmp_path):
    model = tf.Module()
    model.w = tf.Variable(SAVED)
    serve = tf.function(lambda x: x @ model.w).get_concrete_function(tf.TensorSpec([None, 2], name="x"))
    tf.saved_model.save(model, str(tmp_path / "model"), serve)
    flags = [f"--input_saved_model_dir={tmp_path}/model", f"--output_graph={tmp_path}/out.pb"]
    invoke("freeze_graph", *flags, "--output_node_names=StatefulPartitionedCall")
    [[answer]] = oracle.run(read(tmp_path / "out.pb"), ["StatefulPartitionedCall"], {"serving_default_x": np.eye(2)})
    oracle.assert_same(SAVED, answer)


NETWORK = graph(
    "raw: f32[1,8,8,3]; keras_learning_phase: bool[]; is_loud: bool[]",
    """
    x = Neg(raw); padded = MirrorPad(Reshape(Identity(x), [1,8,8,3]), [[0,0],[1,1],[1,1],[0,0]], mode='REFLECT')
    conv = Conv2D(padded, w, strides=[1,1,1,1], padding='VALID', data_format='NHWC')
    norm = FusedBatchNormV3(Identity(conv), v, v, v, v, is_training=False, epsilon=0.01, data_format='NHWC')
    y = SelectV2(LogicalOr(keras_learning_phase, LogicalNot(is_loud)), 0.0, Relu(norm)); loss = Sum(y, 0)
    """,
    w=np.random.default_rng(0).normal(size=(3, 3, 3, 4)).astype("f"),
    v=np.float32([1, 2, 3, 4]),
)


@pytest.mark.parametrize("toco_compatible", ["", "True"])
def test_optimize_for_inference_matches_the_original(invoke, saved, tmp_path, toco_compatible):
    from tensorflow.python.tools.optimize_for_inference_lib import optimize_for_inference

    source, out = saved(NETWORK), tmp_path / "out.pb"
    theirs = optimize_for_inference(read(source), ["x"], ["y"], 1, bool(toco_compatible), ["is_loud=True"])
    flags = ["--input", source, "--output", out, "--input_names=x", "--output_names=y", "--placeholder_type_enum=1"]
    flags += ["--placeholder_to_const_names=is_loud=True", f"--toco_compatible={toco_compatible}"]
    summary = invoke("optimize_for_inference", *flags, "--json")
    oracle.assert_same_answers(theirs, read(out), ["y"], oracle.sample_feeds("x: f32[1,8,8,3]"))
    assert summary["after"]["ops"] == len(op_types(read(out))) <= len(op_types(theirs))
    assert ("FusedPadConv2D" in op_types(read(out))) == (not toco_compatible)


def test_optimize_for_inference_bypasses_a_check_that_the_original_cuts_out(invoke, saved, tmp_path):
    before, out = graph("x: f32[n,2]", "y = Neg(CheckNumerics(x, message=''))"), tmp_path / "out"
    flags = [f"--input={saved(before)}", f"--output={out}", "--input_names=x", "--output_names=y"]
    invoke("optimize_for_inference", *flags, "--frozen_graph=False")
    after = text_format.Parse(out.read_text(), v1.GraphDef())
    assert op_types(after) == ["Neg"]
    oracle.assert_same_answers(before, after, ["y"], FEEDS)


@pytest.mark.parametrize(
    ("spelling", "is_text"),
    [
        ([], False),
        (["--output_as_text"], True),
        (["--output_as_text=True"], True),
        (["--output_as_text", "true"], True),
        (["--output_as_text=false"], False),
    ],
)
def test_booleans_in_every_spelling_on_a_file_changed_in_place(invoke, saved, spelling, is_text):
    path = saved(NETWORK)
    invoke("transform_graph", "--in_graph", path, *spelling, f"--out_graph={path}", "--transforms=remove_device")
    written = text_format.Parse(path.read_text(), v1.GraphDef()) if is_text else read(path)
    assert op_types(written) == op_types(NETWORK)


@pytest.mark.parametrize("kind", ["MetaGraph", "SavedModel"])
def test_a_wrapped_graph_gives_the_same_result(invoke, saved, tmp_path, kind):
    meta_graph = proto.MetaGraphDef(graph_def=proto.GraphDef.FromString(NETWORK.SerializeToString()))
    message = meta_graph if kind == "MetaGraph" else proto.SavedModel(meta_graphs=[meta_graph])
    (wrapped := tmp_path / "saved_model.pb").write_bytes(message.SerializeToString())
    out, results = tmp_path / "out.pb", []
    for path in (saved(NETWORK), wrapped):
        invoke(
            "transform_graph",
            f"--in_graph={path}",
            f"--out_graph={out}",
            "--transforms=fold_constants \\\n remove_device",
        )
        results.append((out.read_bytes(), invoke("summarize_graph", f"--in_graph={path}")))
    assert results[0] == results[1]
    flags = f"--in_graph={wrapped}", f"--out_graph={wrapped}", "--transforms=remove_device"
    assert "is the input" in invoke("transform_graph", *flags, status=2)


def test_summarize_graph(invoke, saved):
    text = "v = VariableV2(shape=[50,30], dtype=f32); y = Mul(x, [1.0, 2.0], after=[v], device='/cpu:0')"
    path = saved(graph("x: f32[n,2]", text))
    assert invoke("summarize_graph", f"--in_graph={path}").splitlines() == [
        "Found 1 possible inputs: (name=x, type=float(1), shape=[?,2])",
        "Found 1 variables: (name=v, type=float(1), shape=[50,30])",
        "Found 1 possible outputs: (name=y, op=Mul)",
        "Found 2 (2) const parameters, 1500 (1.50k) variable parameters, and 1 control_edges",
        "1 nodes assigned to device '/cpu:0'",
        "Op types used: 1 Const, 1 Mul, 1 Placeholder, 1 VariableV2",
    ]
    summary = invoke("summarize_graph", "--in_graph", path, "--print_structure", "--json")
    assert summary["inputs"] == [{"name": "x", "dtype": "float32", "shape": [None, 2]}]
    assert summary["structure"][-1] == {"name": "y", "op": "Mul", "inputs": ["x", "Const", "^v"]}


def test_help_lists_the_old_tools_apart_and_imports_nothing_heavy(invoke):
    own, old = invoke("--help").split("old tools")
    assert "freeze_graph" in old and "freeze_graph" not in own
    command = [sys.executable, "-X", "importtime", "-m", "tftrim", "transform_graph", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports and "numpy" not in imports and "protobuf" not in imports
