"""Figures as people read them."""

from collections.abc import Mapping, Sequence

from tftrim.core.errors import listed


def format_bytes(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1000 or unit == "GB":
            break
        count /= 1000
    return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"


def format_change(before: int, after: int) -> str:
    return "" if before == after else "new" if not before else f"{(after - before) / before:+.0%}"


def format_count(count: float) -> str:
    """Nothing for 0."""
    for unit in ("", " K", " M", " G", " T"):
        if count < 999.5 or unit == " T":
            break
        count /= 1000
    return f"{count:.3g}{unit}" if count else ""


def format_milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.3f}"


def format_sizes(shapes: Mapping[str, Sequence[int]]) -> str:
    return listed([f"{key} {list(sizes)}" for key, sizes in shapes.items()]) if shapes else "no inputs"
