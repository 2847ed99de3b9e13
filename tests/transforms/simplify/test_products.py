"""Dense layers and attention, in the cheapest ops."""

import numpy as np
import pytest

from support import oracle
from support.graphs import function, graph
from support.layers import ATTENTIONS, MASKED_TOKENS, WEIGHTS
from support.rewrites import check_rewrite, check_unchanged, op_types, optimized
from support.tables import fires, stays, table

RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.normal(0, 0.06, shape).astype("f")


LARGE = {"w": weights(256, 256), "cube": weights(256, 4, 64), "one": weights(1, 256, 256), "small": weights(256, 4)}
X, FLAT = "x: f32[n,t,256]", "flatten-dense-products"

test_flattening = table(
    *(
        fires(FLAT, inputs, f"y = {text}", **LARGE)
        for inputs, text in [
            (X, "BatchMatMulV2(x, w)"),
            (X, "BatchMatMulV2(x, one, adj_y=True)"),
            (X, "Einsum(x, cube, equation='...c,cde->...de')"),
            (X, "Einsum(w, x, equation='dc,abc->abd')"),
            ("x: f32[n,t,4,64]", "Einsum(x, cube, equation='abcd,ecd->abe')"),
        ]
    ),
    fires(FLAT, "x: f32[n,256]", "y = Einsum(x, small, equation='ab,bc->ac')", "y = MatMul(x, small)", **LARGE),
    stays(FLAT, X, "y = BatchMatMulV2(x, small)", **LARGE),
    stays(FLAT, X, "y = Einsum(x, w, equation='abc,cd->bad')", **LARGE),
    stays(FLAT, X, "y = Einsum(x, w, equation='abc,cd->abcd')", **LARGE),
    stays(FLAT, "x: f32[n,256,256]", "y = BatchMatMulV2(x, w, adj_x=True)", **LARGE),
    stays(FLAT, "x: f32[n,256]", "y = BatchMatMulV2(x, one)", **LARGE),
    stays(FLAT, "x: f32[n,t,64,4]", "y = Einsum(x, cube, equation='abdc,ecd->abe')", **LARGE),
)


@pytest.mark.parametrize("name", ATTENTIONS)
def test_every_attention_gets_one_layer_and_no_einsum(name):
    queries = "Einsum(x, wq, equation='abc,cde->abde')"
    text = ATTENTIONS[name].replace(queries, f"AddV2({queries}, Reshape(b, [2, 4]))")
    ops = op_types(check_rewrite("flatten-attention-layers", MASKED_TOKENS, text, also=None, **WEIGHTS))
    assert [ops.count(op) for op in ("Einsum", "MatMul", "BiasAdd", "Split", "BatchMatMulV2")] == [0, 1, 1, 1, 2]


def first_token(width, bias="BiasAdd({}, b{})"):
    heads = f"Pack(size, length, 4, {width // 4})"
    layers = {name: bias.format(f"MatMul(rows, w{name})", name) for name in "qkv"}
    text = f"""size, length, _ = Unpack(Shape(x), num=3); rows = Reshape(x, [-1, {width}])
        {"; ".join(f"{name} = Transpose(Reshape({layer}, {heads}), [0,2,1,3])" for name, layer in layers.items())}
        mask = Reshape(Mul(Cast(Less(Mean(x, [2]), 0.0), DstT=f32), -1e30), Pack(size, 1, 1, length))
        all = BatchMatMulV2(Softmax(AddV2(RealDiv(BatchMatMulV2(q, k, adj_y=True), 3.0), mask)), v)
        y = StridedSlice(all, [0, 0, 0], [0, 0, 1], [1, 1, 1], begin_mask=3, end_mask=3)"""
    arrays = {f"w{name}": weights(width, width) for name in "qkv"} | {f"b{name}": 9 * weights(width) for name in "qkv"}
    return f"x: f32[n,t,{width}]", text, arrays


@pytest.mark.parametrize("bias", ["BiasAdd({}, b{})", "{}"])
def test_one_query_needs_no_keys(bias):
    inputs, text, arrays = first_token(256, bias)
    tokens = 16 * weights(3, 5, 256)
    tokens[0] -= 1  # all mask
    feeds = [{"x": each} for each in (tokens, tokens[1:2, :1], tokens[:0], tokens[:, :0])]
    result = check_rewrite("attend-without-keys", inputs, text, also=None, feeds=feeds, **arrays)
    assert op_types(result).count("MatMul") == 1


