"""A node that fails only if it is reached must not stop the model from loading."""

import numpy as np
import pytest

import tftrim
from support import oracle
from support.graphs import function, graph
from support.oracle import tf
from support.rewrites import check_answers
from support.saved_models import assert_answers

INPUTS, X = "x: f32[0,2]; p: bool[]", np.zeros((0, 2), "float32")
EMPTY = "TensorListStack(TensorListReserve(Shape(t), Size(t), element_dtype=f32), Shape(t), element_dtype=f32)"
LAST_OF_NONE = f"StridedSlice({EMPTY}, [-1], [0], [1], shrink_axis_mask=1)"


def test_in_an_arm_of_a_switch():
    text = f"a, b = Switch(x, p); t = Identity(b)\nwith t: s = {LAST_OF_NONE}\ny = Identity(Merge(Identity(a), s))"
    result = check_answers(INPUTS, text, feeds=[{"x": X, "p": False}])
    with pytest.raises(tf.errors.InvalidArgumentError, match="out of bounds"):
        oracle.run(result, ["y"], {"x": X, "p": True})


def test_in_a_branch_function(tmp_path):
    arms = [function("fail", "t: f32", f"r = {LAST_OF_NONE}", "r"), function("keep", "t: f32", "r = Neg(t)", "r")]
    text = "y = StatelessIf(p, x, then_branch=fn('fail'), else_branch=fn('keep'), Tout=[f32])"
    tftrim.optimize(graph(INPUTS, text, functions=arms), outputs="y").save(f"{tmp_path}/out/")
    assert_answers(tmp_path / "out", [("serving_default", {"x": X, "p": False})], [{"y": X}])


def hidden(text):
    return f"PlaceholderWithDefault({text}, shape=None)"


IMAGE = "Reshape(x, [1, 2, 2, 1])"
REFUSED = [
    f"BiasAdd({hidden('x')}, [1.0, 2.0], data_format='NCHW')",
    f"BiasAddGrad({hidden('x')}, data_format='NCHW')",
    f"Fill({hidden('Size(x)')}, Sum(x, [0, 1]))",
    f"Fill(Shape(x), {hidden('Reshape(Sum(x, [0, 1]), [1])')})",
    f"Range(0, {hidden('Reshape(Size(Where(x)), [1])')}, 1)",
    f"ConcatV2(x, Neg(x), {hidden('[1]')})",
    f"Reshape(x, {hidden('4')})",
    f"MaxPoolV2({IMAGE}, {hidden('[[1, 2], [2, 1]]')}, [1, 1, 1, 1], padding='VALID')",
    f"ScatterNdNonAliasingAdd(Sum(x, 0), {hidden('[1, 0]')}, Sum(x, 1))",
    f"MatrixDiagPartV3(x, [0, 1], {hidden('[7.0]')})",
]


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: text.partition("(")[0])
def test_a_rank_that_only_the_kernel_takes_stays_unknown(text):
    check_answers("x: f32[2,2]", f"y = {text}")
