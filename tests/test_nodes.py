"""The public node utilities, on TensorFlow's message classes and on tftrim's."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf import text_format
from tensorflow.core.framework import op_def_pb2

from support.oracle import session, tf, v1
from tftrim import nodes
from tftrim.core import proto
from tftrim.core.errors import InputError, ModelError

FLOAT, INT32, INT64 = (dtype.as_datatype_enum for dtype in (tf.float32, tf.int32, tf.int64))
CLASSES = {"tensorflow": (v1.NodeDef, op_def_pb2.OpDef), "tftrim": (proto.NodeDef, proto.OpDef)}
T = {"T": "type: DT_FLOAT"}


@pytest.fixture(params=CLASSES)
def make(request):
    node_class, op_class = CLASSES[request.param]

    def node(op="NoOp", inputs=(), name="n", **attrs):
        message = node_class(name=name, op=op, input=inputs)
        for key, text in attrs.items():
            text_format.Parse(text, message.attr[key])
        return message

    return SimpleNamespace(node=node, op=lambda text: text_format.Parse(f'name: "Op" {text}', op_class()))


def imported(node, *input_types):
    """The node as TensorFlow sees it, after placeholders named a, b, c."""
    graph_def = v1.GraphDef(versions={"producer": 2000})
    for name, dtype in zip("abc", input_types):
        graph_def.node.add(name=name, op="Placeholder").attr["dtype"].type = dtype
    graph_def.node.add().ParseFromString(node.SerializeToString())
    return session(graph_def).graph.get_operations()[-1]


def codes(function, *arguments):
    try:
        function(*arguments)
    except ModelError as error:
        return [problem.code for problem in error.problems]
    return []


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("MatMul", ["a", "b", "^c"], T, []),
        ("Neg", ["a"], T | {"_private": "i: 1"}, []),
        ("Neg", ["a", "^b:0"], T, ["malformed-input"]),
        ("Neg", ["^b", "a"], T, ["control-order"]),
        ("Neg", ["a", "b"], T, ["input-count"]),
        ("AddN", ["a", "b"], T | {"N": "i: 3"}, ["input-count"]),
        ("AddN", [], T | {"N": "i: 0"}, ["bad-attr"]),
        ("Neg", ["a"], {"T": "s: 'float'"}, ["bad-attr"]),
        ("Invert", ["a"], T, ["bad-attr"]),
        ("Neg", ["a"], {}, ["missing-attr"]),
        ("Negate", ["a"], T, ["unknown-op"]),
        ("Neg", ["^b", "a", "c"], {}, ["control-order", "control-order", "missing-attr", "input-count"]),
    ],
)
def test_validate_agrees_with_tensorflow(make, op, inputs, attrs, expected):
    node = make.node(op, inputs, **attrs)
    assert codes(nodes.validate, node) == expected
    if not expected:
        assert imported(node, FLOAT, FLOAT, FLOAT).type == op
    elif expected != ["malformed-input"]:  # its importer looks for a node named "b:0"
        with pytest.raises((ValueError, tf.errors.OpError)):
            imported(node, FLOAT, FLOAT, FLOAT)


@pytest.mark.parametrize(
    ("op", "attrs", "definition", "message"),
    [
        ("Other", {}, "", "the definition is of Op"),
        ("Op", {"a": "i: 1"}, 'attr { name: "a" type: "int" } attr { name: "a" type: "int" }', "attr a 2 times"),
        ("Op", {"a": "i: 1"}, "", "newer TensorFlow"),
        ("Op", {}, 'attr { name: "a" type: "int" } attr { name: "b" type: "int" }', "needs attr a, b"),
        ("Op", {}, 'input_arg { name: "x" }', "gives arg x no type"),
        ("Const", {"dtype": "type: DT_FLOAT"}, None, "needs attr value"),
        ("Conv2d", {}, None, "did you mean Conv2D"),
    ],
)
def test_validate_says_why(make, op, attrs, definition, message):
    with pytest.raises(ModelError, match=message) as raised:
        nodes.validate(make.node(op, **attrs), None if definition is None else make.op(definition))
    assert str(raised.value).endswith(" [[{{node n}}]]")


def test_a_placeholder_is_a_valid_value(make):
    assert codes(nodes.validate, make.node("Neg", ["a"], T="placeholder: 'T'")) == []


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("ConcatV2", [FLOAT, FLOAT, INT32], T | {"N": "i: 2"}),
        ("ShapeN", [FLOAT, FLOAT], T | {"N": "i: 2", "out_type": "type: DT_INT64"}),
        ("IdentityN", [FLOAT, INT32], {"T": "list { type: [DT_FLOAT, DT_INT32] }"}),
        ("TopKV2", [FLOAT, INT32], T),
        ("VariableV2", [], {"dtype": "type: DT_FLOAT", "shape": "shape {}"}),
        ("Unpack", [FLOAT], T | {"num": "i: 0"}),
    ],
)
def test_port_types_agree_with_tensorflow(make, op, inputs, attrs):
    node = make.node(op, "abc"[: len(inputs)], **attrs)
    outputs = [tensor.dtype.as_datatype_enum for tensor in imported(node, *inputs).outputs]
    assert (nodes.input_types(node), nodes.output_types(node)) == (inputs, outputs)
    assert [nodes.input_type(node, port) for port in range(len(inputs))] == inputs
    assert [nodes.output_type(node, port) for port in range(len(outputs))] == outputs
    for port in (-1, len(outputs)):
        assert codes(nodes.output_type, node, port) == ["missing-port"]
    assert codes(nodes.input_type, node, len(inputs)) == ["missing-port"]


LISTS = """
    input_arg { name: "one" type: DT_INT32 is_ref: true }
    input_arg { name: "many" type: DT_INT64 number_attr: "N" }
    input_arg { name: "mixed" type_list_attr: "L" }
    output_arg { name: "out" type_attr: "T" number_attr: "N" }
