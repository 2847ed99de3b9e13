"""The command as a process: its streams, its signals and its environment."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import tftrim
from support.graphs import function, graph
from tftrim import cli

MODEL = graph("x: f32[n,2]", "y = f(x)", functions=[function("f", "a: f32", "b = Sin(a)", "b")])
TFTRIM = [sys.executable, "-m", "tftrim"]
SIGNALLED = """
import signal, sys
from tftrim import cli, formats
number, disposition = getattr(signal, sys.argv.pop(1)), getattr(signal, sys.argv.pop(1))
signal.signal(number, disposition)
pieces = formats.wire.Stream.__iter__
formats.wire.Stream.__iter__ = lambda stream: signal.raise_signal(number) or pieces(stream)
cli.main()
"""


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.pb").write_bytes(MODEL.SerializeToString())


@pytest.mark.parametrize(
    ("disposition", "status", "left"), [("SIG_DFL", 128 + signal.SIGHUP, []), ("SIG_IGN", 0, ["out"])]
)
def test_a_closed_terminal_leaves_no_draft_and_nohup_goes_on(disposition, status, left):
    command = [sys.executable, "-c", SIGNALLED, "SIGHUP", disposition, "optimize", "model.pb", "-o", "out/"]
    assert subprocess.run(command, capture_output=True).returncode == status
    assert sorted(map(str, Path().iterdir())) == ["model.pb", *left]


@pytest.mark.parametrize(
    "arguments",
    [
        ["optimize", "model.pb", "-o", "/dev/stdout"],
        ["transform_graph", "--in_graph=model.pb", "--out_graph=/dev/stdout", "--transforms=remove_device", "--json"],
    ],
)
def test_a_model_on_standard_output_is_all_that_it_holds(arguments):
    done = subprocess.run([*TFTRIM, *arguments], capture_output=True, check=True)
    assert tftrim.check(done.stdout) == [] and b"/dev/stdout" in done.stderr and b"/dev/stdout" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optimize", "model.pb", "--json"], "--output"),
        (["optimize", "model.pb", "-o", "o.pb", "--math", "quick", "--json"], "quick"),
        (["check", "--unknown", "--json"], "--unknown"),
        (["unknown", "--json"], "unknown"),
        (["--json", "check"], "--json"),
    ],
)
def test_wrong_usage_is_json_too(arguments, message):
    result = CliRunner().invoke(cli.tftrim, arguments)
    assert result.exit_code == 2 and message in json.loads(result.stdout)["error"]


def test_the_pure_python_protobuf_writes_the_same_model():
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    subprocess.run([*TFTRIM, "optimize", "model.pb", "-o", "o/", "--skip", "inline-calls"], env=environment, check=True)
    tftrim.optimize("model.pb", skip="inline-calls", output="expected/")
    assert tftrim.load("o").to_bytes() == tftrim.load("expected").to_bytes()
