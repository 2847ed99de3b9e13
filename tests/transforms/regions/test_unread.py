"""Slices, gathers and strides move ahead of the work that they would drop."""

import numpy as np
import pytest

from support.rewrites import check_rewrite, check_unchanged, load
from tftrim.analysis import Inference

STEP = "compute-only-what-is-read"
RANDOM = np.random.default_rng(0)
SHAPES = {"w": (64, 64), "v": (64, 64), "b": (64,), "rows": (5, 64), "f1": (1, 1, 16, 16), "f3": (3, 3, 16, 16)}
SHAPES |= {"f2": (2, 4, 16, 16), "depthwise": (3, 3, 16, 1)}
ARRAYS = {name: RANDOM.normal(0, 0.1, shape).astype("float32") for name, shape in SHAPES.items()}
TOKENS, FIVE, IMAGE = "x: f32[n,m,64]", "x: f32[n,5,64]", "x: f32[n,h,k,16]"


def dense(x, weights="w"):
    return f"Reshape(BiasAdd(MatMul(Reshape({x}, [-1, 64]), {weights}), b), Shape({x}))"


def at(x, position):
    return f"StridedSlice({x}, [0, {position}], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2)"


def span(x, begin, end, step=1):
    masks = f"begin_mask={1 + 2 * (begin is None)}, end_mask={1 + 2 * (end is None)}"
    return f"StridedSlice({x}, [0, {begin or 0}], [0, {end or 0}], [1, {step}], {masks})"


def conv(x, weights, stride=1, padding="SAME", op="Conv2D"):
    return f'{op}({x}, {weights}, strides=[1, {stride}, {stride}, 1], padding="{padding}")'


def computed(inputs, text, sizes, ops=("MatMul", "BatchMatMulV2", "Einsum", "Conv2D", "DepthwiseConv2dNative")):
    """How many elements each product of the result gives, for an `x` of these sizes."""
    result = check_rewrite(STEP, inputs, text, also=None, **ARRAYS)
    module = load(result, [], [node.name for node in result.node if node.name.startswith("y")])
    x = module.graph.by_name()["x"].output
    x.is_fed = True
    Inference(module, declared={x: type(x.shape)(sizes)}).run()
    return sorted(node.output.shape.size for node in module.graph.nodes if node.op in ops)


BLOCK = f"""
    h = Tanh({dense("x")})
    r = AddV2({dense("h", "v")}, x)
    c = Sub(r, Mean(r, [-1], keep_dims=True))
    z = Softmax(Mul(c, Rsqrt(AddV2(Mean(Square(c), [2], keep_dims=True), 0.1))))
"""


@pytest.mark.parametrize(
    ("reader", "positions"),
    [
        (at("z", 0), 1),
        (at("z", -1), 1),
        (at("z", 2), 1),
        (span("z", -1, None), 1),
        (span("z", None, None, 2), 3),
        (span("z", 1, 3), 2),
        ("Slice(z, [0, 1, 0], [-1, 1, -1])", 1),
        ("GatherV2(z, 1, 1)", 1),
        pytest.param(
            "StridedSlice(z, [0, 0, 3], [0, 0, 9], [1, 1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2)",
            1,
            id="two axes",
        ),
    ],
)
def test_layers_run_for_the_positions_that_are_read(reader, positions):
    assert computed(TOKENS, f"{BLOCK}\ny = {reader}", [2, 5, 64]) == [2 * positions * 64] * 2


@pytest.mark.parametrize(
    ("inputs", "reader"),
    [
        (FIVE, "GatherV2(z, [4, 0], 1)"),
        (FIVE, "GatherV2(z, FloorMod(Size(x), 5), 1)"),
        (FIVE, "GatherV2(z, ArgMax(Max(x, [2]), 1), 1, batch_dims=1)"),
    ],
)
def test_gathers_move_too(inputs, reader):
    assert max(computed(inputs, f"{BLOCK}\ny = {reader}", [2, 5, 64])) <= 2 * 2 * 64


@pytest.mark.parametrize("mixed", ["ReverseV2(h, [0])", "Cumsum(h, 0)"])
def test_each_rows_own_position_stops_where_rows_are_mixed(mixed):
    text = f"h = BatchMatMulV2(x, w); y = GatherV2({mixed}, ArgMax(Max(x, [2]), 1), 1, batch_dims=1)"
    check_unchanged(STEP, FIVE, text, **ARRAYS)


