"""The same graph with its weights in variables, which TensorFlow's optimizers leave alone."""

from tftrim.core import proto
from tftrim.ir.graph import clone
from tftrim.ir.resources import assignment, resource_of

RESTORE = "restore_weights"
_FLOATS = (1, 2, 14, 19)


def with_variables(graph_def):
    """Running its node `RESTORE` fills them. None if the graph has no floating-point constant outside of loops."""
    result, restore = proto.GraphDef.FromString(graph_def.SerializeToString()), []
    for node in list(result.node):
        if node.op == "Const" and not node.input and node.attr["dtype"].type in _FLOATS:
            name, dtype = node.name, {"dtype": node.attr["dtype"]}
            result.node.add(name=f"{name}/saved", op="Const", attr=node.attr)
            handle = result.node.add(name=f"{name}/handle", op="VarHandleOp", attr=dtype)
            handle.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
            handle.attr["shared_name"].s = name.encode()
            inputs = [handle.name, f"{name}/saved"]
            restore.append(result.node.add(name=f"{name}/fill", op="AssignVariableOp", input=inputs, attr=dtype).name)
            node.op = "ReadVariableOp"
            node.input.append(handle.name)
            del node.attr["value"]
    result.node.add(name=RESTORE, op="NoOp", input=[f"^{name}" for name in restore])
    return result if restore else None


def attach_checkpoint(module):
    """Let `RESTORE`, if the graph has it, stand for a checkpoint as a SavedModel's reader leaves one."""
    graph, restore = module.graph, module.graph.by_name().get(RESTORE)
    for fill in restore.controls if restore else ():
        handle, saved = (clone(value.node, value.node.name) for value in fill.inputs)
        module.restorers[resource_of(handle)] = assignment(graph, handle, saved.output)
        graph.remove(fill)
    if restore:
        graph.remove(restore)