def test_keys_stay_if_they_are_small_or_fetched():
    inputs, text, arrays = first_token(16)
    check_unchanged("attend-without-keys", inputs, text, also=None, **arrays)
    inputs, text, arrays = first_token(256)
    check_unchanged("attend-without-keys", inputs, f"{text}; y2 = Neg(k)", also=None, **arrays)


TIED = {"table": weights(8192, 3), "few": weights(4096, 3)}
IDS = {"inputs": "ids: i32[n,t]", "feeds": [{"ids": np.array([[0, 8191, 5], [7, 7, 2]], "i") % 4096}], **TIED}
HEAD = "w = Const({}); y = MatMul(Sum(GatherV2(w, ids, 0), [1]), w, transpose_b=True)"
STEP = "untranspose-shared-weights"

test_tied_weights = table(
    fires(STEP, before=HEAD.format("table"), ops="GatherV2 Transpose Sum MatMul", **IDS),
    fires(STEP, "x: f32[n,3]", "y = MatMul(x, few, transpose_b=True)", ops="MatMul", **TIED),
    stays(STEP, text=HEAD.format("few"), **IDS),
    stays(STEP, text=HEAD.format("table"), target="gpu", **IDS),
    stays(STEP, text=HEAD.format("table") + "; y2 = MatMul(y, w)", **IDS),
)


def test_a_loop_that_generates_tokens_holds_one_table():
    signature = "i: i32; ids: i32; w: f32"
    logits = "MatMul(GatherV2(w, ids, 0), w, transpose_b=True)"
    body = function("turn", signature, f"j = AddV2(i, 1); next = ArgMin({logits}, 1, output_type=i32)", "j next w")
    test = function("test", signature, "go = Less(i, Size(ids))", "go")
    text = "y = Identity(While(0, ids, table, body=fn('turn'), cond=fn('test'))[1])"
    feeds = [{"ids": np.array([3, 8000, 17], "i")}]
    result = check_rewrite(STEP, "ids: i32[n]", text, also=None, functions=[body, test], feeds=feeds, **TIED)
    nodes = [*result.node, *(node for each in result.library.function for node in each.node_def)]
    shapes = [[dim.size for dim in node.attr["value"].tensor.tensor_shape.dim] for node in nodes if node.op == "Const"]
    assert [shape for shape in shapes if len(shape) == 2] == [[3, 8192]]


def test_a_frame_takes_the_transposed_table():
    entry = "frame_name='loop'"
    text = f"""w = Enter(Const(table), is_constant=True, {entry}); first = Enter(ids, {entry})
        turn = Merge(first, first)[0]; go = LoopCond(Less(Size(turn), Enter(Const(9), is_constant=True, {entry})))
        last, now = Switch(turn, go); now = Identity(now); one = Enter(Const(1), is_constant=True, {entry})
        best = ArgMin(MatMul(Gather(w, now), w, transpose_b=True), one, output_type=i32)
        back = NextIteration(ConcatV2(now, best, Sub(one, one))); y = Exit(last); y2 = Identity(back)"""
    original = graph("ids: i32[n]", text, **TIED)
    original.node.remove(next(node for node in original.node if node.name == "y2"))
    next(node for node in original.node if node.op == "Merge").input[1] = "back"
    result, counts = optimized(original, ["ids"], ["y"])
    assert counts[STEP] == 1
    oracle.assert_same_answers(original, result, ["y"], [{"ids": np.array([3, 8000, 17], "i")}])


def test_both_branches_take_the_transposed_table():
    signature, head = "ids: i32; w: f32", "MatMul(Tanh(GatherV2(w, ids, 0)), w, transpose_b=True)"
    branches = [function("head", signature, f"z = {head}", "z"), function("rows", signature, "z = Gather(w, ids)", "z")]
    text = "y = If(Less(Size(ids), 2), ids, table, then_branch=fn('head'), else_branch=fn('rows'), Tout=[f32])"
    feeds = [{"ids": np.array(each, "i")} for each in ([8000], [3, 17])]
    check_rewrite(STEP, "ids: i32[n]", text, also=None, functions=branches, feeds=feeds, **TIED)
