"""Make the graph start at the inputs that the user names, with the shapes that the user gives."""

from __future__ import annotations

from collections.abc import Mapping

from tftrim.analysis import Inference
from tftrim.core.dims import Shape
from tftrim.edit.interface import nodes_run_by
from tftrim.ir import Graph, Module, Node, Value
from tftrim.ir.naming import settle_names
from tftrim.ir.node import INPUT_OPS, PLACEHOLDER_OPS


def cut_at_inputs(module: Module, declared: Mapping[Value, Shape]) -> None:
    """Turn each inner tensor that is always fed into a Placeholder. The module keeps the declared shapes."""
    graph = module.graph
    module.input_shapes = module.input_shapes | {value.name: shape for value, shape in declared.items()}
    if inner := [node for node in graph.nodes if node.is_pinned and _is_inner_input(node)]:
        computed = {node for signature in module.signatures.values() for node in nodes_run_by(module, signature)}
        inference = Inference(module, declared=declared)
        inference.run()
        for node in (node for node in inner if node not in computed):
            _cut(graph, node, inference.inputs)
        settle_names(graph)
    for value, shape in declared.items():
        if value.node.op in PLACEHOLDER_OPS:
            graph.set_attrs(value.node, value.node.attrs.updated(shape=fixed_part(shape)))


def fixed_part(shape: Shape) -> Shape:
    """As an attr holds it."""
    return Shape(shape.dims and [dim if isinstance(dim, int) else None for dim in shape.dims])


def _is_inner_input(node: Node) -> bool:
    """A PlaceholderWithDefault stays, so that feeding it stays optional."""
    if node.op in INPUT_OPS:
        return False
    fed = [value for value in node.outputs if value.is_fed]
    return bool(fed) and all(value.dtype is not None for value in node.outputs[: fed[-1].port + 1])


def _cut(graph: Graph, node: Node, shapes: Mapping[Value, Shape]) -> None:
    """A Placeholder has one port, so for later ports an IdentityN of placeholders takes the node's name."""
    values = node.outputs[: max(value.port for value in node.outputs if value.is_fed) + 1]
    sources = []
    for value in values:
        assert value.dtype is not None
        shape = fixed_part(shapes.get(value, Shape.UNKNOWN))
        name = f"{node.name}/port_{value.port}"
        sources.append(graph.add(graph.make(name, "Placeholder", dtype=value.dtype.base, shape=shape)).output)
    new = graph.add(graph.make(node.name, "IdentityN", sources)) if sources[1:] else sources[0].node
    new.name, new.is_pinned, node.is_pinned = node.name, True, False
    for old, stand_in in zip(values, new.outputs):
        if old.is_fed:
            graph.replace_uses(old, stand_in)
            old.is_fed, stand_in.is_fed = False, True
