"""The data of `tftrim info`."""

from __future__ import annotations

from tftrim.api.arguments import Shapes
from tftrim.api.shapes import survey_signatures
from tftrim.formats import Package
from tftrim.ir import Node
from tftrim.report.info import ModelInfo, model_info, signature_info


def describe_package(package: Package, shapes: Shapes | None, *, readable: bool = False) -> ModelInfo:
    """Several MetaGraphs are variants of one model, so only the contents of the first are counted."""
    first = package.modules[0]
    needed: dict[Node, None] = {}
    signatures = []
    for key, survey in survey_signatures(package, shapes):
        signatures.append(signature_info(survey, key, readable=readable))
        if survey.module is first:
            needed |= dict.fromkeys(survey.needed)
    if not signatures:
        package.notes.append("the model has no signature, so no ops or parameters are counted")
    return model_info(package, signatures, needed)
