"""The `tftrim` command. Each verb's module imports the API only when it runs, to keep `--help` quick."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from tftrim.cli.check import check
from tftrim.cli.info import info
from tftrim.cli.old_tools import OLD_TOOLS
from tftrim.cli.optimize import optimize
from tftrim.cli.profile import profile
from tftrim.cli.rules import rules
from tftrim.cli.shapes import shapes
from tftrim.cli.terminal import print_json, say, show_problems
from tftrim.cli.verify import verify
from tftrim.core.errors import InputError, ModelError, TftrimError
from tftrim.core.version import __version__

_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


class _Commands(click.Group):
    """Turns tftrim's errors into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [command for command in self.commands.values() if command not in OLD_TOOLS]
        for title, commands in (("Commands", own), ("TensorFlow's old tools, with their own flags", OLD_TOOLS)):
            with formatter.section(title):
                formatter.write_dl([(each.name or "", each.get_short_help_str(formatter.width)) for each in commands])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["json"] = "--json" in args  # parsing may fail before it gets there
        with _reporting_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _reporting_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        if ctx.meta["json"]:
            print_json({"error": error.format_message(), "problems": []})
        raise
    except TftrimError as error:
        problems = error.problems if isinstance(error, ModelError) else []
        show_problems(problems, err=True)
        say(f"error: {str(error).partition(', starting with ')[0] if problems else error}")
        if ctx.meta["json"]:
            print_json({"error": str(error), "problems": [problem._asdict() for problem in problems]})
        ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    cls=_Commands,
    commands=[optimize, check, shapes, info, verify, profile, rules, *OLD_TOOLS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="tftrim")
def tftrim() -> None:
    """Check, infer the shapes of, and shrink TensorFlow models, without TensorFlow.

    Exit status: 0 done, 1 the model has errors or the answers differ, 2 wrong usage or unreadable input.
    """


def _show_warning(message: Warning | str, *_: object) -> None:
    say(f"warning: {message}")


def _give_up(cause: str) -> NoReturn:
    """For what the machine refuses, such as printing to a full disk."""
    sys.stdout = None  # or Python would try again at exit
    say(f"error: {cause}")
    sys.exit(2)


def _end(number: int, frame: object) -> NoReturn:
    """Unwind, so that drafts and children go too. A closed terminal often sends its signal twice."""
    for each in _ENDING_SIGNALS:
        signal.signal(each, lambda *_: None)
    sys.exit(128 + number)


def main() -> None:
    gc.disable()  # nothing is worth collecting in a process this short
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting NumPy's threads costs more than they save here
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _end)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    try:
        tftrim(prog_name="tftrim", args=sys.argv[1:])
    except MemoryError:
        _give_up("out of memory")
    except OSError as error:
        _give_up(f"{error.filename or 'cannot go on'}: {error.strerror or error}")
    finally:
        gc.freeze()  # spares the interpreter a last walk over the whole graph
