"""What a model still asks of its loader: restoring state, running an init op, and passing the paths of assets."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.ir import Module, Node, ancestors
from tftrim.ir.lookup import find_value
from tftrim.ir.module import LOADING, needed_resources
from tftrim.ir.resources import READ_OPS, VARIABLE_OPS, describe_resource, resource_of, takes_handle

_IDLE_OPS = frozenset({"NoOp", "Const", "Identity", "Placeholder", "PlaceholderWithDefault"})


def serving_copy(module: Module) -> Module:
    """A copy for a writer to change, without the nodes, init op and asset paths that nothing needs."""
    twin = module.copy()
    graph, nodes = twin.graph, twin.graph.by_name()
    loading = twin.signatures.get(LOADING)
    if loading and not _init_steps(twin):
        served = {name for signature in twin.served.values() for name in signature.targets}
        graph.set_controls(graph.sink, [node for node in graph.sink.controls if node.name in served])
        loading = loading._replace(targets=())
    inputs = [find_value(nodes, name).node for each in twin.served.values() for name in each.inputs.values()]
    needed = ancestors([graph.sink, *inputs])
    for node in graph:
        if node not in needed:
            graph.remove(node)
    if loading:
        paths = {key: name for key, name in loading.inputs.items() if find_value(nodes, name).node in needed}
        twin.signatures[LOADING] = loading._replace(inputs=paths)
    return twin


def _init_steps(module: Module) -> list[Node]:
    nodes = module.graph.by_name()
    steps = ancestors(nodes[name] for name in module.signatures[LOADING].targets)
    return [node for node in steps if node.op not in _IDLE_OPS]


def loader_duties(module: Module) -> Iterator[str]:
    """Each reason why a `serving_copy` does not work as a bare GraphDef."""
    for resource, places in needed_resources(module).items():
        if resource in module.restorers:
            yield _why_restored([node for _, node in places])
    if loading := module.signatures.get(LOADING):
        steps = _init_steps(module)
        handles = sorted(filter(resource_of, steps), key=lambda node: node.op in VARIABLE_OPS)
        yield from (f"{describe_resource(node)} is filled by the init op" for node in handles)
        if steps and not handles:
            yield f"the init op must run {steps[0].op} node {steps[0].name}"
        yield from (f"{name} must be given the path of an asset" for name in loading.inputs)


def _why_restored(handles: list[Node]) -> str:
    subject = describe_resource(handles[0])
    if handles[0].op not in VARIABLE_OPS:
        return f"{subject} is filled from the checkpoint"
    users = [user for node in handles for user, index in node.output.uses if takes_handle(user, index)]
    writer = next((user for user in users if user.op not in READ_OPS), None)
    return f"{subject} may be written by {writer.op} node {writer.name}" if writer else f"{subject} is not frozen"
