"""The passes over loops, on While nodes and on frames."""

import numpy as np
import pytest

from support import oracle
from support.graphs import function
from support.loops import carried_count, frame_loop, loop_case, while_loop
from support.rewrites import check_answers, check_rewrite, check_unchanged, op_types, optimized

both_forms = pytest.mark.parametrize("form", [while_loop, frame_loop])

X = "x: f32[n,2]"
ROWS = "rows = Size(Sum(x, 1))"
COUNT = "AddV2(i, Const(1))"


def fires(step, case, inputs=X, **options):
    text, building = case
    return check_rewrite(step, inputs, text, also=None, exact=True, **building, **options)


def stays(step, case, inputs=X, **options):
    text, building = case
    return check_unchanged(step, inputs, text, also=None, exact=True, **building, **options)


def counting(form, variables, initial, updates, after, **parts):
    """A loop over i in range(n), with more variables."""
    parts["before"] = f"{ROWS}\n{parts.get('before', '')}"
    variables, initial, updates = f"i: i32; n: i32; {variables}", ["0", "rows", *initial], [COUNT, "n", *updates]
    return loop_case(form, variables, initial, "Less(i, n)", updates, after, **parts)


@both_forms
def test_a_second_counter_and_the_iteration_limit_go(form):
    case = loop_case(
        form,
        "c: i32; limit: i32; i: i32; n: i32; a: f32",
        ["0", "rows", "0", "rows", "x"],
        "LogicalAnd(Less(c, limit), Less(i, n))",
        ["AddV2(c, Const(1))", "limit", COUNT, "n", "AddV2(a, Cast(i, DstT=f32))"],
        "y = Identity(a_end); y_turns = Identity(i_end)",
        before=ROWS,
    )
    result = fires("merge-equal-loop-variables", case)
    assert op_types(result).count("Less") == 1
    assert op_types(result).count("AddV2") == 2


def test_a_while_keeps_the_counter_and_the_limit_where_converters_look_for_them():
    variables, updates = "c: i32; limit: i32; junk: f32; i: i32", ["AddV2(c, Const(1))", "limit", "Exp(junk)", COUNT]
    case = loop_case(while_loop, variables, ["0", "-1", "x", "0"], "Less(i, 3)", updates, "y = Identity(c_end)")
    result = fires("drop-unread-loop-variables", case)
    (test,) = [each for each in result.library.function if each.signature.name == "test"]
    assert [arg.name for arg in test.signature.input_arg] == ["c", "limit", "i"]
    assert op_types(result).count("AddV2") == 1


@both_forms
def test_variables_that_feed_each_other_alike_merge(form):
    case = counting(form, "a: f32; b: f32", ["x", "x"], ["Tanh(b)", "Tanh(a)"], "y = Sub(a_end, Exp(b_end))")
    assert op_types(fires("merge-equal-loop-variables", case)).count("Tanh") == 1


@both_forms
@pytest.mark.parametrize(
    ("initial", "updates"),
    [
        (["x", "Neg(x)", "x"], ["Tanh(a)", "Tanh(b)", "Exp(c)"]),
        (["x", "x", "Neg(x)"], ["Tanh(a)", "Sigmoid(b)", "c"]),
        (["x", "x", "x"], ["Tanh(a)", "Tanh(c)", "Neg(c)"]),  # a and b part only in the second turn
        (["x", "x", "Neg(x)"], ["Mul(a, Const(2.0))", "Mul(b, Const(3.0))", "c"]),
    ],
)
def test_variables_that_differ_stay_apart(form, initial, updates):
    after = "y = Pack(a_end, b_end, c_end)"
    stays("merge-equal-loop-variables", counting(form, "a: f32; b: f32; c: f32", initial, updates, after))


@both_forms
def test_random_variables_stay_apart(form):
    updates = [f"RandomUniform(Shape({name}), dtype=f32)" for name in "ab"]
    case = counting(form, "a: f32; b: f32", ["x", "x"], updates, "y = Equal(a_end, b_end)")
    stays("merge-equal-loop-variables", case)


@both_forms
def test_unread_accumulators_go(form):
    case = counting(
        form,
        "a: f32; seen: variant; b: f32; c: f32",
        ["x", "EmptyTensorList(-1, -1, element_dtype=f32)", "Neg(x)", "Exp(x)"],
        ["Tanh(a)", "TensorListPushBack(seen, a)", "Sigmoid(c)", "Sigmoid(b)"],
        "y = Identity(a_end, after=[seen_end])",
    )
    step = "drop-unread-loop-variables" if form is while_loop else "dissolve-control-nodes"
    assert not {"EmptyTensorList", "TensorListPushBack", "Sigmoid"} & set(op_types(fires(step, case)))


