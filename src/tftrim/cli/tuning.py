"""What `optimize --tune` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tftrim.cli.terminal import show, show_table
from tftrim.report.wording import format_sizes

if TYPE_CHECKING:
    from tftrim.runtime.tuning.result import Tuning


def show_tuning(tuning: Tuning) -> None:
    if not tuning.outcomes:
        show("Tuning found no choice to make for this model and target.")
        return
    show(f"Tuned with {tuning.tensorflow}, on:")
    for sample in tuning.samples:
        show(f"  {sample.name}: {format_sizes(sample.shapes)}")
    rows = [
        (
            outcome.choice.flag,
            "" if outcome.ratio is None else f"{outcome.ratio:.2f}",
            " ".join(f"{ratio:.2f}" for ratio in outcome.ratios),
            ": ".join(filter(None, [outcome.verdict, outcome.remark])),
        )
        for outcome in tuning.outcomes
    ]
    show_table(("Choice", "Time", "By call", "Result"), rows, "<><<")
    if tuning.kept:
        show(f"Tuned, the model takes {tuning.ratio:.2f} of the time.", bold=True)
        show(f"These flags, in place of --tune, give it again without TensorFlow: {tuning.flags}")
    else:
        show("No choice was kept, so the model is the one that you get without --tune.", bold=True)
    if any(outcome.verdict == "out of time" for outcome in tuning.outcomes):
        show("--tune SECONDS allows more time.")
