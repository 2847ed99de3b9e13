"""Make the graph start at the inputs that the user names, with the shapes and values that the user gives."""

from __future__ import annotations

from collections.abc import Mapping

from tftrim.analysis import Inference
from tftrim.core.dims import Shape
from tftrim.core.tensors import Tensor
from tftrim.ir import Module, Node, Signature, Value, ancestors
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.ir.node import PLACEHOLDER_OPS


def cut_at_inputs(module: Module, declared: Mapping[Value, Shape]) -> None:
    """Turn each inner tensor that is always fed into a Placeholder. The module keeps the declared shapes."""
    graph = module.graph
    declared = dict(declared)
    inner = [node for node in graph.nodes if node.is_pinned and _can_become_placeholder(node)]
    if inner:
        computed = {node for signature in module.signatures.values() for node in _nodes_run_by(module, signature)}
        inference = Inference(module, declared=declared)
        inference.run()
        for node in (node for node in inner if node not in computed):
            old = node.output
            assert old.dtype is not None
            shape = inference.inputs.get(old, Shape.UNKNOWN)
            new = _stand_in(
                module, node, graph.make(node.name, "Placeholder", dtype=old.dtype.base, shape=_attr(shape))
            )
            new.is_fed = new.node.is_pinned = True
            if old in declared:
                declared[new] = declared.pop(old)
    module.input_shapes = module.input_shapes | {value.name: shape for value, shape in declared.items()}
    for value, shape in declared.items():
        if value.node.op in PLACEHOLDER_OPS:
            graph.set_attrs(value.node, value.node.attrs.updated(shape=_attr(shape)))


def fix_inputs(module: Module, values: Mapping[Value, Tensor]) -> None:
    """Replace tensors by constants, and take them out of the signatures."""
    names = {value.name for value in values}
    for value, tensor in values.items():
        new = _stand_in(module, value.node, module.graph.make_const(value.node.name, tensor), value.port)
        value.node.is_pinned = any(each.is_fed for each in value.node.outputs)
        if value.node.op in PLACEHOLDER_OPS:
            module.graph.replace_control_uses(value.node, [new.node])
    module.signatures = {
        key: each._replace(inputs={k: name for k, name in each.inputs.items() if canonical_name(name) not in names})
        for key, each in module.signatures.items()
    }


def _stand_in(module: Module, node: Node, source: Node, port: int = 0) -> Value:
    old = node.outputs[port]
    module.graph.replace_uses(old, module.graph.add(source).output)
    old.is_fed = node.is_pinned = False
    return source.output


def _attr(shape: Shape) -> Shape:
    return Shape(shape.dims and [dim if isinstance(dim, int) else None for dim in shape.dims])


def _can_become_placeholder(node: Node) -> bool:
    """A PlaceholderWithDefault stays, so that feeding it stays optional. Only port 0 can keep its name."""
    if node.op in PLACEHOLDER_OPS or node.op == "PlaceholderWithDefault" or not node.outputs:
        return False
    return node.output.is_fed and node.output.dtype is not None and not any(v.is_fed for v in node.outputs[1:])


def _nodes_run_by(module: Module, signature: Signature) -> dict[Node, None]:
    nodes = module.graph.by_name()
    fed = {find_value(nodes, name) for name in signature.inputs.values()}
    results = [module.result(name) for name in signature.outputs.values()]
    roots = [*(value.node for value in results if value not in fed), *(nodes[name] for name in signature.targets)]
    return ancestors(roots, lambda node: [*(value.node for value in node.inputs if value not in fed), *node.controls])
