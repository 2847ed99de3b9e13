"""Importing TensorFlow is slow, so these tests share one child process for each interpreter."""

import json

import pytest
from click.testing import CliRunner

from tftrim.cli import tftrim as command
from tftrim.runtime.child import Runtime
from tftrim.runtime.verification import verifier


class _Borrowed:
    def __init__(self, runtime):
        self._runtime = runtime

    def __getattr__(self, name):
        return getattr(self._runtime, name)

    def close(self):
        pass


@pytest.fixture(scope="session")
def runtimes():
    started = {}
    yield started
    for runtime in started.values():
        runtime.close()


@pytest.fixture(autouse=True)
def shared_runtime(runtimes, monkeypatch):
    def borrow(python, timeout):
        return _Borrowed(runtimes.setdefault(python, Runtime(python, timeout)))

    monkeypatch.setattr(verifier, "Runtime", borrow)


@pytest.fixture
def run():
    """Runs the command, and gives its exit status and its text, or with --json its data."""

    def invoke(*arguments):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke
