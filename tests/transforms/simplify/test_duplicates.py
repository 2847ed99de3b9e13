"""Merging equal nodes."""

import numpy as np
import pytest

from support.graphs import graph
from support.rewrites import check_rewrite, check_unchanged, op_types, optimized
from tftrim.rewrite.admission import Refusal

INPUTS = "x: f32[n]; z: f32[n]"


@pytest.mark.parametrize(
    ("a", "b", "ops"),
    [
        ("Sin(Cos(x))", "Sin(Cos(x))", "Cos Sin Sub"),
        ("Mul(x, z)", "Mul(z, x)", "Mul Sub"),
        ("Mul(x, 2.0)", "Mul(x, 2.0)", "Mul Sub"),
        ("Cumsum(x, 0)", "Cumsum(x, 0, reverse=False)", "Cumsum Sub"),
    ],
)
def test_equal_nodes_merge(a, b, ops):
    check_rewrite("merge-duplicates", INPUTS, f"y = Sub({a}, {b})", ops=ops)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Sub(x, z)", "Sub(z, x)"),
        ("RealDiv(x, 0.0)", "RealDiv(x, -0.0)"),
        ("LeakyRelu(x, alpha=0.1)", "LeakyRelu(x, alpha=0.3)"),
        ("Sin(x)", "Sin(x, device='/cpu:0')"),
        ("Sin(x)", "Sin(x, after=[Assert(Greater(Size(z), 0), z)])"),
    ],
)
def test_different_nodes_stay(a, b):
    check_unchanged("merge-duplicates", INPUTS, f"y = Sub({a}, {b})")


def test_joining_strings_is_not_commutative():
    check_unchanged("merge-duplicates", "a: string[2]; b: string[2]", "y = Equal(Add(a, b), Add(b, a))")


def test_random_nodes_stay():
    original = graph("", "s = Const([2]); y = Sub(RandomUniform(s, dtype=f32), RandomUniform(s, dtype=f32))")
    assert op_types(optimized(original, [], ["y"])[0]).count("RandomUniform") == 2


def test_large_weights_merge_only_if_all_their_bytes_agree():
    weights = np.arange(9000, dtype="float32")
    text = "y = Sub(Mul(x, a), Mul(x, b))"
    check_rewrite("merge-duplicates", "x: f32[]", text, ops="Mul Sub", a=weights, b=weights.copy())
    check_unchanged("merge-duplicates", "x: f32[]", text, a=weights, b=np.append(weights[:-1], np.float32(0)))


def test_the_operands_of_in_place_ops_stay_apart():
    text = "i = Const([0]); v = Const([1.0]); y = Sub(InplaceAdd(Sin(x), i, v), Sin(x))"
    check_unchanged("merge-duplicates", "x: f32[2]", text, refused=Refusal.IN_PLACE)
