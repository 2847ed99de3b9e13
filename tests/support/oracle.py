"""Run graphs in TensorFlow, with all of its own optimizers off, and compare answers."""

import itertools

import numpy as np
import tensorflow as tf

from support.graphs import parse_inputs

v1 = tf.compat.v1
v1.logging.set_verbosity(v1.logging.ERROR)

TOLERANCES = {"float16": 2e-2, "bfloat16": 5e-2, "float64": 1e-9, "complex128": 1e-9}


def served_config():
    return v1.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)


def plain_config():
    config = served_config()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return config


def _stop_optimizing_calls(graph_def):
    """A call runs Grappler on its function by a config of its own, whatever the Session's says."""
    for node in itertools.chain(graph_def.node, *(function.node_def for function in graph_def.library.function)):
        if node.op.endswith("PartitionedCall") and not node.attr.get("config", v1.AttrValue()).s:
            node.attr["config_proto"].s = plain_config().SerializeToString()


def session(graph_def, *, served=False):
    """An open Session on a GraphDef, be it tftrim's message, TensorFlow's or bytes."""
    data = graph_def if isinstance(graph_def, bytes) else graph_def.SerializeToString()
    parsed = v1.GraphDef.FromString(data)
    if not served:
        _stop_optimizing_calls(parsed)
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(parsed, name="")
    return v1.Session(graph=imported, config=served_config() if served else plain_config())


def tensor_name(name):
    return name if ":" in name else f"{name}:0"


def run(graph_def, outputs, *feeds):
    """The outputs for each feed, in one session."""
    with session(graph_def) as opened:
        fetches = [tensor_name(name) for name in outputs]
        return [opened.run(fetches, {tensor_name(k): v for k, v in feed.items()}) for feed in feeds or [{}]]


def sample(dtype, shape, rng, *, is_whole=False):
    if dtype.name == "bool":
        return rng.random(shape) < 0.5
    if dtype.name == "string":
        return rng.choice(np.array([b"a", b"b c", b""], object), shape)
    if dtype.is_integer:
        return rng.integers(0 if dtype.is_unsigned else -4, 5, shape).astype(dtype.numpy)
    values = rng.choice([-2.0, -1.0, 1.0, 2.0, 3.0], shape) if is_whole else rng.uniform(-2, 2, shape)
    return np.asarray(values + 1j * rng.uniform(-2, 2, shape) if dtype.is_complex else values).astype(dtype.numpy)


def sample_feeds(inputs, sizes=(3, 1, 0, 2)):
    """Feeds for inputs such as "x: f32[n,m]": each size for all names at once, then with the names differing.

    The last has whole numbers, which tie with each other and with constants.
    """
    specs = parse_inputs(inputs)
    names = sorted({dim for _, dims in specs.values() for dim in dims or () if isinstance(dim, str)})
    choices = [dict.fromkeys(names, size) for size in sizes]
    if len(names) > 1:
        choices += [dict(zip(names, itertools.cycle(sizes[shift:] + sizes[:shift]))) for shift in range(len(sizes))]
    rng = np.random.default_rng(0)
    return [
        {
            name: sample(dtype, [2, 3] if dims is None else [choice.get(d, d) for d in dims], rng, is_whole=is_whole)
            for name, (dtype, dims) in specs.items()
        }
        for choice, is_whole in [*((choice, False) for choice in choices), (choices[0], True)]
    ]


def has_same_bits(expected, actual):
    """Any NaN stands for any other, but 0 does not for -0."""
    expected, actual = np.asarray(expected), np.asarray(actual)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape) or not _is_rounded(expected):
        return actual.dtype == expected.dtype and np.array_equal(actual, expected)
    expected, actual = (np.ravel(each).astype("complex128").view("float64") for each in (expected, actual))
    return len({np.where(np.isnan(each), np.nan, each).tobytes() for each in (expected, actual)}) == 1


def is_close(expected, actual):
    expected, actual = np.asarray(expected), np.asarray(actual)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape) or not _is_rounded(expected):
        return has_same_bits(expected, actual)
    wide = "complex128" if expected.dtype.kind == "c" else "float64"
    tolerance = TOLERANCES.get(expected.dtype.name, 1e-4)
    return np.allclose(actual.astype(wide), expected.astype(wide), tolerance, tolerance, equal_nan=True)


def _is_rounded(array):
    return array.dtype.kind in "fc" or array.dtype.name == "bfloat16"


def assert_same(expected, actual, *, exact=False):
    assert (has_same_bits if exact else is_close)(expected, actual), f"{actual!r} instead of {expected!r}"


def assert_same_answers(before, after, outputs, feeds, *, exact=False):
    """Gives each feed with its answers. Feeds on which `before` fails are skipped, but one at least must run."""
    trials, fetches = [], [tensor_name(name) for name in outputs]
    with session(before) as original, session(after) as rewritten:
        for feed in feeds:
            given = {tensor_name(name): value for name, value in feed.items()}
            try:
                expected = original.run(fetches, given)
            except tf.errors.InvalidArgumentError:
                continue
            for wanted, got in zip(expected, rewritten.run(fetches, given), strict=True):
                assert_same(wanted, got, exact=exact)
            trials.append((given, expected))
    assert trials, "the original graph ran on none of the feeds"
    return trials
