"""What a user asks of one optimization. The command and `tftrim.optimize` build the same request."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from tftrim.api.arguments import Shapes
from tftrim.api.model import Names, name_list
from tftrim.core.errors import InputError
from tftrim.rewrite import Math, Pipeline, Settings
from tftrim.targets import Container, Runtime, Target
from tftrim.targets.target import Integers
from tftrim.transforms.pipeline import all_steps
from tftrim.transforms.quantize.storage import narrow_type

if TYPE_CHECKING:
    from tftrim.runtime.inputs.feeds import FeedSource

FilePath = str | os.PathLike[str]
DEFAULT_TUNING_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class Request:
    """Each field is a flag of `tftrim optimize`; docs/usage.md says what it does."""

    # Reading.
    inputs: Names | None = None
    outputs: Names | None = None
    checkpoint: FilePath | None = None
    tags: Names | None = None
    signatures: Names | None = None
    serve: str | None = None
    function: str | None = None

    # Editing.
    inference: bool = False
    ema: bool = False
    shapes: Shapes | None = None
    values: Mapping[str, Any] | None = None
    keep: Names = ()
    rename: Mapping[str, str] | None = None
    batch: int | str | None = None
    channels_last: bool = False
    precision: Literal["float32"] | None = None
    dtypes: Mapping[str, Any] | None = None

    # Simplifying.
    math: Literal["exact", "safe", "fast"] = "safe"
    skip: Names = ()
    only: Names | None = None
    enable: Names = ()
    strip_asserts: bool = False
    strip_devices: bool = False
    keep_objects: bool = False

    # Lowering.
    target: str | None = None
    weights: Literal["float16", "int8"] | None = None
    quantize: Literal["int8"] | None = None
    keep_float: Names = ()
    tune: bool | float = False

    # Verifying.
    verify: bool = False
    feeds: FeedSource | Sequence[FeedSource] = ()
    seed: int = 0
    metric: Literal["max", "norm", "cosine", "top1"] | None = None
    tolerance: float | None = None
    minimum: float | None = None
    python: FilePath | None = None
    before_python: FilePath | None = None
    timeout: float = 600
    trust: bool = False
    time: bool = False
    max_slowdown: float | None = None
    threads: int | None = None

    # Writing.
    output: FilePath | None = None
    force: bool = False
    warmup: FeedSource | Sequence[FeedSource] = ()
    report: FilePath | None = None

    @property
    def tuning_seconds(self) -> float:
        return DEFAULT_TUNING_SECONDS if self.tune is True else self.tune

    @property
    def measures_layers(self) -> bool:
        return self.quantize is not None and bool(self.feeds)

    @property
    def runs_tensorflow(self) -> bool:
        return self.verify or self.tune is not False or self.measures_layers

    @property
    def is_lossy(self) -> bool:
        """Whether the user asked for approximate answers."""
        return self.weights is not None or self.quantize is not None or self.precision is not None

    @property
    def is_fitting(self) -> bool:
        return self.batch is not None or self.precision is not None or bool(self.dtypes) or self.channels_last

    def settings(self, notes: list[str]) -> Settings:
        math = Math.named(self.math)
        flags = {"strip-asserts": self.strip_asserts, "strip-devices": self.strip_devices}
        enable = [*(name_list(self.enable) or ()), *(step for step, is_given in flags.items() if is_given)]
        steps = all_steps().select(math, skip=name_list(self.skip) or (), only=name_list(self.only), enable=enable)
        target = Target.parse(self.target, notes)._replace(weights=narrow_type(self.weights))
        target = target._replace(integers=self._integers(target))
        for name in (*(name_list(self.only) or ()), *enable):
            if reason := _why_idle(name, steps, math, target):
                notes.append(f"{name} does not run, since {reason}")
        return Settings(steps, math, target)

    def _integers(self, target: Target) -> Integers | None:
        if self.quantize is None:
            if self.keep_float:
                raise InputError("--keep-float needs --quantize")
            return None
        if self.quantize != "int8":
            raise InputError(f"quantize must be int8, not {self.quantize!r}")
        if target.runtime is not Runtime.ONEDNN:
            advice = "add --target onednn if it will have that, or use --weights int8 for a smaller file"
            raise InputError(f"--quantize gives a model that only TensorFlow with oneDNN can run; {advice}")
        if self.keep_objects:
            raise InputError("--keep-objects keeps the weights as variables, which --quantize cannot change; drop one")
        return Integers(frozenset(name_list(self.keep_float) or ()))


def _why_idle(name: str, selected: Pipeline, math: Math, target: Target) -> str | None:
    """For a rule or a group that the user asked for."""
    named = all_steps().where(lambda step: name in (step.name, step.group))
    if (least := min(step.math for step in named)) > math:
        return f"it needs --math {least.name.lower()}"
    running = selected.where(lambda step: name in (step.name, step.group))
    if not running:
        return "it is skipped or off by default"
    targets = [target._replace(container=container) for container in Container]
    return None if any(step.when(each) for step in running for each in targets) else "it is for another --target"
