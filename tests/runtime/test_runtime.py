"""A child process that is absent, dies or hangs. Shell scripts stand in for the interpreter."""

import sys

import pytest

from tftrim import InputError
from tftrim.runtime.child import Child, CrashError, Setup
from tftrim.runtime.session import ModelFile, Session

STARTS = """echo a banner; read request; echo '{"result": ["2.0", false]}'; read request"""


def interpreter(tmp_path, script):
    path = tmp_path / "python"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_says_how_to_get_tensorflow(tmp_path):
    without_packages = interpreter(tmp_path, f'exec "{sys.executable}" -S -E "$@"')
    for python, cause in ((without_packages, "No module named 'tensorflow'"), (tmp_path / "absent", "No such file")):
        with pytest.raises(InputError, match=rf"{cause}.*tftrim\[verify\].*--python"):
            Child(Setup(python), 60).start()


@pytest.mark.parametrize(
    ("script", "timeout", "message"),
    [
        ("echo 'Check failed: a == b' >&2; echo more >&2; kill -9 $$", 60, "on signal 9, saying: Check failed"),
        ("exec sleep 60", 0.1, "no answer in 0.1 seconds"),
        ("exit 3", 60, "ended with status 3"),
    ],
)
def test_a_crash_or_hang_is_a_message_and_the_process_restarts(tmp_path, script, timeout, message):
    child = Child(Setup(interpreter(tmp_path, f"{STARTS}; {script}")), timeout)
    with pytest.raises(CrashError, match=message):
        Session(child, ModelFile(tmp_path, None))
    assert child.start().version == "2.0"
    child.close()
