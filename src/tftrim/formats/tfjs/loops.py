"""Keep the items that a loop collects alive.

When a function returns, TensorFlow.js 4 frees every tensor that it made and did not return, even one that it put
into a list. So each such item is also passed on in a loop variable of its own, which nothing reads.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import DType, as_tensor, dtypes
from tftrim.formats.tfjs.lowering import add_identity
from tftrim.ir import Graph, Library, Node, Value

_LOOP_OPS = ("While", "StatelessWhile")
_ITEM_PORTS = {"TensorListSetItem": 2, "TensorListPushBack": 1, "TensorArrayWriteV3": 2}
_NAME = "tftrim_item"


def keep_list_items(graphs: Iterable[Graph], library: Library) -> None:
    added: dict[Graph, list[DType]] = {}
    extended = []
    for graph in graphs:
        for node in graph:
            body = library.body(node.attr("body")) if node.op in _LOOP_OPS and node.operator.is_understood else None
            if body is None or library.body(node.attr("cond")) is None:
                continue
            if body not in added:
                added[body] = _return_items(body)
            if added[body]:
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
        stored = add_identity(body, item, _NAME)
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
    graph.substitute(loop, wider)
    return wider
