"""`--function`: make a signature of a `tf.function` that was saved as an attribute."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError, listed, nearest
from tftrim.core.ops.attrs import decode_shape
from tftrim.core.tensors import dtypes
from tftrim.edit.interface import rebind
from tftrim.edit.serving import vacate_default
from tftrim.formats import Package
from tftrim.formats.saved_model.captures import Captures
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE
from tftrim.formats.saved_model.object_tree import Path, find_object, traces_of
from tftrim.formats.saved_model.structures import leaves, named_leaves
from tftrim.ir import Node, Signature, Value
from tftrim.ir.module import Endpoint
from tftrim.ir.outline import make_call


def serve_function(package: Package, text: str) -> None:
    """`text` is a path such as `encoder.__call__`. `:2` after it chooses the second trace."""
    module = package.modules[0]
    if package.objects != "intact" or module.meta_graph is None:
        raise InputError("--function needs a SavedModel with Python objects, as tf.saved_model.save writes it")
    objects, graph = module.meta_graph.object_graph_def, module.graph
    path, name = _find_trace(package, objects, text)
    trace, function = objects.concrete_functions[name], module.library.functions[name]
    body, count = function.body, len(function.body.parameters) - len(trace.bound_inputs)
    if body.defects or count < 0 or not body.results:
        raise InputError(f"{text} gives no tensors, so it cannot be served")
    vacate_default(module, package.notes)
    captures, taken = Captures(module, package.weights), set(graph.by_name())
    captured = [captures.value_of(number, text) for number in trace.bound_inputs]

    def add(key: str, op: str, inputs: Sequence[Value] = (), **attrs: object) -> Value:
        taken.add(node_name := _unused(re.sub(r"^[^A-Za-z0-9.]+|[^\w./-]", "", key, flags=re.ASCII) or op, taken))
        return graph.add(graph.make(node_name, op, inputs, **attrs)).output

    inputs: dict[str, Value] = {}
    for parameter, (key, shape) in zip(body.parameters, _arguments(trace, body.parameters[:count])):
        inputs[_unused(key, inputs)] = add(key, "Placeholder", dtype=parameter.output.dtype, shape=shape)
    call = make_call(graph, function, [*inputs.values(), *captured])
    taken.add(call_name := _unused(call.name, taken))
    graph.add(call).name = call_name
    outputs: dict[str, str] = {}
    for key, value in zip(_result_keys(trace, len(call.outputs)), call.outputs):
        outputs[_unused(key, outputs)] = add(key, "Identity", [value]).name
    signature = Signature({key: value.name for key, value in inputs.items()}, outputs)
    rebind(module, module.signatures | {DEFAULT_SIGNATURE: signature})
    endpoint = Endpoint(path, name, tuple(signature.inputs.values()), tuple(outputs.values()))
    module.endpoints, module.is_opened = (*module.endpoints, endpoint), True
    package.notes.append(f"{DEFAULT_SIGNATURE} takes {', '.join(inputs) or 'nothing'} and gives {', '.join(outputs)}")


def _find_trace(package: Package, objects: proto.SavedObjectGraph, text: str) -> tuple[Path, str]:
    """An object that can be called stands for its `__call__`."""
    spelt, _, number = text.partition(":")
    paths = [(*filter(None, re.split(r"[./\[\]]", spelt)), *more) for more in ((), ("__call__",))]
    found = [(path, traces_of(objects.nodes[at])) for path in paths if (at := find_object(objects, path)) is not None]
    library = package.modules[0].library.functions
    path, traces = next(((path, traces) for path, traces in found if traces), ((), ()))
    if not (names := [name for name in traces if name in library and name in objects.concrete_functions]):
        known = package.function_paths
        hint = nearest(spelt, known) or f"; it has {listed(known, 8) or 'none that was called before it was saved'}"
        raise InputError(f"the model has no traced function {spelt}{hint}")
    spellings = {name: _spelling(objects.concrete_functions[name]) for name in names}
    chosen = [name for index, name in enumerate(names, 1) if number == str(index)]
    if not number:
        chosen = [name for name in names if not _trains(objects, objects.concrete_functions[name], path)] or names
    if len({spellings[name] for name in chosen}) != 1:
        choices = "; ".join(f"{spelt}:{index} takes {spellings[name]}" for index, name in enumerate(names, 1))
        raise InputError(f"say which trace of {spelt} to serve: {choices}")
    return path, chosen[0]


def _spelling(trace: proto.SavedConcreteFunction) -> str:
    def spell(leaf: proto.StructuredValue) -> str:
        kind, spec = leaf.WhichOneof("kind") or "none_value", leaf.tensor_spec_value
        if kind == "tensor_spec_value":
            return f"{dtypes.from_number(spec.dtype)}{decode_shape(spec.shape)}"
        return "None" if kind == "none_value" else " ".join(str(getattr(leaf, kind)).split())

    return f"({', '.join(map(spell, leaves(trace.canonicalized_input_signature)))})"


def _trains(objects: proto.SavedObjectGraph, trace: proto.SavedConcreteFunction, path: Path) -> bool:
    """Whether it was traced with `training=True`."""
    spec = objects.nodes[find_object(objects, path) or 0].function.function_spec.fullargspec.named_tuple_value
    names = next(([each.string_value for each in leaves(pair.value)] for pair in spec.values if pair.key == "args"), [])
    positional, named, *_ = [*trace.canonicalized_input_signature.tuple_value.values, *[proto.StructuredValue()] * 2]
    given = dict(zip([name for name in names if name != "self"], positional.tuple_value.values))
    given |= named.dict_value.fields
    return any("train" in name and value.bool_value for name, value in given.items())


def _arguments(trace: proto.SavedConcreteFunction, parameters: Sequence[Node]) -> Iterator[tuple[str, Shape]]:
    """The parts of a sparse or ragged argument have no specs, and go by the function's parameters."""
    named = named_leaves(trace.canonicalized_input_signature)
    specs = [(key, leaf.tensor_spec_value) for key, leaf in named if leaf.HasField("tensor_spec_value")]
    for index, parameter in enumerate(parameters):
        name = parameter.attrs.get("_user_specified_name") or parameter.name
        if len(specs) == len(parameters):
            key, spec = specs[index]
            yield key or spec.name or name, decode_shape(spec.shape)
        else:
            yield name, (parameter.attrs.get("_output_shapes") or [Shape.UNKNOWN])[0]


def _result_keys(trace: proto.SavedConcreteFunction, count: int) -> list[str]:
    keys = [key for key, leaf in named_leaves(trace.output_signature) if leaf.HasField("tensor_spec_value")]
    return [key or f"output_{index}" for index, key in enumerate(keys if len(keys) == count else [""] * count)]


def _unused(name: str, taken: Collection[str]) -> str:
    candidates = (f"{name}_{count}" if count else name for count in range(len(taken) + 1))
    return next(each for each in candidates if each not in taken)
