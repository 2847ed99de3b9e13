"""Models made to exhaust a careless tool. Each command runs under a cap on memory and CPU time."""

import json
import resource
import subprocess
import sys

import numpy as np
import pytest

from support.graphs import function, graph
from tftrim.core import proto

MEMORY_BYTES = 3 << 29
CPU_SECONDS = 60

ALL_COMMANDS = """
import json, sys
from click.testing import CliRunner
from tftrim.cli import tftrim

outcomes = {}
for verb, *more in (["check"], ["shapes"], ["info"], ["optimize", "-o", sys.argv[2]]):
    result = CliRunner().invoke(tftrim, [verb, sys.argv[1], *more], catch_exceptions=False)
    outcomes[verb] = result.exit_code, result.output
print(json.dumps(outcomes))
"""


def calls(levels, width):
    functions = [function("g0", "a: f32", "r = Sin(a)", "r")]
    for level in range(1, levels):
        text = "r = " + f"g{level - 1}(" * width + "a" + ")" * width
        functions.append(function(f"g{level}", "a: f32", text, "r", functions=functions[-1:]))
    return graph("x: f32[n]", f"y = g{levels - 1}(x)", functions=functions)


def doubling_branches():
    functions = [function("g0", "p: bool; a: f32", "r = Sin(a)", "r")]
    for level in range(1, 40):
        arms = f"then_branch=fn('g{level - 1}'), else_branch=fn('g{level - 1}'), Tout=[f32]"
        functions.append(function(f"g{level}", "p: bool; a: f32", f"r = If(p, p, If(p, p, a, {arms}), {arms})", "r"))
    return graph("p: bool[]; x: f32[n]", "y = g39(p, x)", functions=functions)


def nested_loops():
    functions = [function("goes_on", "i: i32", "r = Less(i, 3)", "r"), function("g0", "i: i32", "r = AddV2(i, 1)", "r")]
    for level in range(1, 30):
        text = f"r = AddV2(i, While(i32(0), cond=fn('goes_on'), body=fn('g{level - 1}')))"
        functions.append(function(f"g{level}", "i: i32", text, "r"))
    return graph("x: i32[]", "y = g29(x)", functions=functions)


def recursive():
    declared = function("again", "a: f32", "r = Sin(a)", "r")
    body = function("again", "a: f32", "r = again(again(a))", "r", functions=[declared])
    return graph("x: f32[n]", "y = again(x)", functions=[body])


def huge_constant(value):
    built = graph("", "c = Const(value); y = ReverseV2(Identity(c), [0])", value=value)
    next(node for node in built.node if node.name == "c").attr["value"].tensor.tensor_shape.dim[0].size = 10**12
    return built


def vast_emptiness():
    built = graph("", f"c = f32([]); y = Neg(c); z = Neg(Reshape(f32([]), {[0, *[2**31 - 1] * 3]}))")
    dims = next(node for node in built.node if node.name == "c").attr["value"].tensor.tensor_shape.dim
    for _ in range(3):
        dims.add(size=2**31 - 1)
    return built


def endless_loop():
    cond, body = function("cond", "i: i32", "r = Const(True)", "r"), function("body", "i: i32", "r = AddV2(i, 1)", "r")
    return graph("", "y = While(i32(0), cond=fn('cond'), body=fn('body'))", functions=[cond, body])


def repeated(first, step, times, inputs=""):
    lines = [f"v0 = {first}", *(f"v{turn + 1} = {step.replace('@', f'v{turn}')}" for turn in range(times))]
    return graph(inputs, "\n".join(lines))


def nested_attrs():
    built = graph("x: f32[n]", "y = Sin(x)")
    head, tail = "attr { key: '_f' value { func { name: 'f' ", "} } } "
    return f"{built} node {{ name: 'z' op: 'NoOp' {head * 5000}{tail * 5000}}}".encode()


def countless_outputs():
    built = graph("x: f32[n]", "y = Unpack(x, num=1)")
    built.node[-1].attr["num"].i = 2**31 - 1
    return built


def wide_concat(count):
    names = [f"x{index}" for index in range(count)]
    return graph("; ".join(f"{name}: f32[n,m]" for name in names), f"y = ConcatV2({', '.join(names)}, 1)")


MODELS = {
    "a Concat of 3,000 open widths": (lambda: wide_concat(3000), 0),
    "calls that double at 40 levels": (lambda: calls(40, 2), 0),
    "calls 1,000 deep": (lambda: calls(1000, 1), 0),
    "branches that double at 40 levels": (doubling_branches, 0),
    "loops 30 deep": (nested_loops, 0),
    "a recursive function": (recursive, 1),
    "a trillion numbers": (lambda: huge_constant(np.float32([1])), 0),
    "a trillion strings": (lambda: huge_constant(np.array([b"a"], object)), 0),
    "no elements, but vast other sizes": (vast_emptiness, 0),
    "a constant loop that never ends": (endless_loop, 0),
    "a constant that doubles 60 times": (lambda: repeated("f32([1, 2])", "ConcatV2(@, @, 0)", 60), 0),
    "a string that doubles 60 times": (lambda: repeated("Const('ab')", "StringJoin(@, @)", 60), 0),
    "a huge range": (lambda: graph("", "y = Sum(Range(i64(0), 1000000000000, 1), [0])"), 0),
    "endless matrix products": (lambda: repeated("Fill([500, 500], 0.001)", "MatMul(@, @)", 3000), 0),
    "a size that is squared 60 times": (
        lambda: repeated("Size(x)", "AddV2(Mul(@, @), Size(z))", 60, "x: f32[n]; z: f32[m]"),
        0,
    ),
    "a shape that is squared 60 times": (lambda: repeated("Sin(x)", "Tile(@, Shape(@))", 60, "x: f32[n,m]"), 0),
    "messages 10,000 deep": (nested_attrs, 2),
    "two billion outputs": (countless_outputs, 1),
}


def cap_resources():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.parametrize("name", MODELS)
def test_every_command_ends_within_its_means(name, tmp_path):
    make, status = MODELS[name]
    model, source, output = make(), tmp_path / "model.pb", tmp_path / "out.pb"
    source.write_bytes(model.SerializeToString() if isinstance(model, proto.GraphDef) else model)
    command = [sys.executable, "-W", "error::UserWarning", "-c", ALL_COMMANDS, source, output]
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap_resources, env={"OPENBLAS_NUM_THREADS": "1"}
    )
    assert done.returncode == 0, done.stderr[-2000:]
    outcomes = json.loads(done.stdout)
    assert outcomes["optimize"][0] == status, outcomes["optimize"][1]
    assert output.exists() == (status == 0)
    assert status or output.stat().st_size < 1.1 * source.stat().st_size + (1 << 20)
