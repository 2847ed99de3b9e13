"""A variable becomes a constant exactly when nothing can write it."""

import numpy as np
import pytest

import tftrim
from support.oracle import tf, v1
from support.saved_models import (
    LOADERS,
    assert_serves_alike,
    c_loader,
    ops_in,
    save_v1,
    saved_shapes,
    session_loader,
    v1_session,
)

WEIGHTS = np.arange(1, 7, dtype="float32").reshape(3, 2) / 4
CALLS = [("serving_default", {"x": np.float32([[1, 2]] * 3) * scale}) for scale in (1, -1, 2)]
SPEC = tf.TensorSpec([3, 2], name="x")


def is_positive(x):
    return tf.reduce_sum(x) > 0


def loop(step, x):
    return tf.while_loop(lambda i, _: i < tf.cast(x[0, 0], tf.int32) + 1, lambda i, y: (i + 1, step(y)), (0, x))[1]


def kept_call(function):
    return tf.function(function, experimental_attributes={"_noinline": True})


def alias_of(variable):
    return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[3, 2], shared_name=variable.name.removesuffix(":0"))


def read(handle):
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def bump_alias(v, x):
    with tf.control_dependencies([tf.raw_ops.AssignAddVariableOp(resource=alias_of(v), value=x)]):
        return x * v


def pick_and_write(v, x):
    other = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[3, 2], shared_name="other")
    handle = tf.raw_ops.If(
        cond=is_positive(x),
        input=[v.handle, other],
        Tout=[tf.resource],
        then_branch=tf.function(lambda a, b: a).get_concrete_function(*[tf.TensorSpec([], tf.resource)] * 2),
        else_branch=tf.function(lambda a, b: b).get_concrete_function(*[tf.TensorSpec([], tf.resource)] * 2),
    )[0]
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=x)]):
        return x * v


READERS = {
    "read": lambda v, x: x * v,
    "gather": lambda v, x: x * tf.gather(v, [2, 0, 1]),
    "batched gather": lambda v, x: (
        x
        * tf.raw_ops.ResourceGather(resource=v.handle, indices=[[1, 0], [0, 0], [1, 1]], dtype=tf.float32, batch_dims=1)
    ),
    "gather nd": lambda v, x: x * v.gather_nd([[1], [1], [0]]),
    "shape": lambda v, x: x * tf.cast(tf.raw_ops.VariableShape(input=v.handle, out_type=tf.int64), tf.float32),
    "is initialized": lambda v, x: x * tf.cast(tf.raw_ops.VarIsInitializedOp(resource=v.handle), tf.float32),
    "branch": lambda v, x: tf.cond(is_positive(x), lambda: x * v, lambda: x + tf.gather(v, 1)),
    "case": lambda v, x: tf.switch_case(tf.cast(x[0, 0], tf.int32), [lambda: x, lambda: x * v, lambda: x - v]),
    "loop": lambda v, x: loop(lambda y: y * v + tf.gather(v, 0), x),
    "branch in loop": lambda v, x: loop(lambda y: tf.cond(is_positive(y), lambda: y - v, lambda: y * v), x),
    "call that stays": lambda v, x: kept_call(lambda y: y * v)(x),
    "second handle": lambda v, x: x * v + read(alias_of(v)),
    "handle made in a branch": lambda v, x: tf.cond(is_positive(x), lambda: x * read(alias_of(v)), lambda: x * v),
    "write in a dead branch": lambda v, x: tf.cond(tf.constant(1) > tf.rank(x), lambda: v.assign(x), lambda: x * v),
}
WRITERS = {
    "write": lambda v, x: x * v.assign_add(x),
    "scatter": lambda v, x: x * v.scatter_nd_add([[1]], x[:1]),
    "write in a branch": lambda v, x: tf.cond(is_positive(x), lambda: v.assign_add(x) + 1, lambda: x * v),
    "write in a loop": lambda v, x: loop(lambda y: y + v.assign_add(y), x),
    "write in a call that stays": lambda v, x: kept_call(lambda y: y * v.assign_add(y))(x),
    "write through a second handle": bump_alias,
    "write through a handle that a branch picks": pick_and_write,
}


