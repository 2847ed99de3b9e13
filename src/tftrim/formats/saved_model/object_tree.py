"""The objects from which `tf.saved_model.load` rebuilds a model in Python. Each has a number; the root's is 0."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from tftrim.core import proto

Path = tuple[str, ...]

PLAIN, LIST = "_generic_user_object", "trackable_list_wrapper"


def find_object(objects: proto.SavedObjectGraph, path: Iterable[str], start: int = 0) -> int | None:
    number = start if objects.nodes else None
    for name in path:
        number = None if number is None else dict(_children(objects, number)).get(name)
    return number


def _children(objects: proto.SavedObjectGraph, number: int) -> Iterator[tuple[str, int]]:
    for child in objects.nodes[number].children:
        if 0 <= child.node_id < len(objects.nodes):
            yield child.local_name, child.node_id


def public_functions(objects: proto.SavedObjectGraph) -> Iterator[tuple[Path, Sequence[str]]]:
    """The path and the traces of each, nearest to the root first."""
    pending: deque[tuple[Path, int]] = deque([((), 0)] if objects.nodes else [])
    seen = {0}
    while pending:
        path, number = pending.popleft()
        for name, child in _children(objects, number):
            if name != "__call__" and (name.startswith("_") or name in ("signatures", "keras_api")):
                continue
            if traces := traces_of(objects.nodes[child]):
                yield (*path, name), traces
            elif objects.nodes[child].HasField("user_object") and child not in seen:
                seen.add(child)
                pending.append(((*path, name), child))


def traces_of(saved: proto.SavedObject) -> Sequence[str]:
    """The functions in the library, one for each kind of arguments with which a `tf.function` was called."""
    if saved.HasField("bare_concrete_function"):
        return [saved.bare_concrete_function.concrete_function_name]
    return saved.function.concrete_functions


def add_object(objects: proto.SavedObjectGraph, parent: int | None, name: str = "", identifier: str = "") -> int:
    """Without a name, the object is appended to a list. With an identifier, it is one that only holds others."""
    number, saved = len(objects.nodes), objects.nodes.add()
    if parent is not None:
        children = objects.nodes[parent].children
        children.add(node_id=number, local_name=name or str(len(children)))
    if identifier:
        saved.user_object.identifier = identifier
        saved.user_object.version.producer = saved.user_object.version.min_consumer = 1
    return number
