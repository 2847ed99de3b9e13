"""What a model is made for."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from tftrim.core.errors import InputError
from tftrim.core.ops import Operator
from tftrim.core.tensors import DType
from tftrim.targets.kernels import has_kernel
from tftrim.targets.releases import Release, find_release


class Runtime(Enum):
    ANY = "any"
    """Any TensorFlow on any device, and each importer that took the original."""
    CPU = "cpu"
    """TensorFlow's own CPU runtime, with oneDNN or without."""
    ONEDNN = "onednn"
    """The same, with oneDNN promised."""
    GPU = "gpu"
    """TensorFlow on a GPU. Nothing is done for a CPU's sake."""
    OPENCV = "opencv"
    """The importer of OpenCV 4, even where it did not take the original."""


class Container(Enum):
    """How the graph and its weights are stored, which decides who loads them."""

    GRAPH_DEF = "GraphDef"
    SAVED_MODEL = "SavedModel"
    TFJS = "TensorFlow.js"


class Integers(NamedTuple):
    """Large dense layers are to run in 8-bit integers."""

    floats: frozenset[str] = frozenset()
    """The names of those that must not."""
    is_switchable: bool = False
    """For measuring: an input chooses between float and integers for each layer."""


class Target(NamedTuple):
    runtime: Runtime = Runtime.ANY
    release: Release | None = None
    container: Container | None = None
    """None while the model is simplified, since that gives the same form for every container."""
    weights: DType | None = None
    """The narrow type in which large weights are to be stored."""
    integers: Integers | None = None
    opencv_obstacles: frozenset[str] | None = None
    """If OpenCV may have run the original: the kinds of obstacle that it had, which alone may remain."""

    @classmethod
    def parse(cls, text: str | None, notes: list[str]) -> Target:
        """From the words of `--target`, such as `cpu,2.8`."""
        if text is None:
            return cls()
        words = [word.strip().lower() for word in text.split(",")] if isinstance(text, str) else [text]
        names = [runtime.value for runtime in Runtime if runtime is not Runtime.ANY]
        runtimes = [Runtime(word) for word in dict.fromkeys(words) if word in names]
        versions = [word for word in dict.fromkeys(words) if word not in names]
        if unknown := [word for word in versions if isinstance(word, str) and word.isalpha()]:
            raise InputError(f"cannot target {unknown[0]!r}; choose {', '.join(names)}, or a release such as 2.8")
        if len(runtimes) > 1 or len(versions) > 1:
            raise InputError(f"the target {text!r} names too much; give one runtime and one release, as in cpu,2.8")
        return cls(runtimes[0] if runtimes else Runtime.ANY, find_release(versions[0], notes) if versions else None)

    @property
    def is_tensorflow_cpu(self) -> bool:
        """Whether ops that only TensorFlow's CPU runtime has may appear."""
        return self.runtime in (Runtime.CPU, Runtime.ONEDNN) and self.container is not Container.TFJS

    @property
    def is_for_opencv(self) -> bool:
        has_read = self.opencv_obstacles is not None and self.container in (None, Container.GRAPH_DEF)
        return has_read or self.runtime is Runtime.OPENCV

    @property
    def importer(self) -> str | None:
        """What must run the result, if not TensorFlow."""
        if self.runtime is Runtime.OPENCV:
            return "OpenCV"
        return self.container.value if self.container is Container.TFJS else None

    def can_run(self, operator: Operator, device: str = "") -> bool:
        """Whether the release knows the op with these attrs, and has a kernel for it on that device."""
        return (self.release is None or self.release.can_run(operator)) and has_kernel(operator, device)
