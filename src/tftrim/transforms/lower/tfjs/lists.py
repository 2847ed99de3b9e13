"""TensorFlow.js changes a list in place, and frees the items of a list too early."""

from __future__ import annotations

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import DType, as_tensor, dtypes
from tftrim.ir import Graph, Node, Value, ancestors
from tftrim.ir.graph import clone
from tftrim.ir.node import WHILE_OPS
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets.tfjs import LIST_READING_OPS
from tftrim.transforms.lower.tfjs import is_for_tfjs
from tftrim.transforms.lower.tfjs.executor import all_graphs

_LIST_MAKING_OPS = ("EmptyTensorList", "TensorListReserve", "TensorListFromTensor", "TensorListResize")
_ITEM_PORTS = {"TensorListSetItem": 2, "TensorListPushBack": 1, "TensorArrayWriteV3": 2}
_NAME = "tftrim_item"


@graph_pass(Stage.LOWER, when=is_for_tfjs, required=True)
def copy_shared_lists(scope: Scope) -> None:
    """Give a list of its own to each use that may change a list which has other uses."""
    graph = scope.graph
    shared = [v for node in graph.nodes for v in node.outputs if v.dtype is dtypes.variant and len(v.uses) > 1]
    for value in shared:
        returned = [use for use in value.uses if use[0] is graph.sink]
        for user, index in [*(use for use in value.uses if _may_change_list(use[0], graph)), *returned[1:]]:
            if scope.record(user, user):
                graph.set_input(user, index, _copy_of_list(value, graph))


def _may_change_list(user: Node, graph: Graph) -> bool:
    reached = ancestors([user], lambda node: node.output.consumers if node.op == "Identity" else ())
    return any(node.op not in (*LIST_READING_OPS, "Identity") and node is not graph.sink for node in reached)


def _copy_of_list(value: Value, graph: Graph) -> Value:
    node = value.node
    if node.op in _LIST_MAKING_OPS:
        twin = clone(node, node.name)
        twin.inputs, twin.controls = list(node.inputs), node.controls
        return graph.add(twin).output
    length = graph.add(graph.make(f"{node.name}/length", "TensorListLength", [value])).output
    return graph.add(graph.make(f"{node.name}/copy", "TensorListResize", [value, length])).output


@graph_pass(Stage.FIT, when=is_for_tfjs, required=True)
def keep_list_items(scope: Scope) -> None:
    """Pass on each item that a loop puts in a list as a loop variable too.

    When a function returns, TensorFlow.js 4 frees every tensor that it made and did not return.
    """
    library = scope.library
    added: dict[Graph, list[DType]] = {}
    extended = []
    for graph in all_graphs(scope):
        for node in graph:
            body = library.body(node.attr("body")) if node.op in WHILE_OPS and node.operator.is_understood else None
            if body is None or library.body(node.attr("cond")) is None:
                continue
            if body not in added:
                added[body] = _return_items(body)
            if added[body] and scope.record(node):
                extended.append((graph, _add_variables(graph, node, added[body]), added[body]))
    for graph, node, types in extended:
        test = library.fork(node.attr("cond"))  # another loop may share it
        for dtype in types:
            _add_parameter(test.body, dtype)
        graph.set_attrs(node, node.attrs.updated(cond=FunctionRef(test.name)))


def _return_items(body: Graph) -> list[DType]:
    types = []
    for node in body:
        item = node.inputs[_ITEM_PORTS[node.op]] if node.op in _ITEM_PORTS and node.operator.is_understood else None
        if item is None or item.dtype is None or not item.dtype.has_values:
            continue
        # Once the item is in the list, an Identity gives the tensor itself rather than a copy.
        stored = body.add(body.make(_NAME, "Identity", [item])).output
        body.add_controls(stored.node, [node])
        name = _add_parameter(body, item.dtype).node.name
        body.set_results([*body.results, stored], [*body.result_names, f"{name}_next"])
        types.append(item.dtype)
    return types


def _add_parameter(body: Graph, dtype: DType) -> Value:
    return body.add_parameter(f"{_NAME}_{len(body.parameters)}", dtype)


def _add_variables(graph: Graph, loop: Node, types: list[DType]) -> Node:
    blanks = [as_tensor(np.full((), b"" if dtype is dtypes.string else 0, dtype.numpy), dtype) for dtype in types]
    starts = [graph.add(graph.make_const(f"{loop.name}/{_NAME}", blank)).output for blank in blanks]
    shapes = loop.attr("output_shapes") or (Shape.UNKNOWN,) * len(loop.inputs)
    attrs = loop.attrs.updated(output_shapes=(*shapes, *[Shape.UNKNOWN] * len(types)))
    wider = graph.add(graph.make(loop.name, loop.op, [*loop.inputs, *starts], **attrs))
    for old, new in zip(loop.outputs, wider.outputs):
        new.fact = old.fact
    graph.substitute(loop, wider)
    return wider
