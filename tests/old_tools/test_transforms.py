"""Each transform beside the original in the TensorFlow wheel: the same answers, and no more ops."""

import numpy as np
import pytest

from support import oracle
from support.graphs import function, graph
from support.oracle import tf, v1
from support.rewrites import op_types
from tftrim.old_tools.grammar import parse_transforms
from tftrim.old_tools.transforms import TRANSFORMS

CLASSIC = (
    "strip_unused_nodes remove_nodes(op=Identity, op=CheckNumerics) fold_constants(ignore_errors=true) "
    "fold_batch_norms fold_old_batch_norms"
)
IMAGE, ONE_IMAGE = "x: f32[2,8,8,3]", "x: f32[1,8,8,3]"
FEEDS = oracle.sample_feeds(IMAGE, sizes=(1,))
RNG = np.random.default_rng(0)
ARRAYS = {
    "w": RNG.normal(size=(3, 3, 3, 4)).astype("f"),
    "v": RNG.uniform(0.5, 2, 4).astype("f"),
    "big": RNG.normal(size=(192, 32)).astype("f"),
}
TWICE = function("twice", "a: f32", "b = AddV2(Identity(a), Mul(a, Neg(-1.0)))", "b")
UNCALLED = function("uncalled", "a: f32", "b = Identity(Neg(a))", "b")

WINDOW = "strides=[1,1,1,1], padding='VALID'"
CONV = f"Conv2D(x, w, {WINDOW})"
DENSE = "y = MatMul(Reshape(x, [2,192]), big)"
PADS = "[[0,0],[1,2],[2,1],[0,0]]"
CALL = "PartitionedCall(x, f=fn('twice'), Tout=[f32])"
COND = """
no, yes = Switch(x, Greater(Sum(x, [0,1,2,3]), 0.0)); then = Identity(yes); otherwise = Identity(no)
y = Identity(Merge(Const(1.0, after=[then]), Const(2.0, after=[otherwise])))
"""


def atrous(op, pads, crops="[[0,0],[0,0]]"):
    return f"y = BatchToSpaceND({op}(SpaceToBatchND(x, [2,2], {pads}), w, {WINDOW}), [2,2], {crops})"


def build(text, inputs=IMAGE):
    return graph(inputs, text, functions=[TWICE, UNCALLED], **ARRAYS)


def input_for(transforms):
    """Only a convolution of a single image is fused."""
    return ONE_IMAGE if transforms.startswith("fuse_") else IMAGE


def original(graph_def, transforms, inputs="x", outputs="y"):
    from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

    # Several of the originals abort the process if an attr is left at its default.
    texts = (text.encode() for text in (inputs, outputs, f"add_default_attributes {transforms}"))
    return v1.GraphDef.FromString(TransformGraphWithStringInputs(graph_def.SerializeToString(), *texts))


def top_ops(graph_def):
    return op_types(v1.GraphDef(node=v1.GraphDef.FromString(graph_def.SerializeToString()).node))


def by_name(graph_def):
    return {node.name: node for node in graph_def.node}


