"""The changes that settle what the original means. Verification compares the result with what they leave."""

from __future__ import annotations

from tftrim.api.arguments import fixed_values
from tftrim.api.request import Request
from tftrim.api.stages import refuse_errors
from tftrim.edit.repair import repair_frozen_variables
from tftrim.edit.training.averaged_weights import unused_averages, use_averaged_weights
from tftrim.formats import Package
from tftrim.rewrite import Job, Journal, Settings
from tftrim.validate import structural_problems


def prepare(package: Package, request: Request, settings: Settings, journal: Journal) -> None:
    if request.keep_objects:
        return
    notes, is_repaired = package.notes, False
    for module in package.modules:
        # --inference finds the moving statistics by their updates.
        notes += (repairs := repair_frozen_variables(module, keeps_updates=request.inference))
        is_repaired |= bool(repairs)
    if request.inference:
        from tftrim.edit.training.inference import leave_training

        for module in package.modules:
            refuse_errors(structural_problems(module, needed_only=True), [])
            notes += leave_training(Job(module, settings, journal), fixed_values(module, request.values))
    notes += [use_averaged_weights(package)] if request.ema else unused_averages(package)
    causes = {"the repair": is_repaired, "--inference": request.inference, "--ema": request.ema}
    if request.verify and (given := [cause for cause, is_given in causes.items() if is_given]):
        notes.append(f"--verify compares with the original as it is after {' and '.join(given)}")
