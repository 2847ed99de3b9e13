"""Measure one model three ways: as it is, after Grappler and after tftrim."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import grappler
from cases import Arrays, Case, agree, answers, count_ops, in_child
from loading import first_answers
from meter import RUNS, TFTRIM, Cost, measure
from resolved_shapes import resolved_share, true_shapes

Figures = dict[str, dict[str, float]]
"""For each figure, its value by "original", "Grappler" and "tftrim"."""


def best_of_grappler(folder: Path, expected: Arrays, scratch: Path) -> tuple[Case, Cost]:
    """The result with the fewest ops among those that are right and portable, and the cheaper one in a tie."""
    results = []
    for setting in grappler.SETTINGS:
        with suppress(RuntimeError):  # a failure of the peer is a result
            cost = measure(sys.executable, grappler.__file__, folder, setting, scratch / setting)
            case = Case.read(scratch / setting)
            if grappler.is_portable(case.model) and agree(expected, in_child(answers, case)):
                results.append((case, cost))
    return min(results, key=lambda result: (count_ops(result[0]), result[1]))


def shapes_resolved(case: Case) -> dict[str, float]:
    printed = subprocess.run([TFTRIM, "shapes", case.model, "--json"], capture_output=True, check=True).stdout
    ours = {name: tensor["shape"] for name, tensor in json.loads(printed)["tensors"].items()}
    claims, truths = {"Grappler": in_child(grappler.shapes, case), "tftrim": ours}, in_child(true_shapes, case)
    return {tool: resolved_share(case, shapes, truths) for tool, shapes in claims.items()}


def compare(saved: Path, scratch: Path) -> Figures:
    original = Case.read(saved)
    expected = in_child(answers, original)
    trimmed = original._replace(model=scratch / "trimmed")
    cost = measure(TFTRIM, "optimize", original.model, "-o", trimmed.model, "--force", runs=RUNS)
    if not agree(expected, in_child(answers, trimmed)):
        sys.exit(f"tftrim changed the answers of {saved.name}")
    peer, peer_cost = best_of_grappler(saved, expected, scratch)
    models = {"original": original, "Grappler": peer, "tftrim": trimmed}
    return {
        "ops": {tool: count_ops(case) for tool, case in models.items()},
        "shapes": shapes_resolved(in_child(grappler.frozen, original, scratch / "frozen.pb")),
        "cpu": {"Grappler": peer_cost.seconds, "tftrim": cost.seconds},
        "memory": {"Grappler": peer_cost.megabytes, "tftrim": cost.megabytes},
        "first answer": first_answers(models),
    }
