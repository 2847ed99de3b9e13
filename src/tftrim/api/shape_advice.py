"""Which `--shape` would let `optimize` save more ops. It is tried on the simplified model before it is suggested."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from tftrim.api.request import Request
from tftrim.api.trials import ops_saved_by
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import default_first
from tftrim.ir import Module, Node, topological_order
from tftrim.report.agreement import assume_agreement
from tftrim.report.summary import count_needed_ops
from tftrim.report.survey import Survey
from tftrim.rewrite import Settings
from tftrim.targets import Container

_MIN_SAVED_OPS = 4
_MIN_SAVED_SHARE = 0.05
_MAX_NODES = 5000
"""In a larger graph, a trial would take longer than the advice is worth."""
_USUAL_SIZES = {"height": 224, "width": 224, "depth": 32, "channels": 3, "samples": 16000}
_OTHER_SIZE = 128


def shape_advice(package: Package, request: Request, container: Container, settings: Settings) -> str | None:
    """For a simplified package. Sizes that agree are tried first, since they leave the model general."""
    module = package.modules[0]
    if request.shapes or package.keeps_objects or package.modules[1:] or not module.served:
        return None
    if len(module.graph.nodes) > _MAX_NODES or (size_ops := _count_size_ops(module)) < _MIN_SAVED_OPS:
        return None
    worthwhile = max(_MIN_SAVED_OPS, _MIN_SAVED_SHARE * count_needed_ops([module]).total())
    for condition, shapes in _candidates(module.copy()) if size_ops >= worthwhile else ():
        if (saved := ops_saved_by(Request(shapes=shapes), package, container, settings)) >= worthwhile:
            flags = " ".join(f"--shape {shlex.quote(f'{key}={sizes}')}" for key, sizes in shapes.items())
            return f"{condition}, `{flags}` saves about {saved} more ops"
    return None


def _candidates(module: Module) -> Iterator[tuple[str, dict[str, str]]]:
    signature = module.served[next(iter(default_first(module.served)))]
    survey, agreements = assume_agreement(Survey(module, signature, {}))
    shapes = {key: survey.type_of(value).shape for key, value in survey.inputs.items()}
    words = {key: [str(dim) for dim in shape] for key, shape in shapes.items() if shape.dims and shape.static is None}
    fixed = {key: [first, *map(_usual_size, others)] for key, (first, *others) in words.items()}
    if agreements:
        yield "if the inputs always agree in size", {key: ",".join(sizes) for key, sizes in words.items()}
    if fixed != words:
        yield "if requests have fixed sizes, such as these", {key: ",".join(sizes) for key, sizes in fixed.items()}


def _usual_size(name: str) -> str:
    return name if name.isdigit() else str(_USUAL_SIZES.get(name.rpartition("_")[2], _OTHER_SIZE))


def _count_size_ops(module: Module) -> int:
    """Those that depend on nothing but sizes and constants."""
    found: set[Node] = set()
    for node in topological_order(module.graph):
        varying = [value.node for value in node.inputs if value.node.op != "Const"]
        if node.op in ("Shape", "ShapeN", "Size") or (varying and found.issuperset(varying)):
            found.add(node)
    return len(found)
