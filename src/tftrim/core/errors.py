"""The errors that tftrim raises on purpose, and the problems that it finds in a model."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple


class Problem(NamedTuple):
    """One fault of a model. An error would stop TensorFlow from loading or running the node."""

    severity: Literal["error", "warning"]
    node: str | None
    message: str
    code: str
    function: str | None = None


class TftrimError(Exception):
    """The base of every error whose message is meant for the user."""


class InputError(TftrimError):
    """A file cannot be read or written, or an argument makes no sense. Commands exit with status 2."""


class ModelError(TftrimError):
    """The model was read, but its faults prevent the job. Commands exit with status 1."""

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


class InternalWarning(UserWarning):
    """A rule or shape function of tftrim's own failed, and its step was skipped."""


def report_internal_error(where: str, error: Exception) -> None:
    message = f"skipped {where} after an internal error ({type(error).__name__}: {error}); please report it"
    warnings.warn(message, InternalWarning, stacklevel=2)


def listed(items: Sequence[str], limit: int = 3) -> str:
    """For a message: the first few, and how many more there are."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if items[limit:] else "")


def nearest(name: str, candidates: Iterable[str]) -> str:
    """For a message: a clause that suggests the closest candidate, or nothing."""
    import difflib

    names = list(candidates)
    matches = [each for each in names if each.lower() == name.lower() or each.endswith(f"/{name}")]
    matches = matches or difflib.get_close_matches(name, names[:20_000], n=1)
    return f"; did you mean {matches[0]}?" if matches else ""
