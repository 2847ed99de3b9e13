"""Check that a rewrite fires, or does not, and that TensorFlow gives the same answers afterwards.

The answers are compared without TensorFlow's optimizers, and as served: with oneDNN and without, and with the
constants in variables too. With exact math they are compared bit for bit.

Graphs are written as in `support.graphs`. The outputs are the nodes whose names start with `y`, unless given.
"""

import numpy as np

from support import oracle, served
from support.graphs import graph, parse_inputs
from support.variables import attach_checkpoint, with_variables
from tftrim.core import proto
from tftrim.core.ops import Attrs
from tftrim.formats.graph_reader import read_graph_def
from tftrim.formats.graph_writer import write_graph_def
from tftrim.rewrite import Job, Journal, Math, Settings
from tftrim.rewrite.admission import Refusal
from tftrim.targets import Container, Target
from tftrim.targets.grappler import KEEP
from tftrim.transforms.lower.stage import lower_module
from tftrim.transforms.pipeline import all_steps
from tftrim.transforms.rounds import optimize_module

CLEANUP = ("constants", "dependencies", "duplicates")


def step_name(step):
    return step if isinstance(step, str) else step.__name__.replace("_", "-")


def load(graph_def, inputs, outputs):
    module = read_graph_def(proto.GraphDef.FromString(graph_def.SerializeToString()))
    attach_checkpoint(module)
    module.bind({"": module.make_signature(inputs, outputs)})
    return module


def optimized(graph_def, inputs, outputs, math=Math.SAFE, target=None, journal=None, **selection):
    """The GraphDef as simplified and lowered, and how often each step fired."""
    module, journal, result = load(graph_def, inputs, outputs), journal or Journal(), proto.GraphDef()
    settings = Settings(all_steps().select(math, **selection), math, Target.parse(target, []))
    optimize_module(Job(module, settings, journal))
    settings = settings._replace(target=settings.target._replace(container=Container.GRAPH_DEF))
    lower_module(Job(module, settings, journal))
    write_graph_def(module, result)
    return result, journal.counts


def structure(graph_def, outputs):
    """Each output as a nested expression, without the names of inner nodes or the spelling of defaults."""
    module = load(graph_def, [], outputs)

    def describe(node):
        if node.op == "Placeholder":
            return node.name
        controls = sorted(f"^{describe(control)}" for control in node.controls)
        if node.op == "Const":
            array = node.tensor.array()
            shown = np.round(array.astype("float64"), 4) if node.tensor.dtype.is_float else array
            return f"{node.tensor}{shown.tolist()}{''.join(controls)}"
        defaults = node.operator.definition.defaults if node.operator.definition else {}
        attrs = Attrs({k: v for k, v in sorted(node.attrs.items()) if k not in defaults or defaults[k] != v})
        inputs = ["loop" if value.node.op == "NextIteration" else describe_value(value) for value in node.inputs]
        return f"{node.op}({', '.join(inputs + controls)}){attrs.without('T', KEEP) or ''}"

    def describe_value(value):
        return describe(value.node) + (f"[{value.port}]" if value.port else "")

    return [describe_value(module.result(name)) for name in outputs]


def op_types(graph_def):
    """The sorted ops of the graph and its functions, less constants and placeholders."""
    nodes = [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]
    return sorted(node.op for node in nodes if node.op not in ("Const", "Placeholder"))


def check_rewrite(step, inputs, before, after=None, *, ops=None, also=CLEANUP, **options):
    """`step` fires and leaves the graph `after`, or one with just these `ops`. Gives the optimized GraphDef.

    `also` are the other steps and groups that run; None runs them all. Options are `math`, `target`, `outputs`,
    `feeds`, `functions`, `exact` (compare bit for bit), and named arrays for the text.
    """
    result, journal, outputs, expected = _run(step, inputs, before, after, also, **options)
    assert journal.counts[step_name(step)], f"{step_name(step)} did not fire"
    if after is not None:
        assert structure(result, outputs) == structure(expected, outputs)
    if ops is not None:
        assert op_types(result) == sorted(ops.split())
    return result


def check_unchanged(step, inputs, text, *, also=CLEANUP, refused=None, **options):
    """`step` must not fire: by a condition of its own, or else because the commit has `refused` it for that reason."""
    result, journal, _, _ = _run(step, inputs, text, None, also, **options)
    assert not journal.counts[step_name(step)], f"{step_name(step)} fired"
    reasons = {Refusal(reason) for name, reason in journal.refusals if name == step_name(step)}
    assert reasons == ({refused} if refused else set()), f"the commit's refusals are {reasons}"
    return result


def check_answers(inputs, text, **options):
    """Optimize with every default step, and only compare the answers. Gives the optimized GraphDef."""
    return _run("fold-constants", inputs, text, None, None, **options)[0]


def _run(
    step, inputs, before, after, also, math="safe", outputs=None, feeds=None, exact=False, target=None, **building
):
    original = graph(inputs, before, **building)
    outputs = outputs or [n.name for n in original.node if n.name.startswith("y") and n.op != "Placeholder"]
    name = step_name(step)
    settings = {"math": Math[math.upper()], "enable": [name], "only": None if also is None else [name, "freeze", *also]}
    settings["target"] = target
    fed = list(parse_inputs(inputs))
    journal = Journal()
    result, _ = optimized(original, fed, outputs, journal=journal, **settings)
    exact |= math == "exact"
    trials = oracle.assert_same_answers(original, result, outputs, feeds or oracle.sample_feeds(inputs), exact=exact)
    is_flawless = _compare_served(original, result, outputs, trials, math)
    if unfrozen := with_variables(original):
        frozen, _ = optimized(unfrozen, fed, outputs, **settings)
        if not is_flawless or op_types(frozen) != op_types(result):
            _compare_served(unfrozen, frozen, outputs, trials, math)
    assert op_types(optimized(result, fed, outputs, **settings)[0]) == op_types(result), "a second run changed it"
    return result, journal, outputs, after and graph(inputs, after, **building)


def _compare_served(original, result, outputs, trials, math):
    fetches = [oracle.tensor_name(name) for name in outputs]
    tests = [oracle.is_close, *[oracle.has_same_bits] * (math == "exact")]
    passed = [served.assert_served_alike(original, result, fetches, trials, tests, onednn=on) for on in (False, True)]
    return all(passed)
