"""Give every node a unique name, and every fetched tensor its own name back, before a graph is written."""

from collections.abc import Iterable

from tftrim.core.ops.names import COLOCATION_PREFIX, colocated_names
from tftrim.ir.facts import Effect
from tftrim.ir.graph import Graph
from tftrim.ir.lookup import split_name
from tftrim.ir.node import BRANCH_OPS, CONTROL_FLOW_OPS, Node, Value


def settle_names(graph: Graph) -> None:
    before = {node: node.name for node in graph.nodes}
    owners = [node for node in graph.nodes if node.is_pinned]
    if not graph.is_body:
        owners += _restore_fetched_names(graph)
    # A stateful node may use its name as the name of its resource, so it goes before the rest.
    _make_unique(graph, [*owners, *(node for node in graph.nodes if "shared_name" in node.operator.settings)])
    update_colocation(graph, {old: node.name for node, old in reversed(before.items())})


def _restore_fetched_names(graph: Graph) -> list[Node]:
    """Rename the node that now produces a fetched tensor where that is safe, and add an Identity elsewhere."""
    fetched: dict[str, dict[int, int]] = {}
    for index, name in enumerate(graph.result_names):
        node_name, port = split_name(name)
        fetched.setdefault(node_name, {})[port] = index
    producers = {name: _sole_producer(graph, indices) for name, indices in fetched.items()}
    owners = {node: None for name, node in producers.items() if node is not None and node.name == name}
    for name, node in producers.items():
        if node is None or (node.name != name and (node in owners or not _may_rename(node))):
            node = _add_alias(graph, name, fetched[name])
        node.name, node.is_new = name, False
        owners[node] = None
    return list(owners)


def _sole_producer(graph: Graph, indices: dict[int, int]) -> Node | None:
    """The node that produces each of these results at the port by which it is fetched."""
    values = {port: graph.results[index] for port, index in indices.items()}
    node = next(iter(values.values())).node
    return node if all(value.node is node and value.port == port for port, value in values.items()) else None


def _may_rename(node: Node) -> bool:
    if node.op in BRANCH_OPS and node.effect is Effect.WRITE:  # a fetch would run effects that a use need not
        return False
    is_plain = node.operator.is_understood and node.op not in CONTROL_FLOW_OPS
    return (
        is_plain and not node.is_pinned and (node.effect is Effect.NONE or "shared_name" not in node.operator.settings)
    )


def _add_alias(graph: Graph, name: str, indices: dict[int, int]) -> Node:
    values: dict[int, Value] = {port: graph.results[index] for port, index in indices.items()}
    filler = next(iter(values.values()))
    inputs = [values.get(port, filler) for port in range(max(values) + 1)]
    alias = graph.add(graph.make(name, "Identity" if len(inputs) == 1 else "IdentityN", inputs))
    alias.effect = Effect.NONE
    for value, source in zip(alias.outputs, inputs):
        value.fact = source.fact
    for port, index in indices.items():
        graph.set_input(graph.sink, index, alias.outputs[port])
    return alias


def _make_unique(graph: Graph, first: Iterable[Node]) -> None:
    taken: set[str] = set()
    clashing = []
    for node in dict.fromkeys([*first, *(node for node in graph.nodes if not node.is_new), *graph.nodes]):
        if node.name in taken or (node.is_new and node.name in graph.retired_names):
            clashing.append(node)
        taken.add(node.name)
    taken |= graph.retired_names
    counts: dict[str, int] = {}
    for node in clashing:
        stem = node.name
        while node.name in taken:
            counts[stem] = counts.get(stem, 0) + 1
            node.name = f"{stem}_{counts[stem]}"
        taken.add(node.name)


def update_colocation(graph: Graph, renamed: dict[str, str]) -> None:
    """TensorFlow refuses a graph in which `_class` names a node that is gone."""
    for node in graph.nodes:
        groups = node.operator.settings.get("_class")
        if not isinstance(groups, tuple) or node in graph.parameters:
            continue
        kept = tuple(COLOCATION_PREFIX + renamed[name] for name in colocated_names(groups) if name in renamed)
        if kept != groups:
            graph.set_attrs(node, node.attrs.updated(_class=kept) if kept else node.attrs.without("_class"))
