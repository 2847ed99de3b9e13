import numpy as np
import pytest

from support import oracle
from support.cells import layer
from support.rewrites import check_rewrite, check_unchanged, op_types, optimized

INPUTS = "x: f32[t,n,3]; mask: bool[t,n,1]; start: f32[m,2]"
RESULTS = "y0 = Identity(a_h); y1 = Identity(a_c); y2 = Identity(a_all)"
ROWS = ["11111", "11000", "00111", "00000", "10101"]


def feed(rows, starts=None):
    rng = np.random.default_rng(0)
    mask = np.array([[each == "1" for each in row] for row in rows], bool).T[..., None]
    start = rng.normal(size=(starts or len(rows), 2)).astype("f")
    return {"x:0": rng.normal(size=(*mask.shape[:2], 3)).astype("f"), "mask:0": mask, "start:0": start}


FEEDS = [feed(ROWS), feed(["1"]), feed(["00", "00"]), {name: each[..., :0, :] for name, each in feed(ROWS).items()}]


def options(results=RESULTS, **details):
    text, functions = layer("a", "x", 3, **details)
    return (INPUTS, f"{text}\n{results}"), {"functions": functions, "feeds": FEEDS, "also": None}


def body_ops(graph_def):
    return [node.op for function in graph_def.library.function for node in function.node_def]


@pytest.mark.parametrize("cell", ["lstm", "joined lstm", "gru", "plain"])
def test_only_the_product_with_the_state_stays_in_the_loop(cell):
    case, given = options(cell=cell, mask="mask")
    assert body_ops(check_rewrite("hoist-input-projections", *case, **given)).count("MatMul") == 1


@pytest.mark.parametrize("step", ["hoist-input-projections", "use-block-lstm"])
def test_a_loop_that_stops_early_leaves_the_other_outputs_zero(step):
    case, given = options(turns="Minimum(a_n, 2)")
    check_rewrite(step, *case, **given, target="cpu" if "block" in step else None)


@pytest.mark.parametrize(
    "details",
    [
        {},
        {"cell": "joined lstm", "start": "start"},
        {"mask": "mask"},
        {"mask": "mask", "masked": "zero", "start": "start"},
    ],
)
def test_an_lstm_becomes_one_op(details):
    case, given = options(**details)
    assert not body_ops(check_rewrite("use-block-lstm", *case, **given, target="cpu"))


@pytest.mark.parametrize("cell", ["lstm", "joined lstm"])
@pytest.mark.parametrize(("step", "target"), [("hoist-input-projections", None), ("use-block-lstm", "cpu")])
def test_the_weights_tell_the_width_of_the_input(step, target, cell):
    (inputs, text), given = options(cell=cell, mask="mask")
    check_rewrite(step, inputs.replace("n,3", "n,w"), text, **given, target=target)


def test_one_initial_state_serves_every_row():
    case, given = options(start="start", mask="mask")
    check_rewrite("use-block-lstm", *case, **given | {"feeds": [feed(ROWS, starts=1)]}, target="cpu")


def test_what_a_masked_turn_reads_reaches_no_output():
    case, given = options(mask="mask")
    poisoned = feed(ROWS)
    poisoned["x:0"][~poisoned["mask:0"][..., 0]] = np.nan
    check_rewrite("use-block-lstm", *case, **given | {"feeds": [poisoned]}, target="cpu")


@pytest.mark.parametrize(
    "change",
    [
        ("Tanh(g)", "Relu(g)"),
        ("SelectV2(real, new_c, c)", "Identity(new_c)"),
        ("SelectV2(real, new_c, c)", "SelectV2(LogicalNot(real), new_c, c)"),
        ("TensorListSetItem(seen, t, out)", "TensorListSetItem(seen, t, Mul(out, h))"),
        ("TensorListGetItem(rows, t,", "TensorListGetItem(rows, FloorDiv(t, 2),"),
    ],
)
def test_a_cell_that_differs_keeps_its_loop(change):
    case, given = options(mask="mask", change=change)
    check_unchanged("use-block-lstm", *case, **given, target="cpu")


@pytest.mark.parametrize("step", ["hoist-input-projections", "use-block-lstm"])
def test_a_layer_ahead_of_a_tie_is_left_alone(step):
    case, given = options("y = Greater(a_h, 0.25)")
    check_unchanged(step, *case, **given, target="cpu")


def plain_cell(body):
    """A layer whose turn does this first. It must give `new_h`."""
    return options(cell="plain", change=("new_h = ", f"{body}; unused = "))


@pytest.mark.parametrize(
    "body",
    [
        "new_h = Floor(MatMul(ConcatV2(row, h, 1), Const(wu)))",
        "new_h = AddV2(MatMul(row, Const(w)), Cast(Greater(h, 0.5), DstT=f32))",
    ],
)
def test_a_tie_inside_the_loop_keeps_its_product(body):
    case, given = plain_cell(body)
    check_unchanged("hoist-input-projections", *case, **given)


def test_a_projection_beside_another_ones_result_gets_its_bias_once():
    first = "BiasAdd(MatMul(row, Const(w)), Const(b))"
    case, given = plain_cell(f"new_h = Tanh(AddV2(h, MatMul(ConcatV2(row, {first}, 1), Const(wu))))")
    check_rewrite("hoist-input-projections", *case, **given)


def test_the_default_stays_portable():
    case, given = options()
    check_unchanged("use-block-lstm", *case, **given)


