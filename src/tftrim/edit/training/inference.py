"""`--inference`: batch norms use their moving statistics, and dropout and updates go."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from tftrim.core.errors import InputError, listed
from tftrim.core.tensors import Tensor, as_tensor, dtypes
from tftrim.edit.binding import fix_inputs
from tftrim.edit.interface import fed_values
from tftrim.edit.training.statistics import batch_statistics, use_moving_statistics
from tftrim.edit.training.switches import inference_flags
from tftrim.edit.training.updates import drop_update, moving_averages, source_of
from tftrim.ir import Graph, Library, Module, Node, Value, ancestors
from tftrim.ir.lookup import find_value
from tftrim.ir.naming import settle_names
from tftrim.ir.node import INPUT_OPS
from tftrim.ir.resources import ASSIGN_OPS
from tftrim.rewrite import Job, Journal, Scope
from tftrim.rewrite.driver import run_pass
from tftrim.rewrite.prune import prune_functions
from tftrim.transforms.rounds import optimize_graph
from tftrim.views.dropout import dropout_of

_SETTLING_GROUPS = ("inline", "dead-branches", "branches", "loop-variables", "dependencies", "constants", "logic")
"""Enough to show which nodes and inputs still count."""
_SEEDING_OPS = (*ASSIGN_OPS, "AssignAddVariableOp", "RngReadAndSkip", "RngSkip", "StatefulUniform")


def leave_training(job: Job, fixed: Mapping[Value, Tensor]) -> list[str]:
    """Gives notes. `fixed` are the values that the user is about to set, which stay as they are."""
    module = job.module
    graphs = list(_inlined(job))
    unused = _unused_inputs(module)
    needed = ancestors([module.graph.sink])
    flags = {
        flag: value for flag, value in inference_flags(module).items() if flag not in fixed and flag.node in needed
    }
    changes = [f"{flag.node.name} is {str(value).lower()}" for flag, value in flags.items()]
    fix_inputs(module, {flag: as_tensor(value) for flag, value in flags.items()})
    counts = [sum(each) for each in zip(*(_convert(graph, module.library) for graph in graphs))]
    wordings = ("{} batch statistic(s) became moving ones", "{} dropout layer(s) went", "{} update(s) went")
    changes += [wording.format(count) for wording, count in zip(wordings, counts) if count]
    _prune(module, fixed)
    settled = _settled(job, fixed)
    notes = list(_refuse_leftovers(settled))
    idle = set(_unused_inputs(settled)).difference(unused)
    if settings := [value for value in fed_values(module) if value.name in idle and _is_setting(value)]:
        # A loop, or a branch that is never taken, may still take one.
        fix_inputs(module, {value: as_tensor(1, value.dtype) for value in settings})
        changes.append(f"nothing needs the input {listed([value.node.name for value in settings])} any longer")
    module.is_opened = True
    return [f"for inference, {'; '.join(changes)}" if changes else "--inference found nothing to change", *notes]


def _inlined(job: Job) -> Iterator[Graph]:
    """Nothing is pruned, since the updates that no output needs tell which variables hold the statistics."""
    graphs = [job.module.graph]
    for graph in graphs:
        scope = Scope(job, graph)
        scope.effects.mark(graph)
        for step in job.settings.steps.where(lambda step: step.group == "inline"):
            run_pass(scope, step)
        yield graph
        needed = graph.nodes if graph.is_body else ancestors([graph.sink])
        for reference in (each for node in needed for each in job.library.references(node)):
            function = job.library.functions.get(reference.name)
            if function and not function.is_polymorphic and function.body not in graphs:
                graphs.append(function.body)


def _convert(graph: Graph, library: Library) -> tuple[int, int, int]:
    """Counts the statistics, the dropouts and the updates."""
    averages = moving_averages(graph, library)
    statistics = use_moving_statistics(graph, averages)
    draws = []
    for node in graph:
        if node.has_data_users and (dropout := dropout_of(node)):
            draws.append(dropout.draw)
            graph.recast(node, "Identity", [dropout.x])
    steps = [node for node in graph.nodes if node.op.removeprefix("Resource").startswith(("Apply", "SparseApply"))]
    updates = dict.fromkeys([*(each.update for each in averages), *_reseedings(graph, draws), *steps])
    updates = {node: None for node in updates if node.operator.is_understood and node.inputs}
    needed = graph.nodes if graph.is_body else ancestors([graph.sink])
    count = sum(node in needed for node in updates)
    for node in updates:
        drop_update(graph, node)
    return statistics, len(draws), count


def _reseedings(graph: Graph, draws: list[Node]) -> list[Node]:
    """The writes to the states of the generators that only these nodes drew from."""

    def states(nodes: Collection[Node]) -> set[Value]:
        seeds = [value for node in nodes for i, value in enumerate(node.inputs) if i or node.op.startswith("Stateful")]
        steps = ancestors((value.node for value in seeds), lambda node: [value.node for value in node.inputs])
        readers = (node for node in (*nodes, *steps) if node.op in ("ReadVariableOp", *_SEEDING_OPS) and node.inputs)
        return {
            source_of(node.inputs[0])
            for node in readers
            if node.op != "ReadVariableOp" or node.attr("dtype").is_integer
        }

    others = [node for node in graph.nodes if _is_random(node) and node not in draws]
    idle = states(draws) - states(others) if draws else set()
    return [
        node for node in graph.nodes if node.op in _SEEDING_OPS and node.inputs and source_of(node.inputs[0]) in idle
    ]


def _is_random(node: Node) -> bool:
    is_drawn = any(word in node.op for word in ("Random", "Uniform", "Normal", "Multinomial"))
    return is_drawn and not any(word in node.op for word in ("Get", "Quantize", "Normaliz"))


def _prune(module: Module, fixed: Collection[Value]) -> None:
    """Inputs stay, since other flags may name them."""
    graph = module.graph
    kept = [node for node in graph.nodes if node.is_pinned or node.op in INPUT_OPS]
    needed = ancestors([graph.sink, *kept, *(value.node for value in fixed)])
    for node in [node for node in graph.nodes if node not in needed]:
        graph.remove(node)
    prune_functions(module)
    settle_names(graph)


def _settled(job: Job, fixed: Mapping[Value, Tensor]) -> Module:
    twin = job.module.copy()
    nodes = twin.graph.by_name()
    fix_inputs(twin, {find_value(nodes, value.name): tensor for value, tensor in fixed.items()})
    steps = job.settings.steps.where(lambda step: step.group in _SETTLING_GROUPS)
    optimize_graph(Job(twin, job.settings._replace(steps=steps), Journal()), twin.graph)
    return twin


def _refuse_leftovers(module: Module) -> Iterator[str]:
    """Gives a note on the randomness that may be meant."""
    top = ancestors(value.node for value in module.graph.results)
    nodes = [*top, *(node for body in module.library.reachable(top).values() for node in body.nodes)]
    if node := next(batch_statistics(nodes), None):
        raise InputError(
            f"{node.op} node {node.name} normalizes by the batch, and the graph does not show its moving statistics; "
            "start from the checkpoint, or turn training off with --set"
        )
    draws = [node for node in nodes if _is_random(node)]
    if node := next((node for node in draws if "dropout" in node.name.lower()), None):
        raise InputError(f"{node.op} node {node.name} is a kind of dropout that tftrim cannot take out; export anew")
    if draws:
        yield f"still random, since it is no dropout: {listed([node.name for node in draws])}"


def _unused_inputs(module: Module) -> list[str]:
    needed = ancestors([module.graph.sink])
    return [value.name for value in fed_values(module) if value.node not in needed]


def _is_setting(value: Value) -> bool:
    """A rate or a flag, as opposed to data."""
    is_scalar = value.node.op in INPUT_OPS and not value.node.attr("shape").rank
    return is_scalar and value.dtype is not None and (value.dtype.is_float or value.dtype is dtypes.bool_)
