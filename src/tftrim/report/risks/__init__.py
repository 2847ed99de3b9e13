"""What makes a deployment fail although TensorFlow loads the model. Each finding names its cure."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from tftrim.core.errors import Problem, TftrimError, report_internal_error
from tftrim.report.risks import kernels, sizes, training, weights
from tftrim.report.risks.run import Risk, Run
from tftrim.report.survey import Survey
from tftrim.targets import Runtime

_FINDERS = (
    weights.bad_weights,
    training.training_nodes,
    sizes.batch_demands,
    sizes.short_tables,
    kernels.refused_layouts,
    kernels.wrong_fusions,
)


def risk_problems(surveys: Iterable[tuple[str | None, Survey]], runtime: Runtime) -> list[Problem]:
    """One for each cause, blamed on the first node that shows it."""
    causes: dict[Hashable, dict[str, Risk]] = {}
    for key, survey in surveys:
        for risk in _risks(Run(survey, key, runtime)):
            causes.setdefault((risk.code, risk.cause), {}).setdefault(risk.name, risk)
    return [_problem(*alike.values()) for alike in causes.values()]


def _risks(run: Run) -> Iterator[Risk]:
    for finder in _FINDERS:
        try:
            yield from finder(run)
        except TftrimError:
            raise
        except Exception as error:
            report_internal_error(f"the search for {finder.__name__.replace('_', ' ')}", error)


def _problem(first: Risk, *others: Risk) -> Problem:
    more = f" (and {len(others)} more like it)" if others else ""
    message = f"{first.fault}{more}; {first.cure}"
    return Problem("error" if first.is_error else "warning", first.name, message, first.code, first.function)
