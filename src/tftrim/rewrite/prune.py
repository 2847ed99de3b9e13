"""Drop the nodes and functions that nothing needs."""

from tftrim.core.ops import Operator
from tftrim.ir import Graph, Module, ancestors
from tftrim.rewrite.protection import pin_delicate_nodes
from tftrim.rewrite.scope import Scope


def prune_nodes(scope: Scope) -> None:
    graph = scope.graph
    needed = ancestors([graph.sink, *(node for node in graph.nodes if not scope.is_removable(node))])
    if len(needed) > len(graph.nodes):
        return
    unused = [node for node in graph.nodes if node not in needed]
    for node in unused:
        scope.job.journal.note_fate("prune", node)
        graph.remove(node)


def prune_functions(module: Module) -> None:
    """A function's registered gradient and its variants stay with it."""
    library = module.library
    needed = {reference.name for reference in library.reachable(module.graph.nodes)}
    pending = [library.gradients[name] for name in library.gradients if name in needed]
    pending += [variant.name for name in needed for variant in library.variants(library.functions[name])]
    while pending:
        function = library.functions.get(pending.pop())
        if function is not None:
            found = {function.name, *(reference.name for reference in library.reachable(function.body.nodes))}
            pending += [library.gradients[name] for name in library.gradients if name in found - needed]
            needed |= found
    library.functions = {name: function for name, function in library.functions.items() if name in needed}
    library.gradients = {name: gradient for name, gradient in library.gradients.items() if name in needed}
    library.registered_gradients = {name: op for name, op in library.registered_gradients.items() if name in needed}


def tidy(scope: Scope) -> None:
    """Prune the graph and mark its effects, as analysis needs."""
    with scope.job.journal.phase("pruning"):
        if scope.graph.is_body:  # there, effects decide what is needed
            scope.effects.mark(scope.graph)
        prune_nodes(scope)
        _drop_shape_hints(scope.graph)
        scope.effects.mark(scope.graph)
        pin_delicate_nodes(scope)


def _drop_shape_hints(graph: Graph) -> None:
    """`_output_shapes` may be stale, and TensorFlow believes it. An unknown op keeps it for want of anything better."""
    cleaned: dict[Operator, Operator] = {}
    for node in graph.nodes:
        operator = node.operator
        if "_output_shapes" in operator.settings and operator.is_understood:
            if operator not in cleaned:
                cleaned[operator] = graph.ops.operator(node.op, node.attrs.without("_output_shapes"))
            node.operator = cleaned[operator]
