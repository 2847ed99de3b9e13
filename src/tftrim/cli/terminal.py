"""Printing. Results go to standard output and messages to standard error, and a model's text stays text."""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from tftrim.core.errors import Problem

_PROGRESS_DELAY_SECONDS = 1.0


def printable(text: object) -> str:
    """With control characters and undecodable bytes spelt out, so that a name cannot steer the terminal."""
    line = str(text)
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def show(line: object = "", *, err: bool = False, **style: Any) -> None:
    """Print one line of a result. `style` is that of `click.style`."""
    click.secho(printable(line), err=err, **style)


def say(message: object) -> None:
    """Print one line of a message."""
    show(message, err=True)


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"note: {note}")


def print_json(data: object) -> None:
    click.echo(json.dumps(data))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str, *, err: bool = False) -> None:
    """`align` has `<` or `>` for each column. Numbers get thousands separators."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths)).rstrip() for row in cells
    ]
    click.secho(lines[0], bold=True, err=err)
    if lines[1:]:
        click.echo("\n".join(lines[1:]), err=err)


def show_problems(problems: Iterable[Problem], *, err: bool = False) -> None:
    for problem in problems:
        place = " in function ".join(filter(None, [problem.node, problem.function]))
        label = click.style(problem.severity, fg="red" if problem.severity == "error" else "yellow")
        click.echo(f"{label}: {printable(f'{place}: {problem.message}' if place else problem.message)}", err=err)


@contextmanager
def progress(first: str = "reading") -> Iterator[Callable[[str], None]]:
    """Gives a function that names the next phase. A spinner shows it on a terminal, once the work proves slow."""
    phase = [first]

    def name_phase(name: str) -> None:
        phase[0] = name

    if sys.stderr is None or not sys.stderr.isatty():
        yield name_phase
        return
    with ExitStack() as display:
        timer = threading.Timer(_PROGRESS_DELAY_SECONDS, lambda: display.enter_context(_spinner(lambda: phase[0])))
        timer.start()
        try:
            yield name_phase
        finally:
            timer.cancel()
            timer.join()


def _spinner(phase: Callable[[], str]) -> Any:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots")

    def frame() -> Spinner:
        spinner.update(text=printable(phase()))
        return spinner

    return Live(console=Console(stderr=True), get_renderable=frame, transient=True, redirect_stdout=False)
