"""The CPU time that TensorFlow takes to load a model and to answer once, with its default settings."""

import statistics
import time

from cases import Case, in_child, session, tensor_names
from meter import RUNS


def _first_answer(case: Case) -> float:
    inputs, outputs = tensor_names(case)
    start = time.process_time()
    with session(case.model, optimizers=True) as opened:
        opened.run(outputs, dict(zip(inputs, case.feeds[0])))
        return time.process_time() - start


def first_answers(cases: dict[str, Case]) -> dict[str, float]:
    """Medians over fresh processes. Taking turns spreads any drift of the machine over all the cases."""
    rounds = [{name: in_child(_first_answer, case) for name, case in cases.items()} for _ in range(RUNS)]
    return {name: statistics.median(each[name] for each in rounds) for name in cases}
