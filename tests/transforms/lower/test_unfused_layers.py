"""Which dense layers TensorFlow fuses with their bias in a written SavedModel."""

import numpy as np
import pytest

import tftrim
from support import oracle
from support.graphs import function, graph
from support.oracle import tf, v1
from support.saved_models import assert_answers, meta_graph, ops_in, session_loader

RANDOM = np.random.default_rng(0)
SHAPES = {"w": (256, 256), "v": (256, 256), "narrow": (256, 255), "b": 256, "k": 256, "short": 255}
ARRAYS = {name: RANDOM.normal(size=shape, scale=0.1).astype("float32") for name, shape in SHAPES.items()}
INPUTS, FEED = "x: f32[2,3,256]", {"x": RANDOM.normal(size=(2, 3, 256)).astype("float32")}
ROWS = "Reshape(x, [6, 256])"


def on_sequences(weights="w", x="x", size=256, flag=False):
    return f"Reshape(MatMul(Reshape({x}, [6, 256]), {weights}, transpose_b={flag}), [2, 3, {size}])"


def saved(text, folder, functions=(), **options):
    """The model, after a check of its answers and that a second run leaves its ops alone."""
    original = graph(INPUTS, text, functions=functions, **ARRAYS)
    model = tftrim.optimize(original, outputs="y", output=f"{folder}/out/", **options)
    reference = model.to_bytes() if "weights" in options else original
    assert_answers(folder / "out", [("serving_default", FEED)], [{"y": oracle.run(reference, ["y"], FEED)[0][0]}])
    again = tftrim.optimize(folder / "out", **options)
    again.save(f"{folder}/again/")
    assert sorted(ops_in(folder / "again")) == sorted(ops_in(folder / "out"))


def fused_layers(folder):
    """How many MatMuls TensorFlow fuses, with its default settings."""
    signature, trace = meta_graph(folder).signature_def["serving_default"], v1.RunMetadata()
    with v1.Session(graph=tf.Graph()) as session:
        v1.saved_model.load(session, ["serve"], str(folder))
        feed = {signature.inputs["x"].name: FEED["x"]}
        session.run(signature.outputs["y"].name, feed, v1.RunOptions(output_partition_graphs=True), trace)
    return sum("FusedMatMul" in node.op for part in trace.partition_graphs for node in part.node)


@pytest.mark.parametrize(
    "layer",
    [
        pytest.param(f"BiasAdd({on_sequences()}, b)", id="a Reshape between"),
        pytest.param(on_sequences("v", f"Relu(AddV2({on_sequences()}, b))"), id="an addition between layers"),
        pytest.param(f"Mul(BiasAdd({on_sequences()}, b), k)", id="scaled weights"),
        pytest.param(f"Relu(AddV2(Mul(MatMul({ROWS}, w), k), b))", id="a batch norm"),
        pytest.param(
            f"Atan2(BiasAdd({on_sequences()}, b), Exp(BiasAdd({on_sequences('v', 'Sin(x)')}, b)))", id="one bias"
        ),
    ],
)
@pytest.mark.parametrize("options", [{}, {"weights": "float16"}], ids=["float32", "float16"])
def test_a_large_layer_that_ran_unfused_stays_so(layer, options, tmp_path):
    saved(f"y = {layer}", tmp_path, **options)
    assert fused_layers(tmp_path / "out") == 0


@pytest.mark.parametrize(
    "layer",
    [
        pytest.param(f"Relu(BiasAdd(MatMul({ROWS}, w), b))", id="fused as given"),
        pytest.param(f"AddV2(Identity(MatMul({ROWS}, w)), b)", id="an Identity between"),
        pytest.param(f"BiasAdd({on_sequences(flag=True)}, b)", id="transposed weights"),
    ],
)
def test_other_layers_are_fused(layer, tmp_path):
    saved(f"y = Exp({layer})", tmp_path, skip="untranspose-shared-weights")
    assert fused_layers(tmp_path / "out") == 1


@pytest.mark.parametrize(
    ("ending", "options", "fused"),
    [
        pytest.param("Relu(h)", {}, 0, id="by default"),
        pytest.param("Relu(h)", {"math": "exact"}, 1, id="exact"),
        pytest.param("Relu(h)", {"target": "gpu"}, 1, id="for a GPU"),
        pytest.param("Mul(h, Sigmoid(h))", {}, 1, id="before a gate"),
    ],
)
def test_a_small_layer_runs_unfused(ending, options, fused, tmp_path):
    saved(f"h = BiasAdd(MatMul({ROWS}, narrow), short); y = Exp({ending})", tmp_path, **options)
    assert fused_layers(tmp_path / "out") == fused


def test_a_fused_layer_keeps_its_bias_and_its_place_beside_an_unfused_one(tmp_path):
    fused = f"Reshape(BiasAdd(MatMul(Sin({ROWS}), v), b), [2, 3, 256])"
    saved(f"y = Atan2(BiasAdd({on_sequences()}, b), {fused})", tmp_path)
    assert fused_layers(tmp_path / "out") == 1


def test_tied_weights_that_a_flag_transposes_are_fused(tmp_path):
    hidden = f"Relu(BiasAdd({on_sequences('tied')}, b))"
    saved(f"tied = Const(w); y = BiasAdd({on_sequences('Transpose(tied, [1, 0])', hidden)}, k)", tmp_path)
    assert fused_layers(tmp_path / "out") == 1


def test_skipping_the_rule_fuses_the_layer_and_gives_the_same_bits(tmp_path):
    original, answers = graph(INPUTS, f"y = BiasAdd({on_sequences()}, b)", **ARRAYS), []
    for fused, skip in enumerate([(), "keep-layers-unfused"]):
        tftrim.optimize(original, skip=skip).save(f"{tmp_path}/{fused}/")
        assert fused_layers(tmp_path / str(fused)) == fused
        with session_loader(tmp_path / str(fused)) as call:
            answers.append(call("serving_default", FEED)["y"].tobytes())
    assert answers[0] == answers[1]


def test_a_layer_in_a_loop_body(tmp_path):
    state = f"i: i32[]; {INPUTS}"
    test = function("test", state, "go = Less(i, 2)", "go")
    body = function("body", state, f"j = AddV2(i, 1); z = Tanh(BiasAdd({on_sequences()}, b))", "j, z", **ARRAYS)
    saved("y = StatelessWhile(0, x, cond=fn('test'), body=fn('body'))[1]", tmp_path, [test, body])
    assert fused_layers(tmp_path / "out") == 0


def test_a_layer_in_a_frame(tmp_path):
    text = f"""
        i = loop_variable(0)
        h = loop_variable(x)
        with i: go = LoopCond(Less(i, 2))
        turn = Identity(Switch(i, go)[1])
        done, held = Switch(h, go)
        with turn: j = back_edge(i, AddV2(turn, 1))
        with turn: g = back_edge(h, Tanh(BiasAdd({on_sequences(x="held")}, b)))
        y = Exit(done)
    """
    saved(text, tmp_path)
    assert fused_layers(tmp_path / "out") == 0
