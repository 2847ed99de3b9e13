"""TensorFlow in a child process, so that it can be any release, and can crash or hang without harm."""

from __future__ import annotations

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from tftrim.core import proto
from tftrim.core.errors import InputError, ModelError
from tftrim.core.tensors import Tensor, decode_tensor, encode_tensor

_RUNNER = Path(__file__).with_name("runner.py")
_HOW_TO_GET_IT = "install it with `pip install 'tftrim[verify]'`, or name an interpreter that has it with --python"
_MIN_START_SECONDS = 120
_LOG_TAIL_BYTES = 4000
_MAX_MESSAGE_LENGTH = 400


class RunError(ModelError):
    """TensorFlow refused to load or run a model."""


class CrashError(RunError):
    """The child process died or hung, and the loaded model is gone with it."""


class ModelFile(NamedTuple):
    """A SavedModel's folder and the tags of one of its graphs, or a GraphDef's file and None."""

    path: Path
    tags: Sequence[str] | None


class Request(NamedTuple):
    """One run, in tensor names."""

    feed: Mapping[str, Tensor]
    fetches: Sequence[str]
    targets: Sequence[str]


class Runtime:
    """The process starts on first use, and again after a crash. `timeout` is in seconds, for each step."""

    def __init__(self, python: str | os.PathLike[str] | None, timeout: float) -> None:
        self._python = os.fspath(python or sys.executable)
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes]
        self._version = ""

    def start(self) -> str:
        """Gives TensorFlow's version."""
        if self._process is None:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
            try:
                self._process = self._spawn()
                self._version = self._ask("version", max(self._timeout, _MIN_START_SECONDS))
            except (OSError, RunError) as error:
                self.close()
                self._log.close()
                reason = error.strerror if isinstance(error, OSError) else error
                raise InputError(f"cannot run TensorFlow with {self._python} ({reason}); {_HOW_TO_GET_IT}") from None
        return self._version

    def load(self, model: ModelFile, *, as_deployed: bool = False) -> float:
        """Replace the loaded model. Gives the seconds that loading took."""
        self.start()
        path = str(model.path.absolute())
        return float(self._ask("load", self._timeout, path=path, tags=model.tags, as_deployed=as_deployed))

    def run(self, request: Request) -> list[Tensor]:
        return [_decoded(text) for text in self._ask("run", self._timeout, **_arguments(request))]

    def time(self, request: Request) -> tuple[float, float]:
        """The seconds of the first call, and of a typical later one."""
        first, later = self._ask("time", self._timeout, **_arguments(request))
        return first, later

    def close(self) -> None:
        if self._process is not None:
            process, self._process = self._process, None
            process.kill()
            with suppress(OSError), process, self._log:  # closing the pipe of a dead child may fail
                pass

    def _spawn(self) -> subprocess.Popen[bytes]:
        environment = {"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ}
        pipe = subprocess.PIPE
        return subprocess.Popen([self._python, _RUNNER], stdin=pipe, stdout=pipe, stderr=self._log, env=environment)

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
            process.stdin.write(json.dumps({"method": method, "arguments": arguments}).encode() + b"\n")
            process.stdin.flush()
            # A wrapper of the interpreter may print before the runner takes over.
            reply = json.loads(next((line for line in process.stdout if line.startswith(b'{"')), b""))
        except (OSError, ValueError):
            status = process.wait()
            hang = f"TensorFlow gave no answer in {timeout:g} seconds and was stopped; --timeout allows more"
            message = hang if is_late.is_set() else self._describe_crash(status)
            self.close()
            raise CrashError(message) from None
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


def _arguments(request: Request) -> dict[str, Any]:
    return request._asdict() | {"feed": {name: _encoded(tensor) for name, tensor in request.feed.items()}}


def _encoded(tensor: Tensor) -> str:
    message = proto.TensorProto()
    encode_tensor(tensor, message)
    return base64.b64encode(message.SerializeToString()).decode()


def _decoded(text: str) -> Tensor:
    return decode_tensor(proto.TensorProto.FromString(base64.b64decode(text)))


def _one_line(message: str) -> str:
    """TensorFlow buries the cause among stack traces, the list of an op's attrs and advice on tf.contrib."""
    cause = message.partition("Original stack trace")[0]
    cause = re.sub(r"Graph execution error:|Detected at node .*?\nNode: |; attr=.*?>", "", cause, flags=re.DOTALL)
    cause = re.sub(r" in binary running on .*", "", cause, flags=re.DOTALL)
    line = " ".join(cause.split())
    return line if len(line) <= _MAX_MESSAGE_LENGTH else f"{line[:_MAX_MESSAGE_LENGTH]}..."
