import numpy as np
import pytest

from support.rewrites import check_rewrite, check_unchanged, op_types

FILTERS = np.random.default_rng(0).normal(0, 0.02, (3, 3, 64, 72)).astype("float32")


def convolution(padding="SAME", stride=1, more=""):
    return f"y = Conv2D(x, w, strides=[1, {stride}, {stride}, 1], padding='{padding}'{more})"


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("size", ["16,16", "15,21"])
def test_tiles_give_the_convolution(padding, size):
    result = check_rewrite("use-winograd", f"x: f32[n,{size},64]", convolution(padding), math="fast", w=FILTERS)
    assert "Conv2D" not in op_types(result)


@pytest.mark.parametrize(
    ("shape", "text", "math"),
    [
        ("16,16,64", convolution(), "safe"),
        ("16,16,64", convolution(stride=2), "fast"),
        ("16,16,64", convolution(more=", dilations=[1, 2, 2, 1]"), "fast"),
        ("16,16,128", convolution(), "fast"),
        ("7,7,64", convolution(), "fast"),
        ("h,16,64", convolution(), "fast"),
    ],
)
def test_other_convolutions_stay(shape, text, math):
    check_unchanged("use-winograd", f"x: f32[n,{shape}]", text, math=math, w=FILTERS)
