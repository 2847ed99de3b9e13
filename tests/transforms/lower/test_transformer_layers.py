import numpy as np
import pytest

from support.layers import ATTENTIONS, LAYER_NORMS, LEAN_LAYER_NORM, TOKENS, WEIGHTS
from support.rewrites import check_rewrite, check_unchanged, op_types

INPUTS = f"{TOKENS}; keep: bool[n,1,t,t]"
RANDOM = np.random.default_rng(0)
TOKEN_VALUES = RANDOM.normal(size=(4, 5, 8)).astype("f")
TOKEN_VALUES[1, 4, 0], TOKEN_VALUES[2, 4, 0], TOKEN_VALUES[3, 4] = np.nan, np.inf, 1e15 * TOKEN_VALUES[3, 4]
KEPT = np.tile(np.tri(5, k=-1, dtype=bool), (4, 1, 1, 1))
"""The first row is all mask, and no row keeps the last token."""
OPTIONS = {"also": None, "feeds": [{"x": TOKEN_VALUES, "keep": KEPT}], **WEIGHTS}
NORMED = LEAN_LAYER_NORM.replace("y =", "z =") + "\n" + ATTENTIONS["Keras 3"].replace("(x,", "(z,")


@pytest.mark.parametrize(
    ("selection", "op"),
    [
        ("SelectV2(keep, s, -2e38)", "AddV2"),
        ("SelectV2(keep, s, -1e9)", "Minimum"),
        ("SelectV2(keep, -1e9, s)", "Minimum"),
    ],
)
def test_a_mask_on_bounded_scores_needs_no_select(selection, op):
    result = check_rewrite("add-masks", INPUTS, NORMED.replace("SelectV2(keep, s, -2e38)", selection), **OPTIONS)
    nodes = {node.name: node for node in result.node}
    assert [nodes[node.input[0]].op for node in result.node if node.op == "Softmax"] == [op]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(ATTENTIONS["Keras 3"], id="scores may overflow"),
        pytest.param(NORMED.replace("-2e38", "-5.0"), id="scores may lie below the filler"),
        pytest.param(NORMED.replace("(z, wv", "(Cast(IsNan(z), DstT=f32), wv"), id="the values hide no NaN"),
    ],
)
def test_a_select_that_hides_something_stays(text):
    check_unchanged("add-masks", INPUTS, text, **OPTIONS)


def test_a_causal_and_a_padding_mask_become_one():
    padded = ATTENTIONS["GPT-2"].replace("Softmax(", "Softmax(AddV2(Mul(Cast(keep, DstT=f32), -1e4), ")
    padded = padded.replace(")), vt", "))), vt")
    check_rewrite("merge-masks", INPUTS, padded, **OPTIONS)
    check_unchanged("merge-masks", INPUTS, padded.replace("Sub(1.0, m)", "Sub(2.0, m)"), **OPTIONS)


@pytest.mark.parametrize("sizes", ["n,8192", "2,4096"])
def test_onednn_gets_its_own_layer_norm_where_that_is_large(sizes):
    options = {"also": None, "target": "onednn", **WEIGHTS}
    result = check_rewrite("fuse-large-layer-norms", f"x: f32[{sizes},8]", LAYER_NORMS["Keras 3"], **options)
    assert "FusedBatchNormV3" in op_types(result)


def test_a_layer_norm_that_may_be_small_is_only_fused_on_request():
    check_unchanged("fuse-large-layer-norms", TOKENS, LEAN_LAYER_NORM, target="onednn", **WEIGHTS)
    check_unchanged("fuse-all-layer-norms", TOKENS, LEAN_LAYER_NORM, target="cpu", **WEIGHTS)
    check_rewrite("fuse-all-layer-norms", TOKENS, LEAN_LAYER_NORM, target="onednn", also=None, **WEIGHTS)
