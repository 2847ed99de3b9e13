"""A help page whose options stand under headings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from tftrim.cli.options import Command


def heading(title: str) -> Callable[[Command], Command]:
    """Goes between the options of a `Sectioned` command."""

    def mark(command: Any) -> Any:
        command.__click_params__[-1].heading = title  # decorators run from the bottom, so this is the option below
        return command

    return mark


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        title = "Options"
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "heading", title)
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)
