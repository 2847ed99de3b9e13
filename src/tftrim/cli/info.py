"""`tftrim info`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tftrim.cli.options import json_option, reading_options, shape_option
from tftrim.cli.terminal import print_json, progress, show, show_notes, show_table
from tftrim.report.wording import format_bytes

if TYPE_CHECKING:
    from tftrim.report.info import ModelInfo, SignatureInfo

_MAX_FORMULA_LENGTH = 400


@click.command()
@click.argument("model")
@reading_options
@shape_option
@click.option("--report", metavar="FILE.html", help="Also write a page that draws the model.")
@json_option
def info(model: str, shapes: dict[str, str], report: str | None, as_json: bool, **reading: Any) -> None:
    """Show inputs, outputs, signatures, ops, parameters and FLOPs."""
    from tftrim.api.info import describe_package
    from tftrim.api.model import open_package

    with progress():
        package = open_package(model, **reading)
        if report is None:
            described = describe_package(package, shapes, readable=not as_json)
        else:
            from tftrim.api.report import draw_package

            described = draw_package(report, package, shapes, readable=not as_json)
    show_notes(package.notes)
    if as_json:
        print_json(described.as_json())
    else:
        _show_model(described)
        if report is not None:
            show()
            show(f"Wrote {report}")


def _show_model(model: ModelInfo) -> None:
    show(f"{model.kind}, {format_bytes(model.size)}, GraphDef version {model.producer}", bold=True)
    functions = f" in the graph and {model.functions:,} function(s)" if model.functions else ""
    show(f"{model.parameters:,} parameters, {sum(model.ops.values()):,} nodes{functions}")
    show(f"Oldest listed TensorFlow that loads it: {model.oldest_release or 'none'}")
    for signature in model.signatures:
        show()
        _show_signature(signature)
    if model.ops:
        show()
        show_table(("Op", "Count"), model.ops.items(), "<>")


def _show_signature(signature: SignatureInfo) -> None:
    from tftrim.analysis.size_names import symbols_of
    from tftrim.report.legend import Legend

    if signature.name is not None:
        show(
            f"Signature {signature.name}" + (f", tags {','.join(signature.tags)}" if signature.tags else ""), bold=True
        )
    count, caveats = signature.flops
    given, taken = (
        [dim for end in ends.values() for dim in end.type.shape.dims or ()]
        for ends in (signature.inputs, signature.outputs)
    )
    legend = Legend([count, *taken], [size for dim in given for size in symbols_of(dim)])
    rows = [
        (side, key, end.tensor, end.type.dtype or "?", legend.shape(end.type.shape))
        for side, ends in (("input", signature.inputs), ("output", signature.outputs))
        for key, end in ends.items()
    ]
    show_table(("", "Key", "Tensor", "Dtype", "Shape"), rows, "<<<<<")
    formula = f"{count:,}" if isinstance(count, int) else legend.formula(count)
    if len(formula) > _MAX_FORMULA_LENGTH:
        formula = f"{formula[:_MAX_FORMULA_LENGTH]} ... (--shape gives a number, and --json the whole formula)"
    show(f"FLOPs: {formula}")
    for name, text in legend.definitions.items():
        show(f"  {name} = {text}")
    for agreement in signature.agreements:
        show(f"  {agreement}; they count as equal here")
    if caveats:
        show(f"  This is a partial count: {'; '.join(caveats)}.")
