"""Describe as objects what a model's functions capture: variables, tables, assets and constants."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops import NO_ATTRS
from tftrim.core.ops.attrs import encode_shape
from tftrim.core.tensors import DType, as_tensor, dtypes
from tftrim.formats.saved_model.object_tree import LIST, add_object
from tftrim.formats.saved_model.structures import describe_arguments
from tftrim.formats.saved_model.variables import Bundle
from tftrim.ir import Module, Node, Value
from tftrim.ir.lookup import canonical_name
from tftrim.ir.module import LOADING, needed_resources
from tftrim.ir.outline import Outline, outline
from tftrim.ir.resources import Resource, resource_of, restored_value
from tftrim.targets.releases import Release

OBJECTS_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
"""The tensor of the checkpoint that tells each variable's key."""
_MAX_COPIED_BYTES = 1 << 10


def is_state(node: Node) -> bool:
    """Whether it is the handle of a variable or a table for which an object can stand."""
    is_alone = not node.controls and all(_is_constant(value.node) for value in node.inputs)
    return is_alone and resource_of(node) is not None and node.output.dtype is dtypes.resource


def is_worth_sharing(node: Node) -> bool:
    """Whether it is a constant that functions should capture, and not each hold a copy of."""
    return node.tensor is not None and _is_constant(node) and node.tensor.stored_bytes > _MAX_COPIED_BYTES


def _is_constant(node: Node) -> bool:
    return node.tensor is not None and not node.controls


