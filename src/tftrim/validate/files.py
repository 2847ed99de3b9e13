"""What a model needs from the files beside its graph, and does not find there."""

from tftrim.core.errors import Problem
from tftrim.formats import Package
from tftrim.ir import Module


def file_problems(package: Package, module: Module) -> list[Problem]:
    """A MetaGraph may come without a checkpoint, but a SavedModel's folder may not."""
    weights = package.weights
    saved_model = package.meta_graph_file if package.is_saved_model else None
    problems = []
    if weights is not None and (weights.checkpoint is not None or saved_model is not None):
        problems += [Problem("error", None, fault, "missing-weight") for fault in weights.needed_faults(module)]
    if saved_model is not None:
        from tftrim.formats.saved_model.assets import asset_faults

        problems += [Problem("error", None, fault, "bad-asset") for fault in asset_faults(module, saved_model)]
    return problems
