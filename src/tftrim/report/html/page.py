"""Fill the templates: one file each, with its data, style and scripts inside."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from tftrim.report.html.outline import End, Outline
from tftrim.report.html.scopes import scope_tree
from tftrim.report.html.story import PRUNE, Stories
from tftrim.report.info import ModelInfo
from tftrim.report.rules import list_rules
from tftrim.report.summary import Summary
from tftrim.report.wording import format_bytes, format_change

_DRAWING_SCRIPTS = ("keyboard.js", "scopes.js", "layout.js", "pane.js", "details.js", "tables.js", "main.js")


class Comparison(NamedTuple):
    """One signature before and after. `keys` has the new key of each end that got one."""

    title: str
    before: Outline
    after: Outline
    stories: Stories
    keys: Mapping[str, str]

    @property
    def ends(self) -> list[tuple[End | None, End | None]]:
        later = {(end.side, end.key): end for end in self.after.ends}
        pairs = [(end, later.pop((end.side, self.keys.get(end.key, end.key)), None)) for end in self.before.ends]
        return [*pairs, *((None, end) for end in later.values())]

    def as_json(self) -> dict[str, Any]:
        return {
            "before": _drawing(self.before, [story._asdict() for story in self.stories.before]),
            "after": _drawing(self.after, [{"steps": steps} for steps in self.stories.after]),
        }


def _drawing(outline: Outline, extras: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    nodes = [{**entry.as_json(outline.spellings), **extra} for entry, extra in zip(outline.entries, extras)]
    return {"nodes": nodes, "tree": scope_tree(outline.entries), "ops": outline.ops, "legend": outline.legend}


def render_optimization(
    names: tuple[str, str], summary: Summary, comparisons: Sequence[Comparison], notes: Sequence[str], version: str
) -> str:
    """`names` are those of the original and of the optimized model."""
    meanings = {rule.name: rule.meaning for rule in list_rules()} | {PRUNE: "Drop a node that no output needs."}
    return render(
        "optimize.html.jinja",
        _DRAWING_SCRIPTS,
        name=names[0],
        new_name=names[1],
        version=version,
        notes=[
            *notes,
            *(f"warning: {each.node + ': ' if each.node else ''}{each.message}" for each in summary.warnings),
        ],
        signatures=comparisons,
        summary=summary,
        meanings=meanings,
        listed_rules={step for each in comparisons for step in each.stories.steps},
        data={"signatures": [each.as_json() for each in comparisons], "meanings": meanings},
    )


def render_model(
    name: str, info: ModelInfo, outlines: Mapping[str, Outline], notes: Sequence[str], version: str
) -> str:
    """`outlines` are by title."""
    signatures = [{"title": title, "outline": outline} for title, outline in outlines.items()]
    drawings = [{"model": _drawing(each, [{}] * len(each.entries))} for each in outlines.values()]
    context = {"name": name, "version": version, "notes": notes, "signatures": signatures, "info": info}
    return render("info.html.jinja", _DRAWING_SCRIPTS, data={"signatures": drawings, "meanings": {}}, **context)


def render(template: str, scripts: Sequence[str] = (), **context: Any) -> str:
    """A template that extends `base.html.jinja`, which says what the context must hold."""
    loader = jinja2.FunctionLoader(_asset)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"bytes": format_bytes, "number": "{:,}".format, "change": format_change}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = "\n".join(map(_asset, ("dom.js", "theme.js", *scripts)))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template)
    return page.render(context, style=_asset("page.css"), script=script, script_hash=script_hash)


def _asset(name: str) -> str:
    return files("tftrim.report.html").joinpath("assets", name).read_text(encoding="utf-8")