def test_variables_that_an_output_or_the_test_needs_stay():
    case = counting(while_loop, "a: f32; b: f32", ["x", "Neg(x)"], ["Tanh(b)", "Exp(b)"], "y = Identity(a_end)")
    stays("drop-unread-loop-variables", case)


def test_the_attrs_of_a_loop_follow_its_variables():
    variables = "junk: f32; i: i32; v: resource; total: f32"
    text = "j = AddV2(i, 1); more = AddV2(total, ReadVariableOp(v, dtype=f32)); other = Tanh(junk)"
    functions = [
        function("test", variables, "more = Less(i, 3)", "more"),
        function("turn", variables, text, "other j v more"),
    ]
    result = check_rewrite(
        "drop-unread-loop-variables",
        X,
        """v = VarHandleOp(shape=[], dtype=f32, shared_name='v')
        loop = While(Neg(x), 0, v, x, cond=fn('test'), body=fn('turn'),
            output_shapes=[None, [], [], [None, 2]], _read_only_resource_inputs=[2], _num_original_outputs=4,
            _lower_using_switch_merge=True, after=[AssignVariableOp(v, 2.0)])
        y = Neg(loop[3])""",
        functions=functions,
    )
    (attrs,) = [node.attr for node in result.node if node.op == "While"]
    assert [len(shape.dim) for shape in attrs["output_shapes"].list.shape] == [0, 0, 2]
    assert attrs["_read_only_resource_inputs"].list.i == [1]
    assert attrs["_lower_using_switch_merge"].b
    assert "_num_original_outputs" not in attrs


def test_a_variable_that_carries_an_effect_stays():
    case = counting(
        while_loop,
        "v: resource; token: i32",
        ["v", "Size(x, after=[AssignVariableOp(v, 0.0)])"],
        ["v", "Neg(token, after=[AssignAddVariableOp(v, 1.0, after=[token])])"],
        "y = ReadVariableOp(v, dtype=f32, after=[Identity(token_end)])",
        before="v = VarHandleOp(shape=[], dtype=f32, shared_name='v')",
    )
    stays("drop-unread-loop-variables", case)


def test_a_loop_keeps_waiting_for_an_effect_that_only_one_argument_follows():
    variables = "i: i32; v: resource; a: f32"
    functions = [
        function("test", variables, "more = Less(i, 2)", "more"),
        function("turn", variables, "j = AddV2(i, 1); b = AddV2(a, ReadVariableOp(v, dtype=f32))", "j v b"),
    ]
    text = """v = VarHandleOp(shape=[], dtype=f32, shared_name='v'); set = AssignVariableOp(v, 2.0)
        y = Neg(While(0, v, Neg(x, after=[set]), cond=fn('test'), body=fn('turn'), after=[set])[2])"""
    result = check_unchanged("drop-implied-controls", X, text, functions=functions)
    assert [node.input[-1] for node in result.node if node.op == "While"] == ["^set"]


@both_forms
def test_an_invariant_leaves_the_loop_unchanged(form):
    case = counting(form, "a: f32; w: f32", ["x", "Exp(x)"], ["Mul(a, w)", "w"], "y = Sub(a_end, w_end)")
    result = fires("forward-unchanged-arguments" if form is while_loop else "bypass-frames", case)
    (difference,) = [node for node in result.node if node.op == "Sub"]
    assert {node.name: node.op for node in result.node}[difference.input[1]] == "Exp"


def test_a_frame_that_only_hands_a_constant_on_goes():
    case = counting(frame_loop, "w: f32", ["2.0"], ["Identity(w)"], "y = Mul(x, w_end)")
    assert op_types(fires("fold-constants", case)) == ["Mul"]


def test_a_constant_that_leaves_a_frame_after_an_effect_settles_in_one_run():
    before = "count = Cast(Sum(x, [0, 1], after=[Assert(Less(rows, 9), x)]), DstT=i32); zero = AddV2(count, Neg(count))"
    text, _ = counting(frame_loop, "w: i32", ["zero"], ["Identity(w)"], "y = Identity(w_end)", before=before)
    assert "Assert" in op_types(check_answers(X, text, exact=True))


