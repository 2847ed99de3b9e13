"""Fill the template with what an optimization did."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from tftrim.report.html.fates import PRUNE, Story
from tftrim.report.html.outline import Outline
from tftrim.report.rules import list_rules
from tftrim.report.summary import Summary
from tftrim.report.wording import format_bytes, format_change

_SCRIPTS = ("dom.js", "scopes.js", "layout.js", "pane.js", "details.js", "tables.js", "main.js")


class Comparison(NamedTuple):
    """One signature before and after."""

    title: str
    before: Outline
    after: Outline
    stories: list[Story]

    def as_json(self) -> dict[str, Any]:
        return {
            "before": [entry.as_json() | story._asdict() for entry, story in zip(self.before.entries, self.stories)],
            "after": [entry.as_json() for entry in self.after.entries],
        }


def render_page(
    names: tuple[str, str],
    summary: Summary,
    comparisons: Sequence[Comparison],
    notes: Sequence[str],
    version: str,
) -> str:
    """`names` are those of the original and of the optimized model."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"bytes": format_bytes, "number": "{:,}".format}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    meanings = {rule.name: rule.meaning for rule in list_rules()} | {PRUNE: "Drop a node that no output needs."}
    script = "\n".join(map(_asset, _SCRIPTS))
    return environment.from_string(_asset("page.html.jinja")).render(
        names=names,
        summary=summary,
        comparisons=comparisons,
        notes=notes,
        meanings=meanings,
        ops=summary.op_rows(),
        change=format_change,
        version=version,
        data={"signatures": [each.as_json() for each in comparisons], "meanings": meanings},
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files("tftrim.report.html").joinpath("assets", name).read_text(encoding="utf-8")
