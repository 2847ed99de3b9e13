"""Tables that only an object holds on to."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Module

_NAMED_OPS = {
    f"Anonymous{op}": f"{op}V2"
    for op in ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
}


def name_anonymous_tables(module: Module) -> None:
    """An anonymous table lives as long as its object. In a graph it would be a new, empty one on each run.

    Each object's table is made in the top-level graph, or by a function that it calls for nothing else.
    """
    top = module.graph
    makers = [node for node in top.nodes if [value.dtype for value in node.outputs] == [dtypes.resource]]
    for maker in makers:
        bodies = module.library.reachable([maker]).values()
        for graph, node in [(top, maker), *((body, node) for body in bodies for node in body.nodes)]:
            if node.op in _NAMED_OPS:
                attrs = {name: value for name, value in node.attrs.items() if not name.startswith("_")}
                graph.recast(node, _NAMED_OPS[node.op], node.inputs, shared_name=f"anonymous/{maker.name}", **attrs)
