"""Give other names to nodes, to the tensors that callers feed and fetch, to keys and to signatures."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

from tftrim.core.errors import InputError, nearest
from tftrim.core.ops.names import NAME_RULE, is_legal_name
from tftrim.edit.cutting import cut_at_inputs
from tftrim.edit.interface import has_named_signatures, kept_names, rebind, signature_defs, tensor_infos
from tftrim.formats.saved_model.layout import INIT_SIGNATURE, default_first
from tftrim.ir import Module, Signature, Value
from tftrim.ir.lookup import canonical_name, find_value, split_name
from tftrim.ir.module import LOADING
from tftrim.ir.naming import update_colocation
from tftrim.ir.node import INPUT_OPS
from tftrim.ir.resources import resource_of


def renamed(tensor: str, names: Mapping[str, str]) -> str:
    """The name of a tensor or a node, after nodes were renamed."""
    node = split_name(tensor)[0]
    return names.get(node, node) + tensor[len(node) :]


def rename_nodes(module: Module, names: Mapping[str, str]) -> None:
    """From old names to new ones, in the graph and in all that refers to it."""
    graph = module.graph
    complete = {node.name: names.get(node.name, node.name) for node in graph.nodes}
    for node in graph.nodes:
        node.name = complete[node.name]
    update_colocation(graph, complete)
    graph.result_names = [renamed(name, names) for name in graph.result_names]
    module.follow_tensors(lambda name: renamed(name, names))
    module.signatures = {
        key: Signature(
            {key: renamed(name, names) for key, name in inputs.items()},
            {key: renamed(name, names) for key, name in outputs.items()},
            tuple(renamed(name, names) for name in targets),
        )
        for key, (inputs, outputs, targets) in module.signatures.items()
    }
    for info in tensor_infos(module):
        if info.name:
            info.name = renamed(info.name, names)


def rename(module: Module, names: Mapping[str, str]) -> None:
    """Each old name is a signature, a key or a tensor. A tensor that is no end is kept under its new name."""
    module.renamed_keys = {}
    if not names:
        return
    served, nodes = module.served, module.graph.by_name()
    ends = {name: key for each in served.values() for key, name in (*each.outputs.items(), *each.inputs.items())}
    known = {*ends.values(), *(served if has_named_signatures(module) else ())}
    known |= {key.rpartition(".")[0] for key in known if "." in key}  # a sparse or ragged tensor has several parts
    by_tensor = {canonical_name(name): key for name, key in ends.items()}
    keys, inner = dict[str, str](), dict[str, str]()
    for old, new in names.items():
        if not new or new == LOADING or new.startswith("__"):
            raise InputError(f"{new!r} is not a valid name for {old}")
        if key := old if old in known else by_tensor.get(canonical_name(old)):
            keys[key] = new
        elif split_name(old)[0] in nodes:
            inner[new] = find_value(nodes, old).name
        else:
            raise InputError(
                f"cannot rename {old}, which is no signature, key or tensor{nearest(old, [*known, *nodes])}"
            )
    if len(keys) + len(inner) < len(names) or inner.keys() & keys.values():
        raise InputError("--rename gives one name twice, or two names to one tensor")
    _rename_keys(module, keys)
    name_tensors(module, keys.values(), inner)


def new_key(key: str, names: Mapping[str, str]) -> str:
    """What `Module.renamed_keys` makes of a key, or of a part of one."""
    whole, dot, part = key.partition(".")
    return names.get(key, names.get(whole, whole) + dot + part)


def with_former_keys(module: Module, original: Module) -> Module:
    """A view of a module that `rename` made of the original, whose signatures have the original's keys."""

    def former(new: Mapping[str, str], old: Mapping[str, str]) -> dict[str, str]:
        return {key: new[now] for key in old if (now := new_key(key, module.renamed_keys)) in new}

    view, is_named = copy.copy(module), has_named_signatures(original)
    view.signatures = {}
    for key, old in original.served.items():
        new = module.served[new_key(key, module.renamed_keys) if is_named else key]
        view.signatures[key] = new._replace(
            inputs=former(new.inputs, old.inputs), outputs=former(new.outputs, old.outputs)
        )
    return view


