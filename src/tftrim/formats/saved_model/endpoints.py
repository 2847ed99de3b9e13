"""Find the `tf.function` attributes, such as Keras' `serve`, that do just what a signature does."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tftrim.core import proto
from tftrim.formats.saved_model.object_tree import public_functions
from tftrim.ir import Function, Graph, Library, Module, Node, Signature, Value
from tftrim.ir.lookup import canonical_name
from tftrim.ir.module import Endpoint
from tftrim.ir.node import CALL_OPS, PARAMETER

_MAX_DEPTH = 16
_WRAPPING_OPS = CALL_OPS | {PARAMETER, "Identity", "NoOp"}


class Core(NamedTuple):
    """What a call comes down to, without the functions that only pass their arguments and results along."""

    function: str
    arguments: tuple[Hashable, ...]
    ports: tuple[int, ...]
    """The function's result behind each result of the call."""


def core_of(library: Library, function: Function, arguments: Sequence[Hashable]) -> Core:
    core = Core(function.name, tuple(arguments), tuple(range(len(function.source.signature.output_arg))))
    for _ in range(_MAX_DEPTH):
        call = _wrapped_call(function, len(core.arguments))
        inner = None if call is None else library.functions.get(call.attr("f").name)
        if call is None or inner is None:
            break
        given = {parameter.output: each for parameter, each in zip(function.body.parameters, core.arguments)}
        ports = tuple([_source(function.body.results[port]).port for port in core.ports])
        core, function = Core(inner.name, tuple([given[_source(value)] for value in call.inputs]), ports), inner
    return core


def _wrapped_call(function: Function, argument_count: int) -> Node | None:
    """The source is asked first, since building a large body takes long. Building erases some of its ops."""
    if function.is_polymorphic or not _WRAPPING_OPS.issuperset(n.op for n in function.source.node_def if n.op):
        return None
    body = function.body
    calls = [node for node in body.nodes if node.op in CALL_OPS]
    if len(calls) != 1 or body.defects or len(body.parameters) != argument_count or not _is_plain(body):
        return None
    takes_arguments = all(_source(value).node.op == PARAMETER for value in calls[0].inputs)
    return calls[0] if takes_arguments and all(_source(value).node is calls[0] for value in body.results) else None


def _is_plain(body: Graph) -> bool:
    return all(
        node.op in _WRAPPING_OPS and (node.op == PARAMETER or node.operator.is_understood) for node in body.nodes
    )


def _source(value: Value) -> Value:
    for _ in range(_MAX_DEPTH):
        if value.node.op == "Identity" and value.node.inputs:
            value = value.node.inputs[0]
    return value


def signature_call(module: Module, signature: Signature) -> tuple[Node, Function] | None:
    """The call that is all of a signature, as in an export of TensorFlow 2. It takes the inputs first."""
    results = [module.result(name) for name in signature.outputs.values()]
    call = results[0].produced_by(*CALL_OPS) if results and not signature.targets else None
    function = None if call is None else module.library.functions.get(call.attr("f").name)
    if call is None or function is None or call.controls or any(value.node is not call for value in results):
        return None
    inputs = sorted(map(canonical_name, signature.inputs.values()))
    return (call, function) if sorted(value.name for value in call.inputs[: len(inputs)]) == inputs else None


def find_endpoints(module: Module) -> tuple[Endpoint, ...]:
    assert module.meta_graph is not None
    objects, library, found = module.meta_graph.object_graph_def, module.library, []
    traces = [(path, name) for path, names in public_functions(objects) for name in names]
    for signature in module.served.values():
        call, function = signature_call(module, signature) or (None, None)
        if call is None or function is None or function.name not in objects.concrete_functions:
            continue
        fed = [value.name for value in call.inputs[: len(signature.inputs)]]
        served = core_of(library, function, [*fed, *objects.concrete_functions[function.name].bound_inputs])
        outputs = {module.result(name).port: canonical_name(name) for name in signature.outputs.values()}
        results = {port: outputs[index] for index, port in enumerate(served.ports) if index in outputs}
        for path, name in traces:
            if name in objects.concrete_functions and name in library.functions:
                ends = _match(library, library.functions[name], objects.concrete_functions[name], served, results)
                found += [Endpoint(path, name, *ends)] if ends and sorted(ends[0]) == sorted(fed) else []
    return tuple(found)


def _match(
    library: Library, function: Function, trace: proto.SavedConcreteFunction, served: Core, results: dict[int, str]
) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The signature's tensors for the trace's arguments and results. Objects are numbers, and tensors are names."""
    count = len(function.source.signature.input_arg) - len(trace.bound_inputs)
    if set(trace.bound_inputs) != {each for each in served.arguments if isinstance(each, int)}:
        return None
    core = core_of(library, function, [*((index,) for index in range(count)), *trace.bound_inputs])
    pairs = dict(zip(core.arguments, served.arguments))
    inputs = [pairs.get((index,)) for index in range(count)]
    is_same = core.function == served.function and all(
        theirs == (mine if isinstance(mine, int) else pairs[mine])
        for mine, theirs in zip(core.arguments, served.arguments)
    )
    if not is_same or not results.keys() >= set(core.ports) or not all(isinstance(name, str) for name in inputs):
        return None
    return tuple(map(str, inputs)), tuple([results[port] for port in core.ports])


def serving_signature(module: Module, endpoint: Endpoint) -> str | None:
    """The key of a signature that still does what the endpoint does."""
    for key, signature in module.served.items():
        inputs, outputs = ({canonical_name(name) for name in each.values()} for each in signature[:2])
        if inputs == set(endpoint.inputs) and outputs >= set(endpoint.outputs):
            return key
    return None
