"""From the names that users give, which may be keys or lie inside functions, to tensors of the top level."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from tftrim.core.errors import InputError, nearest
from tftrim.edit.interface import has_named_signatures, nodes_run_by
from tftrim.formats.saved_model.layout import default_first
from tftrim.ir import Module, Signature
from tftrim.ir.lookup import split_name
from tftrim.ir.resources import resource_of

if TYPE_CHECKING:
    from tftrim.edit.inner import Place


class Found(NamedTuple):
    tensors: dict[str, str]
    """By the names as given."""
    keys: Collection[str] = ()
    """The names that are keys."""
    home: str | None = None
    """The signature in which they lie, unless the top level has them all, or no one signature does."""


def find_tensors(module: Module, fed: Collection[str], fetched: Collection[str]) -> Found:
    """A name of the top level goes first, then a key, then a name inside a function, whose calls are then inlined."""
    names, served = list(dict.fromkeys([*fed, *fetched])), module.served
    nodes = module.graph.by_name() if names else {}
    keys = {key: None for signature in served.values() for key in (*signature.inputs, *signature.outputs)}
    at_top = {name: nodes.get(_node_name(name)) for name in names}
    tensors = {name: name for name, node in at_top.items() if node and not (name in keys and resource_of(node))}
    if not (others := [name for name in names if name not in tensors]):
        return Found(tensors)
    from tftrim.edit.inner import expose, names_inside

    places: dict[str, str | Place] = {}
    home = None
    for key in default_first(served) or [""]:
        if len(own := _places_in(module, served.get(key), others, fed)) == len(others):
            places, home = own, key or None
            break
        places = own | places
    if missing := [_node_name(name) for name in others if name not in places]:
        hint = nearest(missing[0], [*keys, *nodes]) or nearest(missing[0], names_inside(module))
        what = "key or node" if has_named_signatures(module) else "node"
        raise InputError(f"the graph has no {what} named {missing[0]}{hint}")
    by_key = {name: place for name, place in places.items() if isinstance(place, str)}
    inside = {name: place for name, place in places.items() if not isinstance(place, str)}
    return Found(tensors | by_key | (expose(module, inside) if inside else {}), by_key.keys(), home)


def _node_name(name: str) -> str:
    return split_name(name.removeprefix("^"))[0]


def _places_in(
    module: Module, signature: Signature | None, names: list[str], fed: Collection[str]
) -> dict[str, str | Place]:
    from tftrim.edit.inner import find_inside

    callers = module.graph.nodes if signature is None else nodes_run_by(module, signature)
    inputs, outputs = (signature.inputs, signature.outputs) if signature else ({}, {})
    places = {
        name: ({**outputs, **inputs} if name in fed else {**inputs, **outputs}).get(name)
        or find_inside(module.library, callers, name)
        for name in names
    }
    return {name: place for name, place in places.items() if place}
