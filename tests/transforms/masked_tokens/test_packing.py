"""Dense layers skip the tokens that reach no output, and every request keeps its answer."""

import numpy as np
import pytest

from support import oracle
from support.graphs import function, graph
from support.rewrites import check_rewrite, check_unchanged, optimized
from tftrim.transforms.masked_tokens import packing

STEP = "skip-masked-tokens"
INPUTS = "ids: i32[n,t]; mask: i32[m,s]"
RANDOM = np.random.default_rng(0)
SHAPES = {"table": (20, 16), "wq": (16, 16), "wk": (16, 16), "wv": (16, 16), "up": (16, 24), "down": (24, 16)}
SHAPES |= {"by_distance": (2, 4)}
ARRAYS = {name: RANDOM.normal(0, 0.4, shape).astype("f") for name, shape in SHAPES.items()}

KEYS = "ExpandDims(ExpandDims(mask, 1), 1)"
BOTH = f"LogicalAnd(NotEqual({KEYS}, 0), ExpandDims(ExpandDims(NotEqual(mask, 0), 1), 3))"
PENALTY = f"Mul(Sub(1.0, Cast({KEYS}, DstT=f32)), -10000.0)"
CAUSAL = """places = Range(0, GatherV2(Shape(SCORES), 3, 0), 1)
    past = Cast(GreaterEqual(ExpandDims(places, 1), places), DstT=f32)
    """
PLACES = "Range(0, GatherV2(Shape(ids), 1, 0), 1)"
DISTANCES = f"Minimum(Abs(Sub(ExpandDims({PLACES}, 1), {PLACES})), 3)"
WEIGHTS = {
    "BERT": f"Softmax(AddV2(SCORES, {PENALTY}))",
    "DistilBERT": f"Softmax(Sub(SCORES, Mul(1e30, Sub(1.0, Cast({KEYS}, DstT=f32)))))",
    "GPT-2": f"Softmax(AddV2(Sub(Mul(SCORES, past), Mul(10000.0, Sub(1.0, past))), {PENALTY}))",
    "Keras 2": f"Softmax(AddV2(SCORES, Mul(Sub(1.0, Cast({BOTH}, DstT=f32)), -1e9)))",
    "Keras 3": f"Mul(Softmax(SelectV2({BOTH}, SCORES, -2e38)), Cast({BOTH}, DstT=f32))",
    "T5": f"Softmax(AddV2(SCORES, AddV2(ExpandDims(GatherV2(by_distance, {DISTANCES}, 1), 0), {PENALTY})))",
    "filled": f"Softmax(SelectV2(Equal({KEYS}, 0), -1e9, SCORES))",
}
REAL = "ExpandDims(Cast(mask, DstT=f32), 2)"
READERS = {
    "first": "StridedSlice(x2, [0, 0], [0, 1], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2)",
    "last": "StridedSlice(x2, [0, -1], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2)",
    "last real": "GatherV2(x2, Maximum(Sub(Sum(mask, 1), 1), 0), 1, batch_dims=1)",
    "mean": f"RealDiv(Sum(Mul(x2, {REAL}), 1), Maximum(Sum({REAL}, 1), 1e-9))",
    "max": "Max(SelectV2(ExpandDims(Equal(mask, 0), 2), -9.0, x2), 1)",
    "all, masked": f"Mul(x2, {REAL})",
}
RIGHT = (np.arange(6) < [[2], [6], [3], [1]]).astype("int32")