def export(folder, compute):
    module = tf.Module()
    module.v = tf.Variable(WEIGHTS, name="v")
    signature = tf.function(lambda x: {"y": compute(module.v, x)}, input_signature=[SPEC], autograph=False)
    tf.saved_model.save(module, str(folder), signature)
    return folder


@pytest.mark.parametrize("name", [*READERS, *WRITERS])
def test_resource_variable(name, tmp_path):
    original, output = export(tmp_path / "in", (READERS | WRITERS)[name]), tmp_path / "out"
    tftrim.optimize(original).save(output)
    # `tf.saved_model.load` gives each variable a name of its own, so no second handle finds it.
    loaders = (session_loader, c_loader) if name == "write through a second handle" else LOADERS
    assert_serves_alike(original, output, CALLS, loaders=loaders)
    assert saved_shapes(output) == ([[3, 2]] if name in WRITERS else [])
    assert ("VarHandleOp" in ops_in(output)) == (name in WRITERS)


V1_READERS = {name: READERS[name] for name in ("read", "gather", "branch", "loop", "branch in loop")} | {
    "is initialized": lambda v, x: tf.cond(v1.is_variable_initialized(v), lambda: x * v, lambda: x),
    "write in a dead branch": lambda v, x: tf.cond(
        v1.placeholder_with_default(False, []), lambda: tf.identity(v1.assign(v, x)), lambda: x * v
    ),
}
V1_WRITERS = {
    "write": lambda v, x: x * v1.assign_add(v, x),
    "write in a branch": lambda v, x: tf.cond(is_positive(x), lambda: v1.assign_add(v, x) + 1, lambda: x * v),
}


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("name", [*V1_READERS, *V1_WRITERS])
def test_variable_under_switch_and_enter(name, use_resource, tmp_path):
    with v1_session() as session:
        x = v1.placeholder(tf.float32, [3, 2])
        y = (V1_READERS | V1_WRITERS)[name](v1.Variable(WEIGHTS, use_resource=use_resource), x)
        original = save_v1(session, tmp_path / "in", {"serving_default": ({"x": x}, {"y": y})})
    tftrim.optimize(original).save(tmp_path / "out")
    assert_serves_alike(original, tmp_path / "out", CALLS)
    assert saved_shapes(tmp_path / "out") == ([[3, 2]] if name in V1_WRITERS else [])


def test_one_function_gets_a_frozen_and_a_written_variable(tmp_path):
    module = tf.Module()
    module.fixed, module.moving = tf.Variable(WEIGHTS), tf.Variable(-WEIGHTS)
    scale = kept_call(lambda handle, y: y * read(handle)).get_concrete_function(tf.TensorSpec([], tf.resource), SPEC)

    def serve(x):
        module.moving.assign_add(x)
        return {"y": scale(module.fixed.handle, x) + scale(module.moving.handle, x)}

    tf.saved_model.save(module, str(tmp_path / "in"), tf.function(serve, input_signature=[SPEC]))
    tftrim.optimize(tmp_path / "in").save(tmp_path / "out")
    assert_serves_alike(tmp_path / "in", tmp_path / "out", CALLS)
    assert saved_shapes(tmp_path / "out") == [[3, 2]]


def test_the_init_op_counts_as_a_writer_and_loses_what_nothing_reads(tmp_path):
    with v1_session() as session:
        x, used, unused = v1.placeholder(tf.float32, [3, 2]), v1.Variable(WEIGHTS), v1.Variable(0.0)
        init = tf.group(v1.assign_add(used, WEIGHTS), v1.assign(unused, 1.0))
        original = save_v1(session, tmp_path / "in", {"serving_default": ({"x": x}, {"y": x * used})}, main_op=init)
    tftrim.optimize(original).save(tmp_path / "out")
    assert_serves_alike(original, tmp_path / "out", CALLS)
    assert saved_shapes(tmp_path / "out") == [[3, 2]]
