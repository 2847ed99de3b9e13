"""`tftrim check`, `shapes` and `info`, as a user runs them."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from support.graphs import function, graph
from support.oracle import run, tf
from tftrim.cli import tftrim

CLASSIFIER = graph(
    "image: f32[n,h,w,3]",
    """
    conv = Conv2D(image, kernel, strides=[1,2,2,1], padding='SAME')
    flat = Reshape(conv, Pack(GatherV2(Shape(conv), 0, 0), -1)); y = MatMul(flat, dense)
    """,
    kernel=np.ones((3, 3, 3, 2), "f"),
    dense=np.ones((32, 5), "f"),
)


@pytest.fixture
def invoke(tmp_path):
    def invoke(verb, model, *more, status=0):
        if hasattr(model, "SerializeToString"):
            (tmp_path / "model.pb").write_bytes(model.SerializeToString())
            model = tmp_path / "model.pb"
        result = CliRunner().invoke(tftrim, [verb, str(model), *more], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in more else result.stdout

    return invoke


@pytest.mark.parametrize(("shape", "failing"), [((1, 8, 8, 3), []), ((1, 9, 8, 3), ["y"]), ((1, 8, 8, 1), ["image"])])
def test_check_tells_where_an_input_fails(invoke, shape, failing):
    given = ("--shape", f"image={','.join(map(str, shape))}")
    problems = invoke("check", CLASSIFIER, *given, "--json", status=len(failing))["problems"]
    assert [problem["node"] for problem in problems] == failing
    assert ("cannot run on image=" in invoke("check", CLASSIFIER, *given, status=len(failing))) == bool(failing)
    if failing:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
            run(CLASSIFIER, ["y"], {"image": np.ones(shape)})
    else:
        assert run(CLASSIFIER, ["y"], {"image": np.ones(shape)})[0][0].shape == (1, 5)


def test_an_unknown_op_fails_check_alone_and_names_stay_text(invoke):
    model = graph("x: f32[n]", "y = Neg(x)")
    model.node[1].op = "Custom\x1b[2J"
    assert "Custom\\x1b[2J" in invoke("check", model, status=1)
    assert "\x1b" not in invoke("shapes", model) + invoke("info", model)


def test_shapes_filters_and_fixes(invoke):
    assert "[batch, (height + 1) // 2, (width + 1) // 2, 2]  conv:0" in invoke("shapes", CLASSIFIER, "--filter", "c*v")
    tensors = invoke("shapes", CLASSIFIER, "--filter", "conv", "--shape", "image=n,8,8,3", "--json")["tensors"]
    assert tensors == {"conv:0": {"dtype": "float32", "shape": ["n", 4, 4, 2], "op": "Conv2D"}}
    assert "flat:0" in invoke("shapes", CLASSIFIER, "--shape", "image=1,9,8,3", status=1)


def test_info_counts_parameters_and_flops(invoke):
    described = invoke("info", CLASSIFIER, "--shape", "image=n,8,8,3", "--json")
    assert (described["parameters"], described["ops"]["Conv2D"]) == (3 * 3 * 3 * 2 + 32 * 5, 1)
    assert described["signatures"][0]["flops"] == {"count": f"{2 * (32 * 27 + 32 * 5)} * n", "caveats": []}


@pytest.mark.parametrize(
    ("text", "count", "caveat"),
    [
        ("y = square(square(x))", 32, ""),
        ("y = If(p, x, then_branch=fn('square'), else_branch=fn('same'), Tout=[f32])", 16, "most costly branch"),
        ("y = While(x, cond=fn('size'), body=fn('square'))", 16, "one turn"),
        ("y = Neg(Unique(Reshape(x, [4])))", 0, "left out"),
    ],
)
def test_flops_say_when_they_are_partial(invoke, text, count, caveat):
    bodies = {"square": "b = MatMul(a, a)", "same": "b = Identity(a)", "size": "b = Size(a)"}
    functions = [function(name, "a: f32", body, "b") for name, body in bodies.items()]
    flops = invoke("info", graph("x: f32[2,2]; p: bool[]", text, functions=functions), "--json")["signatures"][0][
        "flops"
    ]
    assert (flops["count"], len(flops["caveats"])) == (count, bool(caveat))
    assert caveat in "".join(flops["caveats"])


def test_a_saved_model_is_reported_by_signature(invoke, tmp_path):
    model = tf.Module()
    model.weights = tf.Variable(tf.ones([3, 2]))
    signatures = {
        "serving_default": tf.function(lambda x: x @ model.weights).get_concrete_function(tf.TensorSpec([None, 3])),
        "count": tf.function(lambda x: tf.size(x)).get_concrete_function(tf.TensorSpec([None])),
    }
    tf.saved_model.save(model, saved := str(tmp_path / "saved"), signatures)
    assert invoke("check", saved, "--json") == {"problems": []}
    report = invoke("shapes", saved, "--functions", "--json")
    assert report["tensors"][report["outputs"]["output_0"]]["shape"] == ["batch", 2]
    assert "MatMul" in {tensor["op"] for body in report["functions"] for tensor in body["tensors"].values()}
    assert [other["signature"] for other in report["other_signatures"]] == ["count"]
    text = invoke("info", saved)
    assert "6 parameters" in text and "Signature count, tags serve" in text and "FLOPs: 12 * batch" in text


def test_shapes_shows_the_ranges_that_it_knows(invoke):
    model = graph("s: string[n]", "h = StringToHashBucketFast(s, num_buckets=10); y = Maximum(StringLength(s), 1)")
    assert " 0..9 " in invoke("shapes", model)
    tensors = invoke("shapes", model, "--json")["tensors"]
    assert (tensors["h:0"]["range"], tensors["y:0"]["range"][0], "range" in tensors["s:0"]) == ([0, 9], 1, False)


MASKED = "ids: f32[n,m]; mask: f32[k,l]; types: f32[i,j]"


def test_inputs_that_broadcast_are_shown_to_agree(invoke):
    model = graph(MASKED, "a = AddV2(ids, mask); b = Reshape(Mul(a, types), [-1]); y = Relu(b)")
    text = invoke("shapes", model)
    assert "max(" not in text and "[batch, features]" in text and "[batch * features]" in text
    assert text.count("are equal, unless one is 1") == 2
    assert "batch, mask_batch and types_batch are equal" in text and "[mask_batch, seq]" in text
    assert "FLOPs: 3 * batch * features\n" in invoke("info", model)
    (size,) = invoke("shapes", model, "--json")["tensors"]["y:0"]["shape"]
    sizes = {"batch": 1, "mask_batch": 3, "types_batch": 1, "features": 5, "seq": 1, "types_features": 1}
    assert eval(size, sizes) == 15


def test_a_long_expression_is_named_once(invoke):
    pooled = "MaxPool(x, ksize=[1,3,3,1], strides=[1,2,2,1], padding='VALID')"
    model = graph("x: f32[n,h,w,3]", f"a = Reshape({pooled}, [-1]); b = Relu(a); y = Tile(b, [2])")
    text = invoke("shapes", model)
    (definition,) = [line.split(" = ")[1] for line in text.splitlines() if line.startswith("  d1 = ")]
    assert text.count("[d1]") == 2 and text.count(definition) == 1
    assert eval(definition, {"batch": 2, "height": 7, "width": 9}) == 2 * 3 * 4 * 3


@pytest.mark.parametrize(
    ("inputs", "total", "flags"),
    [
        ("x: f32[n,m,4]", "Abs(x)", "--shape x=batch,128,4"),
        ("x: f32[n,m,4]; z: f32[k,l,4]", "AddV2(x, z)", "--shape x=batch,seq,4 --shape z=batch,seq,4"),
    ],
)
def test_optimize_suggests_the_shape_that_saves_ops(inputs, total, flags, tmp_path):
    def positions(name):
        length = f"StridedSlice(Shape({name}), [1], [2], [1], shrink_axis_mask=1)"
        return f"Sum(Erf(Atan(Exp(Sin(Cos(Tanh(Sqrt(Cast(Range(0, {length}, 1), DstT=f32)))))))), 0)"

    text = f"a = {total}; y = Mul(AddV2(a, {positions('a')}), {positions('x')})"
    (path := tmp_path / "in.pb").write_bytes(graph(inputs, text).SerializeToString())

    def optimize(*more):
        return CliRunner().invoke(tftrim, ["optimize", str(path), "-o", str(tmp_path / "out.pb"), "--force", *more])

    def ops(*more):
        return json.loads(optimize("--json", *more).stdout)["after"]["ops"]

    assert f"`{flags}` saves about {ops() - ops(*flags.split())} more ops" in optimize().stderr
    assert "saves about" not in optimize(*flags.split()).stderr


def test_terms_for_empty_inputs_are_left_to_the_json(invoke):
    size = "StridedSlice(Shape(x), [0], [1], [1], shrink_axis_mask=1)"
    model = graph("x: i32[n,m]", f"y = Fill(Pack(Maximum(Sub(1, {size}), Size(x))), 0)")
    assert "max(" in invoke("shapes", model, "--json")["tensors"]["y:0"]["shape"][0]
    assert "[batch * seq]" in invoke("shapes", model, "--filter", "y:0")
