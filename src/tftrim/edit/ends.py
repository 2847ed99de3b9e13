"""Choose what callers feed and fetch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tftrim.core.errors import InputError, listed
from tftrim.edit.finding import Found, find_tensors
from tftrim.edit.interface import has_named_signatures, keep, nodes_run_for
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE, default_first
from tftrim.ir import Graph, Module, Node, Signature, Value, ancestors
from tftrim.ir.lookup import canonical_name, default_key, find_value
from tftrim.ir.module import LOADING
from tftrim.ir.node import INPUT_OPS, PLACEHOLDER_OPS
from tftrim.ir.outputs import PIPELINE_OPS

_MAX_NAMES_SHOWN = 8


class End(NamedTuple):
    key: str | None
    name: str

    @classmethod
    def parse(cls, text: str) -> End:
        """`KEY=NAME`, or a bare name."""
        key, equals, name = (part.strip() for part in text.rpartition("="))
        if equals and not (key and name):
            raise InputError(f"expected a tensor or KEY=TENSOR, got {text!r}")
        return cls(key or None, name)


def choose_ends(
    module: Module, inputs: Sequence[End] | None, outputs: Sequence[End] | None, kept: Sequence[str], notes: list[str]
) -> None:
    """Give the module one signature with these ends. With only `kept`, it keeps the signatures that it has.

    Ends that are not given come from the signatures, or else from the placeholders and the nodes that nothing consumes.
    """
    served = module.served
    found = find_tensors(module, [end.name for end in inputs or ()], [*(end.name for end in outputs or ()), *kept])
    if inputs is not None or outputs is not None or not served:
        sources = [served[key] for key in default_first(served) if found.home in (None, key)]
        signature = _fetching(module, _at_top(outputs, found), sources)
        signature = signature._replace(inputs=_fed(module, _at_top(inputs, found), signature, sources))
        loading = {key: each for key, each in module.signatures.items() if key not in served}
        if inputs is None and signature.inputs and not has_named_signatures(module):
            notes.append(f"inputs, taken from the placeholders: {_listed(signature.inputs.values())}")
        if inputs is None and not served and (names := _listed(_pipeline_ends(module, signature))):
            notes.append(f"the data comes from a queue or an iterator; to feed it instead, name in --inputs: {names}")
        if outputs is None and not served:
            names = _listed([*signature.outputs.values(), *signature.targets])
            notes.append(f"outputs, taken from the nodes that nothing consumes: {names or 'none'}")
        if dropped := [key for key in served if found.home not in (None, key)]:
            notes.append(f"the ends lie in the signature {found.home}, so {listed(dropped)} is left out")
        module.bind({found.home or DEFAULT_SIGNATURE: signature} | loading)
    keep(module, (found.tensors[name] for name in kept))


def _listed(names: Iterable[str]) -> str:
    return listed(list(names), _MAX_NAMES_SHOWN)


def _pipeline_ends(module: Module, signature: Signature) -> list[str]:
    if not (sources := [node for node in module.graph.nodes if node.op in PIPELINE_OPS]):
        return []
    nodes = module.graph.by_name()
    needed = ancestors(find_value(nodes, name).node for name in signature.outputs.values())
    return [value.name for node in sources for value in node.outputs if any(user in needed for user in value.consumers)]


def _at_top(ends: Sequence[End] | None, found: Found) -> list[End] | None:
    if ends is None:
        return None
    return [End(key or (name if name in found.keys else None), found.tensors[name]) for key, name in ends]


def _fetching(module: Module, ends: list[End] | None, sources: Sequence[Signature]) -> Signature:
    """A signature without inputs."""
    if ends is None and sources:
        names = [name for each in sources for name in (*each.outputs.values(), *(f"^{n}" for n in each.targets))]
        ends = [End(None, name) for name in dict.fromkeys(names)]
    signature = module.make_signature((), None if ends is None else [end.name for end in ends])
    if ends is None:
        return signature
    tensors = [end for end in ends if end.name.removeprefix("^") not in signature.targets]
    return signature._replace(outputs=_by_key(module, tensors, [each.outputs for each in sources]))


def _fed(module: Module, ends: list[End] | None, fetching: Signature, sources: Sequence[Signature]) -> dict[str, str]:
    """The given inputs, and those that the outputs still need of what the model offers."""
    nodes, known = module.graph.by_name(), [each.inputs for each in sources]
    results = [find_value(nodes, name) for name in fetching.outputs.values()]
    targets = [nodes[name] for name in fetching.targets]
    given = {find_value(nodes, end.name) for end in ends or ()}
    if module.is_opened and ends:
        _stop_waiting_for_other_inputs(module.graph, given, results)
    own = [find_value(nodes, name) for inputs in known for name in inputs.values() if has_named_signatures(module)]
    offered = [value for value in own if value.node.op in PLACEHOLDER_OPS or (ends is None and len(sources) == 1)]
    run = nodes_run_for(results, targets, {*given, *offered})
    used = {*results, *(value for node in run for value in node.inputs)}
    more = [value for value in offered if value not in given and (value in used or value.node in run)]
    if ends is None:
        paths = module.signatures[LOADING].inputs.values() if LOADING in module.signatures else ()
        ops = PLACEHOLDER_OPS if offered else INPUT_OPS
        others = (node.output for node in module.graph.nodes if node.op in ops and node in run)
        more += [value for value in others if value.name not in map(canonical_name, paths)]
    return _by_key(module, [*(ends or ()), *(End(None, value.name) for value in dict.fromkeys(more))], known)


def _by_key(module: Module, ends: Iterable[End], known: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """A tensor without a key keeps the one that it has in a signature."""
    nodes, tensors = module.graph.by_name(), dict[str, str]()
    former = {canonical_name(name): key for each in reversed(known) for key, name in each.items()}
    for key, name in sorted(ends, key=lambda end: end.key is None):
        value = find_value(nodes, name)
        if key is None:
            key = former.get(value.name, default_key(value))
            key = key if tensors.get(key, value.name) == value.name else value.name
        if tensors.setdefault(key, value.name) != value.name:
            raise InputError(f"the key {key} is given twice, to {tensors[key]} and to {value.name}")
    return tensors


def _stop_waiting_for_other_inputs(graph: Graph, fed: Collection[Value], results: Sequence[Value]) -> None:
    """A function awaits all its lookups and checks, also those of the part that is cut off."""

    def sources(node: Node) -> list[Node]:
        return [value.node for value in node.inputs if value not in fed]

    needed = ancestors((value.node for value in results if value not in fed), sources)
    unfed = [n for n in graph.nodes if n.op in PLACEHOLDER_OPS and n not in needed and n.output not in fed]
    for node in ancestors(
        unfed, lambda node: [u for value in node.outputs if value not in fed for u in value.consumers]
    ):
        for user in [user for user in node.control_users if user is not graph.sink]:
            graph.set_controls(user, [control for control in user.controls if control is not node])