@pytest.fixture(autouse=True)
def _any_size_pays(monkeypatch):
    monkeypatch.setattr(packing, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(packing, "_WEIGHTS_PER_COPIED_ELEMENT", 0)


def encoder(weights, reader, embedded="GatherV2(table, ids, 0)"):
    lines = [f"x0 = {embedded}"]
    for i in range(2):
        sizes = f"ConcatV2(Slice(Shape(x{i}), [0], [2]), [2, 8], 0)"
        lines += [
            f"{n}{i} = Transpose(Reshape(MatMul(Reshape(x{i}, [-1, 16]), w{n}), {sizes}), [0, 2, 1, 3])" for n in "qkv"
        ]
        lines += [
            f"s{i} = BatchMatMulV2(q{i}, k{i}, adj_y=True)",
            f"{CAUSAL * (not i and 'past' in weights)}p{i} = {weights}".replace("SCORES", f"s{i}"),
            f"c{i} = Transpose(BatchMatMulV2(p{i}, v{i}), [0, 2, 1, 3])",
            f"h{i} = MatMul(Relu(MatMul(Reshape(c{i}, [-1, 16]), up)), down)",
            f"x{i + 1} = Tanh(AddV2(x{i}, Reshape(h{i}, ConcatV2(Slice(Shape(c{i}), [0], [2]), [16], 0))))",
        ]
    return "\n".join(line.strip() for line in "\n".join([*lines, f"y = {reader}"]).splitlines())


def feed(mask, shape=None):
    return {"ids": RANDOM.integers(0, 20, shape or mask.shape, "int32"), "mask": mask.astype("int32")}


def odd_feeds():
    masks = [RIGHT, RIGHT[:, ::-1], RIGHT * [[1], [0], [1], [0]], RIGHT * 0, RIGHT * 0 + 1, RIGHT[:0], RIGHT[:, :0]]
    masks += [RANDOM.random((4, 6)) < 0.5, RANDOM.integers(-1, 3, (4, 6))]
    broadcast = [feed(RIGHT[:1], (4, 6)), feed(RIGHT, (1, 6)), feed(RIGHT[:, :1], (4, 6)), feed(RIGHT[:0], (1, 6))]
    return [*map(feed, masks), *broadcast]


def rows_computed(result, given):
    """By the busiest feed-forward block."""
    return max(map(len, oracle.run(result, [node.name for node in result.node if node.op == "Relu"], given)[0]))


@pytest.mark.parametrize(
    ("weights", "reader"),
    [
        *[("BERT", reader) for reader in READERS if reader != "last"],
        ("DistilBERT", "first"),
        ("filled", "first"),
        ("T5", "mean"),
        ("GPT-2", "last"),
        ("GPT-2", "last real"),
        ("Keras 2", "mean"),
        ("Keras 2", "first"),
        ("Keras 3", "mean"),
    ],
)
def test_only_real_tokens_are_computed(weights, reader):
    text = encoder(WEIGHTS[weights], READERS[reader])
    result = check_rewrite(STEP, INPUTS, text, also=None, feeds=odd_feeds(), **ARRAYS)
    assert rows_computed(result, feed(RIGHT[:, ::-1] if reader == "last" else RIGHT)) == RIGHT.sum()


@pytest.mark.parametrize("inputs", ["ids: i32[n,6]; mask: i32[m,6]", "ids: i32[1,6]; mask: i32[1,6]"])
def test_fixed_sizes(inputs):
    feeds = [feed(mask) for mask in (RIGHT[:1], RIGHT[:1, ::-1], RIGHT[:1] * 0)]
    result = check_rewrite(STEP, inputs, encoder(WEIGHTS["BERT"], READERS["first"]), also=None, feeds=feeds, **ARRAYS)
    assert rows_computed(result, feeds[0]) == 2


def test_a_mask_made_from_lengths():
    text = "mask = Cast(Less(Range(0, GatherV2(Shape(ids), 1, 0), 1), ExpandDims(lengths, 1)), DstT=i32)\n"
    feeds = [{"ids": feed(RIGHT)["ids"], "lengths": lengths} for lengths in ([2, 6, 3, 1], [0, 9, -1, 2], [3])]
    text += encoder(WEIGHTS["BERT"], READERS["mean"])
    result = check_rewrite(STEP, "ids: i32[n,t]; lengths: i32[m]", text, also=None, feeds=feeds, **ARRAYS)
    assert rows_computed(result, feeds[0]) == 12


def test_features_that_no_mask_hides_are_computed():
    text = encoder(WEIGHTS["DistilBERT"], READERS["first"], "Identity(features)")
    plain = RANDOM.normal(size=(4, 6, 16)).astype("f")
    feeds = [{"features": np.where(RIGHT[..., None], plain, each), "mask": RIGHT} for each in (0, np.nan, np.inf, 1e36)]
    result = check_rewrite(STEP, "features: f32[n,t,16]; mask: i32[m,s]", text, also=None, feeds=feeds, **ARRAYS)
    assert [rows_computed(result, each) for each in feeds] == [12, 24, 24, 24]


@pytest.mark.parametrize(("penalty", "scale"), [("-3.0", 1), ("-10000.0", 300)])
def test_a_penalty_that_the_scores_outweigh_drops_nothing(penalty, scale):
    text = encoder(WEIGHTS["BERT"].replace("-10000.0", penalty), READERS["first"])
    arrays = ARRAYS | {"table": ARRAYS["table"] * scale}
    result, _ = optimized(graph(INPUTS, text, **arrays), ["ids", "mask"], ["y"])
    assert rows_computed(result, feed(RIGHT)) == RIGHT.size


@pytest.mark.parametrize(("size", "rows"), [(1.0, 12), (25.0, 24)])
def test_scores_of_aligned_weights_overcome_the_penalty(size, rows):
    """Weights of the same size and of random signs would give a sixteenth of these scores."""
    table = np.ones((20, 16), "f") * np.where(np.arange(20) == 19, 1, 0.01).astype("f")[:, None]
    arrays = ARRAYS | {
        "table": table,
        "wq": np.full((16, 16), 0.25, "f") * size,
        "wk": np.full((16, 16), 0.25, "f") * size,
    }
    arrays["table"][0] = 0.2
    text, given = encoder(WEIGHTS["BERT"], READERS["first"]), {"ids": np.where(RIGHT, 0, 19), "mask": RIGHT}
    result, _ = optimized(original := graph(INPUTS, text, **arrays), ["ids", "mask"], ["y"])
    oracle.assert_same_answers(original, result, ["y"], [given])
    assert rows_computed(result, given) == rows
    weights = oracle.run(original, ["p0"], given)[0][0]
    assert weights[0, 0, 0, 2:].any() == (rows == RIGHT.size)


def test_a_bias_by_distance_that_cancels_the_penalty_drops_nothing():
    arrays = ARRAYS | {"by_distance": np.tile(np.array([0, 0, 0, 1e4], "f"), (2, 1))}
    original = graph(INPUTS, encoder(WEIGHTS["T5"], READERS["first"]), **arrays)
    result, _ = optimized(original, ["ids", "mask"], ["y"])
    oracle.assert_same_answers(original, result, ["y"], [feed(RIGHT[[0, 2, 3]])])
    assert rows_computed(result, feed(RIGHT)) == RIGHT.size


TURN = {
    "penalty": "Mul(Sub(1.0, Cast(ExpandDims(mask, 1), DstT=f32)), -10000.0)",
    "logits": "AddV2(scores, penalty)",
    "state": "Tanh(Reshape(BatchMatMulV2(weights, states), [-1, 16]))",
    "next_states": "Identity(states)",
    "next_mask": "Identity(mask)",
    "goes_on": "Less(turn, limit)",
    "y": "Identity(loop[2])",
}


def decoder(**changes):
    """In each turn, a state asks the encoder's tokens."""
    parts, variables = TURN | changes, "turn: i32; limit: i32; old: f32; states: f32; mask: i32"
    turn = f"""normalized = Mul(old, Rsqrt(AddV2(Mean(Square(old), [1], keep_dims=True), 1e-6)))
        scores = BatchMatMulV2(ExpandDims(MatMul(normalized, wq), 1), states, adj_y=True)
        penalty = {parts["penalty"]}; weights = Softmax({parts["logits"]})
        state = {parts["state"]}; next_states = {parts["next_states"]}; next_mask = {parts["next_mask"]}
        next_turn = AddV2(turn, 1)""".replace("\n        ", "\n")
    functions = [
        function("body", variables, turn, "next_turn, limit, state, next_states, next_mask", **ARRAYS),
        function("test", variables, f"goes_on = {parts['goes_on']}", "goes_on"),
    ]
    start = "Fill(Pack(GatherV2(Shape(ids), 0, 0), 16), 1.0)"
    loop = f"loop = StatelessWhile(0, turns, {start}, x2, mask, cond=fn('test'), body=fn('body'))"
    text = encoder(WEIGHTS["BERT"], parts["y"]).replace("\ny =", f"\n{loop}\ny =")
    return graph(f"{INPUTS}; turns: i32[]", text, functions=functions, **ARRAYS)


def rows_for_decoder(original, feeds):
    result, _ = optimized(original, ["ids", "mask", "turns"], ["y"])
    oracle.assert_same_answers(original, result, ["y"], feeds)
    return rows_computed(result, feed(RIGHT) | {"turns": 2})


def test_tokens_that_a_decoding_loop_never_attends_to_are_left_out():
    feeds = [each | {"turns": turns} for each in odd_feeds()[:9] for turns in (0, 3)]
    assert rows_for_decoder(decoder(), feeds) == RIGHT.sum()


@pytest.mark.parametrize(
    "change",
    [
        {"state": f"AddV2({TURN['state']}, Mean(states, 1))"},
        {"penalty": "Mul(Sub(1.0, Cast(ExpandDims(mask, 1), DstT=f32)), -1.0)"},
        {"penalty": f"Mul({TURN['penalty']}, Cast(Less(turn, 1), DstT=f32))"},
        {"state": TURN["state"].replace("states", "Sqrt(AddV2(states, 0.9999))")},
        {"next_mask": "ReverseV2(mask, [1])"},
        {"next_states": "ReverseV2(states, [1])"},
        {"goes_on": "LogicalAnd(Less(turn, limit), Less(Max(states, [0, 1, 2]), 2.0))"},
        {"y": "AddV2(loop[2], Mean(loop[3], 1))"},
    ],
)
def test_padding_that_some_turn_reads_is_computed(change):
    assert rows_for_decoder(decoder(**change), [feed(RIGHT) | {"turns": 3}]) == RIGHT.size


@pytest.mark.parametrize("part", ["penalty", "logits"])
def test_a_mask_that_fails_in_a_turn_does_not_fail_without_one(part):
    change = {part: f"Mul({TURN[part]}, [1.0, 1.0, 1.0, 1.0, 1.0, 2.0])"}
    feeds = [feed(RIGHT) | {"turns": 3}, feed(RIGHT[:, :4]) | {"turns": 0}]
    assert rows_for_decoder(decoder(**change), feeds) == RIGHT.size


def test_a_mask_that_overflows_its_penalty_spoils_no_other_sequence():
    mask = np.where(np.arange(4)[:, None] == 1, 2**31 - 1, RIGHT[:, ::-1])
    text = encoder(WEIGHTS["DistilBERT"], READERS["last"])
    check_rewrite(STEP, INPUTS, text, also=None, feeds=[feed(mask)], **ARRAYS)


def test_an_id_out_of_range_fails_under_the_mask_too():
    result, _ = optimized(graph(INPUTS, encoder(WEIGHTS["BERT"], READERS["first"]), **ARRAYS), ["ids", "mask"], ["y"])
    with pytest.raises(oracle.tf.errors.InvalidArgumentError):
        oracle.run(result, ["y"], {"ids": np.where(RIGHT, 1, 20), "mask": RIGHT})


@pytest.mark.parametrize(
    "reader", ["Identity(x2)", "Mean(x2, 1)", f"Mul(Cumsum(x2, 1, reverse=True), {REAL})", f"Mul(Sqrt(x2), {REAL})"]
)
def test_padding_that_is_read_is_computed(reader):
    text = encoder(WEIGHTS["BERT"], reader)
    result, _ = optimized(original := graph(INPUTS, text, **ARRAYS), ["ids", "mask"], ["y"])
    oracle.assert_same_answers(original, result, ["y"], odd_feeds())
    assert rows_computed(result, feed(RIGHT)) == RIGHT.size


def test_a_table_with_a_nan_is_left_alone():
    table = np.concatenate([ARRAYS["table"][:19], np.full((1, 16), np.nan, "f")])
    text, feeds = encoder(WEIGHTS["BERT"], READERS["first"]), [{"ids": np.where(RIGHT, 1, 19), "mask": RIGHT}]
    check_unchanged(STEP, INPUTS, text, also=None, feeds=feeds, **ARRAYS | {"table": table})


def test_an_infinite_penalty_is_left_alone():
    """It makes NaN of a row that is all mask, which must not spread to the next."""
    text = encoder(WEIGHTS["filled"].replace("-1e9", "-inf"), READERS["first"])
    check_unchanged(STEP, INPUTS, text, also=None, feeds=odd_feeds(), **ARRAYS)


def test_layers_ahead_of_a_tie_keep_their_rows():
    text = encoder(WEIGHTS["BERT"], READERS["first"]).replace("Relu(MatMul(", "Floor(MatMul(")
    result, _ = optimized(graph(INPUTS, text, **ARRAYS), ["ids", "mask"], ["y"])
    nodes = {node.name: node for node in result.node}
    product = next(node.input[0] for node in result.node if node.op == "Floor" and nodes[node.input[0]].op == "MatMul")
    assert len(oracle.run(result, [product], feed(RIGHT))[0][0]) == RIGHT.size


def test_a_small_model_is_left_alone(monkeypatch):
    monkeypatch.undo()
    check_unchanged(STEP, INPUTS, encoder(WEIGHTS["BERT"], READERS["first"]), also=None, feeds=[feed(RIGHT)], **ARRAYS)
