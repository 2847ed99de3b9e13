"""Read rows from many tables at once, by stacking the tables and shifting the ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tftrim.core.tensors import Bounds
from tftrim.ir import Value
from tftrim.rewrite import Patch
from tftrim.views.features import width_of

Item = TypeVar("Item")


def by_column(sources: Sequence[Value], items: Sequence[Item]) -> list[Item]:
    """Each source's item, once for each column that it takes when they lie side by side."""
    return [item for source, item in zip(sources, items) for _ in range(width_of(source))]


def for_each(patch: Patch, like: Value, numbers: Sequence[int]) -> Value:
    """A constant with a number for each column."""
    return patch.const(numbers[0] if len(set(numbers)) == 1 else list(numbers), like.dtype)


def shifted(patch: Patch, ids: Value, offsets: Sequence[int]) -> Value:
    return patch.op("AddV2", ids, for_each(patch, ids, offsets)) if any(offsets) else ids


def rows_in_windows(patch: Patch, ids: Value, known: Sequence[Bounds], windows: Sequence[tuple[Bounds, int]]) -> Value:
    """Each column has a window of ids, whose rows start somewhere. An id beyond it reads the nearest of them."""
    lows, highs = zip(*(window for window, _ in windows))
    if any(each.low < low for each, low in zip(known, lows)):
        ids = patch.op("Maximum", ids, for_each(patch, ids, lows))
    if any(each.high > high for each, high in zip(known, highs)):
        ids = patch.op("Minimum", ids, for_each(patch, ids, highs))
    return shifted(patch, ids, [start - window.low for window, start in windows])
