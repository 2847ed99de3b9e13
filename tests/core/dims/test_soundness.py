"""Symbolic results agree with plain integer arithmetic at sampled sizes."""

import itertools
import operator
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from tftrim.core import dims
from tftrim.core.dims import prover
from tftrim.core.dims.counterexamples import is_ever_negative

a, b = dims.symbol("a"), dims.symbol("b")
c = dims.symbol("c", at_most=a + b)
SIZES = [
    {"a": i, "b": j, "c": k} for i, j in itertools.product([0, 1, 2, 5, 12], repeat=2) for k in {0, (i + j) // 2, i + j}
]


class FailsAtRunTime(Exception):
    """Nothing is promised for sizes at which the graph would fail."""


def broadcast_ints(x, y):
    if min(x, y) < 0 or (x != y and 1 not in (x, y)):
        raise FailsAtRunTime
    return y if x == 1 else x


OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "//": (operator.floordiv, operator.floordiv),
    "%": (operator.mod, operator.mod),
    "ceil": (dims.ceil_div, lambda x, y: -(-x // y)),
    "min": (dims.minimum, min),
    "max": (dims.maximum, max),
    "broadcast": (dims.broadcast_dim, broadcast_ints),
}
constants = st.integers(-4, 8)
operations = st.sampled_from(list(OPERATIONS))
trees = st.recursive(
    st.sampled_from("abc") | constants,
    lambda inner: st.tuples(operations, inner, inner) | st.tuples(operations, inner, constants),
    max_leaves=6,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def compute(tree, leaves, symbolic):
    if not isinstance(tree, tuple):
        return leaves.get(tree, tree)
    name, left, right = tree
    return OPERATIONS[name][0 if symbolic else 1](compute(left, leaves, symbolic), compute(right, leaves, symbolic))


def build(tree):
    return compute(tree, {"a": a, "b": b, "c": c}, symbolic=True)


def samples(*trees):
    """The sizes at which all the trees have a value, with those values."""
    for sizes in SIZES:
        try:
            values = [compute(tree, sizes, symbolic=False) for tree in trees]
        except (FailsAtRunTime, ZeroDivisionError):
            continue
        yield {a: sizes["a"], b: sizes["b"], c: sizes["c"]}, *values


@seeded
@given(trees)
def test_value_bounds_and_text(tree):
    for sizes, value in samples(tree):
        dim = build(tree)
        low, high = dims.bounds(dim)
        assert low <= value <= high
        assert dims.substitute(dim, sizes) == value
        assert eval(str(dim), {symbol.name: size for symbol, size in sizes.items()}) == value


@seeded
@given(trees, trees)
def test_comparisons(left, other):
    # An expression and a part of it are related, so that there is something to prove.
    for right in [other, *(left[1:] if isinstance(left, tuple) else ())]:
        for _, x, y in samples(left, right):
            assert dims.equal(build(left), build(right)) in (None, x == y)
            assert dims.less(build(left), build(right)) in (None, x < y)
            assert dims.less_equal(build(left), build(right)) in (None, x <= y)


@seeded
@given(trees)
def test_substitution_in_steps(tree):
    for sizes, value in samples(tree):
        shifted = dims.substitute(build(tree), {a: b + (sizes[a] - sizes[b]), c: sizes[c]})
        assert dims.substitute(shifted, {b: sizes[b]}) == value


@seeded
@given(trees, trees)
def test_exact_quotient(left, right):
    for sizes, x, y in samples(left, right):
        for dividend, value in [(build(left), x), (build(left) * build(right), x * y)]:
            quotient = dims.exact_quotient(dividend, build(right))
            assert quotient is None or dims.substitute(quotient, sizes) * y == value


@seeded
@given(trees)
def test_a_counterexample_hides_no_proof(tree):
    with suppress(ZeroDivisionError, dims.ShapeError):
        dim = build(tree)
        assert not (is_ever_negative(dim) and prover._Search().prove(dim))