def test_attention_runs_for_one_query():
    def heads(x):
        return f"Transpose(Reshape({x}, Pack(batch, -1, 4, 16)), [0, 2, 1, 3])"

    text = f"""
        batch = StridedSlice(Shape(x), [0], [1], [1], shrink_axis_mask=1)
        keys = {heads("x")}
        p = Softmax(BatchMatMulV2({heads("Tanh(x)")}, keys, adj_y=True))
        o = Reshape(Transpose(BatchMatMulV2(p, keys), [0, 2, 1, 3]), Shape(x))
        y = {at(dense("o"), 0)}
    """
    assert computed(TOKENS, text, [2, 5, 64]) == [2 * 4 * 5, 2 * 64, 2 * 64]


def test_columns_are_taken_from_the_weights():
    text = "y = Slice(Relu(BiasAdd(MatMul(x, w), b)), [0, 8], [-1, 4])"
    check_rewrite(STEP, "x: f32[n,64]", text, ops="MatMul BiasAdd Relu", also=None, **ARRAYS)


@pytest.mark.parametrize("position", [0, -1])
def test_an_edge_needs_no_proof_that_operands_are_not_broadcast(position):
    text = f"y = {at('AddV2(BatchMatMulV2(x, w), BatchMatMulV2(z, v))', position)}"
    feeds = [{"x": np.ones((2, m, 64), "f"), "z": RANDOM.normal(size=(2, k, 64))} for m, k in ((3, 1), (1, 3), (3, 3))]
    check_rewrite(STEP, f"{TOKENS}; z: f32[n,k,64]", text, feeds=feeds, **ARRAYS)


def test_another_position_stops_at_a_possible_broadcast():
    text = f"y = {at('AddV2(BatchMatMulV2(x, w), z)', 1)}"
    check_unchanged(STEP, f"{TOKENS}; z: f32[n,k,64]", text, **ARRAYS)


def test_a_constant_operand_is_cut_as_well():
    text = f"y = {at('Einsum(AddV2(x, rows), w, equation=E)', 3)}".replace("=E)", '="abc,cd->abd")')
    assert computed(FIVE, text, [2, 5, 64]) == [2 * 64]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f"y = {at('Cumsum(BatchMatMulV2(x, w), 1)', -1)}", id="positions are mixed"),
        pytest.param(f"y = {at('Pad(BatchMatMulV2(x, w), [[0, 0], [1, 0], [0, 0]])', 1)}", id="positions move"),
        pytest.param(f"y1 = BatchMatMulV2(x, w); y2 = {at('y1', 0)}", id="all of it is fetched"),
        pytest.param(f"h = BatchMatMulV2(x, w); y1 = {at('h', 0)}; y2 = {at('h', 1)}", id="readers differ"),
        pytest.param("y = GatherV2(BatchMatMulV2(x, w), [0, 0, 0, 0], 1)", id="more may be taken than there is"),
    ],
)
def test_a_reader_stays(text):
    check_unchanged(STEP, TOKENS, text, **ARRAYS)


def test_a_product_ahead_of_a_tie_keeps_its_shape():
    text = f"y = {at('BatchMatMulV2(Floor(BatchMatMulV2(x, w)), v)', 0)}"
    assert computed(TOKENS, text, [2, 5, 64]) == [2 * 64, 2 * 5 * 64]


def test_exact_math_keeps_the_shapes_of_products():
    check_unchanged(STEP, TOKENS, f"y = {at('BatchMatMulV2(x, w)', 0)}", math="exact", **ARRAYS)


@pytest.mark.parametrize("size", [8, 7])
@pytest.mark.parametrize(
    "layer",
    [
        conv("x", "f3"),
        conv("x", "f2"),
        conv("x", "depthwise", op="DepthwiseConv2dNative"),
    ],
)
def test_a_residual_block_runs_at_the_stride_of_its_readers(layer, size):
    text = f"""
        z = Relu(AddV2(x, {conv(f"Relu({layer})", "f1")}))
        y1 = {conv("z", "f1", 2)}; y2 = {conv("z", "Neg(Const(f1))", 2, "VALID")}
    """
    assert set(computed(IMAGE, text, [1, size, size, 16])) == {4 * 4 * 16}


def test_a_shortcut_keeps_nan_and_infinity():
    image = RANDOM.normal(size=(1, 4, 4, 16)).astype("float32")
    image[0, 0, 0, 0], image[0, 2, 2, 1], image[0, 1, 1, 2] = np.nan, -np.inf, np.nan
    text = f"y = {conv('AddV2(x, ' + conv('z', 'f3') + ')', 'f1', 2)}"
    check_rewrite(
        STEP,
        f"{IMAGE}; z: f32[n,h,k,16]".replace("h,k", "4,4"),
        text,
        feeds=[{"x": image, "z": np.ones_like(image)}],
        **ARRAYS,
    )


def test_a_wider_window_reads_everything():
    check_unchanged(STEP, IMAGE, f"y = {conv('Relu(' + conv('x', 'f1') + ')', 'f3', 2)}", **ARRAYS)
