"""The rules for what recurrent layers leave around their cells."""

import pytest

from support.rewrites import check_rewrite, check_unchanged

X = "x: f32[n,2]"
GATES = "a, b = Split(1, BiasAdd(MatMul(x, [[1.0, 2.0, 3.0, 4.0], [0.5, 0.0, 1.0, 2.0]]), BIAS), num_split=2)\n"


def gates(text, bias="[0.0, 0.5, 1.0, 1.5]"):
    return GATES.replace("BIAS", bias) + text


def test_a_trial_step_goes():
    check_rewrite("fill-without-model", X, "y = ZerosLike(Tanh(Exp(Sigmoid(x))))", ops="Shape Fill")


@pytest.mark.parametrize("text", ["y = ZerosLike(Tanh(x))", "y_step = Tanh(Exp(Sigmoid(x))); y = ZerosLike(y_step)"])
def test_a_model_that_is_cheap_or_needed_stays(text):
    check_unchanged("fill-without-model", X, text)


def test_a_forget_bias_joins_the_bias():
    after = gates("y = Mul(Tanh(a), Sigmoid(b))", "[0.0, 0.5, 2.0, 2.5]")
    check_rewrite("fold-gate-shifts", X, gates("y = Mul(Tanh(a), Sigmoid(Add(b, 1.0)))"), after)


@pytest.mark.parametrize(
    ("text", "math"),
    [
        (gates("y = Mul(a, Add(b, 1.0))"), "exact"),
        (gates("y = Mul(b, Add(b, 1.0))"), "safe"),
        (gates("y = Mul(a, Add(b, 1e6))"), "safe"),
        (gates("y = Mul(a, Add(b, [[[1.0]]]))"), "safe"),
        (gates("y = Mul(a, Add(b, 1.0))").replace("Split(1,", "Split(0,"), "safe"),
        (gates("y = Mul(a, Add(b, 1.0))", "Tile(Sum(x, 0), [2])"), "safe"),
    ],
)
def test_other_shifts_stay(text, math):
    check_unchanged("fold-gate-shifts", X, text, math=math)


def stacked(*positions, length=2):
    items = f"TensorListReserve(-1, {length}, element_dtype=f32)"
    for position, op in zip(positions, ("Exp", "Neg", "Tanh")):
        items = f"TensorListSetItem({items}, {position}, {op}(x))"
    return f"y = TensorListStack({items}, -1, element_dtype=f32)"


def test_a_list_that_is_set_item_by_item_is_packed():
    check_rewrite("pack-list-items", X, stacked(1, 0, 1), "y = Pack(Neg(x), Tanh(x))")


@pytest.mark.parametrize("text", [stacked(0, 0), stacked(0, 1, length=3), stacked(0, "Minimum(Size(x), 1)")])
def test_a_list_with_unset_items_stays(text):
    check_unchanged("pack-list-items", X, text)
