"""Inlining calls, and dropping the functions that are left over."""

import numpy as np
import pytest
from google.protobuf import text_format

from support import oracle
from support.graphs import function, graph
from support.rewrites import check_rewrite, check_unchanged, op_types, optimized
from tftrim.core import proto

SINE = function("sine", "a: f32", "r = Sin(a)", "r")
TWICE = function("twice", "a: f32", "r = sine(sine(a))", "r", functions=[SINE])
SUM = text_format.Parse(
    """
    signature { name: "total" input_arg { name: "items" type: DT_FLOAT number_attr: "N" }
                output_arg { name: "r" type: DT_FLOAT } attr { name: "N" type: "int" } }
    node_def { name: "add" op: "AddN" input: "items"
               attr { key: "T" value { type: DT_FLOAT } } attr { key: "N" value { placeholder: "N" } } }
    ret { key: "r" value: "add:sum:0" }
    """,
    proto.FunctionDef(),
)


@pytest.mark.parametrize("call", ["twice(x)", "PartitionedCall(x, f=fn('twice'), Tout=[f32])"])
def test_nested_calls_are_inlined_and_their_functions_dropped(call):
    result = check_rewrite("inline-calls", "x: f32[n]", f"y = {call}", "y = Sin(Sin(x))", functions=[SINE, TWICE])
    assert not result.library.function


def test_list_arguments_and_attrs_are_bound_for_each_call():
    text = "y1 = total(x, Sin(x)); y2 = total(k, Neg(k), Abs(k))"
    after = "y1 = AddN(x, Sin(x)); y2 = AddN(k, Neg(k), Abs(k))"
    check_rewrite("inline-calls", "x: f32[n]; k: f32[2]", text, after, functions=[SUM])


def test_an_effect_whose_result_is_unused_still_happens_in_order():
    bump = function("bump", "v: resource", "w = AssignAddVariableOp(v, f32(1)); r = Const(0.0)", "r", runs=["w"])
    text = """
        v = VarHandleOp(dtype=f32, shape=[], shared_name='v')
        call = StatefulPartitionedCall(v, f=fn('bump'), Tout=[f32], after=[AssignVariableOp(v, x)])
        y = ReadVariableOp(v, dtype=f32, after=[call])
    """
    result = check_rewrite("inline-calls", "x: f32[]", text, functions=[bump])
    assert oracle.run(result, ["y"], {"x": 2.0}) == [[3.0]]


def test_a_call_in_an_untaken_branch_stays_dead():
    seven = function("seven", "a: f32", "r = Const([7.0])", "r")
    feeds = [{"x": np.float32([1]), "p": p} for p in (True, False)]
    text = "f, t = Switch(x, p); y, i = Merge(seven(t), f)"
    check_rewrite("inline-calls", "x: f32[1]; p: bool[]", text, functions=[seven], feeds=feeds)


@pytest.mark.parametrize("flag", ["_noinline", "_XlaMustCompile"])
def test_a_marked_function_stays_a_call(flag):
    marked = function("sine", "a: f32", "r = Sin(a)", "r")
    marked.attr[flag].b = True
    result, counts = optimized(graph("x: f32[2]", "y = sine(x)", functions=[marked]), ["x"], ["y"])
    assert op_types(result) == ["Sin", "sine"]
    assert not counts


def test_a_fed_call_stays():
    original = graph("x: f32[2]", "c = sine(x); y = Neg(c)", functions=[SINE])
    assert not optimized(original, ["c"], ["y"])[1]["inline-calls"]


def test_a_function_that_stays_is_optimized_for_each_caller():
    size = function("size", "a: f32", "r = Mul(Size(a), Size(Identity(a)))", "r")
    size.attr["_noinline"].b = True
    text = "y1 = PartitionedCall(x, f=fn('size'), Tout=[i32]); y2 = PartitionedCall(z, f=fn('size'), Tout=[i32])"
    check_unchanged("inline-calls", "x: f32[2]; z: f32[n]", text, functions=[size])


def test_a_gradient_stays_with_its_function():
    original = graph(
        "x: f32[2]", "y = sine(x)", functions=[SINE, TWICE, function("unused", "a: f32", "r = Cos(a)", "r")]
    )
    original.library.function[0].attr["_noinline"].b = True
    original.library.gradient.add(function_name="sine", gradient_func="twice")
    result, _ = optimized(original, ["x"], ["y"])
    assert [each.signature.name for each in result.library.function] == ["sine", "twice"]
