"""What keeps TF Serving from using a SavedModel whose graph is sound."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.core.dims import Shape
from tftrim.core.errors import Problem, listed
from tftrim.core.ops.attrs import decode_shape
from tftrim.core.tensors import dtypes
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import WARMUP_FILE
from tftrim.formats.saved_model.warmup import MAX_SERVED_RECORDS, Warmup, warmup_requests
from tftrim.ir import Module


def serving_problems(package: Package) -> Iterator[Problem]:
    if not package.is_saved_model:
        return
    modules = [module for module in package.modules if "serve" in module.tags] or package.modules
    if not any(_signatures(module) for module in modules):
        cure = "export it with one, or serve a saved function with `tftrim optimize --function PATH`"
        yield Problem("warning", None, f"the model has no signature, so nothing can be served; {cure}", "no-signature")
    elif fault := _warmup_fault(package, modules[0]):
        cure = "`tftrim optimize --warmup feed.npz` writes new requests"
        yield Problem("warning", None, f"{WARMUP_FILE} will keep TF Serving from loading: {fault}; {cure}", "warm-up")


def _signatures(module: Module) -> list[str]:
    assert module.meta_graph is not None
    return [key for key in module.meta_graph.signature_def if not key.startswith("__saved_model")]


def _warmup_fault(package: Package, module: Module) -> str | None:
    damage: list[str] = []
    requests = warmup_requests(package.folder, damage, limit=MAX_SERVED_RECORDS + 1)
    if damage:
        return "the file is damaged"
    if len(requests) > MAX_SERVED_RECORDS:
        return f"it has more than {MAX_SERVED_RECORDS} requests"
    faults = [f"request {n} {why}" for n, request in enumerate(requests, 1) if (why := _misfit(request, module))]
    return faults[0] + (f" (and {len(faults) - 1} more do not fit)" if faults[1:] else "") if faults else None


def _misfit(request: Warmup, module: Module) -> str | None:
    key, given = request
    if module.meta_graph is None or key not in _signatures(module):
        return f"calls the signature {key}, which the model lacks"
    signature = module.meta_graph.signature_def[key]
    if unknown := [name for name in given if name not in signature.inputs]:
        return f"feeds {listed(unknown)}, but {key} takes {listed(sorted(signature.inputs))}"
    if missing := [name for name in sorted(signature.inputs) if name not in given and name not in signature.defaults]:
        return f"lacks the input {listed(missing)}"
    for name, tensor in given.items():
        dtype, shape = (
            dtypes.from_number(signature.inputs[name].dtype),
            decode_shape(signature.inputs[name].tensor_shape),
        )
        if dtype is not tensor.dtype or shape.conflicts_with(Shape(tensor.shape)):
            return f"gives {name} as {tensor.dtype} {Shape(tensor.shape)}, but the model takes {dtype} {shape}"
    return None
