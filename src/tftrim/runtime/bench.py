"""What running models takes: child processes, and a scratch folder for the models that are in no file yet."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from tftrim import formats
from tftrim.core.errors import InputError
from tftrim.formats import Package
from tftrim.ir import Module
from tftrim.ir.module import LOADING
from tftrim.runtime.child import Child, Setup
from tftrim.runtime.session import ModelFile

_FILE_NAMES = {formats.GRAPH_DEF: "model.pb", formats.TEXT_GRAPH_DEF: "model.pbtxt", formats.SAVED_MODEL: "model/"}


def runnable_format(wanted: formats.Format | None, package: Package) -> formats.Format:
    """The one that is wanted, if TensorFlow loads it."""
    return wanted if wanted in _FILE_NAMES else formats.own_format(package)


class Subject(NamedTuple):
    """A model, and the file or folder from which TensorFlow can load it."""

    package: Package
    path: Path

    def file(self, module: Module) -> ModelFile:
        initializers = module.signatures[LOADING].targets if LOADING in module.signatures else ()
        if not self.path.is_dir():
            return ModelFile(self.path, None, initializers)
        return ModelFile(self.path, self.package.tags_of(module), initializers)


class Bench(ExitStack):
    """All is gone at the end of the `with` block. `timeout` is in seconds, for each step of a child."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        if not timeout > 0:
            raise InputError("the timeout must be above 0")
        self._timeout = timeout
        self._children: dict[Setup, Child] = {}
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tftrim-")))
        return self

    def child(self, setup: Setup) -> Child:
        """A new one imports TensorFlow while the caller goes on."""
        if setup not in self._children:
            self._children[setup] = child = Child(setup, self._timeout)
            self.callback(child.close)
        return self._children[setup]

    def write(self, package: Package, kind: formats.Format) -> Subject:
        """The package must be lowered for that kind of file."""
        (folder := self._scratch / str(next(self._numbers))).mkdir()
        formats.write(package, f"{folder}/{_FILE_NAMES[kind]}")
        return Subject(package, folder / _FILE_NAMES[kind])

    @contextmanager
    def borrowed(self, package: Package, kind: formats.Format) -> Iterator[Subject]:
        """For one of many variants, which would fill the disk."""
        subject = self.write(package, kind)
        yield subject
        shutil.rmtree(subject.path.parent)
