"""`--weights`: smaller files, answers that stay close, and nothing that a second run undoes."""

import numpy as np
import pytest

import tftrim
from support import oracle
from support.graphs import function, graph
from support.rewrites import op_types
from support.saved_models import LOADERS, meta_graph, session_loader
from tftrim.core import proto
from tftrim.transforms.quantize import widening

RNG = np.random.default_rng(0)
W = RNG.normal(size=(64, 64)).astype("f") / 8
INPUTS = "x: f32[n,64]"
FEED = {"x": RNG.normal(size=(3, 64)).astype("f")}
ERRORS = {"float16": 2e-3, "int8": 4e-2}
SHARES = {"float16": 0.6, "int8": 0.36}

MORE = function("more", "i: i32; a: f32", "c = Less(i, 2)", "c")
STEP = function("step", "i: i32; a: f32", "j = AddV2(i, 1); b = MatMul(a, w)", "j, b", w=W)
MODELS = {
    "dense": graph(INPUTS, "y = Mul(Relu(MatMul(x, w)), 2.0)", w=W),
    "float64": graph(INPUTS, "y = MatMul(Cast(x, DstT=f64), w)", w=W.astype("float64")),
    "many channels": graph(INPUTS, "y = MatMul(x, w)", w=RNG.normal(size=(64, 2048)).astype("f")),
    "body": graph(INPUTS, "i, a = While(0, x, cond=fn('more'), body=fn('step')); y = Neg(a)", functions=[MORE, STEP]),
    "frame": graph(
        INPUTS,
        """
        i = loop_variable(0); a = loop_variable(x)
        with i: more = LoopCond(Less(i, 2))
        done, turn = Switch(i, more); last, going = Switch(a, more); pivot = Identity(turn)
        with pivot: j = back_edge(i, AddV2(pivot, 1)); b = back_edge(a, MatMul(going, w))
        y = Exit(last)
        """,
        w=W,
    ),
}


def shrink(model, weights=None, **options):
    return tftrim.optimize(model, outputs="y", weights=weights, **options)


def answer(model):
    return oracle.run(model, ["y"], FEED)[0][0]


def ops(model):
    return op_types(proto.GraphDef.FromString(model.to_bytes()))


@pytest.mark.parametrize("weights", ERRORS)
@pytest.mark.parametrize("name", MODELS)
def test_the_file_shrinks_for_good_and_the_answers_stay_close(name, weights):
    plain, small = shrink(MODELS[name]).to_bytes(), shrink(MODELS[name], weights, target="1.15")
    assert len(small.to_bytes()) < SHARES[weights] * len(plain)
    assert any("answers will change" in note for note in small.notes)
    expected, got = answer(plain), answer(small.to_bytes())
    assert 0 < np.abs(got - expected).max() < ERRORS[weights] * np.abs(expected).max()
    for again in (None, *ERRORS):
        second = shrink(small.to_bytes(), again, math="fast")
        assert ops(second) == ops(small)
        assert len(second.to_bytes()) < SHARES[weights] * len(plain)
        oracle.assert_same(got, answer(second.to_bytes()), exact=True)


@pytest.mark.parametrize(
    ("text", "shape", "axes"),
    [
        ("y = MatMul(x, w)", (64, 32), (1,)),
        ("y = MatMul(x, w, transpose_b=True)", (32, 64), (0,)),
        ("y = MatMul(w, x, transpose_b=True)", (32, 64), (0,)),
        ("y = GatherV2(w, Cast(Abs(x), DstT=i32), 0)", (32, 64), (0,)),
        (
            "y = DepthwiseConv2dNative(Reshape(x, [1,1,3,64]), w, strides=[1,1,1,1], padding='SAME')",
            (3, 3, 64, 2),
            (2, 3),
        ),
    ],
)
def test_each_channel_has_its_own_scale(text, shape, axes):
    sizes = 10 ** RNG.uniform(-4, 4, [size if axis in axes else 1 for axis, size in enumerate(shape)])
    weights = (RNG.uniform(-1, 1, shape) * sizes).astype("f")
    weights[..., 0] = 0
    model = proto.GraphDef.FromString(shrink(graph(INPUTS, text, w=weights), "int8").to_bytes())
    [[restored]] = oracle.run(model, [node.name for node in model.node if node.op == "Mul"][-1:])
    assert (np.abs(restored - weights) <= sizes / 250).all()


@pytest.mark.parametrize(
    ("weights", "array"),
    [
        ("float16", W * 1e6),
        ("float16", W * 1e-6),
        ("float16", np.where(W > 0.3, np.nan, W)),
        ("int8", np.where(W > 0.3, -np.inf, W)),
        ("int8", W[:8]),
        ("int8", W.ravel()),
        ("int8", np.full_like(W, 3)),
    ],
)
def test_weights_that_do_not_suit_are_left_alone(weights, array):
    model = graph("x: f32", "y = Atan2(x, w)", w=array)
    assert shrink(model, weights).to_bytes() == shrink(model).to_bytes()