class State:
    """The module's nodes must have their final names."""

    def __init__(
        self, module: Module, objects: proto.SavedObjectGraph, assets: Sequence[proto.AssetFileDef], bundle: Bundle
    ) -> None:
        self._module = module
        self._objects = objects
        self._bundle = bundle
        self._assets = {canonical_name(asset.tensor_info.name): index for index, asset in enumerate(assets)}
        self._handles: dict[Resource | None, Node] = {resource_of(n): n for n in module.graph.nodes if is_state(n)}
        self._numbers: dict[Hashable, int] = {}
        self._saved: dict[str, int] = {}
        self._variables, self._others = (add_object(objects, 0, name, LIST) for name in ("variables", "_state"))

    def can_capture(self, node: Node) -> bool:
        return _is_constant(node) or self._is_asset(node) or resource_of(node) in self._handles

    def add_trace(self, function: str, captures: Sequence[Value]) -> proto.SavedConcreteFunction:
        bound = [self._number_of(value) for value in captures]
        self._objects.concrete_functions[function].bound_inputs[:] = bound
        return self._objects.concrete_functions[function]

    def add_loading(self, release: Release | None) -> None:
        """The loader itself only copies tensors into variables. Then it runs each resource's `_initialize` in turn."""
        module, needed = self._module, needed_resources(self._module)
        restorers = [
            restorer
            for resource, restorer in module.restorers.items()
            if resource in needed and not (resource in self._handles and restored_value(restorer))
        ]
        if restorers:
            self._add_initializer(self._restoring(restorers, release))
        if (loading := module.signatures.get(LOADING)) and loading.targets:
            targets = [node for node in module.graph.sink.controls if node.name in loading.targets]
            self._add_initializer(outline(module.library, "initialize", (), (), targets, self._is_taken_by_init))
        graph = proto.TrackableObjectGraph()
        for each in self._objects.nodes:
            graph.nodes.add(children=each.children)
        for key, number in self._saved.items():
            graph.nodes[number].attributes.add(name="VARIABLE_VALUE", checkpoint_key=key)
        self._bundle.tensors[OBJECTS_KEY] = as_tensor(graph.SerializeToString(), dtypes.string)

    def _is_asset(self, node: Node) -> bool:
        return f"{node.name}:0" in self._assets and node in self._module.graph

    def _is_taken_by_init(self, node: Node) -> bool:
        return self._is_asset(node) or resource_of(node) in self._handles or is_worth_sharing(node)

    def _restoring(self, restorers: list[Node], release: Release | None) -> Outline:
        """Each tensor from the checkpoint reaches the function in a variable, of unknown shape as from a RestoreV2."""
        steps = outline(self._module.library, "restore", (), (), restorers, self.can_capture)
        body = steps.function.body
        for node in body.nodes:
            if release is not None and node.operator.is_understood:
                body.set_attrs(node, release.fitted(node.operator).attrs)
        for parameter, value in zip(body.parameters, steps.captures):
            if (tensor := value.node.tensor) is not None:
                parameter.output.dtype, parameter.operator = dtypes.resource, body.ops.operator(parameter.op, NO_ATTRS)
                read = body.make(f"{parameter.name}/read", "ReadVariableOp", [parameter.output], dtype=tensor.dtype)
                body.replace_uses(parameter.output, read.output)
                body.add(read)
                self._numbers[value] = self._add_variable(self._others, "saved", tensor.dtype, Shape.UNKNOWN)
                self._save(self._numbers[value], value.node)
        return steps

    def _add_initializer(self, steps: Outline) -> None:
        """A resource must have a handle, though nothing uses this one."""
        attrs = {"shared_name": f"{steps.function.name}_handle", "dtype": dtypes.bool_, "shape": Shape.SCALAR}
        number = self._add_resource(self._module.graph.make("handle", "VarHandleOp", **attrs))
        self._add_method(number, "_initialize", steps).output_signature.none_value.SetInParent()

    def _add_resource(self, handle: Node) -> int:
        number = add_object(self._objects, self._others)
        self._objects.nodes[number].resource.SetInParent()
        create = outline(self._module.library, "create_resource", (), [handle.output])
        spec = self._add_method(number, "_create_resource", create).output_signature.tensor_spec_value
        spec.dtype = dtypes.resource.number  # type: ignore[assignment]
        return number

    def _add_method(self, parent: int, name: str, method: Outline) -> proto.SavedConcreteFunction:
        trace = self.add_trace(method.function.name, method.captures)
        describe_arguments(trace.canonicalized_input_signature, {})
        saved = self._objects.nodes[add_object(self._objects, parent, name)]
        saved.bare_concrete_function.concrete_function_name = method.function.name
        return trace

    def _number_of(self, value: Value) -> int:
        resource = resource_of(value.node)
        if (key := resource or value) not in self._numbers:
            self._numbers[key] = self._add_handle(resource) if resource else self._add_tensor(value)
        return self._numbers[key]

    def _add_handle(self, resource: Resource) -> int:
        node, restorer = self._handles[resource], self._module.restorers.get(resource)
        if node.op != "VarHandleOp":
            return self._add_resource(node)
        number = self._add_variable(self._variables, node.name, node.attr("dtype"), node.attr("shape"))
        if restorer is not None and restored_value(restorer):
            self._save(number, restorer.inputs[1].node)
        return number

    def _add_tensor(self, value: Value) -> int:
        is_asset = self._is_asset(value.node)
        number = add_object(self._objects, self._others if is_asset else None)
        if is_asset:
            self._objects.nodes[number].asset.asset_file_def_index = self._assets[value.name]
        else:
            self._objects.nodes[number].constant.operation = value.node.name
        return number

    def _add_variable(self, parent: int, name: str, dtype: DType, shape: Shape) -> int:
        number = add_object(self._objects, parent)
        variable = self._objects.nodes[number].variable
        variable.name, variable.dtype = name, dtype.number  # type: ignore[assignment]
        encode_shape(shape, variable.shape)
        return number

    def _save(self, number: int, const: Node) -> None:
        """The loader refuses two variables with one key."""
        assert const.tensor is not None
        key = self._bundle.add(const.name, const.tensor)
        self._saved[self._bundle.add_anew(key, const.tensor) if key in self._saved else key] = number
