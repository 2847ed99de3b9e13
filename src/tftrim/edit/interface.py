"""What every edit must keep in step: a module's signatures, the tensors kept beside them, and its SignatureDefs."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping

from tftrim.core import proto
from tftrim.ir import Module, Node, Signature, Value, ancestors
from tftrim.ir.lookup import canonical_name, find_value


def keep(module: Module, names: Iterable[str]) -> None:
    """A kept tensor is a result that no signature names."""
    graph, nodes = module.graph, module.graph.by_name()
    for value in (find_value(nodes, name) for name in names):
        if value.name not in graph.result_names:
            graph.set_results([*graph.results, value], [*graph.result_names, value.name])


def kept_names(module: Module) -> list[str]:
    fetched = {canonical_name(name) for each in module.signatures.values() for name in each.outputs.values()}
    return [name for name in module.graph.result_names if name not in fetched]


def rebind(module: Module, signatures: Mapping[str, Signature], kept: Iterable[str] | None = None) -> None:
    """Unlike `Module.bind`, this goes on keeping what was kept."""
    kept = kept_names(module) if kept is None else kept
    module.bind(signatures)
    keep(module, kept)


def fed_values(module: Module) -> list[Value]:
    """The inputs of the signatures that users call."""
    nodes = module.graph.by_name()
    names = (name for signature in module.served.values() for name in signature.inputs.values())
    return list(dict.fromkeys(find_value(nodes, name) for name in names))


def nodes_run_for(results: Iterable[Value], targets: Iterable[Node], fed: Collection[Value]) -> dict[Node, None]:
    roots = [*(value.node for value in results if value not in fed), *targets]
    return ancestors(roots, lambda node: [*(value.node for value in node.inputs if value not in fed), *node.controls])


def nodes_run_by(module: Module, signature: Signature) -> dict[Node, None]:
    nodes = module.graph.by_name()
    fed = {find_value(nodes, name) for name in signature.inputs.values()}
    return nodes_run_for(map(module.result, signature.outputs.values()), (nodes[n] for n in signature.targets), fed)


def has_named_signatures(module: Module) -> bool:
    """Otherwise callers know only the names of tensors."""
    return module.meta_graph is not None and not module.served.keys().isdisjoint(module.meta_graph.signature_def)


def signature_defs(module: Module) -> MutableMapping[str, proto.SignatureDef]:
    """To be changed. The module gets its own, since its copies share them."""
    if module.meta_graph is None:
        return {}
    module.meta_graph = copy.deepcopy(module.meta_graph)
    return module.meta_graph.signature_def


def tensor_infos(module: Module) -> Iterator[proto.TensorInfo]:
    """To be changed: all that the SignatureDefs say of tensors, with the parts of composite ones."""
    pending = [
        info for each in signature_defs(module).values() for info in (*each.inputs.values(), *each.outputs.values())
    ]
    while pending:
        yield (info := pending.pop())
        pending += info.composite_tensor.components
