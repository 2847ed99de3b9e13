"""Give inputs the values that the user fixes."""

from __future__ import annotations

from collections.abc import Mapping

from tftrim.core.tensors import Tensor
from tftrim.ir import Module, Value
from tftrim.ir.lookup import canonical_name
from tftrim.ir.naming import settle_names
from tftrim.ir.node import INPUT_OPS


def fix_inputs(module: Module, values: Mapping[Value, Tensor]) -> None:
    """Replace tensors by constants, and take them out of the signatures."""
    graph, names = module.graph, {value.name for value in values}
    for value, tensor in values.items():
        node, constant = value.node, graph.add(graph.make_const(value.node.name, tensor))
        graph.replace_uses(value, constant.output)
        value.is_fed = False
        node.is_pinned = any(each.is_fed for each in node.outputs)
        if node.op in INPUT_OPS:
            graph.replace_control_uses(node, [constant])
            graph.remove(node)
    module.signatures = {
        key: each._replace(inputs={k: name for k, name in each.inputs.items() if canonical_name(name) not in names})
        for key, each in module.signatures.items()
    }
    if values:
        settle_names(graph)
