"""The page of `tftrim profile --report`."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.report.html.page import render
from tftrim.report.profile import Profile


def render_profile(profile: Profile, names: Sequence[str], version: str) -> str:
    """`names` are those of the models."""
    context = {"name": " and ".join(names), "version": version, "notes": profile.notes}
    return render("profile.html.jinja", profile=profile, names=names, **context)
