"""TensorFlow in a child process, so that it can be any release, and can crash or hang without harm."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from tftrim.core.errors import InputError, ModelError

_RUNNER = Path(__file__).with_name("runner.py")
_HOW_TO_GET_IT = "install it with `pip install 'tftrim[verify]'`, or name an interpreter that has it with --python"
_MIN_START_SECONDS = 120
_STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
"""For timing. Otherwise glibc keeps handing memory back, and page faults favour whichever model ran first."""
_LOG_TAIL_BYTES = 4000
_MAX_MESSAGE_LENGTH = 400


class RunError(ModelError):
    """TensorFlow refused to load or run a model."""


class CrashError(RunError):
    """The child process died or hung, and its sessions are gone with it."""


class Setup(NamedTuple):
    """What TensorFlow settles once for a process. None and 0 leave the choice to it and to the environment."""

    python: str | os.PathLike[str] | None = None
    onednn: bool | None = None
    threads: int = 0


class Build(NamedTuple):
    """What a child turned out to be. Not every TensorFlow has oneDNN."""

    version: str
    has_onednn: bool
    threads: int

    def __str__(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads or 'its own choice of'} threads"
        return f"TensorFlow {self.version}, {'with' if self.has_onednn else 'without'} oneDNN, {threads}"


class Child:
    """The process starts at once, and again after a crash. `timeout` is in seconds, for each step."""

    def __init__(self, setup: Setup, timeout: float) -> None:
        self._setup = setup
        self._python = os.path.expanduser(setup.python or sys.executable)  # noqa: PTH111 - a Path would drop a ./
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes]
        self._build: Build | None = None
        self.life = 0
        """How many processes have ended."""
        self._spawn()

    def start(self) -> Build:
        """Wait until TensorFlow is imported."""
        if self._process is None:
            self._spawn()
        if self._build is None:
            try:
                threads = self._setup.threads
                version, has_onednn = self._ask("start", max(self._timeout, _MIN_START_SECONDS), threads=threads)
                self._build = Build(version, has_onednn, threads)
            except RunError as error:
                self.close()
                raise self._refusal(error) from None
        return self._build

    def ask(self, method: str, **arguments: Any) -> Any:
        """Call a method of the runner."""
        self.start()
        return self._ask(method, self._timeout, **arguments)

    def close(self) -> None:
        if self._process is not None:
            process, self._process, self._build = self._process, None, None
            self.life += 1
            process.kill()
            with suppress(OSError), process, self._log:  # closing the pipe of a dead child may fail
                pass

    def _spawn(self) -> None:
        environment = {
            "TF_CPP_MIN_LOG_LEVEL": "2",
            **(_STEADY_HEAP if self._setup.threads else {}),
            **os.environ,
            "KERAS_BACKEND": "tensorflow",
        }
        if self._setup.onednn is not None:
            environment["TF_ENABLE_ONEDNN_OPTS"] = str(int(self._setup.onednn))
        self._log, pipe = tempfile.TemporaryFile(), subprocess.PIPE  # noqa: SIM115 - it lives as long as the process
        try:
            command = [self._python, str(_RUNNER)]
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, env=environment)
        except OSError as error:
            self._log.close()
            raise self._refusal(error.strerror) from None

    def _refusal(self, reason: object) -> InputError:
        return InputError(f"cannot run TensorFlow with {self._python} ({reason}); {_HOW_TO_GET_IT}")

    def _ask(self, method: str, timeout: float, **arguments: Any) -> Any:
        process = self._process
        assert process is not None and process.stdin is not None and process.stdout is not None
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            process.kill()

        watchdog = threading.Timer(min(timeout, threading.TIMEOUT_MAX), give_up)
        watchdog.start()
        try:
            process.stdin.write(json.dumps({"method": method, "with": arguments}).encode() + b"\n")
            process.stdin.flush()
            # A wrapper of the interpreter may print before the runner takes over.
            reply = json.loads(next((line for line in process.stdout if line.startswith(b'{"')), b""))
        except (OSError, ValueError):
            status = process.wait()
            hang = f"TensorFlow gave no answer in {timeout:g} seconds and was stopped; --timeout allows more"
            message = hang if is_late.is_set() else self._describe_crash(status)
            self.close()
            raise CrashError(message) from None
        except BaseException:  # after Ctrl-C, nothing may wait for the reply
            self.close()
            raise
        finally:
            watchdog.cancel()
        if "error" in reply:
            raise RunError(_one_line(reply["error"]))
        return reply["result"]

    def _describe_crash(self, status: int) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        last_words = [line for line in lines if "Check failed" in line][-1:] or lines[-1:]
        how = f"on signal {-status}" if status < 0 else f"with status {status}"
        return f"the TensorFlow process ended {how}" + "".join(f", saying: {_one_line(line)}" for line in last_words)


def _one_line(message: str) -> str:
    """TensorFlow buries the cause among stack traces, the list of an op's attrs and advice on tf.contrib."""
    cause = message.partition("Original stack trace")[0]
    cause = re.sub(r"Graph execution error:|Detected at node .*?\nNode: |; attr=.*?>", "", cause, flags=re.DOTALL)
    cause = re.sub(r" in binary running on .*", "", cause, flags=re.DOTALL)
    line = " ".join(cause.split())
    return line if len(line) <= _MAX_MESSAGE_LENGTH else f"{line[:_MAX_MESSAGE_LENGTH]}..."
