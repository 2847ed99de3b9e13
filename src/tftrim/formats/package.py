"""A model as it lies on disk: one or more graphs, and whatever belongs to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tftrim.core.errors import InputError, listed
from tftrim.formats.saved_model.layout import SERVE_TAG
from tftrim.formats.saved_model.object_tree import public_functions
from tftrim.ir import Module
from tftrim.targets import Target

if TYPE_CHECKING:
    from tftrim.core.tensors import OpenFile
    from tftrim.formats.private_folder import PrivateFolder
    from tftrim.formats.saved_model.warmup import Warmup
    from tftrim.formats.saved_model.weights import Weights


class Package:
    def __init__(self, kind: str, modules: list[Module], path: Path | None, size: int) -> None:
        self.kind = kind
        """What it was read from, in words."""
        self.modules = modules
        """One for each MetaGraph. A module has no signatures if its file names none."""
        self.path = path
        self.size = size
        """The bytes that the model's files take."""
        self.files = [] if path is None else [path]
        """What an output must not overwrite."""
        self.is_folder = False
        """All of the folder belongs to the model."""
        self.open_files: Iterable[OpenFile] = ()
        """Those from which weights are still to be read."""
        self.is_held = False
        """It reads private copies of its files."""
        self.private_folder: PrivateFolder | None = None
        self.meta_graph_file: Path | None = None
        """The saved_model.pb or .meta file, beside which the folders of assets lie."""
        self.weights: Weights | None = None
        self.objects: Literal["none", "intact", "kept", "dropped"] = "none"
        """The state of the object graph. It is written only if it is kept."""
        self.target = Target()
        """What it was last lowered for."""
        self.opencv_obstacles: frozenset[str] | None = None
        """Found while it is simplified, for the `Target` of its lowering."""
        self.warmup: Sequence[Warmup] = ()
        """Requests that are written in place of the folder's own."""
        self.notes: list[str] = []
        """What the user should know about how the model was read or written, one line each."""

    @property
    def is_graph_def(self) -> bool:
        """Its file names no signatures."""
        return self.kind == "GraphDef"

    @property
    def is_saved_model(self) -> bool:
        return self.kind == "SavedModel"

    @property
    def folder(self) -> Path | None:
        return self.meta_graph_file and self.meta_graph_file.parent

    @property
    def keeps_objects(self) -> bool:
        return self.objects == "kept"

    @property
    def function_paths(self) -> list[str]:
        """Those of the `tf.function` attributes that were saved with a trace."""
        meta_graph = self.modules[0].meta_graph
        return [".".join(path) for path, _ in public_functions(meta_graph.object_graph_def)] if meta_graph else []

    def tags_of(self, module: Module) -> tuple[str, ...]:
        """Those under which it is written. A SavedModel keeps even an empty set."""
        return module.tags if module.tags or self.is_saved_model else (SERVE_TAG,)

    def drop_objects(self) -> None:
        """Call this before changing a top-level graph, which the objects refer to."""
        self.objects = "none" if self.objects == "none" else "dropped"
        for module in self.modules:
            module.exported_functions = []

    def require_signature(self, advice: str) -> None:
        if not all(module.served for module in self.modules):
            paths = self.function_paths
            functions = f", only the functions {listed(paths, 8)}" if paths else ""
            raise InputError(f"the model has no signature to serve{functions}; {advice}")

    def verify_weights(self) -> None:
        """Raise InputError if a saved tensor that the signatures need is absent or damaged."""
        if self.weights is not None:
            self.weights.verify(self.modules, everything=self.keeps_objects)
