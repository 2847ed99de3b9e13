"""A TensorFlow.js model becomes a graph that TensorFlow runs, with the answers that TensorFlow.js gives."""

import json

import numpy as np
import pytest

import tftrim
from support import oracle, tfjs
from support.graphs import graph
from support.oracle import tf
from tftrim.core.ops import Attrs

RNG = np.random.default_rng(0)
WINDOW = {"strides": (1, 2, 2, 1), "padding": "SAME", "dilations": (1, 1, 1, 1), "data_format": "NHWC"}


def floats(*shape):
    return RNG.normal(size=shape).astype("float32")


def add_node(graph_def, name, op, inputs, **attrs):
    Attrs(attrs).encode(graph_def.node.add(name=name, op=op, input=inputs.split()).attr)


def save(folder, graph_def, inputs="x", outputs="y", **extra):
    weights = []
    model = {"modelTopology": tfjs.topology(graph_def, weights), "signature": tfjs.signature(inputs, outputs)}
    return tfjs.save(folder, model | extra, weights)


def in_tensorflow(path, outputs, **feed):
    return oracle.run(tftrim.load(path).to_bytes(), outputs, feed)[0]


def test_fused_ops_are_expanded(tmp_path):
    arrays = {"W": floats(3, 4), "K": floats(2, 2, 3, 3), "D": floats(2, 2, 3, 1), "B": floats(3), "A": floats(3)}
    text = "; ".join(f"{name.lower()} = Const({name})" for name in arrays)
    graph_def = graph("x: f32[n,4]; image: f32[n,5,5,3]", text, **arrays)
    fused = {
        "product": ("_FusedMatMul", "x w b", ("BiasAdd",), {"transpose_b": True}),
        "leaky": ("_FusedMatMul", "x w b", ("BiasAdd", "LeakyRelu"), {"transpose_b": True, "leakyrelu_alpha": 0.5}),
        "conv": ("_FusedConv2D", "image k b a", ("BiasAdd", "Prelu"), WINDOW),
        "depthwise": ("FusedDepthwiseConv2dNative", "conv d b", ("BiasAdd", "Relu6"), WINDOW),
        "unbiased": ("FusedDepthwiseConv2dNative", "conv d", ("NoOp", "Relu6"), WINDOW),
    }
    for name, (op, inputs, steps, attrs) in fused.items():
        add_node(graph_def, name, op, inputs, fused_ops=steps, num_args=len(inputs.split()) - 2, **attrs)
    add_node(graph_def, "prelu", "Prelu", "depthwise a")
    outputs = [*fused, "prelu"]
    path = save(tmp_path, graph_def, "x image", " ".join(outputs))
    feed = {"x": floats(2, 4), "image": floats(2, 5, 5, 3)}
    expected = tfjs.run(path, **feed)
    for name, actual in zip(outputs, in_tensorflow(path, outputs, **feed)):
        oracle.assert_same(expected[name], actual)


@pytest.mark.parametrize(
    ("literal", "quantization", "stored", "expected"),
    [
        ("f32", {"dtype": "uint8", "scale": 0.5, "min": -1}, np.uint8([0, 255]), np.float32([-1, 126.5])),
        ("f64", {"dtype": "uint16", "scale": 2, "min": 1}, np.uint16([0, 300]), np.float64([1, 601])),
        ("f32", {"dtype": "float16"}, np.float16([0.5, -3]), np.float32([0.5, -3])),
        ("i64", {"dtype": "uint8", "scale": 0.5, "min": 0}, np.uint8([1, 4]), np.int64([1, 2])),
    ],
)
def test_quantized_weights_are_decoded_and_written_as_they_came(tmp_path, literal, quantization, stored, expected):
    weights = []
    model = {"modelTopology": tfjs.topology(graph("", f"y = {literal}([1, 2])"), weights)}
    spec = weights[0][0] | {"quantization": quantization}
    path = tfjs.save(tmp_path / "in", model, [(spec, stored.tobytes())])
    oracle.assert_same(expected, in_tensorflow(path, ["y"])[0], exact=True)
    tftrim.load(path).save(tmp_path / "out/model.json")
    assert json.loads((tmp_path / "out/model.json").read_text())["weightsManifest"][0]["weights"] == [spec]
    assert (tmp_path / "out/group1-shard1of1.bin").read_bytes() == stored.tobytes()