def test_invariants_of_a_frame_enter_once():
    case = counting(frame_loop, "a: f32; w: f32", ["x", "Exp(x)"], ["Mul(a, w)", "w"], "y = Identity(a_end)")
    result = fires("enter-invariants-once", case)
    assert (carried_count(result), op_types(result).count("Switch")) == (2, 2)


def test_an_update_from_invariants_alone_still_stops():
    case = counting(frame_loop, "a: f32; w: f32", ["x", "Exp(x)"], ["Cumsum(w, Const(0))", "w"], "y = Identity(a_end)")
    fires("enter-invariants-once", case)


def test_a_changing_variable_is_no_invariant():
    case = loop_case(frame_loop, "i: i32", ["0"], "Less(i, Const(3))", [COUNT], "y = Identity(i_end)")
    stays("enter-invariants-once", case)


@both_forms
def test_constants_move_into_the_loop(form):
    case = counting(form, "a: f32; w: f32", ["x", "[2.0, 3.0]"], ["Mul(a, w)", "w"], "y = Identity(a_end)")
    result = fires("inline-constant-arguments" if form is while_loop else "move-constants-into-loops", case)
    assert carried_count(result) == 3 if form is while_loop else op_types(result).count("Enter") == 3


def test_a_constant_that_the_body_changes_stays_outside():
    case = counting(while_loop, "a: f32; w: f32", ["x", "2.0"], ["Mul(a, w)", "Neg(w)"], "y = Identity(a_end)")
    stays("inline-constant-arguments", case)


@both_forms
def test_shared_weights_are_not_copied_into_a_loop(form):
    weights = np.linspace(-1, 1, 2 * 4096, dtype="float32").reshape(2, 4096)
    update = "Tanh(MatMul(MatMul(a, w), w, transpose_b=True))"
    after = "y = MatMul(a_end, matrix)"
    case = counting(form, "a: f32; w: f32", ["x", "matrix"], [update, "w"], after, before="matrix = Const(weights)")
    result = stays(
        "inline-constant-arguments" if form is while_loop else "move-constants-into-loops", case, weights=weights
    )
    assert result.ByteSize() < 1.2 * weights.nbytes


def test_a_counter_that_only_anchors_constants_goes():
    case = loop_case(
        frame_loop,
        "c: i32; i: i32; a: f32",
        ["5", "0", "x"],
        "Less(i, Const(3))",
        ["AddV2(c, Const(2))", COUNT, "Mul(a, Const(2.0))"],
        "y = Identity(a_end)",
    )
    assert carried_count(fires("share-loop-anchors", case)) == 2


@both_forms
@pytest.mark.parametrize(
    "invariant",
    [
        "Exp(w)",
        "Mul(w, Const(2.0))",
        "RealDiv(Const(2.0), Erf(w))",
        "Neg(Transpose(Square(Transpose(w, Const([1, 0]))), Const([1, 0])))",
    ],
)
def test_invariant_work_is_done_before_the_loop(form, invariant):
    case = counting(form, "a: f32; w: f32", ["x", "Tanh(x)"], [f"AddV2(a, {invariant})", "w"], "y = Identity(a_end)")
    text, building = case
    result = check_rewrite("hoist-invariants", X, text, also=None, **building)
    inside = [node.op for each in result.library.function for node in each.node_def]
    assert not {"Exp", "Mul", "RealDiv", "Square", "Transpose"} & set(inside)


@both_forms
@pytest.mark.parametrize(
    "work",
    [
        "Exp(a)",
        "Cast(FloorDiv(Const(6), n), DstT=f32)",  # divides by zero just when the loop does not run
        "Sum(Mul(w, Const([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])), Const([0, 1]))",
    ],
)
def test_work_that_changes_or_may_fail_stays_in_the_loop(form, work):
    case = counting(form, "a: f32; w: f32", ["x", "Tanh(x)"], [f"Sub(a, {work})", "w"], "y = Identity(a_end)")
    stays("hoist-invariants", case)


def recurrence(form, after, length="rows", position="i", shape="[-1, 2]", item="new", start="0"):
    text, building = counting(
        form,
        "h: f32; seen: variant",
        ["x", f"TensorListReserve({shape}, {length}, element_dtype=f32)"],
        ["new", f"TensorListSetItem(seen, {position}, {item})"],
        f"stack = TensorListStack(seen_end, {shape}, element_dtype=f32)\n{after}",
        body="new = Tanh(h)",
    )
    return text.replace("While(0,", f"While({start},").replace("loop_variable(0)", f"loop_variable({start})"), building


