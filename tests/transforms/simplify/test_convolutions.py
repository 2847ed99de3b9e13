"""Padding and dilation move into a convolution only where it then reads the same elements."""

import numpy as np
import pytest

from support import oracle
from support.rewrites import check_rewrite, check_unchanged

rng = np.random.default_rng(0)
ARRAYS = {
    name: rng.uniform(-1, 1, shape).astype("float32")
    for name, shape in {"w": (3, 3, 2, 2), "even": (2, 4, 2, 2), "w1": (1, 3, 2, 2)}.items()
}
ANY_SIZE = "x: f32[1,h,v,2]"


def options_for(inputs, sizes=(3, 1, 2)):
    """No input is empty, since oneDNN's convolution then gives a result of the wrong shape."""
    return {"feeds": oracle.sample_feeds(inputs, sizes), **ARRAYS}


def pad(before, after, value="x"):
    return f"Pad({value}, [[0,0],[{before},{after}],[{before},{after}],[0,0]])"


def conv(value, padding, op="Conv2D", weights="w", stride=1, dilation=1):
    attrs = f'strides=[1,{stride},{stride},1], dilations=[1,{dilation},{dilation},1], padding="{padding}"'
    return f"{op}({value}, {weights}, {attrs})"


@pytest.mark.parametrize(
    ("inputs", "padded", "options"),
    [
        (ANY_SIZE, pad(1, 1), {}),
        (ANY_SIZE, "PadV2(x, [[0,0],[1,1],[1,1],[0,0]], 0.0)", {}),
        (ANY_SIZE, "Pad(x, [[0,0],[0,1],[1,2],[0,0]])", {"weights": "even"}),
        (ANY_SIZE, pad(2, 2), {"dilation": 2}),
        ("x: f32[n,4,4,2]", pad(0, 1), {"stride": 2}),
        ("x: f32[n,5,5,2]", pad(1, 1), {"stride": 2, "op": "DepthwiseConv2dNative"}),
    ],
)
def test_padding_folds(inputs, padded, options):
    before, after = conv(padded, "VALID", **options), conv("x", "SAME", **options)
    check_rewrite("fold-padding", inputs, f"y = {before}", f"y = {after}", **options_for(inputs))


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        ("x: f32[n,4,4,2]", conv(pad(1, 1), "VALID", stride=2)),
        ("x: f32[n,4,4,2]", conv(pad(2, 0), "VALID")),
        ("x: f32[n,4,4,2]", conv(pad(1, 1), "SAME")),
        ("x: f32[n,4,4,2]", conv("PadV2(x, [[0,0],[1,1],[1,1],[0,0]], 1.0)", "VALID")),
        ("x: f32[n,4,4,2]", conv("Pad(x, [[0,1],[1,1],[1,1],[0,0]])", "VALID")),
        (ANY_SIZE, conv(pad(1, 1), "VALID", stride=2)),
    ],
)
def test_padding_stays(inputs, text):
    check_unchanged("fold-padding", inputs, f"y = {text}", **options_for(inputs, sizes=(3, 2)))


def atrous(pads, crops, padding="VALID", blocks=("[2,2]", "[2,2]"), **options):
    layer = conv(f"SpaceToBatchND(x, {blocks[0]}, [{pads},{pads}])", padding, **options)
    return f"y = BatchToSpaceND({layer}, {blocks[1]}, [{crops},{crops}])"


@pytest.mark.parametrize(
    ("size", "pads", "crops", "padding"),
    [(6, [2, 2], [0, 0], "SAME"), (5, [2, 3], [0, 1], "SAME"), (7, [0, 1], [0, 1], "VALID")],
)
def test_dilation_folds(size, pads, crops, padding):
    after = f"y = {conv('x', padding, dilation=2)}"
    inputs = f"x: f32[n,{size},{size},2]"
    check_rewrite("fold-dilations", inputs, atrous(pads, crops), after, **options_for(inputs))


def test_dilation_folds_for_an_input_of_any_size():
    text = """
        extra = FloorMod(Slice(Shape(x), [1], [2]), 2)
        pads = Pack([2,2], AddV2(extra, 2), axis=1); crops = Pack([0,0], extra, axis=1)
        t = Conv2D(SpaceToBatchND(x, [2,2], pads), w, strides=[1,1,1,1], padding="VALID")
        y = BatchToSpaceND(t, [2,2], crops)
    """
    feeds = oracle.sample_feeds(ANY_SIZE, sizes=(5, 1, 4))
    check_rewrite("fold-dilations", ANY_SIZE, text, f"y = {conv('x', 'SAME', dilation=2)}", feeds=feeds, **ARRAYS)


def test_dilation_folds_in_one_dimension():
    layer = conv("ExpandDims(SpaceToBatchND(x, [3], [[3,5]]), -3)", "VALID", weights="w1")
    text = f"y = BatchToSpaceND(Squeeze({layer}, squeeze_dims=[-3]), [3], [[0,2]])"
    inputs = "x: f32[n,7,2]"
    check_rewrite("fold-dilations", inputs, text, ops="ExpandDims Conv2D Squeeze", **options_for(inputs))


@pytest.mark.parametrize(
    "text",
    [
        atrous([4, 0], [0, 0]),
        atrous([0, 0], [1, 0]),
        atrous([0, 0], [0, 0], padding="SAME"),
        atrous([2, 2], [0, 0], stride=2),
        atrous([2, 2], [0, 0], dilation=2),
        atrous([2, 2], [0, 0], blocks=("[2,2]", "[4,1]")),
        atrous([2, 2], [0, 0], op="DepthwiseConv2dNative"),
    ],
)
def test_dilation_stays(text):
    check_unchanged("fold-dilations", "x: f32[2,6,6,2]", text, **ARRAYS)
