"""How a function body names a node's output.

In `node:arg:index`, TensorFlow counts the index within the arg. TensorFlow.js mostly ignores the arg, and takes
the index for the port. The written spelling serves the latter, and both are read.
"""

from tftrim.core import proto
from tftrim.core.ops.registry import builtin_ops
from tftrim.ir import Graph, Value


def spell_by_port(function: proto.FunctionDef, body: Graph) -> None:
    nodes = body.by_name()
    for node_def in function.node_def:
        for index, value in enumerate(nodes[node_def.name].inputs):
            if value.node not in body.parameters:
                node_def.input[index] = f"{value.node.name}:{_arg_of(value)}:{value.port}"


def _arg_of(value: Value) -> str:
    return next((arg for arg, ports in value.node.operator.output_ranges.items() if value.port in ports), "output")


def spell_by_arg(function: proto.FunctionDef) -> None:
    signatures = {node.name: builtin_ops().get(node.op) for node in function.node_def}
    for node_def in function.node_def:
        for index, reference in enumerate(node_def.input):
            name, *rest = reference.split(":")
            if len(rest) == 2 and (signature := signatures.get(name)):
                singles = [arg.name for arg in signature.output_arg if not arg.number_attr and not arg.type_list_attr]
                node_def.input[index] = f"{name}:{rest[0]}:0" if rest[0] in singles else reference
