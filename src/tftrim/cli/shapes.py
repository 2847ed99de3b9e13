"""`tftrim shapes`."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from tftrim.cli.options import json_option, names_option, reading_options, shape_option
from tftrim.cli.terminal import print_json, progress, say, show, show_notes, show_problems, show_table

if TYPE_CHECKING:
    from tftrim.report.legend import Legend
    from tftrim.report.shapes import ShapeReport
    from tftrim.report.survey import TensorType

_VAST = (1 << 31) - 2
_MAX_UNKNOWNS_SHOWN = 20


@click.command()
@click.argument("model")
@reading_options
@shape_option
@names_option("--filter", "patterns", metavar="TEXT", help="Only tensors whose name contains this; * matches anything.")
@click.option("--functions", is_flag=True, help="Also list the tensors inside function bodies.")
@json_option
@click.pass_context
def shapes(
    context: click.Context,
    /,
    model: str,
    shapes: dict[str, str],
    patterns: Sequence[str] | None,
    functions: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Give every tensor's dtype and symbolic shape."""
    from tftrim.api.model import name_list, open_package
    from tftrim.api.shapes import shape_reports

    with progress("inferring shapes"):
        package = open_package(model, **reading)
        has_outputs = reading["outputs"] is not None
        reports = list(
            shape_reports(package, shapes, has_outputs=has_outputs, functions=functions, readable=not as_json)
        )
    if wanted := name_list(patterns):
        matches = re.compile("|".join(fnmatch.translate(f"*{pattern}*") for pattern in wanted)).match
        reports = [_filtered(report, matches) for report in reports]
    show_notes(package.notes)
    if as_json:
        print_json(reports[0].as_json() | {"other_signatures": [report.as_json() for report in reports[1:]]})
    else:
        for report in reports:
            _show_report(report, is_first=report is reports[0])
        if not functions and any(report.calls_functions for report in reports):
            say("note: add --functions to see inside the functions that the model calls")
    problems = list(dict.fromkeys(problem for report in reports for problem in report.problems))
    show_problems(problems, err=True)
    context.exit(1 if any(problem.severity == "error" for problem in problems) else 0)


def _filtered(report: ShapeReport, matches: Callable[[str], object]) -> ShapeReport:
    def kept(tensors: Mapping[str, TensorType]) -> dict[str, TensorType]:
        return {name: kind for name, kind in tensors.items() if matches(name)}

    bodies = [body._replace(tensors=kept(body.tensors)) for body in report.functions]
    return report._replace(tensors=kept(report.tensors), functions=[body for body in bodies if body.tensors])


def _show_report(report: ShapeReport, *, is_first: bool) -> None:
    if not is_first:
        show()
    if report.signature is not None:
        show(f"Signature {report.signature}", bold=True)
    legend = report.legend
    assert legend is not None
    _show_tensors(report.tensors, legend)
    for body in report.functions:
        _show_heading(f"Function {body.function}, as {body.caller} runs it")
        _show_tensors(body.tensors, legend)
    if legend.definitions:
        _show_heading("These names stand for long expressions")
        for name, text in legend.definitions.items():
            show(f"  {name} = {text}")
    if report.conditions:
        _show_heading("The inputs must meet these conditions")
        for condition in report.conditions:
            show(f"  {condition}")
    if any("unless one is 1" in condition for condition in report.conditions):
        show("  The table takes such sizes to be equal. The shapes of --json also hold where one is 1.")
    if report.unknowns:
        _show_heading("The inputs' sizes do not tell")
        for unknown in report.unknowns[:_MAX_UNKNOWNS_SHOWN]:
            place = unknown.node + (f" in function {unknown.function}" if unknown.function else "")
            show(f"  {', '.join(unknown.sizes) or 'the rank'} at {unknown.op} node {place}: {unknown.reason}")
        if (more := len(report.unknowns) - _MAX_UNKNOWNS_SHOWN) > 0:
            show(f"  and {more} more, which --json lists")


def _show_heading(text: str) -> None:
    show()
    show(text, bold=True)


def _show_tensors(tensors: Mapping[str, TensorType], legend: Legend) -> None:
    if not tensors:
        show("No tensor matches.")
        return
    kinds = dict.fromkeys(tensors.values())
    headings = ("Op", "Dtype", "Shape", "Range")[: 4 if any(kind.range for kind in kinds) else 3]
    cells = {
        kind: (kind.op, kind.dtype or "?", legend.shape(kind.shape), _range_text(kind))[: len(headings)]
        for kind in kinds
    }
    rows = [(*cells[kind], name) for name, kind in tensors.items()]  # names are often longer than a line
    show_table((*headings, "Tensor"), rows, "<" * (len(headings) + 1))


def _range_text(kind: TensorType) -> str:
    """An end near the limit of int32, or beyond it, is left open."""
    return "..".join(str(end) if abs(end) < _VAST else "" for end in kind.range or ())
