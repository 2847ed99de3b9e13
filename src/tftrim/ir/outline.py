"""Make a function out of part of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops import NO_ATTRS, Attrs, FunctionRef
from tftrim.core.ops.attrs import encode_shape
from tftrim.ir.function import Function, Library
from tftrim.ir.graph import Graph, clone
from tftrim.ir.node import CONTROL_FLOW_OPS, Node, Value
from tftrim.ir.traversal import ancestors


class Outline(NamedTuple):
    function: Function
    captures: list[Value]
    """What the function takes after its arguments."""

    def call(self, graph: Graph, arguments: Sequence[Value]) -> Node:
        return make_call(graph, self.function, [*arguments, *self.captures])


def make_call(graph: Graph, function: Function, inputs: Sequence[Value]) -> Node:
    """A node that is not yet in the graph."""
    attrs = {"f": FunctionRef(function.name), "Tout": tuple([value.dtype for value in function.body.results])}
    return graph.make("StatefulPartitionedCall", "StatefulPartitionedCall", inputs, **attrs)


def outline(
    library: Library,
    name: str,
    arguments: Sequence[Value],
    results: Sequence[Value],
    targets: Sequence[Node] = (),
    is_captured: Callable[[Node], bool] = lambda node: False,
    *,
    order: Iterable[Node] = (),
) -> Outline:
    """Add a function that gives the results and runs the targets, from copies of the nodes that these need.

    They keep their `order`, on which it depends whether one size can be read off another.
    """
    given = dict.fromkeys(arguments)
    outside = {value.node for value in given}

    def inner_predecessors(node: Node) -> list[Node]:
        data = [value.node for value in node.inputs if value not in given]
        return [each for each in (*data, *(c for c in node.controls if c not in outside)) if not is_captured(each)]

    roots = [*(value.node for value in results if value not in given and not is_captured(value.node)), *targets]
    needed = ancestors(roots, inner_predecessors)
    copies = {node: clone(node, node.name) for node in dict.fromkeys([*order, *reversed(needed)]) if node in needed}
    used = [*(value for node in copies for value in node.inputs), *results]
    captures = list(dict.fromkeys(value for value in used if value not in given and value.node not in copies))
    body = Graph(library.ops, is_body=True)
    values = {value: copied for node, copy in copies.items() for value, copied in zip(node.outputs, copy.outputs)}
    for index, value in enumerate([*arguments, *captures]):
        values[value] = body.add_parameter(f"input_{index}", value.dtype, _shape_hint(value.node))
    for node, copy in copies.items():
        copy.inputs = [values[value] for value in node.inputs]
        copy.controls = tuple([copies[control] for control in node.controls if control in copies])
        body.add(copy)
    body.set_results([values[value] for value in results], [f"output_{index}" for index in range(len(results))])
    body.set_controls(body.sink, [*(copies[node] for node in targets), *_last_stateful_nodes(body)])
    return Outline(library.define(name, body, _source(body, [*arguments, *captures])), captures)


def _shape_hint(node: Node) -> Attrs:
    shape = Shape(node.tensor.shape) if node.tensor else node.attr("shape") if node.op == "Placeholder" else None
    return NO_ATTRS if shape is None else Attrs({"_output_shapes": (shape,)})


def _last_stateful_nodes(body: Graph) -> list[Node]:
    """TensorFlow inlines only a function that waits for these. Waiting for a dead one would kill the results."""
    if not CONTROL_FLOW_OPS.isdisjoint(node.op for node in body.nodes):
        return []
    stateful = [node for node in body.nodes if node.operator.definition and node.operator.definition.is_stateful]
    earlier = ancestors(before for node in stateful for before in node.predecessors)
    return [node for node in stateful if node not in earlier]


def _source(body: Graph, inputs: Sequence[Value]) -> proto.FunctionDef:
    """Without the description of a variable, Python would not know the shapes that follow from it."""
    source = proto.FunctionDef()
    source.signature.is_stateful = True
    for parameter, value in zip(body.parameters, inputs):
        if value.node.op == "VarHandleOp" and value.dtype is not None:
            arg = source.signature.input_arg.add(name=parameter.name, type=value.dtype.number)
            encode_shape(value.node.attr("shape"), arg.handle_data.add(dtype=value.node.attr("dtype").number).shape)
    return source
