"""Make a graph from seeds, compare it with its optimized form in TensorFlow, and shrink a failure."""

import random
from typing import NamedTuple

import numpy as np

from random_graphs import arithmetic, control, idioms, movement, sequences  # noqa: F401 - they register their patterns
from random_graphs.program import Program, Val
from support import oracle
from support.graphs import graph, parse_inputs
from support.rewrites import load, op_types, optimized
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


def judge(case, seed, levels):
    """Raises AssertionError on a fault. Gives how often each rule fired, or None if the graph never runs."""
    program, names = case.program, list(parse_inputs(case.inputs))
    original = graph(case.inputs, case.text, functions=program.functions, **program.arrays)
    fetches = [f"{name}:0" for name in case.outputs]
    fired, has_run = {}, False
    enable = ["batch-flattened-matmuls"] * (seed % 2)
    claims = _Claims(original, names, case.outputs)
    with oracle.session(original) as before:
        for math in levels:
            result, counts = optimized(original, names, case.outputs, math=math, enable=enable)
            fired |= counts
            with oracle.session(result) as after:
                for feed in feeds(case, seed, math):
                    has_run |= _compare(before, after, fetches, feed, math, claims)
            again = optimized(result, names, case.outputs, math=math, enable=enable)[0]
            assert op_types(again) == op_types(result), f"a second run at {math.name} changed the ops"
    return fired if has_run else None


def _compare(before, after, fetches, feed, math, claims):
    try:
        expected = before.run(fetches, feed)
    except oracle.tf.errors.InvalidArgumentError as error:
        if "assertion failed" in error.message:
            _assert_fails(after, fetches, feed)
        return False
    claims.check(feed, dict(zip(fetches, expected)))
    for name, wanted, got in zip(fetches, expected, after.run(fetches, feed)):
        assert _agree(np.asarray(wanted), np.asarray(got), math), (
            f"{name} at {math.name} is {got!r}, not {wanted!r}, on {feed}"
        )
    return True


def _agree(wanted, got, math):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return False
    if np.array_equal(got, wanted):
        return True
    if wanted.dtype.kind != "f":
        return False
    tolerance = 1e-6 if math is Math.EXACT else 1e-3
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    is_excused = math is Math.FAST and not np.isfinite(wanted).all()
    return is_excused or np.allclose(got, wanted, tolerance, tolerance * scale, equal_nan=True)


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


def check_seed(seed, levels):
    """Like `judge`, but a failure is shrunk, by leaving out steps, and raised with the graph's text."""
    steps = step_seeds(seed)
    try:
        return judge(make_case(seed, steps), seed, levels)
    except Exception as error:
        failure = error
    for step in list(steps):
        fewer = [each for each in steps if each != step]
        try:
            judge(make_case(seed, fewer), seed, levels)
        except Exception as error:
            steps, failure = fewer, error
    case = make_case(seed, steps)
    raise AssertionError(
        f"seed {seed}: {failure!r}\n{case.inputs} -> {case.outputs}\n{case.text}\n{case.program.arrays}"
    ) from failure
