"""Which constants are computed, and which are left for TensorFlow because NumPy might answer otherwise."""

import pytest

from support.samples import Inferred, Sample
from tftrim.semantics import evaluate

LEFT_ALONE = [
    "Mul(1e-40, 1e20)",
    "Mul(1e-30, 1e-10)",
    "Greater(1e-40, 0.0)",
    "AddV2(f64([1e-310, 1.0]), 0.0)",
    "Mul(bf16(1e-39), 2.0)",
    "FloorDiv(1, 0)",
    "Mod([1, 2], [1, 0])",
    "Div(-2147483648, -1)",
    "Pow(2, -1)",
    "Cast(nan, DstT=i32)",
    "Cast(3e9, DstT=i32)",
    "Cast(-1.0, DstT=u8)",
    "Cast(1.1, DstT=bf16, Truncate=True)",
    "Maximum(0.0, -0.0)",
    "ArgMax([1.0, nan], 0)",
    "Sum(f16([1.0, 2.0]), 0)",
    "Mean(i32([]), 0)",
    "MatMul([[0.0]], [[inf]])",
    "GatherV2([1, 2], -1, 0)",
    "GatherV2([1, 2], 2, 0)",
    "TensorScatterUpdate([1, 2], [[0], [0]], [3, 4])",
    "DynamicStitch([0, 2], [1, 2])",
    "MirrorPad([1, 2], [[2, 0]], mode='REFLECT')",
    "Range(0.0, 2.0, 0.1)",
]


def evaluated(call):
    node = Inferred(Sample("", f"y = {call}")).last
    return evaluate(node, [value.tensor for value in node.inputs], may_round=True)


@pytest.mark.parametrize("call", LEFT_ALONE)
def test_left_alone(call):
    assert evaluated(call) is None


def test_a_denormal_can_be_moved():
    (result,) = evaluated("Reshape([1e-40], [])")
    assert result.array() > 0


@pytest.mark.parametrize(
    "call",
    [
        "Fill([10000, 10000], 1.0)",
        "BroadcastTo(1.0, [10000, 10000])",
        "Tile([[1.0]], [10000, 10000])",
    ],
)
def test_a_repeated_value_stays_one_element(call):
    (result,) = evaluated(call)
    assert (result.shape, result.stored_bytes) == ((10000, 10000), 4)
