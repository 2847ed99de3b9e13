"""Find what fills the tables and local variables of a model that names no init op."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.edit.interface import rebind
from tftrim.formats.saved_model.reader import local_initializers
from tftrim.ir import Module, Node, Signature, ancestors
from tftrim.ir.module import LOADING, needed_resources
from tftrim.ir.node import INPUT_OPS
from tftrim.ir.resources import TABLE_FILL_OPS, VARIABLE_OPS, Resource, resource_of

_USELESS_UNTIL_FILLED = VARIABLE_OPS | {"HashTable", "HashTableV2"}


def add_initializers(module: Module) -> None:
    """Let loading run them, and no longer a signature."""
    loading = module.signatures.get(LOADING, Signature({}, {}))
    if module.meta_graph is not None and loading.targets and local_initializers(module.meta_graph) is None:
        return
    while steps := [node.name for node in _missing(module, loading) if node.name not in loading.targets]:
        loading = loading._replace(targets=tuple(dict.fromkeys([*loading.targets, *steps])))
        served = {
            key: each._replace(targets=tuple(name for name in each.targets if name not in loading.targets))
            if each.outputs
            else each
            for key, each in module.served.items()
        }
        rebind(module, served | {LOADING: loading})


def _missing(module: Module, loading: Signature) -> Iterator[Node]:
    graph = module.graph
    local = (module.meta_graph and local_initializers(module.meta_graph)) or ()
    steps = [node for node in graph.nodes if node.op in TABLE_FILL_OPS or node.name in local]
    if not steps:
        return
    done = ancestors(
        [*(value.node for value in graph.results), *(n for n in graph.sink.controls if n.name in loading.targets)]
    )
    needed = {each for each in needed_resources(module) if each.op in _USELESS_UNTIL_FILLED}
    unfilled = needed - module.restorers.keys() - {_filled(each) for each in steps if each in done}
    found: dict[Resource | None, list[Node]] = {}
    for step in (step for step in steps if _filled(step) in unfilled and _needs_nothing(step, loading)):
        found.setdefault(_filled(step), []).append(step)
    yield from (_group_of(step) for step, *others in found.values() if not others)


def _filled(step: Node) -> Resource | None:
    return resource_of(step.inputs[0].node) if step.inputs else None


def _needs_nothing(step: Node, loading: Signature) -> bool:
    """It takes nothing from a caller, and is not how a saver restores the table."""
    return not any(
        node.op.startswith("Restore") or (node.op in INPUT_OPS and node.output.name not in loading.inputs.values())
        for node in ancestors([step])
    )


def _group_of(step: Node) -> Node:
    """Whoever runs a frozen graph knows this one by name, most often `init_all_tables`."""
    groups = (user for user in step.control_users if user.op == "NoOp")
    return next((each for each in groups if all(node.op in TABLE_FILL_OPS for node in each.controls)), step)