def row(index):
    return f"y = StridedSlice(stack, [{index}], [{index + 1}], [1], shrink_axis_mask=1)"


@both_forms
@pytest.mark.parametrize(
    ("after", "details"), [(row(-1), {}), ("y = Neg(stack)", {"length": "1", "position": "Const(0)"})]
)
def test_a_list_of_which_only_the_last_item_is_read_goes(form, after, details):
    result = fires("keep-last-turn", recurrence(form, after, **details))
    assert not [op for op in op_types(result) if op.startswith("TensorList")]


@both_forms
@pytest.mark.parametrize(
    ("after", "details"),
    [
        (row(0), {}),
        (f"{row(-1)}; y_all = Identity(stack)", {}),
        (row(-1), {"length": "AddV2(rows, 1)"}),
        (row(-1), {"position": "Sub(Sub(n, i), Const(1))"}),
        (row(-1), {"item": "Exp(new)"}),
        (row(-1), {"start": "1", "shape": "Shape(x)"}),
        ("y = Neg(stack)", {"length": "1", "position": "Const(0)", "shape": "Add(Shape(x), [1, 0])"}),
    ],
)
def test_a_list_of_which_more_may_be_read_stays(form, after, details):
    stays("keep-last-turn", recurrence(form, after, **details))


@both_forms
def test_a_loop_that_never_runs_goes(form):
    case = loop_case(form, "i: i32; a: f32", ["5", "x"], "Less(i, Const(3))", [COUNT, "Exp(a)"], "y = Neg(a_end)")
    assert op_types(fires("skip-loops-that-never-run" if form is while_loop else "bypass-frames", case)) == ["Neg"]


def test_a_loop_whose_test_has_an_effect_stays():
    test = "Less(i, Const(3), after=[Assert(Greater(Size(a), 0), a)])"
    case = loop_case(while_loop, "i: i32; a: f32", ["5", "x"], test, [COUNT, "Exp(a)"], "y = Neg(a_end)")
    assert "Assert" in op_types(stays("skip-loops-that-never-run", case))


@both_forms
def test_a_loop_that_runs_once_becomes_its_body(form):
    case = loop_case(
        form,
        "i: i32; h: f32; rows: variant; seen: variant",
        ["0", "x", "TensorListFromTensor(Pack(x), -1)", "TensorListReserve(-1, 1, element_dtype=f32)"],
        "Less(i, Const(1))",
        [COUNT, "new", "rows", "TensorListSetItem(seen, i, Exp(new))"],
        "y = TensorListStack(seen_end, -1, element_dtype=f32); y_state = Neg(h_end)",
        body="new = Mul(Tanh(h), TensorListGetItem(rows, i, Const(-1), element_dtype=f32))",
    )
    left = set(op_types(fires("unroll-single-turns", case)))
    assert left <= {"Tanh", "Mul", "Exp", "Neg", "Pack", "ExpandDims", "GatherV2", "Squeeze"}


@both_forms
@pytest.mark.parametrize(
    ("start", "limit", "step"), [(0, 2, 1), (-1, 1, 1), (0, 1, "Cast(Less(Size(a), Const(9)), DstT=i32)")]
)
def test_a_loop_that_may_run_again_stays(form, start, limit, step):
    step = f"Const({step})" if step == 1 else step
    updates = [f"AddV2(i, {step})", "Exp(a)"]
    case = loop_case(form, "i: i32; a: f32", [str(start), "x"], f"Less(i, Const({limit}))", updates, "y = Neg(a_end)")
    stays("unroll-single-turns", case)


def collecting(after):
    return counting(
        frame_loop,
        "h: f32; flow: f32",
        ["x", "array[1]"],
        ["new", "TensorArrayWriteV3(invariant(array), i, new, flow)"],
        f"stack = Transpose(TensorArrayGatherV3(array, Range(0, rows, 1), flow_end, dtype=f32), [1, 0, 2])\n{after}",
        before="array = TensorArrayV3(rows, dtype=f32, clear_after_read=False)",
        body="new = Tanh(h)",
    )


SOME_ROWS = oracle.sample_feeds(X, sizes=(1, 3))
LAST_STEP = "y = StridedSlice(stack, [0, -1], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2)"


