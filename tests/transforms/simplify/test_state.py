"""The rules for TensorArrays, stacks and variables."""

import numpy as np
import pytest

from support.graphs import graph
from support.loops import frame_loop, loop_case
from support.rewrites import check_rewrite, check_unchanged, op_types, optimized

X = "x: f32[n]"


def sized(size, attrs="", handle="array"):
    return f"""array, flow = TensorArrayV3({size}, dtype=f32{attrs})
    y = TensorArraySizeV3({handle}, TensorArrayWriteV3(array, 1, x, flow))"""


@pytest.mark.parametrize("text", [sized(3), sized(3, ", dynamic_size=False"), sized("AddV2(Size(x), 2)")])
def test_a_fixed_size_is_not_asked_for(text):
    ops = op_types(check_rewrite("fold-array-sizes", X, text))
    assert "TensorArraySizeV3" not in ops
    assert "TensorArrayWriteV3" in ops, "the size must still wait for the flow"


@pytest.mark.parametrize(
    "text",
    [
        sized(1, ", dynamic_size=True"),
        "array, flow = TensorArrayV3(0, dtype=f32); y = TensorArraySizeV3(array, flow)",
        sized(
            3,
            handle="Merge(Switch(array, Less(Size(x), 2))[0], Switch(TensorArrayV3(5, dtype=f32), "
            "Less(Size(x), 2))[1])",
        ),
    ],
)
def test_a_growing_empty_or_unknown_array_is_asked(text):
    check_unchanged("fold-array-sizes", X, text)


def test_a_size_that_cannot_be_decoded_is_not_folded():
    graph_def = graph(X, f"size = 3\n{sized('size')}")
    (size,) = [node for node in graph_def.node if node.name == "size"]
    size.attr["value"].tensor.tensor_content = b"\x01"
    assert "TensorArraySizeV3" in op_types(optimized(graph_def, ["x"], ["y"])[0])


def test_a_fed_size_is_not_taken_for_its_default():
    result = check_rewrite("fold-array-sizes", f"{X}; k: i32[]", sized("k"), feeds=[{"x": [1.0], "k": 4}])
    assert not [node for node in result.node if node.name == "y" and node.op == "Const"]


def pushing(after):
    text, _ = loop_case(
        frame_loop,
        "i: i32; a: f32",
        ["0", "x"],
        "Less(i, Const(3))",
        ["AddV2(i, Const(1), after=[StackPushV2(invariant(stack), a)])", "Tanh(a)"],
        after,
        before="stack = StackV2(-1, elem_type=f32)",
    )
    return text


def test_pushes_that_are_never_popped_go():
    result = check_rewrite("drop-unpopped-pushes", X, pushing("y = Identity(a_end)"), also=None)
    assert not [op for op in op_types(result) if op.startswith("Stack")]


def test_pushes_that_are_popped_stay():
    check_unchanged("drop-unpopped-pushes", X, pushing("y = StackPopV2(stack, elem_type=f32, after=[i_end])"))


def updated(update):
    if "Variable" in update or "Resource" in update:
        return f"""v = VarHandleOp(shape=[2], dtype=f32, shared_name='v'); set = AssignVariableOp(v, [1.0, 2.0])
        y = ReadVariableOp(v, dtype=f32, after=[{update[:-1]}, after=[set])])"""
    return f"v = Assign(VariableV2(shape=[2], dtype=f32), [1.0, 2.0]); y = Neg(v, after=[{update}])"


@pytest.mark.parametrize(
    "update",
    [
        "AssignAdd(v, [0.0, 0.0])",
        "ScatterSub(v, [1], [0.0])",
        "AssignSubVariableOp(v, [0.0, 0.0])",
        "ResourceScatterAdd(v, [1], [0.0])",
    ],
)
def test_an_update_by_zeros_goes(update):
    assert update.partition("(")[0] not in op_types(check_rewrite("drop-updates-by-zero", "", updated(update)))


@pytest.mark.parametrize(
    ("text", "math"),
    [
        (updated("AssignAdd(v, [0.0, 1.0])"), "safe"),
        (updated("AssignAddVariableOp(v, [0.0, 0.0])"), "exact"),
        (updated("AssignAddVariableOp(v, x)"), "safe"),
        ("v = Assign(VariableV2(shape=[2], dtype=f32), x); y = Neg(AssignAdd(v, [0.0, 0.0]))", "safe"),
    ],
)
def test_other_updates_stay(text, math):
    check_unchanged("drop-updates-by-zero", "x: f32[2]", text, math=math, feeds=[{"x": np.float32([1, 0])}])
