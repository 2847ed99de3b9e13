"""Find the rewrite after which a model stops giving the original's answers."""

from __future__ import annotations

from collections.abc import Callable

from tftrim.core.errors import Problem
from tftrim.rewrite import Journal


def find_culprit(changes: int, agrees: Callable[[Journal], bool]) -> Problem:
    """`agrees` optimizes the original anew under a journal, and tries the result. The whole run made `changes`."""
    journals: dict[int, Journal] = {}

    def agrees_after(count: int) -> bool:
        return agrees(journals.setdefault(count, Journal(limit=count)))

    if agrees_after(changes):
        return _problem(None, "the answers agree on the original's TensorFlow, so the two releases compute differently")
    if not agrees_after(0):
        return _problem(None, "the answers differ before any rewrite, so no --skip helps; please report it")
    good, bad = 0, changes
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if agrees_after(middle) else (good, middle)
    latest = journals[bad].latest
    assert latest is not None
    step, node = latest
    return _problem(node, f"rewrite {bad} of {changes}, {step}, changes the answers; avoid it with --skip {step}")


def _problem(node: str | None, message: str) -> Problem:
    return Problem("error", node, message, "wrong-rewrite")
