"""Get a model ready for TensorFlow to run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from tftrim import formats
from tftrim.api.arguments import Shapes, declared_shapes, fixed_values
from tftrim.api.lowering import lower
from tftrim.api.model import Model, Source, copy_package
from tftrim.core.dims import Shape
from tftrim.core.tensors import Tensor
from tftrim.formats import Package
from tftrim.formats.foreign import is_keras_file
from tftrim.formats.saved_model.layout import model_file_in
from tftrim.ir import Module
from tftrim.rewrite import Job, Journal, Pipeline, Settings
from tftrim.runtime.bench import Bench, Subject
from tftrim.transforms.control_flow import inline
from tftrim.transforms.rounds import optimize_module


def subject_of(bench: Bench, source: Source, package: Package) -> Subject:
    """TensorFlow reads the user's own files wherever it can, so that a fault in tftrim's reading shows too."""
    is_file = isinstance(source, str | os.PathLike) and not any(module.is_opened for module in package.modules)
    if is_file and package.path and (formats.own_format(package) is formats.GRAPH_DEF or _is_whole(package)):
        return Subject(package, package.path)
    settings = source._settings if isinstance(source, Model) else None
    return Subject(package, _write(bench, copy_package(package), settings).path)


def flattened(bench: Bench, subject: Subject) -> Subject:
    """With its calls inlined, so that the tensors within them can be fetched."""
    if not any(module.library.callee(node) for module in subject.package.modules for node in module.graph.nodes):
        return subject
    return _write(bench, _inlined(subject.package), None)


def runnable_on_cpus(bench: Bench, subject: Subject, notes: list[str]) -> Subject:
    """The same model, with each NCHW op spelled as NHWC between two Transposes."""
    from tftrim.edit.channels.wrapping import wrap_ops

    package = _inlined(subject.package)
    if not [node for module in package.modules for node in wrap_ops(module)]:
        return subject
    notes.append("a CPU refuses NCHW ops, so --verify ran each of the original's as NHWC between two Transposes")
    return _write(bench, package, None)


def _inlined(package: Package) -> Package:
    package = copy_package(package)
    package.drop_objects()
    for module in package.modules:
        optimize_module(Job(module, Settings(Pipeline.of({"inline": [inline]})), Journal()))
    return package


def narrowing(
    module: Module, shapes: Shapes | None, values: Mapping[str, Any] | None
) -> tuple[dict[str, Shape], dict[str, Tensor]]:
    """The shapes and values that the user gave, by tensor name."""
    return (
        {value.name: shape for value, shape in declared_shapes(module, shapes).items()},
        {value.name: tensor for value, tensor in fixed_values(module, values).items()},
    )


def _write(bench: Bench, package: Package, settings: Settings | None) -> Subject:
    kind = formats.own_format(package)
    lower(package, kind.container, settings, Journal())
    return bench.write(package, kind)


def _is_whole(package: Package) -> bool:
    """Whether it is a SavedModel, and loading its folder opens the very files that were read."""
    folder = package.path
    if folder is None or not package.is_folder:
        return False
    is_own = all(file.is_relative_to(folder) or is_keras_file(file) for file in package.files)
    return is_own and model_file_in(folder) == package.meta_graph_file
