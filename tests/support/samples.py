"""One-line samples of ops, and how their inferred facts and NumPy kernels are held to TensorFlow.

Each module in tests/semantics/samples has a list `SAMPLES`. An entry is a `Sample`, or a tuple of its first fields:

    ("x: f32[n,3]", "y = Sum(x, [0])")
    ("x: f32[n,3]", "y = Sum(x, [0])", "[3]")
    Sample("x: f32[n]; i: i32[m]", "y = Gather(x, i)", "[m]", values={"i": below("n")}, sizes=(1, 2))

Inputs and text are in the language of support/graphs.py. Every node of the text is checked, not only `y`.
"""

import ast
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from support import oracle
from support.graphs import graph, parse_inputs
from tftrim.analysis import Inference
from tftrim.analysis.transfer import transfer
from tftrim.core import proto
from tftrim.core.dims import Expr, Shape, render, substitute, symbol
from tftrim.core.tensors import ArrayTensor, Bounds
from tftrim.formats.graph_reader import read_graph_def
from tftrim.ir import UNKNOWN, Fact
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.semantics import SEMANTICS, OpView, axes_of, evaluate


class Sample(NamedTuple):
    inputs: str
    text: str
    expected: str | None = None
    """The shapes of the outputs of the last statement's node, joined by spaces. `?` is a size that the data decides."""
    values: Mapping = {}
    """For an input, its value, or `function(rng, shape, sizes)`, where `sizes` maps the dimensions' names to ints."""
    sizes: Sequence[int] = (3, 1, 0, 2)
    """What each named dimension may be. Leave out those that crash TensorFlow; those that it refuses are skipped."""
    where: Callable | None = None
    """`function(**sizes)` says whether to run a combination of sizes."""
    functions: Sequence = ()
    fetch: str | None = None
    """The only nodes to fetch, such as "y z", where others may be dead or lie in a loop."""
    runs: bool = True
    """False only for an op that TensorFlow cannot run here. Its sample needs `expected`."""
    producer: int = 2000
    """The GraphDef version, for an op that later versions refuse."""


def below(limit):
    """Values for indices: from 0 up to a number or a named size."""
    return lambda rng, shape, sizes: rng.integers(0, max(sizes.get(limit, limit), 1), shape)


def ascending(limit):
    return lambda rng, shape, sizes: np.sort(below(limit)(rng, shape, sizes), axis=-1)


def between(low, high):
    return lambda rng, shape, sizes: rng.uniform(low, high, shape)


class Inferred:
    """A sample's graph, with its facts. `names` gives the symbols of the inputs their names in the sample."""

    def __init__(self, sample, *, for_rewriting=True):
        self.graph_def = graph(sample.inputs, sample.text, functions=sample.functions, producer=sample.producer)
        module = read_graph_def(proto.GraphDef.FromString(self.graph_def.SerializeToString()))
        self.nodes = module.graph.by_name()
        self.last = self.nodes[_last_target(sample.text)]
        specs = parse_inputs(sample.inputs)
        module.bind({"sample": module.make_signature(specs, [self.last.name])})
        symbols = {name: symbol(name) for name in _size_names(sample)}
        self.names = {size: name for name, size in symbols.items()}
        declared = {
            self.nodes[name].output: Shape(dims and [symbols.get(dim, dim) for dim in dims])
            for name, (_, dims) in specs.items()
        }
        self.inference = Inference(module, for_rewriting=for_rewriting, declared=declared)
        self.conflicts = self.inference.run().conflicts

    def spelled(self, dims):
        if dims is None:
            return "?"
        is_named = [dim is not None and (isinstance(dim, int) or dim.symbols <= self.names.keys()) for dim in dims]
        return f"[{', '.join(render(dim, self.names) if named else '?' for dim, named in zip(dims, is_named))}]"

    @property
    def shapes(self):
        return " ".join(self.spelled(value.shape.dims) for value in self.last.outputs)


