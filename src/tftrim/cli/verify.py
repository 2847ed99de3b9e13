"""`tftrim verify`, and what `optimize --verify` shares with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tftrim.cli.options import Command, json_option, pairs_option, reading_options, shape_option
from tftrim.cli.terminal import print_json, progress, show, show_notes, show_table

if TYPE_CHECKING:
    from tftrim.runtime import Verification

_VERDICTS = {
    "same": "The answers are the same",
    "approximate": "The answers are approximate, with the errors above",
    "different": "The answers differ",
    "unproven": "Nothing is proven; inputs from --feed may show more",
}


def _collect(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    checks = context.params.setdefault("checks", {})
    if context.get_parameter_source(str(parameter.name)) is not click.core.ParameterSource.DEFAULT:
        checks[parameter.name] = value


def check_options(command: Command) -> Command:
    """Those that the user gives arrive as `checks`, a dict of the fields of `Checks`."""
    options: dict[tuple[str, ...], dict[str, Any]] = {
        ("--feed", "feeds"): {"multiple": True, "metavar": "NPZ", "help": "Inputs for one call. Repeatable."},
        ("--seed",): {"type": int, "help": "For generated inputs.  [default: 0]"},
        ("--tolerance",): {"type": float, "help": "The largest relative error that passes; inf only reports it."},
        ("--python",): {"metavar": "PATH", "help": "The interpreter whose TensorFlow runs the models."},
        ("--before-python",): {"metavar": "PATH", "help": "Another interpreter, for the original alone."},
        ("--timeout",): {"type": float, "metavar": "SECONDS", "help": "For each load and call.  [default: 600]"},
        ("--trust",): {"is_flag": True, "help": "Run even a model that can touch files or run code."},
        ("--time",): {"is_flag": True, "help": "Also measure load time and latency."},
    }
    for flags, details in reversed(options.items()):
        command = click.option(*flags, expose_value=False, callback=_collect, **details)(command)
    return command


@click.command()
@click.argument("before")
@click.argument("after")
@reading_options
@shape_option
@pairs_option("--set", "values", metavar="INPUT=VALUE", help="An input that AFTER has as a constant. Repeatable.")
@check_options
@json_option
def verify(
    before: str,
    after: str,
    shapes: dict[str, str],
    values: dict[str, str],
    checks: dict[str, Any],
    as_json: bool,
    **reading: Any,
) -> None:
    """Run two models in TensorFlow and compare their answers."""
    from tftrim.api.verify import verify_sources
    from tftrim.runtime import Checks

    with progress("running TensorFlow"):
        result = verify_sources(before, after, Checks(**checks), shapes, values, **reading)
    show_notes(result.notes)
    if as_json:
        print_json(result.as_json())
    else:
        show_verification(result)
    click.get_current_context().exit(0 if result else 1)


def show_verification(result: Verification) -> None:
    rows = [
        (o.signature, o.name, o.calls, *map(_error, (o.absolute_error, o.relative_error, o.tolerance)), o.status)
        for o in result.outputs
    ]
    show_table(("Signature", "Output", "Calls", "Largest error", "Relative", "Tolerance", "Result"), rows, "<<>>>><")
    for remark in result.remarks():
        show(f"  {remark}")
    if result.timings:
        show()
        times = [(what, f"{before * 1000:,.2f}", f"{after * 1000:,.2f}") for what, before, after in result.timings]
        show_table(("Milliseconds", "Before", "After"), times, "<>>")
    show()
    show(f"{_VERDICTS[result.verdict]} (TensorFlow {' and '.join(dict.fromkeys(result.versions))}).", bold=True)


def _error(error: float | None) -> str:
    return "" if error is None else f"{error:.1e}" if error else "0"
