"""`tftrim profile`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tftrim.cli.options import json_option, pairs_option, reading_options, shape_option
from tftrim.cli.terminal import print_json, progress, show, show_notes, show_table
from tftrim.cli.verify import call_options

if TYPE_CHECKING:
    from tftrim.report.profile import Profile


@click.command()
@click.argument("model")
@click.argument("other", required=False)
@reading_options
@shape_option
@pairs_option("--set", "values", metavar="INPUT=VALUE", help="Give an input this value in each call. Repeatable.")
@call_options
@click.option("--target", metavar="RUNTIME", help="What the model is for. With onednn, it runs with oneDNN.")
@click.option("--top", type=click.IntRange(1), default=12, show_default=True, help="The rows of each table.")
@click.option("--report", metavar="FILE.html", help="Also write a page with all rows.")
@json_option
def profile(model: str, other: str | None, checks: dict[str, Any], top: int, as_json: bool, **options: Any) -> None:
    """Show where a model's time goes as it is served, or two models side by side."""
    from tftrim.api.profile import profile

    with progress("running TensorFlow"):
        result = profile(model, other, **options, **checks)
    show_notes(result.notes)
    if as_json:
        print_json(result.as_json())
        return
    _show_profile(result, top, other or model)
    if options["report"] is not None:
        show(f"Wrote {options['report']}")


def _show_profile(result: Profile, top: int, last_model: str) -> None:
    show(result.tensorflow)
    for call in result.calls:
        show()
        show(call.title, bold=True)
        for line in call.totals:
            show(line)
        for header, rows, align, _ in (call.table("layer", top), call.table("op", top)):
            show()
            show_table(header, rows, align)
    show()
    show(f"What would help {last_model}:", bold=True)
    for advice in result.advice:
        show(f"  `{advice.command}` {advice.reason}.")
    if not result.advice:
        show("  No flag of `tftrim optimize` is likely to.")
