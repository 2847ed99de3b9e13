"""`tftrim check`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import click

from tftrim.cli.options import json_option, reading_options, shape_option, target_option
from tftrim.cli.terminal import print_json, progress, show, show_notes, show_problems
from tftrim.core.errors import Problem, listed


@click.command()
@click.argument("model")
@reading_options
@shape_option
@target_option
@click.option("--strict", is_flag=True, help="Exit with status 1 on warnings too.")
@json_option
@click.pass_context
def check(
    context: click.Context,
    /,
    model: str,
    shapes: dict[str, str],
    target: str | None,
    strict: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """List every fault of a model, and what would make its deployment fail.

    With --shape, also find the nodes at which inputs of those shapes would fail.
    """
    from tftrim.api.check import check_package
    from tftrim.api.model import open_package

    with progress("checking"):
        package = open_package(model, **reading)
        problems = check_package(package, shapes, target)
    show_notes(package.notes)
    if as_json:
        print_json({"problems": [problem._asdict() for problem in problems]})
    else:
        show_problems(_merged(problems))
        show(_verdict(problems, shapes))
    context.exit(1 if any(strict or problem.severity == "error" for problem in problems) else 0)


def _merged(problems: Sequence[Problem]) -> Iterator[Problem]:
    """Nodes of which the same is said share a line."""
    alike: dict[Problem, list[Problem]] = {}
    for problem in problems:
        alike.setdefault(problem._replace(node=None, function=None), []).append(problem)
    for first, *others in alike.values():
        names = listed([str(each.node or each.function) for each in others])
        yield first._replace(message=f"{first.message} (likewise {names})") if others else first


def _verdict(problems: Sequence[Problem], shapes: dict[str, str]) -> str:
    errors = sum(problem.severity == "error" for problem in problems)
    counts = f"{_counted(errors, 'error')}, {_counted(len(problems) - errors, 'warning')}".capitalize()
    if not shapes:
        return f"{counts}."
    given = " and ".join(f"{name}={sizes}" for name, sizes in shapes.items())
    return f"{counts}: " + (f"the model cannot run on {given}." if errors else f"no node is known to refuse {given}.")


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"
