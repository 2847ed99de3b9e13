"""Normal forms, proofs and the Python protocol of symbolic dimensions."""

import copy
import functools
import math

import numpy as np
import pytest

from tftrim.core import dims
from tftrim.core.dims import ShapeError, broadcast_dim, symbol

b, s, h = symbol("b"), symbol("s"), symbol("h")
count = symbol("count", at_most=b * s)
NAMES = {"b": b, "s": s, "h": h, "count": count, "min": dims.minimum, "max": dims.maximum, "both": broadcast_dim}


def parse(text):
    return eval(text, {"ceil_div": dims.ceil_div, **NAMES})


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("s * b", "b * s"),
        ("(s + 1) * (s - 1)", "s * s - 1"),
        ("-s + 512", "512 - s"),
        ("s + 3 - s", "3"),
        ("(h - 1) // 2 + 1", "(h + 1) // 2"),
        ("(h - 3) // 2 + 1", "(h - 1) // 2"),
        ("h // 2 + 1", "h // 2 + 1"),
        ("((h + 1) // 2 + 1) // 2", "(h + 3) // 4"),
        ("(2 * h + 1) // 4", "h // 2"),
        ("(4 * b + h) // 2", "2 * b + h // 2"),
        ("ceil_div(h, 2)", "(h + 1) // 2"),
        ("ceil_div(h, s)", "(s + h - 1) // s"),
        ("ceil_div(h * s, s)", "h"),
        ("h // -2", "-((h + 1) // 2)"),
        ("(b * s * 768) // (b * 64)", "12 * s"),
        ("(b * s + b) // (2 * s + 2)", "b // 2"),
        ("(b * s) // (b * h)", "s // h"),
        ("s % s", "0"),
        ("(4 * s + 6) % 4", "2"),
        ("(2 * s) % 4", "2 * (s % 2)"),
        ("s % 8 % 4", "s % 4"),
        ("s % 4 // 4", "0"),
        ("h % 2 + h // 2 * 2", "h"),
        ("h + (8 - h % 8) % 8", "8 * ((h + 7) // 8)"),
        ("min(min(s, 512), 512)", "min(s, 512)"),
        ("min(512, h, s, s + 1)", "min(s, h, 512)"),
        ("max(s, 0)", "s"),
        ("max(s, min(s, h))", "s"),
        ("min(count, b * s)", "count"),
        ("both(s, b)", "max(b, s) * min(b, s, 1)"),
        ("both(both(s, h), both(b, s))", "max(b, s, h) * min(b, s, h, 1)"),
        ("both(s, max(s, 1))", "s"),
        ("both(max(both(b, s), 1), both(b, s))", "max(b, s) * min(b, s, 1)"),
        ("both(both(s, min(s, 9)), min(s, 9))", "max(s, min(s, 9)) * min(s, min(s, 9), 1)"),
    ],
)
def test_normal_form(text, normal):
    assert str(parse(text)) == normal
    assert "both" in text or parse(text) == parse(normal)


@pytest.mark.parametrize(
    ("left", "right", "equal", "less", "less_equal"),
    [
        ("0", "s", None, None, True),
        ("-1", "s", False, True, True),
        ("s", "s", True, False, True),
        ("s", "h", None, None, None),
        ("s", "s + 1", False, True, True),
        ("2 * s", "1", False, None, None),
        ("s", "b * s", None, None, None),
        ("min(s, 512)", "s", None, None, True),
        ("min(s, 512)", "512", None, None, True),
        ("b * min(s, 256)", "b * min(s, 512)", None, None, True),
        ("min(s, 512) + 1", "min(s + 1, 513)", True, False, True),
        ("s", "max(s, h)", None, None, True),
        ("s // 2", "s", None, None, True),
        ("s // h", "s", None, None, True),
        ("s", "(s + 1) // 2 * 2", None, None, True),
        ("s % 4", "4", False, True, True),
        ("s % h", "h", False, True, True),
        ("count", "b * s", None, None, True),
        ("both(b, s)", "max(b, s)", None, None, True),
        ("b", "both(b, s)", None, None, None),
        ("None", "None", None, None, None),
        ("s", "None", None, None, None),
    ],
)
def test_comparisons(left, right, equal, less, less_equal):
    x, y = parse(left), parse(right)
    assert (dims.equal(x, y), dims.less(x, y), dims.less_equal(x, y)) == (equal, less, less_equal)