def compare(build, ids, target):
    """Optimize what `build` makes of token ids in a TensorFlow graph, and give the ops of the result."""
    tf = oracle.tf
    with tf.Graph().as_default() as graph:
        ids_in = tf.compat.v1.placeholder(tf.int32, [None, None], "x")
        table = np.random.default_rng(0).normal(size=(9, 3)).astype("f")
        outputs = [tf.identity(each).op.name for each in tf.nest.flatten(build(tf.gather(table, ids_in), ids_in > 0))]
    result, counts = optimized(graph.as_graph_def(), ["x"], outputs, target=target)
    oracle.assert_same_answers(graph.as_graph_def(), result, outputs, [{"x:0": each} for each in ids])
    return op_types(result), counts


class JoinedCell:
    """TensorFlow 1's BasicLSTMCell, which TensorFlow no longer ships."""

    state_size, output_size = (2, 2), 2

    def get_initial_state(self, inputs, batch_size, dtype):
        return (oracle.tf.zeros([batch_size, 2]),) * 2

    def __call__(self, row, state, scope=None):
        tf, weights = oracle.tf, np.random.default_rng(1).normal(size=(5, 8)).astype("f")
        i, g, f, o = tf.split(tf.nn.bias_add(tf.concat([row, state[1]], 1) @ weights, weights[0]), 4, 1)
        memory = state[0] * tf.sigmoid(f + 1) + tf.sigmoid(i) * tf.tanh(g)
        output = tf.tanh(memory) * tf.sigmoid(o)
        return output, (memory, output)


@pytest.mark.parametrize("frames", [True, False])
@pytest.mark.parametrize("target", [None, "cpu"])
def test_dynamic_rnn_with_lengths(frames, target):
    tf = oracle.tf

    def build(x, mask):
        lengths = tf.reduce_sum(tf.cast(mask, tf.int32), 1)
        return tf.compat.v1.nn.dynamic_rnn(JoinedCell(), x, lengths, dtype=tf.float32)

    if frames:
        tf.compat.v1.disable_control_flow_v2()
    try:
        ops, counts = compare(build, [[[1, 2, 3, 4], [5, 6, 0, 0], [0, 0, 0, 0]], [[7, 0]], [[0]]], target)
    finally:
        tf.compat.v1.enable_control_flow_v2()
    assert ("BlockLSTM" in ops, counts["hoist-input-projections"]) == ((True, 0) if target else (False, 1))


def test_a_mask_selects_whole_rows():
    text, functions = layer("a", "x", 3, mask="Greater(Slice(x, [0, 0, 0], [-1, -1, 1]), 0.0)", masked="zero")
    given = {"functions": functions, "feeds": FEEDS, "also": None}
    assert body_ops(check_rewrite("select-whole-rows", INPUTS, f"{text}\n{RESULTS}", **given)).count("Select") == 2


def test_a_mask_that_may_broadcast_over_the_batch_stays():
    case, given = options(mask="mask", start="start")
    check_unchanged("select-whole-rows", *case, **given | {"feeds": [feed(ROWS, starts=1)]})


def test_a_cpu_runs_a_recurrent_loop_whole():
    case, given = options(cell="gru")
    result = check_rewrite("keep-loops-whole", *case, **given, target="cpu")
    assert [node.attr["_lower_using_switch_merge"].b for node in result.node if "While" in node.op] == [False]


def bidirectional(results, backward_input="ReverseV2(x, [0])", backward=None, **details):
    mask = "Greater(Slice({}, [0, 0, 0], [-1, -1, 1]), 0.0)"
    first, functions = layer("a", "x", 3, mask=mask.format("x"), **details)
    second, more = layer("b", "back", 3, mask=mask.format("back"), seed=1, **details | (backward or {}))
    text = f"{first}\nback = {backward_input}\n{second}\n{results}"
    return (INPUTS, text), {"functions": functions + more, "feeds": FEEDS, "also": None}


@pytest.mark.parametrize("cell", ["lstm", "joined lstm", "gru", "plain"])
@pytest.mark.parametrize("masked", ["hold", "zero"])
def test_both_directions_share_a_loop(cell, masked):
    case, given = bidirectional("y0 = ConcatV2(a_all, b_all, 2); y1 = Sub(a_h, b_h)", cell=cell, masked=masked)
    result = check_rewrite("pair-recurrent-loops", *case, **given)
    assert op_types(result).count("StatelessWhile") == 1
    assert "BatchMatMulV2" not in body_ops(result)


def test_a_shared_loop_selects_without_broadcasting():
    case, given = bidirectional("y0 = ConcatV2(a_all, b_all, 2)", masked="zero")
    assert body_ops(check_rewrite("select-whole-rows", *case, **given)).count("Select") == 2


@pytest.mark.parametrize(
    "details",
    [
        {"backward": {"change": ("Tanh(g)", "Relu(g)")}},
        {"backward": {"turns": "Minimum(b_n, 2)"}},
        {"backward_input": "ConcatV2(x, x, 1)"},
        {"backward_input": "AddV2(x, Sum(a_h, [0, 1]))"},
    ],
)
def test_loops_that_differ_or_follow_each_other_stay_apart(details):
    case, given = bidirectional("y0 = Identity(a_h); y1 = Identity(b_h)", **details)
    check_unchanged("pair-recurrent-loops", *case, **given)