SIDE_BY_SIDE = [
    ("add_default_attributes", f"y = {CONV}", "Conv2D"),
    ("backport_concatv2", "y = ConcatV2(x, Neg(x), 1)", "Concat Neg"),
    ("flatten_atrous_conv", atrous("Conv2D", "[[2,2],[2,2]]"), "Conv2D"),
    ("flatten_atrous_conv", atrous("DepthwiseConv2dNative", "[[2,2],[2,2]]"), "DepthwiseConv2dNative"),
    ("fold_batch_norms", f"y = Mul({CONV}, v)", "Conv2D"),
    ("fold_constants", "y = MatMul(Reshape(x, [2,192]), Neg(Identity(big))); z = Neg(x)", "MatMul Reshape"),
    ("fold_constants", "y = MatMul(Reshape(Identity(x), [2,192]), Identity(big))", "Identity MatMul Reshape"),
    ("fold_constants", "y = Reshape(x, Mul(Shape(x), 1))", "Reshape"),
    ("fold_constants(exclude_op=Neg)", "y = Mul(x, Neg(Abs(2.0)))", "Mul Neg"),
    ("fold_old_batch_norms", f"y = Relu(FusedBatchNorm({CONV}, v, v, v, v, is_training=False))", "BiasAdd Conv2D Relu"),
    ("fuse_pad_and_conv", f"y = Conv2D(MirrorPad(x, {PADS}, mode='REFLECT'), w, {WINDOW})", "FusedPadConv2D"),
    (
        "fuse_pad_and_conv",
        f"y = Conv2D(MirrorPad(x, {PADS}, mode='SYMMETRIC'), w, strides=[1,2,2,1], padding='SAME')",
        "FusedPadConv2D",
    ),
    ("fuse_resize_and_conv", f"y = Conv2D(ResizeBilinear(x, [12,9]), w, {WINDOW})", "FusedResizeAndPadConv2D"),
    (
        "fuse_resize_pad_and_conv",
        f"y = Conv2D(MirrorPad(ResizeBilinear(x, [12,9], align_corners=True), {PADS}, mode='REFLECT'), w, {WINDOW})",
        "FusedResizeAndPadConv2D",
    ),
    ("inline_partitionedcall", f"y = Neg({CALL})", "AddV2 Identity Mul Neg Neg"),
    ("insert_logging(op=Neg, show_name=true, first_n=0)", "y = Abs(Neg(Relu(x)))", "Abs Neg Print Relu"),
    ("merge_duplicate_nodes", "y = AddV2(Mul(x, 2.0), Mul(x, 2.0))", "AddV2 Mul"),
    ("obfuscate_names", "y = Abs(Neg(x))", "Abs Neg"),
    ("quantize_weights", DENSE, "Dequantize MatMul Reshape"),
    ("quantize_weights(minimum_size=10000)", DENSE, "MatMul Reshape"),
    ("remove_attribute(attribute_name=alpha)", "y = LeakyRelu(x, alpha=0.5)", "LeakyRelu"),
    ("remove_attribute(attribute_name=alpha, op_name=Elu)", "y = LeakyRelu(x, alpha=0.5)", "LeakyRelu"),
    ("remove_control_dependencies strip_unused_nodes", "y = Neg(x, after=[Assert(False, 1)])", "Neg"),
    ("remove_device", "y = Neg(x, device='/gpu:3')", "Neg"),
    ("remove_nodes(op=Identity, op=Neg)", "y = Identity(Abs(Neg(Identity(Identity(x)))))", "Abs Identity"),
    ("remove_nodes(op=Mul)", "y = Abs(Mul(x, 2.0))", "Abs Mul"),
    ("remove_nodes(op=Mul, max_inputs=2)", "y = Abs(Mul(x, 2.0))", "Abs"),
    ("rename_attribute(old_attribute_name=alpha, new_attribute_name=_a)", "y = LeakyRelu(x, alpha=0.5)", "LeakyRelu"),
    ("rename_node(old_node_name=n, new_node_name=a/b)", "n = Neg(x); y = Abs(n)", "Abs Neg"),
    ("rename_op(old_op_name=Relu, new_op_name=Tanh)", "y = Relu(x)", "Tanh"),
    ("round_weights(num_steps=16)", DENSE, "MatMul Reshape"),
    ('set_device(device="/cpu:0")', "y = Neg(x)", "Neg"),
    ("sort_by_execution_order", "y = Neg(x); z = Abs(x)", "Abs Neg"),
    ("strip_unused_nodes", "y = Neg(x); z = Abs(x)", "Neg"),
    (CLASSIC, f"y = Relu(CheckNumerics(Mul(Identity({CONV}), Rsqrt(v)), message=''))", "Conv2D Relu"),
]


@pytest.mark.parametrize(("transforms", "text", "ops"), SIDE_BY_SIDE, ids=[case[0][:30] for case in SIDE_BY_SIDE])
def test_it_matches_the_original(transform, transforms, text, ops):
    before = build(text, input_for(transforms))
    ours, theirs = transform(before, transforms), original(before, transforms)
    oracle.assert_same_answers(theirs, ours, ["y"], oracle.sample_feeds(input_for(transforms), sizes=(1,)))
    assert top_ops(ours) == ops.split()
    assert len(top_ops(ours)) <= len(top_ops(theirs))
    assert ours.versions.producer == before.versions.producer
    assert ours.library == v1.GraphDef.FromString(before.SerializeToString()).library


def test_every_transform_is_compared():
    compared = {call.name for transforms, _, _ in SIDE_BY_SIDE for call in parse_transforms(transforms)}
    assert TRANSFORMS.keys() - compared == {"backport_tensor_array_v3"}


