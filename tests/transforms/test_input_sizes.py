"""A request whose sizes are not the declared ones gets the original's answer, or is refused."""

import numpy as np
import pytest

import tftrim
from support import oracle
from support.graphs import graph
from support.oracle import tf
from support.saved_models import c_loader, object_loader, ops_in

ROWS = np.arange(40, dtype="float32").reshape(2, 20)
CALLERS = (object_loader, c_loader)
REFUSED = pytest.raises((AssertionError, tf.errors.InvalidArgumentError))


def export(folder, function, **shapes):
    root = tf.Module()
    specs = [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()]
    root.serve = tf.function(lambda *inputs: {"y": function(*inputs)}, specs, autograph=False)
    tf.saved_model.save(root, str(folder / "model"), root.serve)
    return folder / "model"


def optimize(model, name="out", **options):
    """Gives the result's folder, after a second run has kept its ops."""
    first, second = model.parent / name, model.parent / f"{name}-again"
    tftrim.optimize(model, output=f"{first}/", **options)
    tftrim.optimize(first, output=f"{second}/", **options)
    assert sorted(set(ops_in(first)) - {"Const"}) == sorted(set(ops_in(second)) - {"Const"})
    return first


def width(x):
    return tf.cast(tf.raw_ops.Shape(input=x)[1], "float32")


def many_steps(x):
    return tf.reduce_sum(x, 1) * tf.exp(tf.sin(tf.cos(tf.sqrt(width(x)))))


def assert_answers(folder, wanted, **inputs):
    for caller in CALLERS:
        with caller(folder) as call:
            oracle.assert_same(np.float32(wanted), call("serving_default", inputs)["y"])


def assert_refuses(folder, **inputs):
    for caller in CALLERS:
        with caller(folder) as call, REFUSED:
            call("serving_default", inputs)


def test_a_small_gain_leaves_every_size_possible(tmp_path):
    result = optimize(export(tmp_path, lambda x: tf.reduce_sum(x, 1) / width(x), x=[None, 10]))
    assert_answers(result, ROWS.mean(1), x=ROWS)


def test_a_size_that_nothing_relies_on_is_not_checked(tmp_path):
    assert_answers(optimize(export(tmp_path, lambda x: tf.negative(-x) * 2, x=[None, 10])), ROWS * 2, x=ROWS)


def test_a_size_that_pays_is_checked(tmp_path):
    result = optimize(export(tmp_path, many_steps, x=[None, 10]))
    assert "Shape" not in ops_in(result)
    assert_answers(result, many_steps(ROWS[:, :10]), x=ROWS[:, :10])
    assert_refuses(result, x=ROWS)


def test_a_size_that_an_op_demands_needs_no_check(tmp_path):
    result = optimize(export(tmp_path, lambda x: tf.matmul(x, tf.eye(10, 3)) / width(x), x=[None, 10]))
    assert not {"Shape", "EnsureShape"} & set(ops_in(result))
    assert_refuses(result, x=ROWS)


def test_one_check_serves_all_columns(tmp_path):
    shapes = {name: [None, None] for name in "abcd"}
    model = export(tmp_path, lambda *columns: tf.concat(columns, 1), **shapes)
    result, column = optimize(model, shapes=dict.fromkeys(shapes, "?,1")), ROWS[:, :1]
    assert "EnsureShape" not in ops_in(result)
    assert_answers(result, np.tile(column, 4), a=column, b=column, c=column, d=column)
    assert_refuses(result, a=ROWS[:, :2], b=ROWS[:, :0], c=column, d=column)


@pytest.mark.parametrize("target", [None, "1.15"])
@pytest.mark.parametrize("function", [many_steps, width])
def test_a_promised_size_is_checked_even_if_the_data_goes_unused(tmp_path, function, target):
    result = optimize(export(tmp_path, function, x=[None, None]), shapes={"x": "?,10"}, target=target)
    assert_answers(result, function(ROWS[:, :10]), x=ROWS[:, :10])
    assert_refuses(result, x=ROWS)


def test_sizes_that_are_promised_to_be_equal_are_checked(tmp_path):
    model = export(tmp_path, lambda a, b: a * width(b) + b / width(a), a=[None, None], b=[None, None])
    result = optimize(model, shapes={"a": "batch,seq", "b": "batch,seq"})
    assert_answers(result, ROWS * 20 + ROWS / 20, a=ROWS, b=ROWS)
    assert_refuses(result, a=ROWS, b=ROWS[:, :1])


def test_a_frozen_graph_gets_a_check_only_where_every_loader_knows_it(tmp_path):
    (path := tmp_path / "m.pb").write_bytes(
        graph("x: f32[n,10]", "y = Mul(x, Cast(Size(Sum(x, 0)), DstT=f32))").SerializeToString()
    )
    assert "EnsureShape" not in tftrim.optimize(path).summary["after"]["by_type"]
    assert "EnsureShape" in tftrim.optimize(path, target="cpu").summary["after"]["by_type"]
    tftrim.optimize(path).save(f"{tmp_path}/out/")
    assert_refuses(tmp_path / "out", x=ROWS)
