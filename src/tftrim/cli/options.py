"""The options that several commands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _or_none(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> Sequence[str] | None:
    return values or None


def _as_pairs(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in values:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals or not name:
            raise click.BadParameter(f"expected {parameter.metavar}, got {item!r}")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice, as {pairs[name]!r} and {value!r}")
    return pairs


def output_path(context: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    """A callback. If the model goes to standard output, all else goes to standard error."""
    with suppress(OSError, ValueError, AttributeError):
        if path and path != os.devnull and os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno())):  # noqa: PTH116
            context.find_root().with_resource(redirect_stdout(sys.stderr))
    return path


def names_option(*flags: str, help: str, metavar: str = "NAMES") -> Callable[[Command], Command]:
    """Comma-separated and repeatable; None when absent."""
    return click.option(*flags, multiple=True, metavar=metavar, callback=_or_none, help=help)


def pairs_option(*flags: str, help: str, metavar: str) -> Callable[[Command], Command]:
    """Repeatable NAME=VALUE, as a dict."""
    return click.option(*flags, multiple=True, metavar=metavar, callback=_as_pairs, help=help)


def reading_options(command: Command) -> Command:
    """The keyword arguments of `tftrim.load`."""
    options = [
        names_option(
            "--inputs", metavar="TENSORS", help="Tensors that callers feed, such as a:0,b:0. Any inner tensor will do."
        ),
        names_option("--outputs", metavar="TENSORS", help="Tensors that callers fetch."),
        names_option("--signature", "signatures", metavar="KEYS", help="Only these signatures of a SavedModel."),
        names_option("--tags", metavar="TAGS", help="Only the MetaGraph with this tag set."),
        click.option("--checkpoint", metavar="PREFIX", help="The weights of a GraphDef or MetaGraph."),
        click.option(
            "--python", metavar="PATH", help="The interpreter whose TensorFlow reads Keras files and runs models."
        ),
        click.option("--trust", is_flag=True, help="Go on even if the model can touch files or run code."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def shape_option(command: Command) -> Command:
    help = "Fix or name an input's dimensions, as in ids=batch,128. Repeatable."
    return pairs_option("--shape", "shapes", metavar="INPUT=DIMS", help=help)(command)


def target_option(command: Command) -> Command:
    purpose = "What is to run it: cpu, onednn, gpu, opencv, a TensorFlow release such as 1.15, or both, as in cpu,2.8."
    return click.option("--target", metavar="TARGET", help=purpose)(command)


def json_option(command: Command) -> Command:
    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(command)
