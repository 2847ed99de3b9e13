import numpy as np
import pytest

import tftrim
from support.graphs import graph
from support.rewrites import check_rewrite, check_unchanged
from support.saved_models import meta_graph

RANDOM = np.random.default_rng(0)
SHAPES = {"up": (128, 512), "down": (512, 8), "square": (512, 512), "b": 512, "odd": (128, 520)}
SHAPES |= {"grow": (1, 1, 128, 512), "twin": (1, 1, 128, 512), "shrink": (1, 1, 512, 8), "grouped": (1, 1, 256, 8)}
SHAPES |= {"depthwise": (3, 3, 512, 1)}
ARRAYS = {name: RANDOM.normal(0, 0.05, shape).astype("float32") for name, shape in SHAPES.items()}
ROWS, IMAGE = "x: f32[n,128]", "x: f32[n,2,2,128]"
DENSE = "BiasAdd(MatMul(x, up), b)"


def convolved(x, filters, op="Conv2D"):
    return f"{op}({x}, {filters}, strides=[1, 1, 1, 1], padding='SAME')"


def weight_shapes(graph_def):
    tensors = [node.attr["value"].tensor for node in graph_def.node if node.op == "Const"]
    shapes = [tuple(dim.size for dim in tensor.tensor_shape.dim) for tensor in tensors]
    return sorted(shape for shape in shapes if len(shape) > 1)


@pytest.mark.parametrize(
    ("text", "ops", "shapes"),
    [
        (f"y = MatMul(Relu({DENSE}), down)", "BiasAdd MatMul MatMul Relu", [(128, 528), (528, 8)]),
        (f"y = MatMul({DENSE}, square)", "BiasAdd MatMul MatMul Slice", [(128, 528), (528, 528)]),
        (f"y = Softmax({DENSE})", "BiasAdd MatMul Slice Softmax", [(128, 528)]),
        (f"y = {DENSE}; y2 = MatMul(y, down)", "BiasAdd MatMul MatMul Slice", [(128, 528), (528, 8)]),
        (f"y = Mul({DENSE}, Tile(x, [1, 4]))", "BiasAdd MatMul Mul Slice Tile", [(128, 528)]),
        (f"y = MatMul(Mul({DENSE}, Sum(x, [1], keep_dims=True)), down)", None, [(128, 528), (528, 8)]),
    ],
)
def test_a_dense_layer_gets_more_columns(text, ops, shapes):
    assert weight_shapes(check_rewrite("pad-dense-layers", ROWS, text, ops=ops, **ARRAYS)) == shapes


def test_infinities_stay_infinities():
    x = np.zeros((3, 128), "float32")
    x[:, 0] = np.inf, -np.inf, np.nan
    arrays = {name: np.abs(array) for name, array in ARRAYS.items()}
    check_rewrite("pad-dense-layers", ROWS, f"y = MatMul(Elu({DENSE}), down)", feeds=[{"x": x}], **arrays)


def test_a_widened_tensor_gives_up_its_name():
    result = check_rewrite("pad-dense-layers", ROWS, f"h = {DENSE}; y = MatMul(h, down)", **ARRAYS)
    assert "h" not in {node.name for node in result.node}


def test_in_a_loop():
    text = """
        i = loop_variable(0); h = loop_variable(x)
        with i: go = LoopCond(Less(i, 2))
        stop, j = Switch(i, go); done, g = Switch(h, go); k = Identity(j)
        with k: n = back_edge(i, AddV2(k, 1)); m = back_edge(h, Softmax(MatMul(g, square)))
        y = Exit(done)
    """
    check_rewrite("pad-dense-layers", "x: f32[n,512]", text, **ARRAYS)


def test_channels_stay_wide_through_a_residual_sum():
    h = f"Relu(AddV2(BiasAdd({convolved('x', 'grow')}, b), {convolved('Abs(x)', 'twin')}))"
    h = convolved(h, "depthwise", "DepthwiseConv2dNative")
    text = f"h = {h}; y = {convolved('h', 'shrink')}; y2 = MatMul(Mean(h, [1, 2]), down)"
    result = check_rewrite("pad-channels", IMAGE, text, **ARRAYS)
    assert weight_shapes(result) == [(1, 1, 128, 528), (1, 1, 128, 528), (1, 1, 528, 8), (3, 3, 528, 1), (528, 8)]


def test_groups_read_the_channels_that_they_had():
    text = f"y = {convolved(convolved('x', 'grow'), 'grouped')}"
    check_rewrite("pad-channels", IMAGE, text, ops="Conv2D Conv2D Slice", **ARRAYS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("y = MatMul(x, odd)", {}),
        (f"y = Floor({DENSE})", {}),
        (f"y = {DENSE}", {"math": "exact"}),
        (f"y = {DENSE}", {"target": "gpu"}),
        ("w = Const(up); y = MatMul(x, w); y2 = GatherV2(w, ArgMax(x, 1), 0)", {}),
    ],
)
def test_other_layers_stay(text, options):
    check_unchanged("pad-dense-layers", ROWS, text, **options, **ARRAYS)


@pytest.mark.parametrize(
    ("options", "variables"),
    [({}, 1), ({"target": "gpu"}, 2), ({"enable": "keep-matrices-constant"}, 0), ({"skip": "constant-weights"}, 2)],
)
def test_filters_stay_constants_in_a_saved_model(tmp_path, options, variables):
    text = f"y = MatMul(Mean(Relu({convolved('x', 'grow')}), [1, 2]), square)"
    tftrim.optimize(graph(IMAGE, text, **ARRAYS), output=f"{tmp_path}/out/", **options)
    assert [node.op for node in meta_graph(tmp_path / "out").graph_def.node].count("VarHandleOp") == variables
