"""Hand the stretches of a graph whose shapes never change to XLA, which compiles them on the first request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tftrim.analysis import Inference
from tftrim.core import proto
from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import dtypes
from tftrim.ir import Effect, Function, Graph, Node, Value, topological_order
from tftrim.ir.graph import clone
from tftrim.ir.node import CONTROL_FLOW_OPS, PARAMETER, WHILE_OPS
from tftrim.rewrite import Math, Scope, Stage, graph_pass
from tftrim.rewrite.prune import tidy
from tftrim.targets.grappler import KEEP
from tftrim.targets.xla import MUST_COMPILE, compiles_alike

_MIN_OPS = 8
_MAX_SETTING_ELEMENTS = 64


@graph_pass(Stage.FIT, math=Math.SAFE, by_default=False, when=lambda target: target.is_tensorflow_cpu, choice=True)
def compile_with_xla(scope: Scope) -> None:
    """With --target cpu, ops whose shapes are all declared -> a function that XLA compiles."""
    module = scope.job.module
    if module.exported_functions or any(node.op in CONTROL_FLOW_OPS for node in scope.graph.nodes):
        return
    scope.effects.mark(scope.graph)
    Inference(module).run()
    for nodes in list(_stretches(scope)):
        is_worth_it = len(nodes) >= _MIN_OPS or any(node.op in WHILE_OPS for node in nodes)
        if is_worth_it and _outline(scope, nodes):
            scope.job.journal.say(
                "XLA compiles part of the model on its first request, so warm it up; "
                "TF Serving needs --xla_cpu_compilation_enabled=true for that"
            )
    tidy(scope)


def _stretches(scope: Scope) -> Iterator[list[Node]]:
    """Sets that no path leaves and enters again, and whose nodes the same results need, each in order."""
    graph, order = scope.graph, topological_order(scope.graph)
    needs: defaultdict[Node, int] = defaultdict(int)
    for index, node in enumerate(graph.sink.predecessors):
        needs[node] |= 1 << index
    for node in reversed(order):
        for before in node.predecessors:
            needs[before] |= needs[node]
    varying: set[Node] = set()
    chosen: set[Node] = set()
    exits: defaultdict[Node, int] = defaultdict(int)
    stretches = defaultdict(list)
    for node in order:
        if any(value.is_fed for value in node.outputs) or not varying.isdisjoint(node.predecessors):
            varying.add(node)
        is_chosen = node in varying and _is_compilable(node, scope)
        exits[node] = max((exits[each] + (each in chosen and not is_chosen) for each in node.predecessors), default=0)
        if is_chosen:
            chosen.add(node)
            stretches[exits[node], needs[node]].append(node)
    yield from stretches.values()


def _is_compilable(node: Node, scope: Scope) -> bool:
    if node.is_pinned or node.controls or node.control_users or node.device or node.effect is not Effect.NONE:
        return False
    values = [value for value in (*node.inputs, *node.outputs) if value.dtype is not dtypes.variant]
    if any(not isinstance(value.shape.size, int) or value in scope.ties for value in values):
        return False
    bodies = scope.library.reachable([node]).values()
    inner = [each for body in bodies for each in body.nodes if each.op != PARAMETER]
    return all(map(compiles_alike, [node, *inner])) and not (inner and scope.job.has_ties)


def _outline(scope: Scope, nodes: list[Node]) -> bool:
    """Floats stay outside even if they are constant, so that XLA cannot regroup them."""
    graph, members = scope.graph, set(nodes)
    taken = dict.fromkeys(value for node in nodes for value in node.inputs if value.node not in members)
    arguments = [value for value in taken if not _is_setting(value)]
    results = [value for node in nodes for value in node.outputs if not members.issuperset(value.consumers)]
    if not results or any(value.dtype is dtypes.variant for value in (*arguments, *results)):
        return False
    name, types = _unused_name(scope), tuple(value.dtype for value in results)
    attrs = {"f": FunctionRef(name), "Tout": types, MUST_COMPILE: True}
    call = graph.make(f"{nodes[-1].name}/compiled", "PartitionedCall", arguments, **attrs)
    if not scope.job.can_run(call.operator) or not scope.record(nodes[-1], call):
        return False

    body = Graph(graph.ops, is_body=True)
    inner = {value: body.add_parameter(f"input_{index}", value.dtype) for index, value in enumerate(arguments)}
    for node in [*(value.node for value in taken if value not in inner), *nodes]:
        copy = clone(node, node.name)
        copy.inputs = [inner[value] for value in node.inputs]
        body.set_attrs(body.add(copy), copy.attrs.without("_class", KEEP))
        inner.update(zip(node.outputs, copy.outputs))
    body.set_results([inner[value] for value in results], [f"output_{index}" for index in range(len(results))])
    source = proto.FunctionDef()
    source.signature.name, source.attr[MUST_COMPILE].b = name, True
    scope.library.add(Function(name, source, lambda _: body))

    graph.add(call).effect = Effect.NONE
    for old, new in zip(results, call.outputs):
        new.fact = old.fact
        graph.replace_uses(old, new)
    return True


def _is_setting(value: Value) -> bool:
    """An axis or a shape, which XLA must know as it compiles."""
    tensor = value.node.tensor
    is_plain = not value.is_opaque and not value.node.controls
    return is_plain and tensor is not None and tensor.dtype.is_integer and tensor.size <= _MAX_SETTING_ELEMENTS


def _unused_name(scope: Scope) -> str:
    count = len(scope.library.functions)
    while (name := f"compiled_{count}") in scope.library.functions:
        count += 1
    return name