def test_an_array_of_which_only_the_last_item_is_read_goes():
    assert not [
        op for op in op_types(fires("keep-last-turn", collecting(LAST_STEP), feeds=SOME_ROWS)) if "TensorArray" in op
    ]


@pytest.mark.parametrize("after", [row(-1), f"{LAST_STEP}; y_first = TensorArrayReadV3(array, 0, flow_end, dtype=f32)"])
def test_an_array_of_which_more_is_read_stays(after):
    stays("keep-last-turn", collecting(after), feeds=SOME_ROWS)


def test_rows_are_gathered_without_a_list():
    update = "AddV2(Tanh(a), TensorListGetItem(items, i, Const(-1), element_dtype=f32))"
    initial = ["Sum(x, 0)", "TensorListFromTensor(x, -1)"]
    case = counting(frame_loop, "a: f32; items: variant", initial, [update, "items"], "y = Identity(a_end)")
    assert not [op for op in op_types(fires("gather-unstacked-rows", case)) if "TensorList" in op]


def unstacking(indices="Range(0, rows, 1)", size="rows", extra=""):
    text, _ = loop_case(
        frame_loop,
        "i: i32; a: f32",
        ["0", "[0.0, 0.0]"],
        "Less(i, invariant(size))",
        [COUNT, "AddV2(Tanh(a), TensorArrayReadV3(invariant(array), i, invariant(filled), dtype=f32))"],
        f"y = Identity(a_end)\n{extra}",
        before=f"""rows = StridedSlice(Shape(x), [0], [1], [1], shrink_axis_mask=1); size = Identity({size})
        array, flow = TensorArrayV3(size, dtype=f32, element_shape=[2], clear_after_read=False)
        filled = TensorArrayScatterV3(array, {indices}, x, flow)""",
    )
    return text, {}


def test_rows_are_gathered_without_an_array():
    assert not [op for op in op_types(fires("gather-unstacked-rows", unstacking())) if "TensorArray" in op]


@pytest.mark.parametrize(
    "details",
    [
        {"indices": "Range(Sub(rows, 1), -1, -1)"},
        {"size": "AddV2(rows, 1)"},
        {"extra": "y_all = TensorArrayGatherV3(array, Range(0, rows, 1), filled, dtype=f32, element_shape=[2])"},
    ],
)
def test_an_array_that_is_more_than_the_rows_stays(details):
    stays("gather-unstacked-rows", unstacking(**details))


@pytest.mark.parametrize("lowered", [False, True])
def test_nested_loops_and_branches_of_a_traced_function(lowered):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    tf = oracle.tf
    weights = tf.Variable([[0.5, -1.0], [2.0, 0.25]])

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
    def model(x):
        def turn(total, item):
            for _ in tf.range(tf.shape(x)[0]):
                total = tf.tanh(tf.linalg.matvec(weights, total) + tf.exp(item))
            return tf.cond(item[0] > 0, lambda: total * 2.0, lambda: total)

        return tf.scan(turn, x, tf.zeros([2]))

    frozen = convert_variables_to_constants_v2(model.get_concrete_function(), lower_control_flow=lowered)
    before, outputs = frozen.graph.as_graph_def(), [frozen.outputs[0].name]
    after, _ = optimized(before, ["x"], outputs)
    oracle.assert_same_answers(before, after, outputs, oracle.sample_feeds(X))
    switched = {node.input[0] for node in after.node if node.op == "Switch"}
    assert all(node.name in switched for node in after.node if node.op == "Merge" and "cond" not in node.name)
    assert len(op_types(after)) < 0.6 * len(op_types(before))
    assert op_types(optimized(after, ["x"], outputs)[0]) == op_types(after)


@both_forms
def test_buffers_that_a_loop_overwrites_stay_apart(form):
    updates = [f"InplaceAdd({name}, Const([0]), Const([[{step}, {step}]]))" for name, step in (("a", 1.0), ("b", 2.0))]
    case = counting(form, "a: f32; b: f32", ["Sin(x)", "Sin(x)"], updates, "y = Sub(a_end, b_end)")
    text, building = case
    check_answers(X, text, **building)


@both_forms
def test_a_buffer_that_each_turn_overwrites_is_made_in_each_turn(form):
    update = "AddV2(a, InplaceAdd(Exp(w), Const([0]), Const([[1.0, 1.0]])))"
    stays("hoist-invariants", counting(form, "a: f32; w: f32", ["x", "Tanh(x)"], [update, "w"], "y = Identity(a_end)"))