"""


@pytest.mark.parametrize("count", [0, 2])
def test_ranges_are_consecutive(make, count):
    node = make.node("Op", N=f"i: {count}", L="list { type: [DT_FLOAT, DT_INT32] }", **T)
    ranges = {"one": range(1), "many": range(1, 1 + count), "mixed": range(1 + count, 3 + count)}
    assert nodes.input_ranges(node, make.op(LISTS)) == ranges
    assert nodes.output_ranges(node, make.op(LISTS)) == {"out": range(count)}
    assert nodes.input_types(node, make.op(LISTS)) == [INT32 + 100, *[INT64] * count, FLOAT, INT32]


@pytest.mark.parametrize("function", [nodes.output_types, nodes.output_ranges])
@pytest.mark.parametrize(
    ("definition", "attrs"),
    [
        (LISTS, T),
        (LISTS, {"N": "i: 1"}),
        (LISTS, T | {"N": "i: -1"}),
        (LISTS, T | {"N": "i: 4294967296"}),
        ('output_arg { name: "out" }', {}),
        ('output_arg { name: "out" number_attr: "N" }', {"N": "i: 0"}),
    ],
)
def test_an_arg_needs_a_type_and_a_length(make, function, definition, attrs):
    assert codes(function, make.node("Op", **attrs), make.op(definition)) == ["bad-attr"]


def test_defaults_are_those_of_tensorflow_and_never_overwrite(make):
    node = make.node("MatMul", ["a", "b"], transpose_a="b: true", **T)
    before, complete = node.SerializeToString(deterministic=True), imported(node, FLOAT, FLOAT).node_def
    nodes.add_defaults(node)
    assert "transpose_b" in node.attr and nodes.attrs_equal(node.attr, complete.attr)
    nodes.strip_defaults(node)
    assert node.SerializeToString(deterministic=True) == before


@pytest.mark.parametrize(
    ("value", "kind"), [("text", "string"), (3, "int"), (0.5, "float"), (True, "bool"), ([1, 2], "list(int)")]
)
def test_add_attr(make, value, kind):
    node = make.node()
    nodes.add_attr(node, "a", value)
    nodes.add_attr(node, "a", v1.AttrValue(i=9))
    nodes.add_attr(node, "b", v1.AttrValue(i=9))
    assert (nodes.get_attr(node, "a", kind), node.attr["b"].i) == (value, 9)


def test_wrong_arguments_change_nothing(make):
    node = make.node()
    for value in (None, [1, "a"]):
        with pytest.raises(InputError):
            nodes.add_attr(node, "a", value)
    with pytest.raises(InputError):
        nodes.get_attr(node, "a", "integer", 0)
    assert not node.attr


@pytest.mark.parametrize(
    "name", ["a", "0", ".a", "a/b-c_d.e", "a>b", "a>", "a>_b", "_a", "-a", "/a", "a b", "é", "a\n"]
)
def test_names_agree_with_tensorflow(make, name):
    try:
        is_accepted = imported(make.node(name=name)).name == name
    except (ValueError, tf.errors.OpError):
        is_accepted = False
    assert codes(nodes.validate_syntax, make.node(name=name)) == ([] if is_accepted else ["illegal-name"])


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["a", "a:0", "a:10", "^a"], []),
        (["^a", "a"], ["control-order"]),
        *[([bad], ["malformed-input"]) for bad in ("a:01", "a:", "a:-1", "a:b", "a:0:0", "^a:0", "^", "", "_a")],
    ],
)
def test_input_syntax(make, inputs, expected):
    assert codes(nodes.validate_syntax, make.node(inputs=inputs)) == expected


PARTIAL = "shape { dim { size: 2 } dim { size: -1 } }"


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("i: 4294967296", "int", 1 << 32),
        ("i: -2147483648", "int32", -(1 << 31)),
        ("type: DT_INT64", "type", INT64),
        (PARTIAL, "shape", (2, None)),
        ("shape { unknown_rank: true }", "shape", None),
        ("shape { dim { size: 2 } }", "static_shape", (2,)),
        ("list { s: ['a', 'b'] }", "list(string)", ["a", "b"]),
        ("list { shape {} }", "list(shape)", [()]),
        ("list {}", "list(func)", []),
    ],
)
def test_typed_reads(make, text, kind, expected):
    assert nodes.get_attr(make.node(a=text), "a", kind) == expected


def test_reading_tensors_and_functions(make):
    node = make.node(
        t="tensor { dtype: DT_INT32 tensor_shape { dim { size: 3 } } int_val: [1, 2] }", f="func {name: 'g'}"
    )
    expected = tf.make_ndarray(v1.AttrValue.FromString(node.attr["t"].SerializeToString()).tensor)
    np.testing.assert_array_equal(nodes.get_attr(node, "t", "tensor"), expected, strict=True)
    assert nodes.get_attr(node, "f", "func").name == "g"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("s: 'a'", "int"),
        ("i: 1", "list(int)"),
        ("list { i: 1 }", "list(float)"),
        ("i: 2147483648", "int32"),
        ("list { i: [1, -2147483649] }", "list(int32)"),
        (PARTIAL, "static_shape"),
        ("shape { dim { size: -2 } }", "shape"),
        ("tensor { dtype: DT_FLOAT tensor_content: 'abc' }", "tensor"),
    ],
)
def test_failed_reads(make, text, kind):
    assert codes(nodes.get_attr, make.node(a=text), "a", kind) == ["bad-attr"]
    assert nodes.get_attr(make.node(a=text), "a", kind, False) is False


@pytest.mark.parametrize(("name", "cites"), [("a", True), ("_a", False)])
def test_an_absent_attr_cites_the_node_unless_it_is_internal(make, name, cites):
    node = make.node()
    with pytest.raises(ModelError) as raised:
        nodes.get_attr(node, name, "string")
    assert ("{{node n}}" in str(raised.value)) == cites
    assert nodes.get_attr(node, name, "string", "") == "" and not node.attr


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"x": "i: 1", "y": "f: nan"}, {"y": "f: nan", "x": "i: 1"}, True),
        ({"x": "i: 1"}, {"x": "f: 1"}, False),
        ({"x": "i: 1"}, {"x": "i: 1", "y": "i: 1"}, False),
        ({"x": "tensor { dtype: DT_INT8 int_val: 97 }"}, {"x": "tensor { dtype: DT_INT8 tensor_content: 'a' }"}, False),
    ],
)
def test_attrs_equal(make, a, b, expected):
    assert nodes.attrs_equal(make.node(**a).attr, make.node(**b).attr) is expected


def test_summary(make):
    node = make.node("Op", ["x:0", "^y"], b="i: 2", a="i: 1")
    assert nodes.summarize(node) == "{{node n}} = Op[a=1, b=2](x:0, ^y)"
    node.device = "d"
    assert nodes.summarize(node) == '{{node n}} = Op[a=1, b=2, _device="d"](x:0, ^y)'
    assert nodes.summarize_attrs(node.attr) == "[a=1, b=2]"


@pytest.mark.parametrize(
    "text",
    [
        r"s: 'a\n\"\303'",
        f"s: '{'x' * 100}'",
        "f: 0.1",
        "b: true",
        "type: DT_HALF",
        PARTIAL,
        "shape { unknown_rank: true }",
        "list { i: [1, 2] }",
        "func { name: 'f' attr { key: 'T' value { placeholder: 'U' } } }",
        "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 5 } } float_val: [1, 2.5] }",
    ],
)
def test_summary_agrees_with_tensorflow(make, text):
    node = make.node("InfeedEnqueuePrelinearizedBuffer", ["a"], device_ordinal="i: 0", _shown=text)
    operation = imported(node, tf.variant.as_datatype_enum)
    with pytest.raises(tf.errors.OpError) as raised:  # TensorFlow quotes the attrs for which it has no kernel
        v1.Session(graph=operation.graph).run(operation)
    shown = nodes.summarize_attrs({"_shown": node.attr["_shown"]})[1:-1]
    assert f"[{shown}, " in str(raised.value) or f", {shown}]" in str(raised.value)


def test_cite(make):
    node = make.node()
    assert nodes.cite("bad", node) == "bad [[{{node n}}]]"
    assert nodes.cite("{{node m}} is bad", node) == "{{node m}} is bad [[n]]"
    assert nodes.cite("{{node m}} is bad", node, allow_repeats=True) == "{{node m}} is bad [[{{node n}}]]"
    node.experimental_debug_info.original_node_names[:] = ["a", "b"]
    assert nodes.cite("bad", node) == "bad [[{{node a}}, {{node b}}]]"


def test_merge_debug_info(make):
    source, target = make.node(name="s"), make.node(name="t")
    nodes.merge_debug_info(source, target)
    assert target.experimental_debug_info.original_node_names == ["s"]
    source.experimental_debug_info.original_node_names[:] = ["z", "a", "s"]
    source.name = "ignored"
    nodes.merge_debug_info(source, target)
    assert target.experimental_debug_info.original_node_names == ["a", "s", "z"]


@pytest.mark.parametrize(("op", "frame"), [("Enter", b"p/loop_1"), ("RefEnter", b"p/loop_1"), ("Other", b"loop")])
def test_add_affixes(make, op, frame):
    node = make.node(op, ["x"], frame_name="s: 'loop'", _class="list { s: 'loc:@x' }")
    nodes.add_affixes(node, "p/", "_1")
    assert (node.name, node.attr["frame_name"].s) == ("p/n_1", frame)
    assert (node.input, nodes.colocations(node)) == (["x"], ["x"])


def test_an_enter_needs_its_frame_name(make):
    node = make.node("Enter")
    assert codes(nodes.add_affixes, node, "p/") == ["missing-attr"]
    assert node == make.node("Enter")


def test_colocation(make):
    node = make.node(_class="list { s: ['other', 'loc:@c'] }")
    assert nodes.colocations(node) == ["c"]
    nodes.colocate(node, ["a", "b", "a"])
    assert node.attr["_class"].list.s == [b"loc:@a", b"loc:@b", b"other"]
    assert imported(node, FLOAT, FLOAT).colocation_groups() == [b"loc:@a", b"loc:@b"]
    plain = make.node(_class="list { s: 'loc:@c' }")
    nodes.colocate(plain, [])
    assert not plain.attr and nodes.colocations(plain) == []


def test_every_function_is_documented():
    page = Path(__file__).parents[1] / "docs" / "node-utilities.md"
    assert all(f"`{name}(" in page.read_text() for name in nodes.__all__)
