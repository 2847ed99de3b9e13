"""Make a graph from seeds, compare it with its optimized form in TensorFlow, and shrink a failure."""

import random
from functools import partial
from typing import NamedTuple

import numpy as np

from random_graphs import arithmetic, control, features, hazards, idioms, movement, readers, sequences, transformers  # noqa: F401 - for their patterns
from random_graphs.program import Program, Val
from support import oracle, served
from support.graphs import graph, parse_inputs
from support.rewrites import load, op_types, optimized
from support.variables import with_variables
from tftrim.analysis import Inference
from tftrim.core.dims import Expr, substitute
from tftrim.rewrite import Math

SHAPES = (("n", 3), ("n", "m"), ("n", "m", 4), (2, 3), ("n", 3, 4, 2), ("n", 1, 2), (1, "n"), (4,), (), ("n",), (0, 2))
SIZES = ((3, 2), (1, 1), (0, 2), (2, 0), (0, 0), (2, 2))
NUMBERS = (-3, -2, -1, -0.5, 0, 0.25, 1, 1.5, 2, 7)
SPECIAL_NUMBERS = (np.nan, np.inf, -np.inf, -0.0)


class Case(NamedTuple):
    inputs: str
    outputs: list
    program: Program

    @property
    def text(self):
        return "\n".join(self.program.lines)


def step_seeds(seed):
    rng = random.Random(seed)
    return [rng.random() for _ in range(rng.randint(2, 6))]


def make_case(seed, steps):
    rng = random.Random(f"ends {seed}")
    first = Val("x0", rng.choice(["f32"] * 4 + ["i32"]), rng.choice(SHAPES))
    inputs = [
        Val("flag", "bool", ()),
        first._replace(name="x1", dims=rng.choice([first.dims, rng.choice(SHAPES)])),
        first,
    ]
    program = Program(inputs)
    if rng.random() < 0.15:
        program.emit(program.const(first.dtype, [2, 3]), first, dims=(2, 3))
    for step in steps:
        program.grow(step)
    computed = program.values[len(inputs) :] or inputs
    outputs = [computed[-1], *(value for value in computed[:-1] if rng.random() < 0.2)]
    declared = "; ".join(f"{value}: {value.dtype}[{','.join(map(str, value.dims))}]" for value in inputs)
    return Case(declared, [value.name for value in outputs], program)


def feeds(case, seed, math):
    rng = np.random.default_rng(seed)
    for turn, (n, m) in enumerate(SIZES):
        feed = {}
        for name, (dtype, dims) in parse_inputs(case.inputs).items():
            is_special = dtype.is_float and turn == len(SIZES) - 1 and math is not Math.FAST
            numbers = (0, 1) if name == "flag" else NUMBERS + SPECIAL_NUMBERS * is_special
            feed[f"{name}:0"] = np.asarray(rng.choice(numbers, [{"n": n, "m": m}.get(d, d) for d in dims])).astype(
                dtype.numpy
            )
        yield feed


class Setup(NamedTuple):
    """How one graph is optimized and run. Consecutive seeds go through the math levels and both oneDNN settings."""

    math: Math
    onednn: bool
    has_variables: bool
    has_shapes: bool
    is_thorough: bool
    """The result also runs without TensorFlow's optimizers and is optimized again. Inner names and claimed shapes
    are checked."""

    @classmethod
    def of(cls, seed, thorough_share=1):
        rng = random.Random(f"setup {seed}")
        chances = [rng.random() < share for share in (0.5, 0.5, thorough_share)]
        return cls(Math(seed % len(Math)), bool(seed % 2), *chances)


def judge(case, seed, setup):
    """Raises AssertionError on a fault. Gives how often each rule fired, or None if the graph never runs."""
    program, names, math = case.program, list(parse_inputs(case.inputs)), setup.math
    plain = graph(case.inputs, case.text, functions=program.functions, **program.arrays)
    original = (setup.has_variables and with_variables(plain)) or plain
    fetches = [f"{name}:0" for name in case.outputs]
    options = {"math": math, "enable": ["batch-flattened-matmuls"] * (seed % 4 < 2)}
    result, fired = optimized(original, names, case.outputs, **options)
    trials, refused = _trials(plain, fetches, feeds(case, seed, math))
    tests = [partial(_agree, math=math), *[oracle.has_same_bits] * (math is Math.EXACT)]
    if setup.is_thorough or refused:
        _compare_plainly(result, fetches, trials, refused, tests[-1])
    pair = [served.with_known_shapes(each) if setup.has_shapes else each for each in (original, result)]
    served.assert_served_alike(*pair, fetches, trials, tests, onednn=setup.onednn)
    if setup.is_thorough:
        _compare_namesakes(case, plain, result, [feed for feed, _ in trials[:2]], tests[0])
        claims = _Claims(plain, names, case.outputs)
        for feed, expected in trials:
            claims.check(feed, dict(zip(fetches, expected)))
        again = optimized(result, names, case.outputs, **options)[0]
        assert op_types(again) == op_types(result), "a second run changed the ops"
    return fired if trials else None


