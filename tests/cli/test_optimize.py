"""`tftrim optimize` and `tftrim rules`, as a user runs them."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from support import oracle
from support.graphs import graph
from tftrim.cli import tftrim
from tftrim.core import proto

MODEL = graph("x: f32[n,2]; k: f32[]", "h = Mul(Identity(x), 1.0); y = AddV2(Sin(h), k); z = Shape(h)")
TFTRIM = [sys.executable, "-m", "tftrim"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.pb").write_bytes(MODEL.SerializeToString())

    def run(*arguments, status=0):
        result = CliRunner().invoke(tftrim, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def test_it_writes_the_model_prints_a_table_and_says_what_it_chose(run):
    result = run("optimize", "model.pb", "-o", "small.pb")
    assert "All ops 5 3 -40%" in " ".join(result.stdout.split())
    assert "y:0, z:0" in result.stderr
    assert Path("model.pb").read_bytes() == MODEL.SerializeToString()
    oracle.assert_same_answers(
        MODEL, Path("small.pb").read_bytes(), ["y", "z"], oracle.sample_feeds("x: f32[n,2]; k: f32[]")
    )


def test_json_is_all_that_standard_output_holds(run):
    result = json.loads(run("optimize", "model.pb", "-o", "small.pb", "--json", "--timings").stdout)
    assert result["after"] == {
        "ops": 3,
        "by_type": {"AddV2": 1, "Shape": 1, "Sin": 1},
        "bytes": Path("small.pb").stat().st_size,
    }


@pytest.mark.parametrize(
    ("name", "kind"),
    [("o", "GraphDef"), ("o.pb.txt", "text GraphDef"), ("o.PBTXT", "text GraphDef"), ("o/", "SavedModel")],
)
def test_it_says_which_format_the_name_chose(run, name, kind):
    assert run("optimize", "model.pb", "-o", name).stdout.endswith(f"Wrote {name}, a {kind}\n")


def test_text_and_binary_hold_the_same_graph(run):
    run("optimize", "model.pb", "-o", "small.pbtxt")
    run("optimize", "small.pbtxt", "-o", "again.pb")
    run("optimize", "model.pb", "-o", "small.pb")
    assert Path("small.pbtxt").read_text().startswith("node {")
    assert Path("again.pb").read_bytes() == Path("small.pb").read_bytes()


@pytest.mark.parametrize("spelling", [["--outputs", " y:0 , z,"], ["--outputs", "y", "--outputs", "z", "--outputs=y"]])
def test_lists_may_have_spaces_and_repeats(run, spelling):
    run("optimize", "model.pb", "-o", "clean.pb", "--outputs", "y,z")
    run("optimize", "model.pb", "-o", "dé jà.pb", *spelling)
    assert Path("dé jà.pb").read_bytes() == Path("clean.pb").read_bytes()


def test_shape_and_set_specialize(run):
    result = json.loads(run("optimize", "model.pb", "-o", "o.pb", "--shape", "x=3, 2", "--set", "k=0", "--json").stdout)
    assert result["after"]["by_type"] == {"Sin": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.pb", "-o", "o.pb"], "absent.pb"),
        (["model.pb", "-o", "model.pb"], "input"),
        (["model.pb", "-o", "o" * 300 + "/"], "cannot write"),
        (["model.pb", "-o", ""], "not valid"),
        (["model.pb", "-o", "o.tflite"], "writes no TFLite"),
        (["model.pb", "-o", "served/saved_model.pb"], "name its folder"),
        (["model.pb", "-o", "o.pb", "--outputs", "Y"], "did you mean y?"),
        (["model.pb", "-o", "o.pb", "--shape", "x"], "INPUT=DIMS"),
        (["model.pb", "-o", "o.pb", "--skip", "nothing"], "tftrim rules"),
    ],
)
def test_wrong_usage_is_named_and_writes_nothing(run, arguments, message):
    assert message in run("optimize", *arguments, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["model.pb"]


def test_a_broken_model_is_refused_with_every_error_and_its_names_stay_text(run):
    broken = proto.GraphDef.FromString(MODEL.SerializeToString())
    for node in broken.node:
        node.input[:] = ["\x1b[2J[bold]gone" if name in ("x", "k") else name for name in node.input]
    Path("broken.pb").write_bytes(broken.SerializeToString())
    Path("o.pb").write_bytes(b"earlier")
    result = run("optimize", "broken.pb", "-o", "o.pb", "--json", status=1)
    assert result.stderr.count(r"\x1b[2J[bold]gone") == len(json.loads(result.stdout)["problems"]) == 2
    assert Path("o.pb").read_bytes() == b"earlier"


def test_rules_lists_each_with_a_level_and_a_meaning(run):
    rules = json.loads(run("rules", "--json").stdout)["rules"]
    assert all(rule["meaning"] and rule["math"] in ("exact", "safe", "fast") for rule in rules)
    assert len(run("rules").stdout.splitlines()) == len(rules) + 1


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tftrim", *arguments], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_help_imports_no_heavy_library_and_optimize_no_tensorflow(run):
    assert not imported_by("--help") & {"numpy", "google", "rich"}
    assert not imported_by("optimize", "model.pb", "-o", "o.pb") & {"tensorflow", "rich", "jinja2"}


def test_the_output_does_not_depend_on_hashing(run):
    for seed in "12":
        subprocess.run([*TFTRIM, "optimize", "model.pb", "-o", f"{seed}.pb"], env={"PYTHONHASHSEED": seed}, check=True)
    assert Path("1.pb").read_bytes() == Path("2.pb").read_bytes()


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.run([*TFTRIM, "rules"], stdout=writing, stderr=subprocess.PIPE).stderr == b""
    os.close(writing)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_printing_to_a_full_disk_is_one_error():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*TFTRIM, "rules"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: cannot go on: No space left on device\n")


def test_a_name_that_the_terminal_cannot_encode_is_spelt_out(run):
    command = [*TFTRIM, "optimize", "model.pb", "-o", "模.pb"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "latin-1"}, capture_output=True, check=True)
    assert rb"\u6a21.pb" in done.stdout


def test_a_terminated_run_leaves_no_draft(run):
    script = """
import signal
from tftrim import cli, formats
formats.wire.Stream.__iter__ = lambda _: signal.raise_signal(signal.SIGTERM)
cli.main()
"""
    assert subprocess.run([sys.executable, "-c", script, "optimize", "model.pb", "-o", "o/"]).returncode == 143
    assert [path.name for path in Path().iterdir()] == ["model.pb"]


def test_slow_work_shows_its_phase_on_a_terminal_only():
    """The work lasts until its input ends, and counts as slow at once."""
    script = """
import sys
from tftrim.cli import terminal
terminal._PROGRESS_DELAY_SECONDS = 0
with terminal.progress("folding"):
    sys.stdin.read()
"""
    command, (terminal, device) = [sys.executable, "-c", script], pty.openpty()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=device, env={"TERM": "xterm"}) as work:
        os.close(device)
        shown = b""
        while b"folding" not in shown:
            shown += os.read(terminal, 1 << 16)
    assert work.returncode == 0
    assert subprocess.run(command, input=b"", capture_output=True).stderr == b""
    os.close(terminal)
