"""Write the objects through which Python calls a model whose signatures are each one function."""

from __future__ import annotations

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops.attrs import decode_shape
from tftrim.formats.saved_model.endpoints import serving_signature, signature_call
from tftrim.formats.saved_model.object_state import State
from tftrim.formats.saved_model.object_tree import LIST, PLAIN, Path, add_object, find_object
from tftrim.formats.saved_model.signatures import read_signature
from tftrim.formats.saved_model.structures import describe_arguments, describe_tensors, retype_tensors
from tftrim.formats.saved_model.variables import Bundle
from tftrim.ir import Module, Node
from tftrim.ir.graph import clone
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.ir.module import Endpoint
from tftrim.ir.outline import Outline, outline
from tftrim.targets.releases import Release

_CONTAINERS = (LIST, "trackable_tuple_wrapper", "trackable_dict_wrapper")


def needs_objects(module: Module) -> bool:
    """For an attribute, or for a saved table: a second export keeps only the state that objects hold."""
    if module.meta_graph is None or not module.meta_graph.HasField("object_graph_def"):
        return False
    has_table = any(resource.op != "VarHandleOp" for resource in module.restorers)
    return has_table or any(serving_signature(module, endpoint) for endpoint in module.endpoints)


class ObjectWriter:
    """The nodes must have their final names, and the MetaGraph its signatures and assets."""

    def __init__(self, module: Module, meta_graph: proto.MetaGraphDef, bundle: Bundle) -> None:
        assert module.meta_graph is not None
        self._module = module
        self._meta_graph = meta_graph
        self._nodes = module.graph.by_name()
        self._original = module.meta_graph.object_graph_def
        self._objects = proto.SavedObjectGraph()
        add_object(self._objects, None, identifier=PLAIN)
        self._state = State(module, self._objects, meta_graph.asset_file_def, bundle)

    def write(self, release: Release | None) -> list[Path]:
        """Gives the attributes that were kept. It writes nothing if a signature is more than a call."""
        module = self._module
        calls = {key: call for key in module.served if (call := self._call_of(key))}
        if len(calls) < len(module.served):
            return []
        signatures = add_object(self._objects, 0, "signatures", "signature_map")
        for key, call in calls.items():
            self._add_signature(add_object(self._objects, signatures, key), key, call)
        kept = {each[:2]: (each, by) for each in module.endpoints if (by := serving_signature(module, each))}
        for endpoint, key in kept.values():
            self._add_endpoint(endpoint, self._meta_graph.signature_def[key], calls[key])
        self._state.add_loading(release)
        self._meta_graph.object_graph_def.CopyFrom(self._objects)
        return list(dict.fromkeys(path for path, _ in kept))

    def _call_of(self, key: str) -> Node | None:
        """It must take and give the signature's tensors in the order of their keys."""
        message = self._meta_graph.signature_def[key]
        signature = read_signature(message, self._nodes)
        call, _ = signature_call(self._module, signature) or (None, None)
        if call is None or list(signature.inputs) != sorted(message.inputs):
            return None
        fed = [find_value(self._nodes, name) for name in signature.inputs.values()]
        results = [self._module.result(name) for name in signature.outputs.values()]
        has_objects = all(self._state.can_capture(value.node) for value in call.inputs[len(fed) :])
        return call if has_objects and call.inputs[: len(fed)] == fed and call.outputs == results else None

    def _add_signature(self, number: int, key: str, call: Node) -> None:
        message, name = self._meta_graph.signature_def[key], call.attr("f").name
        if name not in self._objects.concrete_functions:
            trace = self._state.add_trace(name, call.inputs[len(message.inputs) :])
            describe_arguments(trace.canonicalized_input_signature, message.inputs)
            describe_tensors(trace.output_signature, message.outputs)
        saved, original = self._objects.nodes[number].bare_concrete_function, self._original_at(("signatures", key))
        if set(original.bare_concrete_function.argument_keywords) == set(message.inputs):
            saved.CopyFrom(original.bare_concrete_function)  # it knows the default values
        saved.concrete_function_name, saved.allowed_positional_arguments = name, int(len(message.inputs) == 1)
        saved.argument_keywords[:] = sorted(message.inputs)

    def _add_endpoint(self, endpoint: Endpoint, message: proto.SignatureDef, call: Node) -> None:
        infos = {canonical_name(each.name): each for each in (*message.inputs.values(), *message.outputs.values())}
        inputs, outputs = ([infos.get(name) for name in names] for names in (endpoint.inputs, endpoint.outputs))
        shapes = [decode_shape(infos[v.name].tensor_shape) if v.name in infos else Shape.UNKNOWN for v in call.outputs]
        function, captures = self._wrap(endpoint, call, shapes)
        trace, before = (
            self._state.add_trace(function.name, captures),
            self._original.concrete_functions[endpoint.trace],
        )
        trace.canonicalized_input_signature.CopyFrom(before.canonicalized_input_signature)
        trace.output_signature.CopyFrom(before.output_signature)
        retype_tensors(trace.canonicalized_input_signature, inputs)
        retype_tensors(trace.output_signature, outputs)
        saved, original = self._objects.nodes[self._attribute(endpoint.path)], self._original_at(endpoint.path)
        if original.HasField("bare_concrete_function"):
            saved.bare_concrete_function.CopyFrom(original.bare_concrete_function)
            saved.bare_concrete_function.concrete_function_name = function.name
        else:
            saved.function.function_spec.CopyFrom(original.function.function_spec)
            saved.function.concrete_functions.append(function.name)
            retype_tensors(saved.function.function_spec.input_signature, inputs)

    def _wrap(self, endpoint: Endpoint, call: Node, shapes: list[Shape]) -> Outline:
        """A function that runs the call, with its arguments and results in the attribute's order."""
        module, inner = self._module, clone(call, "call")
        inner.inputs = call.inputs
        inner.operator = module.graph.ops.operator(call.op, call.attrs.updated(_output_shapes=tuple(shapes)))
        arguments = [find_value(self._nodes, name) for name in endpoint.inputs]
        results = [inner.outputs[module.result(name).port] for name in endpoint.outputs]
        name = "_".join(["attribute", *endpoint.path])
        return outline(module.library, name, arguments, results, [inner], lambda node: node is not inner)

    def _attribute(self, path: Path) -> int:
        """The object at this path, which is made if need be. Lists and dicts on the way keep their kind."""
        number = 0
        for depth, name in enumerate(path, 1):
            kind = self._original_at(path[:depth]).user_object.identifier
            kind = kind if kind in ("", *_CONTAINERS) else PLAIN
            number = find_object(self._objects, path[:depth]) or add_object(self._objects, number, name, kind)
        return number

    def _original_at(self, path: Path) -> proto.SavedObject:
        number = find_object(self._original, path)
        return proto.SavedObject() if number is None else self._original.nodes[number]
