"""`tftrim optimize`."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from tftrim.cli.help import Sectioned, heading
from tftrim.cli.options import (
    json_option,
    names_option,
    output_path,
    pairs_option,
    reading_options,
    shape_option,
    target_option,
)
from tftrim.cli.terminal import print_json, progress, say, show, show_notes, show_problems, show_table
from tftrim.cli.tuning import show_tuning
from tftrim.cli.verify import check_options, show_verification
from tftrim.report.wording import format_bytes, format_change

if TYPE_CHECKING:
    from tftrim.report.summary import Summary
    from tftrim.rewrite import Journal

_MAX_WARNINGS_SHOWN = 10


@click.command(cls=Sectioned)
@click.argument("model")
@heading("Output")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    callback=output_path,
    help="NAME.pb or NAME.pbtxt for a GraphDef, FOLDER/ for a SavedModel, FOLDER/model.json for TensorFlow.js.",
)
@click.option("--force", is_flag=True, help="Replace the model in the output folder.")
@click.option("--report", metavar="FILE.html", help="Also write a page that shows what changed, and why.")
@click.option(
    "--warmup", metavar="FILE.npz", multiple=True, help="Write TF Serving's warm-up requests from a feed. Repeatable."
)
@heading("Choosing and naming the ends")
@reading_options
@click.option("--serve", metavar="KEY", help="Make this signature serving_default, under the tag serve.")
@click.option("--function", metavar="PATH", help="Serve a saved tf.function, such as __call__ or encoder.embed.")
@names_option("--keep", metavar="TENSORS", help="Inner tensors that must survive under their names.")
@pairs_option("--rename", metavar="OLD=NEW", help="Rename a tensor, a key or a signature. Repeatable.")
@click.option("--keep-objects", is_flag=True, help="Keep a SavedModel callable and trainable in Python; no freezing.")
@heading("Leaving training behind")
@click.option("--inference", is_flag=True, help="Use the moving statistics of batch norms; drop dropout and updates.")
@click.option("--ema", is_flag=True, help="Take the checkpoint's moving averages of the weights.")
@pairs_option(
    "--set", "values", metavar="INPUT=VALUE", help="Make an input a constant, as in is_training=false. Repeatable."
)
@click.option("--strip-asserts", is_flag=True, help="Remove Assert, CheckNumerics and printing.")
@click.option("--strip-devices", is_flag=True, help="Remove device placements.")
@heading("Fitting the runtime")
@target_option
@shape_option
@click.option("--batch", metavar="any|N", help="Free a fixed batch size, or fix it on all inputs.")
@pairs_option(
    "--dtype", "dtypes", metavar="INPUT=TYPE", help="Change an input's type, as in image=float32. Repeatable."
)
@click.option("--channels-last", is_flag=True, help="Turn NCHW ops into NHWC, which every CPU runs.")
@click.option("--precision", type=click.Choice(["float32"]), help="Undo mixed precision.")
@click.option(
    "--weights", type=click.Choice(["float16", "int8"]), help="Store large weights in fewer bits. The answers change."
)
@click.option(
    "--quantize",
    type=click.Choice(["int8"]),
    help="Run large dense layers in integers, for --target onednn. The answers change; --feed bounds the error.",
)
@names_option("--keep-float", metavar="LAYERS", help="Layers that --quantize leaves alone, as its summary names them.")
@heading("Rewriting")
@click.option(
    "--math",
    type=click.Choice(["exact", "safe", "fast"]),
    default="safe",
    show_default=True,
    help="How far floating-point results may move.",
)
@names_option("--skip", metavar="RULES", help="Rules or groups to leave out; see `tftrim rules`.")
@names_option("--only", metavar="RULES", help="Run just these rules or groups.")
@names_option("--enable", metavar="RULES", help="Also run these rules, which are off by default.")
@click.option(
    "--tune",
    type=float,
    is_flag=False,
    flag_value=120,
    metavar="[SECONDS]",
    help="Race other spellings on this machine, with --feed and --threads, and verify the fastest.  [default: 120]",
)
@heading("Verifying")
@click.option("--verify", is_flag=True, help="Run both models in TensorFlow, and write only if they agree.")
@check_options
@heading("Printing")
@click.option("--timings", is_flag=True, help="Show where the time went, and each rule's hits and refusals.")
@json_option
def optimize(model: str, checks: dict[str, Any], timings: bool, as_json: bool, **options: Any) -> None:
    """Write a faster model that gives the same answers."""
    from tftrim.api.optimize import Optimization
    from tftrim.api.request import Request
    from tftrim.api.shape_advice import shape_advice

    request = Request(**checks, **{name: value for name, value in options.items() if value is not None})
    if checks and not request.runs_tensorflow:
        raise click.UsageError("the options of verification need --verify, --tune, or --quantize with --feed")
    with progress() as name_phase:
        run = Optimization(model, request, name_phase)
        if timings:
            run.journal.time_rules()
        run.simplify()
        advice = None if as_json else shape_advice(run.package, request, run.container, run.settings)
        summary = run.finish()
        if advice:
            run.package.notes.append(advice)
    assert summary.bytes_after is not None and run.format is not None
    show_notes(run.package.notes)
    _show_warnings(summary)
    if as_json:
        _print_json(summary, summary.bytes_after, str(request.output))
    else:
        _show_summary(summary, summary.bytes_after)
        show(f"Wrote {request.output}, a {run.format.name}")
        if request.report is not None:
            show(f"Wrote {request.report}")
    if timings:
        _show_timings(summary.journal)


def _print_json(summary: Summary, size: int, destination: str) -> None:
    result = summary.as_json()
    result["before"]["bytes"], result["after"]["bytes"] = summary.bytes_before, size
    print_json({"output": destination, **result})


def _show_warnings(summary: Summary) -> None:
    show_problems(summary.warnings[:_MAX_WARNINGS_SHOWN], err=True)
    if (more := len(summary.warnings) - _MAX_WARNINGS_SHOWN) > 0:
        say(f"warning: and {more} more; `tftrim check` lists them all")


def _show_summary(summary: Summary, size: int) -> None:
    counts = [*summary.op_rows(), ("All ops", summary.ops_before.total(), summary.ops_after.total())]
    rows: list[Sequence[object]] = [(op, before, after, format_change(before, after)) for op, before, after in counts]
    rows.append(
        ("Size", format_bytes(summary.bytes_before), format_bytes(size), format_change(summary.bytes_before, size))
    )
    if summary.rules:
        show_table(("Rule", "Applied"), summary.rules.most_common(), "<>")
        show()
    show_table(("Op", "Before", "After", "Change"), rows, "<>>>")
    show()
    if summary.quantization:
        for line in summary.quantization.lines(is_measured=summary.verification is not None):
            show(line)
        show()
    if summary.tuning:
        show_tuning(summary.tuning)
        show()
    if summary.verification:
        show_verification(summary.verification)


def _show_timings(journal: Journal) -> None:
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for (rule, reason), count in journal.refusals.items():
        reasons[rule][reason] = count
    rules = [
        (rule, journal.counts[rule], reasons[rule].total(), f"{seconds:.3f}", "; ".join(reasons[rule]))
        for rule, seconds in sorted((journal.rule_seconds or {}).items(), key=lambda item: -item[1])
        if seconds >= 0.0005 or journal.counts[rule] or reasons[rule]
    ]
    show_table(("Rule", "Applied", "Refused", "Seconds", "Why refused"), rules, "<>>><", err=True)
    show(err=True)
    phases = journal.timings | {"start-up and the rest": time.process_time() - sum(journal.timings.values())}
    rows = [
        (name, f"{seconds:.3f}")
        for name, seconds in sorted(phases.items(), key=lambda item: -item[1])
        if seconds >= 0.0005
    ]
    show_table(("Phase", "CPU seconds"), rows, "<>", err=True)