def _rename_keys(module: Module, names: Mapping[str, str]) -> None:
    def rekeyed(entries: Mapping[str, Any]) -> dict[str, Any]:
        keys = [new_key(key, names) for key in entries]
        if taken := next((key for key in keys if keys.count(key) > 1), None):
            raise InputError(f"the name {taken} is taken; rename that one too, or choose another")
        return dict(zip(keys, entries.values()))

    def rename_in(messages: MutableMapping[str, Any]) -> None:
        moved = rekeyed({key: copy.deepcopy(message) for key, message in messages.items()})
        messages.clear()
        for key, message in moved.items():
            messages[key].CopyFrom(message)

    is_named = has_named_signatures(module)
    for each in () if is_named else module.served.values():
        rekeyed({**each.inputs, **each.outputs})  # keys are the names of nodes, so the two sides cannot share one
    served = {
        key: each._replace(inputs=rekeyed(each.inputs), outputs=rekeyed(each.outputs))
        for key, each in module.served.items()
    }
    loading = {key: each for key, each in module.signatures.items() if key not in served}
    module.signatures = (rekeyed(served) if is_named else served) | loading
    module.renamed_keys = names
    messages = signature_defs(module)
    for key in [
        key for key in messages if key not in served and key != INIT_SIGNATURE and {key} & {*names, *names.values()}
    ]:
        del messages[key]  # it is not served, and in the way
    for message in (messages[key] for key in served if key in messages):
        for side in (message.inputs, message.outputs, message.defaults):
            rename_in(side)
    rename_in(messages)


def name_tensors(module: Module, keys: Collection[str], inner: Mapping[str, str] | None = None) -> None:
    """Call the tensors of these keys after them, since a GraphDef has no keys. `inner` gives others by new name.

    Where callers use keys, one that no node can have stays a key alone.
    """
    served = [module.served[key] for key in reversed(default_first(module.served))]
    tensors = {key: name for each in served for key, name in {**each.outputs, **each.inputs}.items() if key in keys}
    wanted = {
        new: name for new, name in {**tensors, **(inner or {})}.items() if canonical_name(new) != canonical_name(name)
    }
    if not wanted:
        return
    for new, reason in _obstacles(module, wanted).items():
        if new not in tensors or not has_named_signatures(module):
            raise InputError(f"cannot name a tensor {new}: {reason}")
        del wanted[new]
    nodes = module.graph.by_name()
    spare = (name for count in itertools.count(1) if (name := f"renamed_{count}") not in nodes)
    owners = {new: _own_node(module, find_value(nodes, name), new, next(spare)) for new, name in wanted.items()}
    cut_at_inputs(module, {})
    displaced = {new: next(spare) for new in wanted if new in nodes}
    rename_nodes(module, displaced | {owner: new for new, owner in owners.items()})


def _obstacles(module: Module, wanted: Mapping[str, str]) -> dict[str, str]:
    """Other nodes make way, unless something outside the graph or a checkpoint refers to them."""
    nodes, leaving = module.graph.by_name(), {canonical_name(name) for name in wanted.values()}
    staying = {split_name(name)[0] for name in module.graph.result_names if name not in leaving}
    obstacles = {}
    for new in wanted:
        node = nodes.get(new)
        if not is_legal_name(new):
            obstacles[new] = NAME_RULE
        elif node and (new in staying or resource_of(node) or (node.is_pinned and f"{new}:0" not in leaving)):
            obstacles[new] = f"a {node.op} node that must keep its name has that one"
    return obstacles


def _own_node(module: Module, value: Value, key: str, spare_name: str) -> str:
    """The name of a node that stands for this end alone."""
    graph, kept, old = module.graph, kept_names(module), value.name
    is_input = any(key in each.inputs for each in module.served.values())
    if is_input and value.node.op in INPUT_OPS:
        return value.node.name
    uses = list(value.uses)
    alias = graph.add(graph.make(spare_name, "Identity", [value])).output
    for user, index in uses if is_input else ():
        graph.set_input(user, index, alias)
    if is_input or (not value.is_fed and any(key in each.outputs for each in module.served.values())):
        module.follow_tensors(lambda name: alias.name if name == old else name)

    def moved(ends: Mapping[str, str]) -> dict[str, str]:
        return {k: alias.name if canonical_name(n) == old and (is_input or k == key) else n for k, n in ends.items()}

    signatures = {
        name: each._replace(inputs=moved(each.inputs) if is_input else each.inputs, outputs=moved(each.outputs))
        for name, each in module.signatures.items()
    }
    for message in signature_defs(module).values():
        for infos in (message.inputs, message.outputs)[not is_input :]:
            for each, tensor in moved({k: info.name for k, info in infos.items() if info.name}).items():
                infos[each].name = tensor
    is_end = signatures != module.signatures
    rebind(module, signatures, [name for name in kept if name != old] + [alias.name] * (not is_end))
    return spare_name
