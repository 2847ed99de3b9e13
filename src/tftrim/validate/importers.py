"""What a runtime other than TensorFlow lacks to run a model. The values must have their facts."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.core.errors import ModelError, Problem
from tftrim.ir import Module
from tftrim.targets.limits import Obstacle
from tftrim.targets.opencv.reading import COMPUTED_SIZES
from tftrim.validate.target import loaded_nodes


def obstacle_problems(module: Module, importer: str, obstacle: Obstacle) -> Iterator[tuple[str, Problem]]:
    """Each thing that it lacks, with a problem that names the first node to need it."""
    seen = set()
    for function, node in loaded_nodes(module):
        if (what := obstacle(node)) and what not in seen:
            seen.add(what)
            yield what, Problem("error", node.name, f"{importer} lacks {what}", "unsupported-op", function)


def refuse_obstacles(module: Module, importer: str, obstacle: Obstacle) -> None:
    if problems := dict(obstacle_problems(module, importer, obstacle)):
        advice = "cut those nodes off with --inputs or --outputs, or run the model elsewhere"
        if COMPUTED_SIZES in problems:
            advice = f"fix the sizes with --shape, {advice}"
        raise ModelError(f"{importer} lacks {', '.join(sorted(problems))}; {advice}", list(problems.values()))
