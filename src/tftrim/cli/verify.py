"""`tftrim verify`, and what `optimize --verify` shares with it."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import click

from tftrim.cli.options import Command, json_option, pairs_option, reading_options, shape_option
from tftrim.cli.terminal import print_json, progress, show, show_notes, show_table

if TYPE_CHECKING:
    from tftrim.runtime.verification.result import Verification

_VERDICTS = {
    "same": "The answers are the same",
    "approximate": "The answers are approximate, with an error of up to {error:.1e}",
    "different": "The answers differ",
    "unproven": "Nothing is proven; inputs from --feed may show more",
}
_TITLES = {
    "max": ("Relative", "Tolerance"),
    "norm": ("Relative norm", "Tolerance"),
    "cosine": ("Cosine", "Minimum"),
    "top1": ("Same top 1", "Minimum"),
}
_CHECK_OPTIONS: dict[tuple[str, ...], dict[str, Any]] = {
    ("--feed", "feeds"): {
        "multiple": True,
        "metavar": "FILE",
        "help": "Inputs for one call: .npz, .npy or TF Serving's JSON. Repeatable.",
    },
    ("--seed",): {"type": int, "help": "For generated inputs.  [default: 0]"},
    ("--metric",): {"type": click.Choice(["max", "norm", "cosine", "top1"]), "help": "How answers are compared."},
    ("--tolerance",): {"type": float, "help": "The largest relative error that passes; inf only reports it."},
    ("--min", "minimum"): {
        "type": float,
        "help": "The least cosine or top-1 agreement that passes.  [default: 0.99]",
    },
    ("--time",): {"is_flag": True, "help": "Also measure load time and latency."},
    ("--max-slowdown",): {
        "type": float,
        "metavar": "RATIO",
        "help": "Fail if a feed takes more than this times as long.",
    },
    ("--threads",): {"type": int, "help": "Those of the server, for timing."},
    ("--before-python",): {"metavar": "PATH", "help": "Another interpreter, for the original alone."},
    ("--timeout",): {"type": float, "metavar": "SECONDS", "help": "For each load and call.  [default: 600]"},
}


def _collect(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    checks = context.params.setdefault("checks", {})
    if context.get_parameter_source(str(parameter.name)) is not click.core.ParameterSource.DEFAULT:
        checks[parameter.name] = value


def check_options(command: Command, names: Collection[str] | None = None) -> Command:
    """Those that the user gives arrive as `checks`, a dict of the fields of `Checks`."""
    for flags, details in reversed(_CHECK_OPTIONS.items()):
        if names is None or flags[0] in names:
            command = click.option(*flags, expose_value=False, callback=_collect, **details)(command)
    return command


def call_options(command: Command) -> Command:
    """Of those, the ones that say how to call a model."""
    return check_options(command, ("--feed", "--seed", "--threads", "--timeout"))


@click.command()
@click.argument("before")
@click.argument("after")
@reading_options
@shape_option
@pairs_option("--set", "values", metavar="INPUT=VALUE", help="An input that AFTER has as a constant. Repeatable.")
@click.option(
    "--math", type=click.Choice(["exact", "safe", "fast"]), default="safe", help="The level to hold AFTER to."
)
@click.option("--target", metavar="RUNTIME", help="With onednn, AFTER need not run without oneDNN.")
@check_options
@json_option
def verify(before: str, after: str, checks: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Run two models as they are served, and compare their answers."""
    from tftrim.api.verify import verify

    with progress("running TensorFlow"):
        result = verify(before, after, **options, **checks)
    show_notes(result.notes)
    if as_json:
        print_json(result.as_json())
    else:
        show_verification(result)
    click.get_current_context().exit(0 if result else 1)


def show_verification(result: Verification) -> None:
    titles = _TITLES[result.checks.measure]
    figure = _similarity if titles[1] == "Minimum" else _error
    rows = [
        (
            o.signature,
            o.name,
            o.calls,
            _error(o.absolute_error),
            *map(figure, (o.relative_error, o.tolerance)),
            o.status,
        )
        for o in result.outputs
    ]
    show_table(("Signature", "Output", "Calls", "Largest error", *titles, "Result"), rows, "<<>>>><")
    for line in (*result.remarks(), *result.signature_changes):
        show(f"  {line}")
    if found := result.first_difference:
        show(f"  the first tensor that differs is {found.tensor} ({found.op}): {found.description}")
    if result.timings:
        show()
        times = [
            (t.what, f"{t.before * 1000:,.3f}", f"{t.after * 1000:,.3f}", f"{t.after / t.before:.2f}")
            for t in result.timings
        ]
        show_table(("Milliseconds", "Before", "After", "Ratio"), times, "<>>>")
    show()
    verdict = _VERDICTS[result.verdict].format(error=max((o.relative_error or 0 for o in result.outputs), default=0))
    settings = "with and without oneDNN" if len(result.settings) > 1 else result.settings[0]
    show(f"{verdict} (TensorFlow {' and '.join(dict.fromkeys(result.versions))}, {settings}).", bold=True)
    for line in result.slowdowns():
        show(f"Too slow: {line}.", bold=True)


def _error(error: float | None) -> str:
    return "" if error is None else f"{error:.1e}" if error else "0"


def _similarity(error: float | None) -> str:
    return "" if error is None else f"{1 - error:.6g}"
