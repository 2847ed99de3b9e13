"""Merge the second graph of a TensorFlow.js model, which fills its tables, into the first."""

from collections.abc import Mapping

from tftrim.core import proto

_TABLE_OPS = ("HashTable", "HashTableV2")
_SHARED_OPS = (*_TABLE_OPS, "Const")  # TensorFlow.js finds both by name, whichever graph asks


def merge_initializer(
    graph_def: proto.GraphDef, initializer: proto.GraphDef, captures: Mapping[str, str]
) -> str | None:
    """Returns the node to run at load. `captures` maps placeholders to the initializer's tensors that feed them."""
    main = {node.name: node for node in graph_def.node}
    if not captures and not any(node.op in _TABLE_OPS for node in graph_def.node):
        return None
    names = _merged_names(main, initializer)

    def renamed(reference: str) -> str:
        name = _node_name(reference)
        return reference.replace(name, names.get(name, name), 1)

    consumed = {_node_name(reference) for node in initializer.node for reference in node.input}
    targets = [names[node.name] for node in initializer.node if node.input and node.name not in consumed]
    for node in initializer.node:
        if names[node.name] not in main:
            node.name, node.input[:] = names[node.name], list(map(renamed, node.input))
            graph_def.node.append(node)
    for placeholder, tensor in captures.items():
        identity = proto.NodeDef(name=_node_name(placeholder), op="Identity", input=[renamed(tensor)])
        identity.attr["T"].CopyFrom(main[identity.name].attr["dtype"])
        main[identity.name].CopyFrom(identity)
    _merge_library(graph_def, initializer)
    name = _unused("init_all_tables", {*main, *names.values()})
    graph_def.node.add(name=name, op="NoOp", input=[f"^{target}" for target in targets])
    return name


def _merged_names(main: Mapping[str, proto.NodeDef], initializer: proto.GraphDef) -> dict[str, str]:
    taken = {*main, *(node.name for node in initializer.node)}
    names = {}
    for node in initializer.node:
        name = node.name
        if name in main and not (node.op in _SHARED_OPS and main[name].op == node.op):
            name = _unused(name, taken)
        names[node.name] = name
    return names


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_initializer"
    taken.add(name)
    return name


def _merge_library(graph_def: proto.GraphDef, initializer: proto.GraphDef) -> None:
    """The converter leaves every function of the original model there, though few initializers call any."""
    if any(value.HasField("func") for node in initializer.node for value in node.attr.values()):
        known = {function.signature.name for function in graph_def.library.function}
        graph_def.library.function.extend(f for f in initializer.library.function if f.signature.name not in known)


def _node_name(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]
