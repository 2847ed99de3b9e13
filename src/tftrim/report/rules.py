"""The catalog of rewrites, as `tftrim rules` and the manual list it."""

from typing import NamedTuple

from tftrim.transforms.pipeline import all_steps


class RuleEntry(NamedTuple):
    group: str
    name: str
    math: str
    by_default: bool
    meaning: str


def list_rules() -> list[RuleEntry]:
    steps = sorted(all_steps(), key=lambda step: step.group)
    return [RuleEntry(step.group, step.name, step.math.name.lower(), step.by_default, step.summary) for step in steps]
