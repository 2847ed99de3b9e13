"""Which nodes are sure to run. Only what those demand of their inputs may be taken as true everywhere."""

from tftrim.ir import Graph, Node, ancestors
from tftrim.ir.lookup import split_name
from tftrim.ir.node import ENTER_OPS, EXIT_OPS, MERGE_OPS, PLACEHOLDER_OPS, SWITCH_OPS

_IDLE_OPS = PLACEHOLDER_OPS | {"NoOp", "Const", "Identity", "PlaceholderWithDefault"}


def sure_nodes(graph: Graph, order: list[Node], *, for_every_result: bool) -> set[Node]:
    """The nodes outside branches and loops that some result needs, or with `for_every_result` that all do.

    A caller may fetch any subset of the results, so a rewrite can only count on the latter.
    """
    fetches = _fetches(graph) if for_every_result else [graph.sink.predecessors]
    needed_by: dict[Node, int] = {}
    for index, roots in enumerate(fetches):
        needed_by.update({root: needed_by.get(root, 0) | 1 << index for root in roots})
    everyone = (1 << len(fetches)) - 1
    for value in graph.results:
        if value.is_fed:
            needed_by[value.node] = 0
    for node in reversed(order):
        results = needed_by.get(node)
        if not results or node.op in MERGE_OPS or node.op in EXIT_OPS:
            continue
        for value in node.inputs:
            if not value.is_fed:
                needed_by[value.node] = needed_by.get(value.node, 0) | results
    sure = {node for node, results in needed_by.items() if results == everyone}
    return sure if for_every_result else sure | _before_any_branch(graph, order)


def _fetches(graph: Graph) -> list[list[Node]]:
    """The nodes that run for each thing that a caller can ask for.

    Results that are named as ports of one node, as those of a TensorFlow 2 signature are, get written as one node.
    """
    named: dict[str, list[Node]] = {}
    for name, value in zip(graph.result_names, graph.results):
        named.setdefault(split_name(name)[0], []).append(value.node)
    return [*named.values(), *([target] for target in graph.sink.controls if not _is_idle(target))]


def _is_idle(target: Node) -> bool:
    """Like the init op of a model without tables, it computes nothing that a rewrite could change."""
    return target.op in _IDLE_OPS and all(node.op in _IDLE_OPS for node in ancestors([target]))


def _before_any_branch(graph: Graph, order: list[Node]) -> set[Node]:
    """TensorFlow runs these even if only a branch or a control edge needs them."""

    def sources(node: Node) -> list[Node]:
        return [*(value.node for value in node.inputs if not value.is_fed), *node.controls]

    needed = ancestors(sources(graph.sink), sources)
    unguarded: set[Node] = set()
    for node in order:
        if node in needed and all(
            before in unguarded and before.op not in SWITCH_OPS and before.op not in ENTER_OPS
            for before in sources(node)
        ):
            unguarded.add(node)
    return unguarded
