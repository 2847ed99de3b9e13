"""Sizes that the inputs allow but the graph does not."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from tftrim.analysis import Condition
from tftrim.core.dims import Dim, Expr, Shape, substitute
from tftrim.ir import Value
from tftrim.report.risks.run import Place, Risk, Run

_LARGEST_BATCH = 4096
_EXACT_MOVES = ("Identity", "Cast", "Reshape", "ExpandDims", "Squeeze", "Tile", "BroadcastTo", "Transpose")
_COUNTING_OPS = (
    *("Range", "Cumsum", "Bucketize", "LookupTableFind", "LookupTableFindV2"),
    *("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong"),
)
"""Some request reaches the top of their range."""


def batch_demands(run: Run) -> Iterator[Risk]:
    """Only the first demand on each batch size counts, since the later ones follow from it."""
    pending = dict(run.batches)
    places = {place.node: place for place in reversed(run.places)}
    for condition in run.survey.sizes.conditions:
        difference = condition.left - condition.right
        batch, *others = difference.symbols if isinstance(difference, Expr) else [None]
        if others or batch is None or batch not in pending or condition.node not in places:
            continue
        fitting = _fitting_sizes(condition, batch)
        if fitting[:3] != [1, 2, 3]:
            yield _batch_risk(run, places[condition.node], batch, pending.pop(batch), fitting)


def _fitting_sizes(condition: Condition, batch: Expr) -> list[int]:
    """The first three."""
    found: list[int] = []
    for size in range(1, _LARGEST_BATCH + 1):
        with suppress(ZeroDivisionError):
            found += [size] * (substitute(condition.left, {batch: size}) == substitute(condition.right, {batch: size}))
        if len(found) == 3:
            break
    return found


def _batch_risk(run: Run, failing: Place, batch: Expr, key: str, fitting: list[int]) -> Risk:
    def follow(each: Place) -> list[Value]:
        return [value for value in each.node.inputs if each.fact(value).tensor is None]

    reshape = next(
        (each for each in run.upstream(failing, follow) if _loses_batch(each, batch, is_fixed=len(fitting) == 1)), None
    )
    place, start = reshape or failing, fitting[0] if fitting else 0
    subject = f"the first size of {key} is open, but"
    culprit = (
        f"this Reshape to {Shape(place.fact(place.node.inputs[1]).elements)}" if reshape else f"this {place.node.op}"
    )
    if len(fitting) == 1:
        fault = f"{subject} {culprit} lets the model run only when it is {start}"
        cure = f"`tftrim optimize --batch any` frees it, and `--batch {start}` declares it"
        return place.risk(
            "fixed-batch", fault, cure if reshape else f"declare it with `tftrim optimize --batch {start}`", key
        )
    when = (
        f"a multiple of {start}" if fitting[1:2] == [2 * start] else f"one of {', '.join(map(str, fitting))} and so on"
    )
    fault = f"{subject} {culprit} lets the model run " + (
        f"only when it is {when}" if fitting else "for no usual value"
    )
    row = place.fact(place.node.inputs[0]).shape[1:].size if reshape else None
    width = f"a row has {row} elements there" if isinstance(row, int) else "it mixes the rows of a batch"
    return place.risk(
        "mixed-rows", fault, f"{width}, so check that the input has the sizes that the layers were built for", key
    )


def _loses_batch(place: Place, batch: Expr, *, is_fixed: bool) -> bool:
    """A Reshape to constants. Once the batch size is fixed, the facts hold the number instead of its symbol."""
    target = place.fact(place.node.inputs[1]).tensor if place.node.op == "Reshape" else None
    if target is None or not target.ints:
        return False
    return target.ints[0] > 0 if is_fixed else batch not in (place.fact(place.node.output).shape.dims or ())


def short_tables(run: Run) -> Iterator[Risk]:
    """A Gather whose indices are known to pass the end of its table. A CPU fails there, and a GPU gives zeros."""
    for place in run.of("Gather", "GatherV2", "ResourceGather"):
        indices = place.node.inputs[1]
        rows, limits = _rows(place), place.fact(indices).bounds_as(indices.dtype)
        if not isinstance(rows, int) or limits is None or limits.high < rows or place.fact(indices).shape.size == 0:
            continue
        source = _source_of_indices(run, place)
        if source is None or limits.high >= 1 << 30:
            continue
        is_fixed = source.node.op in ("Range", "Const")
        if source.node.op == "Range" and not isinstance(source.fact(source.node.output).shape.size, int):
            continue
        fault = (
            f"the table has {rows} rows, but the indices from {source.node.op} {source.node.name} reach {limits.high}"
        )
        if source.node.op in ("Range", "Cumsum", "Const"):
            cure = f"shorten the input by {limits.high + 1 - rows}, or export the model with a longer table"
        else:
            cure = f"export the model with a table of {limits.high + 1} rows, or with fewer buckets or words"
        is_error = is_fixed and run.is_sure(place)
        yield place.risk("index-range", fault, cure, (source.node.name, rows), is_error=is_error)


def _rows(gather: Place) -> Dim | None:
    node, table = gather.node, gather.fact(gather.node.inputs[0])
    shape = (
        table.handle.shapes[0] if node.op == "ResourceGather" and table.handle and table.handle.shapes else table.shape
    )
    axes = gather.fact(node.inputs[2]).elements if node.op == "GatherV2" else (0,)
    axis = axes[0] if axes and not node.attr("batch_dims") else None
    return shape[axis] if isinstance(axis, int) and -(shape.rank or 0) <= axis < (shape.rank or 0) else None


def _source_of_indices(run: Run, gather: Place) -> Place | None:
    """Bounds may be wider than the values. They are tight after moves and shifts, and after masking a count."""
    start = gather.node.inputs[1]

    def follow(each: Place) -> list[Value]:
        node = each.node
        varying = [value for value in node.inputs if (tensor := each.fact(value).tensor) is None or tensor.size != 1]
        if node.op in ("Add", "AddV2") and len(varying) == 1:
            return varying
        if node.op == "Mul":
            return [value for value in node.inputs if value.node.op == "Cumsum"]
        return [start] if each == gather else node.inputs[:1] if node.op in _EXACT_MOVES else []

    *_, last = run.upstream(gather, follow)
    is_fed = any(value.is_fed for value in last.node.outputs)
    return last if last.node.op in (*_COUNTING_OPS, "Const") and not is_fed else None
