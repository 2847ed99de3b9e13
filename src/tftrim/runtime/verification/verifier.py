"""Run two models in TensorFlow and compare them."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from tftrim import formats
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import Tensor
from tftrim.formats import Package
from tftrim.ir import Module
from tftrim.ir.lookup import find_value
from tftrim.ir.node import PLACEHOLDER_OPS
from tftrim.runtime.child import ModelFile, Runtime
from tftrim.runtime.inputs.feeds import FeedSource, assign_feed, read_feed
from tftrim.runtime.safety import refuse_outside_ops
from tftrim.runtime.verification.comparison import Output
from tftrim.runtime.verification.pairing import Pair, pair_modules, pair_signatures
from tftrim.runtime.verification.result import Verification
from tftrim.runtime.verification.trial import Inputs, Original, Trial

Narrowing = Callable[[Module], tuple[Mapping[str, Shape], Mapping[str, Tensor]]]
"""Gives the shapes and values to which the user narrowed a module's tensors, by name."""


class Checks(NamedTuple):
    """The choices of one verification; see `tftrim.verify`. With `is_lossy`, errors are reported and pass."""

    feeds: Sequence[FeedSource] = ()
    seed: int = 0
    tolerance: float | None = None
    is_lossy: bool = False
    python: str | os.PathLike[str] | None = None
    before_python: str | os.PathLike[str] | None = None
    timeout: float = 600
    trust: bool = False
    time: bool = False


class Subject(NamedTuple):
    """A model, and the file or folder from which TensorFlow can load it."""

    package: Package
    path: Path

    def file(self, module: Module) -> ModelFile:
        if not self.path.is_dir():
            return ModelFile(self.path, None)
        return ModelFile(self.path, module.tags if module.meta_graph else ["serve"])


class Verifier(ExitStack):
    """Owns the child processes and a scratch folder for the length of a `with` block."""

    def __init__(self, checks: Checks) -> None:
        super().__init__()
        if checks.seed < 0 or not checks.timeout > 0 or not (checks.tolerance or 0) >= 0:
            raise InputError("the seed and the tolerance must be at least 0, and the timeout above 0")
        self._checks = checks
        self._feeds = [read_feed(feed) for feed in checks.feeds]
        self._runtime = Runtime(checks.python, checks.timeout)
        self._reference = Runtime(checks.before_python, checks.timeout) if checks.before_python else self._runtime
        self._trials: list[Trial] = []
        self._notes: list[str] = []

    def __enter__(self) -> Self:
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tftrim-")))
        self.callback(self._runtime.close)
        self.callback(self._reference.close)
        return self

    def write(self, package: Package, name: str) -> Subject:
        """Put a model in the scratch folder, in the format that `name` implies."""
        formats.write(package, f"{self._scratch}/{name}", force=True)
        return Subject(package, self._scratch / name)

    def verify(self, before: Subject, after: Subject, narrowing: Narrowing) -> Verification:
        for subject in (before, after):
            subject.package.require_signature("only signatures can be compared, so export it with one")
        modules = list(pair_modules(before.package.modules, after.package.modules))
        for original, other in modules if not self._checks.trust else ():
            refuse_outside_ops(before.package, original, "the original")
            refuse_outside_ops(after.package, other, "the second model")
        self._trials = [self._record(before, original, other, narrowing) for original, other in modules]
        files = [after.file(other) for _, other in modules]
        versions = self._reference.start(), self._runtime.start()
        result = Verification(self._compare(self._runtime, files), versions, [], self._notes)
        for trial, file in zip(self._trials, files) if self._checks.time and result.verdict != "different" else ():
            result.timings.extend(trial.time(self._runtime, file))
        return result

    def agrees(self, other: Subject) -> bool:
        """Whether a variant of the model that `verify` judged agrees with the original, on that one's runtime."""
        outputs = self._compare(self._reference, [other.file(module) for module in other.package.modules])
        return all(output.status != "different" for output in outputs)

    def _record(self, before: Subject, original: Module, other: Module, narrowing: Narrowing) -> Trial:
        pairs = pair_signatures(original, other, self._notes)
        shapes, values = narrowing(original)
        shapes = self._narrowed_by(original, other, pairs) | dict(shapes)
        feeds = [assign_feed(arrays, original) for arrays in self._feeds]
        prefix = f"{','.join(original.tags)}/" if len(before.package.modules) > 1 else ""
        trial = Trial(self._reference, Original(original, before.file(original), before.package.folder), pairs, prefix)
        trial.record(Inputs(feeds, shapes, values, self._checks.seed))
        self._notes += trial.notes
        return trial

    def _compare(self, runtime: Runtime, files: Sequence[ModelFile]) -> list[Output]:
        is_unlimited = self._checks.tolerance == math.inf
        tolerance, is_lossy = None if is_unlimited else self._checks.tolerance, is_unlimited or self._checks.is_lossy
        return [
            output
            for trial, file in zip(self._trials, files)
            for output in trial.compare(runtime, file, tolerance, is_lossy=is_lossy)
        ]

    def _narrowed_by(self, original: Module, other: Module, pairs: Mapping[str, Pair]) -> dict[str, Shape]:
        """The shapes of the inputs whose sizes the second model fixes further than the original does."""
        nodes, other_nodes = original.graph.by_name(), other.graph.by_name()
        narrowed = {}
        for before, after in pairs.values():
            for key, name in after.inputs.items():
                value, placeholder = find_value(nodes, before.inputs[key]), find_value(other_nodes, name).node
                own, shape = value.node.attr("shape"), placeholder.attr("shape")
                if {value.node.op, placeholder.op} <= PLACEHOLDER_OPS and _is_narrower(shape, own):
                    narrowed[value.name] = shape
        self._notes += [f"the second model narrows input {name} to {shape}" for name, shape in narrowed.items()]
        return narrowed


def _is_narrower(shape: object, own: object) -> bool:
    return isinstance(shape, Shape) and isinstance(own, Shape) and shape != own and shape.relax(own) == own
