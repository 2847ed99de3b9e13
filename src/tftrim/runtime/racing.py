"""Time two models in alternating laps, so that whatever else the machine does hits both alike."""

from __future__ import annotations

import math
import statistics
from typing import NamedTuple

from tftrim.runtime.session import Stopwatch

_LAP_SECONDS = 0.02
_MIN_ROUNDS, _USUAL_ROUNDS, _MAX_ROUNDS = 3, 9, 45
_USUAL_SECONDS, _MAX_SECONDS = 2.0, 6.0
_MARGIN_PER_DEVIATION = 2 * 1.4826 * 1.2533
"""From the median deviation of normal samples to two standard errors of their median."""


class Race(NamedTuple):
    """`seconds` are those of one call of the first model. The true `ratio` is likely within a factor `noise`."""

    seconds: float
    ratio: float
    noise: float

    @property
    def after(self) -> float:
        return self.seconds * self.ratio


def race(first: Stopwatch, second: Stopwatch, threshold: float | None = None, *, hopeless: float = math.inf) -> Race:
    """A ratio that is within its noise of `threshold` gets more rounds. Two `hopeless` ones end the race."""
    watches = (first, second)
    calls = [calls_per_lap(watch) for watch in watches]
    rounds: list[tuple[float, float]] = []
    spent = 0.0
    while True:
        order = (1, 0) if len(rounds) % 2 else (0, 1)
        laps = {side: max(watches[side].lap(calls[side]), 1e-9) for side in order}
        rounds.append((laps[0], laps[1]))
        spent += sum(laps[side] * calls[side] for side in order)
        result = _summarized(rounds)
        if len(rounds) > 1 and all(late > hopeless * early for early, late in rounds):
            return result
        is_close = threshold is not None and 1 / result.noise <= result.ratio / threshold <= result.noise
        most_rounds, most_seconds = (_MAX_ROUNDS, _MAX_SECONDS) if is_close else (_USUAL_ROUNDS, _USUAL_SECONDS)
        if len(rounds) >= most_rounds or (len(rounds) >= _MIN_ROUNDS and spent >= most_seconds):
            return result


def latency(watch: Stopwatch) -> float:
    """The seconds of one call."""
    calls = calls_per_lap(watch)
    laps: list[float] = []
    while len(laps) < _MIN_ROUNDS or (len(laps) < _USUAL_ROUNDS and sum(laps) * calls < _USUAL_SECONDS):
        laps.append(max(watch.lap(calls), 1e-9))
    return statistics.median(laps)


def calls_per_lap(watch: Stopwatch) -> int:
    """This also warms the model up."""
    calls = 1
    while (seconds := watch.lap(calls)) * calls < _LAP_SECONDS / 4:
        calls *= 4
    return max(1, round(_LAP_SECONDS / seconds))


def _summarized(rounds: list[tuple[float, float]]) -> Race:
    logs = [math.log(second / first) for first, second in rounds]
    middle = statistics.median(logs)
    margin = _MARGIN_PER_DEVIATION * statistics.median(abs(each - middle) for each in logs) / math.sqrt(len(logs))
    return Race(statistics.median(first for first, _ in rounds), math.exp(middle), math.exp(margin))
