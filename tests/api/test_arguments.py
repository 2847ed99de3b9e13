"""Arguments mean what people type, and one that can have no effect says so."""

import numpy as np
import pytest
import tensorflow as tf

import tftrim
from support.graphs import graph


def fixed(declaration, text):
    (node,) = tftrim.optimize(graph(f"k: {declaration}", "y = Identity(k)"), values={"k": text}).to_graph_def().node
    return tf.make_ndarray(node.attr["value"].tensor).tolist()


@pytest.mark.parametrize(
    ("declaration", "text", "expected"),
    [
        ("f32[]", "1.", 1),
        ("f32[]", ".5", 0.5),
        ("f32[]", "+1e3", 1000),
        ("f32[]", "-inf", -np.inf),
        ("f32[]", "Infinity", np.inf),
        ("f32[]", "NaN", np.nan),
        ("f32[n]", "[1., -.5, nan]", [1, -0.5, np.nan]),
        ("f32[n]", "1, 2", [1, 2]),
        ("i32[n,2]", "((1, 2), (3, 4.))", [[1, 2], [3, 4]]),
        ("i32[n]", "[]", []),
        ("bool[]", "False", False),
        ("u64[n]", f"[1, {2**63 + 1}]", [1, 2**63 + 1]),
        ("string[n]", '["en", "a,b"]', [b"en", b"a,b"]),
        ("string[n,1]", "[['en']]", [[b"en"]]),
        ("string[n]", "[en, new york]", [b"en", b"new york"]),
        ("string", '["en"]', [b"en"]),
        ("string", "[CLS]", b"[CLS]"),
        ("string[]", '["en"]', b'["en"]'),
    ],
)
def test_a_value_is_read_as_people_type_it(declaration, text, expected):
    np.testing.assert_equal(fixed(declaration, text), expected)


@pytest.mark.parametrize(
    ("declaration", "text"),
    [
        ("i32[]", "1.5"),
        ("i32[]", "inf"),
        ("u8[]", "256"),
        ("bool[]", "2"),
        ("f32[]", "1e39"),
        ("f32[]", ""),
        ("f32[n]", "[1, [2]]"),
        ("f32[]", "one"),
        ("string[n]", [1]),
    ],
)
def test_a_value_that_does_not_fit_is_refused(declaration, text):
    with pytest.raises(tftrim.InputError, match="is not a value for k"):
        fixed(declaration, text)


def test_an_inner_input_can_be_set():
    model = tftrim.optimize(graph("x: f32[2]; t: f32[]", "h = Relu(t); y = Mul(x, h)"), inputs="x,h", values={"h": "3"})
    nodes = model.to_graph_def().node
    assert [node.name for node in nodes if node.op == "Placeholder"] == ["x"]
    assert [tf.make_ndarray(node.attr["value"].tensor) for node in nodes if node.op == "Const"] == [3]


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"shapes": {"x": "?,4"}}, "--shape cannot free"),
        ({"shapes": {"x": "batch,4"}}, "--shape cannot free"),
        ({"only": "fold-scales", "math": "exact"}, "fold-scales does not run, since it needs --math safe"),
        ({"enable": "fold-scales", "math": "exact"}, "fold-scales does not run, since it needs --math safe"),
        ({"strip_asserts": True, "skip": "strip-asserts"}, "strip-asserts does not run, since it is skipped"),
    ],
)
def test_an_option_without_effect_says_so(options, note):
    source = graph("x: f32[1,4]", "y = Exp(x)")
    assert any(each.startswith(note) for each in tftrim.optimize(source, **options).notes)
    assert not tftrim.optimize(source, inputs="x", outputs="y", shapes={"x": "1,4"}, only="fold-scales").notes
