"""`--warmup`: TF Serving's warm-up requests, from the user's feeds."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.analysis.input_sizes import placeholder_shape
from tftrim.api.request import Request
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import Tensor
from tftrim.edit.renaming import new_key
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import SERVE_TAG
from tftrim.formats.saved_model.warmup import Warmup
from tftrim.ir import Module
from tftrim.ir.lookup import find_value
from tftrim.runtime.inputs.feeds import Given, assign_feed, read_feeds


def add_warmup(package: Package, request: Request) -> None:
    """After the edits. A feed may have the old names, and the inputs that were set."""
    module = min(package.modules, key=lambda each: SERVE_TAG not in each.tags)
    keys = {key for signature in module.served.values() for key in signature.inputs}
    package.warmup = []
    for arrays, signature in read_feeds(request.warmup):
        current = {
            name if name in keys else new_key(name, module.renamed_keys): array
            for name, array in arrays.items()
            if name not in (request.values or {})
        }
        given = Given(current, signature and new_key(signature, module.renamed_keys))
        package.warmup += _requests(module, assign_feed(given, module, package.notes))
    signatures = ", ".join(dict.fromkeys(key for key, _ in package.warmup))
    package.notes.append(f"TF Serving will warm up with {len(package.warmup)} request(s) to {signatures}")


def _requests(module: Module, feeds: dict[str, dict[str, Tensor]]) -> Iterator[Warmup]:
    """One for each signature that the feed suits. A request that fails would keep the model from loading."""
    misfits = {key: reason for key, feed in feeds.items() if (reason := _why_unfit(module, (key, feed)))}
    if len(misfits) == len(feeds):
        raise InputError(f"the warm-up feed {next(iter(misfits.values()), 'is empty')}")
    return ((key, feed) for key, feed in feeds.items() if key not in misfits)


def _why_unfit(module: Module, request: Warmup) -> str | None:
    (signature, feed), nodes = request, module.graph.by_name()
    for key, name in module.served[signature].inputs.items():
        if key not in feed:
            return f"lacks {key}, an input of {signature}"
        value = find_value(nodes, name)
        shape = module.input_shapes.get(value.name, placeholder_shape(module, value))
        if shape.conflicts_with(Shape(feed[key].shape)):
            return f"has the shape {list(feed[key].shape)} for {key}, but {signature} takes {shape}"
    return None
