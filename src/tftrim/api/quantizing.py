"""`--quantize` with `--feed`: find the layers that must stay in float for the answers to keep within the tolerance."""

from __future__ import annotations

from functools import partial

from tftrim import formats
from tftrim.api.lowering import lower
from tftrim.api.model import Source, copy_package
from tftrim.api.request import Request
from tftrim.api.running import narrowing, subject_of
from tftrim.api.verify import checks_of, write_comparable
from tftrim.formats import Package
from tftrim.rewrite import Journal
from tftrim.runtime.bench import Bench
from tftrim.runtime.child import Setup
from tftrim.runtime.layer_errors import LayerErrors
from tftrim.runtime.verification.verifier import Verifier
from tftrim.transforms.quantize.dense import switch_name


def worst_layers(
    source: Source, original: Package, simplified: Package, kind: formats.Format, request: Request, journal: Journal
) -> dict[str, float]:
    """Each with the error that it alone gives, for a model that is to be written as `kind`. Neither package changes."""
    checks, settings, probe, log = checks_of(request), request.settings([]), copy_package(simplified), Journal()
    integers = settings.target.integers
    assert integers is not None
    settings = settings._replace(target=settings.target._replace(integers=integers._replace(is_switchable=True)))
    with Bench(request.timeout) as bench, journal.phase("measuring each layer's error"):
        child = bench.child(Setup(checks.python, onednn=True))
        lower(probe, kind.container, settings, log)
        layers = {name: switch_name(i) for i, (name, reason) in enumerate(log.dense_layers.items()) if not reason}
        if not layers:
            return {}
        subject = write_comparable(bench, probe, kind, original, request)
        narrow = partial(narrowing, shapes=request.shapes, values=request.values)
        planned = Verifier(bench, checks).plan(subject_of(bench, source, original), subject, narrow)
        with LayerErrors(child, checks, subject, planned, layers) as errors:
            return errors.worst_layers()