def _last_target(text):
    target = ast.parse("\n".join(line.strip() for line in text.splitlines())).body[-1].targets[0]
    return getattr(target, "elts", [target])[0].id


def _size_names(sample):
    specs = parse_inputs(sample.inputs).values()
    return list(dict.fromkeys(dim for _, dims in specs for dim in dims or () if isinstance(dim, str)))


def check(sample):
    """Fails if inference finds a conflict, or claims or computes anything other than TensorFlow's results."""
    inferred = Inferred(sample)
    assert not [conflict.message for conflict in inferred.conflicts if conflict.is_sure]
    if sample.expected is not None:
        assert inferred.shapes == sample.expected
    if not sample.runs:
        assert sample.expected is not None
        return
    for sizes, actual, session in _runs(sample, inferred):
        try:
            _check_facts(inferred, sizes, actual)
            for node in inferred.nodes.values():
                if all(value in actual for value in [*node.inputs, *node.outputs]):
                    _check_node(node, actual)
                _check_axes(node, actual, session)
        except Exception as error:
            error.add_note(f"at sizes {sizes}")
            raise


def _size_choices(sample):
    """All combinations for up to two names; for more, each size for all of them and a seeded draw."""
    names = _size_names(sample)
    combinations = list(itertools.product(sample.sizes, repeat=len(names)))
    if sample.where:
        combinations = [each for each in combinations if sample.where(**dict(zip(names, each)))]
    if len(combinations) > 16:
        drawn = np.random.default_rng(0).permutation(len(combinations))[:14]
        combinations = [each for index, each in enumerate(combinations) if index in drawn or len(set(each)) == 1]
    return [dict(zip(names, each)) for each in combinations]


def _feed(sample, sizes, rng):
    feed = {}
    for name, (dtype, dims) in parse_inputs(sample.inputs).items():
        shape = [2, 3] if dims is None else [sizes.get(dim, dim) for dim in dims]
        value = sample.values.get(name)
        if value is None:
            value = oracle.sample(dtype, shape, rng)
        feed[f"{name}:0"] = np.asarray(value(rng, shape, sizes) if callable(value) else value).astype(dtype.numpy)
    return feed


def _runs(sample, inferred):
    """The sizes, the value of every tensor and the session, for each feed that TensorFlow accepts."""
    nodes = [inferred.nodes[name] for name in sample.fetch.split()] if sample.fetch else inferred.nodes.values()
    values = [v for node in nodes for v in node.outputs if v.dtype.base.has_values and not v.fact.is_dead]
    values = [value for value in values if not value.dtype.is_ref or value.node is inferred.last]
    rng, runs, refusal, session = np.random.default_rng(0), [], None, None
    for sizes in _size_choices(sample):
        if session is None or _is_stateful(inferred):
            session = oracle.session(inferred.graph_def)
        try:
            arrays, _ = session.run([[value.name for value in values], inferred.last.name], _feed(sample, sizes, rng))
            actual = {value: _as_array(array, value.dtype.base) for value, array in zip(values, arrays)}
            runs.append((sizes, actual, session))
        except oracle.tf.errors.OpError as error:
            refusal = error.message
    assert runs, f"TensorFlow ran the sample at no size: {refusal}"
    return runs


def _is_stateful(inferred):
    """Such a graph gets a new session for each run, so that variables and queues start afresh."""
    return any(v.dtype.is_ref or v.dtype.name == "resource" for node in inferred.nodes.values() for v in node.outputs)


def _as_array(fetched, dtype):
    return np.asarray(fetched).view(dtype.numpy) if dtype.is_quantized else np.asarray(fetched, dtype.numpy)


def _claims(fact, array):
    """Pairs of a claimed size or element and the actual one."""
    if fact.shape.rank is None:
        return []
    assert fact.shape.rank == array.ndim, f"claimed {fact.shape}, but the shape is {list(array.shape)}"
    if fact.bounds is not None and array.size:
        assert fact.bounds.covers(Bounds(array.min(), array.max())), f"claimed {fact.bounds}, but found {array}"
    elements = () if fact.content is None else zip(fact.content, map(int, array.reshape(-1)))
    return [(claimed, actual) for claimed, actual in [*zip(fact.shape, array.shape), *elements] if claimed is not None]