@pytest.mark.parametrize(
    ("dim", "expected"),
    [(3, (3, 3)), (s, (0, math.inf)), (2 - s, (-math.inf, 2)), (s % 4, (0, 3)), (symbol("n", at_most=6), (0, 6))],
)
def test_bounds(dim, expected):
    assert dims.bounds(dim) == expected


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [(1, s, s), (1, None, None), (s, s, s), (4, s, 4), (0, None, 0), (s + 2, h, s + 2), (s + 2, None, s + 2)],
)
def test_broadcast(x, y, expected):
    assert broadcast_dim(x, y) == broadcast_dim(y, x) == expected


def test_broadcast_does_not_equate_sizes():
    assert dims.broadcast_parts(broadcast_dim(s, b)) == (b, s)
    assert dims.broadcast_parts(s) == (s,)
    assert broadcast_dim(s, None) is None


def test_conflicting_sizes_do_not_broadcast():
    with pytest.raises(ShapeError, match="0 and 3"):
        broadcast_dim(0, 3)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [(6, 3, 2), (7, 3, None), (s, 0, None), (0, s, 0), (s * s - 1, s + 1, s - 1), (s + 1, s, None), (s, 2, None)],
)
def test_exact_quotient(x, y, expected):
    assert dims.exact_quotient(x, y) == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("s // 0", ZeroDivisionError),
        ("s % 0", ZeroDivisionError),
        ("s < 1", TypeError),
        ("bool(s)", TypeError),
        ("s * 0.5", TypeError),
    ],
)
def test_refused(text, error):
    with pytest.raises(error):
        parse(text)


def test_symbols_differ_by_identity():
    mark = dims.next_serial()
    twin = symbol("s")
    assert twin != s
    assert s.serial < mark <= twin.serial
    assert (twin + s // 2).symbols == {s, twin}
    assert dims.render(twin + s, {twin: "t"}) == "s + t"
    assert copy.deepcopy(twin) is copy.copy(twin) is twin


@pytest.mark.parametrize(
    ("name", "text"), [("in/x:0", "in_x_0"), ("0", "_0"), ("", "_"), ("if", "if_"), ("min", "min_")]
)
def test_any_name_prints_as_an_identifier(name, text):
    assert str(symbol(name)) == text


def test_substitution_is_simultaneous():
    assert dims.substitute(s - 2 * h, {s: h, h: s}) == h - 2 * s


def test_numpy_operands():
    assert (np.array([s, 6], dtype=object) * np.int32(2) // 2).tolist() == [s, 6]
    assert (s * np.array([1, 2])).tolist() == [s, 2 * s]
    assert np.int32(2**30) * s * np.int32(4) == 2**32 * s


def test_long_products_are_not_multiplied_out():
    symbols = [symbol(f"x{index}") for index in range(40)]
    power = dims.product([sum(symbols)] * 8)
    assert power.size < 1000
    assert dims.substitute(power, dict.fromkeys(symbols, 2)) == 80**8
    assert eval(str(power), {each.name: 2 for each in symbols}) == 80**8


def test_a_long_chain_of_limits_needs_no_recursion():
    last = functools.reduce(lambda limit, _: symbol("n", at_most=limit), range(5000), 9)
    assert dims.less(last, 10) is True
    assert dims.less(last, s) is None


def test_huge_coefficients_stay_exact():
    assert dims.bounds(10**400 * s + 10**400) == (10**400, math.inf)
