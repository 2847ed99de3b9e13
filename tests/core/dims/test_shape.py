"""Shapes with unknown parts."""

import copy

import numpy as np
import pytest

from tftrim.core.dims import Shape, ShapeError, broadcast_dim, symbol

n, m = symbol("n"), symbol("m")
of, UNKNOWN = Shape.of, Shape.UNKNOWN


@pytest.mark.parametrize(
    ("shape", "text", "rank", "static", "is_defined", "size"),
    [
        (UNKNOWN, "?", None, None, False, None),
        (Shape.SCALAR, "[]", 0, (), True, 1),
        (of(2, 3), "[2, 3]", 2, (2, 3), True, 6),
        (Shape(np.array([2**20, 2**20], np.int32)), "[1048576, 1048576]", 2, (2**20, 2**20), True, 2**40),
        (of(n, 3), "[n, 3]", 2, None, True, 3 * n),
        (of(n, None), "[n, ?]", 2, None, False, None),
        (of(0, None), "[0, ?]", 2, None, False, 0),
    ],
)
def test_facts(shape, text, rank, static, is_defined, size):
    assert (str(shape), shape.rank, shape.static) == (text, rank, static)
    assert (shape.is_defined, shape.size) == (is_defined, size)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (Shape.of_rank(2), of(None, None)),
        (Shape.of_rank(None), UNKNOWN),
        (of(2, n)[-1], n),
        (of(2, n, 4)[1:], of(n, 4)),
        (of(2, n).axis(-2), 0),
        (of(2) + of(n), of(2, n)),
        (of(2, 3).with_dim(-1, n), of(2, n)),
        (of(2, 3).without(-1), of(2)),
        (of(2).with_rank(1).with_rank_at_least(1).with_rank_at_most(1), of(2)),
        (UNKNOWN[5], None),
        (UNKNOWN.with_rank(1), of(None)),
        (UNKNOWN[1:].with_rank_at_least(1).with_rank_at_most(1).with_dim(0, 2).without(0) + of(2), UNKNOWN),
        (of(n, n + m, None).substitute({n: 2}), of(2, m + 2, None)),
        (of(m // n).substitute({n: 0}), of(None)),
    ],
)
def test_derived(result, expected):
    assert result == expected


@pytest.mark.parametrize(
    ("a", "b", "broadcast", "relaxed", "conflicts", "same"),
    [
        (of(n, 2), of(n, 2), of(n, 2), of(n, 2), False, True),
        (of(None), of(None), of(None), of(None), False, False),
        (of(n, 2), of(m, 2), of(broadcast_dim(n, m), 2), of(None, 2), False, False),
        (of(n, 1), of(n, 3), of(n, 3), of(n, None), True, False),
        (of(2 * n), of(3), of(3), of(None), True, False),
        (of(n, None), of(4), of(n, 4), UNKNOWN, True, False),
        (Shape.SCALAR, of(n), of(n), UNKNOWN, True, False),
        (UNKNOWN, of(2), UNKNOWN, UNKNOWN, False, False),
        (UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, False, False),
    ],
)
def test_pairs(a, b, broadcast, relaxed, conflicts, same):
    for x, y in [(a, b), (b, a)]:
        assert (x.broadcast(y), x.relax(y), x.conflicts_with(y), x.same_as(y)) == (broadcast, relaxed, conflicts, same)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: of(3).with_rank(2), "expected rank 2, got [3]"),
        (lambda: of(3).with_rank_at_least(2), "expected rank at least 2, got [3]"),
        (lambda: of(3).with_rank_at_most(0), "expected rank at most 0, got [3]"),
        (lambda: of(3)[1], "axis 1 is out of range for shape [3]"),
        (lambda: of(3).without(-2), "axis -2 is out of range for shape [3]"),
        (lambda: of(n, 3).broadcast(of(2)), "cannot broadcast shapes [n, 3] and [2]"),
    ],
)
def test_conflicts_are_explained(action, message):
    with pytest.raises(ShapeError) as raised:
        action()
    assert str(raised.value) == message


@pytest.mark.parametrize("action", [iter, lambda shape: shape.axis(0)])
def test_an_unknown_rank_has_no_axes(action):
    with pytest.raises(TypeError):
        action(UNKNOWN)


def test_a_shape_is_an_immutable_value():
    shape = of(n, 2)
    assert len({shape, of(n, 2), copy.deepcopy(shape)}) == 1
    with pytest.raises(AttributeError):
        shape.dims = ()
