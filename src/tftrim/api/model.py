"""Open a model, choose its ends, and save it."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from tftrim import formats
from tftrim.api.live import LiveFunction, LiveGraph, LiveKeras, read_live, tensorflow_graph_def
from tftrim.core.errors import InputError
from tftrim.edit.ends import End, choose_ends
from tftrim.edit.initializers import add_initializers
from tftrim.edit.renaming import name_tensors
from tftrim.edit.serving import serve_signature
from tftrim.formats import Package
from tftrim.formats.foreign import is_keras_file
from tftrim.formats.holding import hold
from tftrim.formats.paths import local_path
from tftrim.targets import Container

if TYPE_CHECKING:
    from tftrim.report.summary import Summary
    from tftrim.rewrite import Settings


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = "Model | str | os.PathLike[str] | bytes | Serializable | LiveGraph | LiveFunction | LiveKeras"
Names: TypeAlias = str | Iterable[str]


class Model:
    """A model that was loaded or optimized. Nothing changes one, not even a change to the files that it came from."""

    def __init__(self, package: Package, summary: Summary | None = None, settings: Settings | None = None) -> None:
        hold(package)
        self._package = package
        self._settings = settings
        self._summary = summary

    @property
    def signatures(self) -> dict[str, dict[str, dict[str, str]]]:
        """For each signature, the tensor names of its `inputs` and `outputs` by key. A GraphDef has one signature."""
        return {
            key: {"inputs": dict(signature.inputs), "outputs": dict(signature.outputs)}
            for module in self._package.modules
            for key, signature in module.served.items()
        }

    @property
    def summary(self) -> dict[str, Any] | None:
        """What `optimize` did, in the form of its JSON; None for a model that was only loaded."""
        return self._summary.as_json() if self._summary else None

    @property
    def notes(self) -> list[str]:
        """What tftrim chose or left out while reading, optimizing or saving, one line each."""
        return list(self._package.notes)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model, whole or not at all, in the format that the path implies. `force` replaces a model."""
        package = self._lowered(formats.check_destination(self._package, path, force).container)
        formats.write(package, path, force=force)
        self._package.notes = list(dict.fromkeys(package.notes))

    def to_bytes(self) -> bytes:
        """The model as a serialized, frozen GraphDef."""
        return formats.graph_def_bytes(self._lowered(Container.GRAPH_DEF))

    def to_graph_def(self) -> Any:
        """The model as TensorFlow's own GraphDef message. This imports TensorFlow."""
        return tensorflow_graph_def(self.to_bytes())

    def _lowered(self, container: Container) -> Package:
        from tftrim.api.lowering import lower
        from tftrim.rewrite import Journal

        lower(package := copy_package(self._package), container, self._settings, Journal())
        return package

    def __repr__(self) -> str:
        nodes = sum(len(module.graph.nodes) for module in self._package.modules)
        return f"<tftrim.Model: {self._package.kind}, {nodes} nodes>"


def load(
    source: Source,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    tags: Names | None = None,
    signatures: Names | None = None,
    python: str | os.PathLike[str] | None = None,
    trust: bool = False,
) -> Model:
    """Read a model from a path, bytes, a GraphDef message, a `tf.Graph`, a `ConcreteFunction` or a Keras model.

    `inputs` and `outputs` are tensor names, keys or `KEY=TENSOR`. Without them the ends come from the signatures, or
    else from the placeholders and the nodes that nothing consumes. `python` and `trust` are for Keras files.
    """
    package = open_package(
        source,
        inputs=inputs,
        outputs=outputs,
        checkpoint=checkpoint,
        tags=tags,
        signatures=signatures,
        python=python,
        trust=trust,
    )
    for module in package.modules:
        name_tensors(module, given_keys(inputs, outputs))
    return Model(package)


def open_package(
    source: Source,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    tags: Names | None = None,
    signatures: Names | None = None,
    python: str | os.PathLike[str] | None = None,
    trust: bool = False,
    keep: Names = (),
    serve: str | None = None,
    function: str | None = None,
) -> Package:
    """A package with its ends bound, which the caller may change."""
    package = copy_package(source._package) if isinstance(source, Model) else read_live(source)
    if isinstance(source, str | os.PathLike) and is_keras_file(path := local_path(source)):
        from tftrim.api.keras import read_keras_file

        if checkpoint or tags or signatures:
            raise InputError("a Keras file has its own weights and one signature; drop that option")
        package = read_keras_file(path, python, trust)
    if package is None:
        package = formats.read(
            _path_or_bytes(source),
            checkpoint=checkpoint,
            tags=name_list(tags),
            signatures=name_list(signatures),
        )
    elif checkpoint or tags or signatures:
        raise InputError("a checkpoint, tags and signatures are chosen when a file is read; drop that argument")
    if serve is not None and function is not None:
        raise InputError("--serve and --function both choose what serving_default does; drop one")
    if serve is not None:
        serve_signature(package, serve)
    if function is not None:
        from tftrim.edit.functions import serve_function

        serve_function(package, function)
    for module in package.modules:
        # The top-level graph of a model with objects holds nothing to guess from but its saver.
        if inputs is not None or outputs is not None or keep or not (module.served or package.objects != "none"):
            choose_ends(module, ends_of(inputs), ends_of(outputs), name_list(keep) or [], package.notes)
        if module.served:
            add_initializers(module)
    return package


def copy_package(package: Package) -> Package:
    twin = copy.copy(package)
    twin.modules = [module.copy() for module in package.modules]
    twin.notes = list(package.notes)
    return twin


def name_list(names: Names | None) -> list[str] | None:
    """Names as people list them: in one string or several, separated by commas, with or without spaces."""
    if names is None:
        return None
    parts = [part.strip() for each in ([names] if isinstance(names, str) else names) for part in each.split(",")]
    return list(dict.fromkeys(part for part in parts if part))


def ends_of(names: Names | None) -> list[End] | None:
    listed = name_list(names)
    return None if listed is None else list(map(End.parse, listed))


def given_keys(inputs: Names | None, outputs: Names | None) -> list[str]:
    return [end.key for names in (inputs, outputs) for end in ends_of(names) or () if end.key]


def _path_or_bytes(source: Source) -> str | os.PathLike[str] | bytes:
    if isinstance(source, str | os.PathLike):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "SerializeToString"):
        return source.SerializeToString()
    raise InputError(f"cannot read a model from a {type(source).__name__}; give a path, bytes, a graph or a function")
