"""Find the tensors that lie inside functions, and bring them to the top level, where callers can feed or fetch them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

from tftrim.core.errors import InputError, listed
from tftrim.ir import Graph, Library, Module, Node, Value
from tftrim.ir.lookup import split_name
from tftrim.ir.naming import settle_names
from tftrim.ir.node import PARAMETER, WHILE_OPS
from tftrim.rewrite import Job, Journal, Scope, Settings
from tftrim.transforms.control_flow.inline import inline_call

_MAX_PLACES = 16


class Place(NamedTuple):
    """A value, and the calls that lead to its function from the top level."""

    calls: tuple[Node, ...]
    value: Value


def find_inside(library: Library, callers: Iterable[Node], name: str) -> Place | None:
    """Among the functions that these nodes run. The name of the function or of its call, and a slash, may go first."""
    found = islice(_places(library, callers, name), _MAX_PLACES)
    places = list(dict.fromkeys(_outermost(library, place) for place in found))
    if len(places) > 1:
        raise InputError(f"{name} names several tensors; say which, as in {listed(_spellings(library, places))}")
    for call in places[0].calls if places else ():
        if library.callee(call) is None:
            part = "has a value in each turn of the loop" if call.op in WHILE_OPS else "is not always computed by"
            raise InputError(f"{name} {part} {call.op} node {call.name}; name an input or an output of that node")
    return places[0] if places else None


def names_inside(module: Module) -> Iterator[str]:
    return (node.name for body in module.library.reachable(module.graph.nodes).values() for node in body.nodes)


def _places(library: Library, callers: Iterable[Node], name: str) -> Iterator[Place]:
    wanted, port = split_name(name)

    @cache
    def candidates(body: Graph) -> list[Node]:
        return [node for node in body.nodes if f"/{wanted}".endswith(f"/{node.name}") and port < len(node.outputs)]

    @cache
    def may_hold(body: Graph) -> bool:
        return any(map(candidates, (body, *library.reachable(body.nodes).values())))

    pending: list[tuple[Node, ...]] = [(node,) for node in callers if library.references(node)]
    while pending:
        calls = pending.pop()
        for reference in library.references(calls[-1]):
            if (body := library.body(reference)) is None or not may_hold(body):
                continue
            scopes = ("", f"{reference.name}/", f"{calls[-1].name}/")
            named = (node for node in candidates(body) if wanted.removesuffix(node.name) in scopes)
            yield from (Place(calls, node.outputs[port]) for node in named)
            pending += [(*calls, node) for node in body.nodes if library.references(node) and node not in calls]


def _outermost(library: Library, place: Place) -> Place:
    """A parameter of a plain call is the caller's argument."""
    calls, value = place
    while calls and value.node.op == PARAMETER and (callee := library.callee(calls[-1])):
        body = library.body(callee)
        if body is None or len(body.parameters) != len(calls[-1].inputs):
            break
        calls, value = calls[:-1], calls[-1].inputs[body.parameters.index(value.node)]
    return Place(calls, value)


def _spellings(library: Library, places: list[Place]) -> list[str]:
    inner = [place for place in places if place.calls]
    by_function = [f"{library.references(calls[-1])[0].name}/{value.name}" for calls, value in inner]
    by_call = [f"{calls[-1].name}/{value.name}" for calls, value in inner]
    return max(by_function, by_call, key=lambda spellings: len(set(spellings)))


def expose(module: Module, places: Mapping[str, Place]) -> dict[str, str]:
    """Inline the calls around each place. Gives their tensor names: those that they had, where they are free."""
    graph, pending = module.graph, dict(places)
    results, result_names = len(graph.results), list(graph.result_names)
    arrived: list[str] = []
    while pending:
        for key in [key for key, place in pending.items() if not place.calls]:
            arrived.append(key)  # as a result, it follows its value out of a call that is inlined later
            graph.set_inputs(graph.sink, [*graph.results, pending.pop(key).value])
        for key, (calls, _) in islice(pending.items(), 1):
            scope = Scope(Job(module, Settings(), Journal()), graph)
            if (copies := inline_call(scope, calls[0])) is None:
                raise InputError(f"cannot reach {key}, since the call {calls[0].name} around it cannot be opened")
            pending = {key: _moved(place, calls[0], copies) for key, place in pending.items()}
    module.is_opened = True
    values = dict(zip(arrived, graph.results[results:]))
    graph.set_results(graph.results[:results], result_names)
    _restore_names(graph, {values[key].node: place.value.node.name for key, place in places.items() if place.calls})
    return {key: value.name for key, value in values.items()}


def _moved(place: Place, call: Node, copies: Mapping[Node, Node]) -> Place:
    (first, *calls), value = place
    if first is not call:
        return place
    return Place((copies[calls[0]], *calls[1:]), value) if calls else Place((), copies[value.node].outputs[value.port])


def _restore_names(graph: Graph, names: Mapping[Node, str]) -> None:
    taken = {split_name(name)[0] for name in graph.result_names} | {n.name for n in graph.nodes if n.is_pinned}
    loose = [node for node in names if not node.is_pinned]
    for node in loose:
        node.name, node.is_pinned = f"{names[node]}/inner" if names[node] in taken else names[node], True
    settle_names(graph)
    for node in loose:
        node.is_pinned = False