@pytest.mark.parametrize(
    ("transforms", "text"),
    [
        (CLASSIC, COND),
        ("remove_control_dependencies", COND),
        ("insert_logging(first_n=0)", COND),
        ("merge_duplicate_nodes", COND.replace("2.0", "1.0")),
        ("remove_nodes(op=Cast, op=TopKV2, max_inputs=2)", "a, b = TopKV2(x, 2); y = Neg(Cast(b, DstT=f32))"),
        ("fuse_resize_and_conv", f"y = Conv2D(ResizeBilinear(x, [12,9], half_pixel_centers=True), w, {WINDOW})"),
        ("fuse_pad_and_conv", f"y = Conv2D(MirrorPad(x, {PADS}, mode='REFLECT'), w, dilations=[1,2,2,1], {WINDOW})"),
        ("flatten_atrous_conv", atrous("Conv2D", "[[3,1],[1,5]]", "[[0,0],[0,1]]")),
        ("flatten_atrous_conv", atrous("Conv2D", "[[0,0],[0,0]]")),
        ("backport_concatv2", "y = ConcatV2(x, x, i64(1))"),
        ("obfuscate_names", "n = Neg(x); y = Abs(Relu(n, _class=['loc:@n']))"),
        ("quantize_weights(minimum_size=1) round_weights", "y = Maximum(x, [-inf, 0.0, 1.0])"),
    ],
)
def test_answers_survive_where_the_original_takes_risks(transform, transforms, text):
    before, feed = build(text, input_for(transforms)), oracle.sample_feeds(input_for(transforms), sizes=(1,))[0]
    feeds = [{"x": sign * np.abs(feed["x"])} for sign in (1, -1)]
    oracle.assert_same_answers(before, transform(before, transforms), ["y"], feeds)


@pytest.mark.parametrize("inputs", [IMAGE, "x: f32[n,8,8,3]"])
@pytest.mark.parametrize(("transforms", "text"), [case[:2] for case in SIDE_BY_SIDE if case[0].startswith("fuse_")])
def test_a_batch_is_not_fused_since_the_kernels_get_its_second_image_wrong(transform, transforms, text, inputs):
    before = build(text, inputs)
    after = transform(before, transforms)
    assert top_ops(after) == top_ops(before)
    oracle.assert_same_answers(before, after, ["y"], FEEDS)


@pytest.mark.parametrize("transforms", ["backport_tensor_array_v3", "remove_control_dependencies", CLASSIC])
def test_a_loop_over_arrays_still_runs(transform, transforms):
    with tf.Graph().as_default() as built:
        v1.disable_control_flow_v2()
        try:
            tf.identity(tf.map_fn(lambda row: row * 2 + 1, v1.placeholder("float32", [None, 8, 8, 3], "x")), "y")
        finally:
            v1.enable_control_flow_v2()
    after = transform(built.as_graph_def(), transforms)
    oracle.assert_same_answers(built.as_graph_def(), after, ["y"], FEEDS)
    assert ("TensorArrayV2" in top_ops(after)) == ("TensorArrayV3" not in top_ops(after)) == ("backport" in transforms)


@pytest.mark.parametrize(
    ("parameters", "shape"),
    [
        ("", None),
        ('(type=float, shape="-1,3")', [None, 3]),
        ('(shape="1", name=cut, type_for_name=int32, shape_for_name="2, 3")', [2, 3]),
    ],
)
@pytest.mark.parametrize("cut", ["Cast(x, DstT=i32)", "PlaceholderWithDefault(Cast(x, DstT=i32), shape=None)"])
def test_an_inner_input_becomes_a_placeholder_of_its_own_type(transform, cut, parameters, shape):
    after = transform(graph("x: f32", f"cut = {cut}; y = Neg(cut)"), f"strip_unused_nodes{parameters}", inputs="cut")
    assert {name: node.op for name, node in by_name(after).items()} == {"cut": "Placeholder", "y": "Neg"}
    assert str(tf.TensorShape(by_name(after)["cut"].attr["shape"].shape)) == str(tf.TensorShape(shape))
    oracle.assert_same(np.full((2, 3), -1, "int32"), oracle.run(after, ["y"], {"cut": np.ones((2, 3))})[0][0])


