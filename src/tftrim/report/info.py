"""A model at a glance: how to call it, what it is made of, and what a run costs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tftrim.core.dims import Expr, Shape
from tftrim.core.tensors import DType, dtypes
from tftrim.formats import Package
from tftrim.ir import Node
from tftrim.ir.node import PARAMETER
from tftrim.ir.resources import VARIABLE_OPS
from tftrim.report.agreement import assume_agreement
from tftrim.report.flops import Flops, count_flops
from tftrim.report.survey import Survey, TensorType
from tftrim.validate.target import oldest_release

_QUANTIZED_STORAGE = (dtypes.int8, dtypes.uint8)


class End(NamedTuple):
    """An input or output of a signature."""

    tensor: str
    type: TensorType


class SignatureInfo(NamedTuple):
    """`name` is None for a model that names no signatures."""

    name: str | None
    tags: list[str]
    inputs: dict[str, End]
    outputs: dict[str, End]
    flops: Flops
    agreements: Sequence[str] = ()
    """What the outputs and the count assume of the inputs, for people's sake."""

    def as_json(self) -> dict[str, Any]:
        count = self.flops.total
        return {
            "name": self.name,
            "tags": self.tags,
            "inputs": _ends_json(self.inputs),
            "outputs": _ends_json(self.outputs),
            "flops": {"count": str(count) if isinstance(count, Expr) else count, "caveats": self.flops.caveats},
        }


class ModelInfo(NamedTuple):
    """`ops`, `functions` and `parameters` cover what the signatures need, with each function counted once."""

    kind: str
    size: int
    producer: int
    signatures: list[SignatureInfo]
    ops: dict[str, int]
    functions: int
    parameters: int
    oldest_release: str | None
    """The oldest listed TensorFlow release that loads the model as it is."""

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"signatures": [each.as_json() for each in self.signatures]}


def _ends_json(ends: Mapping[str, End]) -> dict[str, Any]:
    return {key: {"tensor": end.tensor} | end.type.as_json() for key, end in ends.items()}


def signature_info(survey: Survey, name: str | None, *, readable: bool = False) -> SignatureInfo:
    inputs = {key: End(value.name, survey.type_of(value)) for key, value in survey.inputs.items()}
    survey, agreements = assume_agreement(survey) if readable else (survey, [])
    outputs = {key: End(value.name, survey.type_of(value)) for key, value in survey.outputs.items()}
    return SignatureInfo(name, list(survey.module.tags), inputs, outputs, count_flops(survey), agreements)


def model_info(package: Package, signatures: list[SignatureInfo], top: Collection[Node]) -> ModelInfo:
    """`top` are the nodes of the first module that the signatures need."""
    module = package.modules[0]
    bodies = module.library.reachable(top).values()
    nodes = [node for graph in (top, *(body.nodes for body in bodies)) for node in graph if node.op != PARAMETER]
    ops = sorted(Counter(node.op for node in nodes).items(), key=lambda item: (-item[1], item[0]))
    oldest = oldest_release(package.modules)
    return ModelInfo(
        package.kind,
        package.size,
        module.producer,
        signatures,
        dict(ops),
        len(bodies),
        sum(map(_parameters, nodes)),
        oldest and oldest.name,
    )


def _parameters(node: Node) -> int:
    """Scalars and wide integers are settings, sizes and indices rather than weights."""
    if node.tensor is not None and not node.tensor.fault:
        dtype, shape = node.tensor.dtype, Shape(node.tensor.shape)
    elif node.op in VARIABLE_OPS and node.operator.is_understood:
        dtype, shape = node.attr("dtype"), node.attr("shape")
    else:
        return 0
    if not (isinstance(dtype, DType) and isinstance(shape, Shape) and shape.rank and isinstance(shape.size, int)):
        return 0
    return shape.size if dtype.is_float or dtype.is_complex or dtype.is_quantized or dtype in _QUANTIZED_STORAGE else 0
