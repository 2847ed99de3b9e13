"""What `verify` sees because it runs models as a server does, and on inputs that are not of ordinary size."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tftrim
from support.graphs import graph

RNG = np.random.default_rng(0)
AFFINE = {name: RNG.normal(size=64).astype("float32") for name in ("gamma", "beta")}


def layer_norm(scale):
    """oneDNN fuses this spelling, and puts 0.001 for the epsilon."""
    text = f"""
        mean = Mean(x, [2], keep_dims=True)
        variance = Mean(SquaredDifference(x, mean), [2], keep_dims=True)
        scale = {scale}
        y = Identity(AddV2(Mul(x, scale), Sub(beta, Mul(mean, scale))))
    """
    return graph("x: f32[1,4,64]", text, **AFFINE)


FUSED = layer_norm("Mul(Rsqrt(AddV2(variance, 1e-12)), gamma)")
APART = layer_norm("Mul(Abs(Rsqrt(AddV2(variance, 1e-12))), gamma)")


def test_a_difference_that_only_onednn_brings_in():
    (output,) = tftrim.verify(APART, FUSED).outputs
    assert output.status == "different"
    assert output.remark.startswith("with oneDNN")
    assert "at load" in output.remark


def test_an_original_that_is_served_wrongly_is_not_the_second_models_fault():
    result = tftrim.verify(FUSED, APART)
    assert result.verdict == "same"
    assert "change the original's answers" in result.outputs[0].remark


def test_a_model_for_onednn_need_not_run_without_it():
    kernel = RNG.normal(size=(1, 1, 3, 2)).astype("float32")
    last = "y = Transpose(Conv2D(Transpose(x, [0,2,3,1]), k, strides=[1,1,1,1], padding='VALID'), [0,3,1,2])"
    first = "y = Conv2D(x, k, strides=[1,1,1,1], padding='VALID', data_format='NCHW')"
    before, after = (graph("x: f32[n,3,4,4]", text, k=kernel) for text in (last, first))
    assert tftrim.verify(before, after).outputs[0].remark.startswith("without oneDNN, the second model fails")
    assert tftrim.verify(before, after, target="onednn").settings == ["with oneDNN"]
    result = tftrim.verify(after, before)
    assert result.verdict == "same"
    assert result.outputs[0].remark.startswith("without oneDNN, the original fails")


@pytest.mark.parametrize(
    ("before", "after", "inputs"),
    [
        ("y = FloorDiv(x, 41.0)", "y = Floor(Mul(x, 0.024390243))", "whole numbers"),
        ("y = Greater(Mean(x, 1), 3.0)", "y = GreaterEqual(Mean(x, 1), 3.0)", "small whole numbers"),
        ("y = Rsqrt(AddV2(Sum(Square(x), 1), 1e-12))", "y = Rsqrt(AddV2(Sum(Square(x), 1), 1e-7))", "very small"),
        ("y = Neg(x)", "y = Neg(Minimum(x, 3000.5))", "very large"),
    ],
)
def test_inputs_of_other_kinds_show_what_ordinary_ones_hide(before, after, inputs):
    (output,) = tftrim.verify(graph("x: f32[n,4]", before), graph("x: f32[n,4]", after)).outputs
    assert output.status == "different"
    assert inputs in output.remark


def test_rounding_at_an_extreme_scale_is_no_alarm():
    weights = RNG.normal(size=(16, 16)).astype("float32")
    before = graph("x: f32[n,16]", "y = Sin(MatMul(Mul(x, 0.3), w)); z = Exp(Mul(Mul(x, 0.1), 0.7))", w=weights)
    after = graph("x: f32[n,16]", "y = Sin(MatMul(x, w)); z = Exp(Mul(x, 0.07))", w=weights * np.float32(0.3))
    assert tftrim.verify(before, after).verdict == "same"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = Mul(Sin(Mul(x, 0.7)), 3.0)", "y = Mul(Sin(Mul(x, 0.70000005)), 3.0)"),
        ("y = Neg(x)", "y = Sub(Sub(x, x), x)"),
    ],
)
def test_exact_math_is_held_to_the_bit(before, after):
    before, after = graph("x: f32[n,4]", before), graph("x: f32[n,4]", after)
    assert tftrim.verify(before, after)
    assert "bits differ" in tftrim.verify(before, after, math="exact").outputs[0].remark
    assert tftrim.verify(before, before, math="exact")


def test_smaller_weights_have_a_limit():
    """Rounding to 8 bits loses the small rows, and they alone decide the answer."""
    weights = np.full((64, 32), 1e-3, "float32")
    weights[0] = 1
    rounded = np.round(weights * 127) / np.float32(127)
    before, after = (
        graph("x: f32[n,63]", "y = MatMul(Pad(Abs(x), [[0,0],[1,0]]), w)", w=w) for w in (weights, rounded)
    )
    assert tftrim.verify(before, after, metric="norm").verdict == "different"
    dense = graph("x: f32[n,64]", "y = MatMul(x, w)", w=RNG.normal(size=(64, 64)).astype("float32"))
    verification = tftrim.optimize(dense, weights="int8", verify=True, tolerance=0.05).summary["verification"]
    assert (verification["verdict"], verification["metric"]) == ("approximate", "norm")
    with pytest.raises(tftrim.ModelError, match="error is too large"):
        tftrim.optimize(dense, weights="int8", verify=True, tolerance=1e-4)


def test_no_model_inherits_the_onednn_kernels_of_another(tmp_path):
    """A kernel that was chosen for a filter in a variable would make a constant one look as slow."""
    path, filters = tmp_path / "model.pb", RNG.normal(size=(3, 3, 4, 4)).astype("float32")
    text = "y = Conv2D(RandomUniform([1, 8, 8, 4], dtype=f32), filters, strides=[1, 1, 1, 1], padding='SAME')"
    path.write_bytes(graph("", text, filters=filters).SerializeToString())
    script = f"""from tftrim.runtime.runner import Runner
runner = Runner()
runner.start(1)
for _ in range(2):
    runner.run(runner.load({str(path)!r}, None, [], True, False)[0], {{}}, ["y:0"], [])"""
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_VERBOSE": "profile_create"}
    log = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert sum("create:" in line and ",convolution," in line for line in log.splitlines()) == 2
