"""The sizes that inputs are declared to have. Python's `Session.run` enforces them; no other caller does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tftrim.analysis.inference import Inference
from tftrim.core.dims import Dim, Expr, Shape, substitute
from tftrim.ir import Module, Value
from tftrim.ir.lookup import find_value
from tftrim.semantics import SEMANTICS, Context, OpView


class Axis(NamedTuple):
    value: Value
    number: int


Demand = tuple[Axis, int | Axis]
"""An input's size, and the number or the other size that it must equal."""


def placeholder_shape(module: Module, value: Value) -> Shape:
    node = value.node
    if not node.op.startswith("Placeholder") or not node.operator.is_understood:
        return Shape.UNKNOWN
    if node.op == "PlaceholderWithDefault":
        shape: Shape = node.attr("shape")
        return shape
    context = Context()
    context.producer = module.producer
    infer = SEMANTICS[node.op].shapes
    result = infer and infer(OpView(node, (), context))
    return result if isinstance(result, Shape) else Shape.UNKNOWN


def declared_sizes(module: Module) -> dict[str, Shape]:
    """By tensor name, the shapes that fix or name a size of an input that is in use."""
    nodes = module.graph.by_name()
    values = [find_value(nodes, name) for signature in module.served.values() for name in signature.inputs.values()]
    shapes = {v.name: module.input_shapes.get(v.name, placeholder_shape(module, v)) for v in values if v.uses}
    return {name: shape for name, shape in shapes.items() if _says_a_size(shape)}


def unenforced_sizes(module: Module, assumed: Mapping[str, Shape]) -> list[Demand]:
    """What must be checked so that the graph fails on every request that departs from the assumed shapes.

    Leaves the facts that hold without the declared sizes.
    """
    nodes = module.graph.by_name()
    shapes = {find_value(nodes, name): shape for name, shape in assumed.items() if _says_a_size(shape)}
    if not shapes:
        return []
    opened = {find_value(nodes, name): Shape.of_rank(shape.rank) for name, shape in assumed.items()}
    Inference(module, for_rewriting=True, declared=opened).run()
    demands: list[Demand] = []
    for signature in module.served.values():
        fed = [find_value(nodes, name) for name in signature.inputs.values()]
        demands += _demands({value: (shapes[value], value.shape) for value in fed if value in shapes})
    return list(dict.fromkeys(demands))


def _demands(inputs: Mapping[Value, tuple[Shape, Shape]]) -> list[Demand]:
    """From the shape that each input should have, and the one that the graph forces on it."""
    demands: list[Demand] = []
    checked: dict[Expr, Dim] = {}
    first_of_name: dict[Expr, tuple[Axis, Dim]] = {}
    for value, (wanted, forced) in inputs.items():
        for number, (size, known) in enumerate(zip(wanted, forced.dims or ())):
            if size is None or known is None:
                continue
            axis, known = Axis(value, number), substitute(known, checked)
            source, goal = (size, size) if isinstance(size, int) else first_of_name.setdefault(size, (axis, known))
            if known != substitute(goal, checked):
                demands.append((axis, source))
                if isinstance(known, Expr) and known.is_symbol:
                    checked[known] = goal
    return demands


def _says_a_size(shape: Shape) -> bool:
    return any(dim is not None for dim in shape.dims or ())