@pytest.mark.parametrize("is_captured", [False, True])
def test_the_initializer_fills_tables_in_both_runtimes(tmp_path, is_captured):
    table = 'table = HashTableV2(key_dtype=string, value_dtype=int32, shared_name="words")'
    initializer = graph("", f"{table}; k = string(['a', 'b']); v = i32([5, 6]); y = LookupTableImportV2(table, k, v)")
    find = "y = LookupTableFindV2(table, x, i32(-1))"
    main = graph("x: string[n]; table: resource[]", find) if is_captured else graph("x: string[n]", f"{table}; {find}")
    weights, signature = [], tfjs.signature("x", "y")
    model = {"modelTopology": tfjs.topology(main, weights), "modelInitializer": tfjs.topology(initializer, weights)}
    if is_captured:
        signature["inputs"]["table"] = {"name": "table:0", "resourceId": 7}
        model["initializerSignature"] = {"outputs": {"table:0": {"name": "table:0", "resourceId": 7}}}
    optimized = tftrim.optimize(tfjs.save(tmp_path / "in", model | {"signature": signature}, weights).parent)
    optimized.save(tmp_path / "web/model.json")
    optimized.save(f"{tmp_path}/served/")
    served = tf.saved_model.load(str(tmp_path / "served"))
    assert served.signatures["serving_default"](x=tf.constant(["b", "c"]))["y"].numpy().tolist() == [6, -1]
    assert tfjs.run(tmp_path / "web/model.json", x=["b", "c"])["y"].tolist() == [6, -1]


def test_a_string_attr_may_be_a_list_of_bytes(tmp_path):
    path = save(tmp_path, graph("x: f32[2]", "y = MirrorPad(x, [[1, 0]], mode='REFLECT')"))
    path.write_text(path.read_text().replace('"UkVGTEVDVA=="', str(list(b"REFLECT"))))
    assert in_tensorflow(path, ["y"], x=[1, 2])[0].tolist() == [2, 1, 2]


def test_metadata_is_kept_and_holds_the_signature_of_older_models(tmp_path):
    metadata = {"labels": ["cat"], "structuredOutputKeys": ["z"]}
    graph_def = graph("x: f32[2]", "z = Neg(x); y = Exp(z)")
    path = save(tmp_path / "in", graph_def, userDefinedMetadata=metadata | {"signature": tfjs.signature("x", "z")})
    model = tftrim.optimize(path)
    assert model.signatures["serving_default"]["outputs"] == {"z": "z:0"}
    model.save(tmp_path / "out/model.json")
    assert json.loads((tmp_path / "out/model.json").read_text())["userDefinedMetadata"] == metadata


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"graph-model"', '"layers-model"', "is a TensorFlow.js layers model.*tfjs_graph_model"),
        ("shard0.bin", "../shard0.bin", "not inside"),
        ("shard0.bin", "absent.bin", "absent.bin does not exist"),
        ('"shape": [2]', '"shape": [3]', "cut off"),
        ('"shape": [2]', '"shape": [-2]', "invalid dtype or shape"),
        ('"name": "w", "shape"', '"name": "v", "shape"', "weightsManifest lacks w"),
        ('"y:0"', '"z:0"', "no node named z"),
        ('"modelTopology"', '"topology"', "'modelTopology' is missing"),
        ('{"format"', '{\n"format" 3', "line 2, column 10"),
    ],
)
def test_a_broken_model_is_refused_with_its_cause(tmp_path, old, new, message):
    path = save(tmp_path, graph("x: f32[2]", "w = f32([1, 2]); y = Mul(x, w)"))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tftrim.InputError, match=message):
        tftrim.load(path)


def test_a_shard_may_not_be_a_link_to_elsewhere(tmp_path):
    path = save(tmp_path / "web", graph("x: f32[2]", "w = f32([1, 2]); y = Mul(x, w)"))
    shard = path.with_name("shard0.bin")
    shard.symlink_to(shard.rename(tmp_path / "private"))
    with pytest.raises(tftrim.InputError, match="leads outside"):
        tftrim.load(path)
