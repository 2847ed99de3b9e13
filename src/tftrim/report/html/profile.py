"""The page of `tftrim profile --report`."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files

import jinja2

from tftrim.report.profile import Profile


def render_profile(profile: Profile, names: Sequence[str]) -> str:
    """`names` are those of the models."""
    template = files("tftrim.report.html").joinpath("assets", "profile.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(profile=profile, names=names)