def test_only_stripping_and_folding_drop_what_the_outputs_do_not_need(transform):
    before = build("y = Neg(x); z = Abs(Relu(x)); init = NoOp(after=[z])")
    assert top_ops(transform(before, "fold_batch_norms merge_duplicate_nodes")) == top_ops(before)


def test_edits_reach_the_nodes(transform):
    before = build(f"inner = Neg({CONV}, device='/gpu:0'); y = Abs(inner)")
    placed = by_name(transform(before, 'set_device(device="/cpu:0", if_default=true)'))
    assert (placed["inner"].device, placed["y"].device) == ("/gpu:0", "/cpu:0")
    assert not any(node.device for node in transform(before, "remove_device").node)
    assert by_name(transform(before, "add_default_attributes"))["Conv2D"].attr["data_format"].s == b"NHWC"
    assert {len(name) for name in by_name(transform(before, "obfuscate_names"))} == {1}
    logging = 'insert_logging(prefix=inn, show_op=true, show_name=true, message="a, b", summarize=3)'
    ours, theirs = (by_name(run(before, logging))["inner__print__"] for run in (transform, original))
    assert ours.attr == theirs.attr
    renamed = by_name(transform(before, "rename_attribute(old_attribute_name=T, new_attribute_name=U, op_name=Abs)"))
    assert (dict(renamed["y"].attr), "T" in renamed["inner"].attr) == ({"U": v1.AttrValue(type=1)}, True)


@pytest.mark.parametrize("outputs", ["y:0", "z"])
def test_an_output_can_be_renamed(transform, outputs):
    after = transform(build("y = Neg(x)"), "rename_node(old_node_name=y, new_node_name=z) fold_constants", "x", outputs)
    assert list(by_name(after)) == ["x", "z"]


@pytest.mark.parametrize(
    ("parameters", "ops", "has_hint"),
    [
        ("", "Mul Neg", False),
        ("(clear_output_shapes=false)", "Mul Neg", True),
        ("(exclude_node=k)", "Abs Mul Neg", False),
        ("(max_constant_size_in_bytes=8)", "Abs Mul Neg", False),
    ],
)
def test_fold_constants_heeds_its_parameters(transform, parameters, ops, has_hint):
    before = v1.GraphDef.FromString(build("k = Abs([1.0, 2.0, 3.0]); y = Neg(Mul(x, k))").SerializeToString())
    by_name(before)["y"].attr["_output_shapes"].list.shape.add(unknown_rank=True)
    after = transform(before, f"fold_constants{parameters}")
    assert (top_ops(after), "_output_shapes" in by_name(after)["y"].attr) == (ops.split(), has_hint)


def test_ignore_errors_skips_the_step(transform):
    after = transform(build("y = Neg(Identity(x))"), "rename_op(ignore_errors=true) remove_nodes(op=Identity)")
    assert top_ops(after) == ["Neg"]


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ("quantize_nodes(ignore_errors=true)", "LiteRT"),
        ("freeze_requantization_ranges", "freeze_requantization_ranges is not supported"),
        ("fold_constants sparsify_gather", "LiteRT"),
        ("fold_constant", "did you mean fold_constants?"),
        (" ", "is empty"),
        ("remove_nodes(op=Identity", "found the end"),
        ("set_device(device=/cpu:0)", "':0)'"),
        ("remove_nodes", "at least one op"),
        ("round_weights(num_steps=0)", "at least 1"),
        ("rename_op(old_op_name=A, old_op_name=B, new_op_name=C)", "but has 2"),
        ("rename_node(old_node_name=y, new_node_name=x)", "already has"),
        ("strip_unused_nodes(type=real)", "not a type"),
        ('strip_unused_nodes(shape="1,x")', "not a shape"),
        ("fold_constants(ignore_errors=maybe)", "true or false"),
    ],
)
def test_wrong_usage_is_explained(transform, transforms, message):
    assert message in transform(build("y = Neg(x)"), transforms, status=2)


def test_the_grammar_allows_lines_quotes_and_repeated_keys():
    calls = parse_transforms('\n a\n\tb(k=1, k="x, (y)" other=-./_ , empty="")c() ')
    assert calls == [("a", {}), ("b", {"k": ["1", "x, (y)"], "other": ["-./_"], "empty": [""]}), ("c", {})]