def _trials(graph_def, fetches, feeds):
    """Each feed with its answers, and the feeds on which an assertion fails."""
    trials, refused = [], []
    with oracle.session(graph_def) as session:
        for feed in feeds:
            try:
                trials.append((feed, session.run(fetches, feed)))
            except oracle.tf.errors.InvalidArgumentError as error:
                refused += [feed] * ("assertion failed" in error.message)
    return trials, refused


def _compare_plainly(result, fetches, trials, refused, test):
    with oracle.session(result) as session:
        for feed in refused:
            _assert_fails(session, fetches, feed)
        for feed, expected in trials:
            for name, wanted, got in zip(fetches, expected, session.run(fetches, feed)):
                assert test(wanted, got), f"{name} is {got!r}, not {wanted!r}, on {feed}"


def _compare_namesakes(case, original, result, feeds, test):
    """A name that survives holds the same value. Inside a branch or loop of TensorFlow 1 nothing can be fetched."""
    names = {node.name for node in original.node} & {node.name for node in result.node}
    if any(node.op == "Switch" for node in original.node):
        names &= {value.name for value in case.program.values}
    with oracle.session(original) as before, oracle.session(result) as after:
        ports = [
            {t.name for name in names for t in each.graph.get_operation_by_name(name).outputs if _is_data(t)}
            for each in (before, after)
        ]
        fetches = sorted(ports[0] & ports[1])
        for feed in feeds:
            for name, wanted, got in zip(fetches, before.run(fetches, feed), after.run(fetches, feed)):
                assert test(wanted, got), f"the name {name} now holds {got!r}, not {wanted!r}, on {feed}"


def _is_data(tensor):
    is_scratch = tensor.op.type.startswith("FusedBatchNorm") and tensor.value_index > 2
    return not is_scratch and tensor.dtype not in (oracle.tf.variant, oracle.tf.resource)


def _agree(wanted, got, math):
    wanted, got = np.asarray(wanted), np.asarray(got)
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape) or wanted.dtype.kind not in "fc":
        return oracle.has_same_bits(wanted, got)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    is_excused = math is Math.FAST and not np.isfinite(wanted).all()
    return is_excused or np.allclose(got, wanted, 1e-3, 1e-3 * scale, equal_nan=True)


def _assert_fails(session, fetches, feed):
    try:
        session.run(fetches, feed)
    except oracle.tf.errors.InvalidArgumentError:
        return
    raise AssertionError(f"an assertion no longer fails on {feed}")


class _Claims:
    """What inference says of a graph's outputs."""

    def __init__(self, graph_def, inputs, outputs):
        self.module = load(graph_def, inputs, outputs)
        self.inference = Inference(self.module, for_rewriting=True)
        self.inference.run()

    def check(self, feed, answers):
        sizes = {}
        for value, shape in self.inference.inputs.items():
            sizes |= {dim: size for dim, size in zip(shape, feed[value.name].shape) if isinstance(dim, Expr)}
        for name, answer in answers.items():
            fact = self.module.result(name).fact
            assert fact.shape.rank in (None, np.ndim(answer)), f"{name} is not {fact.shape}"
            pairs = [
                *zip(fact.shape.dims or (), np.shape(answer)),
                *zip(fact.elements or (), np.ravel(answer).tolist()),
            ]
            for claim, actual in pairs:
                if claim is not None and isinstance(claimed := substitute(claim, sizes), int):
                    assert claimed == actual, f"{name} is {answer!r}, not {fact}, on {feed}"


def check_seed(seed, setup):
    """Like `judge`, but a failure is shrunk, by leaving out steps, and raised with the graph's text."""
    steps = step_seeds(seed)
    try:
        return judge(make_case(seed, steps), seed, setup)
    except Exception as error:
        failure = error
    for step in list(steps):
        fewer = [each for each in steps if each != step]
        try:
            judge(make_case(seed, fewer), seed, setup)
        except Exception as error:
            steps, failure = fewer, error
    case = make_case(seed, steps)
    raise AssertionError(
        f"seed {seed}, {setup}: {failure!r}\n{case.inputs} -> {case.outputs}\n{case.text}\n{case.program.arrays}"
    ) from failure
