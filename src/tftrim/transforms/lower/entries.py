"""Shape the signatures of a SavedModel for those who load it in Python."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping

from tftrim.formats.saved_model.object_state import is_state, is_worth_sharing
from tftrim.formats.saved_model.object_writer import needs_objects
from tftrim.formats.saved_model.signatures import read_signature
from tftrim.ir import Effect, Module, Node, Signature, ancestors
from tftrim.ir.graph import clone
from tftrim.ir.lookup import canonical_name, find_value, split_name
from tftrim.ir.naming import settle_names
from tftrim.ir.node import BRANCH_OPS, WHILE_OPS
from tftrim.ir.outline import outline
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.rewrite.prune import tidy
from tftrim.targets import Target
from tftrim.transforms.lower.variables import has_checkpoint

_PART = re.compile(r"\.(indices|values|dense_shape|\d+)$")
_HANDLE_DATA_SINCE = 561
"""The graph version of TensorFlow 2.4. Older loaders cannot rebuild the functions that are written here."""


def can_hold_objects(target: Target) -> bool:
    is_recent = target.release is None or target.release.graph_version >= _HANDLE_DATA_SINCE
    return has_checkpoint(target) and is_recent


@graph_pass(Stage.FIT, when=has_checkpoint, required=True)
def cover_fetched_control_flow(scope: Scope) -> None:
    """In a SavedModel, fetch from a branch or a loop through an Identity, or else TensorFlow cannot freeze it."""
    graph = scope.graph
    for node in dict.fromkeys(value.node for value in graph.results if value.node.op in (*BRANCH_OPS, *WHILE_OPS)):
        if not node.is_pinned and scope.effects.of(node) is not Effect.WRITE and scope.record(node, node):
            ports = max(value.port for value in graph.results if value.node is node) + 1
            cover = graph.add(graph.make(node.name, "IdentityN" if ports > 1 else "Identity", node.outputs[:ports]))
            node.name, cover.effect = f"{node.name}/{node.op}", Effect.NONE
            for value, source in zip(cover.outputs, cover.inputs):
                value.fact = source.fact
            graph.set_inputs(graph.sink, [cover.outputs[v.port] if v.node is node else v for v in graph.results])


@graph_pass(Stage.FIT, when=can_hold_objects, required=True)
def wrap_signatures(scope: Scope) -> None:
    """In a SavedModel whose attributes or equal signatures share a network, make it a function that each calls."""
    module, graph = scope.job.module, scope.graph
    twins = _merged_signatures(module)
    distinct = {key: each for key, each in module.served.items() if key not in twins}
    distinct = {key: each for key, each in distinct.items() if key == _first_key(distinct, each)}
    if not (twins or needs_objects(module)) or not _are_apart(distinct.values()):
        return
    settle_names(graph)
    nodes, shared = graph.by_name(), _shared_constants(module, distinct.values())
    for key, signature in distinct.items():
        arguments = [find_value(nodes, name) for name in _in_order(signature.inputs)]
        fetched = [canonical_name(name) for name in _in_order(signature.outputs)]
        results = [module.result(name) for name in fetched]
        made = outline(
            scope.library,
            f"signature_{key}",
            arguments,
            results,
            is_captured=lambda node: node in shared or is_state(node) or any(v.is_fed for v in node.outputs),
            order=scope.graph.nodes,
        )
        call = graph.add(made.call(graph, arguments))
        scope.record(call, call)
        for name, result, value in zip(fetched, results, call.outputs):
            value.fact = result.fact
            graph.set_input(graph.sink, graph.result_names.index(name), value)
        for twin in (twin for twin in twins if module.signatures[twin] == signature):
            _call_again(module, call, twin, twins[twin])
    tidy(scope)


def _in_order(tensors: Mapping[str, str]) -> list[str]:
    """As Python flattens a dict: by key, and the parts of a sparse or ragged tensor as they come."""
    return [tensors[key] for key in sorted(tensors, key=lambda key: _PART.sub("", key))]


def _first_key(signatures: Mapping[str, Signature], signature: Signature) -> str:
    return next(key for key, each in signatures.items() if each == signature)


def _names(signature: Signature) -> list[str]:
    return [canonical_name(name) for name in (*signature.inputs.values(), *signature.outputs.values())]


def _are_apart(signatures: Collection[Signature]) -> bool:
    """Each gives tensors, and no tensor has two roles."""
    names = [name for signature in signatures for name in _names(signature)]
    return len(set(names)) == len(names) and all(each.outputs and not each.targets for each in signatures)


def _shared_constants(module: Module, signatures: Collection[Signature]) -> set[Node]:
    """Those that several signatures need, or one and the init op or a kept tensor."""
    graph, served = module.graph, {name for signature in signatures for name in _names(signature)}
    roots = [[module.result(name).node for name in signature.outputs.values()] for signature in signatures]
    roots.append(
        [*graph.sink.controls, *(v.node for v, n in zip(graph.results, graph.result_names) if n not in served)]
    )
    counts = Counter(node for each in roots for node in ancestors(each) if is_worth_sharing(node))
    return {node for node, count in counts.items() if count > 1}


def _merged_signatures(module: Module) -> dict[str, Signature]:
    """Those that now use the tensors of an equal one, with the names that theirs had."""
    messages = module.meta_graph.signature_def if module.meta_graph else {}
    used, merged = {split_name(name)[0] for each in module.served.values() for name in _names(each)}, {}
    for key, signature in module.served.items():
        before = read_signature(messages[key], {}) if key in messages else None
        if before is None or not used.isdisjoint(split_name(name)[0] for name in _names(before)):
            continue
        if before.inputs.keys() >= signature.inputs.keys() and before.outputs.keys() == signature.outputs.keys():
            merged[key] = before._replace(inputs={name: before.inputs[name] for name in signature.inputs})
    others = [each for key, each in module.served.items() if key not in merged]
    return {key: before for key, before in merged.items() if module.signatures[key] in others}


def _call_again(module: Module, call: Node, key: str, signature: Signature) -> None:
    """Callers of the C API know tensors by name, so each signature keeps its own."""
    graph, again = module.graph, clone(call, call.name)
    again.inputs = list(call.inputs)
    for index, name in enumerate(_in_order(signature.inputs)):
        placeholder = graph.add(clone(call.inputs[index].node, split_name(name)[0]))
        placeholder.is_pinned, placeholder.output.fact = True, call.inputs[index].fact
        again.inputs[index] = placeholder.output
        if (shape := module.input_shapes.get(call.inputs[index].name)) is not None:
            module.input_shapes = module.input_shapes | {placeholder.output.name: shape}
    for value, original in zip(graph.add(again).outputs, call.outputs):
        value.fact = original.fact
    names = [canonical_name(name) for name in _in_order(signature.outputs)]
    graph.set_results([*graph.results, *again.outputs], [*graph.result_names, *names])
    module.signatures[key] = signature