def _check_facts(inferred, sizes, actual):
    """A symbol for a size that the data decides takes its value from the first tensor that shows it."""
    known = {size: sizes[name] for size, name in inferred.names.items()}
    claims = [(value, *claim) for value, array in actual.items() for claim in _claims(value.fact, array)]
    for _, claimed, found in claims:
        if isinstance(claimed, Expr) and claimed.is_symbol:
            known.setdefault(claimed, found)
    for value, claimed, found in claims:
        result = substitute(claimed, known)
        assert isinstance(result, Expr) or result == found, f"{value.node}: claimed {claimed}, found {found}"
    for size, found in known.items():
        limit = None if size.at_most is None else substitute(size.at_most, known)
        assert not isinstance(limit, int) or found <= limit, f"{size} is {found}, above its bound {size.at_most}"
    for condition in inferred.inference.sizes.conditions:
        difference = substitute(condition.left - condition.right, known)
        assert isinstance(difference, Expr) or difference == 0, f"TensorFlow does not need {condition}"
    for value, array in actual.items():
        if value.tensor is not None:
            _assert_same(array, value.const)


def _check_node(node, actual):
    """Runs the kernel, and the shape function with all inputs constant and with less known of each in turn."""
    semantics = SEMANTICS.get(node.op)
    if semantics is None or not node.inputs or node.op in CONTROL_FLOW_OPS:
        return
    tensors = [ArrayTensor(actual[value], value.dtype.base) for value in node.inputs]
    constants = [Fact.of(tensor) for tensor in tensors]
    variants = [constants, [UNKNOWN] * len(constants)]
    for index, fact in enumerate(constants):
        vaguer = (
            Fact(fact.shape, bounds=tensors[index].bounds),
            Fact(fact.shape),
            Fact(Shape.of_rank(fact.shape.rank)),
            UNKNOWN,
        )
        variants += [[*constants[:index], each, *constants[index + 1 :]] for each in vaguer]
    for facts in variants:
        for value, fact in zip(node.outputs, transfer(OpView(node, facts), semantics)):
            for claimed, found in _claims(fact, actual[value]):
                assert isinstance(claimed, Expr) or claimed == found, (
                    f"{node} on {facts}: claimed {fact}, found {actual[value]!r}"
                )
    for value, tensor in zip(node.outputs, evaluate(node, tensors, may_round=True) or ()):
        _assert_same(actual[value], tensor.array())


def _check_axes(node, actual, session):
    """Rolling the inputs along an axis that the op keeps apart must roll the results."""
    axes = axes_of(node)
    if axes is None or len(set(node.inputs)) < len(node.inputs) or node.frame:
        return
    if not all(value in actual and not value.dtype.is_ref for value in [*node.inputs, node.output]):
        return
    outputs = [value for value in node.outputs if value.shape.rank == node.output.shape.rank]
    for axis, size in enumerate(actual[node.output].shape):
        if size < 2 or not axes.keeps_apart(axis):
            continue
        feed = {value.name: actual[value] for value in node.inputs}
        for port, source in axes.sources(axis):
            assert actual[node.inputs[port]].shape[source] in (1, size), f"{node} changes the size of axis {axis}"
            feed[node.inputs[port].name] = np.roll(actual[node.inputs[port]], 1, source)
        for value, rolled in zip(outputs, session.run([value.name for value in outputs], feed)):
            oracle.assert_same(np.roll(actual[value], 1, axis), _as_array(rolled, value.dtype))


def _assert_same(expected, computed):
    oracle.assert_same(expected, computed)
    if expected.dtype.kind == "f":
        zeros = (expected == 0) & (computed == 0)
        assert np.array_equal(np.signbit(expected[zeros]), np.signbit(computed[zeros])), "the signs of zero differ"
