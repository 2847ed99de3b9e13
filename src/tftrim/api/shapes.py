"""`tftrim.infer_shapes`."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.analysis.tables import frozen_tables
from tftrim.api.arguments import Shapes, declared_shapes
from tftrim.api.collector import paused_collector
from tftrim.api.model import Names, Source, open_package
from tftrim.core.errors import InputError, nearest
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import default_first
from tftrim.report.shapes import ShapeReport, shape_report
from tftrim.report.survey import Survey


def infer_shapes(
    source: Source,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    shapes: Shapes | None = None,
    signature: str | None = None,
    functions: bool = False,
) -> ShapeReport:
    """The dtype and symbolic shape of every tensor of one signature: by default `serving_default`, or else the first.

    `shapes` fixes or names the inputs' sizes. `functions` adds the tensors inside function bodies.
    """
    with paused_collector():
        package = open_package(source, inputs=inputs, outputs=outputs)
        return next(shape_reports(package, shapes, signature, has_outputs=outputs is not None, functions=functions))


def shape_reports(
    package: Package,
    shapes: Shapes | None,
    signature: str | None = None,
    *,
    has_outputs: bool,
    functions: bool,
    readable: bool = False,
) -> Iterator[ShapeReport]:
    """A GraphDef is listed whole, unless the user named its outputs."""
    package.require_signature("export it with one, or name tensors with --outputs")
    every_node = package.is_graph_def and not has_outputs
    for key, survey in survey_signatures(package, shapes, signature):
        yield shape_report(survey, key, every_node=every_node, functions=functions, readable=readable)


def survey_signatures(
    package: Package, shapes: Shapes | None, only: str | None = None
) -> Iterator[tuple[str | None, Survey]]:
    """Each signature with its key, which a GraphDef lacks. A survey holds only until the next is made."""
    keys = list(dict.fromkeys(key for module in package.modules for key in module.served))
    if only is not None and only not in keys:
        raise InputError(f"the model has no signature {only}{nearest(only, keys) or '; it has ' + ', '.join(keys)}")
    for module in package.modules:
        declared, served, tables = declared_shapes(module, shapes), module.served, frozen_tables(module)
        for key in default_first(served):
            if only in (None, key):
                yield None if package.is_graph_def else key, Survey(module, served[key], declared, tables)