def test_a_saved_model_stays_small(tmp_path):
    model = graph(INPUTS, "y = MatMul(x, w)", w=RNG.normal(size=(64, 8192)).astype("f"))
    small = shrink(model, "int8")
    small.save(f"{tmp_path}/first/")
    tftrim.optimize(tmp_path / "first", weights="int8").save(f"{tmp_path}/second/")
    assert sum(file.stat().st_size for file in (tmp_path / "second").rglob("*")) < 0.3 * model.ByteSize()
    with session_loader(tmp_path / "second") as call:
        oracle.assert_same(answer(small.to_bytes()), call("serving_default", FEED)["y"])


def needed_ops(folder):
    graph_def = meta_graph(folder).graph_def
    return [node.op for node in oracle.v1.graph_util.extract_sub_graph(graph_def, ["y"]).node]


@pytest.mark.parametrize("weights", ERRORS)
def test_a_saved_model_widens_its_weights_as_it_loads(weights, tmp_path):
    small = shrink(graph(INPUTS, "y = MatMul(x, w)", w=RNG.normal(size=(64, 2048)).astype("f")), weights)
    small.save(f"{tmp_path}/out/")
    assert sorted(needed_ops(tmp_path / "out")) == ["MatMul", "Placeholder", "ReadVariableOp", "VarHandleOp"]
    expected = answer(small.to_bytes())
    for loader in LOADERS:
        with loader(tmp_path / "out") as call:
            oracle.assert_same(expected, call("serving_default", FEED)["y"])
    frozen = tftrim.optimize(tmp_path / "out")
    assert ops(frozen) == ops(small)
    oracle.assert_same(expected, answer(frozen.to_bytes()), exact=True)


@pytest.mark.parametrize("weights", ERRORS)
@pytest.mark.parametrize("ids", [np.int32(7), np.int32([[0, 2047], [5, 5]])], ids=["scalar", "matrix"])
def test_an_embedding_is_gathered_before_it_is_widened(weights, ids):
    sizes = 10 ** RNG.uniform(-1, 1, (2048, 1)) * 10 ** RNG.uniform(-1, 1, 64)
    table = (RNG.uniform(-1, 1, sizes.shape) * sizes).astype("f")
    small = shrink(graph("ids: i32", "y = GatherV2(w, ids, 0)", w=table), weights)
    nodes = {node.name: node for node in proto.GraphDef.FromString(small.to_bytes()).node}
    assert [nodes[node.input[0]].op for node in nodes.values() if node.op == "Cast"] == ["GatherV2"]
    [[rows]] = oracle.run(small.to_bytes(), ["y"], {"ids": ids})
    assert rows.shape == table[ids].shape
    assert (np.abs(rows - table[ids]) < sizes[ids] / 100).all()
    assert ops(shrink(small.to_bytes(), weights)) == ops(small)


@pytest.mark.parametrize("spread", [np.logspace(0, 4, 64), np.r_[1e-3, np.ones(63)]], ids=["wide", "one input"])
def test_int8_survives_a_normalization_that_was_folded_in(spread):
    model = graph(
        INPUTS, "y = MatMul(RealDiv(x, s), w)", s=spread.astype("f"), w=W * RNG.uniform(1, 99, 64).astype("f")
    )
    feed = {"x": FEED["x"] * spread.astype("f")}
    [[expected]], [[got]] = (oracle.run(each, ["y"], feed) for each in (model, shrink(model, "int8").to_bytes()))
    assert np.linalg.norm(got - expected) < 0.015 * np.linalg.norm(expected)


def test_a_graph_def_is_told_what_widening_costs(monkeypatch):
    model = graph(INPUTS, "y = MatMul(x, w)", w=RNG.normal(size=(64, 8192)).astype("f"))
    assert not any("every request" in note for note in shrink(model, "float16").notes)
    monkeypatch.setattr(widening, "_MAX_FOLDED_BYTES", 1 << 20)
    assert any("every request widens 2 MiB" in note for note in shrink(model, "float16").notes)


def test_verification_reports_the_error_without_failing():
    verification = shrink(MODELS["dense"], "int8", verify=True).summary["verification"]
    assert verification["verdict"] == "approximate"
    assert 1e-4 < verification["outputs"][0]["relative_error"] < 0.2


@pytest.mark.parametrize("options", [{"weights": "int4"}, {"weights": "int8", "keep_objects": True}])
def test_wrong_usage_is_refused(options):
    with pytest.raises(tftrim.InputError, match="weights"):
        tftrim.optimize(MODELS["dense"], **options)
